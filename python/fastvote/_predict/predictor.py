"""Prediction with a fixed set of fitted members."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from .._arrays.lazy import is_dask
from .._members.calling import Member
from .._members.columns import Columns
from .._members.known import known
from .._members.records import RecordFormat, Records, are_records
from .._members.rows import is_multi_indexed
from .._native.graph import Graph, Models
from .._native.nodes import Host, Node, Value
from .._native.operations import voters
from .batch import Batch
from .lazy import predict_lazily
from .plan import PredictionPlan, plan_of
from .profile import Profile
from .programs import Programs
from .record_format import reads_dicts, record_format
from .schedule import run_all
from .settings import Settings
from .shortcuts import Shortcuts


class _Compiled(NamedTuple):
    graph: Graph
    programs: dict[str, Programs]


class Predictor:
    """Members are compiled on first use. Each method takes X, and gives what the estimator's method gives."""

    def __init__(
        self,
        members: Sequence[Member],
        settings: Settings,
        columns: Columns | None = None,
        *,
        preprocessor: Member | None = None,
        checks_columns: bool = True,
    ) -> None:
        self._members, self._settings, self._columns = members, settings, columns
        self._checks_columns = checks_columns
        self._voters = [member for member in members if member.weight > 0]
        self._preprocessor = preprocessor
        # Those that get X itself, and all that run.
        self._readers = [each.estimator for each in ([preprocessor] if preprocessor else self._voters)]
        self._everyone = [*self._voters, *filter(None, [preprocessor])]
        self._is_private = not any(member.shared for member in self._everyone)
        self._record_format: RecordFormat | None = None
        self._compiled: _Compiled | None = None
        self._models: Models = {}
        self._shortcuts = Shortcuts()
        self._token: str | None = None
        # What the extension writes for each class: the label itself or, where it cannot, its position.
        classes = settings.classes or []
        self._writes_labels = len(classes) == 1 and not classes[0].dtype.hasobject
        self._written = [
            np.ascontiguousarray(own)
            if self._writes_labels
            else np.arange(len(own), dtype=np.min_scalar_type(len(own)))
            for own in classes
        ]

    def predict_proba(self, X: Any) -> Any:
        if (out := self._shortcuts.run("combined", X)) is not None:
            return out
        if is_dask(X):
            return self._lazily("predict_proba" if self._settings.classes else "predict", X)
        outs = [out for (out,) in self._fill("combined", X)]
        return outs if len(outs) > 1 else outs[0]

    def predict(self, X: Any) -> np.ndarray:
        if (classes := self._settings.classes) is None:
            return self.predict_proba(X)
        if (out := self._shortcuts.run("labels", X)) is not None:
            return out if self._writes_labels else classes[0][out]
        if is_dask(X):
            return self._lazily("predict", X)
        written = [out for (out,) in self._fill("labels", X)]
        if len(classes) == 1:
            return written[0] if self._writes_labels else classes[0][written[0]]
        labels = np.empty((len(written[0]), len(classes)), common_dtype(classes))
        for output, (own, positions) in enumerate(zip(classes, written)):
            labels[:, output] = own[positions]
        return labels

    def predict_with_std(self, X: Any) -> tuple[np.ndarray, ...]:
        return self._lazily("predict_with_std", X) if is_dask(X) else tuple(self._fill("spread", X)[0])

    def transform(self, X: Any) -> np.ndarray:
        if is_dask(X):
            return self._lazily("transform", X)
        outs = [out for (out,) in self._fill("members", X)]
        if len(outs) == 1:
            return outs[0]
        by_member = [out.reshape(len(out), len(self._voters), -1) for out in outs]
        return np.concatenate(by_member, axis=2).reshape(len(outs[0]), -1)

    def labels_and_probabilities(self, X: Any) -> list[np.ndarray]:
        """Under the majority rule: `transform`, and what it would be under any other."""
        return self._fill("each", X)[0]

    def conformed(self, X: Any) -> Any:
        """X with its columns checked."""
        if self._columns is None or not self._checks_columns:
            return X
        if are_records(X):
            if self._record_format is None or not self._is_private:
                self._record_format = record_format(self._readers, self._columns)
            if self._record_format is not None:
                return Records(X, self._record_format)
            if self._columns.count is not None and not any(map(reads_dicts, self._readers)):
                raise ValueError(
                    f"X is made of dicts, but this {self._columns.title} was fitted on columns without "
                    "names; fit it on a frame, or pass an array"
                )
        return self._columns.conformed(X, self._readers)

    def plan(self, X: Any = None) -> PredictionPlan:
        if X is None:
            return plan_of(
                self._members,
                voters(self._current().graph.predictions, self._settings.rule),
                self._settings,
            )
        if is_dask(X):
            raise TypeError("prediction_plan needs rows in memory; compute a part of X, and pass that")
        X = self.conformed(X)
        compiled = self._current()
        values = voters(compiled.graph.predictions, self._settings.rule)
        self._run("combined", compiled, X, X, profile := Profile())
        return plan_of(self._members, values, self._settings, profile)

    def _lazily(self, method: str, X: Any) -> Any:
        # Unknown code may pickle the same before and after a change, so only a private member vouches for
        # itself.
        if self._token is None or not all(known(each.estimator) for each in self._everyone if each.shared):
            self._token = uuid4().hex
        # The columns are checked here, once, and not again for each chunk.
        settings = self._settings._replace(n_jobs=1, verbose=False)
        preprocessor = self._preprocessor and self._preprocessor._replace(shared=False)
        build = partial(Predictor, columns=self._columns, preprocessor=preprocessor, checks_columns=False)
        dtype = common_dtype(settings.classes) if settings.classes else np.dtype(float)
        return predict_lazily(method, X, build, self._voters, settings, dtype, self.conformed, self._token)

    def _current(self) -> _Compiled:
        """The graph of the members as they are now."""
        compiled = self._compiled
        if compiled is None or not (self._is_private or compiled.graph.is_current()):
            settings = self._settings
            graph = Graph(
                self._voters,
                settings.classes,
                self._columns,
                self._models,
                native=settings.native,
                n_jobs=settings.n_jobs,
                predictor=partial(_alone, Settings(None, "average", n_jobs=settings.n_jobs)),
                preprocessor=self._preprocessor,
            )
            compiled = self._compiled = _Compiled(graph, {})
            self._models = graph.models
        return compiled

    def _programs(self, request: str, compiled: _Compiled) -> Programs:
        if request not in compiled.programs:
            settings, predictions = self._settings, compiled.graph.predictions
            both = request == "each" or (request == "labels" and settings.tie_break == "average")
            values = voters(predictions, settings.rule, with_probabilities=both)
            if request == "each":
                values[: len(predictions)] = [
                    _labels_beside(each.outputs, each.labels) for each in predictions
                ]
            names, _, weights, _ = zip(*self._voters)
            compiled.programs[request] = Programs(
                request.replace("each", "members"), values, names, weights, settings
            )
        return compiled.programs[request]

    def _fill(self, request: str, X: Any) -> list[list[np.ndarray]]:
        """For each output, the arrays that the request writes."""
        given, X = X, self.conformed(X)
        return self._run(request, self._current(), given, X)

    def _run(
        self, request: str, compiled: _Compiled, given: Any, X: Any, profile: Profile | None = None
    ) -> list[list[np.ndarray]]:
        source, programs = compiled.graph.X, self._programs(request, compiled)
        for check in source.checks:
            check(X)
        whole = Batch(source, X, self._settings.n_jobs, profile)
        if is_multi_indexed(X) and any(host.chain()[0].known is None for host in programs.hosts):
            # A long table of time series has more rows than samples, and must not be cut.
            whole.rows = None
        results, run = run_all(programs, whole, self._written if request == "labels" else None)
        if self._is_private and run is not None and request in ("combined", "labels"):
            # Arrays get a warning where names are expected.
            warns = type(X) is np.ndarray and self._columns is not None and self._columns.names is not None
            if not warns and (X is given or type(X) is Records):
                natives = [whole.native(host) for host in programs.hosts]
                classes = self._written[0] if self._written else None
                self._shortcuts.note(request, given, X, natives, run, classes, results[0][0])
        return results


def _alone(settings: Settings, member: Member) -> Predictor:
    return Predictor([member], settings)


def _labels_beside(outputs: Value, labels: Value | None) -> Value | None:
    """A member's labels when its probabilities are computed too: from those, if that is how it gets them."""
    if isinstance(outputs, Host) and isinstance(labels, Host) and labels.classes:
        facts, width = labels.known, len(labels.classes[0])
        one_hot = not hasattr(labels.member.estimator, "predict_proba")
        same = outputs.member.estimator is labels.member.estimator
        if same and width > 1 and (one_hot or (facts is not None and facts.predicts_largest)):
            return Node("label", (outputs,), {"width": width}, "labels", width)
    return labels


def common_dtype(classes: list[np.ndarray]) -> np.dtype:
    kinds = {each.dtype.kind for each in classes}
    return np.result_type(*classes) if len(kinds) == 1 or kinds <= set("biuf") else np.dtype(object)
