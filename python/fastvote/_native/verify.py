"""A member's native form, checked against the member before it is trusted."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .. import _fastvote_core as core
from .._members.labels import EncodedLabels
from .._members.outputs import Member, class_columns
from .._members.own_code import Request
from .._members.rows import take_rows
from .importers import import_model
from .importers.forms import Behaviour, Gaussian, Imported, Linear, NotNative, Trees, require
from .importers.probe import as_given, probe_rows
from .inputs import Table

_SAMPLE_ROWS = 16
_MAX_SCHEMAS = 64


class Native:
    """Raises NotNative unless the member's import gives the member's own answers."""

    def __init__(self, member: Member, question: Request) -> None:
        self._member, self._question = member, question
        estimator = member.estimator
        self.estimator = estimator.estimator_ if type(estimator) is EncodedLabels else estimator
        self._schemas: dict[Hashable, bool] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                self._prepare(import_model(self.estimator))
        except (NotNative, MemoryError):
            raise
        except Exception as error:
            # Another version of the library, or a damaged model: its own code knows best.
            raise NotNative(f"it could not be imported: {error}") from error

    def _prepare(self, imported: Imported) -> None:
        form, classes = imported.form, self._question.classes
        require(classes is None or len(classes) == 1, "the ensemble predicts several labels")
        require((classes is not None) == is_classifier(self.estimator), "it is the wrong kind of estimator")
        if classes is None:
            assert not isinstance(form, Gaussian)
            self.width = len(form.intercepts if isinstance(form, Linear) else form.base)
            columns = list(range(self.width))
        else:
            self.width, columns = len(classes[0]), class_columns(self._member.estimator, classes[0]).tolist()
        self.features, self.watch, self._input_format = (
            imported.features,
            imported.watch,
            imported.input_format,
        )
        self.accepts_nan, self._is_trees = imported.behaviour.accepts_nan, isinstance(form, Trees)
        self.takes_arrays = not imported.names

        def checked(behaviour: Behaviour, dtype: type) -> core.Model:
            model = core.Model(form, behaviour, self.features, columns, self.width)
            rows: np.ndarray = probe_rows(imported).astype(dtype)
            self._tolerance = 1e-6 if behaviour.float32 else 1e-9
            require(self._agrees(model, rows, as_given(imported, rows)), "its import failed the check")
            return model

        self.model = checked(imported.behaviour, np.float64)
        # For an X that keeps the member's arithmetic in float32; None if only its own code can do that.
        self.float32_model = None if imported.follows_float32 else self.model
        if imported.float32_behaviour:
            with suppress(NotNative):
                self.float32_model = checked(imported.float32_behaviour, np.float32)

    def _agrees(self, model: core.Model, matrix: np.ndarray, X: Any) -> bool:
        votes = self._question.votes
        engine = core.Engine("majority" if votes else "average", [1.0], self.width, votes, 0.0, True)
        native = np.empty((len(matrix), 1 if votes else self.width), np.int64 if votes else np.float64)
        doubts = engine.run("members", [model], [matrix], [native], 1)
        own = self._question.ask(self._member, X)[0].reshape(native.shape)
        close = abs(native - own) <= self._tolerance * np.maximum(1, abs(own))
        if doubts is not None:
            close[doubts[0]] = True
        return bool(close.all())

    def native_input(self, table: Table) -> tuple[core.Model, np.ndarray]:
        """The model and matrix for this input. Raises NotNative if the member's own code must take it."""
        model = self.float32_model if table.is_float32 else self.model
        if model is None or table.X.shape[1] != self.features:
            raise NotNative("X has another width, or keeps it in float32")
        require(table.schema is not None or self.takes_arrays, "it reads categories by name")
        require(not table.is_sparse or (self._is_trees and 2 * self.features < model.cost), "X is too sparse")
        require(self._schemas.get(table.schema, True), "it does not read such input natively")
        matrix = table.matrix(self._input_format)
        if table.schema is not None and table.schema not in self._schemas:
            self._admit(table, model, matrix)
        return model, matrix

    def _admit(self, table: Table, model: core.Model, matrix: np.ndarray) -> None:
        """Lets the member itself judge the columns' names and types, once for each schema."""
        sample = slice(_SAMPLE_ROWS)
        try:
            agrees = self._agrees(model, matrix[sample], take_rows(table.X, sample))
        except Exception as error:
            raise NotNative("it refuses this input") from error
        if len(self._schemas) >= _MAX_SCHEMAS:
            self._schemas.clear()
        self._schemas[table.schema] = agrees
        require(agrees, "it reads this input differently")
