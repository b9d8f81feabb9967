"""Running the models of a compiled file. There is no own code behind them, so a refused row is an error."""

import json
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, whole_table
from .._arrays.threads import register_if_loaded
from . import labels
from .reading import Reading, are_records
from .schema import ModelSchema, SchemaColumn
from .tables import is_column, is_sparse, table_of

LAYOUTS = ("columns", "float64", "float32", "sparse_float64", "sparse_float32")
# Input that has to be converted is taken in parts of about so many values.
_PART_VALUES = 1 << 21
_NO_ROWS = np.empty(0, np.int64)


class RefusedRowError(ValueError):
    pass


class Alone(NamedTuple):
    """A model that gives probabilities or values from nothing but one table of X."""

    model: core.Model
    table: core.Table
    # The names of the table's columns, if they have any; and their positions in X, unless they are all of it.
    names: list[Any] | None
    positions: list[int] | None = None


class Runner:
    def __init__(self, data: bytes, n_jobs: int | None) -> None:
        register_if_loaded()
        self.data, self.n_jobs, self._file = data, n_jobs, core.File(data, n_jobs)
        self.summary, self.features, self.names, columns, classes, absent_is_zero = json.loads(
            self._file.about()
        )
        self.schema, layouts = ModelSchema(map(SchemaColumn.of, columns)), self._layouts("predict")
        try:
            self.classes = [labels.read(*each) for each in classes]
        except Exception as error:
            raise ValueError(
                f"the compiled model is damaged: its classes cannot be read: {error!r}"
            ) from None
        are_named = self.names is None or {column.name for column in self.schema} <= {*self.names}
        if not layouts or not are_named or ("columns" in layouts) != bool(self.schema):
            raise ValueError("the compiled model is damaged: it cannot read X")
        self.has_probabilities, self.writes_labels = (
            bool(self._layouts("predict_proba")),
            labels.writes_labels(self.classes),
        )
        self._reads_documents = self.features == 1 and [column.kind for column in self.schema] == ["text"]
        has_categories = any(column["holds_all"] for column in columns)
        self._reading = Reading(
            layouts,
            self.features,
            self.names,
            self.schema,
            self._file.schema(),
            absent_is_zero,
            has_categories,
        )
        # By layout and method: the request, and a model for each output.
        self._models: dict[tuple[str, str], tuple[str, list[core.Model]]] = {}
        # By method: the request, the extension's own lookup of a model, and the entries in that by signature.
        self._direct: dict[str, tuple[str, core.Direct, dict[Hashable, Any]]] = {}

    def _layouts(self, method: str) -> list[str]:
        return [each for each in LAYOUTS if self._file.has(each, method)]

    def at_once(self, method: str, X: Any) -> np.ndarray | None:
        """The result for an array or records like earlier ones. None leaves them to `answer`."""
        if (direct := self._direct.get(method)) is None:
            return None
        try:
            found = direct[1].predict(direct[0], X)
        except ValueError:
            return None
        return None if found is None or (found[2] and any(own.refusal for own in found[2][0])) else found[0]

    def _remember(self, method: str, layout: str, table: core.Table) -> None:
        request, models = self._built(layout, method)
        entries = self._direct[method][2] if method in self._direct else {}
        if (
            len(models) == 1
            and (request != "labels" or self.writes_labels)
            and table.signature not in entries
        ):
            entries = entries | {table.signature: (core.Condition(table, False, []), models[0], None)}
            (direct := core.Direct()).set(self._reading.records, list(entries.values()))
            self._direct[method] = request, direct, entries

    def answer(self, method: str, X: Any, close: list[np.ndarray] | None = None) -> list[np.ndarray]:
        """For each output: numbers, or what `labels.to_write` has. Close rows are added to `close`."""
        reader = self._reading.records
        if type(X) is not np.ndarray and are_records(X):
            if reader is None:
                raise ValueError("X is made of dicts, but the model was compiled on columns without names")
            self._remember(method, "columns", table := reader.read(list(X) if isinstance(X, tuple) else X))
            return self._run(method, "columns", table, 0, close)
        if self._reads_documents and _is_one_column(X):
            return self._count(method, X, close)
        if type(X) is not np.ndarray:
            X = whole_table(X)
            X = X if frame_library(X) else X.tocsr() if is_sparse(X) else _as_array(X)
        rows = X.shape[0] if X.shape else 1
        if not rows:
            return self.empty(method)
        if (step := self._part_rows(X, rows)) >= rows:
            return self._part(method, X, 0, close)
        parts = [self._part(method, _rows_of(X, start, step), start, close) for start in range(0, rows, step)]
        return [np.concatenate(each) for each in zip(*parts)]

    def _count(self, method: str, documents: Any, close: list[np.ndarray] | None) -> list[np.ndarray]:
        if isinstance(documents, str):
            raise ValueError("X is one string; pass a list of documents")
        if not len(documents):
            return self.empty(method)
        if (table := table_of(documents) or table_of(np.asarray(documents, object))) is None:
            raise ValueError("row 0 has something other than text, which the model cannot take")
        self._remember(method, "columns", table)
        return self._run(method, "columns", table, 0, close)

    def alone(self, X: Any) -> Alone | None:
        """X is a matrix, a frame or a list of dicts, and has been predicted."""
        reading, names = self._reading, self.names and [column.name for column in self.schema]
        layout, table = (
            ("columns", reading.records.read(X)) if reading.records and are_records(X) else reading.table(X)
        )
        if layout.startswith("sparse"):
            return None
        model = self._built(layout, "outputs")[1][0]
        if layout != "columns" or not names:
            return Alone(model, table, None)
        return Alone(model, table, names, [self.names.index(name) for name in names])

    def empty(self, method: str) -> list[np.ndarray]:
        """What `answer` gives for no rows."""
        request, models = self._built(self._layouts(method)[0], method)
        return [model.empty(request) for model in models]

    def _part_rows(self, X: Any, rows: int) -> int:
        if rows * self.features <= _PART_VALUES or self._reading.reads_in_place(X):
            return rows
        return max(1, _PART_VALUES // self.features)

    def _part(self, method: str, X: Any, start: int, close: list[np.ndarray] | None) -> list[np.ndarray]:
        layout, table = self._reading.table(X)
        if layout in ("float64", "float32"):
            self._remember(method, layout, table)
        try:
            return self._run(method, layout, table, start, close)
        except RefusedRowError:
            if layout != "columns" or self._reading.records is None or is_sparse(X):
                raise
        # Read as records, a value such as pandas' NA, or a number as text, may yet be understood.
        return self._run(method, layout, self._reading.as_records(X), start, close)

    def _built(self, layout: str, method: str) -> tuple[str, list[core.Model]]:
        if (layout, method) not in self._models:
            written: list[np.ndarray | None] = [*labels.to_write(self.classes)] or [None]
            # "outputs" are the probabilities or, failing those, the values or the shares of the vote.
            program = (
                method if method != "outputs" else "predict_proba" if self.has_probabilities else "predict"
            )
            models = [self._file.model(layout, program, output, own) for output, own in enumerate(written)]
            self._models[layout, method] = (
                "labels" if self.classes and method == "predict" else "combined",
                models,
            )
        return self._models[layout, method]

    def _run(
        self, method: str, layout: str, table: core.Table, start: int, close: list[np.ndarray] | None
    ) -> list[np.ndarray]:
        (request, models), outputs = self._models.get((layout, method)) or self._built(layout, method), []
        for model in models:
            try:
                out, _, doubts = model.predict(request, table.rows, [table])
            except ValueError as error:
                if not hasattr(error, "fault"):
                    raise
                raise ValueError(
                    f"a member gives {error.fault[2]} for row {start + error.fault[1]}"
                ) from None
            for own in doubts:
                if own.refusal is not None:
                    row, what, place = own.refusal
                    where = "" if place is None else f" in column {self._name(layout, place[1])!r}"
                    raise RefusedRowError(f"row {start + row} has {what}{where}, which the model cannot take")
                if close is not None:
                    close.append(start + own.rows)
            outputs.append(out)
        return outputs

    def _name(self, layout: str, position: int) -> str | int:
        if self.names is None:
            return position
        return self.schema[position].name if layout == "columns" else self.names[position]


def _is_one_column(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return not X or not isinstance(X[0], list | tuple | np.ndarray)
    return isinstance(X, str) or is_column(X) or (isinstance(X, np.ndarray) and X.ndim == 1)


def _as_array(X: Any) -> np.ndarray:
    array = np.asarray(X)
    # NumPy would make text of the numbers beside it.
    return np.asarray(X, object) if array.dtype.kind in "US" else array


def _rows_of(X: Any, start: int, count: int) -> Any:
    return getattr(X, "iloc", X)[start : start + count]
