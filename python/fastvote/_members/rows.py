"""Counting and slicing the rows of whatever X is."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._arrays.frames import frame_library, is_arrow_column, is_frame
from .records import Records


def row_count(X: Any) -> int | None:
    """None if X has no rows that can be sliced, such as a dict of inputs or a library's own container."""
    if isinstance(X, (list, tuple)):
        # Several whole inputs in a list, as Keras takes them, are not rows.
        return None if X and getattr(X[0], "ndim", 0) > 1 and len(X) < 16 else len(X)
    if is_arrow_column(X):
        return len(X)
    known = isinstance(X, np.ndarray) or sparse.issparse(X) or hasattr(X, "iloc") or is_polars(X)
    known = known or type(X) is Records or frame_library(X) == "pyarrow"
    return X.shape[0] if known and getattr(X, "shape", ()) else None


def is_multi_indexed(X: Any) -> bool:
    return hasattr(type(X), "iloc") and X.index.nlevels > 1


def has_rows(X: Any, count: int) -> bool:
    """Whether X may have this many samples.

    A long table of series has a last level of its index for the time.
    """
    return row_count(X) in (None, count) or (
        is_multi_indexed(X) and len(X.index.droplevel(-1).unique()) == count
    )


def is_per_row(argument: Any, n_rows: int) -> bool:
    return (
        not isinstance(argument, (str, dict)) and not np.isscalar(argument) and row_count(argument) == n_rows
    )


def category_columns(X: Any) -> list[Any]:
    if not is_frame(X):
        return []
    kinds = ("CategoricalDtype", "Categorical", "Enum")
    return [at for at, dtype in enumerate(X.dtypes) if type(dtype).__name__ in kinds]


def is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars.")


def pick_columns(frame: Any, names: list[Any]) -> Any:
    return frame.select(names) if frame_library(frame) == "pyarrow" else frame[names]


def as_rows(X: Any) -> Any:
    """X in a form whose rows are cheap to take, and have the type that they have in the whole."""
    if isinstance(X, (list, tuple)) and X and isinstance(X[0], (list, tuple, np.ndarray)):
        with suppress(ValueError):
            if (
                not any(isinstance(value, str) for value in X[0])
                and (array := np.asarray(X)).dtype.kind in "biuf"
            ):
                return array
    return X.tocsr() if sparse.issparse(X) else X


def splits_cleanly(X: Any) -> bool:
    """Whether a part of X reads as it does in the whole. A list of rows gets its type from all its values."""
    if isinstance(X, (list, tuple)):
        return not X or isinstance(X[0], (str, bytes, dict))
    return row_count(X) is not None


def take_rows(X: Any, rows: slice | np.ndarray) -> Any:
    if type(X) is np.ndarray and isinstance(rows, np.ndarray):
        if rows.dtype.kind != "b" and X.flags.c_contiguous:
            return X.take(rows, axis=0)
        if X.ndim == 2 and abs(X.strides[0]) < abs(X.strides[1]):
            # The layout decides the order of NumPy's sums along a row, and so their last bits.
            return np.asfortranarray(X[rows])
    if is_arrow_column(X):
        return X[rows] if isinstance(rows, slice) else [X[at].as_py() for at in rows]
    if frame_library(X) == "pyarrow":
        return X[rows] if isinstance(rows, slice) else _without_views(X).take(rows)
    if isinstance(X, (np.ndarray, Records)) or sparse.issparse(X) or is_polars(X):
        return (X.tocsr() if sparse.issparse(X) else X)[rows]
    if isinstance(rows, slice):
        return getattr(X, "iloc", X)[rows]
    return _safe_indexing(X, rows)


def _without_views(table: Any) -> Any:
    """pyarrow cannot take rows from a column of views."""
    for at, field in enumerate(table.schema):
        if str(field.type) in ("string_view", "binary_view"):
            table = table.set_column(at, field.name, table[at].cast(f"large_{str(field.type)[:6]}"))
    return table
