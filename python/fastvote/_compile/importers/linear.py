"""scikit-learn's linear models and discriminant analysis."""

from typing import Any, cast

import numpy as np
from scipy import sparse

from ..._members.libraries import library
from ..builder import Builder
from ..fields import attributes, only
from ..formats import InputFormat
from ..nodes import Node, Prediction, require
from ..operations import affine, curves, label, noise_of, one_hot, picked, predicts, straight
from .probes import unsaturated

# Past these, BLAS's product with a dense X is the faster.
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


_MARGINS = _REGRESSOR | attributes(
    "class_weight multi_class offset_ _expanded_class_weight _label_binarizer _loss_function_"
)
_QUADRATIC = _DISCRIMINANT | attributes("reg_param rotations_")


def linear_scores(
    builder: Builder, x: Node, coefficients: Any, intercepts: Any, binarize: float | None = None
) -> Node:
    """`X @ coefficients.T + intercepts`."""
    require(not sparse.issparse(coefficients), "its coefficients are sparse")
    matrix = np.atleast_2d(coefficients)
    outputs, features = matrix.shape
    if x.op == "stacked":
        require(binarize is None and matrix.dtype == np.float64, "its final estimator rounds its input")
        stacked, *passed = cast(tuple[Node, ...], x.inputs)
        terms = [(stacked, matrix[:, : stacked.width].T)]
        terms += [
            (linear_scores(builder, each, matrix[:, stacked.width :], 0), np.eye(outputs)) for each in passed
        ]
        scores = affine(terms, intercepts, noise=0 if stacked.float32 else noise_of(stacked))
        require(
            not scores.float32 or abs(terms[0][1]).sum(axis=0).max() < 30, "it magnifies float32 rounding"
        )
        return scores
    require(matrix.dtype != np.float32 or not builder.input.are_float32(), "it computes in float32")
    builder.input.accept(x, features, unsaturated(matrix), carries=binarize is None)
    small = builder.stands_alone or (features <= _MAX_FEATURES and matrix.size <= _MAX_COEFFICIENTS)
    builder.input.format = InputFormat(sparse=binarize is None or binarize >= 0, dense=small)
    data = {"features": features, "coefficients": matrix, "intercepts": np.broadcast_to(intercepts, outputs)}
    scores = Node("linear", (x,), data | {"binarize": binarize}, "numbers", outputs)
    return builder.input.carried(scores, lambda errors: abs(matrix) @ errors)


def import_classifier(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _DISCRIMINANT if hasattr(model, "priors_") else _LOGISTIC)
    binary = len(model.classes_) == 2
    # Before scikit-learn 1.8, these settings changed how scores became probabilities.
    scheme = getattr(model, "multi_class", "auto")
    require(scheme != ("multinomial" if binary else "ovr"), f"it uses multi_class={scheme!r}")
    require(binary or getattr(model, "solver", None) != "liblinear", "it is one-versus-rest")
    scores = linear_scores(builder, x, model.coef_, model.intercept_)
    return predicts(scores, "logistic" if binary else "softmax", classifies=True)


def import_by_margin(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _MARGINS)
    require(library(model).label_count(model) == 1, "it predicts several labels")
    require(len(model.classes_) > 1, "it has one class")
    scores = linear_scores(builder, x, model.coef_, model.intercept_)
    labels = label(scores)
    if not hasattr(model, "predict_proba"):
        return Prediction(one_hot(labels), labels, scores)
    curve = {"log_loss": {"slope": -1, "offset": 0}, "modified_huber": straight(-1, 1)}[model.loss]
    return Prediction(curves(scores, [curve] * scores.width, uniform=True), labels, scores)  # type: ignore[list-item]


def import_quadratic(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _QUADRATIC)
    means = model.means_
    require(means.dtype != np.float32 or not builder.input.are_float32(), "it computes in float32")
    classes = [
        {
            "mean": mean,
            "axes": axes * sizes**-0.5,
            "constant": np.log(prior) - 0.5 * np.log(sizes).sum().item(),
        }
        for mean, axes, sizes, prior in zip(means, model.rotations_, model.scalings_, model.priors_)
    ]
    builder.input.accept(x, means.shape[1], lambda _, rng: rng.dirichlet(np.ones(len(means)), 8) @ means)
    scores = Node("quadratic", (x,), {"features": x.width, "classes": classes}, "numbers", len(classes))
    prediction = predicts(scores, "softmax", classifies=True)
    if len(classes) != 2:
        return prediction
    return prediction._replace(scores=picked(scores, np.array([[-1.0], [1.0]])))


def import_regressor(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _REGRESSOR)
    return predicts(linear_scores(builder, x, model.coef_, model.intercept_), "identity", classifies=False)


def import_generalized(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _GENERALIZED)
    # The parameters may have been set since, but this is what predicts.
    function = {"IdentityLink": "identity", "LogLink": "exp"}[type(model._base_loss.link).__name__]
    return predicts(linear_scores(builder, x, model.coef_, model.intercept_), function, classifies=False)
