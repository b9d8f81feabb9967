"""The weight search, the CV estimator and `diagnose`, beside what people would run without them."""

from functools import partial

import numpy as np
import pytest
from harness import Rival, own_code, scaled
from scipy.special import softmax
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, diagnose, select_weights
from fastvote._select.blend import fit_blend
from fastvote._select.scoring import Metric

ROUNDS = 50
# For each score: the classes, and scikit-learn's metric.
SCORES = {
    "neg_log_loss": (10, lambda y, p: -metrics.log_loss(y, p)),
    "accuracy": (10, lambda y, p: metrics.accuracy_score(y, p.argmax(axis=1))),
    "roc_auc": (2, lambda y, p: metrics.roc_auc_score(y, p[:, 1])),
}


def out_of_fold(members, rows, classes):
    """Members of unequal skill, whose mistakes are partly shared."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    shared = 1.5 * np.eye(classes)[y] + rng.normal(size=(rows, classes))
    noises = rng.uniform(0.5, 2, members)
    return np.stack([softmax(shared + rng.normal(0, noise, shared.shape), axis=1) for noise in noises]), y


def numpy_search(outputs, y, scoring):
    """The greedy loop on only the numbers that the score reads, with no validation and no care for ties."""
    outputs, score = {
        "neg_log_loss": lambda: (outputs[:, np.arange(len(y)), y].copy(), lambda p: np.log(p).mean()),
        "accuracy": lambda: (outputs, lambda p: np.count_nonzero(p.argmax(axis=1) == y)),
        "roc_auc": lambda: (outputs[..., 1].copy(), lambda p: np.flatnonzero(y[p.argsort()]).sum()),
    }[scoring]()
    total, added, path = np.zeros(outputs.shape[1:]), [], []
    for count in range(1, ROUNDS + 1):
        scores = [score(total + member) for member in outputs]
        added.append(np.argmax(scores))
        path.append(max(scores) - np.log(count) * (scoring == "neg_log_loss"))
        total += outputs[added[-1]]
    kept = added[: np.argmax(path) + 1]
    return np.bincount(kept, minlength=len(outputs)) / len(kept)


@pytest.mark.parametrize("scoring", SCORES)
def test_weight_search(race, limit, scoring):
    classes, metric = SCORES[scoring]
    outputs, y = out_of_fold(scaled(50, least=4), scaled(100_000, least=200), classes)
    name, weights = "NumPy loop", {}
    race(
        "select_weights",
        f"{scoring}, {'x'.join(map(str, outputs.shape))}",
        lambda: weights.update(ours=select_weights(outputs, y, scoring=scoring, n_rounds=ROUNDS)),
        {name: Rival(lambda: weights.update(theirs=numpy_search(outputs, y, scoring)), 1, tolerance=None)},
        tolerance=None,
    )
    scores = {whose: metric(y, np.tensordot(found, outputs, 1)) for whose, found in weights.items()}
    shortfall = round(scores["theirs"] - scores["ours"], 9)
    limit(f"select_weights, {scoring}: {name}'s score less ours", shortfall, most=0, unit="")


def test_joint_fit(race):
    outputs, y = out_of_fold(scaled(50, least=4), scaled(100_000, least=200), 10)
    race(
        "weights, floor and temperature",
        "x".join(map(str, outputs.shape)),
        lambda: fit_blend(outputs, Metric("neg_log_loss", y, np.arange(10)), len(y)),
        {"select_weights": Rival(partial(select_weights, outputs, y), 1 / 3, tolerance=None)},
        tolerance=None,
    )


def test_cv_estimator(race):
    X, y = make_classification(scaled(5000, least=200), 30, n_informative=15, n_classes=5, random_state=0)
    members = [
        ("linear", LogisticRegression(max_iter=1000)),
        ("forest", ensemble.RandomForestClassifier(scaled(30, least=2), random_state=0)),
        ("bayes", GaussianNB()),
    ]
    grid = {"weights": np.random.default_rng(0).dirichlet(np.ones(3), 30).tolist()}
    search = GridSearchCV(ensemble.VotingClassifier(members, voting="soft"), grid, scoring="neg_log_loss")

    def by_hand():
        outputs = [cross_val_predict(member, X, y, method="predict_proba") for _, member in members]
        best = min(grid["weights"], key=lambda weights: metrics.log_loss(y, np.average(outputs, 0, weights)))
        return best, [clone(member).fit(X, y) for _, member in members]

    race(
        "VotingClassifierCV.fit",
        f"3 members, {len(X):,} rows",
        partial(VotingClassifierCV(members).fit, X, y),
        {
            "cross_val_predict, 30 weightings": Rival(by_hand, tolerance=None),
            "GridSearchCV, 30 weightings": Rival(partial(search.fit, X, y), tolerance=None),
        },
        tolerance=None,
    )


WORKLOADS = {
    "default": lambda: [GaussianNB(), DecisionTreeClassifier()],
    "classic": lambda: [LogisticRegression(), ensemble.RandomForestClassifier(), GaussianNB()],
    "opaque": lambda: [LogisticRegression(), GaussianNB(), KNeighborsClassifier()],
    "30 trees": lambda: [DecisionTreeClassifier(max_depth=12, max_features=10) for _ in range(30)],
    "regression": lambda: [
        ensemble.GradientBoostingRegressor(),
        ensemble.RandomForestRegressor(50),
        LinearRegression(),
    ],
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_diagnosis(race, workload):
    n_fit, n_rows = scaled(5000, least=200), scaled(40_000 if workload == "opaque" else 200_000)
    if workload == "regression":
        kind, method = VotingRegressor, "predict"
        X, y = make_regression(n_fit + n_rows, 30, n_informative=15, noise=10, random_state=0)
    else:
        kind, method = VotingClassifier, "predict_proba"
        X, y = make_classification(n_fit + n_rows, 30, n_informative=15, n_classes=5, random_state=0)
    model = kind(WORKLOADS[workload](), random_state=0).fit(X[:n_fit], y[:n_fit])
    X, y = X[n_fit:], y[n_fit:]

    def every_member(rows):
        return np.column_stack([getattr(member, method)(rows) for member in model.estimators_])

    rivals = own_code(every_member, X, 1 / 1.5, "every member's own code")
    race("diagnose", workload, partial(diagnose, model, X, y), rivals, tolerance=None)
