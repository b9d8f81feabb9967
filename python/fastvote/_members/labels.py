"""Class labels: cleaning them, matching them by value, and coding them for the members that need it."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from .._arrays.stacks import is_missing
from .libraries import has_tags, is_from, library
from .wrappers import fresh_copy, parameters, replaced

# Longer strings would take more memory at a fixed width than as objects.
_MAX_FIXED_WIDTH = 24


def as_labels(labels: Any) -> np.ndarray:
    """Labels as an array that keeps their values, which NumPy's own guess at a type does not always."""
    if isinstance(labels, (list, tuple)):
        array = np.asarray(labels)
        if array.dtype.kind not in "fU":
            return array
        # NumPy reads ["a", nan] as two strings, and [-1, 2**63 + 1] as rounded floats.
        objects = np.asarray(labels, dtype=object)
        kinds = set(map(type, objects.ravel().tolist()))
        if array.dtype.kind == "U":
            return array if all(issubclass(kind, str) for kind in kinds) else objects
        return objects if all(issubclass(kind, (int, np.integer)) for kind in kinds) else array
    array = np.asarray(labels)
    return array.astype(object) if array.dtype.kind == "T" else array


def distinct_labels(labels: np.ndarray) -> np.ndarray:
    """The sorted classes of one column, in the plainest type that holds them."""
    if labels.dtype.kind == "O":
        found = set(labels.tolist())
        if not any(map(is_missing, found)):
            return _sorted_classes(found)
    else:
        classes = np.unique(labels)
        if (classes == classes).all():
            return _checked_discrete(classes)
    row = next(row for row, label in enumerate(labels) if is_missing(label))
    raise ValueError(f"y has a missing label (NaN or None) in row {row}; drop that row or give it a class")


def united_classes(sets: Iterable[np.ndarray]) -> np.ndarray:
    """The sorted union of several models' classes, in the first one's type where that holds them all."""
    first, *others = sets
    known = set(first.tolist())
    if more := {label for classes in others for label in classes.tolist()} - known:
        return _sorted_classes(known | more)
    return np.sort(first)


def _sorted_classes(found: set[Any]) -> np.ndarray:
    try:
        ordered = sorted(label.item() if isinstance(label, np.generic) else label for label in found)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in found}))
        raise ValueError(f"labels of type {kinds} cannot be ordered; convert them to one type") from None
    if all(isinstance(label, (int, float)) for label in ordered):
        return _checked_discrete(as_labels(ordered))
    return np.fromiter(ordered, object, len(ordered))


def _checked_discrete(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("Input y contains infinity, which is not a class label")
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes != np.floor(classes)).any()):
        raise ValueError("Unknown label type: continuous. y must hold classes; use a regressor for numbers")
    return classes


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Where each label is in `classes`, by value, so that 1.0 is class 1. An unknown label raises."""
    if classes.dtype.kind == "O" and labels.dtype.kind == "U" and _fit_fixed_width(classes):
        classes = classes.astype(str)
    kinds = {labels.dtype.kind, classes.dtype.kind}
    if "O" not in kinds and (len(kinds) == 1 or kinds <= set("biuf")) and kinds != set("iu"):
        found = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
        if (classes[found] == labels).all():
            return found
    index = {label: position for position, label in enumerate(classes.tolist())}
    given = labels.tolist()
    found = np.fromiter(map(index.get, given, repeat(-1)), np.intp, len(given))
    if found.min(initial=0) < 0:
        raise UnknownLabel(given[found.argmin()], int(found.argmin()), classes)
    return found


class UnknownLabel(ValueError):
    """Raised with the label, its row and the classes that it is not among."""

    def __str__(self) -> str:
        label, row, classes = self.args
        return (
            f"label {label!r} in row {row} is not among the classes {np.array2string(classes, threshold=12)}"
        )


def plain_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels in their classes' type, or short strings at a fixed width, which members sort far faster."""
    short_strings = classes.dtype.kind == "O" and _fit_fixed_width(classes)
    return labels.astype((classes.astype(str) if short_strings else classes).dtype, copy=False)


def _fit_fixed_width(classes: np.ndarray) -> bool:
    # A fixed width drops trailing NULs.
    return all(type(c) is str and len(c) <= _MAX_FIXED_WIDTH and c[-1:] != "\0" for c in classes.tolist())


def are_codes(classes: np.ndarray) -> bool:
    return classes.dtype.kind in "iuf" and np.array_equal(classes, np.arange(len(classes)))


def accepting(estimator: Any, classes: np.ndarray | list[np.ndarray]) -> Any:
    """An unfitted member, changed in place only as far as it takes to learn these classes."""
    if isinstance(classes, list):
        # Only a model that is fitted on one output at a time can be given codes.
        for part in (estimator, *parameters(estimator, deep=True).values()):
            if is_from(part, "sklearn", "MultiOutputClassifier"):
                for each in classes:
                    accepting(part, each)
        return estimator
    if are_codes(classes):
        return estimator
    if classes.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in classes):
        # Integers past 64 bits, dates and bytes: no library takes them.
        return EncodedLabels(estimator)
    return _with_codes(estimator, classes)


def _with_codes(estimator: Any, classes: np.ndarray) -> Any:
    """Wraps the booster alone, so that the steps and scorers around it still see the user's labels."""
    wrapped = 0

    def visit(part: Any) -> Any:
        nonlocal wrapped
        if library(part).needs_codes(part, classes):
            wrapped += 1
            return EncodedLabels(part)
        if not isinstance(part, FrozenEstimator) and not is_from(part, "fastvote"):
            for name, value in parameters(part).items():
                before, changed = wrapped, replaced(value, visit)
                if wrapped > before and changed is not value:
                    part.set_params(**{name: changed})
        return part

    return visit(estimator)


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(vars(self).get("estimator_", self.estimator), method))


class EncodedLabels(ClassifierMixin, BaseEstimator):
    """Lets a classifier that needs the codes 0..K-1, such as XGBoost's, take and give any labels.

    The inner model's parameters and attributes are reached as if they were the wrapper's own.

    Parameters
    ----------
    estimator : classifier
        The model to fit on codes.

    Attributes
    ----------
    estimator_ : classifier
        The fitted model. Its class ``k`` stands for ``classes_[k]``.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    __module__ = "fastvote"  # The path that pickles store.

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @classmethod
    def around(cls, fitted: Any, classes: Any) -> "EncodedLabels":
        """Wrap a model that has already been trained on the positions in `classes`."""
        wrapper = cls(fresh_copy(fitted))
        wrapper.estimator_, wrapper.classes_ = fitted, as_labels(classes)
        return wrapper

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> "EncodedLabels":
        classes = distinct_labels(as_labels(y).ravel())
        model = self._fresh(classes)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if (held_out := params.get("eval_set")) is not None:
            pairs = (
                [held_out] if isinstance(held_out, tuple) and not isinstance(held_out[0], tuple) else held_out
            )
            params["eval_set"] = [(rows, _codes(labels, classes)) for rows, labels in pairs]
        model.fit(X, _codes(y, classes), **params)
        self.estimator_, self.classes_ = model, classes
        return self

    @_inner_has("partial_fit")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, **params: Any) -> "EncodedLabels":
        if not self.__sklearn_is_fitted__():
            self.classes_ = distinct_labels(as_labels(classes))
            self.estimator_ = self._fresh(self.classes_)
        codes = np.arange(len(self.classes_))
        self.estimator_.partial_fit(X, _codes(y, self.classes_), classes=codes, **params)
        return self

    def _fresh(self, classes: np.ndarray) -> Any:
        model = fresh_copy(self.estimator)
        code = {label: position for position, label in enumerate(classes.tolist())}
        for name, value in parameters(model, deep=True).items():
            if name.endswith(("class_weight", "class_weights")) and isinstance(value, dict):
                model.set_params(**{name: {code[c]: weight for c, weight in value.items() if c in code}})
        return model

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        return self.classes_[np.asarray(self.estimator_.predict(X, **params)).astype(np.intp).ravel()]

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X, **params)

    def set_params(self, **params: Any) -> "EncodedLabels":
        """Also takes the inner model's own names, which is how a search's grid spells them."""
        own = {name: params.pop(name) for name in list(params) if name.partition("__")[0] == "estimator"}
        super().set_params(**own)
        if params:
            self.estimator.set_params(**params)
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.estimator_, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if has_tags(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    return positions(as_labels(labels).ravel(), classes)
