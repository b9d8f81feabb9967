"""Models' own code, without its fixed costs. An import is compared with these on a few rows."""

from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np

from ..nodes import require

_FEW_TREES = 2


class _Forest:
    """A forest's answers without the time that it takes to hand out each tree as a job.

    Its own code reads X and runs a few trees, which shows that it does what is done here with all of them.
    """

    def __init__(self, forest: Any) -> None:
        self._forest, self.classes_ = forest, getattr(forest, "classes_", None)

    def predict_proba(self, X: Any) -> np.ndarray:
        few, trees = copy(self._forest), self._forest.estimators_
        few.estimators_, few.n_estimators, few.n_jobs, few.verbose = trees[:_FEW_TREES], _FEW_TREES, 1, 0
        read, seen = self._forest._validate_X_predict, list[Any]()
        few._validate_X_predict = lambda X: seen.append(read(X)) or seen[0]  # type: ignore[func-returns-value]
        own = few.predict(X) if self.classes_ is None else few.predict_proba(X)
        leaves = [tree.tree_.predict(seen[0]) for tree in trees]
        first, mean = (
            reduce(np.add, some).reshape(own.shape) / len(some) for some in (leaves[:_FEW_TREES], leaves)
        )
        require(np.array_equal(own, first), "it does not average its trees")
        return mean

    def predict(self, X: Any) -> np.ndarray:
        mean = self.predict_proba(X)
        return mean if self.classes_ is None else self.classes_[mean.argmax(axis=1)]


def quick_forest(forest: Any) -> Any:
    return _Forest(forest) if len(getattr(forest, "estimators_", ())) > _FEW_TREES else forest


def on_one_thread(boosting: Any) -> Any:
    """Histogram boosting wakes its threads for every tree."""
    twin = copy(boosting)
    twin._raw_predict = partial(boosting._raw_predict, n_threads=1)
    return twin


def with_one_job(model: Any) -> Any:
    """LightGBM would count the cores, and then wait for those that a run is using."""
    twin = copy(model)
    twin.n_jobs = 1
    return twin


class _Tree:
    """A tree that takes X as the first of its ensemble has read it."""

    def __init__(self, tree: Any, read: Any) -> None:
        self._tree, self._read = tree, read

    def predict(self, X: Any) -> np.ndarray:
        return self._tree.predict(self._read(X), check_input=False)


def reading_X_once(boosting: Any) -> Any:
    """AdaBoost has each of its trees check X."""
    twin, last = copy(boosting), [None, None]

    def read(X: Any) -> Any:
        if X is not last[0]:
            last[:] = X, boosting.estimators_[0]._validate_X_predict(X, True)
        return last[1]

    twin.estimators_ = [_Tree(tree, read) for tree in boosting.estimators_]
    return twin
