"""Classes of any type as JSON's values, and back."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

# For an array of objects, by their class's name: how one is written, and how it is read.
_OBJECTS: dict[str, tuple[Callable[[Any], object], Callable[[Any], object]]] = {
    "str": (str, str),
    "bool": (bool, bool),
    "int": (lambda own: own if abs(own) < 2**63 else str(own), int),
    "float": (float, float),
    "bytes": (lambda own: own.decode("latin-1"), lambda own: own.encode("latin-1")),
    "Decimal": (str, Decimal),
    "date": (date.isoformat, date.fromisoformat),
    "time": (time.isoformat, time.fromisoformat),
    "datetime": (datetime.isoformat, datetime.fromisoformat),
    "timedelta": (lambda own: own // timedelta.resolution, lambda own: own * timedelta.resolution),
}
_BY_LETTER = {"U": "str", "T": "str", "S": "bytes", "b": "bool", "i": "int", "u": "int", "f": "float"}


def written(classes: np.ndarray) -> dict[str, object]:
    """`dtype` is NumPy's, or for objects the name of their class."""
    kind = classes.dtype.kind
    if kind in "mM":
        return {
            "labels": (classes.astype(str) if kind == "M" else classes.view(np.int64)).tolist(),
            "dtype": classes.dtype.str,
        }
    labels = [own.item() if isinstance(own, np.generic) else own for own in classes.tolist()]
    names = {
        next((base.__name__ for base in type(own).__mro__ if base.__name__ in _OBJECTS), "") for own in labels
    }
    name = "float" if names == {"int", "float"} else names.pop()
    if not name or (names - {"int", "float"}):
        raise ValueError(f"labels such as {labels[0]!r} cannot be written to a file; use text or numbers")
    return {
        "labels": list(map(_OBJECTS[name][0], labels)),
        "dtype": name if kind in "OT" else classes.dtype.str,
    }


def read(labels: list[object], dtype: str) -> np.ndarray:
    if dtype in _OBJECTS:
        classes = np.fromiter(map(_OBJECTS[dtype][1], labels), object, len(labels))
    elif (kind := np.dtype(dtype).kind) in "mM":
        classes = np.array(labels, dtype)
    else:
        # Text gets the width that it needs, whatever the file says.
        classes = np.array(list(map(_OBJECTS[_BY_LETTER[kind]][1], labels)), kind if kind in "US" else dtype)
    if classes.shape != (len(labels),):
        raise ValueError("a label is a list")
    classes.flags.writeable = False
    return classes


def common_dtype(classes: list[np.ndarray]) -> np.dtype:
    kinds = {each.dtype.kind for each in classes}
    return np.result_type(*classes) if len(kinds) == 1 or kinds <= set("biuf") else np.dtype(object)


def side_by_side(classes: list[np.ndarray], positions: list[np.ndarray]) -> np.ndarray:
    """The labels at each output's positions: a column for each, unless there is only one."""
    if len(classes) == 1:
        return classes[0][positions[0]]
    labels = np.empty((len(positions[0]), len(classes)), common_dtype(classes))
    for output, (own, places) in enumerate(zip(classes, positions)):
        labels[:, output] = own[places]
    return labels


def to_write(classes: list[np.ndarray]) -> list[np.ndarray]:
    """What the extension writes for each class: the label itself or, where it cannot, its position."""
    if writes_labels(classes):
        return [np.ascontiguousarray(classes[0])]
    return [np.arange(len(own), dtype=np.min_scalar_type(len(own))) for own in classes]


def writes_labels(classes: list[np.ndarray]) -> bool:
    return len(classes) == 1 and not classes[0].dtype.hasobject
