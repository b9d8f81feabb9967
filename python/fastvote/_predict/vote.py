"""One vote of the members on a batch: its route, its model, and the own code that the model needs."""

from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._compile.models import NativeModel, Version, WatchedStep
from .._compile.nodes import Host, Node, Value
from .batch import Batch, wrong_rows
from .hand_back import Outcome, finished, predicted
from .linking import Linked, Voters
from .routes import Route
from .settings import Settings

_MOST_ROUTES = 256


class Kept(NamedTuple):
    route: Route
    # By output, and by what own code gives.
    models: dict[Hashable, Linked]


class Vote:
    """`written` has, for each output, what to write for its classes."""

    def __init__(self, voters: Voters, settings: Settings, written: Sequence[np.ndarray] = ()) -> None:
        self.voters, self.settings, self._written = voters, settings, written
        self.hosts = hosts_of(voters.values)
        # The models that may run natively, and the steps before them that are compared only if that repays.
        steps = {step: step.watched for host in self.hosts for step in host.chain() if step.watched}
        self._watched: list[tuple[Host, NativeModel | WatchedStep]] = [
            *((host, host.model) for host in self.hosts if host.model),
            *steps.items(),
        ]
        self._divided = list(
            dict.fromkeys(step for host in self.hosts for step in host.chain() if step.branches)
        )
        # By the signature of X and by the models that may run natively. This is the one cache of a call.
        self._routes: dict[Hashable, list[Kept]] = {}
        self._versions: dict[Host, Version] = {}
        # Those of their models that need nothing but X, and the container that all of those assume.
        self.direct = core.Direct()
        self.container: str | None = None
        self._direct: dict[Linked, core.Condition] = {}
        # For members that run ahead of the others. See `schedule`.
        self.alone: dict[Host, Vote] = {}

    def route(self, batch: Batch) -> Kept:
        versions = self._current(batch)
        table = batch.whole.table(batch.source)
        key = (table and table.signature, *versions.items(), *map(batch.stands_apart, self._divided))
        if kept := next((each for each in self._routes.get(key, ()) if each.route.suits(batch)), None):
            return kept
        route = Route(versions, batch)
        if self._current(batch) != versions:
            # An import shows that so few rows do not repay its comparison, so later calls will not use it.
            return self.route(batch)
        kept = Kept(route, {})
        if route.is_lasting:
            if sum(map(len, [*self._routes.values()])) >= _MOST_ROUTES:
                self._routes, self._direct = {}, {}
            self._routes.setdefault(key, []).append(kept)
        return kept

    def _current(self, batch: Batch) -> dict[Host, Version]:
        """The models that may run natively on a batch, each as it is now."""
        found = {}
        for host, watched in self._watched:
            if not batch.has(host) and (version := batch.version(watched)):
                if self._versions.setdefault(host, version) is not version:
                    self._routes, self._versions = {}, {host: version}
                if version.repays(batch.whole.rows):
                    found[host] = version
        return found

    def linked(self, kept: Kept, batch: Batch, output: int) -> Linked:
        """Runs the own code of the hosts that are not native."""
        own = {}
        for host in self.hosts:
            if (native := kept.route.natives.get(host)) is None:
                answer = batch.value(host)[output]
                width = len(host.classes[output]) if host.classes else answer[0].size if len(answer) else 1
                rows, own[host] = len(answer), (width, batch.noise.get(host, 0.0))
            else:
                rows = batch.table(native.source).rows  # type: ignore[union-attr]
                for branch in native.branches:
                    if (found := batch.table(branch).rows) != rows:  # type: ignore[union-attr]
                        raise wrong_rows(branch, found, rows)
            if batch.rows is None:
                batch.rows = rows
            elif rows != batch.rows:
                raise wrong_rows(host, rows, batch.rows)
        if (key := (output, *own.values())) not in kept.models:
            written = self._written[output] if self._written else None
            kept.models[key] = Linked(self.voters, kept.route, own, output, self.settings, written)
        return kept.models[key]

    def run(self, request: str, batch: Batch) -> list[tuple[Linked, Outcome]]:
        """For each output, the arrays that the request writes."""
        kept, results = self.route(batch), []
        for output in range(len(self.settings.classes or ()) or 1):
            linked, began, times = self.linked(kept, batch, output), perf_counter(), list[int]()
            outcome = predicted(linked, request, batch, times=None if batch.profile is None else times)
            if batch.profile is not None:
                batch.profile.add_run(linked, times, perf_counter() - began)
            results.append((linked, finished(linked, request, batch, outcome)))
        return results

    def make_direct(self, linked: Linked, reader: core.Schema | None) -> None:
        """Notes a model that has served for X as the caller gave it, if it reads nothing else."""
        route, (source, *others) = linked.route, linked.given
        condition = route.conditions.get(source)
        if (
            route.is_lasting
            and condition
            and len(route.conditions) == 1
            and not others
            and not source.chain()
        ):
            if route.container not in (None, self.container):
                self._direct = {}
                self.direct.set(None, [])
                self.container = route.container
            self._direct[linked] = condition
            self.direct.set(reader, [(own, each.model, each) for each, own in [*self._direct.items()]])


def hosts_of(values: Sequence[Value]) -> list[Host]:
    """The models' host nodes that these values are computed from, in the members' order."""
    found: dict[Host, None] = {}
    for value in values:
        if isinstance(value, Node) or value.stand_in is not None:
            below = value.inputs if isinstance(value, Node) else [value.stand_in]
            found |= dict.fromkeys(hosts_of(below))  # type: ignore[arg-type]
        else:
            found[value] = None
    return list(found)
