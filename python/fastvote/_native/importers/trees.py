"""The one description of trees that all the tree importers produce. The extension validates all of it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..model_graph import ModelGraph
from ..nodes import Node, require
from ..tape import Tape

# Many rows reach the first nodes of a tree, so a few rows on their thresholds show a wrong import.
_PROBED_TREES, _PROBED_NODES, _PROBE_ROWS = 12, 16, 16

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

    def first_splits(self) -> np.ndarray:
        """Some of the splits that come first in some of the trees."""
        nodes = np.arange(min(_PROBED_NODES, len(self.left)))
        if self.sizes is not None:
            roots = _some(np.cumsum(self.sizes) - self.sizes)
            nodes = np.minimum(np.add.outer(roots, nodes).ravel(), len(self.left) - 1)
        return nodes[self.left[nodes] >= 0]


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

    def scores(self, graph: ModelGraph, x: Node, *, nan: bool, huge: bool = False) -> Node:
        graph.accept(x, self.features, partial(self._probe, nan), nan=nan, huge=huge, carries=True)
        if graph.errors.size:
            graph.checks.append(self._margins(x, graph.errors))
        graph.input_format.sparse &= not self.known_categories and not any(
            tree.categories for tree in self.trees
        )
        listed = {name: _by_position(getattr(self, name)) for name in ("known_categories", "missing_within")}
        return Node(
            "trees",
            (x,),
            vars(self) | listed | {"sparse": graph.has_sparse_input()},
            "numbers",
            len(self.base),
            self.float32_sums,
        )

    def _margins(self, x: Node, errors: np.ndarray) -> Node:
        """Doubts the rows where the features' errors could change a split."""
        tape, blurred = Tape(x.width), np.flatnonzero(errors)
        categorical = self.known_categories or any(tree.categories for tree in self.trees)
        require(not categorical and not self.missing_within, "it needs the exact output of its steps")
        if self.float32_input:
            tape.add("steady", ~blurred, c=errors[blurred])
        else:
            features = np.concatenate([np.where(tree.left < 0, -1, tree.feature) for tree in self.trees])
            cuts = np.concatenate([tree.threshold for tree in self.trees])
            lists = [
                tape.table("lists", {"items": np.unique([*cuts[features == at], np.inf])}) for at in blurred
            ]
            tape.add("apart", ~blurred, c=lists, d=errors[blurred])
        return tape.node(x, [], "nothing")

    def _probe(self, nan: bool, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each value is on, just below or just above one of its feature's thresholds, or is a category."""
        count, splits = min(count, _PROBE_ROWS), [(tree, tree.first_splits()) for tree in _some(self.trees)]
        features = np.concatenate([tree.feature[nodes] for tree, nodes in splits])
        cuts = np.concatenate([tree.threshold[nodes] for tree, nodes in splits])
        used, counts = np.unique(features, return_counts=True)
        shape = (count, len(used))
        values = cuts[np.argsort(features)][np.cumsum(counts) - counts + rng.integers(counts, size=shape)]
        values = values.clip(-1e38, 1e38)
        near = values.astype(np.float32) if self.float32_input else values
        rows = np.zeros((count, self.features))
        choices = [values, near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)]
        rows[:, used] = np.choose(rng.integers(4, size=shape), choices)
        categories = {
            tree.feature[own["at"]]: own["values"] for tree in self.trees for own in tree.categories
        }
        for feature, listed in (categories | self.known_categories).items():
            rows[:, feature] = rng.choice([*listed, *range(len(listed) + 1)], count)
        if nan:
            rows[::4][rng.random(rows[::4].shape) < 0.3] = np.nan
        return rows
