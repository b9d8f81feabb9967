"""Trained members, and what happens when an ensemble is changed after `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Line, Scripted, places, three_classes
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from fastvote import VotingClassifier, VotingRegressor

X, y = three_classes()
QUIET = {"iterations": 3, "verbose": False, "allow_writing_files": False}


def fitted(**params):
    members = [("lr", LogisticRegression()), ("nb", "GaussianNB"), ("rf", RandomForestClassifier(20))]
    vote = VotingClassifier(members, random_state=0, **params).fit(X, y)
    vote.predict(X)
    return vote


def mean_of(*members):
    return np.mean([member.predict_proba(X) for member in members], axis=0)


def test_trained_members_are_never_refitted():
    members = [
        LogisticRegression().fit(X, y),
        CatBoostClassifier(**QUIET).fit(X, y),
        XGBClassifier().fit(X, y),
    ]
    expected = mean_of(*members)
    vote = VotingClassifier.from_fitted(members)
    assert_allclose(vote.predict_proba(X), expected, atol=1e-6)
    search = GridSearchCV(vote, {"combination_rule": ["average", "majority"]}, cv=2).fit(X, y[::-1])
    for each in (clone(vote).fit(X[:9], y[::-1][:9]), search.best_estimator_):
        assert_allclose(each.set_params(combination_rule="average").predict_proba(X), expected, atol=1e-6)


def test_a_trained_ensemble_is_not_reseeded_inside_another():
    trained = CatBoostClassifier(**QUIET).fit(X, y)
    outer = VotingClassifier([VotingClassifier.from_fitted([trained])], random_state=0).fit(X, y)
    assert_allclose(outer.predict_proba(X), trained.predict_proba(X))


def test_fractional_weights_tie_despite_rounding():
    members = [Scripted([0, 1], [label]) for label in (1, 1, 0)]
    vote = VotingClassifier.from_fitted(members, "majority", weights=[0.1, 0.2, 0.3])
    assert vote.predict(places(1)).tolist() == [0]


def test_frozen_and_unfitted_members_mix():
    trained = GaussianNB().fit(X[:30], y[:30])
    vote = VotingClassifier([FrozenEstimator(trained), "LogisticRegression"]).fit(X, y)
    assert_allclose(vote.predict_proba(X), mean_of(trained, LogisticRegression().fit(X, y)), atol=1e-9)


@pytest.mark.parametrize(
    "model", [GaussianNB(), "GaussianNB", GaussianNB, CatBoostClassifier(), XGBClassifier()]
)
def test_from_fitted_refuses_an_untrained_model(model):
    with pytest.raises(NotFittedError, match="'m' is not a trained model"):
        VotingClassifier.from_fitted([("m", model)])


@pytest.mark.parametrize(
    "member",
    [LinearRegression(), LGBMRegressor(verbose=-1, n_jobs=1), XGBRegressor(), CatBoostRegressor(**QUIET)],
)
def test_trained_members_pass_on_their_columns(member):
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
    vote = VotingRegressor.from_fitted([member.fit(frame, y)])
    assert_allclose(vote.predict(frame), member.predict(frame), atol=1e-6)
    with pytest.raises(ValueError, match="feature names should match"):
        vote.predict(frame[["c", "a b", "d", "e"]])
    assert not hasattr(VotingRegressor.from_fitted([clone(member).fit(X, y)]), "feature_names_in_")


@pytest.mark.parametrize(
    "change",
    [
        {"combination_rule": "product"},
        {"weights": [0, 1, 5]},
        {"nb": "drop"},
        {"lr": "drop", "weights": [9, 1, 2]},
    ],
)
def test_the_rule_weights_and_drop_take_effect_without_a_refit(change):
    vote = fitted()
    before, members = vote.predict_proba(X), list(vote.estimators_)
    after = vote.set_params(**change).predict_proba(X)
    assert_array_equal(after, clone(vote).fit(X, y).predict_proba(X))
    assert not np.allclose(after, before) and vote.estimators_ == members


def test_a_member_comes_back_from_weight_zero_or_drop():
    vote = fitted(weights=[0, 1, 1]).set_params(nb="drop")
    assert_allclose(vote.predict_proba(X), vote.named_estimators_.rf.predict_proba(X))
    assert_array_equal(
        vote.set_params(weights=None, nb=GaussianNB()).predict_proba(X), fitted().predict_proba(X)
    )


@pytest.mark.parametrize(
    "change",
    [
        {"lr__C": 5},
        {"nb__var_smoothing": 1},
        {"lr": GaussianNB()},
        {"classifiers": ["SVC"]},
        {"random_state": 1},
    ],
)
def test_what_needs_a_refit_says_so(change):
    vote = fitted().set_params(**change)
    for each in (vote, pickle.loads(pickle.dumps(vote))):
        with pytest.raises(NotFittedError, match="needs a refit"):
            each.predict(X)
    assert vote.fit(X, y).score(X, y) > 0.7


def test_setting_the_values_it_was_fitted_with_needs_no_refit():
    vote = fitted()
    before = vote.predict_proba(X)
    vote.set_params(**vote.get_params()).set_params(lr__tol=5).set_params(lr__tol=1e-4)
    assert_array_equal(vote.predict_proba(X), before)


def test_a_later_rule_is_checked_against_the_members():
    vote = VotingClassifier([SVC(), GaussianNB()]).fit(X, y)
    for change, message in [("product", "'svc' has no predict_proba"), ("avg", "did you mean")]:
        with pytest.raises(ValueError, match=message):
            vote.set_params(combination_rule=change).predict(X)


def put_in_list(vote, member):
    vote.estimators_[1] = member


def put_by_name(vote, member):
    vote.named_estimators_["nb"] = member


def put_as_parameter(vote, member):
    vote.set_params(nb=FrozenEstimator(member))


def test_members_replaced_by_hand_take_effect_each_time():
    vote = fitted()
    lr, _, rf = vote.estimators_
    for rows, put in enumerate(
        [put_in_list, put_by_name, put_in_list, put_as_parameter, put_by_name], start=20
    ):
        other = GaussianNB().fit(X[:rows], y[:rows])
        put(vote, other)
        assert_allclose(pickle.loads(pickle.dumps(vote)).predict_proba(X), mean_of(lr, other, rf), atol=1e-9)
        assert_allclose(vote.predict_proba(X), mean_of(lr, other, rf), atol=1e-9)
        assert vote.estimators_[1] is vote.named_estimators_.nb


@pytest.mark.parametrize("put", [put_in_list, put_by_name, put_as_parameter])
@pytest.mark.parametrize(
    ("member", "message"),
    [
        (GaussianNB(), "not a trained model"),
        (GaussianNB().fit(X, y + 1), r"classes \[3\]"),
        (GaussianNB().fit(X[:, :2], y), "different columns"),
        (LinearRegression().fit(X, y), "should be a classifier"),
    ],
)
def test_a_replacement_that_does_not_fit_in_is_refused(put, member, message):
    vote = fitted()
    put(vote, member)
    with pytest.raises(ValueError, match=message):
        vote.predict(X)


def test_edits_that_cannot_be_followed_are_refused():
    vote = fitted()
    vote.estimators_.pop()
    with pytest.raises(ValueError, match="added to or removed from"):
        vote.predict(X)
    vote = fitted()
    put_in_list(vote, vote.estimators_[0])
    put_by_name(vote, vote.estimators_[2])
    with pytest.raises(ValueError, match="different members for 'nb'"):
        vote.predict(X)


def test_a_member_of_weight_zero_is_never_run():
    vote = VotingRegressor([Line(2), Line(None)], weights=[1, 0]).fit(X, y)
    assert_allclose(vote.predict(X), 2 * X[:, 0])
    assert vote.transform(X).shape == (len(X), 1) and len(vote.get_feature_names_out()) == 1


@pytest.mark.parametrize("weights", [[2, 1, 0], {"lr": 2, "nb": 1, "rf": 0}])
def test_pruned_predicts_the_same_and_is_smaller(weights):
    vote = fitted(weights=weights)
    lean = vote.pruned()
    assert list(lean.named_estimators_) == ["lr", "nb"] and len(vote.estimators_) == 3
    assert len(pickle.dumps(lean)) < len(pickle.dumps(vote)) / 10
    assert_array_equal(lean.predict_proba(X), vote.predict_proba(X))
    assert_array_equal(clone(lean).fit(X, y).predict_proba(X), vote.predict_proba(X))
    assert lean.estimators_[0] is not vote.estimators_[0]


def test_ties_go_to_the_first_class_or_the_highest_average_among_the_tied():
    members = [Scripted(list("abc"), proba=[row]) for row in ([0.45, 0.0, 0.55], [0.45, 0.5, 0.05])]
    vote = VotingClassifier.from_fitted(members, "majority")
    assert vote.predict(places(1)).tolist() == ["b"]
    # Class a has the highest average, but no vote.
    assert vote.set_params(tie_break="average").predict(places(1)).tolist() == ["c"]
