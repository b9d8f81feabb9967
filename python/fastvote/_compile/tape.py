"""The inputs and instructions of one `steps` node, as they are gathered.

The extension says what each does.
"""

import math
from collections.abc import Hashable, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .nodes import Holds, Node, NotNative, require

_ACTIONS = {name: number for number, name in enumerate(core.INSTRUCTIONS)}
_SORTS = {"U": "text", "b": "bool", "i": "integer", "u": "integer", "f": "float"}


# The registers of adopted values lie past this, and so apart from those of the table's own columns.
_ADOPTED = 1 << 30


class Feed(NamedTuple):
    """How a table is read."""

    # What is read from it, and how many columns.
    holds: Holds
    width: int
    # For a frame, records or documents: what reads them, its data, and a key that equal readers share.
    reader: core.Reader | None = None
    data: dict[str, Any] | None = None
    key: Hashable = None
    # None if the table is the steps' input. Else it is the value of this `OwnOutput`.
    source: Any = None

    @classmethod
    def reading(cls, holds: Holds, width: int, data: dict[str, Any], source: object) -> Feed:
        try:
            return cls(holds, width, core.Reader(data), data, core.digest(data)[0], source)
        except ValueError as error:
            raise NotNative(str(error)) from None

    def node(self) -> Node:
        return Node("input", (), {"feed": self}, self.holds, self.width)


def joined(parts: list[Node]) -> Node:
    """Tables side by side, which are all dense or all sparse."""
    if len(parts) == 1:
        return parts[0]
    widths, holds = [each.width for each in parts], parts[0].holds
    data = {"widths": widths, "features": sum(widths), "sparse": holds == "sparse"}
    return Node("join", tuple(parts), data, holds, sum(widths))


class Tape:
    """A *register* is an input (`~position`) or an instruction's result. `width` is None for a frame."""

    def __init__(self, width: int | None, stands_alone: bool = False) -> None:
        self._width, self.length, self.stands_alone = width, 0, stands_alone
        # As in a `Feed`.
        self.source: Any = None
        # It and the tapes of own branches; and the sparse values of any of them. They share both lists.
        self.family, self.blocks = [self], list[Node]()
        # Whether it is exact only for tables that are laid out in memory as this one is.
        self.depends_on_layout = False
        # Sets of the table's columns. It is exact only while each is all integers, or is not, as here.
        self.integer_sets: set[tuple[int, ...]] = set()
        # A frame's integers from this size on are refused.
        self.integer_limit = 2.0**53
        self._rows: list[tuple[np.ndarray, ...]] = []
        self._inputs: list[dict[str, Any]] = []
        self._adopted: list[Node] = []
        # The inputs that are read as plain numbers, by their position and whether a gap is refused.
        self._plain: dict[tuple[int, bool], int] = {}
        self._tables: dict[str, list[Any]] = {
            name: [] for name in ("functions", "lists", "projections", "vocabularies")
        }

    @property
    def size(self) -> int:
        """Roughly its work for a row."""
        return self.length + 20 * len(self._inputs) + 2000 * len(self.blocks)

    @property
    def reads_columns(self) -> bool:
        return self._width is None

    def copy(self) -> Tape:
        twin = copy(self)
        twin._rows, twin._inputs, twin._adopted = self._rows.copy(), self._inputs.copy(), self._adopted.copy()
        twin._plain = self._plain.copy()
        twin._tables = {name: own.copy() for name, own in self._tables.items()}
        return twin

    def for_branch(self, width: int | None, source: object) -> Tape:
        tape = Tape(width, self.stands_alone)
        tape.source, tape.family, tape.blocks = source, self.family, self.blocks
        self.family.append(tape)
        return tape

    def adopted(self, features: Node) -> np.ndarray:
        """The registers of a dense value that is computed apart from this tape."""
        first = _ADOPTED + sum(each.width for each in self._adopted)
        self._adopted.append(features)
        return ~np.arange(first, first + features.width)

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

    def table(self, name: str, data: dict[str, Any] | np.ndarray | str) -> int:
        self._tables[name].append(data)
        return len(self._tables[name]) - 1

    def node(self, x: Node, results: Any, holds: Holds, **more: Any) -> Node:
        """`x` has the inputs, and then the adopted values."""
        rows = [np.concatenate(parts) for parts in zip(*self._rows)] or [np.empty(0)] * 5
        shift = _ADOPTED - x.width + sum(each.width for each in self._adopted)
        rows[1], rows[2], results = (
            np.where(own <= ~_ADOPTED, own + shift, own) for own in (*rows[1:3], np.array(results, np.int64))
        )
        tables = {name: own.copy() for name, own in self._tables.items()}
        instructions = dict(zip(("actions", "x", "y", "c", "d"), rows)) | tables
        plain = {"categories": np.full(len(results), -1), "values": np.zeros(len(results))}
        outputs = {"results": results, "holds": holds} | plain | more
        data = {"features": x.width, "instructions": instructions, "outputs": outputs}
        return Node("steps", (x,), data, holds, len(results))

    def value(self, results: np.ndarray, holds: Holds, **more: Any) -> Node:
        """These registers, with all the nodes that make them from the table."""
        width = len(self._inputs) if self._width is None else self._width
        used = np.concatenate([results, *(own for row in self._rows for own in row[1:3])])
        parts = self._adopted.copy()
        if self._inputs or ((used < 0) & (used > ~_ADOPTED)).any() or not parts:
            require(0 < width <= core.MAX_DENSE_FEATURES, f"it reads {width} columns")
            data = {"features": self._inputs.copy(), "integer_limit": self.integer_limit}
            feed = Feed("features", width, source=self.source)
            parts.insert(
                0, (Feed.reading("features", width, data, self.source) if self.reads_columns else feed).node()
            )
        is_plain = not self.length and holds == "features" and np.max(more.get("categories", -1)) < 0
        if is_plain and not self._adopted and np.array_equal(results, ~np.arange(width)):
            return parts[0]
        return self.node(joined(parts), results, holds, **more)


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
