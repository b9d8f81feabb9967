"""Members' prediction arrays, as users hold them, made readable for the extension."""

from typing import Any

import numpy as np

from .. import _fastvote_core as core

# One array with the members along its first axis, or one array for each member.
Stack = np.ndarray | list[np.ndarray]


def as_array(given: Any, whose: str) -> Any:
    if type(given) is np.ndarray:
        return given
    if hasattr(type(given), "columns") and hasattr(type(given), "to_numpy"):
        return given.to_numpy()
    if type(given).__name__ == "Series" and (array := given.to_numpy()).dtype.kind in "fiub":
        return array
    if hasattr(given, "toarray"):
        return given.toarray()
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        return np.ma.filled(given.astype(given.dtype if given.dtype.kind == "f" else object), np.nan)
    try:
        array = np.asarray(given)
    except ValueError:
        lengths = [np.size(row) for row in given]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), 0)
        raise ValueError(
            f"{whose} is ragged: row {row} has {lengths[row]} values, row 0 has {lengths[0]}"
        ) from None
    if isinstance(given, (list, tuple)):
        # NumPy would turn [1, "a", nan] into three strings, and round the integers in [2**63 + 1, -1].
        kind = array.dtype.kind
        if kind == "U" or (kind == "f" and np.abs(array).max(initial=0) >= np.float64(2**53)):
            objects = np.asarray(given, object)
            if not all(
                isinstance(value, (float, np.floating) if kind == "f" else str) for value in objects.flat
            ):
                return objects
    return array


def counted_only(stack: Stack, weights: list[float] | None) -> Stack:
    """Puts a member that counts in the place of each of weight 0, which then cannot decide the type."""
    if weights is None or isinstance(stack, np.ndarray) or all(weights):
        return stack
    core.check_weights(weights, len(stack))
    stand_in = stack[weights.index(max(weights))]
    return [member if weight else stand_in for member, weight in zip(stack, weights)]


def as_floats(stack: Stack, weights: list[float] | None = None) -> Stack:
    """float32 if all members that count are, else float64; aligned and in native byte order."""
    if isinstance(stack, np.ndarray):
        return _converted(stack, _float_type([stack]))
    members = list(counted_only(stack, weights))
    dtype = _float_type(members)
    return [_converted(member, dtype) for member in members]


_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def _float_type(arrays: list[np.ndarray]) -> np.dtype:
    for array in arrays:
        if array.dtype.char != "f":
            return _FLOAT64
    return _FLOAT32


def _converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if array.dtype is dtype and array.flags.aligned:
        return array
    if array.dtype.kind not in "biufO":
        raise ValueError(f"predictions must be real numbers, not {array.dtype}")
    if array.dtype.kind == "O":
        array = np.where(np.frompyfunc(is_missing, 1, 1)(array).astype(bool), np.nan, array)
    try:
        return np.require(array, dtype, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"predictions must be real numbers: {error}") from None


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, whose comparisons have no truth value."""
    same = value == value
    return value is None or not isinstance(same, (bool, np.bool_)) or not same
