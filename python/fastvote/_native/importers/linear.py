"""scikit-learn's linear models."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._members.known import LINEAR_REGRESSORS
from ..model_graph import ModelGraph
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .fields import attributes, only

# Past these, BLAS's matrix product is the faster.
_MAX_FEATURES, _MAX_COEFFICIENTS = 1000, 20_000

_ANY = """
    alpha alpha_ alphas alphas_ C coef_ cv dual fit_intercept intercept_ intercept_scaling l1_ratio l1_ratio_
    max_iter n_iter_ penalty scores_ scoring solver solver_ tol
"""
_REGRESSOR = attributes(
    _ANY,
    """
    active_ alpha_1 alpha_2 alpha_init alpha_per_target average best_score_ breakdown_ coef_path_
    compute_score copy copy_X criterion criterion_ cv_alphas_ cv_results_ dual_gap_ early_stopping eps eps_
    epsilon eta0 fit_path gcv_mode jitter lambda_ lambda_1 lambda_2 lambda_init learning_rate loss
    max_n_alphas max_subpopulation mse_path_ n_alphas n_iter_no_change n_nonzero_coefs n_nonzero_coefs_
    n_subpopulation_ n_subsamples noise_variance noise_variance_ outliers_ positive power_t precompute
    quantile rank_ scale_ selection shuffle sigma_ singular_ solver_options store_cv_results store_cv_values
    t_ threshold_lambda validation_fraction X_offset_ X_scale_ _average_coef _average_intercept
    _standard_coef _standard_intercept _store_cv_results
    """,
)
_GENERALIZED = attributes(_ANY, "link power _base_loss")
_LOGISTIC = attributes(
    _ANY,
    "C_ class_weight coefs_paths_ Cs Cs_ l1_ratios l1_ratios_ multi_class refit",
    "use_legacy_attributes _C_ _Cs_",
)
_DISCRIMINANT = attributes(
    """
    coef_ covariance_ covariance_estimator explained_variance_ratio_ intercept_ means_ n_components priors
    priors_ scalings_ shrinkage solver store_covariance tol xbar_ _max_components _n_features_out
    """
)


def linear_scores(graph: ModelGraph, x: Node, coefficients: Any, intercepts: Any) -> Node:
    """`X @ coefficients.T + intercepts`."""
    require(not sparse.issparse(coefficients), "its coefficients are sparse")
    matrix = np.atleast_2d(coefficients)
    (outputs, features), largest = matrix.shape, abs(matrix).max(axis=0)
    require(
        features <= _MAX_FEATURES and matrix.size <= _MAX_COEFFICIENTS, "its own matrix product is faster"
    )
    require(matrix.dtype != np.float32 or not graph.has_float32_input(), "it computes in float32")
    # Scaled so that no probability saturates, and positive for the models that count.
    graph.accept(x, features, lambda _, rng: rng.random((8, features)) / np.maximum(largest * features, 1e-6))
    data = {"features": features, "coefficients": matrix, "intercepts": np.broadcast_to(intercepts, outputs)}
    return Node("linear", (x,), data, "numbers", outputs)


def _classifier(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _DISCRIMINANT if hasattr(model, "priors_") else _LOGISTIC)
    binary = len(model.classes_) == 2
    # Before scikit-learn 1.8, these settings changed how scores became probabilities.
    scheme = getattr(model, "multi_class", "auto")
    require(scheme != ("multinomial" if binary else "ovr"), f"it uses multi_class={scheme!r}")
    require(binary or getattr(model, "solver", None) != "liblinear", "it is one-versus-rest")
    scores = linear_scores(graph, x, model.coef_, model.intercept_)
    return predicts(scores, "logistic" if binary else "softmax", classifies=True)


def _regressor(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _REGRESSOR)
    return predicts(linear_scores(graph, x, model.coef_, model.intercept_), "identity", classifies=False)


def _generalized(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _GENERALIZED)
    # The parameters may have been set since, but this is what predicts.
    function = {"IdentityLink": "identity", "LogLink": "exp"}[type(model._base_loss.link).__name__]
    return predicts(linear_scores(graph, x, model.coef_, model.intercept_), function, classifies=False)


IMPORTERS = {
    ("sklearn", name): importer
    for listed, importer in [
        (LINEAR_REGRESSORS, _regressor),
        ("GammaRegressor PoissonRegressor TweedieRegressor", _generalized),
        ("LinearDiscriminantAnalysis LogisticRegression LogisticRegressionCV", _classifier),
    ]
    for name in listed.split()
}
