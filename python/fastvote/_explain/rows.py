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
    if np.shape(X) != (0,) and len(getattr(X, "shape", [0])) != 2:
        raise ValueError(
            f"{argument} has no columns to give values to. Pass one row as a table of one row. A bare "
            "list of documents is one column, which would get all the credit: words get no values"
        )
    if not all(X.shape):
        raise ValueError(f"{argument} has no rows or no columns")
    return X


def _names(X: Any) -> list[Any] | None:
    if isinstance(X, list):
        return list(dict.fromkeys(name for row in X for name in row))
    names = names_of(X) if frame_library(X) else None
    if names and len({*names}) < len(names):
        raise ValueError(
            f"several columns have one name: {[name for name in names if names.count(name) > 1]}"
        )
    return names


def _records(X: Any) -> list[Mapping[Any, Any]]:
    return X if isinstance(X, list) else nw.from_native(X, eager_only=True).rows(named=True)


def _matrix(X: Any, names: list[Any]) -> np.ndarray:
    """The values as the caller holds them."""
    if isinstance(X, np.ndarray):
        return X
    rows = _records(X)
    matrix = np.empty((len(rows), len(names)), object)
    for at, name in enumerate(names):
        try:
            matrix[:, at] = np.fromiter((row[name] for row in rows), object, len(rows))
        except KeyError:
            raise ValueError(
                f"some records lack the key {name!r}; pass None for a value that is missing"
            ) from None
    return matrix


def _joined(background: Any, X: Any, names: list[Any], expected: list[Any] | None) -> Any:
    """`names` are those of X or else of the background, and the model has `expected` some."""
    both, library = (background, X), frame_library(X)
    has_array = any(isinstance(own, np.ndarray) for own in both)
    if has_array and names and expected not in (None, names):
        raise ValueError(f"beside an array, the columns must be the model's, in its order: {expected}")
    if not has_array:
        present = set(_names(background) or ())
        if lacking := [name for name in names if name not in present]:
            raise ValueError(f"background lacks X's columns {lacking}")
    if library and library == frame_library(background):
        frames = [
            nw.from_native(own, eager_only=True)[:, [names_of(own).index(name) for name in names]]
            for own in both
        ]
        if library == "pandas" or frames[0].schema == frames[1].schema:
            return nw.maybe_reset_index(nw.concat(frames)).to_native()
    first, second = (_matrix(own, names) for own in both)
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"X has {second.shape[1]} columns, but background has {first.shape[1]}")
    matrix = np.concatenate([first, second])
    if has_array or (expected is None and library):
        with suppress(TypeError, ValueError):
            if matrix.dtype == object and not any(isinstance(each, str) for each in matrix.flat):
                return matrix.astype(np.float64)
        return matrix
    # As records, the model reads each value by its column's type.
    return [dict(zip(names, row)) for row in matrix.tolist()]


class Rows:
    """`table` has the background's rows, and then those of X. `values` has the same as a matrix."""

    def __init__(self, background: Any, X: Any, expected: list[Any] | None) -> None:
        self.names = _names(X) or _names(background) or []
        self.table = _joined(background, X, self.names, expected)
        self.values = _matrix(self.table, self.names)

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
