"""Every native family beside its own code, over random hyperparameters and values on the thresholds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from native_checks import assert_agrees, rows_on_thresholds
from other_families import FAMILIES
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import all_estimators, get_tags
from versions import needs
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

from fastvote._members import registry

MODELS = [key for key, row in registry.CLASSES.items() if row.model]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TREE = {
    "max_depth": [1, 3, 5, None],
    "min_samples_leaf": [1, 5],
    "max_features": [None, 2],
    "ccp_alpha": [0, 0, 0.002],
}
FOREST = TREE | {"n_estimators": [1, 4, 11], "bootstrap": [True, False]}
BALANCE = {"class_weight": [None, "balanced"]}
BOOSTING = {
    "n_estimators": [1, 9],
    "max_depth": [1, 3, 8],
    "learning_rate": [0.1, 0.7],
    "subsample": [1.0, 0.6],
}
HIST = {"max_iter": [1, 9], "max_leaf_nodes": [2, 31, 70], "max_bins": [7, 255], "min_samples_leaf": [1, 20]}
LIGHTGBM = {
    "n_estimators": [1, 9],
    "num_leaves": [2, 31, 70],
    "min_child_samples": [2, 20],
    "boosting_type": ["gbdt", "gbdt", "dart"],
    "zero_as_missing": [False, False, True],
    "verbose": [-1],
    "n_jobs": [1],
}
XGBOOST = BOOSTING | {
    "tree_method": ["hist", "exact"],
    "num_parallel_tree": [1, 2],
    "min_child_weight": [0, 1],
}
TREES = {
    tree.DecisionTreeClassifier: TREE | BALANCE,
    tree.DecisionTreeRegressor: TREE | {"criterion": ["squared_error", "poisson"]},
    tree.ExtraTreeClassifier: TREE | BALANCE,
    tree.ExtraTreeRegressor: TREE,
    ensemble.RandomForestClassifier: FOREST | BALANCE,
    ensemble.RandomForestRegressor: FOREST,
    ensemble.ExtraTreesClassifier: FOREST | BALANCE,
    ensemble.ExtraTreesRegressor: FOREST,
    ensemble.GradientBoostingClassifier: BOOSTING | {"init": [None, "zero"]},
    ensemble.GradientBoostingRegressor: BOOSTING
    | {"loss": ["squared_error", "absolute_error", "huber", "quantile"]},
    ensemble.HistGradientBoostingClassifier: HIST | BALANCE,
    ensemble.HistGradientBoostingRegressor: HIST
    | {"loss": ["squared_error", "absolute_error", "poisson", "gamma"]},
    LGBMClassifier: LIGHTGBM | BALANCE,
    LGBMRegressor: LIGHTGBM | {"objective": ["regression", "l1", "huber", "poisson", "tweedie"]},
    XGBClassifier: XGBOOST,
    XGBRFClassifier: {"n_estimators": [1, 9], "max_depth": [1, 3, 8]},
    XGBRFRegressor: {"n_estimators": [1, 9], "max_depth": [1, 3, 8]},
    XGBRegressor: XGBOOST | {"objective": ["reg:squarederror", "reg:absoluteerror", "count:poisson"]},
}
INTERCEPT = {"fit_intercept": [True, False]}
LINEAR = {
    linear_model.LogisticRegression: INTERCEPT
    | BALANCE
    | {"C": [0.01, 1, 1e4], "solver": ["lbfgs", "newton-cg"]},
    LinearDiscriminantAnalysis: {"solver": ["svd", "lsqr", "eigen"]},
    GaussianNB: {"var_smoothing": [1e-9, 0.1]},
    MultinomialNB: {"alpha": [1e-3, 1], "fit_prior": [True, False]},
    linear_model.LinearRegression: INTERCEPT | {"positive": [True, False]},
    linear_model.Ridge: INTERCEPT | {"alpha": [0.1, 100]},
    linear_model.Lasso: INTERCEPT | {"alpha": [0.01, 100]},
    linear_model.ElasticNet: INTERCEPT,
    linear_model.BayesianRidge: INTERCEPT,
    linear_model.HuberRegressor: INTERCEPT,
    linear_model.SGDRegressor: INTERCEPT | {"average": [True, False]},
    linear_model.PoissonRegressor: INTERCEPT,
    linear_model.GammaRegressor: INTERCEPT,
    linear_model.TweedieRegressor: INTERCEPT | {"power": [0, 1.5]},
}


# Every class in the importers' table is tested: with the options above or, if it has none there, with these.
CLASSES = {("sklearn", name): cls for name, cls in all_estimators()}
CLASSES |= {(cls.__module__.partition(".")[0], cls.__name__): cls for cls in TREES | FAMILIES}
LINEAR |= {
    CLASSES[key]: INTERCEPT
    for key in sorted(MODELS)
    if key in CLASSES and "MultiOutput" not in key[1] and CLASSES[key] not in TREES | LINEAR | FAMILIES
}


def test_every_class_with_an_importer_has_cases():
    # scikit-learn 1.10 has removed the first two, and the others have tests of their own.
    assert {key for key in MODELS if CLASSES.get(key) not in TREES | LINEAR | FAMILIES} <= {
        ("sklearn", "PassiveAggressiveClassifier"),
        ("sklearn", "PassiveAggressiveRegressor"),
        ("fastvote", "TrainedBooster"),
        ("sklearn", "MultiOutputClassifier"),
    }


def each(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.__name__)


def random_member(family, rng):
    options = {name: values[rng.integers(len(values))] for name, values in (TREES | LINEAR)[family].items()}
    member = family(**options)
    return member.set_params(random_state=0) if "random_state" in member.get_params() else member


def sample(member, rng, rows=400, features=5, classes=None):
    """Features that are smooth or take a few values, and a noisy target: classes, or positive numbers."""
    X = rng.standard_normal((rows, features))
    X[:, ::2] = X[:, ::2].round() * 0.3
    signal = X @ rng.standard_normal(features) / np.sqrt(features) + 0.5 * rng.standard_normal(rows)
    if not is_classifier(member):
        return X, np.exp(signal / 2)
    return X, signal.argsort().argsort() * (classes or rng.choice([2, 2, 3, 5, 9])) // rows


@each(TREES)
@pytest.mark.parametrize("seed", range(6))
def test_trees_on_and_around_their_thresholds(family, seed):
    rng = np.random.default_rng([seed, len(family.__name__)])
    member = random_member(family, rng)
    X, y = sample(member, rng)
    if getattr(member, "objective", "") == "reg:absoluteerror" and member.num_parallel_tree != 1:
        needs(member, xgboost="3.1")
    takes_nan = get_tags(member).input_tags.allow_nan
    if takes_nan and seed % 2:
        X[rng.random(X.shape) < 0.1] = np.nan
    member.fit(X, y, sample_weight=rng.uniform(0.5, 2, len(y)) if seed % 3 else None)
    probes = np.vstack([rows_on_thresholds(member, rng, [np.nan] * takes_nan + [-0.0, 3e38, -3e38]), X])
    assert_agrees(member, probes)
    assert_agrees(member, np.asfortranarray(probes, np.float32))


@each(LINEAR)
@pytest.mark.parametrize("seed", range(3))
def test_linear_models_and_naive_bayes(family, seed):
    rng = np.random.default_rng([seed, len(family.__name__)])
    member = random_member(family, rng)
    X, y = sample(member, rng, features=[2, 6, 37][seed])
    y = np.c_[y, y**2] if family.__name__.startswith("MultiTask") else y
    X = np.abs(X) if family is MultinomialNB else X
    member.fit(X, y)
    assert_agrees(member, X)
    assert_agrees(member, np.asfortranarray(X * 30))
    assert_agrees(member, (X * 3).astype(int))


def test_gaussian_naive_bayes_far_from_the_origin():
    rng = np.random.default_rng(0)
    X, y = sample(GaussianNB(), rng, classes=3)
    X += 1e7
    assert_agrees(GaussianNB().fit(X, y), X)


def test_naive_bayes_with_a_class_that_cannot_occur():
    X, y = sample(GaussianNB(), np.random.default_rng(0), classes=3)
    with np.errstate(divide="ignore"):
        assert_agrees(GaussianNB(priors=[0.5, 0, 0.5]).fit(X, y), X, native=False)
        assert_agrees(MultinomialNB(class_prior=[0.5, 0, 0.5]).fit(abs(X), y), abs(X), native=False)


CLASSIFIERS = [family for family in TREES | LINEAR if is_classifier(family())]


@each(CLASSIFIERS)
@pytest.mark.parametrize(("features", "classes"), [(4, 70), (1500, 2)], ids=["many classes", "many features"])
def test_wide_models(family, features, classes):
    member = family()
    few = {
        "n_estimators": 2,
        "n_jobs": 1 if family is LGBMClassifier else None,
        "max_iter": 2,
        "random_state": 0,
        "verbose": -1 if family is LGBMClassifier else 0,
    }
    member.set_params(**{name: value for name, value in few.items() if name in member.get_params()})
    X, y = sample(member, np.random.default_rng(0), 300, features, classes)
    X = np.abs(X)
    left_to_blas = features > 1000 and family in LINEAR and family is not GaussianNB
    assert_agrees(member.fit(X, y), X, hands_back=float(left_to_blas))


@pytest.mark.parametrize(
    "member",
    [
        ensemble.ExtraTreesRegressor(150, max_depth=4, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=150, max_depth=4, subsample=0.3, random_state=0),
        tree.DecisionTreeRegressor(random_state=0),
    ],
    ids=repr,
)
def test_more_thresholds_on_a_feature_than_a_byte_counts(member):
    rng = np.random.default_rng(0)
    member.fit(rng.random((3000, 2)), rng.random(3000))
    assert_agrees(member, rows_on_thresholds(member, rng, rows=5000))


@pytest.mark.parametrize("features", [3, 20])
@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesClassifier])
def test_fully_grown_forests_with_and_without_missing_values(kind, features):
    rng = np.random.default_rng(features)
    X = rng.lognormal(0, 3, (3000, features))
    X[rng.random(X.shape) < 0.02] = np.nan
    member = kind(12, random_state=0).fit(X, rng.integers(3, size=3000))
    assert_agrees(member, rows_on_thresholds(member, rng))
    assert_agrees(member, rows_on_thresholds(member, rng, [np.nan]))


def test_float64_thresholds_that_are_one_float32():
    rng = np.random.default_rng(0)
    X = np.c_[1 + 1e-9 * rng.normal(size=3000), 1e60 * rng.normal(size=3000), rng.normal(size=3000)]
    y = np.sin(3e9 * (X[:, 0] - 1)) + np.sin(3e-60 * X[:, 1]) + X[:, 2]
    member = ensemble.HistGradientBoostingRegressor(max_iter=30).fit(X, y)
    assert_agrees(member, np.r_[X, rows_on_thresholds(member, rng)])


def test_a_tree_hundreds_of_levels_deep():
    X = np.arange(600.0)[:, None]
    member = tree.DecisionTreeClassifier().fit(X, np.arange(600) % 2)
    assert member.get_depth() > 300
    assert_agrees(member, X)


@each(TREES)
def test_trees_with_no_split(family):
    member = random_member(family, np.random.default_rng(0))
    X, y = sample(member, np.random.default_rng(0), 60, classes=3)
    assert_agrees(member.fit(np.ones_like(X), y), X)


@each([tree.DecisionTreeRegressor, ensemble.RandomForestRegressor, XGBRegressor, linear_model.Ridge])
def test_several_targets(family):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 4))
    member = random_member(family, rng)
    needs(member, xgboost="3.1")
    assert_agrees(member.fit(X, np.exp(X[:, :3])), X)


@each([family for family in CLASSIFIERS if not family.__name__.startswith("XGB")])
def test_labels_are_the_members_own(family):
    rng = np.random.default_rng(1)
    member = random_member(family, rng)
    X, y = sample(member, rng, classes=3)
    assert_agrees(member.fit(np.abs(X), np.array(["oak", "élan", "ash"])[y]), np.abs(X))


@each([ensemble.RandomForestClassifier, LGBMRegressor, XGBClassifier, linear_model.LogisticRegression])
@pytest.mark.parametrize("wrapper", ["frozen", "pipeline", "nested"])
def test_inside_wrappers(family, wrapper):
    rng = np.random.default_rng(2)
    member = random_member(family, rng)
    X, y = sample(member, rng)
    if wrapper != "frozen":
        X[::7, 1] = np.nan
        member = make_pipeline(SimpleImputer(), PolynomialFeatures(), "passthrough", StandardScaler(), member)
    member.fit(X, y)
    wrapped = {
        "frozen": FrozenEstimator(member),
        "pipeline": member,
        "nested": FrozenEstimator(make_pipeline(member)),
    }
    assert_agrees(wrapped[wrapper], X, tolerance=1e-6 if family is XGBClassifier else 1e-9)


def mixed_columns(X):
    return {"a": X[:, 0].astype("f4"), "b": X[:, 1], "c": (X[:, 2] * 10).astype(int), "d": X[:, 3] > 0.5}


@each(CLASSIFIERS)
@pytest.mark.parametrize("form", ["pandas", "nullable", "polars", "sparse"])
def test_frames_and_sparse_matrices(family, form):
    rng = np.random.default_rng(3)
    member = random_member(family, rng)
    X, y = sample(member, rng)
    X = np.abs(X)
    if form == "sparse" and (family is LinearDiscriminantAnalysis or not get_tags(member).input_tags.sparse):
        form = "pandas"
    X = {
        "pandas": pd.DataFrame(mixed_columns(X)),
        "nullable": pd.DataFrame(mixed_columns(X)).convert_dtypes(),
        "polars": pl.DataFrame(mixed_columns(X)),
        "sparse": sparse.csr_matrix(X),
    }[form]
    assert_agrees(member.fit(X, y), X, hands_back=float(form == "sparse" and family is GaussianNB))


CATEGORICAL = [
    ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3, max_leaf_nodes=60),
    LGBMClassifier(
        n_estimators=8, min_child_samples=3, min_data_per_group=3, cat_smooth=1, verbose=-1, n_jobs=1
    ),
    LGBMRegressor(
        n_estimators=8, min_child_samples=3, min_data_per_group=3, num_leaves=60, verbose=-1, n_jobs=1
    ),
    XGBClassifier(n_estimators=8, max_depth=4, enable_categorical=True),
    XGBRegressor(n_estimators=8, max_depth=8, enable_categorical=True),
]


@pytest.mark.parametrize("member", CATEGORICAL, ids=lambda member: type(member).__name__)
@pytest.mark.parametrize("levels", [3, 40, 200])
@pytest.mark.parametrize("form", ["array", "pandas", "polars"])
def test_categories(member, levels, form):
    if form != "array":
        needs(member, xgboost="3.1")
    member, rng = clone(member), np.random.default_rng(levels)
    codes, numbers = rng.integers(levels, size=(2, 900)), rng.standard_normal(900)
    signal = rng.standard_normal(levels)[codes].sum(axis=0) + numbers
    y = np.digitize(signal, [-1, 1]) if is_classifier(member) else signal
    missing, fit_params = rng.random(codes.shape) < 0.1 * (levels != 40), {}
    names = np.where(missing, None, np.char.add("level ", codes.astype(str))).tolist()
    library = type(member).__module__.partition(".")[0]
    if form == "array":
        X = np.column_stack([numbers, *np.where(missing, np.nan, codes)])
        if library == "lightgbm":
            fit_params = {"categorical_feature": [1, 2]}
        elif library == "xgboost":
            member.set_params(feature_types=["q", "c", "c"])
        else:
            member.set_params(categorical_features=[1, 2])
    elif form == "pandas":
        X = pd.DataFrame(
            {"x": numbers, "first": pd.Categorical(names[0]), "second": pd.Categorical(names[1])}
        )
    else:
        kind = pl.Enum([f"level {code}" for code in range(levels)])
        X = pl.DataFrame([numbers, *names], {"x": pl.Float64, "first": kind, "second": kind}, orient="col")
        if library == "lightgbm":
            # LightGBM 4.7 aborts the process when it is fitted on polars' categorical types.
            X, fit_params = X.with_columns(pl.all().to_physical()), {"categorical_feature": [1, 2]}
    # scikit-learn takes polars' null for a category.
    native = not (form == "polars" and library == "sklearn" and missing.any())
    assert_agrees(member.fit(X, y, **fit_params), X, native=native)
