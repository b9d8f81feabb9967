"""`diagnose`, against the members and ensembles that it speaks of."""

import xml.etree.ElementTree as xml
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn import ensemble, metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, diagnose

ROWS, CODES = make_classification(500, 8, n_informative=5, n_classes=3, random_state=0)
LABELS = np.array(["ant", "bee", "cat"])[CODES]
TRAIN, X, y = (ROWS[:200], LABELS[:200]), ROWS[200:], LABELS[200:]
MEMBERS = {
    "lr": LogisticRegression().fit(*TRAIN),
    "nb": GaussianNB().fit(*TRAIN),
    "knn": KNeighborsClassifier().fit(*TRAIN),
    "tree": DecisionTreeClassifier(max_depth=4, random_state=0).fit(*TRAIN),
}
WEIGHTS = np.array([1, 2, 2, 1])
VOTES = np.array([member.predict(X) for member in MEMBERS.values()])


def vote(rule="average", weights=WEIGHTS, **params):
    return VotingClassifier.from_fitted(MEMBERS, rule, weights=weights, **params)


@pytest.mark.parametrize(
    ("rule", "scoring", "tie_break"),
    [
        ("average", None, "first"),
        ("product", "f1_macro", "first"),
        ("majority", "accuracy", "first"),
        ("majority", "accuracy", "average"),
        ("majority", "f1_macro", "average"),
    ],
)
def test_scores_are_those_of_real_members_and_ensembles(rule, scoring, tie_break):
    report = diagnose(vote(rule, tie_break=tie_break), X, y, scoring=scoring)

    def score(model):
        return metrics.get_scorer(scoring or "neg_log_loss")(model, X, y)

    singles = [score(member) for member in MEMBERS.values()]
    rests = [WEIGHTS * kept * (6 / (WEIGHTS @ kept) if rule == "product" else 1) for kept in 1 - np.eye(4)]
    without = [score(vote(rule, rest, tie_break=tie_break)) for rest in rests]
    members, rules = pd.DataFrame(report.members), pd.DataFrame(report.rules)
    assert report.score == pytest.approx(score(vote(rule, tie_break=tie_break)))
    np.testing.assert_allclose(members["score"], singles)
    np.testing.assert_allclose(members["accuracy"], np.mean(y == VOTES, axis=1))
    np.testing.assert_allclose(members["contribution"], report.score - np.array(without), atol=1e-9)
    np.testing.assert_allclose(rules["score"], [score(vote(r, tie_break=tie_break)) for r in rules["rule"]])
    assert len(rules) == 6 and (members["seconds"] > 0).all()
    assert report.best_member == list(MEMBERS)[np.argmax(singles)]
    np.testing.assert_array_equal(report.rows["prediction"], vote(rule, tie_break=tie_break).predict(X))


@pytest.mark.parametrize("native", [True, False])
def test_many_rows_give_the_report_of_the_few_that_they_repeat(native):
    truth = np.where(np.arange(300) < 30, "bat", y)
    few = diagnose(vote(weights=[1, 2, 0, 1]), X, truth)
    many = diagnose(vote(weights=[1, 2, 0, 1], native=native), np.tile(X, (120, 1)), np.tile(truth, 120))
    np.testing.assert_allclose(many.rules["score"], few.rules["score"])
    np.testing.assert_allclose(many.members["score_without"], few.members["score_without"])
    for measure, matrix in few.pairs.items():
        np.testing.assert_allclose(many.pairs[measure], matrix)


def test_the_oracle_takes_the_best_member_of_each_row():
    assert diagnose(vote(), X, y, scoring="accuracy").oracle_score == (y == VOTES).any(axis=0).mean()
    best = np.max([m.predict_proba(X)[np.arange(300), CODES[200:]] for m in MEMBERS.values()], axis=0)
    assert diagnose(vote(), X, y).oracle_score == pytest.approx(np.log(best).mean())


def test_pairs_follow_their_definitions():
    pairs, wrong = diagnose(vote(), X, y).pairs, y != VOTES
    np.testing.assert_allclose(pairs["error_correlation"], np.corrcoef(wrong))
    for i, j in product(range(4), repeat=2):
        (a, b), (c, d) = metrics.confusion_matrix(wrong[i], wrong[j])
        assert pairs["q_statistic"][i, j] == pytest.approx((a * d - b * c) / (a * d + b * c))
        assert pairs["double_fault"][i, j] == d / 300
        assert pairs["disagreement"][i, j] == np.mean(VOTES[i] != VOTES[j])


def test_pairs_are_defined_for_members_that_never_err():
    perfect = KNeighborsClassifier(1).fit(X, y)
    pairs = diagnose(VotingClassifier.from_fitted([perfect, perfect, MEMBERS["nb"]]), X, y).pairs
    for measure in ("q_statistic", "error_correlation"):
        np.testing.assert_allclose(pairs[measure], [[1, 1, 0], [1, 1, 0], [0, 0, 1]])


def test_rows_need_no_truth():
    report, probabilities = diagnose(vote(), X), vote().predict_proba(X)
    rows, ordered = pd.DataFrame(report.rows), np.sort(probabilities, axis=1)
    np.testing.assert_allclose(rows["margin"], ordered[:, -1] - ordered[:, -2], atol=1e-12)
    np.testing.assert_allclose(rows["entropy"], entropy(probabilities, base=2, axis=1))
    np.testing.assert_allclose(rows["agreement"], WEIGHTS @ (vote().predict(X) == VOTES) / 6)
    assert report.doubtful_rows(7).tolist() == rows["margin"].nsmallest(7).index.tolist()
    assert list(report.pairs) == ["disagreement", "probability_correlation"]
    assert list(report.members) == ["name", "weight", "seconds"]
    assert report.score is report.rules is report.independent_error is None
    assert "Most doubtful rows" in str(report)


def test_a_majority_beside_independent_members():
    model = vote("majority", [1, 1, 1, 0])
    report, (a, b, c) = diagnose(model, X, y), np.mean(y != VOTES[:3], axis=1)
    assert report.observed_error == pytest.approx(1 - model.score(X, y))
    assert report.independent_error == pytest.approx(a * b + a * c + b * c - 2 * a * b * c)


def test_a_member_is_asked_for_its_labels_only_where_they_may_not_be_its_most_probable_class(monkeypatch):
    rows = Counter()
    for kind in (KNeighborsClassifier, GaussianNB, SVC):
        for method in ("predict", "predict_proba") if kind is not SVC else ("predict",):
            own = getattr(kind, method)

            def spy(self, X, own=own, key=(kind, method)):
                rows[key] += len(X)
                return own(self, X)

            monkeypatch.setattr(kind, method, spy)
    model = VotingClassifier(
        [KNeighborsClassifier(), GaussianNB(), SVC(), GaussianNB()], weights=[1, 1, 1, 0], native=False
    )
    assert len(diagnose(model.fit(*TRAIN), X).members["name"]) == 3
    asked = [
        (KNeighborsClassifier, "predict_proba"),
        (GaussianNB, "predict_proba"),
        (GaussianNB, "predict"),
        (SVC, "predict"),
    ]
    assert rows == dict.fromkeys(asked, len(X))


def test_members_with_their_own_decisions_or_no_probabilities():
    members = [FixedThresholdClassifier(LogisticRegression(), threshold=0.1), RidgeClassifier()]
    model = VotingClassifier(members).fit(TRAIN[0], TRAIN[1] == "ant")
    report = diagnose(model, X, y == "ant")
    assert report.scoring == "accuracy" and report.rules["rule"].tolist() == ["average", "majority", "median"]
    np.testing.assert_allclose(report.members["score"], [m.score(X, y == "ant") for m in model.estimators_])


def test_a_class_that_only_y_has_is_always_missed():
    truth = np.where(np.arange(300) < 30, "bat", y)
    assert diagnose(vote(), X, truth, scoring="accuracy").score == pytest.approx(vote().score(X, truth))


def test_one_member_one_row_and_a_cv_estimator():
    report = diagnose(VotingClassifier([DummyClassifier()]).fit(*TRAIN), X[:1], y[:1])
    assert np.isnan(report.members["contribution"]).all() and "no clear difference" in str(report)
    chosen = VotingClassifierCV(list(MEMBERS.items()), cv=2).fit(*TRAIN)
    assert diagnose(chosen, X, y).score == pytest.approx(-metrics.log_loss(y, chosen.predict_proba(X)))


@pytest.mark.parametrize("targets", [1, 2])
def test_regression(targets):
    X, y = make_regression(300, 4, n_targets=targets, noise=20, random_state=0)
    members = [Ridge(), KNeighborsRegressor(), DecisionTreeRegressor(random_state=0), DummyRegressor()]
    model = VotingRegressor(members, weights=WEIGHTS).fit(X[:150], y[:150])
    X, y = X[150:], y[150:]
    report, outputs = diagnose(model, X, y), np.array([member.predict(X) for member in model.estimators_])
    errors = outputs - y
    without = [np.mean(np.average(errors, 0, WEIGHTS * kept) ** 2) for kept in 1 - np.eye(4)]
    np.testing.assert_allclose(report.members["score_without"], np.negative(without))
    np.testing.assert_allclose(report.rows["spread"], model.predict(X, return_std=True)[1])
    centred = (errors - errors.mean(axis=1, keepdims=True)).reshape(4, -1)
    np.testing.assert_allclose(report.pairs["residual_correlation"], np.corrcoef(centred))
    assert report.pairs["distance"][1, 2] == pytest.approx(np.sqrt(np.mean((outputs[1] - outputs[2]) ** 2)))
    assert report.oracle_score == pytest.approx(-np.mean((errors**2).min(axis=0)))
    assert "residual_correlation" in str(report)


def test_a_member_with_no_residual_has_a_defined_correlation():
    model = VotingRegressor([DecisionTreeRegressor(), Ridge()]).fit(X, X[:, 0] ** 2)
    np.testing.assert_allclose(diagnose(model, X, X[:, 0] ** 2).pairs["residual_correlation"], np.eye(2))


def test_names_and_classes_stay_text():
    name, labels = "<script>alert('&')</script>\x1b[2J", np.char.add("<b>", y)
    report = diagnose(
        VotingClassifier([(name, GaussianNB()), LogisticRegression()]).fit(X, labels), X, labels
    )
    page = xml.fromstring(report._repr_html_().replace("<br>", " ").replace("\x1b", ""))
    tags = {"div", "p", "table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert {element.tag for element in page.iter()} == tags
    cells = [cell.text for cell in page.iter("td")]
    assert name.replace("\x1b", "") in cells and set(labels) & set(cells)
    assert "\x1b" not in str(report)


def test_it_says_when_the_ensemble_loses():
    model = VotingClassifier([("good", GaussianNB()), ("bad", DummyClassifier())]).fit(
        ROWS + CODES[:, None] * 9, CODES
    )
    assert "loses to its best member, good" in str(diagnose(model, ROWS + CODES[:, None] * 9, CODES))


def test_a_member_that_returns_nan_is_named():
    class Faulty(GaussianNB):
        def predict_proba(self, X):
            return np.where(X[:, :1] == ROWS[207, 0], np.nan, super().predict_proba(X))

    with pytest.raises(ValueError, match=r"'odd'.*NaN.*row 7"):
        diagnose(VotingClassifier([GaussianNB(), ("odd", Faulty())]).fit(*TRAIN), X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (lambda: (VotingClassifier(), X), NotFittedError, "not fitted"),
        (lambda: (ensemble.VotingClassifier([]), X), TypeError, "from_sklearn"),
        (lambda: (vote(), X[:0]), ValueError, "no rows"),
        (lambda: (vote(), X[:, :3]), ValueError, "features"),
        (lambda: (vote(), X, y[:5]), ValueError, "300 rows and y has 5"),
        (lambda: (vote(), X, CODES[200:]), ValueError, "int and str"),
        (lambda: (VotingClassifier([DecisionTreeClassifier()]).fit(X, X > 0), X), ValueError, "one output"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        diagnose(*arguments())
