"""A compiled model beside its estimator: on the user's rows, and on the made-up ones that it keeps."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from .._members.calling import quietly
from .._members.libraries import is_from
from .._members.records import Records
from .._members.schema import Schema
from .._predict.inputs import Inputs
from .._runtime.labels import side_by_side
from .._runtime.model import CompiledModel
from . import samples
from .parts import paths
from .subjects import Subject


class Comparison:
    def __init__(self, estimator: Any, subject: Subject, model: CompiledModel, tolerance: float) -> None:
        self._estimator, self._subject, self._runner, self._tolerance = (
            estimator,
            subject,
            model._runner,
            tolerance,
        )
        self._has_neighbours = any(
            is_from(part, "sklearn", "KNeighborsMixin") for _, part in paths(estimator)
        )
        readers = [subject.preprocessor] if subject.preprocessor else subject.members
        self._inputs = Inputs(readers, subject.columns, checks_columns=False)

    def on_given(self, X: Any) -> None:
        """Raises if they differ. A row that is too close to call may, and then it warns."""
        try:
            changed = self._changed_rows(X, self._expected(X))
        except ValueError as error:
            error.add_note("This was in comparing the compiled model with the estimator on X.")
            raise
        if len(changed):
            cause = (
                "Among neighbours at equal distances, the earliest training row wins"
                if self._has_neighbours
                else "Rounding decides them"
            )
            warnings.warn(
                f"the compiled model answers {len(changed):,} rows of X otherwise than the estimator, "
                f"from row {changed[0]} on. {cause}",
                stacklevel=3,
            )

    def check_rows(self, programs: list[dict[str, Any]], schema: Schema | None) -> dict[str, Any]:
        """The entries of the description that have them: only rows whose answers are beyond doubt."""
        layout, features = programs[0]["layout"], self._runner.features

        def held(rows: list[samples.Row]) -> Any:
            if schema is None:
                return samples.as_matrix(rows, features, layout)
            if schema.is_series:
                return [row[0][1] for row in rows]
            if self._runner.names is None:
                return np.array([[value for _, value in row] for row in rows], object)
            return samples.as_records(rows, schema)

        terms = [
            term
            for _, part in paths(self._estimator)
            for term in vars(part).get("vocabulary_", ())
            if term.isprintable()
        ]
        made = (
            row
            for whole in (False, True)
            for row in samples.check_rows(schema.columns if schema else features, whole=whole, terms=terms)
        )
        rows = [row for row in made if self._is_clear(held([row]))][:6]
        if not rows:
            return {}
        expected = None
        # The estimator need not take what a model does, such as a frame with only the columns that are read.
        with suppress(Exception):
            expected = self._expected(held(rows), own_code=True)
        if expected is not None:
            self._changed_rows(held(rows), expected)
        answers = {method: self._positions(method, held(rows)) for method in self._subject.settings}
        listed = [
            own | {"answers": answers[own["method"]][own["output"]].ravel().tolist()}
            if own["layout"] == layout
            else own
            for own in programs
        ]
        return {"check_rows": rows, "programs": listed}

    def _is_clear(self, X: Any) -> bool:
        close: list[np.ndarray] = []
        try:
            for method in self._subject.settings:
                self._runner.answer(method, X, close)
        except ValueError:
            return False
        return not close

    def _positions(self, method: str, X: Any) -> list[np.ndarray]:
        outputs, runner = self._runner.answer(method, X), self._runner
        if method == "predict" and runner.writes_labels:
            return [(outputs[0][:, None] == runner.classes[0]).argmax(axis=1)]
        return outputs

    def _expected(self, X: Any, *, own_code: bool = False) -> dict[str, Any]:
        estimator = self._estimator
        if not is_from(estimator, "fastvote", "BaseVoting"):
            X = self._inputs.conformed(X)
            X = X.frame() if type(X) is Records else X
        elif own_code:
            estimator = estimator._twin()
            estimator.native = False
        with quietly():
            return {method: getattr(estimator, method)(X) for method in self._subject.settings}

    def _changed_rows(self, X: Any, expected: dict[str, Any]) -> np.ndarray:
        runner, changed = self._runner, []
        for method, own in expected.items():
            close = [np.empty(0, np.int64)]
            outputs, is_label = runner.answer(method, X, close), method == "predict" and bool(runner.classes)
            if is_label:
                found = outputs[0] if runner.writes_labels else side_by_side(runner.classes, outputs)
                differs = found != np.reshape(own, found.shape)
            else:
                found = np.column_stack(outputs)
                own = np.column_stack(own) if isinstance(own, list) else np.reshape(own, found.shape)
                differs = ~(abs(found - own) <= self._tolerance * max(1, abs(own).max()))
            rows = np.flatnonzero(differs.reshape(len(found), -1).any(axis=1))
            if len(wrong := np.setdiff1d(rows, np.concatenate(close))):
                raise ValueError(
                    f"the compiled model's {method} differs from the estimator's in {len(wrong):,} rows. "
                    f"For row {wrong[0]} it gives {found[wrong[0]]}, and the estimator "
                    f"{np.reshape(own, found.shape)[wrong[0]]}"
                )
            changed.append(rows)
        return np.unique(np.concatenate(changed))
