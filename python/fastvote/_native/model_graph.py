"""What a model's importer works with: the native nodes from one table to the model's predictions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._members.known import PLAIN_WRAPPERS, exact_class
from .._members.libraries import library
from .._members.wrappers import opened
from .formats import InputFormat, Kind, common_format
from .nodes import Node, Prediction, require
from .operations import affine
from .state import Saved
from .steps import on_features

# From a number of rows and a generator to rows on which a wrong import would show.
Probe = Callable[[int, np.random.Generator], np.ndarray]


class ModelGraph:
    """Its one input, `x`, holds the features."""

    def __init__(self, model: Any, importers: Mapping[Any, Callable[..., Prediction]], kind: Kind) -> None:
        self.x = Node("input", (), {}, "features", 0)
        # What the import is compared with. An importer may put something quicker in its place.
        self.reference = model
        self.saved: Saved = {}
        self.n_jobs: int | None = 1
        self.checks: list[Node] = []
        self.probes: list[Probe] = []
        # Whether the probe's rows are like real ones, so that doubts about most of them rule the import out.
        self.probe_is_typical = False
        # An importer sets these three for its own model.
        self.input_format = InputFormat()
        # Roughly what a call of the model's own code takes before its first row.
        self.call_seconds = 4e-5
        # And roughly what it takes, at the least, for each cycle of the native nodes.
        self.cycle_seconds = 1.5e-9
        # The fields of `Kind` that its importer has asked about.
        self.depends_on: set[str] = set()
        self._importers, self._kind = importers, kind
        # The formats of the parts so far of the model that is being imported.
        self._formats: list[InputFormat] = []

    def convert(self, estimator: Any, x: Node) -> Prediction:
        """The nodes of a model, or of one of its parts, in terms of its own classes."""
        key = exact_class(estimator)
        if key in (*PLAIN_WRAPPERS, ("fastvote", "EncodedLabels")) and (inside := opened(estimator)):
            require(
                np.size(getattr(estimator, "classes_", 0)) == np.size(getattr(inside.inner, "classes_", 0)),
                "a part lacks a class",
            )
            return (
                self._after(inside.steps, inside.inner, x) if inside.steps else self.convert(inside.inner, x)
            )
        require(key in self._importers, f"it has a {type(estimator).__name__} inside")
        formats, before, seconds = self._formats, self.input_format, self.call_seconds if self._formats else 0
        self._formats, self.input_format, self.call_seconds = [], InputFormat(), 4e-5
        prediction = self._importers[key](estimator, self, x)
        self._formats, self.call_seconds = formats, self.call_seconds + seconds
        if x.op == "stacked" and len(x.inputs) == 1:
            # It reads only the other parts' outputs.
            self.input_format = before
        else:
            formats.append(self.input_format)
            self.input_format = common_format(list(formats)) if len(formats) > 1 else self.input_format
        return prediction

    def _after(self, steps: tuple[Any, ...], model: Any, x: Node) -> Prediction:
        """A pipeline inside another model."""
        require(not self.has_float32_input(), "it has a pipeline inside, and X is float32")
        features = steps[0].n_features_in_
        self.accept(x, features, lambda _, rng: rng.normal(size=(8, features)), nan=True, huge=True)
        prediction = self.convert(model, on_features(steps, x))
        own = self._formats.pop()
        require(not own.names and not own.hashed, "its parts read categories by name")
        self._formats.append(
            InputFormat(integers_as_float32=own.integers_as_float32 and None, reads_objects=False)
        )
        self.input_format, self.call_seconds = common_format(list(self._formats)), self.call_seconds + 1e-4
        return prediction

    def written(self, booster: Any) -> Any:
        """A booster as its library writes it out.

        One that is shared was written a moment ago, to compare it.
        """
        hidden = (
            self.saved[id(booster)][1]
            if id(booster) in self.saved
            else library(booster).hidden_state(booster)
        )
        assert hidden is not None
        return hidden[0]

    def has_float32_input(self) -> bool:
        """A model whose importer asks this is imported once for each answer."""
        self.depends_on.add("float32")
        return self._kind.float32

    def has_sparse_input(self) -> bool:
        self.depends_on.add("sparse")
        return self._kind.sparse

    @property
    def errors(self) -> np.ndarray:
        """How far each feature may be from what the model's own code would get. Empty if all are exact."""
        return np.array(self._kind.errors)

    def carried(self, scores: Node, slope: Callable[[np.ndarray], Any]) -> Node:
        """Scores whose slack allows for `slope(errors)`, the most that those errors can move one."""
        if not self._kind.errors:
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
        require(not self._kind.errors or (carries and x is self.x), "it needs the exact output of its steps")
        require(x.width in (0, features), "its parts have different numbers of features")
        x.width = features
        data = {"features": features, "accepts_nan": nan, "accepts_huge": huge}
        self.checks.append(Node("check", (x,), data, "nothing", 0))
        if x is self.x:
            self.probes.append(probe)

    def reads_an_array(self, x: Node, features: int, *, nan: bool = False) -> None:
        """For a model that makes an array of X before its parts see it. Call it after converting those."""
        self.accept(x, features, lambda _, rng: rng.normal(size=(8, features)), nan=nan, carries=True)
        own = self.input_format
        require(not own.names and not own.hashed, "its parts read categories by name")
        casts = None if own.integers_as_float32 is not False else False
        self.input_format = InputFormat(
            integers_as_float32=casts,
            sparse=own.sparse,
            dense=own.dense,
            absent_is_missing=own.absent_is_missing,
        )
