"""X as dicts keyed by column name, and the frame that they stand for."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core


class RecordFormat(NamedTuple):
    """What a record's values do not show about the columns that the members were trained on."""

    names: tuple[str, ...]
    library: str = "pandas"
    # Those that are text, and those that are floats, even where a value is missing or whole.
    texts: frozenset[str] = frozenset()
    floats: frozenset[str] = frozenset()
    # Those whose gaps were None, and not NaN.
    keeping_none: frozenset[str] = frozenset()
    # Those that were categories, each with some of those; and whether any other text must be too.
    categories: Mapping[str, list[Any]] = {}
    text_as_categories: bool = False


class Records:
    """A list of dicts, with the rows and columns of a table. `given` is as the user passed it.

    Keys are checked as the records are read. A fault is reported by its place in the `whole` list.
    """

    def __init__(self, given: Any, format: RecordFormat, whole: "Records | None" = None) -> None:
        self.given, self.format, self._whole = given, format, whole
        self.rows: list[Mapping[str, Any]] = [given] if isinstance(given, Mapping) else list(given)
        self.shape = len(self.rows), len(format.names)
        self._frame: Any = None

    def __getitem__(self, rows: slice | np.ndarray) -> "Records":
        part = self.rows[rows] if isinstance(rows, slice) else [self.rows[at] for at in rows]
        return Records(part, self.format, self._whole or self)

    def checked(self) -> "Records":
        needed = set(self.format.names)
        for at, record in enumerate(self.rows):
            if isinstance(record, Mapping) and record.keys() >= needed:
                continue
            if self._whole:
                # The whole list finds it too, and knows its place.
                self._whole.checked()
            if not isinstance(record, Mapping):
                raise TypeError(f"X is a list of dicts, but its item {at} is a {type(record).__name__}")
            missing = [name for name in self.format.names if name not in record]
            raise ValueError(f"record {at} lacks the keys {missing}; pass None for a value that is missing")
        return self

    def opened(self) -> core.Frame:
        with suppress(KeyError, TypeError):
            return core.Frame.of_records(self.rows, self.format.names)
        return core.Frame.of_records(list(map(dict, self.checked().rows)), self.format.names)

    def schema(self) -> Hashable:
        first, format = self.rows[0], self.format
        texts = (name in format.texts or isinstance(first[name], str) for name in format.names)
        return format.names, format.keeping_none, *format.categories, *texts

    def frame(self, *, all_floats: bool = False) -> Any:
        """With `all_floats`, every column of numbers is float64, whatever these rows have in it."""
        if all_floats:
            return self._new_frame(frozenset(self.format.names) - self.format.texts)
        if self._frame is None:
            self._frame = self._new_frame(self.format.floats)
        return self._frame

    def _new_frame(self, floats: frozenset[str]) -> Any:
        format, columns = self.checked().format, {}
        library = import_module(format.library)
        for name in format.names:
            values = [record[name] for record in self.rows]
            present = [value for value in values if value is not None and value is not math.nan]
            is_text = any(isinstance(value, str) for value in present) or (
                name in format.texts and not present
            )
            is_category = name in format.categories or (is_text and format.text_as_categories)
            whole = name not in floats and present
            numbers = all(isinstance(value, (int, float)) and abs(value) < 2**53 for value in present)
            kind = (
                "category"
                if is_category
                else "text"
                if is_text
                else "float"
                if numbers and not whole
                else None
            )
            columns[name] = _COLUMNS[format.library](library, values, kind, name, format)
        return library.table(columns) if format.library == "pyarrow" else library.DataFrame(columns)


def _pandas_column(pandas: Any, values: list[Any], kind: str | None, name: str, format: RecordFormat) -> Any:
    if kind == "category":
        present = [value for value in (*format.categories.get(name, ()), *values) if not pandas.isna(value)]
        return pandas.Categorical(values, categories=list(dict.fromkeys(present)))
    gap = None if name in format.keeping_none else math.nan
    dtype = {"text": object, "float": float}.get(kind or "")
    return pandas.Series([gap if value is None else value for value in values], dtype=dtype)


def _polars_column(polars: Any, values: list[Any], kind: str | None, name: str, format: RecordFormat) -> Any:
    values = _with_nulls(values)
    if kind == "category":
        present = [value for value in (*format.categories.get(name, ()), *values) if value is not None]
        return polars.Series(values, dtype=polars.Enum(list(dict.fromkeys(present))))
    if kind is None and any(isinstance(value, float) for value in values):
        kind = "float"
    return polars.Series(values, dtype={"text": polars.String, "float": polars.Float64}.get(kind or ""))


def _pyarrow_column(
    pyarrow: Any, values: list[Any], kind: str | None, name: str, format: RecordFormat
) -> Any:
    column = pyarrow.array(_with_nulls(values), {"text": pyarrow.string()}.get(kind or ""))
    return column.cast("float64") if kind == "float" else column


def _with_nulls(values: list[Any]) -> list[Any]:
    return [None if isinstance(value, float) and math.isnan(value) else value for value in values]


_COLUMNS = {"pandas": _pandas_column, "polars": _polars_column, "pyarrow": _pyarrow_column}


def are_records(X: Any) -> bool:
    """Whether X is one dict of scalars, or a list that starts with a dict."""
    if isinstance(X, Mapping):
        return all(np.ndim(value) == 0 for value in X.values() if not isinstance(value, (str, int, float)))
    return isinstance(X, (list, tuple)) and bool(X) and isinstance(X[0], Mapping)
