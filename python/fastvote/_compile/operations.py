"""Native nodes that many importers need."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .nodes import Node, Prediction, Value, require

_MOST_MERGED = 64


def link(scores: Node, function: str, *, scale: float = 1.0, float32: bool = False) -> Node:
    data = {"function": function, "scale": scale, "width": scores.width, "float32": float32}
    width = 2 if function == "logistic" else scores.width
    return Node("link", (scores,), data, "numbers", width, float32 or scores.float32)


def predicts(
    scores: Node,
    function: str,
    *,
    classifies: bool,
    scale: float = 1.0,
    float32: bool = False,
    zero_is_positive: bool = False,
    tie_margin: float = 0.0,
) -> Prediction:
    """A model whose outputs are a link `function` of its scores, and whose label is that of the best score.

    `tie_margin` is a lead so small that the member, choosing among rounded probabilities, might not see it.
    """
    outputs = link(scores, function, scale=scale, float32=float32)
    if not classifies:
        return Prediction(outputs, scores=scores)
    if outputs.width == 1:
        # The only class is the first, whatever its score.
        return Prediction(outputs, ensemble("average", [1.0], [outputs], 1, labels=True), scores)
    if function == "sigmoid":
        # Each class has its own, and several can round to 1.
        return Prediction(outputs, best(outputs), scores)
    return Prediction(outputs, label(scores, tie_margin / scale, zero_is_positive=zero_is_positive), scores)


def label(scores: Node, tie_margin: float = 0.0, *, zero_is_positive: bool = False) -> Node:
    """The first largest score's class, or the second of two for a single score above zero."""
    if scores.float32 and scores.op == "affine":
        # It has magnified its inputs' rounding.
        tie_margin = max(tie_margin, 1e-6 * abs(scores.data["weights"]).sum())
    data = {"width": scores.width, "zero_is_positive": zero_is_positive, "tie_margin": tie_margin}
    return Node("label", (scores,), data, "labels", max(scores.width, 2))


def affine(terms: Sequence[tuple[Any, np.ndarray]], intercepts: Any = 0.0, *, noise: float = 0.0) -> Node:
    """The sum of each value times its `(columns, outputs)` matrix. A label has a column for each class."""
    places = [np.nonzero(matrix) for _, matrix in terms]
    width = terms[0][1].shape[1]
    data = {
        "inputs": np.repeat(range(len(terms)), [len(columns) for columns, _ in places]),
        "columns": np.concatenate([columns for columns, _ in places]),
        "outputs": np.concatenate([outputs for _, outputs in places]),
        "weights": np.concatenate([matrix[own] for (_, matrix), own in zip(terms, places)]),
        "intercepts": np.broadcast_to(intercepts, width),
        "noise": noise,
    }
    values = tuple(value for value, _ in terms)
    return Node(
        "affine", values, data, "numbers", width, any(getattr(each, "float32", False) for each in values)
    )


def picked(value: Any, columns: Any) -> Node:
    """Some of a value's columns or, given a matrix, its product with that."""
    return affine([(value, columns if np.ndim(columns) == 2 else np.eye(value.width)[:, columns])])


def merge_linear(nodes: Sequence[Node]) -> None:
    """Makes the linear nodes that read one input take their columns from one, which reads it once."""
    siblings = defaultdict(list)
    for node in nodes:
        if node.op == "linear" and "magnitudes" not in node.data and node.data["binarize"] is None:
            siblings[node.inputs].append(node)
    for inputs, own in siblings.items():
        if len(own) > 1 and (width := sum(node.width for node in own)) <= _MOST_MERGED:
            data = {
                name: np.concatenate([node.data[name] for node in own])
                for name in ("coefficients", "intercepts")
            }
            merged, start = Node("linear", inputs, own[0].data | data, "numbers", width), 0
            for node in own:
                vars(node).update(vars(picked(merged, range(start, start := start + node.width))))


def one_hot(labels: Node) -> Node:
    return ensemble("majority", [1], [labels], labels.width)


def side_by_side(values: Sequence[Any]) -> Node:
    starts = np.cumsum([0, *(each.width for each in values)])
    return affine([(each, np.eye(each.width, starts[-1], start)) for each, start in zip(values, starts)])


def curves(scores: Node, listed: list[dict[str, Any]], **options: Any) -> Node:
    """Probabilities from a curve over each score. The extension's `curves` op has the options."""
    data = {"curves": listed, "tolerance": 1e-6 if scores.float32 else 5e-10, **options}
    return Node("curves", (scores,), data, "numbers", max(scores.width, 2), scores.float32)


def noise_of(value: Any) -> float:
    """How far a value may be from the member's own beyond its slack, relative to its size."""
    while value.op == "link" and value.data["function"] == "identity":
        value = value.inputs[0]
    # Leaves are summed in the member's own order.
    return 0.0 if value.op == "trees" else 1.2e-7 if value.float32 else 1e-15


def decision_scores(prediction: Prediction, classes: int) -> Node:
    """What a classifier's `decision_function` gives."""
    scores, width = prediction.scores, 1 if classes == 2 else classes
    require(scores is not None and scores.width == width, "its scores have an unusual shape")
    assert scores is not None
    return scores


def averaged(predictions: Sequence[Prediction]) -> Prediction:
    """The mean of several models' outputs."""
    first = predictions[0].outputs
    assert isinstance(first, Node)
    if len(predictions) == 1:
        return Prediction(first, predictions[0].labels and best(first))
    mean = ensemble(
        "average",
        [1.0] * len(predictions),
        [each.outputs for each in predictions],
        first.width,
        classifies=False,
    )
    mean.float32 = first.float32
    return Prediction(mean, predictions[0].labels and best(mean))


def best(outputs: Node) -> Node:
    """The label of the first largest probability. Where rounding could decide, the member's own code does."""
    return label(outputs, 1e-6 if outputs.float32 else 1e-9)


def aligned(prediction: Prediction, columns: np.ndarray, width: int) -> Prediction:
    """A prediction restated for `width` classes, among which its own have the positions `columns`."""
    if np.array_equal(columns, np.arange(width)):
        return prediction
    assert prediction.labels is not None
    data, float32 = {"columns": columns, "width": width}, getattr(prediction.outputs, "float32", False)
    return Prediction(
        Node("align", (prediction.outputs,), data, "numbers", width, float32),
        Node("align", (prediction.labels,), data, "labels", width),
    )


class Temper(NamedTuple):
    """Combined probabilities become proportional to `(p + smoothing) ** (1 / temperature)`."""

    smoothing: float = 0.0
    temperature: float = 1.0


UNTEMPERED = Temper()


def vote_data(
    rule: str,
    weights: Any,
    width: int,
    *,
    classifies: bool,
    tie_break: str = "first",
    temper: Temper = UNTEMPERED,
) -> dict[str, Any]:
    """A vote, as the extension reads it."""
    data = {"rule": rule, "weights": np.array(weights, np.float64), "width": width, "classifies": classifies}
    return data | {"average_breaks_ties": tie_break == "average", "temper": tuple(temper)}


def ensemble(
    rule: str,
    weights: Sequence[float],
    voters: Sequence[Value],
    width: int,
    *,
    classifies: bool = True,
    tie_break: str = "first",
    labels: bool = False,
    temper: Temper = UNTEMPERED,
) -> Node:
    vote = vote_data(rule, weights, width, classifies=classifies, tie_break=tie_break, temper=temper)
    data = {"vote": vote, "labels": labels}
    return Node("ensemble", tuple(voters), data, "labels" if labels else "numbers", width)


def straight(low: float, high: float) -> dict[str, np.ndarray]:
    """The curve that rises evenly from 0 to 1 between two scores."""
    return {"xs": np.array([low, high], float), "ys": np.array([0.0, 1.0])}


def voters(predictions: Sequence[Prediction], rule: str, *, with_probabilities: bool = False) -> list[Any]:
    """The members' values that a rule reads, and after any labels the probabilities, if those are wanted."""
    outputs = [each.outputs for each in predictions]
    if rule != "majority":
        return outputs
    return [each.labels for each in predictions] + (outputs if with_probabilities else [])
