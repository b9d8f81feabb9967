"""Native nodes that many importers need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .nodes import Node, Prediction, Value


def link(scores: Node, function: str, *, scale: float = 1.0, float32: bool = False) -> Node:
    data = {"function": function, "scale": scale, "width": scores.width, "float32": float32}
    return Node("link", (scores,), data, "numbers", 2 if function == "logistic" else scores.width, float32)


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
    data = {"width": scores.width, "zero_is_positive": zero_is_positive, "tie_margin": tie_margin / scale}
    return Prediction(outputs, Node("label", (scores,), data, "labels", outputs.width), scores)


def averaged(predictions: Sequence[Prediction]) -> Prediction:
    """The mean of several models' outputs."""
    first = predictions[0].outputs
    assert isinstance(first, Node)
    if len(predictions) == 1:
        return predictions[0]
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
    data = {"width": outputs.width, "tie_margin": 1e-6 if outputs.float32 else 1e-9}
    return Node("label", (outputs,), data, "labels", outputs.width)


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


def vote_data(rule: str, weights: Any, width: int, *, classifies: bool, tie_break: str) -> dict[str, Any]:
    """A vote, as the extension reads it."""
    data = {"rule": rule, "weights": np.array(weights, np.float64), "width": width, "classifies": classifies}
    return data | {"average_breaks_ties": tie_break == "average"}


def ensemble(
    rule: str,
    weights: Sequence[float],
    voters: Sequence[Value],
    width: int,
    *,
    classifies: bool = True,
    tie_break: str = "first",
    labels: bool = False,
) -> Node:
    data = vote_data(rule, weights, width, classifies=classifies, tie_break=tie_break) | {"labels": labels}
    return Node("ensemble", tuple(voters), data, "labels" if labels else "numbers", width)


def voters(predictions: Sequence[Prediction], rule: str, *, with_probabilities: bool = False) -> list[Any]:
    """The members' values that a rule reads, and after any labels the probabilities, if those are wanted."""
    outputs = [each.outputs for each in predictions]
    if rule != "majority":
        return outputs
    return [each.labels for each in predictions] + (outputs if with_probabilities else [])
