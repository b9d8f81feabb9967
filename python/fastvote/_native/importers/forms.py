"""What an importer returns: a fitted model as plain arrays. The extension validates all of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


class NotNative(Exception):
    """The member must run its own code. The text says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NotNative(reason)


def doubles(values: Any) -> np.ndarray:
    return np.require(values, np.float64, ["C", "A"])


class Tree:
    """Parallel arrays over the nodes. Node 0 is the root, and a leaf has a negative `left`.

    A row goes left if its value is at most the threshold or, at a node in `categories`, one of those listed.
    """

    def __init__(
        self,
        *,
        feature: Any,
        threshold: Any,
        left: Any,
        right: Any,
        missing_left: Any,
        values: Any,
        categories: dict[int, list[float]] | None = None,
        output: int = 0,
    ) -> None:
        self.feature, self.left, self.right = (np.array(each, np.int64) for each in (feature, left, right))
        self.threshold, self.values = doubles(threshold), doubles(values)
        self.missing_left = np.array(missing_left, np.uint8)
        self.categories, self.output = categories or {}, output


@dataclass
class Trees:
    """Scores are `(base + leaves) / divisor`. A leaf has one value for its tree's output, or one for each."""

    trees: list[Tree]
    base: list[float]
    leaf_width: int = 1
    divisor: float = 1.0
    float32_input: bool = False  # X is cast to float32.
    known_categories: dict[int, list[float]] = field(default_factory=dict)  # Any other is missing.
    missing_within: dict[int, float] = field(default_factory=dict)  # A value this near zero is missing.


@dataclass
class Linear:
    coefficients: np.ndarray  # (outputs, features)
    intercepts: list[float]


@dataclass
class Gaussian:
    means: np.ndarray  # (classes, features)
    variances: np.ndarray
    constants: list[
        list[float]
    ]  # For each class, its log prior and the log of its density's constant factor.


@dataclass
class Behaviour:
    """What a member does around its raw scores; see the struct of this name in the extension."""

    link: str = "identity"
    link_scale: float = 1.0
    float32: bool = False
    accepts_nan: bool = False
    accepts_huge: bool = False
    zero_is_positive: bool = False
    tie_margin: float = 0.0


Vocabulary = dict[Any, float]


@dataclass
class InputFormat:
    """How a member turns input other than a float array into numbers."""

    # From the positions of a frame's non-numeric columns to their vocabularies. May raise NotNative.
    vocabularies: Callable[[list[int]], dict[int, Vocabulary]] | None = None
    refuses_unseen: bool = False  # Else an unseen name is missing.
    reads_text: bool = False  # Whether names need not be in a pandas categorical.
    integers_as_float32: bool = False  # An integer array is cast to float32.
    absent: float = 0.0  # What a sparse matrix's absent entry is.


@dataclass
class Imported:
    form: Trees | Linear | Gaussian
    behaviour: Behaviour
    features: int
    input_format: InputFormat = field(default_factory=InputFormat)
    # Whether the member computes in float32 when X is, and how to follow it there, if that is possible.
    follows_float32: bool = False
    float32_behaviour: Behaviour | None = None
    # Features that the member's own code takes only by name, with the name of each number.
    names: dict[int, list[Any]] = field(default_factory=dict)
    # Adds what must be watched, besides the estimator's own attributes, to notice a refit.
    watch: Callable[[Any], None] = lambda watch: None
