"""From nodes to a program in the extension."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from .. import _fastvote_core as core
from .nodes import Holds, Node, Value


class Listing:
    """A program's nodes in the order in which they are added. Equal nodes are listed once."""

    def __init__(self, n_jobs: int | None) -> None:
        self.entries: list[tuple[Any, Any]] = []
        self._n_jobs = n_jobs
        self._places: dict[Hashable, int] = {}

    def given(self, key: Hashable, holds: Holds, width: int) -> int:
        """The place of a value that each run is given. Those go to a run in the order of their places."""
        return self._place(("given", key), (holds, width))

    def fed(self, key: Hashable, holds: Holds, steps: Node | None, x: Any) -> int:
        """The place of a model's input `x`: a value that is given, or the output of steps that read it."""
        if steps is None:
            return self.given(key, holds, x.width)
        return self.add(steps, partial(self.fed, key, holds, None), {})

    def add(self, node: Value, other: Callable[[Value], int], places: dict[Value, int]) -> int:
        """The place of a node, after adding what it reads. `other` places those that are not ops."""
        if node not in places:
            if isinstance(node, Node) and node.op != "input":
                inputs = [self.add(each, other, places) for each in node.inputs]
                op = node.build(self._n_jobs)
                places[node] = self._place((node.key, *inputs), (op, inputs))
            else:
                places[node] = other(node)
        return places[node]

    def _place(self, key: Hashable, entry: tuple[Any, Any]) -> int:
        if key not in self._places:
            self._places[key] = len(self.entries)
            self.entries.append(entry)
        return self._places[key]

    def program(
        self,
        voters: Sequence[int],
        vote: dict[str, Any],
        request: str,
        most_block_rows: int | None = None,
    ) -> core.Program:
        return core.Program(self.entries, voters, vote, request, most_block_rows, self._n_jobs)
