"""An ensemble's graph: its members' wrappers opened, their common steps merged, and nodes for each model."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._members.calling import Member
from .._members.columns import ColumnPicker, Columns, own_columns
from .._members.known import PLAIN_WRAPPERS, Known, exact_class, known
from .._members.labels import positions
from .._members.wrappers import opened
from .importers import MODELS, WRAPPERS
from .models import NativeModel
from .nodes import Host, NotNative, Prediction, Value
from .operations import aligned
from .state import State, state_of
from .stepped import NativeSteps
from .steps import why_not_native

# The models imported so far, by estimator and classes. They outlive any one graph.
Models = dict[Hashable, NativeModel]


class Graph:
    """`classes` has the ensemble's classes for each output, or is None in regression.

    `predictor` makes what predicts with one regressor on its own.
    """

    def __init__(
        self,
        members: Sequence[Member],
        classes: list[np.ndarray] | None,
        columns: Columns | None,
        models: Models,
        *,
        native: bool,
        n_jobs: int | None,
        predictor: Callable[[Member], Any],
        preprocessor: Member | None = None,
    ) -> None:
        self._predictor = predictor
        self.classes, self.native, self.models = classes, native, Models()
        self._earlier_models, self._n_jobs = models, n_jobs
        self._merges = False
        self._member = Member("X", None)
        self.X = Host("X", self._member)
        self._hosts: dict[Hashable, Host] = {}
        self._steps: list[tuple[Host, Member, State]] = []
        # What was read from shared members: how to read it again, and what it was.
        self._readings: list[tuple[Callable[[], object], object]] = []
        self._held: list[Any] = []
        self.predictions: list[Prediction] = []
        x = self.X
        if preprocessor is not None:
            self._member = preprocessor
            x, columns = self.transform(preprocessor.estimator, x), None
            for host in x.chain():
                host.users = len(members)
        self._merges = len(members) > 1
        for self._member in members:
            self.predictions.append(self.convert_member(self._member.estimator, columns, x))
        for host, step, state in self._steps:
            if step.shared and host.users > 1:
                self._readings.append((partial(_digest, step.estimator), state.digest))

    def is_current(self) -> bool:
        """Whether the shared members still have the parts and options that it was built from."""
        return all(read() == before for read, before in self._readings)

    def read(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function whose result decides something about the graph."""
        result = function(*arguments)
        if self._member.shared:
            self._readings.append((partial(function, *arguments), result))
        return result

    def read_data(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Notes data, such as a wrapper's attributes, before an importer reads it."""
        if self._member.shared:
            digest = core.digest(function(*arguments), None, self._held)[0]
            self._readings.append((lambda: core.digest(function(*arguments))[0], digest))

    def convert_member(self, estimator: Any, columns: Columns | None, x: Host) -> Prediction:
        """`convert`, for a member of an ensemble that expects these columns.

        It may need others of its own.
        """
        if (names := self.read(own_columns, estimator, columns)) is not None:
            x = self._host("transform", ColumnPicker(names), x, Known(), names)
        return self.convert(estimator, x)

    def convert(self, estimator: Any, x: Host) -> Prediction:
        """The nodes for an estimator's predictions from `x`, in terms of `self.classes`."""
        importer = WRAPPERS.get(exact_class(estimator))
        if importer is None:
            return self.own_code(estimator, x)
        self.read_data(_attributes, estimator)
        try:
            return importer(estimator, self, x)
        except NotNative as why:
            return self.own_code(estimator, x, str(why))

    def own_code(self, estimator: Any, x: Host, reason: str | None = None) -> Prediction:
        """Host nodes for the estimator as a whole. If it has a native form, that will stand in for them."""
        facts, key = self.read(_kind, estimator)
        model = None
        if not self.native:
            reason = "native=False"
        elif key in MODELS and (facts or self.read(_known_whole, estimator)):
            model = self._model(estimator)
        elif reason is None:
            reason = f"{type(estimator).__name__} has no native form" + " with these options" * (
                key in MODELS
            )
        outputs = self._host("outputs", estimator, x, facts, id(estimator), model=model, reason=reason)
        if model is not None:
            _find_native_steps(outputs.input)
        if self.classes is None:
            return Prediction(outputs)
        return Prediction(
            outputs, self._host("labels", estimator, x, facts, id(estimator), model=model, reason=reason)
        )

    def transform(self, step: Any, x: Host) -> Host:
        """The node for a transformer's output. Known steps with the same state and input get the same one."""
        if exact_class(step) in PLAIN_WRAPPERS and (inside := opened(step)) is not None:
            self.read_data(_attributes, step)
            for each in (*inside.steps, inside.inner):
                x = x if isinstance(each, str | None) else self.transform(each, x)
            return x
        facts = self.read(_kind, step)[0]
        reason = self.read(why_not_native, step) if self.native else "native=False"
        reason = reason or (None if facts else f"{type(step).__name__} has no native form with these options")
        if facts is None or not self._merges:
            return self._host("transform", step, x, facts, id(step), reason=reason)
        state = state_of(step)
        host = self._host("transform", step, x, facts, state.digest, reason=reason)
        self._steps.append((host, self._member._replace(estimator=step), state))
        return host

    @contextmanager
    def relabelled(self, classes: np.ndarray) -> Iterator[None]:
        """Within this, `convert` gives predictions in terms of these classes."""
        before, self.classes = self.classes, [classes]
        try:
            yield
        finally:
            self.classes = before

    def align(self, prediction: Prediction, classes: np.ndarray) -> Prediction:
        """A prediction in terms of `classes`, restated in terms of `self.classes`."""
        assert self.classes is not None
        try:
            return aligned(prediction, positions(classes, self.classes[0]), len(self.classes[0]))
        except ValueError as error:
            raise NotNative(str(error)) from None

    def predictor(self, regressor: Any) -> Any:
        """For own code that needs a regressor's values: something with `predict` and `plan`."""
        return self._predictor(self._member._replace(estimator=regressor, weight=1.0))

    def with_stand_in(self, host: Value | None, stand_in: Any) -> Host:
        """A node like `host`, whose own code gets only the rows that `stand_in` doubts."""
        assert isinstance(host, Host)
        return Host(host.method, host.member, host.input, host.known, host.classes, stand_in=stand_in)

    def _host(
        self, method: Any, estimator: Any, x: Host, facts: Known | None, identity: Hashable, **more: Any
    ) -> Host:
        classes = None if method in ("rows", "transform") else self.classes
        if facts is not None and x.known is None and x.method != "rows":
            x = self._hosts.setdefault(("rows", x), Host("rows", self._member, x))
        new = Host(method, self._member._replace(estimator=estimator), x, facts, classes, **more)
        if facts is None:
            return new
        self._held.append(classes)
        host = self._hosts.setdefault((method, identity, x, id(classes)), new)
        host.users += host is not new
        return host

    def _model(self, estimator: Any) -> NativeModel:
        key = (id(estimator), self._member.shared, *(tuple(each.tolist()) for each in self.classes or ()))
        model = self.models.get(key) or self._earlier_models.get(key)
        member = self._member._replace(estimator=estimator)
        self.models[key] = model or NativeModel(member, self.classes, self._n_jobs)
        return self.models[key]


def _find_native_steps(last: Any) -> None:
    if last.native_steps is None:
        chain = last.native_chain()
        steps, shared = [step.member.estimator for step in chain], any(step.member.shared for step in chain)
        last.native_steps = NativeSteps(Member("", steps, shared=shared))


def _kind(estimator: Any) -> tuple[Known | None, Any]:
    return known(estimator), exact_class(estimator)


def _known_whole(estimator: Any) -> Known | None:
    return known(estimator, in_batches=False)


def _attributes(wrapper: Any) -> dict[str, Any]:
    # A search's results can be long, and no prediction reads them.
    return {**vars(wrapper), "cv_results_": None, "oof_predictions_": None}


def _digest(step: Any) -> bytes:
    return state_of(step).digest
