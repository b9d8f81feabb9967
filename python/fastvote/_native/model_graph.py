"""What a model's importer works with: the native nodes from one table to the model's predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._members.known import PLAIN_WRAPPERS, exact_class
from .._members.libraries import library
from .._members.wrappers import opened
from .nodes import Node, Prediction, require
from .state import Saved

Vocabulary = dict[Any, float]
# From a number of rows and a generator to rows on which a wrong import would show.
Probe = Callable[[int, np.random.Generator], np.ndarray]


@dataclass(eq=False)
class InputFormat:
    """How a model turns input other than a float array into numbers."""

    # From the positions of a frame's non-numeric columns to their vocabularies. May raise NotNative.
    vocabularies: Callable[[tuple[int, ...]], dict[int, Vocabulary]] | None = None
    # Features that its own code takes only by name, with the name of each number.
    names: dict[int, list[Any]] = field(default_factory=dict)
    # Features whose values, text or integers, it reads as CatBoost's hashes of their names.
    hashed: tuple[int, ...] = ()
    refuses_unseen: bool = False  # Else an unseen name is missing.
    reads_text: bool = False  # Whether names need not be in a pandas categorical.
    reads_arrow: bool = False  # Whether it matches polars' categories by name, through Arrow.
    # Whether an integer array is cast to float32. None if its parts differ on that.
    integers_as_float32: bool | None = False
    # Whether its nodes take a sparse X, and a dense one. Its own code gets the other.
    sparse: bool = False
    dense: bool = True
    # For each column of categories: those that it last had, and their numbers.
    lookups: dict[int, tuple[Any, np.ndarray]] = field(default_factory=dict)


def _common(formats: list[InputFormat]) -> InputFormat:
    """The input that several models read alike."""
    first = formats[0]
    require(
        all((each.names, each.hashed) == (first.names, first.hashed) for each in formats),
        "its parts read categories differently",
    )

    def vocabularies(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        own, *others = (each.vocabularies(positions) if each.vocabularies else {} for each in formats)
        require(all(other == own for other in others), "its parts read categories differently")
        return own

    casts = {each.integers_as_float32 for each in formats}
    return InputFormat(
        vocabularies,
        first.names,
        first.hashed,
        any(each.refuses_unseen for each in formats),
        all(each.reads_text for each in formats),
        all(each.reads_arrow for each in formats),
        casts.pop() if len(casts) == 1 else None,
        all(each.sparse for each in formats),
        all(each.dense for each in formats),
    )


class Kind(NamedTuple):
    """What an import can depend on in its input."""

    # Whether the features are float32, or fit in it.
    float32: bool = False
    sparse: bool = False


class ModelGraph:
    """Its one input, `x`, holds the features."""

    def __init__(self, model: Any, importers: Mapping[Any, Callable[..., Prediction]], kind: Kind) -> None:
        self.x = Node("input", (), {}, "features", 0)
        # What the import is compared with. An importer may put something quicker in its place.
        self.reference = model
        self.saved: Saved = {}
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
            require(not inside.steps, "it has a pipeline inside")
            require(
                np.size(getattr(estimator, "classes_", 0)) == np.size(getattr(inside.inner, "classes_", 0)),
                "a part lacks a class",
            )
            return self.convert(inside.inner, x)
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
            self.input_format = _common(list(formats)) if len(formats) > 1 else self.input_format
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

    def accept(self, x: Node, features: int, probe: Probe, *, nan: bool = False, huge: bool = False) -> None:
        """Says what the model takes: how many features, and whether NaN, and numbers past float32's range.

        Its own code gets any other row, and so raises its own error.
        """
        require(x.op != "stacked", "its final estimator is not linear")
        require(x.width in (0, features), "its parts have different numbers of features")
        x.width = features
        data = {"features": features, "accepts_nan": nan, "accepts_huge": huge}
        self.checks.append(Node("check", (x,), data, "nothing", 0))
        if x is self.x:
            self.probes.append(probe)

    def reads_an_array(self, x: Node, features: int, *, nan: bool = False) -> None:
        """For a model that makes an array of X before its parts see it. Call it after converting those."""
        self.accept(x, features, lambda _, rng: rng.normal(size=(8, features)), nan=nan)
        own = self.input_format
        require(not own.names and not own.hashed, "its parts read categories by name")
        casts = None if own.integers_as_float32 is not False else False
        self.input_format = InputFormat(integers_as_float32=casts, sparse=own.sparse, dense=own.dense)
