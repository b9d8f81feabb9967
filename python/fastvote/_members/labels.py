"""Class labels: cleaning them, and matching them by value."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from .._arrays.stacks import is_missing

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
