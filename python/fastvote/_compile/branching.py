"""A ColumnTransformer or a FeatureUnion of which only some branches run their own code.

Such a branch runs apart from its container, up to its last step that is not native. An `OwnOutput` then
stands for those steps, both when the container is traced and when its own code runs. So they run only once.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from .._arrays.frames import frame_library
from .._members.records import Records
from .._members.registry import leaf_steps, listed
from .._members.wrappers import Branch, branches, positions_of
from .steps import why_not_native
from .steps.sources import OwnOutput


class BranchColumns:
    """The step that gives a ColumnTransformer's branch its columns."""

    def __init__(self, container: Any, branch: Branch) -> None:
        self._container, self._chosen = container, branch.chosen
        names = getattr(container, "feature_names_in_", None)
        self._names = None if names is None else names[positions_of(container, branch)].tolist()
        # Equal for two that take the same columns of any X.
        self.key = np.isscalar(branch.chosen), *(positions_of(container, branch) or ()), *(self._names or ())

    def transform(self, X: Any) -> Any:
        if type(X) is Records:
            X = X.frame(self._names)
            if self._names is not None and not np.isscalar(self._chosen):
                return X
        key = self._chosen
        if self._names is not None and frame_library(X):
            key = self._names[0] if np.isscalar(key) else self._names
        try:
            return _safe_indexing(np.array(X, object) if isinstance(X, list | tuple) else X, key, axis=1)
        except Exception:
            # It says better what is wrong with X.
            self._container.transform(X)
            raise


class OwnBranch(NamedTuple):
    """The steps that take a container's input to one `OwnOutput`."""

    selections: list[BranchColumns]
    steps: list[Any]


def is_container(step: object) -> bool:
    return (listed(step).step or "").startswith("containers")


def _divided(container: Any, branch: Branch) -> tuple[list[Any], list[Any]]:
    """Its steps up to the last that is not native, and those after."""
    if isinstance(branch.step, str) or positions_of(container, branch) == []:
        return [], []
    steps = list(leaf_steps(branch.step))
    count = max((at + 1 for at, step in enumerate(steps) if why_not_native(step)), default=0)
    return steps[:count], steps[count:]


def _opens(steps: list[Any]) -> bool:
    return len(steps) == 1 and is_container(steps[0])


def own_branches(container: Any) -> Iterator[OwnBranch]:
    """At any depth."""
    for branch in branches(container):
        if own := _divided(container, branch)[0]:
            selection = [] if branch.chosen is None else [BranchColumns(container, branch)]
            for inner in own_branches(own[0]) if _opens(own) else [OwnBranch([], own)]:
                yield inner._replace(selections=selection + inner.selections)


def joins_by_position(container: Any, X: Any, outputs: Iterable[Any]) -> bool:
    """One that gives pandas joins its branches by their index, so they must have that of X."""
    if (
        vars(container).get("_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        != "pandas"
    ):
        return True
    indexes = [each.index for each in outputs if hasattr(each, "iloc")]
    if hasattr(X, "iloc"):
        return all(each.equals(X.index) for each in indexes)
    return all(np.array_equal(each, np.arange(len(each))) for each in indexes)


def with_outputs(container: Any, outputs: Iterator[tuple[object, Any]]) -> Any:
    """A twin that is native throughout. `outputs` has a source and a value for each of `own_branches`."""
    new = {}
    for branch in branches(container):
        own, rest = _divided(container, branch)
        if own:
            first = with_outputs(own[0], outputs) if _opens(own) else OwnOutput(own, *next(outputs))
            new[branch.name] = make_pipeline(first, *rest) if rest else first
    twin, key = copy(container), "transformers_" if "transformers_" in vars(container) else "transformer_list"
    vars(twin)[key] = [(name, new.get(name, step), *chosen) for name, step, *chosen in vars(container)[key]]
    twin.n_jobs = None
    return twin
