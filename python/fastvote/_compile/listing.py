"""From nodes to a `Model` in the extension."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .nodes import Holds, Node, Value
from .tape import Feed

# A node whose value an estimator's own code can give in its place, and the nodes whose doubts are its own.
Part = tuple[int, list[int]]


class Listing:
    """A model's nodes in the order in which they are added. Equal nodes are listed once."""

    def __init__(self, n_jobs: int | None) -> None:
        self.entries: list[tuple[Any, ...]] = []
        # For each: how far its probabilities may be from those of the own code, beyond their slack.
        self.noise: list[float] = []
        # And what it was made from: a node and the places of its inputs; or how a table is read, and None.
        self.sources: list[tuple[Any, list[int] | None]] = []
        self._n_jobs = n_jobs
        self._places: dict[Hashable, int] = {}

    def given(self, value: int, holds: Holds, width: int, noise: float = 0.0) -> int:
        """The place of what own code has computed, and the caller passes at this position."""
        return self._place((value, holds), (holds, width, value, None), noise, (None, None))

    def fed(self, features: Node, position: Callable[[Feed], int]) -> list[int]:
        """The places of the nodes that make these of the caller's tables, which end with their own."""

        def read(node: Node) -> int:
            feed = node.data["feed"]
            entry = feed.holds, feed.width, position(feed), feed.reader
            return self._place((*entry[:3], feed.key), entry, 0.0, (feed, None))

        places: dict[Value, int] = {}
        self.add(features, read, places)
        return list(places.values())

    def add(self, node: Value, other: Callable[[Any], int], places: dict[Value, int]) -> int:
        """The place of a node, after adding what it reads. `other` places those that are not ops."""
        if node in places:
            return places[node]
        if not isinstance(node, Node) or node.op == "input":
            return places.setdefault(node, other(node))
        inputs, own = [self.add(each, other, places) for each in node.inputs], node
        if node.op == "ensemble":
            own = replace(
                node, data=node.data | {"vote": self.with_noise(node.data["vote"], inputs)}, built=None
            )
        op, noise = own.build(self._n_jobs), _noise(node, max(self.noise[each] for each in inputs))
        return places.setdefault(node, self._place((own.key, *inputs), (op, inputs), noise, (own, inputs)))

    def _place(
        self, key: Hashable, entry: tuple[Any, ...], noise: float, source: tuple[Any, list[int] | None]
    ) -> int:
        if key not in self._places:
            self._places[key] = len(self.entries)
            self.entries.append(entry)
            self.noise.append(noise)
            self.sources.append(source)
        return self._places[key]

    def with_noise(self, vote: dict[str, Any], voters: Sequence[int]) -> dict[str, Any]:
        # Any probabilities come last.
        return vote | {"noise": [self.noise[each] for each in voters[-len(vote["weights"]) :]]}

    def model(
        self,
        voters: Sequence[int],
        vote: dict[str, Any],
        parts: Sequence[Part] = (),
        classes: np.ndarray | None = None,
        most_block_rows: int | None = None,
    ) -> core.Model:
        vote = self.with_noise(vote, voters)
        return core.Model(self.entries, parts, voters, vote, classes, most_block_rows, self._n_jobs)


def _noise(node: Node, inherited: float) -> float:
    vote = node.data.get("vote", {})
    # These count, or add in the order of the own code.
    if node.op in ("trees", "neighbours") or vote.get("rule") == "majority":
        return 0.0
    # These copy, or are the very code that the own code runs.
    if node.op == "align" or node.data.get("function") == "identity" or vote.get("classifies"):
        return inherited
    return max(inherited, 2.4e-7 if node.float32 else 1e-14)
