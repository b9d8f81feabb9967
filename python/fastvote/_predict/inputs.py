"""From X as the caller holds it to X as the members are to get it, before any route is chosen."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, whole_table
from .._compile.samples import counts_text
from .._members.calling import Member, with_openmp
from .._members.columns import Columns
from .._members.records import Records
from .._members.schema import Column, Schema
from .._members.stated import Statements, reads_dicts, reads_texts
from .._runtime.reading import are_records
from .categories import with_categories


class Inputs:
    """`readers` are the members that get X itself. Without `checks_columns`, a caller has checked them.

    Without `columns`, X is as the members are to get it already.
    """

    def __init__(self, readers: Sequence[Member], columns: Columns | None, checks_columns: bool) -> None:
        self._readers, self._columns = [each.estimator for each in readers], columns or Columns("")
        self._is_ready = columns is None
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
        if self._is_ready:
            return X
        if are_records(X):
            return self._read(X)
        X = whole_table(X)
        if self._checks_columns:
            X = self._columns.conformed(X, self._readers)
        if frame_library(X) and len(X) and (schema := self._stated().schema) is not None:
            if (
                frame_library(X) == "pyarrow"
                and schema.library not in (None, "pyarrow")
                and any(map(counts_text, self._readers))
            ):
                # A vectoriser's own code cannot read Arrow's strings. Neither library copies them.
                X = X.to_pandas() if schema.library == "pandas" else import_module("polars").from_arrow(X)
            return with_categories(X, schema)
        return X

    def _read(self, X: Any) -> Any:
        stated, given = self._stated(), X if isinstance(X, Mapping) or type(X) is list else list(X)
        if stated.fault is not None:
            raise ValueError(stated.fault)
        if (schema := stated.schema) is not None:
            records = Records(given, schema, schema.reader.read(given))
            if schema.is_series:
                return records.frame()
            if self._is_private and not stated.fillers:
                self.reader = schema.reader
            return records
        if all(map(reads_texts, self._readers)):
            return _only_values(given)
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


def _only_values(given: Any) -> list[object]:
    """For members that read one text a row, and do not know the name of its column."""
    keys = list(given if isinstance(given, Mapping) else given[0])
    if len(keys) != 1:
        raise ValueError(
            f"the members read one text a row, but the record has the keys {keys}. Pass the texts "
            "themselves, or name their column with a Series, in fit or as X= in from_fitted"
        )
    return Schema([Column(str(keys[0]), "text")]).reader.read(given).values()[0][1]
