"""Dask collections in, lazy collections out. Dask is imported only once the caller has handed one over."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import isnan
from typing import Any

import numpy as np

from .frames import aligned_columns, is_dask, is_frame
from .reader import Predictions, named_members, titles_of
from .strays import refuse_strays


def holds_dask(members: Any) -> bool:
    if "dask" not in sys.modules or type(members) is np.ndarray:
        return False
    members = list(members.values()) if isinstance(members, Mapping) else members
    if not isinstance(members, (list, tuple)):
        return is_dask(members)
    for member in members:  # noqa: SIM110 (a generator would show in the time of a one-row call)
        if type(member) is not np.ndarray and is_dask(member):
            return True
    return False


def combine_lazily(
    function: Callable[..., np.ndarray], members: Any, weights: Any, n_jobs: int | None, **options: Any
) -> Any:
    """One of the array functions, applied to each block of rows."""
    import dask.array as da

    names, members = named_members(members, "the frame") or (None, members)
    weights = Predictions([], names).weights(weights)
    # Dask already runs one task a core.
    combine = partial(function, weights=weights, n_jobs=1 if n_jobs is None else n_jobs, **options)

    if is_dask(members):
        tensor = _as_array(members)
        empty = combine(_without_rows(tensor, axis=1))
        return map_rows(combine, [tensor], empty, axis=1, shape=tensor.shape[2 : empty.ndim + 1])

    arrays = [_as_array(member) for member in members]
    titles = titles_of(names, len(members))
    for member, title in zip(members, titles):
        if is_frame(member):
            refuse_strays(member, title)
    aligned_columns(members, arrays, titles)
    blanks = [_without_rows(array) for array in arrays]
    empty = combine(blanks if names is None else dict(zip(names, blanks)))
    kept = [index for index in range(len(arrays)) if weights is None or weights[index] > 0]
    # Members whose indexes share a name bring their keys along, so that each chunk can be matched by those.
    keyed = [at for at in kept if getattr(getattr(members[at], "index", None), "name", None) is not None]
    keyed = [at for at in keyed if members[at].index.name == members[keyed[0]].index.name and len(keyed) > 1]
    given = {at: arrays[at] for at in kept} | {len(arrays) + at: _as_array(members[at].index) for at in keyed}
    arrays = _same_row_blocks({index: da.asarray(array, chunks=-1) for index, array in given.items()})
    block = partial(_combine_block, combine, blanks, list(given), names)
    return map_rows(block, arrays, empty, shape=(*arrays[0].shape[1:], *empty.shape[1:])[: empty.ndim - 1])


def map_rows(
    function: Callable[..., np.ndarray],
    arrays: Sequence[Any],
    empty: np.ndarray,
    *shared: Any,
    axis: int = 0,
    shape: Sequence[float] | None = None,
) -> Any:
    """Calls `function(*blocks, *shared)` on whole rows, however the other axes are chunked.

    `empty` is its result for no rows.
    """
    import dask.array as da

    arguments: list[Any] = []
    for number, array in enumerate(arrays):
        arguments += [array, ["rows" if own == axis else f"{number}.{own}" for own in range(array.ndim)]]
    for argument in shared:
        arguments += [argument, None]
    columns = {f"out.{own}": size for own, size in enumerate(empty.shape[1:] if shape is None else shape)}
    return da.blockwise(
        function,
        ["rows", *columns],
        *arguments,
        new_axes=columns,
        concatenate=True,
        align_arrays=False,
        token="fastvote",
        meta=empty,
    )


def _as_array(given: Any) -> Any:
    if hasattr(given, "to_dask_array"):
        return given.to_dask_array()
    return given if is_dask(given) else np.asarray(given)


def _without_rows(array: Any, axis: int = 0) -> np.ndarray:
    """A stand-in on which arguments are checked, and the result's type found, before any work."""
    shape = [0 if own == axis else 1 if isnan(size) else size for own, size in enumerate(array.shape)]
    return np.empty(shape, array.dtype)


def _same_row_blocks(members: dict[int, Any]) -> list[Any]:
    arrays = list(members.values())
    if all(isnan(array.shape[0]) and array.numblocks[0] == arrays[0].numblocks[0] for array in arrays):
        return arrays
    # Rows that are cut in different places can be paired only by counting them.
    arrays = [array.copy().compute_chunk_sizes() if isnan(array.shape[0]) else array for array in arrays]
    for index, array in zip(members, arrays):
        if len(array) != len(arrays[0]):
            raise ValueError(
                f"member {index} has {len(array)} rows, but member {min(members)} has {len(arrays[0])}"
            )
    rows = max((array.chunks[0] for array in arrays), key=len)
    return [array.rechunk({0: rows}) for array in arrays]


def _combine_block(
    combine: Callable[..., np.ndarray], blanks: list[np.ndarray], kept: list[int], names: Any, *blocks: Any
) -> np.ndarray:
    if len(lengths := {block.shape[0] for block in blocks}) > 1:
        raise ValueError(
            f"one chunk has {min(lengths)} rows in one member and {max(lengths)} in another; "
            "call compute_chunk_sizes() on members whose chunks are cut differently"
        )
    # A member of weight 0 is not computed. It keeps its place, so that errors name the right one.
    computed = dict(zip(kept, blocks))
    members = [
        computed.get(index, np.broadcast_to(np.zeros((), blank.dtype), blocks[0].shape))
        for index, blank in enumerate(blanks)
    ]
    for index in kept:
        if index >= len(blanks):
            import pandas as pd

            own = members[index - len(blanks)]
            members[index - len(blanks)] = (pd.Series if own.ndim == 1 else pd.DataFrame)(
                own, pd.Index(computed[index], name="key")
            )
    return combine(members if names is None else dict(zip(names, members)))
