"""Prediction with a fixed set of fitted members."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from scipy import sparse
from sklearn import get_config

from .._arrays.frames import frame_library, is_dask, names_of
from .._compile.graph import Graph, Models
from .._compile.nodes import Host, Node, Value
from .._compile.operations import voters
from .._compile.tables import open_table
from .._members.calling import Member
from .._members.columns import Columns
from .._members.records import Records
from .._members.registry import known
from .._members.rows import is_multi_indexed
from .._runtime import labels
from .._runtime.reading import are_records
from .._runtime.runner import Alone
from .batch import Batch
from .hand_back import finished
from .inputs import Inputs
from .lazy import predict_lazily
from .linking import Voters
from .plan import PredictionPlan, plan_of
from .profile import Profile
from .schedule import run_all
from .settings import Settings
from .vote import Vote

# For each output, the one or two arrays that a request writes.
Arrays = Sequence[Sequence[Any]]
_READ_BY_CORE = frozenset([np.ndarray, dict, list])


class _Compiled(NamedTuple):
    graph: Graph
    # By request. Those that read the same of each member have the same.
    votes: dict[str, Vote]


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
        self._voters = [member for member in members if member.weight > 0]
        self._preprocessor = preprocessor
        self._everyone = [*self._voters, *filter(None, [preprocessor])]
        self._is_private = not any(member.shared for member in self._everyone)
        readers = [preprocessor] if preprocessor else self._voters
        self._inputs = Inputs(readers, columns, checks_columns)
        self._compiled: _Compiled | None = None
        # By request, once they have a model that needs no Python.
        self._direct: dict[str, Vote] = {}
        self._token: str | None = None
        self._writes_labels = labels.writes_labels(settings.classes or [])
        self._written = labels.to_write(settings.classes or [])

    def predict_proba(self, X: Any) -> Any:
        if (outs := self._fill("combined", X)) is None:
            return self._lazily("predict_proba" if self._settings.classes else "predict", X)
        return outs[0][0] if len(outs) == 1 else [own[0] for own in outs]

    def predict(self, X: Any) -> np.ndarray:
        classes = self._settings.classes
        if (outs := self._fill("labels" if classes else "combined", X)) is None:
            return self._lazily("predict", X)
        if classes is None or self._writes_labels:
            return outs[0][0]
        return labels.side_by_side(classes, [own[0] for own in outs])

    def predict_with_std(self, X: Any) -> tuple[np.ndarray, ...]:
        outs = self._fill("spread", X)
        return self._lazily("predict_with_std", X) if outs is None else tuple(outs[0][:2])

    def transform(self, X: Any) -> np.ndarray:
        if (outs := self._fill("members", X)) is None:
            return self._lazily("transform", X)
        if len(outs) == 1:
            return outs[0][0]
        by_member = [own[0].reshape(len(own[0]), len(self._voters), -1) for own in outs]
        return np.concatenate(by_member, axis=2).reshape(len(outs[0][0]), -1)

    def labels_and_probabilities(self, X: Any) -> Sequence[np.ndarray]:
        """Under the majority rule: `transform`, and what it would be under any other."""
        return self._run("each", X)[0]

    def conformed(self, X: Any) -> Any:
        """X as the members are to get it."""
        return self._inputs.conformed(X)

    def unverified(self) -> list[str]:
        """The parts that may not work row by row, unless `batch_size` vouches for them."""
        hosts = [] if self._settings.batch_size else self._vote("combined", self._current()).hosts
        parts = [part for host in hosts for step in host.chain() for part in (step, *step.inside.values())]
        return sorted(
            {
                f"{type(own.member.estimator).__name__} in {own.member.name!r}"
                for own in parts
                if own.known is None
            }
        )

    def alone(self, X: Any) -> Alone | None:
        """None if `predict_proba` needs any own code for X, beyond that for the rows that are handed back."""
        X, compiled = self._inputs.conformed(X), self._current()
        vote, batch = self._vote("combined", compiled), Batch(compiled.graph.X, X)
        if any(own.reason or own.branches for host in vote.hosts for own in host.chain()):
            return None
        # However few they are, they repay checking the members for changes.
        batch.rows, table = None, batch.table(batch.source)
        kept = vote.route(batch)
        natives = kept.route.natives.values()
        if (
            table is None
            or len(natives) < len(vote.hosts)
            or any(own.source.chain() or own.branches for own in natives)
        ):
            return None
        names = (
            [own.name for own in X.schema.columns]
            if type(X) is Records
            else names_of(X)
            if frame_library(X)
            else None
        )
        return Alone(vote.linked(kept, batch, 0).model, table, names)

    def plan(self, X: Any = None) -> PredictionPlan:
        if is_dask(X):
            raise TypeError("prediction_plan needs rows in memory; compute a part of X, and pass that")
        compiled, profile = self._current(), None if X is None else Profile()
        if X is not None:
            self._run("combined", X, compiled, profile)
        values = voters(compiled.graph.predictions, self._settings.rule)
        return plan_of(self._members, values, self._settings, profile)

    def _fill(self, request: str, X: Any) -> Arrays | None:
        """None for a Dask collection. Where nothing can have changed, a known kind of X goes to its model."""
        vote = self._direct.get(request)
        if vote is not None and (
            vote.container is None or vote.container == get_config()["transform_output"]
        ):
            try:
                outcome = vote.direct.predict(request, X if type(X) in _READ_BY_CORE else open_table(X))
            except ValueError:
                # The long way names the member.
                outcome = None
            if outcome is not None:
                if outcome[2] is not None:
                    doubts, linked, table = outcome[2]
                    read = self._inputs.records(X, table) if table and are_records(X) else X
                    finished(linked, request, Batch(self._current().graph.X, read), (*outcome[:2], doubts))
                return (outcome,)
        return None if is_dask(X) else self._run(request, X)

    def _run(
        self, request: str, given: Any, compiled: _Compiled | None = None, profile: Profile | None = None
    ) -> Arrays:
        read = self._inputs.conformed(given)
        X, compiled = self._inputs.padded(read), compiled or self._current()
        source, vote = compiled.graph.X, self._vote(request, compiled)
        for check in source.checks:
            check(X)
        whole = Batch(source, X, profile)
        if is_multi_indexed(X) and any(not host.chain()[0].is_known for host in vote.hosts):
            # A long table of time series has more rows than samples, and must not be cut.
            whole.rows = None
        results = run_all(vote, request.replace("each", "members"), whole)
        if len(results) == 1 and self._needs_no_python(given, X) and whole.table(source):
            vote.make_direct(results[0][1], self._inputs.reader)
            self._direct[request] = vote
        # Records may have been padded with a last row.
        return [outs if X is read else [out[:-1] for out in outs] for outs, _ in results]

    def _needs_no_python(self, given: object, X: object) -> bool:
        """Whether a later call on input like this has nothing to check, convert, show or warn about."""
        has_names = self._columns is not None and self._columns.names is not None
        warns = has_names and (isinstance(X, np.ndarray) or sparse.issparse(X))
        is_as_given = X is given or (type(X) is Records and self._inputs.reader is not None)
        return self._is_private and is_as_given and not (warns or self._settings.verbose)

    def _lazily(self, method: str, X: Any) -> Any:
        # Unknown code may pickle the same before and after a change, so only a private member vouches for
        # itself.
        if self._token is None or not all(known(each.estimator) for each in self._everyone if each.shared):
            self._token = uuid4().hex
        # The columns are checked here, once, and not again for each chunk.
        settings = self._settings._replace(n_jobs=1, verbose=False)
        preprocessor = self._preprocessor and self._preprocessor._replace(shared=False)
        build = partial(Predictor, columns=self._columns, preprocessor=preprocessor, checks_columns=False)
        dtype = labels.common_dtype(settings.classes) if settings.classes else np.dtype(float)
        return predict_lazily(method, X, build, self._voters, settings, dtype, self.conformed, self._token)

    def _current(self) -> _Compiled:
        """The graph of the members as they are now."""
        compiled, settings = self._compiled, self._settings
        if compiled is None or not compiled.graph.readings.are_current():
            earlier: Models = {} if compiled is None else compiled.graph.models
            graph = Graph(
                self._voters,
                self._preprocessor,
                settings.classes,
                self._columns,
                earlier,
                native=settings.native,
                n_jobs=settings.n_jobs,
                predictor_of=partial(predictor_alone, n_jobs=settings.n_jobs),
            )
            compiled = self._compiled = _Compiled(graph, {})
        return compiled

    def _vote(self, request: str, compiled: _Compiled) -> Vote:
        if request not in compiled.votes:
            settings, predictions = self._settings, compiled.graph.predictions
            both = request == "each" or (request == "labels" and settings.tie_break == "average")
            values = voters(predictions, settings.rule, with_probabilities=both)
            if request == "each":
                values[: len(predictions)] = [
                    _labels_beside(each.outputs, each.labels) for each in predictions
                ]
            names, _, weights, _ = zip(*self._voters)
            alike = (each for each in [*compiled.votes.values()] if each.voters.values == values)
            compiled.votes[request] = next(alike, None) or Vote(
                Voters(values, names, weights), settings, self._written
            )
        return compiled.votes[request]


def predictor_alone(regressor: Member, n_jobs: int | None = None) -> Predictor:
    return Predictor([regressor], Settings(None, "average", n_jobs=n_jobs))


def _labels_beside(outputs: Value, labels: Value | None) -> Value | None:
    """A member's labels when its probabilities are computed too: from those, if that is how it gets them."""
    if isinstance(outputs, Host) and isinstance(labels, Host) and labels.classes:
        facts, width = labels.known, len(labels.classes[0])
        one_hot = not hasattr(labels.member.estimator, "predict_proba")
        same = outputs.member.estimator is labels.member.estimator
        if same and width > 1 and (one_hot or (facts is not None and facts.predicts_largest)):
            return Node(
                "label",
                (outputs,),
                {"width": width, "zero_is_positive": False, "tie_margin": 0.0},
                "labels",
                width,
            )
    return labels
