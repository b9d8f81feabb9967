"""The one description of trees that all the tree importers produce. The extension validates all of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..builder import Builder
from ..nodes import NOT_EXACT, Node, require
from ..steps.blocks import picked_features
from ..tape import Tape

# Many rows reach the first nodes of a tree, so a few rows on their thresholds show a wrong import.
_PROBED_TREES, _PROBED_NODES, _PROBE_ROWS = 6, 48, 8

# For some nodes or features, a list of numbers each.
Listed = dict[int, Any]


def link_for(link: str, objective: str, *, classifies: bool) -> str:
    """A booster's link. To a regressor, the probability of the second class is a value like any other."""
    require(
        link == "logistic" or classifies == (link in ("softmax", "sigmoid")), f"its objective is {objective}"
    )
    return "sigmoid" if link == "logistic" and not classifies else link


def _by_position(listed: Listed) -> list[dict[str, Any]]:
    return [{"at": at, "values": np.array(values, np.float64)} for at, values in listed.items()]


class TreeNodes:
    """Parallel arrays over the nodes of one tree; or of several, end to end, with their `sizes` and
    `outputs`.

    Children are counted within their tree, whose root is node 0. A leaf has a negative `left`. A row goes
    left if its value is at most the threshold or, at a node in `categories`, one of those listed.
    """

    def __init__(
        self,
        *,
        feature: np.ndarray,
        threshold: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        missing_left: np.ndarray,
        values: np.ndarray,
        categories: Listed | None = None,
        sizes: Any = None,
        outputs: Any = None,
    ) -> None:
        self.feature, self.threshold, self.left, self.right = feature, threshold, left, right
        self.missing_left, self.values, self.sizes, self.outputs = missing_left, values, sizes, outputs
        self.categories = _by_position(categories) if categories else []

    def data(self) -> dict[str, Any]:
        fields = {"arrays": [self.feature, self.threshold, self.left, self.right, self.missing_left]}
        trees = None if self.sizes is None else (self.sizes, np.asarray(self.outputs))
        return {"fields": fields, "values": self.values, "categories": self.categories, "trees": trees}

    def first_nodes(self, count: int) -> Any:
        """An index of about so many nodes, which come first in some of the trees."""
        if self.sizes is None:
            return slice(count)
        roots = _some(np.cumsum(self.sizes) - self.sizes)
        return np.minimum(np.add.outer(roots, np.arange(count // len(roots))).ravel(), len(self.left) - 1)


class TreeRecords(TreeNodes):
    """One tree whose nodes are records, given as 64-bit words. It spares a forest hundreds of views.

    `layout` has the byte at which each of `FIELDS` lies in a record, and then a record's size.
    """

    FIELDS: ClassVar = {"feature": "i8", "threshold": "f8", "left": "i8", "right": "i8", "missing_left": "u1"}
    sizes, categories = None, []

    def __init__(self, words: np.ndarray, layout: list[int], values: np.ndarray) -> None:
        self.words, self.layout, self.values = words, layout, values

    def data(self) -> dict[str, Any]:
        # Bagging gives its trees other features.
        if "feature" in vars(self):
            return super().data()
        records = {"words": self.words, "starts": self.layout[:-1], "size": self.layout[-1]}
        return {"fields": {"records": records}, "values": self.values}

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in self.FIELDS:
            raise AttributeError(name)
        start, size = self.layout[list(self.FIELDS).index(name)], self.layout[-1]
        return np.ndarray(self.words.nbytes // size, self.FIELDS[name], self.words, start, (size,))


def _some(trees: Any) -> Any:
    return trees[:: -(-len(trees) // _PROBED_TREES)]


@dataclass
class Trees:
    """Scores are `(base + leaves) / divisor`. A leaf has one value for its tree's output, or one for each."""

    trees: list[TreeNodes]
    base: list[float]
    features: int
    leaf_width: int = 1
    divisor: float = 1.0
    float32_input: bool = False  # X is cast to float32.
    float32_sums: bool = False
    probabilities: bool = False  # Whether the leaves hold those.
    absent_is_missing: bool = False  # Else what a sparse row lacks is zero.
    known_categories: Listed = field(default_factory=dict)  # Any other is missing.
    missing_within: Listed = field(default_factory=dict)  # A value this near zero is missing.

    def scores(self, builder: Builder, x: Node, *, nan: bool, huge: bool = False) -> Node:
        builder.input.accept(x, self.features, partial(self._probe, nan), nan=nan, huge=huge, carries=True)
        if builder.input.errors.size:
            builder.input.checks.append(self._margins(x, builder.input.errors, builder.input.exact_zeros))
        builder.input.format.sparse &= not self.known_categories and not any(
            tree.categories for tree in self.trees
        )
        listed = {name: _by_position(getattr(self, name)) for name in ("known_categories", "missing_within")}
        data = (
            vars(self)
            | listed
            | {"trees": [each.data() for each in self.trees], "sparse": builder.input.are_sparse()}
        )
        return Node("trees", (x,), data, "numbers", len(self.base), self.float32_sums)

    def _margins(self, x: Node, errors: np.ndarray, exact_zeros: tuple[int, ...]) -> Node:
        """Doubts the rows where the features' errors could change a split."""
        blurred = np.flatnonzero(errors)
        named = (tree.feature[own["at"]] for tree in self.trees for own in tree.categories)
        special = [*self.known_categories, *self.missing_within, *named]
        require(not errors[special].any(), NOT_EXACT)
        tape, values, are_exact = Tape(len(blurred)), ~np.arange(len(blurred)), np.isin(blurred, exact_zeros)
        # NaN is near no threshold.
        values[are_exact] = tape.add("replace", values[are_exact], c=0, d=np.nan)
        if self.float32_input:
            tape.add("steady", values, c=errors[blurred])
        else:
            features = np.concatenate([np.where(tree.left < 0, -1, tree.feature) for tree in self.trees])
            cuts = np.concatenate([tree.threshold for tree in self.trees])
            lists = [tape.table("lists", np.unique([*cuts[features == at], np.inf])) for at in blurred]
            tape.add("apart", values, c=lists, d=errors[blurred])
        return tape.node(picked_features(x, blurred), [], "nothing")

    def _probe(self, nan: bool, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each value is on, just below or just above one of its feature's thresholds, or is a category."""
        some, count, cuts = _some(self.trees), min(count, _PROBE_ROWS), defaultdict[int, list[float]](list)
        for tree in some:
            nodes = tree.first_nodes(_PROBED_NODES // len(some))
            for left, feature, cut in zip(
                *(each[nodes].tolist() for each in (tree.left, tree.feature, tree.threshold))
            ):
                if left >= 0:
                    cuts[feature].append(min(max(cut, -1e38), 1e38))
        # Each row takes the next of a feature's thresholds.
        values = np.array([[own[row % len(own)] for own in cuts.values()] for row in range(count)])
        near = values.astype(np.float32) if self.float32_input else values
        ways = np.array([values, near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
        rows, (row, column) = np.zeros((count, self.features)), np.indices(values.shape)
        rows[:, list(cuts)] = ways[rng.integers(4, size=values.shape), row, column]
        categories = {
            tree.feature[own["at"]]: own["values"] for tree in self.trees for own in tree.categories
        }
        for feature, listed in (categories | self.known_categories).items():
            rows[:, feature] = rng.choice([*listed, *range(len(listed) + 1)], count)
        if nan:
            rows[::4][rng.random(rows[::4].shape) < 0.3] = np.nan
        return rows
