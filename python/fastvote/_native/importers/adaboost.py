"""scikit-learn's AdaBoost."""

from typing import Any

import numpy as np

from ..._members.labels import positions
from ..fields import attributes, only
from ..formats import InputFormat
from ..model_graph import ModelGraph
from ..nodes import Node, Prediction, require
from ..operations import affine, ensemble, predicts
from .references import reading_X_once
from .sklearn_trees import are_plain_trees, read_small_trees
from .trees import Trees

_ATTRIBUTES = attributes(
    """
    algorithm estimator estimator_ estimator_errors_ estimator_params estimator_weights_ estimators_
    learning_rate loss n_classes_ n_estimators
    """
)


def _leaves(model: Any, form: Trees, graph: ModelGraph, x: Node) -> Node:
    graph.input_format, graph.call_seconds = InputFormat(sparse=True), 6e-5 * len(model.estimators_)
    if model is graph.reference:
        graph.reference = reading_X_once(model)
    return form.scores(graph, x, nan=False)


def _classifier(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    classes, total = model.n_classes_, model.estimator_weights_.sum()
    require(classes > 1, "it has one class")
    # What each label adds to the scores. Of two classes only the second's is kept, which is half their gap.
    hot = np.eye(classes, dtype=bool)[:, int(classes == 2) :]
    votes, estimators = np.where(hot, 1, -1 / (classes - 1)), model.estimators_
    weights = model.estimator_weights_[: len(estimators)]
    divisor, width = total / 2 if classes == 2 else total, hot.shape[1]
    if are_plain_trees(estimators) and all(
        each.classes_.tolist() == model.classes_.tolist() for each in estimators
    ):
        trees = read_small_trees(estimators, [0] * len(estimators))
        trees.values = votes[trees.values[:, 0].argmax(axis=1)] * weights.repeat(trees.sizes)[:, None]
        graph.cycle_seconds = 1e-8
        form = Trees([trees], [0.0] * width, model.n_features_in_, width, divisor, float32_input=True)
        scores, margin = _leaves(model, form, graph, x), 0.0
    else:
        terms = [
            (
                graph.convert(each, x).labels,
                weight * votes[positions(each.classes_, model.classes_)] / divisor,
            )
            for each, weight in zip(estimators, weights)
        ]
        scores, margin = affine(terms), 1e-12
        graph.reads_an_array(x, model.n_features_in_)
    function, scale = "logistic" if classes == 2 else "softmax", 1 / (classes - 1)
    return predicts(scores, function, classifies=True, scale=scale, tie_margin=margin)


def _regressor(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    weights, voters = zip(
        *(pair for pair in zip(model.estimator_weights_, model.estimators_) if pair[0] != 0)
    )
    if are_plain_trees(model.estimators_) and all(each.n_outputs_ == 1 for each in voters):
        trees = read_small_trees(voters, np.arange(len(voters)))
        form = Trees([trees], [0.0] * len(voters), model.n_features_in_, float32_input=True)
        data = _leaves(model, form, graph, x).data | {"weights": np.array(weights)}
        return Prediction(Node("tree_median", (x,), data, "numbers", 1))
    values = [graph.convert(each, x).outputs for each in voters]
    graph.reads_an_array(x, model.n_features_in_)
    median = ensemble("median", weights, values, 1, classifies=False)
    median.data["picks_one"] = True
    return Prediction(median)


IMPORTERS = {("sklearn", "AdaBoostClassifier"): _classifier, ("sklearn", "AdaBoostRegressor"): _regressor}
