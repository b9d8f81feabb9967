"""Diagnosis and selection score the labels that `predict` gives."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestCentroid

from fastvote import VotingClassifier, VotingClassifierCV, diagnose

X, y = make_classification(
    3000, 8, n_informative=5, n_classes=3, weights=[0.7, 0.2], flip_y=0.3, random_state=0
)
FORESTS = [RandomForestClassifier(10, random_state=seed) for seed in range(4)]
OWN_LABELS = [
    NearestCentroid(priors="empirical"),
    NearestCentroid(),
    SGDClassifier("modified_huber", random_state=0),
]
CASES = [(FORESTS, "average"), (FORESTS, "median"), *(([member], "majority") for member in OWN_LABELS)]


@pytest.mark.parametrize("tie_break", ["first", "average"])
@pytest.mark.parametrize(("members", "rule"), CASES)
def test_diagnose_reports_the_labels_of_predict(members, rule, tie_break):
    ensemble = VotingClassifier(members, rule, tie_break=tie_break).fit(X[:500], y[:500])
    report = diagnose(ensemble, X, y, scoring="accuracy")
    assert_array_equal(report.rows["prediction"], ensemble.predict(X))
    assert report.score == pytest.approx(ensemble.score(X, y), abs=1e-12)
    majority = report.rules["accuracy"][report.rules["rule"] == "majority"]
    assert majority == pytest.approx(ensemble.set_params(combination_rule="majority").score(X, y), abs=1e-12)


def test_diagnose_follows_catboosts_threshold():
    member = CatBoostClassifier(20, verbose=False, allow_writing_files=False).fit(X, y % 2)
    member.set_probability_threshold(0.8)
    report = diagnose(VotingClassifier.from_fitted([member], "majority"), X, y % 2, scoring="accuracy")
    assert report.score == pytest.approx(np.mean(member.predict(X) == y % 2))


@pytest.mark.parametrize(("members", "rule"), CASES)
def test_selection_scores_the_labels_of_predict(members, rule):
    results = VotingClassifierCV(members, rules=[rule], scoring="accuracy", cv=2).fit(X, y).cv_results_
    held_out = cross_val_predict(VotingClassifier(members, rule), X, y, cv=2)
    assert results["pooled_score"][results["kind"] == "equal"] == pytest.approx(
        np.mean(held_out == y), abs=1e-12
    )
