"""The types of the columns that an ensemble was fitted on."""

from collections.abc import Iterable
from datetime import date, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .. import _fastvote_core as core

Kind = Literal["number", "boolean", "text", "date", "unknown"]
ADVICE = "; if that is not how it was trained, pass some training rows as X= to from_fitted"
# By what pandas' `infer_dtype` says of a column of objects.
_OBJECT_KINDS: dict[str, Kind] = {"string": "text", "boolean": "boolean", "date": "date", "datetime": "date"}
_OBJECT_KINDS |= dict.fromkeys(("integer", "floating", "mixed-integer-float"), "number")
_RECORDED = ("name", "kind", "dtype", "gap", "is_category", "is_ordered", "categories", "zone")


class Column(NamedTuple):
    name: str
    # That of its values or, if it holds categories, of those.
    kind: Kind = "unknown"
    # NumPy's name for its type, or "object". "float" is for numbers of any type that a step makes floats of,
    # and "datetime64[D]" for dates without a time. With None, a frame gets whatever type its values have.
    dtype: str | None = None
    # How gaps were marked, where there is a choice and it is known.
    gap: Literal["NaN", "None", "NA"] | None = None
    # Whether the frame held it as categories, and whether those had an order.
    is_category: bool = False
    is_ordered: bool = False
    # Its categories, or the values that a member has told apart.
    categories: tuple[Any, ...] = ()
    # The time zone of its dates.
    zone: str | None = None
    # Whether a number that is none of its categories is refused, since those may be another column's.
    is_closed: bool = False
    # Whether empty text is a gap. XGBoost would take it for its first category.
    blank_is_gap: bool = False

    def spec(self) -> dict[str, object]:
        """The column as the extension's reader of records takes it."""
        kind: object = self.kind
        if self.kind == "number" and self.dtype not in (None, "object"):
            letter, size = np.dtype(self.dtype).kind, np.dtype(self.dtype).itemsize
            if letter == "f":
                kind = self.dtype if size > 2 else "float64"
            else:
                limits = np.iinfo(self.dtype)
                kind = {"integer": (limits.min, min(limits.max, 2**63 - 1))}
        spelt = [str(each) for each in self.categories] if self.kind == "text" or self.is_closed else []
        holds_all = self.is_category or self.dtype == "object"
        return {
            "name": self.name,
            "kind": kind,
            "categories": spelt,
            "is_closed": self.is_closed,
            "blank_is_gap": self.blank_is_gap,
            "holds_all": holds_all,
        }


def of_values(name: str, values: Iterable[Any], **more: Any) -> Column:
    """A column with these categories, and so of their kind. Gaps are left out."""
    present = tuple(value for value in values if _is_present(value))
    types = {*map(type, present)}
    kinds: list[tuple[Any, Kind, str | None]] = [
        (str, "text", None),
        (bool | np.bool_, "boolean", None),
        # 0 and 1 may have been booleans.
        (int | np.integer, "number", None if len(present) <= 2 and {*present} <= {0, 1} else "int64"),
        (int | float | np.integer | np.floating, "number", "float"),
        (datetime, "date", "datetime64[us]"),
        (date, "date", "datetime64[D]"),
    ]
    if present and (zone := getattr(present[0], "tzinfo", None)):
        more["zone"] = str(zone)
    for classes, kind, dtype in kinds:
        if types and all(issubclass(each, classes) for each in types):
            dtype = "uint64" if dtype == "int64" and max(present) >= 2**63 else dtype
            return Column(name, kind, dtype, categories=present, **more)
    return Column(name, categories=present, **more)


def _is_present(value: object) -> bool:
    return value is not None and (value == value) is not False and type(value).__name__ != "NAType"


class Schema:
    """`library` is that of the frame, if known. With `is_series`, X was one column, and not a frame.

    What the members state adds the rest: `advice` for a refusal, and the packages whose code `needs` the
    frame's categories as categories.
    """

    def __init__(
        self,
        columns: Iterable[Column],
        library: str | None = None,
        is_series: bool = False,
        advice: str = "",
        needs: frozenset[str] = frozenset(),
    ) -> None:
        self.columns, self.library, self.is_series = tuple(columns), library, is_series
        self.advice, self.needs = advice, needs

    def __reduce__(self) -> tuple[object, ...]:
        return Schema, (self.columns, self.library, self.is_series, self.advice, self.needs)

    @cached_property
    def reader(self) -> core.Schema:
        return core.Schema([column.spec() for column in self.columns], self.advice)

    @classmethod
    def of(cls, X: object) -> Schema | None:
        """None unless X is a frame or a series, with text for names."""
        held = nw.from_native(X, pass_through=True, eager_only=True, allow_series=True)
        if not isinstance(held, nw.DataFrame | nw.Series):
            return None
        library = str(held.implementation)
        columns: list[Any] = [held] if isinstance(held, nw.Series) else list(held.iter_columns())
        if library not in ("pandas", "polars", "pyarrow") or not all(
            isinstance(each.name, str) for each in columns
        ):
            return None
        return cls((_column(each, library) for each in columns), library, isinstance(held, nw.Series))

    def as_state(self) -> dict[str, Any]:
        """Plain data, so that a pickle names no private module."""
        columns = [{name: getattr(column, name) for name in _RECORDED} for column in self.columns]
        return {"columns": columns, "library": self.library, "is_series": self.is_series}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Schema:
        return cls((Column(**each) for each in state["columns"]), state["library"], state["is_series"])


def _column(series: nw.Series[Any], library: str) -> Column:
    try:
        return _typed(series, library)
    except Exception:
        # No type of column is so odd that it should stop a fit.
        return Column(series.name)


def _typed(series: nw.Series[Any], library: str) -> Column:
    name, native = series.name, series.to_native()
    if library == "pandas" and native.dtype == object:
        from pandas.api.types import infer_dtype

        marker = next(iter(native[native.isna()]), ...)
        gaps = {"NoneType": "None", "NAType": "NA", "ellipsis": None}
        found = infer_dtype(native)
        kind, held = _OBJECT_KINDS.get(found, "unknown"), "datetime64[D]" if found == "date" else "object"
        return Column(name, kind, held, gaps.get(type(marker).__name__, "NaN"))  # type: ignore[arg-type]
    dtype, gap = series.dtype, "None"
    if library == "pandas":
        gap = "NA" if type(getattr(native.dtype, "na_value", None)).__name__ == "NAType" else "NaN"
    column = Column(name, gap=gap)  # type: ignore[arg-type]
    if dtype in (nw.Categorical, nw.Enum):
        # polars' Categorical has one list of categories for all the columns of a process.
        is_global = library == "polars" and dtype == nw.Categorical
        listed = series.drop_nulls().unique(maintain_order=True) if is_global else series.cat.get_categories()
        ordered = nw.is_ordered_categorical(series)
        return of_values(name, listed.to_list(), gap=gap, is_category=True, is_ordered=ordered)
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        return column._replace(kind="number", dtype=str(dtype).lower())
    if isinstance(dtype, nw.Datetime):
        return column._replace(kind="date", dtype=f"datetime64[{dtype.time_unit}]", zone=dtype.time_zone)
    if dtype == nw.Date:
        return column._replace(kind="date", dtype="datetime64[D]")
    if dtype == nw.Boolean:
        return column._replace(kind="boolean", dtype="bool")
    return column._replace(kind="text") if dtype == nw.String else column
