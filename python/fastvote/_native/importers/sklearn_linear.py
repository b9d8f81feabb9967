"""scikit-learn's linear models and naive Bayes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .forms import Behaviour, Gaussian, Imported, Linear, doubles, require

# Past these, BLAS's matrix product is the faster.
_MAX_FEATURES, _MAX_COEFFICIENTS = 1000, 20_000


def _linear(coefficients: Any, intercepts: Any, link: str) -> Imported:
    require(not sparse.issparse(coefficients), "its coefficients are sparse")
    matrix = np.atleast_2d(coefficients)
    small = matrix.shape[1] <= _MAX_FEATURES and matrix.size <= _MAX_COEFFICIENTS
    require(small, "its own matrix product is faster")
    form = Linear(doubles(matrix), np.broadcast_to(intercepts, len(matrix)).tolist())
    return Imported(form, Behaviour(link), matrix.shape[1], follows_float32=matrix.dtype == np.float32)


def _classifier(model: Any) -> Imported:
    binary = len(model.classes_) == 2
    # Before scikit-learn 1.8, these settings changed how scores became probabilities.
    scheme = getattr(model, "multi_class", "auto")
    require(scheme != ("multinomial" if binary else "ovr"), f"it uses multi_class={scheme!r}")
    require(binary or getattr(model, "solver", None) != "liblinear", "it is one-versus-rest")
    return _linear(model.coef_, model.intercept_, "logistic" if binary else "softmax")


def _regressor(model: Any) -> Imported:
    return _linear(model.coef_, model.intercept_, "identity")


def _generalized(model: Any) -> Imported:
    link = getattr(model, "link", "log")
    identity = link == "identity" or (link == "auto" and model.power <= 0)
    return _linear(model.coef_, model.intercept_, "identity" if identity else "exp")


def _multinomial_nb(model: Any) -> Imported:
    return _linear(model.feature_log_prob_, model.class_log_prior_, "log_softmax")


def _gaussian_nb(model: Any) -> Imported:
    with np.errstate(divide="ignore"):
        # In the model's own type, class by class, for the member's own rounding.
        factors = [-0.5 * np.sum(np.log(2.0 * np.pi * variances)) for variances in model.var_]
        constants = np.column_stack([np.log(model.class_prior_), factors]).tolist()
    form = Gaussian(doubles(model.theta_), doubles(model.var_), constants)
    imported = Imported(form, Behaviour("log_softmax"), model.theta_.shape[1])
    imported.follows_float32 = model.theta_.dtype == np.float32
    if imported.follows_float32 and model.class_prior_.dtype == np.float32:
        imported.float32_behaviour = Behaviour("log_softmax", float32=True)
    return imported


_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars
    LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet MultiTaskElasticNetCV
    MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV
    PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor
"""

IMPORTERS: dict[str, Callable[[Any], Imported]] = {
    **dict.fromkeys(_REGRESSORS.split(), _regressor),
    **dict.fromkeys(["GammaRegressor", "PoissonRegressor", "TweedieRegressor"], _generalized),
    **dict.fromkeys(
        ["LinearDiscriminantAnalysis", "LogisticRegression", "LogisticRegressionCV"], _classifier
    ),
    "GaussianNB": _gaussian_nb,
    "MultinomialNB": _multinomial_nb,
}
