"""Row weights, arguments for one member, metadata routing and learning in pieces."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import noisy_plane, three_classes
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor

X, CODES = three_classes()
y = np.array(["a", "b", "c"])[CODES]
WEIGHTS = np.where(CODES == 0, 9.0, 1.0)
PIECES = np.array_split(np.arange(120), 3)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def scaled(last):
    return Pipeline([("scale", StandardScaler()), ("last", last)])


def booster():
    return XGBClassifier(n_estimators=3, n_jobs=1)


def catboost():
    return CatBoostClassifier(iterations=3, verbose=False, allow_writing_files=False)


@pytest.mark.parametrize(
    ("member", "argument"),
    [
        (LogisticRegression(), "sample_weight"),
        (catboost(), "sample_weight"),
        (VotingClassifier([scaled(GaussianNB())]), "sample_weight"),
        (scaled(LogisticRegression()), "last__sample_weight"),
        (scaled(booster()), "last__sample_weight"),
        (scaled(scaled(GaussianNB())), "last__last__sample_weight"),
        (GridSearchCV(scaled(LogisticRegression()), {"last__C": [1]}, cv=2), "last__sample_weight"),
    ],
)
def test_sample_weight_reaches_the_last_step(member, argument):
    shuffled_index = pd.Series(WEIGHTS, index=np.arange(len(X))[::-1])
    vote = VotingClassifier([member]).fit(X, y, sample_weight=shuffled_index)
    expected = clone(member).fit(X, CODES, **{argument: WEIGHTS}).predict_proba(X)
    assert_allclose(vote.predict_proba(X), expected, atol=1e-6)
    assert not np.allclose(expected, clone(member).fit(X, CODES).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("member", [KNeighborsClassifier(), scaled(KNeighborsClassifier())])
def test_a_member_that_cannot_take_weights_is_named(member):
    with pytest.raises(TypeError, match=r"'knn'.*does not support sample weights.*routing"):
        VotingClassifier([GaussianNB(), ("knn", member)]).fit(X, y, sample_weight=WEIGHTS + 0.5)


def test_routing_gives_weights_to_those_that_ask_and_those_that_cannot_ask(routing):
    members = [
        LogisticRegression().set_fit_request(sample_weight=True),
        booster().set_fit_request(sample_weight=True),
        make_pipeline(booster().set_fit_request(sample_weight="other")),
        catboost(),
        GaussianNB().set_fit_request(sample_weight=False),
        KNeighborsClassifier(),
    ]
    vote = VotingClassifier(members).fit(X, y, sample_weight=WEIGHTS, other=1 / WEIGHTS)
    weighted = {"sample_weight": WEIGHTS}
    arguments = [weighted, weighted, {"other": 1 / WEIGHTS}, weighted, {}, {}]
    expected = [
        clone(member).fit(X, CODES, **own).predict_proba(X) for member, own in zip(members, arguments)
    ]
    assert_allclose(vote.transform(X), np.hstack(expected), atol=1e-6)


def test_routing_of_weights_that_a_member_has_not_decided_on(routing):
    vote = VotingClassifier([GaussianNB()])
    # From scikit-learn 1.10, a member asks for weights by itself unless that is turned off.
    setting = {name: False for name in sklearn.get_config() if name == "enable_metadata_auto_requests"}
    with sklearn.config_context(**setting), pytest.raises(UnsetMetadataPassedError, match="GaussianNB"):
        vote.fit(X, y, sample_weight=WEIGHTS)
    if setting:
        weighted = GaussianNB().fit(X, y, sample_weight=WEIGHTS)
        assert_allclose(vote.fit(X, y, sample_weight=WEIGHTS).predict_proba(X), weighted.predict_proba(X))


def test_routing_passes_through_an_outer_estimator(routing):
    vote = VotingClassifier([GaussianNB().set_fit_request(sample_weight=True), ("off", "drop")])
    outer = make_pipeline(vote).fit(X, y, sample_weight=WEIGHTS)
    assert_allclose(outer.predict_proba(X), GaussianNB().fit(X, y, WEIGHTS).predict_proba(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("routed", [False, True])
def test_an_argument_for_one_member(routed):
    held, held_codes = three_classes(60, seed=1)
    held_out = [(held, np.array(["a", "b", "c"])[held_codes])]
    member = lightgbm.LGBMClassifier(
        n_estimators=60, learning_rate=0.5, early_stopping_rounds=2, verbose=-1, n_jobs=1
    )
    vote = VotingClassifier([("lgbm", member), ("nb", GaussianNB()), ("off", "drop")])
    with sklearn.config_context(enable_metadata_routing=routed):
        vote.fit(X, y, lgbm__eval_set=held_out, off__anything=1)
    assert (
        vote.named_estimators_.lgbm.best_iteration_
        == member.fit(X, y, eval_set=held_out).best_iteration_
        < 60
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lgmb__eval_set": []}, "did you mean 'lgbm'"),
        ({"eval_set": []}, "write it as lgbm__eval_set"),
        ({"sample_weight": [1, 2]}, "150 rows"),
        ({"sample_weight": WEIGHTS * np.nan}, "NaN"),
    ],
)
def test_a_faulty_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        VotingClassifier([("lgbm", "LGBMClassifier")]).fit(X, y, **arguments)


def test_partial_fit_equals_the_members_own_after_every_piece():
    members = [GaussianNB(), SGDClassifier(loss="log_loss", alpha=0.1, random_state=0)]
    trained = LogisticRegression().fit(X, y)
    vote = VotingClassifier([*members, FrozenEstimator(trained)])
    alone = clone(members)
    for rows in PIECES:
        vote.partial_fit(X[rows], pd.Series(y[rows]), classes=["c", "a", "b"], sample_weight=WEIGHTS[rows])
        for member in alone:
            member.partial_fit(X[rows], y[rows], classes=["a", "b", "c"], sample_weight=WEIGHTS[rows])
        expected = np.mean([member.predict_proba(X) for member in [*alone, trained]], axis=0)
        assert_allclose(vote.predict_proba(X), expected, atol=1e-9)
    assert not hasattr(members[0], "classes_")


def test_partial_fit_in_regression_goes_on_from_fit():
    rows, target = noisy_plane()
    vote, alone = VotingRegressor([SGDRegressor(random_state=0)]), SGDRegressor(random_state=0)
    for model in (vote, alone):
        model.fit(rows, target).predict(rows)
        model.partial_fit(rows, -target)
    assert_allclose(vote.predict(rows), alone.predict(rows))


def test_partial_fit_with_several_outputs():
    Y, classes = np.c_[CODES, CODES > 0], [[0, 1, 2], [0, 1]]
    vote, alone = VotingClassifier([MultiOutputClassifier(GaussianNB())]), MultiOutputClassifier(GaussianNB())
    for rows in PIECES:
        vote.partial_fit(X[rows], Y[rows], classes=classes)
        alone.partial_fit(X[rows], Y[rows], classes=classes)
    assert_array_equal(vote.predict(X), alone.predict(X))


def test_partial_fit_needs_every_member_to_have_it():
    assert hasattr(VotingClassifier(["GaussianNB", ("svm", "drop")]), "partial_fit")
    assert not hasattr(VotingClassifier(["GaussianNB", "SVC"]), "partial_fit")


def test_a_refused_piece_changes_nothing():
    vote = VotingClassifier([GaussianNB()])
    with pytest.raises(ValueError, match="classes must be passed"):
        vote.partial_fit(X, y)
    before = vote.partial_fit(X, y, classes=["a", "b", "c"]).predict_proba(X)
    with pytest.raises(ValueError, match=r"not declared.*'z'"):
        vote.partial_fit(X[:2], ["a", "z"])
    with pytest.raises(ValueError, match="4 features"):
        vote.partial_fit(X[:, :2], y)
    assert_array_equal(vote.predict_proba(X), before)
