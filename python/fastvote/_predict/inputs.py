"""From X as the caller holds it to X as the members are to get it, before any route is chosen."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _fastvote_core as core
from .._compile.tables import ColumnKind, open_table
from .._members.calling import Member, with_openmp
from .._members.columns import Columns
from .._members.libraries import class_key
from .._members.records import Records, are_records, new_column
from .._members.rows import frame_library, names_of
from .._members.schema import Column, Schema
from .._members.stated import Statements, reads_dicts, reads_texts


class Inputs:
    """`readers` are the members that get X itself. Without `checks_columns`, a caller has checked them."""

    def __init__(self, readers: Sequence[Member], columns: Columns, checks_columns: bool) -> None:
        self._readers, self._columns = [each.estimator for each in readers], columns
        self._checks_columns = checks_columns
        self._is_private = not any(each.shared for each in readers)
        self._statements: Statements | None = None
        # Once it is known, and if it cannot change: what makes a table of records, with nothing more to do.
        self.reader: core.Schema | None = None

    def _stated(self) -> Statements:
        if self._statements is None or not (self._is_private or self._statements.are_current()):
            self._statements = with_openmp(Statements, self._readers, self._columns)
        return self._statements

    def conformed(self, X: Any) -> Any:
        """X with its columns checked, records read, and categories restored."""
        if are_records(X):
            return self._read(X)
        if class_key(type(X)) == ("pyarrow", "RecordBatch"):
            import pyarrow

            X = pyarrow.Table.from_batches([X])
        if self._checks_columns:
            X = self._columns.conformed(X, self._readers)
        if frame_library(X) and len(X) and (schema := self._stated().schema) is not None:
            return _with_categories(X, schema)
        return X

    def _read(self, X: Any) -> Any:
        stated, given = self._stated(), list(X) if isinstance(X, list | tuple) and type(X) is not list else X
        schema, first = stated.schema, X if isinstance(X, Mapping) else X[0]
        if stated.fault is not None:
            raise ValueError(stated.fault)
        if schema is not None and not schema.is_series:
            if self._is_private and not stated.fillers:
                self.reader = schema.reader
            return Records(given, schema, schema.reader.read(given))
        if (
            schema is not None
            and schema.columns[0].kind == "text"
            and (schema.columns[0].name or not all(map(reads_texts, self._readers)))
        ):
            return Records(given, schema, schema.reader.read(given)).frame()
        if all(map(reads_texts, self._readers)):
            if len(first) != 1:
                raise ValueError(
                    f"the members read one text a row, but the record has the keys {list(first)}. Pass the "
                    "texts themselves, or name their column with a Series, in fit or as X= in from_fitted"
                )
            return Schema([Column(str(*first), "text")]).reader.read(given).values()[0][1]
        if self._columns.count is not None and not any(map(reads_dicts, self._readers)):
            raise ValueError(
                f"X is made of dicts, but this {self._columns.title} was fitted on columns without "
                "names; fit it on a frame, or pass an array"
            )
        return X

    def records(self, given: Any, table: core.Table) -> Records:
        """For a table that `reader` has made."""
        return Records(given, self._stated().schema, table)  # type: ignore[arg-type]

    def padded(self, X: Any) -> Any:
        """Records with one more, if a column has only gaps, so that pandas would not take it for text."""
        if type(X) is not Records or self._statements is None or not (fillers := self._statements.fillers):
            return X
        read = zip(X.schema.columns, X.table.values())
        if not any(
            column.name in fillers and values.count(None) == len(values) for column, (_, values) in read
        ):
            return X
        given = X.given if isinstance(X.given, list) else [X.given]
        return self._read([*given, {**given[0], **fillers}])


def _with_categories(X: Any, schema: Schema) -> Any:
    """A frame means what it means to the members. It changes only where they would refuse or misread it."""
    named = {
        each.name: each
        for each in schema.columns
        if each.kind in ("text", "number", "boolean") and each.is_category
    }
    library, needs = frame_library(X), schema.needs
    if not named and "catboost" not in needs:
        return X
    if (table := open_table(X)) is None:
        return X
    kinds = {str(name): ColumnKind._make(kind) for name, kind in zip(names_of(X), table.kinds)}
    kinds = {name.replace(" ", "_"): kind for name, kind in kinds.items()} | kinds
    wrong = [
        own
        for name, own in named.items()
        if name in kinds and _is_misread(own, kinds[name], bool(needs - {"catboost"}))
    ]
    # The boosters match categories by name in pandas' frames. Only XGBoost does so in polars' too.
    has_categories = any(
        each.is_category or (each.kind == "text" and "catboost" in needs) for each in schema.columns
    )
    is_matched = (
        library == "polars"
        and needs == {"xgboost"}
        and not wrong
        and all(kinds[name].mark == "e" for name in named if name in kinds)
    )
    if (
        needs
        and has_categories
        and not is_matched
        and library != "pandas"
        and schema.library in (None, "pandas")
        and find_spec("pandas")
    ):
        return _with_categories(nw.from_native(X).to_pandas(), schema)
    if not wrong:
        return X
    frame, spelt = nw.from_native(X), {str(name).replace(" ", "_"): name for name in names_of(X)}
    wrong = [own if own.name in frame.columns else own._replace(name=spelt[own.name]) for own in wrong]
    if library == "pandas":
        return X.assign(**{own.name: _restored(X[own.name], own, library) for own in wrong})
    restored = (_restored(frame[own.name], own, str(library)) for own in wrong)
    return frame.with_columns(
        **{own.name: nw.from_native(new, series_only=True) for own, new in zip(wrong, restored)}
    ).to_native()


def _is_misread(column: Column, kind: ColumnKind, needs_categories: bool) -> bool:
    if needs_categories and not kind.has_categories:
        return True
    return kind.letter in ("iuf" if column.kind == "text" else "U")


def _restored(series: Any, column: Column, library: str) -> Any:
    """A frame's column as it was at `fit`. Each distinct value is read as that of a record would be."""
    if library == "pandas":
        codes, found = series.factorize(use_na_sentinel=False)
        distinct = found.tolist()
    else:
        places: dict[object, int] = {}
        codes, distinct = (
            np.array([places.setdefault(each, len(places)) for each in series.to_list()]),
            places,
        )
    try:
        table = Schema([column]).reader.read([{column.name: value} for value in distinct])
    except ValueError as error:
        raise ValueError(f"X has {str(error).partition(' has ')[2]}") from None
    made = new_column(library, column, *table.values()[0])
    if hasattr(made, "iloc"):
        return made.take(codes).set_axis(series.index)
    return made.gather(codes) if library == "polars" else made.take(codes)
