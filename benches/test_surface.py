"""Every public prediction call, through each kind of input, on shapes that were not tuned for."""

from functools import cache, partial

import numpy as np
import numpy_rules
import pandas as pd
import polars as pl
import pytest
from harness import Rival, own_code, scaled
from scipy import sparse, stats
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from workloads import named

import fastvote
from fastvote import combine_labels, combine_proba, combine_values

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RULES = list(numpy_rules.RULES)
FIT_ROWS = 2000
WORDS = np.array(["ash", "beech", "cedar", "elm", "hornbeam", "oak", "érable"])
both_sizes = pytest.mark.parametrize("rows", [10, 100_000], ids=["small", "large"])

FOREST = ensemble.RandomForestClassifier(20, max_depth=9, random_state=0)
MIXED = [LogisticRegression(), FOREST, DecisionTreeClassifier(random_state=0)]
REGRESSORS = [
    Ridge(),
    ensemble.RandomForestRegressor(20, max_depth=9, random_state=0),
    DecisionTreeRegressor(random_state=0),
]
OPAQUE = [
    QuadraticDiscriminantAnalysis(),
    MLPClassifier(max_iter=5, random_state=0),
    SGDClassifier("modified_huber", random_state=0),
]


def columns(X):
    return [f"x{index}" for index in range(X.shape[1])]


FORMS = {
    "C order": np.ascontiguousarray,
    "F order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32, F order": lambda X: np.asfortranarray(X, np.float32),
    "integers": lambda X: (X * 10).astype(np.int64),
    "lists": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=columns(X)),
    "pandas, mixed types": lambda X: pd.DataFrame(X, columns=columns(X)).astype({"x0": int, "x1": "f4"}),
    "polars": lambda X: pl.DataFrame(X, schema=columns(X), orient="row"),
    "CSR": lambda X: sparse.csr_matrix(X * (X > 1)),
    "CSC": lambda X: sparse.csc_matrix(X * (X > 1)),
}


@cache
def table(rows, features=17, classes=7):
    """Rows to fit on, their labels, and rows to predict."""
    X, y = make_classification(
        FIT_ROWS + scaled(rows), features, n_informative=12, n_redundant=0, n_classes=classes, random_state=0
    )
    return X[:FIT_ROWS], y[:FIT_ROWS], X[FIT_ROWS:]


@cache
def regression_table(rows, targets=1):
    X, y = make_regression(FIT_ROWS + scaled(rows), 17, n_targets=targets, noise=10, random_state=0)
    return X[:FIT_ROWS], y[:FIT_ROWS], X[FIT_ROWS:]


def beside_sklearn(race, group, case, theirs, method, *args, tolerance=1e-9):
    ours = getattr(fastvote, type(theirs).__name__).from_sklearn(theirs)
    rivals = {"scikit-learn": Rival(partial(getattr(theirs, method), *args), 1)}
    if method.startswith("predict"):
        rivals = own_code(getattr(theirs, method), *args, 1)
    case = f"{case}, {np.shape(args[0])[0]:,} rows"
    race(group, case, partial(getattr(ours, method), *args), rivals, tolerance=tolerance)


def beside_numpy(race, group, case, ours, theirs, tolerance=1e-9):
    race(group, case, ours, {"NumPy": Rival(theirs, 1)}, tolerance=tolerance)


def voting(members, X, y, voting="soft", **params):
    return ensemble.VotingClassifier(named(members), voting=voting, **params).fit(X, y)


def stacked(members, method, X):
    return np.array([getattr(member, method)(X) for member in members])


@both_sizes
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", ["classifier", "regressor"])
def test_input_forms(race, task, form, rows):
    convert = FORMS[form]
    if task == "classifier":
        X_fit, y, X = table(rows)
        theirs, method = voting(MIXED, convert(X_fit), y), "predict_proba"
    else:
        X_fit, y, X = regression_table(rows)
        theirs, method = ensemble.VotingRegressor(named(REGRESSORS)).fit(convert(X_fit), y), "predict"
    tolerance = 1e-4 if "float32" in form else 1e-9
    beside_sklearn(race, f"{task}'s input", form, theirs, method, convert(X), tolerance=tolerance)


@both_sizes
@pytest.mark.parametrize("labels", ["integers", "strings"])
@pytest.mark.parametrize(
    ("vote", "method"), [(v, m) for v in ("soft", "hard") for m in ("predict", "transform", "score")]
)
def test_classifier_calls(race, vote, method, labels, rows):
    X_fit, y, X = table(rows)
    y = WORDS[y] if labels == "strings" else y
    theirs = voting(MIXED, X_fit, y, vote, weights=[2, 1, 1.5])
    args = (X, np.resize(y, len(X))) if method == "score" else (X,)
    beside_sklearn(race, "classifier's calls", f"{vote} {method}, {labels}", theirs, method, *args)


@both_sizes
@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "majority"])
def test_weighted_rules(race, rule, rows):
    X_fit, y, X = table(rows)
    # No member gives exact zeros, which NumPy's rules do not handle.
    members = voting(
        [LogisticRegression(), GaussianNB(), ensemble.HistGradientBoostingClassifier(max_iter=10)], X_fit, y
    )
    members, weights = members.estimators_, [0.9, 1.3, 1.1]
    ours = fastvote.VotingClassifier.from_fitted(members, rule, weights=weights)
    beside_numpy(
        race,
        "weighted rules",
        f"{rule}, {len(X):,} rows",
        partial(ours.predict_proba, X),
        lambda: numpy_rules.proba(stacked(members, "predict_proba", X), rule, weights),
    )


@both_sizes
@pytest.mark.parametrize("targets", [1, 4])
@pytest.mark.parametrize("call", ["predict", "median", "return_std", "transform"])
def test_regressor_calls(race, call, targets, rows):
    X_fit, y, X = regression_table(rows, targets)
    members = [clone(member).fit(X_fit, y) for member in REGRESSORS]
    fitted = fastvote.VotingRegressor.from_fitted(members, "median" if call == "median" else "average")
    ours, finish = {
        "predict": (fitted.predict, lambda outputs: outputs.mean(axis=0)),
        "median": (fitted.predict, lambda outputs: numpy_rules.values(outputs, "median")),
        "return_std": (
            partial(fitted.predict, return_std=True),
            lambda outputs: (outputs.mean(0), outputs.std(0)),
        ),
        "transform": (fitted.transform, np.column_stack),
    }[call]
    case = f"{call}, {targets} targets, {len(X):,} rows"
    beside_numpy(
        race, "regressor's calls", case, partial(ours, X), lambda: finish(stacked(members, "predict", X))
    )


@both_sizes
def test_multilabel(race, rows):
    X_fit, y, X = table(rows)
    members = [clone(member).fit(X_fit, np.column_stack([y % 2, y > 2, y == 4])) for member in MIXED[1:]]
    ours = partial(fastvote.VotingClassifier.from_fitted(members).predict_proba, X)
    theirs = lambda: list(stacked(members, "predict_proba", X).mean(axis=0))  # noqa: E731
    beside_numpy(race, "multilabel", f"{len(X):,} rows", ours, theirs)


SHARED = [StandardScaler(), PCA(10, random_state=0), PolynomialFeatures()]
# Members, features, classes, and rows in the large batch.
ENSEMBLES = {
    "opaque members": (OPAQUE, 17, 7, 100_000),
    "opaque and native": ([OPAQUE[1], FOREST, GaussianNB()], 17, 7, 100_000),
    "shared preprocessing": ([make_pipeline(*SHARED, member) for member in MIXED], 17, 7, 100_000),
    "two classes": (MIXED, 17, 2, 100_000),
    "200 classes": ([*MIXED, GaussianNB()], 17, 200, 10_000),
    "2,000 features": ([LogisticRegression(max_iter=10), FOREST, GaussianNB()], 2000, 3, 5000),
    "wide and linear": (
        [LogisticRegression(max_iter=10), LogisticRegression(C=0.1, max_iter=10)],
        1000,
        100,
        10_000,
    ),
    "60 members": (
        [DecisionTreeClassifier(max_depth=5, max_features=3, random_state=n) for n in range(60)],
        17,
        3,
        100_000,
    ),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_other_ensembles(race, name):
    members, features, classes, rows = ENSEMBLES[name]
    X_fit, y, X = table(rows, features, classes)
    theirs = voting(members, X_fit, y)
    for batch in (X, X[:10]):
        beside_sklearn(race, "other ensembles", name, theirs, "predict_proba", batch)


def test_sparse_text(race):
    rng = np.random.default_rng(0)
    rows = FIT_ROWS + scaled(50_000)
    X = sparse.csr_matrix(
        (np.ones(rows * 40), (np.arange(rows).repeat(40), rng.integers(50_000, size=rows * 40)))
    )
    members = [MultinomialNB(), LogisticRegression(max_iter=10), FOREST]
    theirs = voting(members, X[:FIT_ROWS], rng.integers(5, size=FIT_ROWS))
    beside_sklearn(race, "other ensembles", "50,000 sparse features", theirs, "predict_proba", X[FIT_ROWS:])


ARRAY_FORMS = {
    "C order": np.ascontiguousarray,
    "float32": lambda tensor: tensor.astype(np.float32),
    "F order": np.asfortranarray,
    "strided rows": lambda tensor: tensor.repeat(2, axis=1)[:, ::2],
    "pandas": lambda tensor: [pd.DataFrame(member) for member in tensor],
    "polars": lambda tensor: [pl.DataFrame(member, orient="row") for member in tensor],
}


@both_sizes
@pytest.mark.parametrize("form", ARRAY_FORMS)
@pytest.mark.parametrize("rule", ["average", "median"])
def test_array_forms(race, rule, form, rows):
    given = ARRAY_FORMS[form](np.random.default_rng(0).random((6, scaled(rows), 7)))
    case = f"{rule}, {form}, {scaled(rows):,} rows"
    theirs = lambda: numpy_rules.proba(np.asarray(given), rule)  # noqa: E731
    beside_numpy(race, "combine_proba's input", case, partial(combine_proba, given, rule), theirs, 1e-6)


@both_sizes
@pytest.mark.parametrize("call", ["average", "median", "max", "min"])
@pytest.mark.parametrize("omit", [False, True], ids=["complete", "omit"])
def test_values(race, omit, call, rows):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((8, scaled(rows), 3))
    theirs = partial(numpy_rules.values, values, call)
    if omit:
        values[rng.random(values.shape[:2]) < 0.05] = np.nan
        theirs = partial(getattr(np, "nan" + call.replace("average", "mean")), values, axis=0)
    ours = partial(combine_values, values, call, nan_policy="omit" if omit else "raise")
    beside_numpy(race, "combine_values" + ", omit" * omit, f"{call} {values.shape}", ours, theirs)


@both_sizes
def test_probabilities_with_abstentions(race, rows):
    rng = np.random.default_rng(0)
    tensor = rng.dirichlet(np.ones(7), (6, scaled(rows)))
    tensor[rng.random(tensor.shape[:2]) < 0.05] = np.nan
    ours = partial(combine_proba, tensor, nan_policy="omit")
    beside_numpy(
        race, "combine_proba, omit", f"average {tensor.shape}", ours, partial(np.nanmean, tensor, axis=0)
    )


LABELS = {
    "strings": WORDS,
    "objects": WORDS.astype(object),
    "booleans": np.array([False, True]),
    "int8": np.arange(7, dtype=np.int8),
    "floats": np.arange(7) / 2,
    "huge integers": np.arange(30) * 10**15,
}


@both_sizes
@pytest.mark.parametrize("kind", LABELS)
def test_label_types(race, kind, rows):
    votes = np.random.default_rng(0).choice(LABELS[kind], (6, scaled(rows)))

    def theirs():
        distinct, codes = np.unique(votes, return_inverse=True)
        return distinct[numpy_rules.labels(codes.reshape(votes.shape), len(distinct))]

    beside_numpy(race, "label types", f"{kind} {votes.shape}", partial(combine_labels, votes), theirs)


@both_sizes
def test_ensemble_error(race, rows):
    errors = np.linspace(0, 1, scaled(rows))
    rivals = {"SciPy": Rival(partial(stats.binom.sf, 50, 101, errors))}
    race("ensemble_error", f"{len(errors):,} rates", partial(fastvote.ensemble_error, 101, errors), rivals)
