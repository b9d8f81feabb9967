"""A member is imported only when the rows or the calls repay that."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier
from fastvote._native.models import Import

X = np.random.default_rng(0).normal(size=(5000, 4))
Y = X[:, 0] * X[:, 1] > 0


@pytest.mark.parametrize(
    ("calls", "imports"),
    [([], 0), ([100], 0), ([1] * 7, 0), ([1] * 8, 1), ([300, 300], 1), ([5000], 1), ([5000, 1], 1)],
)
def test_imports_wait_for_enough_rows_or_calls(calls, imports):
    forest = RandomForestClassifier(5, random_state=0)
    with mock.patch.object(Import, "__init__", autospec=True, side_effect=Import.__init__) as spy:
        ours = VotingClassifier([forest]).fit(X[:300], Y[:300])
        for rows in calls:
            assert_allclose(
                ours.predict_proba(X[:rows]), forest.fit(X[:300], Y[:300]).predict_proba(X[:rows])
            )
    assert spy.call_count == imports


@pytest.mark.parametrize(("method", "imports"), [("predict", 0), ("predict_proba", 1)])
def test_a_quick_model_waits_only_where_its_last_bits_cannot_show(method, imports):
    with mock.patch.object(Import, "__init__", autospec=True, side_effect=Import.__init__) as spy:
        getattr(VotingClassifier([LogisticRegression()]).fit(X[:300], Y[:300]), method)(X[:40])
    assert spy.call_count == imports


def test_steps_are_native_by_the_eighth_call_like_the_model_after_them():
    rows = np.random.default_rng(0).normal(size=(100, 3))
    member = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    ensemble = VotingClassifier([member]).fit(rows, rows[:, 0] > 0)
    for _ in range(8):
        ensemble.predict(rows[:1])
    with mock.patch.object(StandardScaler, "transform", side_effect=AssertionError):
        assert ensemble.predict(rows[:5]).tolist() == (rows[:5, 0] > 0).tolist()
