"""From the members' nodes and a route to one `Model` in the extension."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._compile.listing import Listing, Part
from .._compile.nodes import Host, Node, Value, ancestors
from .._compile.operations import vote_data
from .routes import Route
from .settings import Settings


class Voters(NamedTuple):
    """`values` has each member's, and then perhaps each one's probabilities beside its labels."""

    values: Sequence[Value]
    names: Sequence[str]
    weights: Sequence[float]


class Linked:
    """The model of one output. `own` has the hosts that are not native, with the width and noise of each."""

    def __init__(
        self,
        voters: Voters,
        route: Route,
        own: dict[Host, tuple[int, float]],
        output: int,
        settings: Settings,
        written: np.ndarray | None,
    ) -> None:
        self.route, self.output = route, output
        # The hosts whose values the model is given, and those that answer for each of its parts.
        self.given: list[Host] = []
        self.answerers: list[Host] = []
        # For each node: the member that it belongs to.
        self.names: list[str] = []
        # For each node of a native model: its host, and whether it comes before the model's own nodes.
        self.owners: dict[int, tuple[Host, bool]] = {}
        self._own, self._listing = own, Listing(settings.n_jobs)
        self._places: dict[Value, int] = {}
        self._parts: list[Part] = []
        places = []
        for at, voter in enumerate(voters.values):
            places.append(self._listing.add(voter, self._place, self._places))
            self.names += [voters.names[at % len(voters.names)]] * (
                len(self._listing.entries) - len(self.names)
            )
        width = len(settings.classes[output]) if settings.classes else self._targets(voters)
        classifies, tie_break = settings.classes is not None, settings.tie_break
        vote = vote_data(
            settings.rule,
            voters.weights,
            width,
            classifies=classifies,
            tie_break=tie_break,
            temper=settings.temper,
        )
        # How far the first voter's own code may be from it, apart from its slack.
        self.noise = self._listing.noise[places[0]]
        self.model: core.Model = self._listing.model(places, vote, self._parts, written, settings.batch_size)
        # What a file needs, to make it again.
        self.sources, self.voters, self.vote = (
            self._listing.sources,
            places,
            self._listing.with_noise(vote, places),
        )
        del self._listing, self._places

    def _position(self, host: Host) -> int:
        if host not in self.given:
            self.given.append(host)
        return self.given.index(host)

    def _place(self, host: Host) -> int:
        listing, nodes = self._listing, list[int]()
        if host in self._own:
            width, noise = self._own[host]
            result = listing.given(
                self._position(host), "labels" if host.method == "labels" else "numbers", width, noise
            )
            if not noise:
                return result
        elif host.stand_in is not None:
            result = listing.add(host.stand_in, self._place, self._places)
            nodes = [self._places[node] for node in ancestors([host.stand_in])]
        else:
            (found, source, _, feeds, _), before = self.route.natives[host], len(listing.entries)
            places: dict[Value, int] = {}
            for node, feed in feeds.items():
                nodes += listing.fed(
                    feed, lambda own: self._position(own.source.source if own.source else source)
                )
                places[node] = nodes[-1]
            fed = len(listing.entries)
            for node in (*found.checks, found.node(host.method, self.output)):
                result = listing.add(node, places.__getitem__, places)
            self.owners |= {at: (host, at < fed) for at in range(before, len(listing.entries))}
            nodes += places.values()
        self._parts.append((result, sorted({*nodes})))
        self.answerers.append(host)
        return result

    def _targets(self, voters: Voters) -> int:
        def width(voter: Value) -> int:
            if isinstance(voter, Node):
                return voter.width
            return (
                self._own[voter][0]
                if voter in self._own
                else self.route.natives[voter].found.node("outputs", 0).width
            )

        first, *others = map(width, voters.values)
        for name, other in zip(voters.names[1:], others):
            if other != first:
                raise ValueError(
                    f"member {name!r} predicts {other} targets, but {voters.names[0]!r} has {first}"
                )
        return first
