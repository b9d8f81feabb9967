"""A frame's columns as the extension holds them. Only float16 and unaligned columns are copied."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._members.rows import frame_library, names_of
from .nodes import NotNative, require

# How a column is stored. "arrow" is polars' and pyarrow's; the last two are pandas', with NaN or NA for a
# gap.
STORAGES = ("plain", "masked", "coded", "arrow", "arrow with NaN", "arrow with NA")
_MASKED, _CODED, _WITH_NAN, _WITH_NA = 1, 2, 4, 5
_READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?", "O")))
_UNREADABLE = np.empty(0, "V1")


class ColumnKind(NamedTuple):
    storage: str
    # NumPy's letter for its values or its categories: "U" is Arrow's text, and "V" any type that is not read.
    letter: str
    size: int
    # For Arrow: "d" for codes, "e" for ordered ones, and "g" for small integers or booleans that have gaps.
    mark: str = " "

    @property
    def has_categories(self) -> bool:
        return self.storage == "coded" or self.mark in "de"

    @property
    def dtype(self) -> np.dtype | None:
        """None unless it holds plain numbers."""
        return (
            np.dtype(f"{self.letter}{self.size}")
            if self.letter in "biuf" and not self.has_categories
            else None
        )


OBJECTS = ColumnKind("plain", "O", 8)


@lru_cache(16)
def column_kinds(kinds: bytes) -> tuple[ColumnKind, ...]:
    """From a `core.Frame`'s four bytes for each column."""
    codes = [kinds[at : at + 4] for at in range(0, len(kinds), 4)]
    read = {
        own: ColumnKind(STORAGES[own[0]], chr(own[1]), int(chr(own[2])), chr(own[3])) for own in set(codes)
    }
    return tuple(map(read.__getitem__, codes))


def open_frame(X: Any) -> tuple[core.Frame, Hashable]:
    """The columns; and what else than their kinds must be equal for a model to treat two frames alike."""
    converted: list[Any] = []
    if frame_library(X) == "pandas":
        # Each of pandas' public ways makes a Series, which takes longer than predicting a row.
        require(hasattr(X, "_iter_column_arrays"), "this version of pandas is unknown")
        columns = [_source(array, converted) for array in X._iter_column_arrays()]
    else:
        columns = X
    try:
        return core.Frame(columns, len(X)), (type(X), tuple(names_of(X)), *converted)
    except (ValueError, AttributeError) as error:
        raise NotNative(f"X cannot be read: {error}") from None


def _source(array: Any, converted: list[Any]) -> Any:
    if type(array) is np.ndarray:
        if array.dtype in _READABLE and array.flags.aligned:
            return array
        converted.append(array.dtype)
        return readable(array) if array.dtype.kind in "iuf" and array.dtype.itemsize <= 8 else _UNREADABLE
    name = type(array).__name__
    if name == "Categorical":
        return _CODED, array.codes, _source(array.categories.values, converted)
    if name in ("ArrowStringArray", "ArrowStringArrayNumpySemantics", "ArrowExtensionArray"):
        return _WITH_NAN if type(array.dtype.na_value) is float else _WITH_NA, array.__arrow_array__(), None
    if name in ("IntegerArray", "FloatingArray", "BooleanArray"):
        return _MASKED, array._data, array._mask
    return np.asarray(array) if name in ("StringArray", "StringArrayNumpySemantics") else _UNREADABLE


def is_readable(array: np.ndarray) -> bool:
    return array.dtype in _READABLE and array.flags.aligned


def readable(array: np.ndarray) -> np.ndarray:
    if is_readable(array):
        return array
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("="))
