"""Expensive members are spared the rows that are already decided, and no label changes."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier

X, y = make_classification(6000, 8, n_informative=5, n_classes=3, class_sep=1.5, random_state=0)


class SlowNeighbours(KNeighborsClassifier):
    rows = 0

    def predict_proba(self, X):
        self.rows += len(X)
        time.sleep(1e-5 * len(X))
        return super().predict_proba(X)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def fitted(*models):
    return [model.fit(X[:600], y[:600]) for model in models]


@pytest.mark.parametrize("tie_break", ["first", "average"])
@pytest.mark.parametrize("weights", [None, [1, 2, 1, 2], [0.1, 0.1, 0.3, 0.2]])
@pytest.mark.parametrize("rule", ["average", "majority"])
def test_labels_equal_the_full_computation(rule, weights, tie_break):
    slow, *cheap = fitted(
        SlowNeighbours(4), *(DecisionTreeClassifier(max_features=2, random_state=n) for n in range(3))
    )
    ensemble = VotingClassifier.from_fitted([slow, *cheap], rule, weights=weights, tie_break=tie_break)
    shares = ensemble.predict_proba(X)
    tied = shares == shares.max(axis=1, keepdims=True)
    assert (tied.sum(axis=1) > 1).any()
    average = VotingClassifier.from_fitted([slow, *cheap], weights=weights).predict_proba(X)
    expected = np.where(tied, average if tie_break == "average" else 1, -1).argmax(axis=1)
    slow.rows = 0
    assert_array_equal(ensemble.predict(X), expected)
    assert 0 < slow.rows < 0.7 * len(X)


@pytest.mark.parametrize("rule", ["average", "majority"])
def test_native_forests_are_skipped_without_changing_a_label(rule):
    forests = [RandomForestClassifier(60, random_state=0), ExtraTreesClassifier(60, random_state=0)]
    ensemble = VotingClassifier.from_fitted(fitted(*forests, LogisticRegression(), GaussianNB()), rule)
    rows = np.random.default_rng(0).normal(size=(30_000, 8)) * 2
    assert_array_equal(ensemble.predict(rows), ensemble.predict_proba(rows).argmax(axis=1))


def outvoted(member):
    """An ensemble in which the member can never change a label."""
    booster, member = fitted(HistGradientBoostingClassifier(max_iter=3), member)
    return VotingClassifier.from_fitted([("booster", booster), ("slow", member)], "majority", weights=[5, 1])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_skipped_member_still_refuses_bad_values(value):
    ensemble, bad = outvoted(SlowNeighbours()), X.copy()
    ensemble.predict(X)
    assert ensemble.estimators_[1].rows < 1000
    bad[5000, 3] = value
    with pytest.raises(ValueError, match=r"slow.*(NaN|infinity)"):
        ensemble.predict(bad)


def test_a_skipped_member_still_checks_its_columns():
    ensemble = outvoted(SlowNeighbours())
    ensemble.predict(X)
    ensemble.named_estimators_["slow"].estimator.fit(X[:, :5], y)
    with pytest.raises(ValueError, match="expecting 5 features"):
        ensemble.predict(X)


def test_a_skipped_members_preprocessing_still_sees_every_row():
    codes = np.sign(X)
    members = [
        GaussianNB().fit(codes, y),
        make_pipeline(OneHotEncoder(), SlowNeighbours()).fit(codes[:99], y[:99]),
    ]
    codes[5000, 0] = 7
    with pytest.raises(ValueError, match="unknown categories"):
        VotingClassifier.from_fitted(members, "majority", weights=[5, 1]).predict(codes)
