"""The inputs and instructions of one `steps` node, as they are gathered.

The extension says what each does.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .nodes import Holds, Node, NotNative, require

_ACTIONS = {name: number for number, name in enumerate(core.INSTRUCTIONS)}
_SORTS = {"U": "text", "b": "bool", "i": "integer", "u": "integer", "f": "float"}


class Feed(NamedTuple):
    """How a table becomes a model's features."""

    # What is read from the table, and how many columns of it.
    holds: Holds
    width: int
    # For a frame or records: what reads their columns, its data, and a key that equal readers share.
    reader: core.Reader | None = None
    data: dict[str, Any] | None = None
    key: Hashable = None
    # What follows, if anything.
    steps: Node | None = None


class Tape:
    """A *register* is an input (`~position`) or an instruction's result. `width` is None for a frame."""

    def __init__(self, width: int | None, stands_alone: bool = False) -> None:
        self._width, self.length, self.stands_alone = width, 0, stands_alone
        # Whether it is exact only for tables that are laid out in memory as this one is.
        self.depends_on_layout = False
        # Sets of the table's columns. It is exact only while each is all integers, or is not, as here.
        self.integer_sets: set[tuple[int, ...]] = set()
        # A frame's integers from this size on are refused.
        self.integer_limit = 2.0**53
        self._rows: list[tuple[np.ndarray, ...]] = []
        self._inputs: list[dict[str, Any]] = []
        # The inputs that are read as plain numbers, by their position and whether a gap is refused.
        self._plain: dict[tuple[int, bool], int] = {}
        self._tables: dict[str, list[Any]] = {"vocabularies": [], "lists": [], "projections": []}

    @property
    def size(self) -> int:
        """Roughly its work for a row."""
        return self.length + 20 * len(self._inputs)

    @property
    def reads_columns(self) -> bool:
        return self._width is None

    def copy(self) -> Tape:
        twin = Tape(self._width, self.stands_alone)
        twin.length, twin._rows, twin._inputs = self.length, self._rows.copy(), self._inputs.copy()
        twin._plain, twin._tables = (
            self._plain.copy(),
            {name: own.copy() for name, own in self._tables.items()},
        )
        twin.integer_sets = self.integer_sets
        return twin

    def numbers(self, positions: np.ndarray, refuses_gaps: np.ndarray) -> np.ndarray:
        """The registers of some of the table's columns, where a gap is NaN or is refused."""
        if self._width is not None:
            return ~positions
        keys = list(zip(positions.tolist(), refuses_gaps.tolist()))
        for key in keys:
            if key not in self._plain:
                self._plain[key] = self.named(key[0], None, core.REFUSED if key[1] else math.nan)
        return np.array([self._plain[key] for key in keys], np.int64)

    def named(self, position: int, vocabulary: dict[str, Any] | None, null: float) -> int:
        """The register of a frame's column, read through a vocabulary."""
        self._inputs.append({"position": position, "null": null, "vocabulary": vocabulary})
        return ~(len(self._inputs) - 1)

    def add(self, action: str, x: Any, y: Any = None, *, c: Any = 0.0, d: Any = 0.0) -> np.ndarray:
        """One instruction for each register in `x`. Returns their results."""
        x = np.array(x, np.int64, ndmin=1)
        parts = (_ACTIONS[action], x, x if y is None else y, np.asarray(c, float), np.asarray(d, float))
        self._rows.append(tuple(np.broadcast_to(part, x.shape).copy() for part in parts))
        self.length += len(x)
        return np.arange(self.length - len(x), self.length)

    def table(self, name: str, data: dict[str, Any] | np.ndarray) -> int:
        self._tables[name].append(data)
        return len(self._tables[name]) - 1

    def node(self, x: Node, results: Any, holds: Holds, **more: Any) -> Node:
        rows = [np.concatenate(parts) for parts in zip(*self._rows)] or [np.empty(0)] * 5
        instructions = dict(zip(("actions", "x", "y", "c", "d"), rows)) | self._tables
        plain = {"categories": np.full(len(results), -1), "values": np.zeros(len(results))}
        outputs = {"results": np.array(results, np.int64), "holds": holds} | plain | more
        data = {"features": x.width, "instructions": instructions, "outputs": outputs}
        return Node("steps", (x,), data, holds, len(results))

    def feed(self, results: np.ndarray, holds: Holds, **more: Any) -> Feed:
        width = len(self._inputs) if self._width is None else self._width
        require(0 < width <= core.MAX_DENSE_FEATURES, f"it reads {width} columns")
        untouched = not self.length and holds == "features" and np.array_equal(results, ~np.arange(width))
        steps = None
        if not untouched or ("categories" in more and np.max(more["categories"]) >= 0):
            steps = self.node(Node("input", (), {}, "features", width), results, holds, **more)
        try:
            if steps is not None:
                steps.build(1)
            if self._width is not None:
                return Feed("features", width, steps=steps)
            data = {"features": self._inputs, "integer_limit": self.integer_limit}
            return Feed("features", width, core.Reader(data), data, core.digest(data)[0], steps)
        except ValueError as error:
            raise NotNative(str(error)) from None


def sort_of(cls: type) -> str | None:
    """The extension's name for a type of value; None for one that it does not read."""
    plain = cls in (str, bool, int, float) or (issubclass(cls, np.generic) and cls is not np.timedelta64)
    return _SORTS.get(np.dtype(cls).kind) if plain else None


def vocabulary_data(numbers: Mapping[Any, float], unknown: float, nan: float, **more: Any) -> dict[str, Any]:
    """A vocabulary, as the extension reads it."""
    require(all(map(sort_of, {*map(type, numbers)})), "its categories are neither text nor numbers")
    texts = [name for name in numbers if isinstance(name, str)]
    others = [name for name in numbers if not isinstance(name, str)]
    require(all(abs(name) < 2**53 for name in others), "its categories are huge")
    values = np.array([numbers[name] for name in texts + others], np.float64)
    data = {"texts": list(map(str, texts)), "numbers": np.array(others, np.float64), "values": values}
    return data | {"unknown": float(unknown), "nan": float(nan), **more}
