"""scikit-learn's naive Bayes."""

from typing import Any

import numpy as np

from ..builder import Builder
from ..fields import attributes, only
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .linear import linear_scores

_GAUSSIAN = attributes("class_count_ class_prior_ epsilon_ priors theta_ var_ var_smoothing")
_COUNTING = attributes(
    "alpha class_count_ class_log_prior_ class_prior feature_count_ feature_log_prob_ fit_prior force_alpha",
    "binarize feature_all_ norm",
)


def import_multinomial(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _COUNTING)
    scores = linear_scores(builder, x, model.feature_log_prob_, model.class_log_prior_)
    return predicts(scores, "log_softmax", classifies=True)


def import_complement(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _COUNTING)
    return predicts(linear_scores(builder, x, model.feature_log_prob_, 0), "log_softmax", classifies=True)


def import_bernoulli(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _COUNTING)
    threshold, absent = model.binarize, np.log(1 - np.exp(model.feature_log_prob_))
    exact = threshold is None or float(np.float32(threshold)) == threshold
    require(exact or not builder.input.are_float32(), "it compares in float32")
    intercepts = model.class_log_prior_ + absent.sum(axis=1)
    scores = linear_scores(builder, x, model.feature_log_prob_ - absent, intercepts, threshold)
    if x is builder.input.node:
        builder.input.probes[-1] = lambda _, rng: (threshold or 0) + rng.integers(2, size=(4, x.width))
    return predicts(scores, "log_softmax", classifies=True)


def import_gaussian(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _GAUSSIAN)
    means, variances = model.theta_, model.var_
    float32 = means.dtype == np.float32 and builder.input.are_float32()
    require(not float32 or model.class_prior_.dtype == np.float32, "it mixes float types")
    with np.errstate(divide="ignore"):
        # In the model's own type, class by class, for the member's own rounding.
        factors = [-0.5 * np.sum(np.log(2.0 * np.pi * own)) for own in variances]
        constants = np.column_stack([np.log(model.class_prior_), factors])

    def between_classes(_: int, rng: np.random.Generator) -> np.ndarray:
        middles = means[rng.integers(len(means), size=(2, 8))].mean(axis=0)
        return middles + rng.normal(size=middles.shape) * np.sqrt(variances.min(axis=0))

    builder.input.accept(x, means.shape[1], between_classes, carries=not float32)
    errors = builder.input.errors
    data = {
        "features": x.width,
        "means": means,
        "variances": variances,
        "constants": constants,
        "float32": float32,
        "drift": np.linalg.norm(errors / variances**0.5, axis=1).max() if errors.size else 0.0,
    }
    scores = Node("gaussian", (x,), data, "numbers", len(means), float32)
    return predicts(scores, "log_softmax", classifies=True, float32=float32)
