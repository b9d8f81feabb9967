"""The features that one model reads, and what its importer has said and asked about them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .formats import InputFormat, common_format
from .nodes import NOT_EXACT, Node, Prediction, Value, require
from .operations import affine
from .tables import Form

# From a number of rows and a generator to rows on which a wrong import would show.
Probe = Callable[[int, np.random.Generator], np.ndarray]
_CALL_SECONDS = 4e-5


class Features:
    """They are the model's input after `steps`, which are those inside a model made of others."""

    def __init__(self, steps: tuple[Any, ...], form: Form, model: object) -> None:
        self.node = Node("input", (), {}, "features", 0)
        self.steps, self._form = steps, form
        # The fields of the form that the nodes depend on, with their values.
        self.asked: dict[str, object] = {"errors": form.errors, "exact_zeros": form.exact_zeros}
        # The nodes that refuse rows, and the model's results with the classes that those refer to.
        self.checks: list[Node] = []
        self.predictions: list[Prediction] = []
        self.classes: list[np.ndarray] | None = None
        # What the results are compared with. An importer may put something quicker in the model's place.
        self.model = self.reference = model
        self.probes: list[Probe] = []
        # Whether the probe's rows are like real ones, so that doubts about most of them rule the import out.
        self.probe_is_typical = False
        # An importer sets these three for its own model.
        self.format = InputFormat()
        # Roughly what a call of the model's own code takes before its first row.
        self.call_seconds = _CALL_SECONDS
        # And roughly what it takes, at the least, for each cycle of the native nodes.
        self.cycle_seconds = 1.5e-9
        # The formats of the parts so far of the model that is being imported.
        self._formats: list[InputFormat] = []

    def read_by[T](self, importer: Callable[[], T], x: Node) -> T:
        """Calls the importer of the model or of a part, and keeps the format that suits them all."""
        formats, before, seconds = self._formats, self.format, self.call_seconds if self._formats else 0
        self._formats, self.format, self.call_seconds = [], InputFormat(), _CALL_SECONDS
        converted = importer()
        self._formats, self.call_seconds = formats, self.call_seconds + seconds
        if x.op == "stacked" and len(x.inputs) == 1:
            # It reads only the other parts' outputs.
            self.format = before
        else:
            formats.append(self.format)
            self.format = common_format(list(formats)) if len(formats) > 1 else self.format
        return converted

    def are_float32(self) -> bool:
        """A model whose importer asks this is imported once for each answer."""
        return bool(self.asked.setdefault("is_float32", self._form.is_float32))

    def are_sparse(self) -> bool:
        return bool(self.asked.setdefault("prefers_sparse", self._form.prefers_sparse))

    @property
    def errors(self) -> np.ndarray:
        """How far each feature may be from what the model's own code would get. Empty if all are exact."""
        return np.array(self._form.errors)

    @property
    def exact_zeros(self) -> tuple[int, ...]:
        return self._form.exact_zeros

    def carried(self, scores: Node, slope: Callable[[np.ndarray], Any]) -> Node:
        """Scores whose slack allows for `slope(errors)`, the most that those errors can move one."""
        if not self._form.errors:
            return scores
        return affine([(scores, np.eye(scores.width))], noise=float(np.max(slope(self.errors))))

    def accept(
        self,
        x: Node,
        features: int,
        probe: Probe,
        *,
        nan: bool = False,
        huge: bool = False,
        carries: bool = False,
    ) -> None:
        """Says what the model takes: how many features, and whether NaN, and numbers past float32's range.

        Its own code gets any other row, and so raises its own error. With `carries`, its importer allows
        for the features' `errors`.
        """
        require(x.op != "stacked", "its final estimator is not linear")
        require(not self._form.errors or (carries and x is self.node), NOT_EXACT)
        require(x.width in (0, features), "its parts have different numbers of features")
        x.width = features
        data = {"features": features, "accepts_nan": nan, "accepts_huge": huge}
        self.checks.append(Node("check", (x,), data, "nothing", 0))
        if x is self.node:
            self.probes.append(probe)

    def reads_an_array(self, x: Value, features: int, *, nan: bool = False) -> None:
        """For a model that makes an array of X before its parts see it. Call it after converting those."""
        if not isinstance(x, Node):
            # Its parts have steps, and the first of those makes the array.
            return
        self.accept(x, features, lambda _, rng: rng.normal(size=(8, features)), nan=nan, carries=True)
        own = self.format
        require(not own.names and not own.hashed, "its parts read categories by name")
        casts = None if own.integers_as_float32 is not False else False
        self.format = InputFormat(
            integers_as_float32=casts,
            sparse=own.sparse,
            dense=own.dense,
            absent_is_missing=own.absent_is_missing,
        )
