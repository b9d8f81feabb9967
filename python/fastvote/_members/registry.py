"""The one table of classes: whose own code is verified, under which options, and what imports each.

*Known* code draws no random numbers, and changes neither X nor itself, so it can run once for several
members. Nearly all of it also gives a row the same answer in any batch. Anything else is *unknown*.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .boosters import folds_of
from .libraries import ClassKey, class_key
from .wrappers import branches, opened

Settings = dict[str, Any]


class Known(NamedTuple):
    # Its importer, if it has one, as `module.function`. That of a model or of a wrapper is in the package
    # `importers`, and that of a step in `steps`.
    model: str | None = None
    wrapper: str | None = None
    step: str | None = None
    # Whether the estimator's attributes are among the verified ones. It may not be fitted yet.
    holds: Callable[[Settings], object] | None = None
    # The estimators that it runs, which must be known too.
    inner: Callable[[Any], Iterable[Any]] | None = None
    # Whether `predict` is computed as the first largest of `predict_proba`.
    predicts_largest: bool = False
    # Whether it starts OpenMP threads.
    openmp: bool = False
    # Whether a row's answer is the same in any batch. If not, its own code always gets all of X.
    splits: bool = True
    # Whether it keeps X and y themselves when it is fitted.
    keeps_data: bool = False


def _builtin(*names: str) -> Callable[[Settings], bool]:
    """These parameters take a name or the user's own function."""
    return lambda settings: not any(callable(settings.get(name)) for name in names)


def _reads_content(settings: Settings) -> bool:
    return settings["input"] == "content" and _builtin(
        "analyzer", "preprocessor", "strip_accents", "tokenizer"
    )(settings)


def _is_elementwise(settings: Settings) -> bool:
    function = settings["func"]
    plain = type(function) is np.ufunc and function.signature is None and "O->O" not in function.types[:1]
    return (
        (function is None or plain)
        and not settings["kw_args"]
        and not callable(settings["feature_names_out"])
    )


def _has_a_plain_metric(settings: Settings) -> bool:
    metrics = ("euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "minkowski")
    return (
        settings["metric"] in metrics and not settings["metric_params"] and not callable(settings["weights"])
    )


def _has_a_kernel(settings: Settings) -> bool:
    return settings["kernel"] in ("linear", "poly", "rbf", "sigmoid")


def _draws_nothing(settings: Settings) -> bool:
    return settings["strategy"] not in ("stratified", "uniform")


def _is_a_plain_booster(settings: Settings) -> bool:
    boosters = [settings["booster"], *(fold for fold, _ in folds_of(settings["booster"]))]
    return all((exact_class(each) or ("",))[0] in ("lightgbm", "xgboost") for each in boosters)


def _attributes(*names: str) -> Callable[[Any], list[Any]]:
    """The first of these that it has: an estimator, or a list of them."""

    def inner(estimator: Any) -> list[Any]:
        found = next((vars(estimator)[name] for name in names if name in vars(estimator)), None)
        return found if isinstance(found, list) else [found]

    return inner


def _wrapped(wrapper: Any) -> list[Any]:
    inside = opened(wrapper)
    return [*inside.steps, inside.inner] if inside else []


def _branches(container: Any) -> list[Any]:
    return [branch.step for branch in branches(container)]


def _calibrated(model: Any) -> list[Any]:
    return [fold.estimator for fold in vars(model).get("calibrated_classifiers_", ())] or [model.estimator]


def _combined(model: Any) -> list[Any]:
    members = vars(model).get("estimators_") or [entry[1] for entry in model.estimators]
    return [*members, *_attributes("final_estimator_", "final_estimator")(model)]


def _members(ensemble: Any) -> list[Any]:
    try:
        return [each.estimator for each in (ensemble._preprocessor(), *ensemble._voters()) if each]
    except ValueError, AttributeError:
        # It cannot predict as it is, and only its own code can say why.
        return [object()]


_LINEAR_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars
    LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet MultiTaskElasticNetCV
    MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV
    PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor
"""
_MARGINS = "LinearSVC PassiveAggressiveClassifier Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier"
_BY_SCORES = (
    "GenericUnivariateSelect SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile VarianceThreshold"
)
_OTHER_STEPS = "Binarizer DictVectorizer MissingIndicator SparseRandomProjection SplineTransformer"
_SEARCHES = "GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV"
_PARTS = _attributes("estimators_", "estimator")
_FOREST = Known("sklearn_trees.import_forest", predicts_largest=True)
_PLAIN = Known(wrapper="wrappers.import_plain", inner=_wrapped)
_THEIRS = Known(wrapper="wrappers.import_theirs", inner=_combined)
_SELECTOR = Known(step="selectors.import_selector")

# A name that ends in `*` stands for its classifier and its regressor.
_TABLE: dict[str, dict[str, Known]] = {
    "sklearn": {
        # Models
        _LINEAR_REGRESSORS: Known("linear.import_regressor"),
        "GammaRegressor PoissonRegressor TweedieRegressor": Known("linear.import_generalized"),
        "LinearDiscriminantAnalysis LogisticRegression LogisticRegressionCV": Known(
            "linear.import_classifier"
        ),
        _MARGINS: Known("linear.import_by_margin"),
        "QuadraticDiscriminantAnalysis": Known("linear.import_quadratic"),
        "BernoulliNB": Known("naive_bayes.import_bernoulli"),
        "ComplementNB": Known("naive_bayes.import_complement"),
        "GaussianNB": Known("naive_bayes.import_gaussian"),
        "MultinomialNB": Known("naive_bayes.import_multinomial"),
        "DecisionTree* ExtraTree* RandomForest* ExtraTrees*": _FOREST,
        "GradientBoosting*": Known("sklearn_trees.import_gradient_boosting", inner=_attributes("init")),
        "HistGradientBoosting*": Known("sklearn_trees.import_hist_gradient_boosting", openmp=True),
        "SVC NuSVC": Known("svm.import_classifier", holds=_has_a_kernel),
        "SVR NuSVR": Known("svm.import_regressor", holds=_has_a_kernel),
        "KNeighbors*": Known(
            "neighbours.import_neighbours", holds=_has_a_plain_metric, predicts_largest=True, keeps_data=True
        ),
        "MLP*": Known("networks.import_network"),
        "CategoricalNB DummyRegressor": Known(),
        "DummyClassifier": Known(holds=_draws_nothing),
        # Models made of others
        "AdaBoostClassifier": Known("adaboost.import_classifier", inner=_PARTS),
        "AdaBoostRegressor": Known("adaboost.import_regressor", inner=_PARTS),
        "Bagging*": Known("bagging.import_bagging", inner=_PARTS, predicts_largest=True),
        "CalibratedClassifierCV": Known(
            "calibration.import_calibrated", inner=_calibrated, predicts_largest=True
        ),
        "OneVsRestClassifier": Known("composites.import_one_versus_rest", inner=_PARTS),
        "MultiOutputClassifier": Known("composites.import_by_label", inner=_PARTS),
        "MultiOutputRegressor": Known("composites.import_by_target", inner=_PARTS),
        "Stacking*": Known("composites.import_stack", inner=_combined),
        # Wrappers
        f"FrozenEstimator Pipeline {_SEARCHES}": _PLAIN,
        "FixedThresholdClassifier TunedThresholdClassifierCV": Known(
            wrapper="wrappers.import_thresholded", inner=_wrapped
        ),
        # Its functions are the user's.
        "TransformedTargetRegressor": Known(
            wrapper="wrappers.import_transformed_target", holds=lambda _: False
        ),
        "Voting*": _THEIRS,
        # Steps
        "ColumnTransformer FeatureUnion": Known(step="containers.import_container", inner=_branches),
        "MaxAbsScaler": Known(step="scalers.import_max_abs"),
        "MinMaxScaler": Known(step="scalers.import_min_max"),
        "RobustScaler": Known(step="scalers.import_robust"),
        "StandardScaler": Known(step="scalers.import_standard"),
        "Normalizer": Known(step="normalizer.import_normalizer"),
        "PolynomialFeatures": Known(step="polynomial.import_polynomial"),
        "SimpleImputer": Known(step="imputer.import_imputer"),
        "OneHotEncoder": Known(step="encoders.import_one_hot", holds=_builtin("feature_name_combiner")),
        "OrdinalEncoder TargetEncoder": Known(step="encoders.import_by_value"),
        # BLAS sums in an order that depends on the batch, and a tie among neighbours can turn on that.
        "PCA TruncatedSVD": Known(step="projections.import_projection", splits=False),
        "GaussianRandomProjection": Known(splits=False),
        _BY_SCORES: _SELECTOR,
        "RFE RFECV SelectFromModel SequentialFeatureSelector": _SELECTOR._replace(
            holds=_builtin("importance_getter"), inner=_attributes("estimator_", "estimator")
        ),
        "FunctionTransformer": Known(step="functions.import_function", holds=_is_elementwise),
        "KBinsDiscretizer": Known(step="distributions.import_bins"),
        "PowerTransformer": Known(step="distributions.import_power"),
        "QuantileTransformer": Known(step="distributions.import_quantiles"),
        "CountVectorizer TfidfVectorizer": Known(step="text.import_vectoriser", holds=_reads_content),
        "TfidfTransformer": Known(step="entries.import_on_entries"),
        "HashingVectorizer": Known(holds=_reads_content),
        _OTHER_STEPS: Known(),
    },
    "imblearn": {"BalancedRandomForestClassifier": _FOREST, "Pipeline": _PLAIN},
    "lightgbm": {
        "LGBM*": Known(
            "lightgbm.import_lightgbm", holds=_builtin("objective"), predicts_largest=True, openmp=True
        )
    },
    "xgboost": {"XGB* XGBRF*": Known("xgboost.import_xgboost", openmp=True)},
    "catboost": {"CatBoost*": Known("catboost.import_catboost")},
    "fastvote.ensemble": {"Voting*": _THEIRS},
    "fastvote": {
        "TrainedBooster": Known(
            "boosters.import_booster", holds=_is_a_plain_booster, predicts_largest=True, openmp=True
        ),
        "EncodedLabels": Known(wrapper="wrappers.import_encoded", inner=_wrapped),
        "Voting* VotingClassifierCV VotingRegressorCV": Known(
            wrapper="wrappers.import_ensemble", inner=_members
        ),
        "ColumnPicker": Known(step="selectors.import_picker"),
        "OwnOutput": Known(step="sources.own_sheet"),
        "AsArray": Known(step="selectors.import_as_array"),
    },
}
CLASSES: dict[ClassKey | None, Known] = {
    (package, name.replace("*", kind)): row
    for package, rows in _TABLE.items()
    for names, row in rows.items()
    for name in names.split()
    for kind in ("Classifier", "Regressor")
}
_UNLISTED = Known(holds=lambda _: False)
# With one of these off, an estimator may write to X.
_COPIES = ("copy", "copy_X", "copy_x")


@lru_cache(1024)
def _facts(cls: type) -> tuple[ClassKey, frozenset[str]]:
    methods = {
        name for base in cls.__mro__ for name, value in vars(base).items() if hasattr(value, "__get__")
    }
    return class_key(cls), frozenset(
        name for name in methods if not isinstance(getattr(cls, name, None), property)
    )


def exact_class(estimator: object) -> ClassKey | None:
    """Its class, unless the instance has replaced one of the class's methods."""
    key, methods = _facts(type(estimator))  # type: ignore[arg-type]
    return key if methods.isdisjoint(getattr(estimator, "__dict__", ())) else None


def listed(estimator: object) -> Known:
    """The row of its exact class, whatever its options and its parts. Any other class has no importer."""
    return CLASSES.get(exact_class(estimator), _UNLISTED)


def known(estimator: object) -> Known | None:
    """What is known of an estimator as it is set now, with all its parts; or None."""
    row, settings = listed(estimator), getattr(estimator, "__dict__", {})
    if (row.holds and not row.holds(settings)) or not all(settings.get(name, True) for name in _COPIES):
        return None
    if row.keeps_data and settings.get("_fit_method") not in ("kd_tree", "ball_tree"):
        # A search for neighbours by brute force breaks ties by the size of the batch.
        return row._replace(openmp=True, splits=False)
    for part in map(known, parts_run_by(estimator)):
        if part is None:
            return None
        row = row._replace(
            openmp=row.openmp or part.openmp,
            splits=row.splits and part.splits,
            keeps_data=row.keeps_data or part.keeps_data,
        )
    return row


def parts_run_by(estimator: object) -> list[Any]:
    """The estimators that a listed class calls when it predicts or transforms."""
    inner = listed(estimator).inner
    # A string or None stands for no estimator, or for a built-in one.
    return [each for each in inner(estimator) if not isinstance(each, str | None)] if inner else []


def is_plain_wrapper(estimator: object) -> bool:
    """Whether it only passes X through any steps to the estimator inside it."""
    return listed(estimator) is _PLAIN


def leaf_steps(step: object) -> Iterator[Any]:
    """The transformers that X goes through in turn: the step itself, unless it is a pipeline of them."""
    if not is_plain_wrapper(step):
        yield step
        return
    for part in parts_run_by(step):
        yield from leaf_steps(part)
