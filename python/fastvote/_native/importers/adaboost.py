"""scikit-learn's AdaBoost."""

from typing import Any

import numpy as np

from ..._members.labels import positions
from ..fields import attributes, only
from ..formats import InputFormat
from ..model_graph import ModelGraph
from ..nodes import Node, Prediction, require
from ..operations import affine, ensemble, picked, predicts
from .sklearn_trees import is_plain_tree, read_tree
from .trees import Trees

_ATTRIBUTES = attributes(
    """
    algorithm estimator estimator_ estimator_errors_ estimator_params estimator_weights_ estimators_
    learning_rate loss n_classes_ n_estimators
    """
)


def _classifier(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    classes, total = model.n_classes_, model.estimator_weights_.sum()
    require(classes > 1, "it has one class")
    # What each label adds to the scores. Of two classes only the second's is kept, which is half their gap.
    hot = np.eye(classes, dtype=bool)[:, int(classes == 2) :]
    votes = [
        np.where(hot, weight, -1 / (classes - 1) * weight)[positions(each.classes_, model.classes_)]
        for each, weight in zip(model.estimators_, model.estimator_weights_)
    ]
    divisor, width = total / 2 if classes == 2 else total, hot.shape[1]
    if all(map(is_plain_tree, model.estimators_)):
        trees = list(map(read_tree, model.estimators_))
        for tree, own in zip(trees, votes):
            tree.values = own[tree.values[:, 0].argmax(axis=1)]
        graph.input_format, graph.call_seconds = InputFormat(sparse=True), 6e-5 * len(trees)
        graph.cycle_seconds = 1e-8
        form = Trees(trees, [0.0] * width, model.n_features_in_, width, divisor, float32_input=True)
        scores, margin = form.scores(graph, x, nan=False), 0.0
    else:
        labels = [graph.convert(each, x).labels for each in model.estimators_]
        scores, margin = affine([(each, own / divisor) for each, own in zip(labels, votes)]), 1e-12
        graph.reads_an_array(x, model.n_features_in_)
    function, scale = "logistic" if classes == 2 else "softmax", 1 / (classes - 1)
    return predicts(scores, function, classifies=True, scale=scale, tie_margin=margin)


def _regressor(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    voting = [pair for pair in zip(model.estimator_weights_, model.estimators_) if pair[0] != 0]
    values: list[Any]
    if all(is_plain_tree(each) and each.n_outputs_ == 1 for _, each in voting):
        # As one forest with an output for each, they share the work of reading X.
        trees = [read_tree(each, output=at) for at, (_, each) in enumerate(voting)]
        graph.input_format, graph.call_seconds = InputFormat(sparse=True), 6e-5 * len(trees)
        form = Trees(trees, [0.0] * len(trees), model.n_features_in_, float32_input=True)
        leaves = form.scores(graph, x, nan=False)
        values = [picked(leaves, [at]) for at in range(len(trees))]
    else:
        values = [graph.convert(each, x).outputs for _, each in voting]
        graph.reads_an_array(x, model.n_features_in_)
    median = ensemble("median", [weight for weight, _ in voting], values, 1, classifies=False)
    median.data["picks_one"] = True
    return Prediction(median)


IMPORTERS = {("sklearn", "AdaBoostClassifier"): _classifier, ("sklearn", "AdaBoostRegressor"): _regressor}
