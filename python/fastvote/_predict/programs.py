"""One request on an ensemble's nodes, and a program for each way in which its models come to be run."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._native.build import Listing
from .._native.inputs import holds
from .._native.models import Import
from .._native.nodes import Holds, Host, Node, Value, ancestors
from .._native.operations import vote_data
from .batch import Batch, wrong_rows
from .settings import Settings

# From the columns of one output to the arrays that take its result.
Allocate = Callable[[int], Sequence[np.ndarray]]
# How a host node is run: by an import, by its stand-in (None), or by its own code, which gave so many
# columns. Beside that, the position of its input or its answer among those given to the program; and the
# node of any native steps between that input and the import.
Route = tuple[Import | int | None, int, Node | None]

_MOST_PROGRAMS = 64


class Compiled(NamedTuple):
    program: core.Program
    width: int
    # For each of its nodes, the member that it belongs to.
    names: list[str]
    # By bit of a doubt, the host nodes whose own code must answer.
    doubters: dict[int, list[Host]]
    # For each node that belongs to a model: its host, and whether it comes before the model's own nodes.
    owners: dict[int, tuple[Host, bool]]


class Run(NamedTuple):
    program: core.Program
    given: list[Any]


class Programs:
    """`voters` has each member's value, then each one's probabilities if the request needs those as well."""

    def __init__(
        self,
        request: str,
        voters: Sequence[Value],
        names: Sequence[str],
        weights: Sequence[float],
        settings: Settings,
    ) -> None:
        self.request, self.settings = request, settings
        self._voters, self._names, self._weights = voters, names, weights
        self._compiled: dict[Hashable, Compiled] = {}
        self.hosts = hosts_of(voters)

    def row_forms(self, width: int, label_type: Any) -> list[Any]:
        """The shape of a row, and the type, of each array that the request writes."""
        members, settings = len(self._weights), self.settings
        if self.request == "labels":
            return [((), label_type)]
        if self.request == "members":
            labels, numbers = ((members,), label_type), ((members * width,), np.float64)
            return (
                [labels, numbers][: len(self._voters) // members]
                if settings.rule == "majority"
                else [numbers]
            )
        shape = () if width == 1 and settings.classes is None else (width,)
        return [(shape, np.float64)] * (2 if self.request == "spread" else 1)

    def fill(
        self,
        batch: Batch,
        output: int,
        classes: np.ndarray | None,
        allocate: Allocate,
    ) -> Run:
        """Writes one output for a batch, with each label as its item of `classes`.

        Returns the program that ran, and what it was given.
        """
        routes: dict[Host, Route] = {}
        given: dict[int, tuple[int, Any]] = {}
        for voter in self._voters:
            _route(voter, batch, output, routes, given)
        values = [value for _, value in given.values()]
        forms = tuple(map(holds, values))
        key = (output, forms, *routes.values())
        if (compiled := self._compiled.get(key)) is None:
            if len(self._compiled) >= _MOST_PROGRAMS:
                self._compiled.clear()
            compiled = self._compiled[key] = self._compile(output, routes, forms)
        outs = allocate(compiled.width)
        try:
            if batch.profile is None:
                unfinished = compiled.program.run(values, classes, *outs)
            else:
                began, times = perf_counter(), list[int]()
                unfinished = compiled.program.run(values, classes, *outs, times=times)
                natives = {host: batch.native(host) for host in routes}
                batch.profile.add_run(natives, compiled.owners, times, perf_counter() - began)
        except ValueError as error:
            if not hasattr(error, "fault"):
                raise
            node, row, what = error.fault
            raise ValueError(
                f"member {compiled.names[node]!r} returned {what} for row {batch.original_row(row)}"
            ) from None
        if unfinished is not None:
            self._finish(batch, output, classes, outs, compiled, unfinished)
        return Run(compiled.program, values)

    def _finish(
        self,
        batch: Batch,
        output: int,
        classes: np.ndarray | None,
        outs: Sequence[np.ndarray],
        compiled: Compiled,
        unfinished: np.ndarray,
    ) -> None:
        """Runs the rows that were doubted again, with more of the members' own answers."""

        def again(rows: np.ndarray, hosts: Sequence[Any]) -> None:
            widest = max(getattr(host.member.estimator, "n_features_in_", 1) or 1 for host in self.hosts)
            step = max(1, 2**21 // (min(widest, 200) if sparse.issparse(batch.X) else widest))
            for start in range(0, len(rows), step):
                some = rows[start : start + step].astype(np.intp)
                if len(some) == 1 and batch.rows != 1 and any(map(_sums_rows, hosts)):
                    some = some.repeat(2)
                part = batch.part(some)
                for host in hosts:
                    part.value(host)
                redone = [np.empty((len(some), *out.shape[1:]), out.dtype) for out in outs]
                self.fill(part, output, classes, lambda _, redone=redone: redone)  # type: ignore[misc]
                for out, new in zip(outs, redone):
                    out[some] = new

        rows, bits = unfinished.T
        # Rows go together by their first doubter, so that one member's doubts cost no other member's time.
        firsts = bits & ~(bits - np.uint64(1))
        for first in np.unique(firsts[firsts != 0]):
            doubters = int(np.bitwise_or.reduce(bits[firsts == first]))
            again(
                rows[firsts == first],
                [host for bit, own in compiled.doubters.items() if doubters >> bit & 1 for host in own],
            )

    def _compile(self, output: int, routes: dict[Host, Route], forms: Sequence[Holds]) -> Compiled:
        settings, listing = self.settings, Listing(self.settings.n_jobs)
        places: dict[Value, int] = {}
        owners: dict[int, tuple[Host, bool]] = {}
        doubters: dict[int, dict[Host, None]] = defaultdict(dict)

        def place(host: Any) -> int:
            (route, position, steps), own = routes[host], dict[Value, int]()
            if isinstance(route, int):
                return listing.given(position, "labels" if host.method == "labels" else "numbers", route)
            if route is None:
                result = listing.add(host.stand_in, place, places)
                own = {node: places[node] for node in ancestors([host.stand_in])}
            else:
                before, fed = len(listing.entries), partial(listing.fed, position, forms[position], steps)
                own[route.graph.x] = features = fed(route.graph.x)
                for node in (*route.graph.checks, route.nodes[host.method][output]):
                    result = listing.add(node, fed, own)
                owners.update({at: (host, at <= features) for at in range(before, len(listing.entries))})
                doubters[listing.given(position, forms[position], 0) % 64][host] = None
            for node_place in own.values():
                doubters[node_place % 64][host] = None
            return result

        voters: list[int] = []
        names: list[str] = []
        for at, voter in enumerate(self._voters):
            voters.append(listing.add(voter, place, places))
            names += [self._names[at % len(self._names)]] * (len(listing.entries) - len(names))
        width = len(settings.classes[output]) if settings.classes else self._targets(routes)
        classifies = settings.classes is not None
        vote = vote_data(
            settings.rule,
            self._weights,
            width,
            classifies=classifies,
            tie_break=settings.tie_break,
            temper=settings.temper,
        )
        program = listing.program(voters, vote, self.request, settings.batch_size)
        return Compiled(program, width, names, {bit: list(hosts) for bit, hosts in doubters.items()}, owners)

    def _targets(self, routes: dict[Host, Route]) -> int:
        def width(voter: Value) -> int:
            if isinstance(voter, Node):
                return voter.width
            route = routes[voter][0]
            return route.nodes["outputs"][0].width if isinstance(route, Import) else route or 0

        first, *others = map(width, self._voters)
        for name, other in zip(self._names[1:], others):
            if other != first:
                raise ValueError(
                    f"member {name!r} predicts {other} targets, but {self._names[0]!r} has {first}"
                )
        return first


def _route(
    value: Value, batch: Batch, output: int, routes: dict[Host, Route], given: dict[int, tuple[int, Any]]
) -> None:
    """Decides how each model below a value is run, and runs the own code of those that need it."""
    if isinstance(value, Node):
        for each in value.inputs:
            _route(each, batch, output, routes, given)
    elif value in routes:
        pass
    elif value.stand_in is not None and not batch.has(value):
        routes[value] = (None, 0, None)
        _route(value.stand_in, batch, output, routes, given)
    else:
        route: Import | int
        if (native := batch.native(value)) is not None:
            route, (data, steps), rows = native.found, native.feed, native.table.rows
        else:
            data, steps = batch.value(value)[output], None
            route, rows = (
                len(value.classes[output]) if value.classes else data[0].size if len(data) else 1,
                len(data),
            )
        if batch.rows is None:
            batch.rows = rows
        elif rows != batch.rows:
            raise wrong_rows(value, rows, batch.rows)
        routes[value] = (route, given.setdefault(id(data), (len(given), data))[0], steps)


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


def _sums_rows(host: Host) -> bool:
    return any(step.known is not None and step.known.sums_rows for step in host.chain())
