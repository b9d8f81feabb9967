"""Random ensembles of awkward parts, beside their members' own outputs combined plainly."""

import copy
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble as forests
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from fastvote import VotingClassifier, VotingRegressor, diagnose
from fastvote._members.wrappers import parts

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = 5
# The calls that each stateful or random step has had, by its name. The reference starts from the same counts.
CALLS = {}


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.array(X, float)


class Step(TransformerMixin, BaseEstimator):
    def __init__(self, kind, name):
        self.kind, self.name = kind, name

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        if self.kind == "in place":
            if sparse.issparse(X):
                X.data *= 2
            elif isinstance(X, pd.DataFrame):
                X.iloc[:, 0] *= 2
            elif isinstance(X, np.ndarray) and X.flags.writeable:
                X[:, 0] *= 2
            else:
                return dense(X) * np.r_[2, np.ones(FEATURES - 1)]
            return X
        X = dense(X)
        if self.kind == "across rows":
            return abs(X - X.mean(axis=0))
        call = CALLS[self.name] = CALLS.get(self.name, 0) + 1
        if self.kind == "stateful":
            return X + call % 3
        return X + np.random.default_rng([self.name, call]).random(X.shape)


class Lagging(BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def signal(self, X):
        return np.roll(dense(X)[:, 0], 1)


class LaggingRegressor(RegressorMixin, Lagging):
    def predict(self, X):
        return self.signal(X)


class LaggingClassifier(ClassifierMixin, Lagging):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        scores = 1 + (self.signal(X)[:, None] * np.arange(1, len(self.classes_) + 1)) % 1
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmin(axis=1)]


FEW = {"n_estimators": 6, "random_state": 0}
MODELS = {
    True: [
        LogisticRegression(),
        MultinomialNB(),
        DecisionTreeClassifier(max_depth=5, random_state=0),
        forests.RandomForestClassifier(40, random_state=0),
        forests.GradientBoostingClassifier(**FEW),
        LGBMClassifier(verbose=-1, n_jobs=1, **FEW),
        XGBClassifier(n_jobs=1, **FEW),
        KNeighborsClassifier(4),
        KNeighborsClassifier(algorithm="brute"),
        SVC(probability=True, random_state=0),
        SGDClassifier("modified_huber", random_state=0),
        LaggingClassifier(),
    ],
    False: [
        Ridge(),
        DecisionTreeRegressor(max_depth=5, random_state=0),
        forests.ExtraTreesRegressor(**FEW),
        LGBMRegressor(verbose=-1, n_jobs=1, **FEW),
        XGBRegressor(n_jobs=1, **FEW),
        KNeighborsRegressor(),
        SVR(),
        LaggingRegressor(),
    ],
}
RULES = {
    True: ["average", "majority"] * 2 + ["product", "median", "max", "min"],
    False: ["average", "median", "max", "min"],
}
FORMS = {
    "array": np.array,
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X.copy(), np.arange(len(X))[::-1]).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X, [f"x{n}" for n in range(FEATURES)]),
    "sparse": sparse.csr_matrix,
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_member(rng, classifies, classes, resamples, depth=0):
    member, roll = clone(pick(rng, MODELS[classifies])), rng.random()
    if depth < 2 and roll < 0.12:
        inner = [random_member(rng, classifies, classes, resamples, depth + 1) for _ in range(2)]
        kind = VotingClassifier if classifies else VotingRegressor
        return kind(inner, pick(rng, ["average", "max"]), weights=[1, 2])
    if roll < 0.2:
        member = GridSearchCV(member, {}, cv=2)
    elif roll < 0.3 and classes == 2:
        member = FixedThresholdClassifier(member, threshold=0.4)
    awkward = ["in place", "across rows", "stateful", "random"]
    steps = [
        pick(
            rng,
            [MaxAbsScaler(), Normalizer()] * 2 + [Step(kind, int(rng.integers(2**31))) for kind in awkward],
        )
        for _ in range(pick(rng, [0, 0, 1, 1, 2]))
    ]
    if classifies and rng.random() < 0.1 and resamples:
        return make_resampling_pipeline(*steps, RandomUnderSampler(random_state=0), member)
    return make_pipeline(*steps, member) if steps else member


def own_output(member, method, X):
    """A nested ensemble is taken apart too, so that the reference owes nothing to fastvote."""
    member = member.estimator if isinstance(member, FrozenEstimator) else member
    if not isinstance(member, (VotingClassifier, VotingRegressor)):
        return np.asarray(getattr(member, method)(copy.deepcopy(X)))
    classifies = hasattr(member, "classes_")
    outputs = np.array(
        [own_output(each, "predict_proba" if classifies else method, X) for each in member.estimators_], float
    )
    scores = combined(outputs, member.combination_rule, np.array(member.weights), classifies)
    return member.classes_[scores.argmax(axis=1)] if classifies and method == "predict" else scores


def combined(outputs, rule, weights, classifies):
    repeated = np.repeat(outputs, weights, axis=0)
    if rule == "product":
        # The limit as zeros are approached: the classes with the fewest survive.
        zeros = (repeated == 0).sum(axis=0)
        logs = np.where(
            zeros == zeros.min(axis=1, keepdims=True), np.log(repeated + (repeated == 0)).sum(axis=0), -np.inf
        )
        scores = np.exp(logs - logs.max(axis=1, keepdims=True))
    else:
        scores = {"median": np.median, "max": np.max, "min": np.min}.get(rule, np.mean)(repeated, axis=0)
    if not classifies:
        return scores
    scores = np.where(scores.any(axis=1, keepdims=True), scores, repeated.mean(axis=0))
    return scores / scores.sum(axis=1, keepdims=True)


def edit(rng, ensemble, X, y):
    """Changes the ensemble or a member, and returns the ensemble to go on with."""
    roll = rng.integers(6)
    if roll == 0:
        ensemble.weights[rng.integers(len(ensemble.weights))] += 1
    elif roll == 1:
        ensemble.set_params(combination_rule=pick(rng, RULES[hasattr(ensemble, "classes_")]))
    elif roll == 2:
        member = pick(rng, ensemble.estimators_)
        (member.estimator if isinstance(member, FrozenEstimator) else member).fit(
            copy.deepcopy(X), rng.permutation(y)
        )
    elif roll == 3:
        return pickle.loads(pickle.dumps(ensemble))
    elif roll == 4:
        return copy.copy(ensemble)
    return ensemble


def counts_calls(ensemble):
    steps = [part for part in parts(copy.deepcopy(ensemble).estimators_) if isinstance(part, Step)]
    return any(step.kind in ("stateful", "random") for step in steps)


def compare(rng, ensemble, X, chunks=None):
    classifies, rule = hasattr(ensemble, "classes_"), ensemble.combination_rule
    # From a copy, so that looking at the members does not make them shared.
    members, weights = copy.deepcopy(ensemble).estimators_, np.array(ensemble.weights)
    start, pieces = dict(CALLS), chunks or [X]

    def from_start(function, *arguments, **options):
        CALLS.clear()
        CALLS.update(start)
        return function(*arguments, **options)

    def each(method):
        return from_start(
            lambda: np.array(
                [np.concatenate([own_output(m, method, part) for part in pieces]) for m in members]
            )
        )

    def ours(method, **options):
        if chunks is None:
            return from_start(getattr(ensemble, method), X, **options)
        result = getattr(ensemble, method)(X, **options)
        return [np.asarray(own.compute()) for own in result] if options else np.asarray(result.compute())

    close = {"rtol": 2e-5, "atol": 2e-5}
    if not classifies:
        outputs = each("predict").astype(float)
        values, spread = ours("predict", return_std=True)
        assert_allclose(values, combined(outputs, rule, weights, False), **close)
        assert_allclose(spread, np.repeat(outputs, weights, axis=0).std(axis=0), **close)
        assert_allclose(ours("predict"), values, **close)
        assert_allclose(ours("transform"), outputs[weights > 0].T, **close)
        return
    classes, outputs = ensemble.classes_, each("predict_proba").astype(float)
    votes = each("predict")[:, :, None] == classes if rule == "majority" else None
    expected = combined(outputs if votes is None else votes * 1.0, rule, weights, True)
    # A nested ensemble's own label may turn on rounding, so a few votes in a thousand may differ.
    assert np.isclose(ours("predict_proba"), expected, **close).all(axis=1).mean() >= 1 - 0.003 * (
        votes is not None
    )
    shown = np.hstack(outputs[weights > 0]) if votes is None else votes[weights > 0].argmax(axis=2).T
    assert np.isclose(ours("transform"), shown, **close).mean() >= 1 - 0.003 * (votes is not None)
    scores = expected
    if ensemble.tie_break == "average":
        scores = np.where(
            expected > expected.max(axis=1, keepdims=True) - 1e-12,
            2 + combined(outputs, "average", weights, True),
            expected,
        )
    clear = (np.diff(np.sort(scores), axis=1)[:, -1] > 1e-4) | (
        rule == "majority" and ensemble.tie_break == "first"
    )
    clear &= (np.diff(np.sort(expected), axis=1)[:, -1] > 1e-4) | (rule == "majority")
    labels = ours("predict")
    assert np.mean(
        (labels != classes[(scores - 1e-12 * np.arange(len(classes))).argmax(axis=1)]) & clear
    ) <= 0.003 * (votes is not None)
    # It asks for labels and probabilities, which moves on a step that counts its calls.
    if chunks is None and not counts_calls(ensemble) and rng.random() < 0.3:
        assert (from_start(diagnose, ensemble, X).rows["prediction"] == labels)[clear].all()


@pytest.mark.parametrize(
    "seed", [*range(25), *(pytest.param(n, marks=pytest.mark.soak) for n in range(25, 1500))]
)
def test_every_call_gives_the_members_own_outputs_combined(seed):
    rng = np.random.default_rng(seed)
    classifies, classes, form = rng.random() < 0.7, pick(rng, [2, 3]), pick(rng, list(FORMS))
    rows = (3 * rng.random((6200, FEATURES)) * (rng.random((6200, FEATURES)) < 0.8)).round(pick(rng, [0, 6]))
    signal = rows @ rng.normal(size=FEATURES) + rng.normal(size=len(rows))
    y = (signal.argsort().argsort() * classes // len(rows) if classifies else signal)[:200]
    X = FORMS[form](rows[:200])
    # imbalanced-learn does not take polars.
    members = [
        random_member(rng, classifies, classes * classifies, form != "polars")
        for _ in range(rng.integers(1, 6))
    ]
    kind, options = VotingClassifier if classifies else VotingRegressor, {"native": bool(rng.random() < 0.9)}
    options |= {
        "weights": [1, *rng.integers(0, 4, len(members) - 1).tolist()],
        "combination_rule": pick(rng, RULES[classifies]),
    }
    options |= {"tie_break": pick(rng, ["first", "average"])} if classifies else {}
    ensemble = kind(members, **options).fit(X, y)
    if rng.random() < 0.4:
        ensemble = kind.from_fitted(ensemble.estimators_, **options)
    if classifies and counts_calls(ensemble):
        # A tie-break asks for probabilities after labels, which moves such a step on.
        ensemble.set_params(tie_break="first")
    for size in rng.permutation([1, 40, 6000]):
        compare(rng, ensemble, FORMS[form](rows[-size:]))
        ensemble = edit(rng, ensemble, X, y)
    if form in ("array", "pandas") and not counts_calls(ensemble):
        pieces = [FORMS[form](rows[start : start + 300]) for start in (200, 500)]
        lazy = (
            da.concatenate([da.from_array(piece) for piece in pieces])
            if form == "array"
            else dd.from_map(lambda at: pieces[at], [0, 1], meta=pieces[0][:0])
        )
        compare(rng, ensemble, lazy, pieces)
