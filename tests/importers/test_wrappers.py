"""The models inside wrappers run natively, and give what the wrapper gives."""

from copy import deepcopy
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from native_checks import alone, assert_agrees
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import noisy_plane, three_classes
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from fastvote import EncodedLabels, VotingClassifier, VotingClassifierCV, VotingRegressor
from fastvote._predict.vote import Vote

X, CODES = three_classes(300)
WORDS = np.array(["oak", "élan", "ash"])[CODES]
TWO = np.where(CODES == 0, "yes", "no")
GRID = {"logisticregression__C": [0.01, 1]}


def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())


def forest():
    return RandomForestClassifier(10, random_state=0)


@pytest.mark.parametrize(
    ("member", "y", "hands_back"),
    [
        (GridSearchCV(scaled(), GRID, cv=2), WORDS, 0),
        (RandomizedSearchCV(scaled(), GRID, n_iter=2, cv=2), WORDS, 0),
        (make_resampling_pipeline(StandardScaler(), RandomOverSampler(), forest()), TWO, 0),
        (FixedThresholdClassifier(scaled(), threshold=0.2), TWO, 0),
        (FixedThresholdClassifier(scaled(), threshold=0.2, pos_label="no"), TWO, 0),
        (FixedThresholdClassifier(forest(), threshold=0.3), TWO, 0.1),
        (TunedThresholdClassifierCV(forest(), cv=2), TWO, 0.1),
    ],
)
def test_searches_samplers_and_thresholds(member, y, hands_back):
    member.fit(X, y)
    assert_agrees(member, X, hands_back=hands_back)


def test_a_threshold_on_float32_probabilities_is_compared_as_the_wrapper_compares_it():
    member = FixedThresholdClassifier(XGBClassifier(n_estimators=2, max_depth=2)).fit(X, CODES == 0)
    for on in np.unique(member.predict_proba(X)[:, 1]):
        member.set_params(threshold=float(on) + 1e-10)
        assert_array_equal(alone(member, "majority").predict(X), member.predict(X))


def test_a_threshold_on_scores_votes_in_its_own_code():
    member = FixedThresholdClassifier(scaled(), threshold=1, response_method="decision_function").fit(X, TWO)
    assert alone(member).prediction_plan()[0].native
    assert_array_equal(alone(member, "majority").predict(X), member.predict(X))


def test_labels_that_stand_for_codes_in_any_order():
    member = EncodedLabels.around(scaled().fit(X, CODES), ["oak", "élan", "ash"])
    assert_allclose(alone(member).predict_proba(X), member.predict_proba(X)[:, [2, 0, 1]], atol=1e-9)
    assert_array_equal(alone(member, "majority").predict(X), member.predict(X))
    assert alone(member).prediction_plan()[0].native


@pytest.mark.parametrize("tie_break", ["first", "average"])
@pytest.mark.parametrize("rule", ["average", "product", "majority", "median", "max", "min"])
def test_an_ensemble_inside_another(rule, tie_break):
    members = [scaled(), DecisionTreeClassifier(max_depth=3), GaussianNB(), forest()]
    inner = VotingClassifier(members, rule, weights=[1, 2, 1, 2], tie_break=tie_break).fit(X, WORDS)
    plain = deepcopy(inner).set_params(native=False)
    assert_allclose(alone(inner).predict_proba(X), plain.predict_proba(X), atol=1e-9)
    assert_array_equal(alone(inner, "majority").predict(X), plain.predict(X))
    assert alone(inner).prediction_plan()[0].native


def test_an_inner_ensemble_may_mix_native_members_with_others_and_know_fewer_classes():
    inner = VotingClassifierCV([SVC(), GaussianNB()], cv=2).fit(X[CODES > 0], WORDS[CODES > 0])
    other = GaussianNB().fit(X, WORDS)
    expected = (np.insert(inner.predict_proba(X), 1, 0, axis=1) + other.predict_proba(X)) / 2
    assert_allclose(VotingClassifier.from_fitted([inner, other]).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("trained", [False, True])
def test_a_regressor_inside_another(trained):
    rows, values = noisy_plane()
    inner = VotingRegressor([Ridge(), DecisionTreeRegressor()], "max").fit(rows, np.c_[values, -values])
    inner = VotingRegressor.from_fitted(inner.estimators_, "max") if trained else inner
    assert_allclose(alone(inner).predict(rows), inner.predict(rows), atol=1e-9)
    assert alone(inner).prediction_plan()[0].native


def test_an_inner_ensemble_still_refuses_other_columns_and_follows_its_settings():
    frame = pd.DataFrame(X, columns=list("abcd"))
    inner = VotingClassifier([GaussianNB(), forest()]).fit(frame, CODES)
    outer = VotingClassifier.from_fitted([inner])
    outer.predict_proba(frame)
    inner.set_params(weights=[1, 0])
    assert_allclose(outer.predict_proba(frame), inner.estimators_[0].predict_proba(frame), atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        outer.predict(frame[list("dcba")])


@pytest.mark.parametrize("form", [np.asarray, lambda X: (9 * X).astype(np.int8), pd.DataFrame])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform"])
def test_a_fully_native_prediction_is_one_call_into_the_extension(form, method):
    inner = VotingClassifier([GaussianNB(), DecisionTreeClassifier(max_depth=3)])
    ensemble = VotingClassifier([inner, GridSearchCV(GaussianNB(), {}, cv=2), LogisticRegression()]).fit(
        X, WORDS
    )
    rows, run = form(np.resize(X, (1_200_000, 4))), Vote.run
    with mock.patch.object(Vote, "run", autospec=True, side_effect=run) as spy:
        assert len(getattr(ensemble, method)(rows)) == len(rows)
    assert spy.call_count == 1
