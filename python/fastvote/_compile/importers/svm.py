"""scikit-learn's support vector machines, from the arrays that it gives libsvm."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from ..builder import Builder
from ..fields import attributes, only
from ..formats import InputFormat
from ..nodes import Node, Prediction, require
from ..operations import affine, label, one_hot, predicts
from .probes import like_rows

_ATTRIBUTES = attributes(
    """
    break_ties C cache_size class_weight class_weight_ coef0 decision_function_shape degree dual_coef_ epsilon
    fit_status_ gamma intercept_ kernel max_iter n_iter_ nu probability shape_fit_ shrinking support_
    support_vectors_ tol _dual_coef_ _effective_probability _gamma _intercept_ _n_support _num_iter _probA
    _probB _sparse
    """
)


def _decisions(model: Any, builder: Builder, x: Node) -> Node:
    """One for each pair of classes, with libsvm's sign."""
    only(vars(model), _ATTRIBUTES)
    vectors, counts, intercepts = model.support_vectors_, model._n_support, model._intercept_
    require(vectors.shape[0], "it has no support vectors")
    # SciPy would put them in that form, in place.
    require(getattr(vectors, "has_canonical_format", True), "its support vectors are not in canonical form")
    # libsvm reads the stored entries as if none were left out.
    weights = (model._dual_coef_.data if model._sparse else model._dual_coef_).reshape(-1, vectors.shape[0])
    if not is_classifier(model):
        counts = np.array([vectors.shape[0], 0])
    features = vectors.shape[1]
    builder.input.accept(x, features, like_rows(vectors), carries=model.kernel in ("linear", "rbf"))
    builder.input.format = InputFormat(
        sparse=model._sparse, dense=not model._sparse or model.kernel == "linear"
    )
    builder.input.call_seconds, builder.input.cycle_seconds = 1e-4, 5e-9
    data = {"features": features, "intercepts": intercepts}
    if model.kernel == "linear":
        own = np.split(np.arange(vectors.shape[0]), np.cumsum(counts)[:-1])
        pairs = combinations(range(len(counts)), 2)
        planes = [
            weights[j - 1, own[i]] @ vectors[own[i]] + weights[i, own[j]] @ vectors[own[j]] for i, j in pairs
        ]
        data |= {"coefficients": np.array(planes), "magnitudes": abs(weights).max(axis=0) @ abs(vectors)}
        scores = Node("linear", (x,), data, "numbers", len(intercepts))
        return builder.input.carried(scores, lambda errors: abs(np.array(planes)) @ errors)
    data |= {"function": model.kernel, "gamma": model._gamma, "offset": model.coef0, "degree": model.degree}
    data |= {"counts": counts, "coefficients": weights, "vectors": vectors}
    if sparse.issparse(vectors):
        data |= {"vectors": vectors.data, "sparse": (vectors.indices, vectors.indptr)}
    scores = Node("kernel", (x,), data, "numbers", len(intercepts))
    # The steepest slope of one Gaussian.
    steepest = np.sqrt(2 * abs(model._gamma) / np.e)
    return builder.input.carried(
        scores, lambda errors: abs(weights).max(axis=0).sum() * steepest * np.linalg.norm(errors)
    )


def import_classifier(model: Any, builder: Builder, x: Node) -> Prediction:
    decisions, classes = _decisions(model, builder, x), len(model.classes_)
    by_pair = model.decision_function_shape != "ovr"
    require(not (model.break_ties and by_pair), "it breaks ties between pairs, which it refuses")

    def of_pairs(gives: object) -> Node:
        return Node("pairs", (decisions,), {"gives": gives, "width": classes}, "numbers", classes)

    scores = (
        affine([(decisions, -np.ones((1, 1)))])
        if classes == 2
        else decisions
        if by_pair
        else of_pairs("scores")
    )
    labels = label(scores if model.break_ties and classes > 2 else of_pairs("votes"))
    if not hasattr(model, "predict_proba"):
        return Prediction(one_hot(labels), labels, scores)
    return Prediction(
        of_pairs({"probabilities": {"slopes": model._probA, "offsets": model._probB}}), labels, scores
    )


def import_regressor(model: Any, builder: Builder, x: Node) -> Prediction:
    return predicts(_decisions(model, builder, x), "identity", classifies=False)
