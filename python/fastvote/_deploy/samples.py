"""The rows that an estimator's steps are traced on, and the synthetic ones that a file is checked by."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, names_of
from .._members.records import Records
from .._members.rows import as_rows, take_rows
from .._members.schema import Column, Schema
from .._runtime.reading import are_records
from .._runtime.tables import table_of

_ROWS = 8
# Small, not negative and exact in float32, so that nearly every step and model takes them.
_NUMBERS = np.array([0, 0, 1, 1, 2, 3, 0.25, 0.5, 1.75, 6, 20, 100])
_MOST_ENTRIES = 200
# Values by the position of their column.
Row = list[tuple[int, Any]]


def check_rows(
    columns: Sequence[Column] | int, *, whole: bool = False, terms: Sequence[str] = ()
) -> list[Row]:
    """Made-up rows for these columns, or for so many numbers. A text is made of a vectoriser's `terms`."""
    rng = np.random.default_rng(0)
    numbers = _NUMBERS[_NUMBERS % 1 == 0][:4] if whole else _NUMBERS
    if isinstance(columns, int):
        places = (
            np.sort(rng.choice(columns, min(columns, _MOST_ENTRIES), replace=False)) for _ in range(_ROWS)
        )
        return [
            [(at, own) for at, own in zip(each.tolist(), rng.choice(numbers, len(each)).tolist()) if own]
            for each in places
        ]

    def value(column: Column) -> Any:
        if column.categories:
            return np.array(column.categories[rng.integers(len(column.categories))]).item()
        if column.kind == "text" and terms:
            return " ".join(terms[at] for at in rng.integers(len(terms), size=12).tolist())
        if column.kind in ("text", "boolean"):
            return "a" if column.kind == "text" else bool(rng.integers(2))
        number = rng.choice(numbers).item()
        return int(number) if (column.dtype or "").startswith(("int", "uint")) else number

    return [list(enumerate(map(value, columns))) for _ in range(_ROWS)]


def as_matrix(rows: list[Row], features: int, layout: str) -> Any:
    matrix = sparse.lil_matrix((len(rows), features), dtype=layout.removeprefix("sparse_"))
    for number, row in enumerate(rows):
        for at, value in row:
            matrix[number, at] = value
    return matrix.tocsr() if layout.startswith("sparse") else matrix.toarray()


def as_records(rows: list[Row], schema: Schema) -> list[dict[str, Any]]:
    return [{schema.columns[at].name: value for at, value in row} for row in rows]


def first_rows(X: Any) -> Any:
    """With any others that decide the types of its columns."""
    if are_records(X):
        return list(X[:_ROWS]) if isinstance(X, list | tuple) else [X]
    table = table_of(X := as_rows(X))
    rows = sorted({*range(min(X.shape[0], _ROWS)), *(table.witnesses() if table else ())})
    return take_rows(X, np.array(rows))


def records_sample(rows: Any, schema: Schema, names: list[str]) -> Records:
    """`rows` are dicts, a frame, or an array whose columns have these names."""
    if frame_library(rows):
        used = [
            name
            for name in names_of(rows)
            if {name, str(name).replace(" ", "_")} & {own.name for own in schema.columns}
        ]
        rows = nw.from_native(rows).select(used).rows(named=True)
    elif not are_records(rows):
        rows = [dict(zip(names, row)) for row in _dense(rows).tolist()]
    return Records(rows, schema, schema.reader.read(rows))


def matrix_sample(rows: Any, layout: str) -> Any:
    """`rows` in this layout. Raises if they are not numbers, or are too wide for it."""
    if layout.startswith("sparse"):
        return sparse.csr_matrix(
            rows if sparse.issparse(rows) else np.asarray(rows, float), dtype=layout.removeprefix("sparse_")
        )
    if rows.shape[1] > core.MAX_DENSE_FEATURES:
        raise ValueError(f"X has over {core.MAX_DENSE_FEATURES:,} features")
    return _dense(rows).astype(layout, order="C")


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
