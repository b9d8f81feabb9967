"""Shows the exact output of native steps, and which own code has run."""

import contextlib
from collections import Counter
from copy import deepcopy
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from fastvote import VotingRegressor

# So that no row is large enough to be handed back for its rounding.
SMALL = 2.0**-100


def showing(step, X):
    """An ensemble that predicts the fitted step's output times `SMALL`, which is exact."""
    output = step.transform(X)
    identity = LinearRegression().fit(output[:2], np.zeros((2, output.shape[1])))
    identity.coef_, identity.intercept_ = SMALL * np.eye(output.shape[1]), np.zeros(output.shape[1])
    return deepcopy(VotingRegressor.from_fitted([make_pipeline(step, identity)]))


def dense(output):
    return np.asarray(output.toarray() if sparse.issparse(output) else output, float)


def assert_all_native(ensemble, X, handed_back=0):
    plan = ensemble.prediction_plan(X)
    assert all(each.native for member in plan for each in (member, *member.step_plans)), plan
    assert handed_back is None or max(member.handed_back for member in plan) <= handed_back, plan


def assert_same_bits(step, X, fitted_on=None, handed_back=0):
    ours = showing(step, X if fitted_on is None else fitted_on)
    assert_all_native(ours, X, handed_back)
    expected = dense(step.transform(X))
    assert_array_equal(ours.predict(X).reshape(expected.shape) / SMALL, expected)
    return ours


@contextlib.contextmanager
def counting(cls, method="transform"):
    """Counts the calls and the rows of a class's own code."""
    own, counts = getattr(cls, method), Counter()

    def counted(self, X, *arguments, **options):
        counts.update(calls=1, rows=X.shape[0] if hasattr(X, "shape") else len(X))
        return own(self, X, *arguments, **options)

    with mock.patch.object(cls, method, counted):
        yield counts


def linked_models(ensemble, request):
    """The models in the extension that its calls so far have used."""
    routes = ensemble._predictor()._compiled.votes[request]._routes
    return [linked for listed in routes.values() for kept in listed for linked in kept.models.values()]
