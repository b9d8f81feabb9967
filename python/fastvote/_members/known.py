"""The exact classes, and their options, whose own code is verified to work row by row.

Such code gives a row the same answer whatever rows come with it, draws no random numbers, and changes
neither X nor itself. So it can be run in batches, and once for several members. Anything else is *unknown*.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .boosters import folds_of
from .libraries import ClassKey, class_key
from .wrappers import opened

Settings = dict[str, Any]


class Known(NamedTuple):
    # Whether the estimator's attributes are among the verified ones. It may not be fitted yet.
    holds: Callable[[Settings], object] | None = None
    # The estimators that it runs, which must be known too.
    inner: Callable[[Settings], Iterable[Any]] | None = None
    # Whether `predict` is computed as the first largest of `predict_proba`.
    predicts_largest: bool = False
    # Whether it starts OpenMP threads.
    openmp: bool = False
    # Whether a row's answer is the same in any batch. If not, it may still have a native form.
    splits: Callable[[Settings], object] | None = None
    # Whether it sums along rows, which NumPy does in another order for a lone row than for one of a batch.
    sums_rows: bool = False
    # Whether it keeps X and y themselves when it is fitted.
    keeps_data: bool = False


def _builtin(*names: str) -> Callable[[Settings], bool]:
    """These parameters take a name or the user's own function."""
    return lambda settings: not any(callable(settings.get(name)) for name in names)


def _reads_content(settings: Settings) -> bool:
    return settings["input"] == "content" and _builtin("analyzer", "preprocessor", "tokenizer")(settings)


def _is_elementwise(settings: Settings) -> bool:
    function = settings["func"]
    plain = type(function) is np.ufunc and function.signature is None and "O->O" not in function.types[:1]
    return (
        (function is None or plain)
        and not settings["kw_args"]
        and not callable(settings["feature_names_out"])
    )


def _has_a_plain_metric(settings: Settings) -> bool:
    # Some metrics keep one buffer for all threads.
    metrics = ("euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "minkowski")
    return (
        settings["metric"] in metrics and not settings["metric_params"] and not callable(settings["weights"])
    )


def _searches_a_tree(settings: Settings) -> bool:
    # Brute search breaks ties by the size of the batch.
    return settings.get("_fit_method") != "brute"


def _has_a_kernel(settings: Settings) -> bool:
    return settings["kernel"] in ("linear", "poly", "rbf", "sigmoid")


def _is_a_plain_booster(settings: Settings) -> bool:
    boosters = [settings["booster"], *(fold for fold, _ in folds_of(settings["booster"]))]
    return all((exact_class(each) or ("",))[0] in ("lightgbm", "xgboost") for each in boosters)


def _transformers(settings: Settings) -> list[Any]:
    listed = settings.get("transformers_") or settings.get("transformers") or settings["transformer_list"]
    return [*(entry[1] for entry in listed), settings.get("remainder")]


def _attributes(*names: str) -> Callable[[Settings], list[Any]]:
    """The first of these that it has: an estimator, or a list of them."""

    def inner(settings: Settings) -> list[Any]:
        found = next((settings[name] for name in names if name in settings), None)
        return found if isinstance(found, list) else [found]

    return inner


def _calibrated(settings: Settings) -> list[Any]:
    return [pair.estimator for pair in settings.get("calibrated_classifiers_", ())] or [settings["estimator"]]


def _combined(settings: Settings) -> list[Any]:
    members = settings.get("estimators_") or [entry[1] for entry in settings["estimators"]]
    return [*members, settings.get("final_estimator_", settings.get("final_estimator"))]


def _each(package: str, names: str, known: Known, endings: Iterable[str] = ("",)) -> dict[ClassKey, Known]:
    return {(package, name + ending): known for name in names.split() for ending in endings}


_BOTH = ("Classifier", "Regressor")
_STEPS = """
    Binarizer DictVectorizer GaussianRandomProjection KBinsDiscretizer MaxAbsScaler MinMaxScaler
    MissingIndicator PCA PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler
    SimpleImputer SparseRandomProjection SplineTransformer StandardScaler
    OrdinalEncoder TargetEncoder TfidfTransformer TruncatedSVD
"""
_BY_SCORES = (
    "GenericUnivariateSelect SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile VarianceThreshold"
)
_BY_A_MODEL = "RFE RFECV SelectFromModel SequentialFeatureSelector"
SELECTORS = f"{_BY_SCORES} {_BY_A_MODEL}".split()
LINEAR_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars
    LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet MultiTaskElasticNetCV
    MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV
    PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor
"""
_OTHER_MODELS = """
    BernoulliNB CategoricalNB ComplementNB DummyRegressor GammaRegressor GaussianNB LinearDiscriminantAnalysis
    LinearSVC LogisticRegression LogisticRegressionCV MultinomialNB
    PassiveAggressiveClassifier Perceptron PoissonRegressor QuadraticDiscriminantAnalysis RidgeClassifier
    RidgeClassifierCV SGDClassifier TweedieRegressor
"""
_FOREST = Known(
    predicts_largest=True,
)
_META = Known(
    inner=_attributes("estimators_", "estimator"),
)

_KNOWN: dict[ClassKey, Known] = {
    **_each("sklearn", _STEPS + _BY_SCORES + LINEAR_REGRESSORS + _OTHER_MODELS, Known()),
    **_each(
        "sklearn", _BY_A_MODEL, Known(_builtin("importance_getter"), _attributes("estimator_", "estimator"))
    ),
    **_each(
        "sklearn",
        "Normalizer",
        Known(
            sums_rows=True,
        ),
    ),
    **_each("sklearn", "MLP", Known(), _BOTH),
    **_each("sklearn", "OneHotEncoder", Known(_builtin("feature_name_combiner"))),
    **_each("sklearn", "Count Tfidf Hashing", Known(_reads_content), ["Vectorizer"]),
    **_each("sklearn", "FunctionTransformer", Known(_is_elementwise)),
    **_each("sklearn", "ColumnTransformer FeatureUnion", Known(inner=_transformers)),
    **_each(
        "sklearn", "DummyClassifier", Known(lambda own: own["strategy"] not in ("stratified", "uniform"))
    ),
    **_each(
        "sklearn",
        "DecisionTree ExtraTree",
        Known(
            predicts_largest=True,
        ),
        _BOTH,
    ),
    **_each("sklearn", "RandomForest ExtraTrees", _FOREST, _BOTH),
    **_each("imblearn", "BalancedRandomForestClassifier", _FOREST),
    **_each(
        "sklearn",
        "GradientBoosting",
        Known(
            inner=_attributes("init"),
        ),
        _BOTH,
    ),
    **_each("sklearn", "HistGradientBoosting", Known(openmp=True), _BOTH),
    **_each("sklearn", "AdaBoost", _META, _BOTH),
    **_each("sklearn", "Bagging", _META._replace(predicts_largest=True), _BOTH),
    **_each("sklearn", "CalibratedClassifierCV", Known(inner=_calibrated, predicts_largest=True)),
    **_each("sklearn", "OneVsRestClassifier MultiOutputRegressor MultiOutputClassifier", _META),
    **_each("sklearn", "Stacking Voting", Known(inner=_combined), _BOTH),
    **_each(
        "sklearn",
        "KNeighbors",
        Known(
            _has_a_plain_metric,
            predicts_largest=True,
            openmp=True,
            splits=_searches_a_tree,
            keeps_data=True,
        ),
        _BOTH,
    ),
    **_each(
        "sklearn",
        "SVC NuSVC SVR NuSVR",
        Known(
            _has_a_kernel,
        ),
    ),
    **_each("lightgbm", "LGBM", Known(_builtin("objective"), predicts_largest=True, openmp=True), _BOTH),
    **_each("xgboost", "XGB XGBRF", Known(openmp=True), _BOTH),
    **_each("fastvote", "TrainedBooster", Known(_is_a_plain_booster, predicts_largest=True, openmp=True)),
    **_each("catboost", "CatBoost", Known(), _BOTH),
}

SEARCHES = [
    ("sklearn", f"{start}SearchCV") for start in ("Grid", "Randomized", "HalvingGrid", "HalvingRandom")
]
THRESHOLDS = [("sklearn", "FixedThresholdClassifier"), ("sklearn", "TunedThresholdClassifierCV")]
PLAIN_WRAPPERS = [
    ("sklearn", "FrozenEstimator"),
    ("sklearn", "Pipeline"),
    ("imblearn", "Pipeline"),
    *SEARCHES,
]
# These are as known as what is inside them.
_WRAPPERS = {*PLAIN_WRAPPERS, *THRESHOLDS, ("fastvote", "EncodedLabels")}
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


def exact_class(estimator: Any) -> ClassKey | None:
    """Its class, unless the instance has replaced one of the class's methods."""
    key, methods = _facts(type(estimator))  # type: ignore[arg-type]
    return key if methods.isdisjoint(getattr(estimator, "__dict__", ())) else None


def known(estimator: Any, *, in_batches: bool = True) -> Known | None:
    """What is known of an estimator as it is set now, or None. Without `in_batches`, it need not split."""
    key = exact_class(estimator)
    if key in _WRAPPERS and (inside := opened(estimator)) is not None:
        return _around(Known(), [*inside.steps, inside.inner], in_batches)
    if key is None or (facts := _KNOWN.get(key)) is None:
        return None
    settings = vars(estimator)
    if (facts.holds and not facts.holds(settings)) or not all(settings.get(name, True) for name in _COPIES):
        return None
    if facts.splits and facts.splits(settings):
        # Only its other way of predicting starts threads.
        facts = facts._replace(openmp=False)
    elif facts.splits and in_batches:
        return None
    return _around(facts, facts.inner(settings), in_batches) if facts.inner else facts


def _around(facts: Known, estimators: Iterable[Any], in_batches: bool) -> Known | None:
    # A string or None stands for no estimator, or for a built-in one.
    found = [known(each, in_batches=in_batches) for each in estimators if not isinstance(each, str | None)]
    inner = [each for each in found if each is not None]
    if len(inner) < len(found):
        return None
    if not inner:
        return facts
    return facts._replace(
        openmp=any(each.openmp for each in inner),
        sums_rows=any(each.sums_rows for each in inner),
        keeps_data=any(each.keeps_data for each in inner),
    )
