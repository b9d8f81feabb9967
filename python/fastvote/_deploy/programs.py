"""An estimator's models as a compiled file has them: a program for each layout, method and output."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

from .. import _fastvote_core as core
from .._compile.graph import Graph
from .._compile.nodes import Host
from .._compile.operations import voters
from .._predict.batch import Batch
from .._predict.linking import Linked, Voters
from .._predict.plan import why_own_code
from .._predict.predictor import predictor_alone
from .._predict.routes import Route
from .._predict.vote import hosts_of
from .packing import Packer
from .subjects import Subject


class NotCompiled(Exception):
    """`reasons` has why some parts are not native, by their addresses."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons


class Programs:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._packer, first = subject, Packer(), subject.settings["predict"]
        self._graph = Graph(
            subject.members,
            subject.preprocessor,
            first.classes,
            subject.columns,
            {},
            native=True,
            n_jobs=first.n_jobs,
            predictor_of=predictor_alone,
            stands_alone=True,
        )
        self.listed: list[dict[str, Any]] = []
        self.ops: list[dict[str, Any]] = []
        self.readers: list[dict[str, Any]] = []
        # Whether any member computes in float32, and whether every model reads an absent entry as zero.
        self.is_float32, self.absent_is_zero = False, True
        # Whether a NaN among objects had a meaning of its own, which it has lost.
        self.merges_gaps = False
        self._places: dict[Hashable, int] = {}
        # Packing a forest takes a while, so it is done once for each node. They are kept for their addresses.
        self._packed: dict[int, tuple[object, int]] = {}

    def add(self, layout: str, sample: Any) -> None:
        """Those of every method for input like the sample; or none, and raises NotCompiled."""
        for method, output, linked in list(self._linked(sample)):
            for native in linked.route.natives.values():
                self.absent_is_zero &= all(
                    own.format.absent_is_missing is False for own in native.found.inputs
                )
            self.listed.append({"layout": layout, "method": method, "output": output} | self._program(linked))

    def _linked(self, sample: Any) -> Iterator[tuple[str, int, Linked]]:
        names, _, weights, _ = zip(*self._subject.members)
        batch, reasons, found = Batch(self._graph.X, sample), dict[int, str](), []
        for method, settings in self._subject.settings.items():
            both = method == "predict" and settings.tie_break == "average"
            values = voters(self._graph.predictions, settings.rule, with_probabilities=both)
            hosts = hosts_of(values)
            # A step in its own code is not run: it would only show that the model after it can be imported.
            tried = [
                host
                for host in hosts
                if host.model and not any(step.reason or step.branches for step in host.chain()[:-1])
            ]
            route = Route({host: host.model.version(None) for host in tried}, batch, from_X=True)  # type: ignore[misc, union-attr]
            for host in hosts:
                if host not in route.natives:
                    reasons |= _reasons(host, route)
            found.append((method, settings, Voters(values, names, weights), route))
        if reasons:
            raise NotCompiled(reasons)
        for method, settings, own, route in found:
            for output in range(len(settings.classes or ()) or 1):
                yield method, output, Linked(own, route, {}, output, settings, None)

    def _program(self, linked: Linked) -> dict[str, Any]:
        nodes: dict[Hashable, int] = {}
        listed, places = list[dict[str, Any]](), list[int]()
        for source, inputs in linked.sources:
            if inputs is None:
                self.merges_gaps |= any(map(_tells_gaps_apart, (source.data or {}).get("features", ())))
                reader = source.data and self._place(
                    self.readers, self._packer.packed(_with_one_gap(source.data))
                )
                node: dict[str, Any] = {
                    "input": {"holds": source.holds, "width": source.width, "reader": reader}
                }
            else:
                self.is_float32 |= source.float32
                if id(source) not in self._packed:
                    self._packed[id(source)] = (
                        source,
                        self._place(self.ops, self._packer.op(source.op, _with_one_gap(source.data))),
                    )
                node = {"op": [self._packed[id(source)][1], [places[at] for at in inputs]]}
            places.append(nodes.setdefault(repr(node), len(listed)))
            listed += [node] * (places[-1] == len(listed))
        return {
            "nodes": listed,
            "voters": [places[at] for at in linked.voters],
            "vote": self._packer.packed(linked.vote),
        }

    def _place(self, listed: list[dict[str, Any]], data: dict[str, Any]) -> int:
        key = id(listed), core.digest(data)[0]
        if key not in self._places:
            self._places[key] = len(listed)
            listed.append(data)
        return self._places[key]


def _tells_gaps_apart(feature: dict[str, Any]) -> bool:
    words = feature["vocabulary"]
    return (
        bool(words)
        and not math.isnan(words["nan"])
        and words["nan"] not in (words["unknown"], feature["null"])
    )


def _with_one_gap(data: dict[str, Any]) -> dict[str, Any]:
    """A reader's data, where a NaN among objects is the gap that None is. Any other data is as it was."""
    if not isinstance(data.get("features"), list):
        return data
    features = [
        own | {"vocabulary": own["vocabulary"] and own["vocabulary"] | {"nan": own["null"]}}
        for own in data["features"]
    ]
    return data | {"features": features}


def _reasons(model: Host, route: Route) -> dict[int, str]:
    found = {
        id(step.member.estimator): reason
        for step in model.chain()
        if (
            reason := step.reason
            or route.reasons.get(step)
            or "it is not native throughout" * bool(step.branches)
        )
    }
    if id(model.member.estimator) not in found and (own := why_own_code(model, None)):
        found[id(model.member.estimator)] = own
    return found | route.failed
