"""A model's outputs for mixes: in the extension where it is native, and else through its own prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._deploy.subjects import subject_of
from .._estimators.base import BaseVoting
from .._members.registry import listed
from .._predict.predictor import Predictor
from .._runtime.model import CompiledModel
from .._runtime.runner import Alone
from .rows import Mixes, Rows


class Subject(NamedTuple):
    # From a table to the probabilities, or the predicted values.
    predict: Callable[[Any], np.ndarray]
    alone: Callable[[Any], Alone | None]
    classes: list[np.ndarray] | None


def subject_to_explain(model: Any, X: Any) -> Subject:
    if isinstance(model, CompiledModel):
        runner = model._runner
        return Subject(lambda rows: runner.answer("outputs", rows)[0], runner.alone, runner.classes or None)
    if isinstance(model, BaseVoting) and listed(model).wrapper:
        predictor, classes = model._predictor(), model._settings().classes
    else:
        members, preprocessor, columns, settings, classes = subject_of(model, X)
        own = settings.get("predict_proba", settings["predict"])
        predictor = Predictor(members, own, columns, preprocessor=preprocessor)
    if unverified := predictor.unverified():
        raise ValueError(
            f"{', '.join(unverified)} may not give a row the same answer in any batch, and explain predicts "
            "made-up rows in batches. If it does, say so by setting the ensemble's batch_size; from_fitted "
            "makes an ensemble of any model"
        )
    return Subject(predictor.predict_proba, predictor.alone, classes)


class Outputs:
    """`read` has the columns of X that the model may depend on."""

    def __init__(self, model: Subject, rows: Rows) -> None:
        self._predict, self._rows, self._mixer = model.predict, rows, None
        self.read = list(range(rows.values.shape[1]))
        if (alone := model.alone(rows.table)) is not None:
            # LightGBM writes each space in a name as an underscore.
            places = {str(name).replace(" ", "_"): at for at, name in enumerate(rows.names)}
            places |= {name: at for at, name in enumerate(rows.names)}
            by_name = alone.names is not None and not isinstance(rows.table, np.ndarray)
            columns = (
                [places[name] for name in alone.names or ()] if by_name else alone.positions or self.read
            )
            self._mixer = core.Mixer(alone.model, alone.table, columns)
            self.read = self._mixer.columns

    def __call__(self, mixes: Mixes) -> np.ndarray:
        """A row for each."""
        if self._mixer is None:
            return self._through_table(mixes)
        outputs, doubted = self._mixer.predict(*mixes)
        if doubted:
            outputs[doubted] = self._through_table(Mixes(*(own[doubted] for own in mixes)))
        return outputs

    def _through_table(self, mixes: Mixes) -> np.ndarray:
        if not len(mixes.taken):
            return np.empty(0)
        return np.ascontiguousarray(self._predict(self._rows.mixed(mixes))).reshape(len(mixes.taken), -1)
