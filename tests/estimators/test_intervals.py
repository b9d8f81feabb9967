"""Paired intervals, against SciPy's and against simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB

from fastvote import VotingClassifier, VotingClassifierCV, diagnose

X, y = make_classification(600, 8, n_informative=5, random_state=0)
MEMBERS = [("lr", LogisticRegression()), ("nb", GaussianNB()), ("guess", DummyClassifier())]


def logs(probabilities):
    return np.log(probabilities[np.arange(len(y)), y])


def test_a_mean_score_gets_students_paired_interval():
    model = VotingClassifier(MEMBERS).fit(X, y)
    report, outputs = diagnose(model, X, y), [each.predict_proba(X) for each in model.estimators_]
    own, best = logs(model.predict_proba(X)), logs(outputs[list(dict(MEMBERS)).index(report.best_member)])
    assert_allclose(report.interval, stats.ttest_rel(own, best).confidence_interval())
    members = pd.DataFrame(report.members).set_index("name")
    expected = stats.ttest_rel(own, logs(np.mean(outputs[:2], axis=0))).confidence_interval()
    assert_allclose(members.loc["guess", ["contribution_low", "contribution_high"]].tolist(), expected)
    assert_allclose(
        members.loc["guess", ["difference_low", "difference_high"]].tolist(),
        stats.ttest_rel(logs(outputs[2]), best).confidence_interval(),
    )
    assert (members["verdict"]["guess"], report.verdict) == ("hurts", "worse") and "loses to" in str(report)


def test_a_small_difference_is_not_a_verdict():
    model = VotingClassifier([LogisticRegression(), LogisticRegression(C=0.9)]).fit(X[:300], y[:300])
    report = diagnose(model, X[300:], y[300:])
    assert report.score != report.best_member_score and report.interval[0] < 0 < report.interval[1]
    assert "shows no clear difference from its best member" in str(report)
    assert set(report.members["verdict"]) == {report.verdict} == {"no clear difference"}


@pytest.mark.parametrize("scoring", ["neg_brier_score", "roc_auc"])
def test_intervals_hold_the_truth_about_as_often_as_they_say(scoring):
    rng, misses, gaps, widths = np.random.default_rng(0), 0, [], []
    for _ in range(100):
        truth = rng.random(400) < 0.3
        # Two members of the same skill, so the true difference is zero.
        members = diagnose(expit(truth + rng.normal(size=(2, 400))), y=truth, scoring=scoring).members
        misses += members["difference_high"].min() < 0
        gaps.append(members["score"][0] - members["score"][1])
        widths.append((members["difference_high"] - members["difference_low"]).max())
    assert misses <= 11 and np.mean(widths) / 4 == pytest.approx(np.std(gaps), rel=0.2)


def test_intervals_are_seeded():
    model = VotingClassifier(MEMBERS).fit(X, y)
    one, two = (diagnose(model, X, y, scoring="f1").rules["difference_low"] for _ in range(2))
    assert_array_equal(one, two)


def test_the_cv_results_are_compared_with_the_winner():
    model = VotingClassifierCV(MEMBERS).fit(X, y)
    table = pd.DataFrame(model.cv_results_).set_index("name")
    mean = np.tensordot(model.weights_, list(model.oof_predictions_.values()), 1)
    powers = (mean + model.smoothing_) ** (1 / model.temperature_)
    expected = stats.ttest_rel(
        logs(model.oof_predictions_["nb"]), logs(powers / powers.sum(axis=1, keepdims=True))
    )
    assert_allclose(
        table.loc["nb", ["difference_low", "difference_high"]].tolist(), expected.confidence_interval()
    )
    assert_allclose(table["difference"], table["pooled_score"] - model.best_score_, atol=1e-12)
    assert (table["verdict"]["guess"], table["verdict"].iloc[model.best_index_]) == ("worse", "chosen")


def test_repeated_rows_and_groups_do_not_narrow_an_interval():
    def width(rows, labels, **arguments):
        results = (
            VotingClassifierCV(MEMBERS[1:], cv=arguments.pop("cv"), scoring="accuracy")
            .fit(rows, labels, **arguments)
            .cv_results_
        )
        return results["difference_high"][1] - results["difference_low"][1]

    splits = list(KFold(3).split(X))
    once = width(X, y, cv=splits)
    assert width(X, y, cv=splits * 4) == pytest.approx(once)
    copies = np.repeat(np.arange(600), 4)
    assert width(X[copies], y[copies], cv=GroupKFold(3), groups=copies) == pytest.approx(once, rel=0.2)


def test_identical_members_under_a_product_contribute_nothing():
    model = VotingClassifier([GaussianNB(), GaussianNB()], "product", weights=[0.87, 0.13]).fit(X, y)
    members = diagnose(model, X, y).members
    assert members["contribution"].tolist() == [0, 0] and set(members["verdict"]) == {"no clear difference"}


def test_probabilities_are_correlated_where_labels_tell_nothing():
    rng = np.random.default_rng(0)
    truth = rng.random(4000) < 0.05
    chances = expit(truth + rng.normal(0, 0.5, (3, 4000)) - 4)
    pairs = diagnose(chances, y=truth).pairs
    assert (pairs["error_correlation"] == 1).all()
    assert_allclose(pairs["probability_correlation"], np.corrcoef(chances))


def test_a_cv_estimator_is_diagnosed_under_its_own_score():
    model = VotingClassifierCV(MEMBERS, scoring="accuracy").fit(X, y)
    report = diagnose(model, X, y)
    assert (report.scoring, report.score) == ("accuracy", pytest.approx(model.score(X, y)))
    assert diagnose(model, X, y, scoring="roc_auc").scoring == "roc_auc"
