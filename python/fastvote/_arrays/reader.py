"""The one reader of predictions as people hold them: arrays, sequences, dicts and frames."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .choices import as_weights, in_order
from .frames import (
    RowOrder,
    aligned_columns,
    column_names,
    columns_of,
    float_columns,
    index_of,
    is_frame,
)
from .stacks import Stack, as_array, as_floats
from .strays import refuse_common_ids, refuse_strays


class Layout(NamedTuple):
    """What an argument must hold."""

    argument: str
    # The axes of all the members together, as numbers and in words.
    ndims: tuple[int, ...]
    axes: str
    # Whether one column reads as a vector.
    flat: bool = False
    # Whether a vector is the probability of the second of two classes, beside members that have both.
    chances: bool = False


class Predictions(NamedTuple):
    stack: Stack
    # The members' names, if they have any.
    names: Sequence[Any] | None = None
    # The names of the members' columns, if they are frames.
    columns: list[Any] | None = None
    order: RowOrder | None = None

    def weights(self, given: Any) -> list[float] | None:
        if self.names is None or given is None:
            return as_weights(given)
        weights = as_weights(in_order(given, self.names))
        for name, weight in zip(self.names, weights or ()):
            if not 0 <= weight < np.inf:
                raise ValueError(f"weights must be finite and not negative, but member {name!r} has {weight}")
        return weights

    def rows_of(self, values: np.ndarray, given: Any, whose: str) -> np.ndarray:
        """`values`, which were read from `given`, in the order of the members' rows."""
        return values if self.order is None else self.order.arranged(values, index_of(given), whose)

    def naming[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a function whose errors number the members, and restates those with their names."""
        try:
            return function(*arguments)
        except ValueError as error:
            if self.names is None or not hasattr(error, "fault"):
                raise
            member, row, what = error.fault
            raise ValueError(f"member {self.names[member]!r} has {what} in row {row}") from None


def named_members(given: Any, argument: str) -> tuple[list[Any], list[Any]] | None:
    """The names and the predictions in a dict, or in a frame with a named column for each model."""
    if isinstance(given, Mapping):
        return list(given), list(given.values())
    if not is_frame(given) or not any(isinstance(name, str) for name in column_names(given)):
        return None
    names = column_names(given)
    if (columns := float_columns(given)) is None or str(names[-1]).startswith("Unnamed"):
        refuse_strays(given, argument)
    return names, columns or columns_of(given)


def titles_of(names: Sequence[Any] | None, count: int) -> list[str]:
    return [f"member {name!r}" for name in (range(count) if names is None else names)]


def read(given: Any, layout: Layout) -> Predictions:
    """Checks the shapes, and matches up rows and columns. The members are never stacked."""
    named = None if type(given) in (np.ndarray, list) else named_members(given, layout.argument)
    if named is not None:
        found = _read_members(named[1], named[0], layout)
        if found.order is None and (index := index_of(given)) is not None:
            found = found._replace(order=RowOrder(index, layout.argument))
    elif hasattr(given, "shape"):
        stack = as_array(given, layout.argument)
        found = Predictions(stack[..., 0] if layout.flat and stack.shape[2:] == (1,) else stack)
    elif isinstance(given, Iterable) and not isinstance(given, (str, bytes)):
        found = _read_members(list(given), None, layout)
    else:
        raise TypeError(
            f"{layout.argument} must be an array, a sequence or dict of arrays, or a frame, "
            f"not {type(given).__name__}"
        )
    shape = (
        found.stack.shape
        if isinstance(found.stack, np.ndarray)
        else (len(found.stack), *found.stack[0].shape)
    )
    if len(shape) not in layout.ndims:
        raise ValueError(f"{layout.argument} must have shape {layout.axes}, not {shape}")
    return found


def _read_members(members: list[Any], names: Sequence[Any] | None, layout: Layout) -> Predictions:
    if not 0 < len(members) <= core.MAX_MEMBERS:
        core.check_weights(None, len(members))
    arrays, columns, order = members, None, None
    if {*map(type, members)} != {np.ndarray}:
        titles, order, arrays = titles_of(names, len(members)), RowOrder(), []
        for member, title in zip(members, titles):
            if is_frame(member):
                refuse_strays(member, title)
            arrays.append(order.arranged(as_array(member, title), index_of(member), title))
        if all(map(is_frame, members)):
            refuse_common_ids(members, titles)
        columns = aligned_columns(members, arrays, titles)
    if layout.flat or len({array.shape for array in arrays}) > 1:
        arrays = _one_shape(arrays, names, layout)
    return Predictions(arrays, names, columns, order)


def _one_shape(arrays: list[np.ndarray], names: Sequence[Any] | None, layout: Layout) -> list[np.ndarray]:
    given, arrays = arrays, [array[:, 0] if array.shape[1:] == (1,) else array for array in arrays]
    if layout.chances and {array.shape[1:] for array in arrays} == {(), (2,)}:
        arrays = [both_classes(as_floats([array])[0]) if array.ndim == 1 else array for array in arrays]
    for at, array in enumerate(arrays):
        if array.shape != arrays[0].shape:
            titles = titles_of(names, len(arrays))
            raise ValueError(
                f"{titles[at]} has shape {given[at].shape}, but {titles[0]} has shape {given[0].shape}"
            )
    return arrays


def both_classes(chance: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - chance, chance])
