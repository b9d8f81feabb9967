"""Expensive members are spared the rows that are already decided, and no label changes."""

from copy import deepcopy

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
from step_checks import linked_models

from fastvote import VotingClassifier

X, y = make_classification(6000, 8, n_informative=5, n_classes=3, class_sep=1.5, random_state=0)


def fitted(*models):
    return [model.fit(X[:600], y[:600]) for model in models]


def neighbours(count=5):
    """Known to work row by row, but with no native form."""
    return KNeighborsClassifier(count, metric="chebyshev")


def full_labels(members, rule, weights, tie_break, rows):
    shares = VotingClassifier.from_fitted(members, rule, weights=weights).predict_proba(rows)
    tied = shares == shares.max(axis=1, keepdims=True)
    average = VotingClassifier.from_fitted(members, weights=weights).predict_proba(rows)
    return np.where(tied, average if tie_break == "average" else 1, -1).argmax(axis=1), tied.sum(axis=1) > 1


@pytest.mark.parametrize("tie_break", ["first", "average"])
@pytest.mark.parametrize("weights", [None, [1, 2, 1, 2], [0.1, 0.1, 0.3, 0.2]])
@pytest.mark.parametrize("rule", ["average", "majority"])
def test_ties_beside_own_code_keep_their_labels(rule, weights, tie_break):
    members = fitted(
        neighbours(4), *(DecisionTreeClassifier(max_features=2, random_state=n) for n in range(3))
    )
    expected, tied = full_labels(members, rule, weights, tie_break, X)
    assert tied.any()
    ensemble = VotingClassifier.from_fitted(members, rule, weights=weights, tie_break=tie_break)
    assert_array_equal(ensemble.predict(X), expected)


@pytest.mark.parametrize("tie_break", ["first", "average"])
@pytest.mark.parametrize("weights", [None, [0.1, 0.2, 0.3, 0.2]])
@pytest.mark.parametrize("rule", ["average", "majority"])
def test_native_forests_are_skipped_without_changing_a_label(rule, weights, tie_break):
    forests = [RandomForestClassifier(60, random_state=0), ExtraTreesClassifier(60, random_state=0)]
    members, rows = fitted(*forests, LogisticRegression(), GaussianNB()), np.tile(X, (3, 1))
    ensemble = deepcopy(VotingClassifier.from_fitted(members, rule, weights=weights, tie_break=tie_break))
    assert_array_equal(ensemble.predict(rows), full_labels(members, rule, weights, tie_break, rows)[0])
    (linked,) = linked_models(ensemble, "labels")
    assert linked.model.spared > 0.4 * len(rows)


def outvoted(member):
    """An ensemble in which the member can never change a label."""
    booster, member = fitted(HistGradientBoostingClassifier(max_iter=3), member)
    return VotingClassifier.from_fitted([("booster", booster), ("slow", member)], "majority", weights=[5, 1])


@pytest.mark.parametrize(
    ("member", "value"),
    [
        (KNeighborsClassifier(), np.nan),
        (KNeighborsClassifier(), np.inf),
        (RandomForestClassifier(random_state=0), np.inf),
    ],
)
def test_a_skipped_member_still_refuses_bad_values(member, value):
    ensemble, bad = outvoted(member), X.copy()
    ensemble.predict(X)
    assert linked_models(ensemble, "labels")[0].model.spared > 0.9 * len(X)
    bad[5000, 3] = value
    with pytest.raises(ValueError, match=r"slow.*(NaN|infinity)"):
        ensemble.predict(bad)


def test_a_skipped_member_still_checks_its_columns():
    ensemble = outvoted(neighbours())
    ensemble.predict(X)
    ensemble.named_estimators_["slow"].estimator.fit(X[:, :5], y)
    with pytest.raises(ValueError, match="expecting 5 features"):
        ensemble.predict(X)


def test_a_skipped_members_preprocessing_still_sees_every_row():
    codes = np.sign(X)
    skipped = make_pipeline(OneHotEncoder(sparse_output=False), KNeighborsClassifier(algorithm="kd_tree"))
    members = [GaussianNB().fit(codes, y), skipped.fit(codes[:99], y[:99])]
    codes[5000, 0] = 7
    with pytest.raises(ValueError, match="unknown categories"):
        VotingClassifier.from_fitted(members, "majority", weights=[5, 1]).predict(codes)


def test_a_forest_whose_leaves_are_no_probabilities_is_not_skipped():
    members = fitted(GaussianNB(), LogisticRegression(), RandomForestClassifier(60, random_state=0))
    for tree in members[2].estimators_:
        tree.tree_.value[..., 0] += 9
    assert (VotingClassifier.from_fitted(members).predict(X) == 0).all()


@pytest.mark.parametrize(("classes", "rows"), [(2, 25_000), (5, 15_000)])
def test_a_forest_that_stops_early_gives_its_own_labels(classes, rows):
    rng = np.random.default_rng(classes)
    table = rng.normal(size=(rows + 9000, 5))
    labels = (table[:, 0] * 2 + rng.normal(size=len(table))).astype(int) % classes
    table[::17, 1] = np.nan
    forest = RandomForestClassifier(16, random_state=0).fit(table[:rows], labels[:rows])
    ours = VotingClassifier.from_fitted([forest], "majority")
    assert ours.prediction_plan()[0].native
    assert_array_equal(ours.predict(table), forest.predict(table))
