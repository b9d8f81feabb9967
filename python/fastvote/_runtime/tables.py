"""X as the extension holds it. Nothing is copied."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, is_arrow_column, names_of


def is_sparse(X: object) -> bool:
    return type(X).__module__.startswith("scipy.sparse")


def table_of(X: Any, positions: Sequence[int] | None = None) -> core.Table | None:
    """None for input that the extension cannot read. It has only a frame's columns at `positions`."""
    if type(X) in (list, tuple):
        return core.Table.of_documents(X if type(X) is list else list(X))
    if type(X) in (np.ndarray, np.memmap):
        if X.ndim == 1 and X.dtype.kind in "OUT":
            return core.Table.of_documents(X.tolist())
        if X.dtype.kind != "O" or X.ndim != 2 or not X.size:
            return core.Table.of_array(X)
        return core.Table.of_columns(list(np.asarray(X).T), len(X), "objects", positions)
    if library := frame_library(X):
        try:
            # Each of pandas' public ways makes a Series, which takes longer than predicting a row.
            columns, names = list(X._iter_column_arrays()) if library == "pandas" else X, names_of(X)
            return (
                core.Table.of_columns(columns, len(X), (type(X), *names), positions)
                if len(X) and names
                else None
            )
        except ValueError, TypeError, AttributeError:
            return None
    if is_sparse(X) and X.format == "csr" and X.ndim == 2 and all(X.shape):
        signature = (type(X), X.dtype, X.indices.dtype, X.shape[1])
        return core.Table.of_sparse((X.data, X.indices, X.indptr), X.shape[0], signature)
    return _of_series(X) if is_column(X) and len(X) else None


def is_column(X: object) -> bool:
    """Whether it is one column of pandas', polars' or pyarrow's."""
    is_series = type(X).__name__ == "Series" and type(X).__module__.partition(".")[0] in ("pandas", "polars")
    return is_series or is_arrow_column(X)


def _of_series(X: Any) -> core.Table | None:
    """None unless it may hold documents."""
    if hasattr(X, "iloc"):
        column = X.to_numpy() if X.dtype == object else X.array
    else:
        column = (
            sys.modules["pyarrow"].chunked_array([X])
            if is_arrow_column(X) and not hasattr(X, "chunks")
            else X
        )
    try:
        table = core.Table.of_columns([column], len(X), ("documents", type(X)))
    except ValueError, TypeError, AttributeError:
        return None
    ((storage, letter, _, mark),) = table.kinds
    return table if letter in "OU" and storage != "coded" and mark not in "de" else None
