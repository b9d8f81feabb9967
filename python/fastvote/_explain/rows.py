"""The background and the rows to explain as one table, and mixes of its rows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._arrays.frames import frame_library, is_dask, names_of, whole_table
from .._members.rows import take_rows
from .._runtime.reading import are_records
from .._runtime.tables import is_column


class Mixes(NamedTuple):
    explained: np.ndarray
    background: np.ndarray
    # For each mix and column: 1 where it has the explained row's value.
    taken: np.ndarray

    def rows_of(self, column: int) -> np.ndarray:
        return np.where(self.taken[:, column], self.explained, self.background)


def as_table(X: Any, argument: str) -> Any:
    """A matrix, a frame or a list of dicts, with rows."""
    if sparse.issparse(X):
        raise TypeError(
            f"{argument} is sparse, but each column gets a value of its own, which takes two predictions for "
            "every background row. Explain the table that it was made from or, if it is narrow, a dense copy"
        )
    if is_dask(X):
        raise TypeError(f"explain needs rows in memory; compute a part of {argument}, and pass that")
    if are_records(X):
        return [X] if isinstance(X, Mapping) else list(X)
    if not frame_library(X := whole_table(X)) and not is_column(X):
        first = X[0] if isinstance(X, list | tuple) and X else ()
        has_text = isinstance(first, str) or any(
            isinstance(each, str) for each in np.asarray(first, object).flat
        )
        X = np.asarray(X, object if has_text else None)
    if len(getattr(X, "shape", [0])) != 2:
        raise ValueError(
            f"{argument} has no columns to give values to. Pass one row as a table of one row. A bare "
            "list of documents is one column, which would get all the credit: words get no values"
        )
    if not all(X.shape):
        raise ValueError(f"{argument} has no rows or no columns")
    return X


def _names(X: Any) -> list[Any] | None:
    return list(X[0]) if isinstance(X, list) else names_of(X) if frame_library(X) else None


def _records(X: Any) -> list[Mapping[Any, Any]]:
    return X if isinstance(X, list) else nw.from_native(X, eager_only=True).rows(named=True)


def _matrix(X: Any) -> np.ndarray:
    """The values as the caller holds them."""
    if isinstance(X, np.ndarray):
        return X
    names, rows = _names(X) or [], _records(X)
    matrix = np.empty((len(rows), len(names)), object)
    for at, name in enumerate(names):
        matrix[:, at] = np.fromiter((row[name] for row in rows), object, len(rows))
    return matrix


def _joined(background: Any, X: Any) -> Any:
    names, others = _names(X), _names(background)
    if names is None or others is None:
        first, second = (np.asarray(own) if frame_library(own) else _matrix(own) for own in (background, X))
        if first.shape[1] != second.shape[1]:
            raise ValueError(f"X has {second.shape[1]} columns, but background has {first.shape[1]}")
        return np.concatenate([first, second])
    if lacking := [name for name in names if name not in others]:
        raise ValueError(f"background lacks X's columns {lacking}")
    library = frame_library(X)
    if library and library == frame_library(background):
        frames = [
            nw.from_native(own, eager_only=True)[:, [names_of(own).index(name) for name in names]]
            for own in (background, X)
        ]
        if library == "pandas" or frames[0].schema == frames[1].schema:
            return nw.maybe_reset_index(nw.concat(frames)).to_native()
    # As records, the model reads each value by its column's type.
    try:
        return [{name: row[name] for name in names} for row in (*_records(background), *_records(X))]
    except KeyError as error:
        raise ValueError(
            f"some records lack the key {error}; pass None for a value that is missing"
        ) from None


class Rows:
    """`table` has the background's rows, and then those of X. `values` has the same as a matrix."""

    def __init__(self, background: Any, X: Any) -> None:
        self.table = _joined(background, X)
        self.names, self.values = _names(X) or _names(background), _matrix(self.table)

    def codes(self) -> np.ndarray:
        """Numbers that are equal only where two values of a column are."""
        if self.values.dtype.kind in "biuf":
            return (
                self.values.astype(np.float64).view(np.int64)
                if self.values.dtype.kind == "f"
                else self.values.astype(np.int64)
            )
        known: dict[object, int] = {}

        def code(value: object) -> int:
            with suppress(TypeError):
                # A float by its text, since NaN equals nothing.
                return known.setdefault(
                    (type(value), repr(value) if isinstance(value, float) else value), len(known)
                )
            return known.setdefault(id(value), len(known))

        return np.frompyfunc(code, 1, 1)(self.values).astype(np.int64)

    def mixed(self, mixes: Mixes) -> Any:
        """For code that needs them as a table, of the kind that X is."""
        if frame_library(self.table):
            frame = nw.from_native(self.table, eager_only=True)
            columns = (
                take_rows(frame[:, [at]].to_native(), mixes.rows_of(at)) for at in range(frame.shape[1])
            )
            return nw.concat(
                [nw.maybe_reset_index(nw.from_native(each)) for each in columns], how="horizontal"
            ).to_native()
        matrix = np.where(mixes.taken, self.values[mixes.explained], self.values[mixes.background])
        return (
            [dict(zip(self.table[0], row)) for row in matrix.tolist()]
            if isinstance(self.table, list)
            else matrix
        )
