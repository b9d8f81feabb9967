"""What an ensemble must give: each member's own output on an untouched X, combined with NumPy."""

from copy import deepcopy

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def mean_of(members, X):
    return np.mean([member.predict_proba(deepcopy(X)) for member in members], axis=0)


def shares_of(members, X):
    votes = np.array([np.ravel(member.predict(deepcopy(X))) for member in members])
    return (votes[:, :, None] == members[0].classes_).mean(axis=0)


def assert_votes_plainly(members, X, atol=1e-9, **params):
    """For an average and a majority of trained classifiers, on the first call and on a later one."""
    from fastvote import VotingClassifier

    for rule, expected in {"average": mean_of(members, X), "majority": shares_of(members, X)}.items():
        ensemble, ranked = VotingClassifier.from_fitted(members, rule, **params), np.sort(expected)
        clear = (ranked[:, -1] - ranked[:, -2] > 2 * atol) | (rule == "majority")
        for _ in range(2):
            assert_array_equal(ensemble.predict(X)[clear], ensemble.classes_[expected.argmax(axis=1)][clear])
            assert_allclose(ensemble.predict_proba(X), expected, rtol=0, atol=atol)
