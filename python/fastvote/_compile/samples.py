"""The few rows that steps are traced on, and that an import is checked by."""

from contextlib import suppress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .. import _fastvote_core as core
from .._arrays.frames import is_arrow_column
from .._members.records import Records
from .._members.registry import listed, parts_run_by

# A longer document shows nothing more, and a vectoriser's own code is slow.
_LONGEST = 2000


class Sample(NamedTuple):
    """A few rows with the column types of their batch: as own code gets them, and as the extension does."""

    X: Any
    table: core.Table


def counts_text(estimator: object) -> bool:
    return listed(estimator).step == "text.import_vectoriser" or any(
        map(counts_text, parts_run_by(estimator))
    )


def _cut(value: Any) -> Any:
    if type(value) is bytes and len(value) > _LONGEST:
        return value[:_LONGEST].decode(errors="ignore")
    return value[:_LONGEST] if isinstance(value, str) and len(value) > _LONGEST else value


def shortened(X: Any) -> Any:
    """Some rows, with the long documents cut."""
    if is_arrow_column(X):
        X = X.to_pylist()
    if isinstance(X, list | tuple):
        return [*map(_cut, X)]
    if isinstance(X, np.ndarray):
        return np.frompyfunc(_cut, 1, 1)(X.astype(object)) if X.dtype.kind in "OUT" else X
    if type(X) is Records:
        if all(_cut(value) is value for each in X.given for value in each.values()):
            return X
        rows = [{name: _cut(value) for name, value in each.items()} for each in X.given]
        return Records(rows, X.schema, X.schema.reader.read(rows))
    # A column that is not all text stays as it is.
    with suppress(Exception):
        held = nw.from_native(X, eager_only=True, allow_series=True)
        for column in [held] if isinstance(held, nw.Series) else list(held.iter_columns()):
            if column.dtype == nw.String and (column.str.len_chars() > _LONGEST).any():
                cut = column.str.slice(0, _LONGEST)
                held = cut if isinstance(held, nw.Series) else held.with_columns(cut)
        return held.to_native()
    return X
