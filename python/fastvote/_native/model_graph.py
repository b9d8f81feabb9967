"""What a model's importer works with: the native nodes from one table to the model's predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .nodes import Node

Vocabulary = dict[Any, float]
# From a number of rows and a generator to rows on which a wrong import would show.
Probe = Callable[[int, np.random.Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class InputFormat:
    """How a model turns input other than a float array into numbers."""

    # From the positions of a frame's non-numeric columns to their vocabularies. May raise NotNative.
    vocabularies: Callable[[tuple[int, ...]], dict[int, Vocabulary]] | None = None
    # Features that its own code takes only by name, with the name of each number.
    names: dict[int, list[Any]] = field(default_factory=dict)
    refuses_unseen: bool = False  # Else an unseen name is missing.
    reads_text: bool = False  # Whether names need not be in a pandas categorical.
    integers_as_float32: bool = False  # An integer array is cast to float32.
    # What a sparse matrix's absent entry is; None if sparse input is left to its own code.
    absent: float | None = None
    # For each column of categories: those that it last had, and their numbers.
    lookups: dict[int, tuple[Any, np.ndarray]] = field(default_factory=dict)


class ModelGraph:
    """Its one input, `x`, holds the features. `float32` says whether they are float32, or fit in it."""

    def __init__(self, float32: bool) -> None:
        self.x = Node("input", (), {}, "features", 0)
        self.checks: list[Node] = []
        self.probes: list[Probe] = []
        self.input_format = InputFormat()
        # Roughly what a call of the model's own code takes before its first row.
        self.call_seconds = 4e-5
        # And roughly what it takes, at the least, for each cycle of the native nodes.
        self.cycle_seconds = 1.5e-9
        self.depends_on_float_type = False
        self._float32 = float32

    def has_float32_input(self) -> bool:
        """A model whose importer asks this is imported once for each answer."""
        self.depends_on_float_type = True
        return self._float32

    def accept(self, x: Node, features: int, probe: Probe, *, nan: bool = False, huge: bool = False) -> None:
        """Says what the model takes: how many features, and whether NaN, and numbers past float32's range.

        Its own code gets any other row, and so raises its own error.
        """
        x.width = features
        data = {"features": features, "accepts_nan": nan, "accepts_huge": huge}
        self.checks.append(Node("check", (x,), data, "nothing", 0))
        self.probes.append(probe)
