"""The one builder of nodes. It opens wrappers, merges equal steps, and calls each class's importer."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .._members.calling import Member
from .._members.columns import ColumnPicker, Columns, own_columns
from .._members.labels import positions
from .._members.outputs import own_classes
from .._members.registry import Known, known, leaf_steps, listed, parts_run_by
from .branching import branch_hosts, is_container, with_outputs
from .features import Features
from .nodes import Host, Node, NotNative, Prediction, Value, importer, require, why_not
from .operations import aligned
from .state import Readings, Saved, State, state_of
from .steps import why_not_native
from .tables import Form

# The classes of each output; None in regression.
Classes = list[np.ndarray] | None
# What a model gets of the input after some steps. Raises NotNative if native nodes cannot give it that.
FormAfter = Callable[[Sequence[Any]], Form]


class Builder:
    """It is used at two times, since a model's native form depends on what it is given.

    For an ensemble, each model gets host nodes, with a `NativeModel` from `model_of` if its class has an
    importer. For one such model, `form_after` describes the input, and all its nodes must be native.

    With `stands_alone` they are for a file, with no own code behind them. They take whatever rows they can.
    """

    def __init__(
        self,
        classes: Classes,
        n_jobs: int | None,
        *,
        native: bool = True,
        model_of: Callable[[Member, Classes], Any] | None = None,
        predictor_of: Callable[[Member], Any] | None = None,
        form_after: FormAfter | None = None,
        saved: Saved | None = None,
        stands_alone: bool = False,
    ) -> None:
        self.stands_alone = stands_alone
        self.classes, self.n_jobs, self.native, self.saved = classes, n_jobs, native, saved or {}
        self._model_of, self._predictor_of, self._form_after = model_of, predictor_of, form_after
        # The member whose nodes are being added.
        self.member = Member("X", None)
        self.X = Host("X", self.member)
        # Whether equal steps are looked for, which takes a digest of each.
        self.merges_steps = False
        self.readings = Readings()
        # Each step whose digest was taken, with its node.
        self.steps: list[tuple[Host, Member, State]] = []
        self.inputs: list[Features] = []
        self._hosts: dict[Hashable, Host] = {}

    @property
    def input(self) -> Features:
        """The features that the model being imported reads."""
        return self.inputs[-1]

    def read(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a function whose result decides the nodes. For a shared member, that is noted."""
        return (
            self.readings.note(partial(function, *arguments)) if self.member.shared else function(*arguments)
        )

    def read_data(self, function: Callable[..., object], *arguments: object) -> None:
        """Notes data, such as a wrapper's attributes, before an importer reads it."""
        if self.member.shared:
            self.readings.note_data(partial(function, *arguments))

    def convert_member(self, estimator: Any, columns: Columns | None, x: Value) -> Prediction:
        """`convert`, for a member of an ensemble that expects these columns. It may need its own."""
        if (names := self.read(own_columns, estimator, columns)) is not None:
            x = self._host("transform", ColumnPicker(names), _as_host(x), Known(), names)
        return self.convert(estimator, x)

    def convert(self, estimator: Any, x: Value) -> Prediction:
        """The nodes for an estimator's predictions from `x`, in terms of `self.classes`."""
        row = listed(estimator)
        if row.wrapper is not None:
            self.read_data(_attributes, estimator)
            try:
                return importer("importers", row.wrapper)(estimator, self, x)
            except (NotNative, AttributeError) as error:
                return self.own_code(estimator, x, why_not(error))
        if self._form_after is None or row.model is None:
            return self.own_code(estimator, x)
        (prediction,) = self.convert_model(estimator, x)
        return prediction

    def convert_part(self, estimator: Any, x: Value) -> Prediction:
        """`convert`, for a model inside another, in terms of its own classes."""
        with self.relabelled(own_classes(estimator)):
            return self.convert(estimator, x)

    def convert_model(self, model: Any, x: Value) -> list[Prediction]:
        """A model's native nodes, for each output."""
        # With steps inside, it is each of its parts that reads features.
        begins = isinstance(x, Host) and not _has_steps_inside(model)
        if begins:
            x = self.features(x, model)
        convert = partial(importer("importers", str(listed(model).model)), model, self, x)
        converted = self.input.read_by(convert, x) if isinstance(x, Node) else convert()
        predictions = converted if isinstance(converted, list) else [converted]
        require(len(predictions) == len(self.classes or [0]), "it predicts another number of labels")
        if self.classes is not None:
            parts = zip(predictions, own_classes(model) or self.classes, self.classes, strict=True)
            predictions = [aligned(each, positions(own, among), len(among)) for each, own, among in parts]
        if begins:
            self.input.predictions, self.input.classes = predictions, self.classes
        return predictions

    def features(self, x: Value, model: object = None) -> Node:
        """A step's output as native nodes read it. `model` is the one that reads nothing else, if any."""
        if isinstance(x, Node):
            return x
        assert self._form_after is not None
        steps = tuple(step.member.estimator for step in x.chain())
        self.inputs.append(Features(steps, self._form_after(steps), model))
        return self.input.node

    def own_code(self, estimator: Any, x: Value, reason: str | None = None) -> Prediction:
        """Host nodes for the estimator as a whole. If it has a native form, that will stand in for them."""
        name, model = type(estimator).__name__, None
        if self._model_of is None:
            raise NotNative(reason or f"it has a {name} inside")
        facts, row = self.read(_kind, estimator)
        if not self.native:
            reason = "native=False"
        elif facts is not None and row.model is not None:
            model = self._model_of(self.member._replace(estimator=estimator), self.classes)
        elif reason is None:
            reason = f"{name} has no native form" + " with these options" * (row.model is not None)
        host = partial(
            self._host,
            estimator=estimator,
            x=_as_host(x),
            facts=facts,
            identity=id(estimator),
            model=model,
            reason=reason,
        )
        return Prediction(host("outputs"), None if self.classes is None else host("labels"))

    def standing_in(self, wrapper: Any, x: Value, native: Prediction, *, outputs: bool = True) -> Prediction:
        """A wrapper's native nodes, with its own code behind them for the rows that are too close to call."""
        if self._model_of is None or self.read(known, wrapper) is None:
            return native

        def backed(host: Any, node: Any) -> Host:
            return Host(host.method, host.member, host.input, host.known, host.classes, stand_in=node)

        whole = self.own_code(wrapper, x)
        labels = native.labels and backed(whole.labels, native.labels)
        return Prediction(backed(whole.outputs, native.outputs) if outputs else native.outputs, labels)

    def transform(self, step: Any, x: Value) -> Host:
        """The node for a transformer's output. Known steps with the same state and input get the same one."""
        for leaf in self.read(_leaves, step):
            x = self._step(leaf, _as_host(x))
        return _as_host(x)

    def _step(self, leaf: Any, x: Host) -> Host:
        facts, reason = (
            self.read(known, leaf),
            self.read(why_not_native, leaf) if self.native else "native=False",
        )
        require(self._model_of is not None or reason is None, f"it has a {type(leaf).__name__} inside")
        # Unknown code runs once for each member that has it.
        can_merge, is_divided = facts is not None, bool(reason) and self.native and is_container(leaf)
        if is_divided:
            twin = with_outputs(leaf, repeat((None, None)))
            facts, reason = known(twin), why_not_native(twin)
        is_compared = self.member.shared and facts is not None and reason is None
        state = state_of(leaf) if is_compared or (can_merge and self.merges_steps) else None
        identity = (state.digest if state else id(leaf)) if can_merge else object()
        host = self._host("transform", leaf, x, facts, identity, reason=reason)
        if is_divided and reason is None:
            try:
                host.branches = branch_hosts(host)
            except AttributeError as error:
                host.known, host.reason = None, why_not(error)
        if state is not None:
            self.steps.append((host, self.member._replace(estimator=leaf), state))
        return host

    @contextmanager
    def relabelled(self, classes: Classes) -> Iterator[None]:
        """Within this, `convert` gives predictions in terms of these classes."""
        before, self.classes = self.classes, classes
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

    def predictor(self, regressor: object) -> Any:
        """For own code that needs a regressor's values: something with `predict` and `plan`."""
        require(self._predictor_of, "it has a TransformedTargetRegressor inside")
        assert self._predictor_of is not None
        return self._predictor_of(self.member._replace(estimator=regressor, weight=1.0))

    def _host(
        self, method: Any, estimator: object, x: Host, facts: Known | None, identity: Hashable, **more: Any
    ) -> Host:
        classes = None if method == "transform" else self.classes
        if facts is not None and x.known is None and x.method != "rows":
            x = self._hosts.setdefault(("rows", x), Host("rows", self.member, x))
        new = Host(method, self.member._replace(estimator=estimator), x, facts, classes, **more)
        if facts is None:
            return new
        host = self._hosts.setdefault((method, identity, x, id(classes)), new)
        host.users += host is not new
        return host


def _as_host(x: Value) -> Host:
    if isinstance(x, Node):
        raise NotNative("its final estimator has steps")
    return x


def _has_steps_inside(model: object) -> bool:
    parts = parts_run_by(model)
    # The parts of a large model are nearly always alike, and hold no others.
    rows = {type(part): listed(part) for part in parts}
    return any(row.step for row in rows.values()) or any(
        _has_steps_inside(part) for part in parts if rows[type(part)].inner
    )


def _kind(estimator: object) -> tuple[Known | None, Known]:
    return known(estimator), listed(estimator)


def _leaves(step: object) -> list[Any]:
    return list(leaf_steps(step))


def _attributes(wrapper: object) -> dict[str, Any]:
    # A search's results can be long, and no prediction reads them.
    return {**vars(wrapper), "cv_results_": None, "oof_predictions_": None, "oof_combined_": None}
