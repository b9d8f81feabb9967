"""The joint fit of weights, floor and temperature, against the same objective written in NumPy."""

import numpy as np
import pandas as pd
import pytest
from instruction_sets import each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import load_iris, load_wine, make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressorCV, select_weights
from fastvote import _fastvote_core as core
from fastvote._select import blend
from fastvote._select.scoring import Metric

X, y = make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)
MEMBERS = [
    ("lr", LogisticRegression(max_iter=5000)),
    ("nb", GaussianNB()),
    ("knn", KNeighborsClassifier(3)),
    ("tree", DecisionTreeClassifier(random_state=0)),
    ("guess", DummyClassifier()),
]


def tempered(probabilities, smoothing, temperature):
    powers = (probabilities + smoothing) ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def loss(outputs, truth, weights, smoothing, temperature, row_weights=1):
    mean = np.tensordot(weights, outputs, 1)
    chances = tempered(mean / mean.sum(axis=1, keepdims=True), smoothing, temperature)
    return -(row_weights * np.log(chances[np.arange(len(truth)), truth])).sum()


def plain_fit(outputs, truth):
    """With numerical gradients and another optimiser."""

    def solve(own):
        def objective(x):
            weights = softmax(np.r_[0, x[1:]])
            return (
                loss(own, truth, weights, 3 / len(truth), np.exp(x[0]))
                - 2 * np.log(weights).mean()
                + 4 * x[0] ** 2
            )

        x = minimize(objective, np.zeros(len(own)), method="BFGS", jac="3-point").x
        return softmax(np.r_[0, x[1:]]), np.exp(x[0])

    kept, weights = solve(outputs)[0] >= 0.25 / len(outputs), np.zeros(len(outputs))
    weights[kept], temperature = solve(outputs[kept])
    return weights, temperature


def made_up(rng, members, rows, classes):
    truth = rng.integers(classes, size=rows)
    shared = np.eye(classes)[truth] + rng.normal(size=(rows, classes))
    return np.array(
        [softmax(shared + rng.normal(0, 0.5 + at, shared.shape), axis=1) for at in range(members)]
    ), truth


@pytest.mark.parametrize("seed", range(12))
def test_the_objective_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    outputs, truth = made_up(rng, rng.integers(1, 6), rng.choice([1, 37, 3000]), rng.choice([2, 3, 19]))
    outputs = (np.where(outputs < 0.05, 0, outputs) + 1e-30).astype(rng.choice(["f4", "f8"]))
    x, row_weights = np.r_[rng.uniform(0.3, 3), rng.dirichlet(np.ones(len(outputs)))], rng.random(len(truth))

    def own(x):
        return loss(outputs.astype(float), truth, x[1:], 0.01, 1 / x[0], row_weights)

    expected = [own(x), *((own(x + step) - own(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x)))]
    found = [
        core.blend_loss(list(outputs), x[1:].copy(), (0.01, 1 / x[0]), truth * 1.0, row_weights, jobs)
        for _ in each_instruction_set()
        for jobs in (1, 2)
    ]
    assert_allclose(found[0], expected, rtol=1e-5, atol=1e-5)
    assert all(each == found[0] for each in found)


def test_the_default_is_the_joint_fit_under_the_average():
    model = VotingClassifierCV([*MEMBERS[:4], DummyClassifier(strategy="constant", constant=0)]).fit(X, y)
    outputs = np.array(list(model.oof_predictions_.values()))
    weights, temperature = plain_fit(outputs, y)
    assert (model.combination_rule_, model.smoothing_) == ("average", 3 / 300)
    assert_allclose([*model.weights_, model.temperature_], [*weights, temperature], atol=1e-3)
    assert_array_equal(model.weights_ == 0, weights == 0)
    assert 0 < np.count_nonzero(weights) < 5
    assert model.best_score_ == pytest.approx(
        -loss(outputs, y, model.weights_, 0.01, model.temperature_) / 300
    )
    assert_array_equal(model.selection_path_.weights, select_weights(outputs, y))
    mean = np.tensordot(
        model.weights_[model.weights_ > 0], [each.predict_proba(X) for each in model.estimators_], 1
    )
    assert_allclose(model.predict_proba(X), tempered(mean, 0.01, model.temperature_), atol=1e-9)


def test_steps_on_a_sample_reach_the_same_minimum_in_few_passes(monkeypatch):
    outputs, truth = made_up(np.random.default_rng(0), 6, 20_000, 3)
    metric, passes, own = Metric("neg_log_loss", truth, np.arange(3)), [], core.blend_loss
    weights, temper = blend.fit_blend(list(outputs), metric, 20_000)
    monkeypatch.setattr(blend, "_CACHED_VALUES", 1)
    monkeypatch.setattr(core, "blend_loss", lambda *given: passes.append(len(given[3])) or own(*given))
    quick_weights, quick_temper = blend.fit_blend(list(outputs), metric, 20_000)
    assert passes.count(20_000) <= 12
    assert_allclose([*quick_weights, *quick_temper], [*weights, *temper], atol=3e-3)


@pytest.mark.parametrize("load", [load_wine, load_iris])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"rules": ["majority", "product", "min"]},
        {"scoring": "neg_brier_score"},
        {"scoring": "roc_auc_ovo", "n_rounds": 2},
    ],
    ids=str,
)
def test_no_class_gets_probability_zero(load, params):
    rows, held, labels, _ = train_test_split(*load(return_X_y=True), test_size=0.3, random_state=1)
    model = VotingClassifierCV(MEMBERS[1:], **params).fit(rows, labels)
    assert model.predict_proba(held).min() > 0 and model.combination_rule_ in params.get("rules", ["average"])
    assert model.cv_results_["temperature"][model.best_index_] == model.best_estimator_.temperature != 1


def test_a_member_without_probabilities_leaves_no_zero_either():
    model = VotingClassifierCV([MEMBERS[3], RidgeClassifier()]).fit(X, y)
    assert model.selection_path_.scoring == "accuracy" and model.predict_proba(X).min() > 0


def test_a_score_of_labels_keeps_the_greedy_search():
    model = VotingClassifierCV(MEMBERS, scoring="accuracy").fit(X, y)
    assert (model.combination_rule_, model.smoothing_, model.temperature_) == ("average", 0, 1)
    assert_array_equal(model.weights_, select_weights(model.oof_predictions_, y, scoring="accuracy"))


def test_other_rules_are_scored_but_win_only_when_listed():
    rows, values = make_regression(200, 3, noise=5, random_state=0)

    class Wild(Ridge):
        def predict(self, X):
            return super().predict(X) + 1000 * (np.sin(1e4 * X[:, int(self.alpha)]) > 0.95)

    members = [Wild(alpha) for alpha in (0.0, 1.0, 2.0)]
    model = VotingRegressorCV(members).fit(rows, values)
    table = pd.DataFrame(model.cv_results_).set_index("name")
    assert model.combination_rule_ == "average" and table["verdict"]["min, equal"] == "better"
    assert (table["rank_test_score"] == 1).tolist() == (np.arange(len(table)) == model.best_index_).tolist()
    assert VotingRegressorCV(members, rules=["average", "min"]).fit(rows, values).combination_rule_ == "min"


def test_the_floor_follows_what_the_rows_are_worth():
    def floor(weights=None, **params):
        return VotingClassifierCV(MEMBERS[1:2], **params).fit(X, y, weights).smoothing_

    weights = np.random.default_rng(0).random(300)
    assert floor(np.full(300, 2)) == pytest.approx(3 / 600)
    assert (
        floor(weights)
        == pytest.approx(floor(1e-6 * weights))
        == pytest.approx(3 * (weights @ weights) / weights.sum() ** 2)
    )
    assert floor(cv=RepeatedStratifiedKFold(n_repeats=3, random_state=0)) == pytest.approx(3 / 300)


@pytest.mark.parametrize("rule", ["average", "product", "majority", "median", "max", "min"])
@pytest.mark.parametrize(("smoothing", "temperature"), [(0.01, 1), (0, 0.4), (0.2, 3)])
def test_the_floor_and_the_temperature_follow_any_rule_and_change_no_label(rule, smoothing, temperature):
    plain = VotingClassifier(MEMBERS[:4], rule).fit(X[:150], y[:150])
    ours = VotingClassifier(MEMBERS[:4], rule, smoothing=smoothing, temperature=temperature).fit(
        X[:150], y[:150]
    )
    expected = tempered(plain.predict_proba(X), smoothing, temperature)
    for _ in each_instruction_set():
        assert_allclose(ours.predict_proba(X), expected, rtol=1e-9, atol=1e-300)
    assert_array_equal(ours.predict(X), plain.predict(X))
    assert_array_equal(ours.transform(X), plain.transform(X))
    assert_allclose(VotingClassifier.from_fitted([ours]).predict_proba(X), expected, atol=1e-9)


def test_extreme_temperatures_give_probabilities():
    model = VotingClassifier(MEMBERS[:2], temperature=1e-9).fit(X, y)
    assert_array_equal(model.predict_proba(X), np.eye(3)[model.predict(X)])
    assert_allclose(model.set_params(temperature=1e30, smoothing=1e-9).predict_proba(X), 1 / 3)


@pytest.mark.parametrize(
    "params",
    [
        {"temperature": 0},
        {"temperature": np.inf},
        {"smoothing": -0.1},
        {"smoothing": "0"},
        {"smoothing": np.nan},
    ],
    ids=str,
)
def test_a_bad_floor_or_temperature_is_named(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be a finite number"):
        VotingClassifier(**params).fit(X, y)


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("form", ["ranks", "whole ranks", "margins", "two margins"])
def test_a_ranking_score_takes_any_scores(form, scoring):
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.3
    margins = 3 * truth + rng.normal(0, [[2], [3], [9]], (3, 400)) - 1
    scores = (
        margins
        if "margins" in form
        else margins.argsort(axis=1).argsort(axis=1) * (1 if "whole" in form else 1.0)
    )
    given = np.stack([-scores, scores], axis=2) if form == "two margins" else scores
    weights, path = select_weights(given, truth, scoring=scoring, n_rounds=8, return_path=True)
    counts = np.bincount(path.added[: path.n_kept], minlength=3)
    assert path.scores.max() == pytest.approx(
        getattr(metrics, f"{scoring}_score")(truth, counts @ scores), abs=1e-4
    )
    assert weights[0] > weights[2]


def test_a_candidate_that_the_scorer_refuses_loses():
    rows, values = X[:, :2], np.exp(X[:, 0])
    tree, low = (
        ("tree", DecisionTreeRegressor(random_state=0)),
        ("low", DummyRegressor(strategy="constant", constant=-500)),
    )
    model = VotingRegressorCV([low, tree], scoring="neg_root_mean_squared_log_error", n_rounds=5).fit(
        rows, values
    )
    assert model.weights_.tolist() == [0, 1] and model.cv_results_["verdict"][0] == "no score"
    with pytest.raises(ValueError, match=r"every member \('low'\).*Logarithmic"):
        model.set_params(tree="drop").fit(rows, values)
