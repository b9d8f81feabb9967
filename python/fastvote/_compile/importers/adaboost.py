"""scikit-learn's AdaBoost."""

from typing import Any

import numpy as np

from ..._members.columns import AsArray
from ..._members.labels import positions
from ..builder import Builder
from ..fields import attributes, only
from ..formats import InputFormat
from ..nodes import Node, Prediction, Value, require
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


def _leaves(model: Any, form: Trees, builder: Builder, x: Node) -> Node:
    builder.input.format, builder.input.call_seconds = InputFormat(sparse=True), 6e-5 * len(model.estimators_)
    if model is builder.input.reference:
        builder.input.reference = reading_X_once(model)
    return form.scores(builder, x, nan=False)


def _as_array(builder: Builder, x: Value) -> Value:
    return x if isinstance(x, Node) else builder.transform(AsArray(None, takes_nan=False), x)


def import_classifier(model: Any, builder: Builder, x: Value) -> Prediction:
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
        builder.input.cycle_seconds = 1e-8
        form = Trees([trees], [0.0] * width, model.n_features_in_, width, divisor, float32_input=True)
        scores, margin = _leaves(model, form, builder, builder.features(x)), 0.0
    else:
        x = _as_array(builder, x)
        terms = [
            (
                builder.convert_part(each, x).labels,
                weight * votes[positions(each.classes_, model.classes_)] / divisor,
            )
            for each, weight in zip(estimators, weights)
        ]
        scores, margin = affine(terms), 1e-12
        builder.input.reads_an_array(x, model.n_features_in_)
    function, scale = "logistic" if classes == 2 else "softmax", 1 / (classes - 1)
    return predicts(scores, function, classifies=True, scale=scale, tie_margin=margin)


def import_regressor(model: Any, builder: Builder, x: Value) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    weights, voters = zip(
        *(pair for pair in zip(model.estimator_weights_, model.estimators_) if pair[0] != 0)
    )
    if are_plain_trees(model.estimators_) and all(each.n_outputs_ == 1 for each in voters):
        trees = read_small_trees(voters, np.arange(len(voters)))
        form = Trees([trees], [0.0] * len(voters), model.n_features_in_, float32_input=True)
        leaves = _leaves(model, form, builder, builder.features(x))
        data = {"forest": leaves.data, "weights": np.array(weights)}
        return Prediction(Node("tree_median", leaves.inputs, data, "numbers", 1))
    x = _as_array(builder, x)
    values = [builder.convert_part(each, x).outputs for each in voters]
    builder.input.reads_an_array(x, model.n_features_in_)
    median = ensemble("median", weights, values, 1, classifies=False)
    median.data["picks_one"] = True
    return Prediction(median)
