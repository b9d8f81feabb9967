"""X as dicts keyed by column name, and the frame that they stand for."""

import math
from datetime import UTC, date, datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from .. import _fastvote_core as core
from .schema import Column, Schema

_NUMBERS = "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float32 Float64"
_TYPES = {name.lower(): getattr(nw, name) for name in _NUMBERS.split()} | {
    "bool": nw.Boolean,
    "float": nw.Float64,
}


class Records:
    """One dict or a list of them, as they were `given`, and as a `table` in the schema's types."""

    def __init__(self, given: Any, schema: Schema, table: core.Table) -> None:
        self.given, self.schema, self.table = given, schema, table
        self.shape = table.rows, len(schema.columns)
        self._frame: Any = None

    def __getitem__(self, rows: slice | np.ndarray) -> Records:
        places = list(range(self.shape[0])[rows]) if isinstance(rows, slice) else rows.tolist()
        given = self.given if isinstance(self.given, list) else [self.given]
        return Records([given[at] for at in places], self.schema, self.table.take(places))

    def frame(self, names: list[str] | None = None) -> Any:
        """What own code gets: a frame of the library that the ensemble was fitted on, or its one series."""
        if names is None and self._frame is not None:
            return self._frame
        library = self.schema.library or next(filter(find_spec, ("pandas", "polars", "pyarrow")), "pandas")
        pairs = {
            column.name: (column, *read) for column, read in zip(self.schema.columns, self.table.values())
        }
        columns = {name: new_column(library, *pairs[name]) for name in names or pairs}
        if self.schema.is_series:
            (frame,) = columns.values()
        else:
            frame = getattr(import_module(library), "table" if library == "pyarrow" else "DataFrame")(columns)
        self._frame = frame if names is None else self._frame
        return frame


def new_column(library: str, column: Column, held: str | None, values: list[Any]) -> Any:
    """A series in a column's own type, from what the reader of records has made of its values."""
    dtype, categories = held or column.dtype, None
    if column.kind == "date":
        values = [None if value is None else _moment(value, column) for value in values]
    elif column.kind == "unknown" and column.categories:
        # Intervals or decimals, say, which only text can stand for in a file.
        spelt = {str(each): each for each in column.categories}
        values = [None if value is None else spelt.get(str(value), value) for value in values]
    if column.is_category:
        # Those of `fit` keep their codes. A column with no categories at all would have no type.
        present = [value for value in values if value is not None]
        categories = list(dict.fromkeys([*column.categories, *present]))
    if library == "pandas":
        return _pandas_column(column, dtype, categories, values)
    own: Any = nw.String if column.kind == "text" else _TYPES.get(dtype or "")
    if column.kind == "date" and dtype not in (None, "object"):
        unit: Any = np.datetime_data(dtype)[0]
        own = nw.Date if unit == "D" else nw.Datetime(unit, column.zone)
    if categories is not None and library == "polars" and all(isinstance(each, str) for each in categories):
        own = nw.Enum(categories)
    made = nw.new_series(column.name, values, own, backend=library).to_native()  # type: ignore[arg-type]
    return made.dictionary_encode() if categories is not None and library == "pyarrow" else made


def _pandas_column(column: Column, dtype: str | None, categories: list[Any] | None, values: list[Any]) -> Any:
    import pandas as pd

    if categories is not None:
        codes = {value: code for code, value in enumerate(categories)} | {None: -1}
        coded = pd.CategoricalDtype(categories, column.is_ordered)
        return pd.Categorical.from_codes([codes[value] for value in values], dtype=coded, validate=False)
    own = _pandas_type(column, dtype, values)
    if isinstance(own, np.dtype) and own.kind in "biuf":
        return np.array(values, own)
    gap = {"None": None, "NA": pd.NA}.get(column.gap or "", math.nan) if own is object else None
    return pd.Series([gap if value is None else value for value in values], dtype=own, name=column.name)


def _pandas_type(column: Column, dtype: str | None, values: list[Any]) -> object:
    """None leaves it to pandas."""
    import pandas as pd

    is_masked = column.gap == "NA" and column.dtype != "object"
    if column.dtype == "object":
        return object
    if column.kind == "text":
        return "string" if is_masked else object
    if dtype == "datetime64[D]":
        return "date32[pyarrow]" if is_masked else object
    if column.kind == "date":
        return pd.DatetimeTZDtype(np.datetime_data(dtype)[0], column.zone) if column.zone and dtype else dtype
    if dtype in (None, "object"):
        return object if any(isinstance(each, str) for each in values) else None
    if not is_masked:
        return np.dtype(dtype)
    # pandas' own types keep integers and booleans beside gaps.
    stays_whole = column.dtype is not None and None in values and float not in map(type, values)
    return pd.array(np.empty(0, column.dtype if stays_whole else dtype)).dtype


def _moment(value: Any, column: Column) -> date:
    """A date or time in the column's zone. A time without a zone is taken to be in that one."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if column.dtype == "object":
        return value
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if column.dtype == "datetime64[D]":
        return moment.date()
    if column.zone is None:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    known = column.categories[0].tzinfo if column.categories else None
    zone = known or (
        datetime.strptime(column.zone[-6:], "%z").tzinfo if ":" in column.zone else ZoneInfo(column.zone)
    )
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
