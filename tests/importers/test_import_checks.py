"""An import is checked before it is used, and again whenever a shared member has changed."""

import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor
from fastvote._compile import builder
from fastvote._compile.models import Import

X = np.random.default_rng(0).normal(size=(20_000, 5))
Y, OTHER = (X[:300, 0] * X[:300, 1] > 0).astype(int), (X[:300, 2] > 0).astype(int)
KINDS = [
    LogisticRegression(),
    RandomForestClassifier(5),
    HistGradientBoostingClassifier(max_iter=5),
    LGBMClassifier(n_estimators=5, verbose=-1),
    XGBClassifier(n_estimators=5),
]


def fitted():
    return [clone(kind).fit(X[:300], Y) for kind in KINDS]


def assert_is_mean(ensemble, members, rows=X):
    expected = np.mean([member.predict_proba(rows) for member in members], axis=0)
    assert_allclose(ensemble.predict_proba(rows), expected, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"batch_size": 6000}])
@pytest.mark.parametrize("changed", range(len(KINDS)))
def test_a_member_that_was_refitted_is_imported_again(changed, settings):
    members = fitted()
    ensemble = VotingClassifier.from_fitted(members, n_jobs=2, **settings)
    assert_is_mean(ensemble, members)
    members[changed].fit(X[:300], OTHER)
    assert_is_mean(ensemble, members)
    assert_is_mean(ensemble, members)


def test_a_wrong_import_is_not_used():
    members, wrong, own = fitted(), LogisticRegression().fit(X[:300], OTHER), builder.importer
    ensemble = VotingClassifier.from_fitted(members, n_jobs=2)

    def importer(*name):
        return lambda model, *rest: own(*name)(wrong if model is members[0] else model, *rest)

    with mock.patch.object(builder, "importer", importer):
        assert_is_mean(ensemble, members)
    assert_is_mean(ensemble, members)
    assert [each.native for each in ensemble.prediction_plan()] == [False, True, True, True, True]


def test_a_changed_member_is_not_imported_as_its_former_self():
    member = RandomForestClassifier(5, random_state=0).fit(X[:300], Y)
    ensemble, trees = VotingClassifier.from_fitted([member], n_jobs=2), member.estimators_
    ensemble.predict_proba(X)
    member.estimators_ = clone(member).fit(X[:300], OTHER).estimators_
    assert_is_mean(ensemble, [member], sparse.csr_matrix(X))
    member.estimators_ = trees
    assert_is_mean(ensemble, [member], sparse.csr_matrix(X))


def test_an_error_that_came_of_a_stale_import_is_not_raised():
    members = [LinearRegression().fit(X[:300], X[:300, :2]) for _ in range(2)]
    ensemble = VotingRegressor.from_fitted(members, n_jobs=2)
    ensemble.predict(X)
    members[0].fit(X[:300], X[:300, :3])
    with pytest.raises(ValueError, match="targets"):
        ensemble.predict(X)
    members[1].fit(X[:300], X[:300, :3])
    assert_allclose(ensemble.predict(X), X[:, :3], atol=1e-9)


class Counted(ClassifierMixin, BaseEstimator):
    classes_, calls = np.arange(2), 0

    def predict(self, X):
        return np.zeros(len(X), int)

    def predict_proba(self, X):
        self.calls += 1
        return np.full((len(X), 2), 0.5)


def test_unknown_code_runs_once_though_another_member_has_changed():
    members = [*fitted(), Counted()]
    ensemble = VotingClassifier.from_fitted(members, n_jobs=2)
    ensemble.predict_proba(X)
    members[1].fit(X[:300], OTHER)
    members[-1].calls = 0
    result = ensemble.predict_proba(X)
    assert members[-1].calls == 1
    assert_allclose(result, np.mean([each.predict_proba(X) for each in members], axis=0), atol=1e-6)


def test_a_member_still_judges_the_columns_of_a_large_first_batch():
    member = LogisticRegression().fit(X[:300], Y)
    ensemble = VotingClassifier.from_fitted([member], n_jobs=2)
    with pytest.raises(TypeError, match="Feature names"):
        ensemble.predict_proba(pd.DataFrame(X, columns=[0, 1, 2, 3, "x"]))


@pytest.fixture
def another_thread():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    yield
    done.set()
    thread.join()


@pytest.mark.usefixtures("another_thread")
def test_a_member_that_changes_during_its_import_is_imported_again():
    member, own, coefficients = LogisticRegression().fit(X[:300], Y), Import.__init__, []

    def changing(*arguments):
        if not coefficients:
            coefficients.append(member.coef_)
            member.coef_ = -member.coef_
        own(*arguments)

    ensemble = VotingClassifier.from_fitted([member], n_jobs=2)
    with mock.patch.object(Import, "__init__", changing):
        ensemble.predict_proba(X)
    (member.coef_,) = coefficients
    assert_is_mean(ensemble, [member])


@pytest.mark.usefixtures("another_thread")
def test_what_scipy_notes_on_a_matrix_is_no_change():
    rows = sparse.csr_matrix(X.clip(0))
    ensemble = VotingClassifier.from_fitted([SVC().fit(rows[:300], Y)], "majority", n_jobs=2)
    with mock.patch.object(Import, "__init__", autospec=True, side_effect=Import.__init__) as imports:
        ensemble.predict(rows)
        assert ensemble.prediction_plan(rows)[0].native
    assert imports.call_count == 1
