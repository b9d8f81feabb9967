"""An update from more rows reaches every member or none."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from fastvote import VotingClassifier

RNG = np.random.default_rng(0)


def test_members_with_large_arrays_are_updated_in_worker_processes():
    X, y = RNG.random((6, 150_000)), np.arange(6) % 2
    members = [MultinomialNB(), SGDClassifier(loss="log_loss")]
    serial, parallel = (VotingClassifier(members, random_state=0, n_jobs=jobs) for jobs in (None, 2))
    for ensemble in (serial, parallel):
        ensemble.partial_fit(X, y, classes=[0, 1]).partial_fit(X[::-1], y)
    assert_array_equal(parallel.transform(X), serial.transform(X))


def test_a_refused_update_changes_no_member():
    X, y = RNG.random((40, 3)), np.arange(40) % 2
    ensemble = VotingClassifier([GaussianNB(), MultinomialNB()]).partial_fit(X, y, classes=[0, 1])
    before = ensemble.transform(X)
    with pytest.raises(ValueError, match="Negative values"):
        ensemble.partial_fit(X - 0.5, y)
    assert_array_equal(ensemble.transform(X), before)
    assert [member.class_count_.sum() for member in ensemble.estimators_] == [40, 40]
