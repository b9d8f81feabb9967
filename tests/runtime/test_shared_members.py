"""A member is private until something outside the ensemble can hold it, and no way of getting one is
missed.
"""

import copy
import pickle
from unittest import mock

import joblib
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from native_checks import rows_in_own_code
from numpy.testing import assert_allclose
from plain_members import three_classes
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingClassifierCV, diagnose
from fastvote._compile import models

X, y = three_classes()
KINDS = [
    make_pipeline(StandardScaler(), LogisticRegression()),
    RandomForestClassifier(3),
    GradientBoostingClassifier(n_estimators=3),
    HistGradientBoostingClassifier(max_iter=3),
    KNeighborsClassifier(),
    SVC(),
    GridSearchCV(GaussianNB(), {"var_smoothing": [0.1, 1]}, cv=2),
    LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=3),
    VotingClassifier(),
]


def shared(ensemble):
    return [member.shared for member in ensemble.prediction_plan()]


def through_joblib(value, folder, **options):
    joblib.dump(value, folder / "saved")
    return joblib.load(folder / "saved", **options)


COPIES = {
    "deepcopy": lambda value, _: copy.deepcopy(value),
    "pickle": lambda value, _: pickle.loads(pickle.dumps(value, protocol=5)),
    "joblib": through_joblib,
    "memory map": lambda value, folder: through_joblib(value, folder, mmap_mode="c"),
}


def test_members_that_the_ensemble_fitted_are_never_compared():
    ensemble = VotingClassifier(KINDS[1:]).fit(X, y)
    with mock.patch.object(models, "state_of", side_effect=AssertionError):
        repr(ensemble), clone(ensemble), pickle.dumps(ensemble), diagnose(ensemble, X, y), ensemble.pruned()
        assert not any(shared(ensemble))
        assert ensemble.score(X, y) > 0.7


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("member", KINDS, ids=lambda member: type(member).__name__)
def test_a_copy_of_shared_members_is_private(member, how, tmp_path):
    ensemble = VotingClassifier.from_fitted([clone(member).fit(X, y)])
    assert shared(ensemble) == [True]
    assert "copy.deepcopy" in str(ensemble.prediction_plan())
    private = COPIES[how](ensemble, tmp_path)
    assert shared(private) == [False]
    repr(private)
    assert shared(private) == [False]


def test_only_the_frozen_members_are_shared():
    scaler = FrozenEstimator(StandardScaler().fit(X))
    members = [GaussianNB(), FrozenEstimator(GaussianNB().fit(X, y)), make_pipeline(scaler, GaussianNB())]
    assert shared(VotingClassifier(members).fit(X, y)) == [False, True, True]


WAYS = {
    "estimators_": lambda ensemble: ensemble.estimators_[0],
    "named_estimators_": lambda ensemble: ensemble.named_estimators_.lr,
    "a shallow copy": lambda ensemble: copy.copy(ensemble).estimators_[0],
}
FROZEN_WAYS = {
    "the parameter": lambda ensemble: ensemble.classifiers[0][1],
    "get_params": lambda ensemble: ensemble.get_params()["lr"],
    "named_estimators": lambda ensemble: ensemble.named_estimators.lr,
    "a clone": lambda ensemble: clone(ensemble).classifiers[0][1],
}


def assert_follows(ensemble, member):
    for _ in range(2):
        ensemble.predict_proba(X[:1])
        member.coef_[0] += 1
        floor, temperature = getattr(ensemble, "smoothing_", 0), getattr(ensemble, "temperature_", 1)
        expected = (member.predict_proba(X[:1]) + floor) ** (1 / temperature)
        assert_allclose(ensemble.predict_proba(X[:1]), expected / expected.sum(), atol=1e-9)


@pytest.mark.parametrize("kind", [VotingClassifier, VotingClassifierCV])
@pytest.mark.parametrize("way", WAYS)
def test_a_member_that_was_handed_out_is_followed(way, kind):
    ensemble = kind([("lr", LogisticRegression())]).fit(X, y)
    ensemble.predict_proba(X[:1])
    assert_follows(ensemble, WAYS[way](ensemble))
    assert shared(ensemble) == [True]


@pytest.mark.parametrize("way", FROZEN_WAYS)
def test_a_frozen_member_of_a_copy_is_followed_once_it_is_reached(way):
    ensemble = copy.deepcopy(VotingClassifier.from_fitted({"lr": LogisticRegression().fit(X, y)}))
    ensemble.predict_proba(X[:1])
    assert_follows(ensemble, FROZEN_WAYS[way](ensemble))


@pytest.mark.parametrize("how", ["deepcopy", "pickle"])
def test_a_member_or_a_piece_of_one_that_was_copied_beside_its_ensemble_is_followed(how, tmp_path):
    member = LogisticRegression().fit(X, y)
    assert_follows(*COPIES[how]((VotingClassifier.from_fitted([member]), member), tmp_path))
    ensemble, coefficients = COPIES[how]((VotingClassifier.from_fitted([member]), member.coef_), tmp_path)
    before = ensemble.predict_proba(X)
    coefficients[0] += 1
    assert not np.allclose(ensemble.predict_proba(X), before)


def test_a_batch_too_small_to_repay_the_comparison_runs_the_members_own_code():
    booster = GradientBoostingClassifier(n_estimators=50).fit(X, y)
    ensemble, many = VotingClassifier.from_fitted([booster]), np.tile(X, (100, 1))
    ensemble.predict_proba(many)
    assert rows_in_own_code(ensemble, booster, "predict_proba", X[:2]) == 2
    assert rows_in_own_code(ensemble, booster, "predict_proba", many) == 0
