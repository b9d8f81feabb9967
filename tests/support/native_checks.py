"""Compares an ensemble of one member with the member itself."""

import re
from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
from instruction_sets import each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from fastvote import VotingClassifier, VotingRegressor
from fastvote._members.wrappers import unwrapped

# Batches of these sizes take different traversals.
ONE, FEW, MANY = 1, 7, 1203


def classifies(member):
    return is_classifier(member) or type(member).__name__ == "CatBoostClassifier"


def alone(member, rule="average"):
    """With a private copy of the member, so that even one row is predicted natively."""
    return deepcopy((VotingClassifier if classifies(member) else VotingRegressor).from_fitted([member], rule))


def runs_natively(ensemble):
    (step,) = ensemble.prediction_plan()
    return step.native


def rows_in_own_code(ensemble, member, method, X):
    final = unwrapped(member)[1]
    own, rows = getattr(type(final), method), []

    def counted(self, X, **options):
        rows.append(X.shape[0])
        return own(self, X, **options)

    with mock.patch.object(type(final), method, counted):
        getattr(ensemble, method)(X)
    return sum(rows)


def batches(rows):
    yield np.arange(max(rows, MANY)) % rows
    for size in (FEW, ONE):
        for start in range(0, min(rows, 20 * size), size):
            yield np.arange(start, min(start + size, rows))


def assert_agrees(member, X, *, native=True, tolerance=None, hands_back=0.0):
    """`hands_back` is the share of the rows that may need its own code, apart from all but tied votes.

    At 1, the member is native but this input is not, so every row must go to its own code.
    """
    if tolerance is None:
        tolerance = 1e-6 if type(member).__module__.startswith("xgboost") else 1e-9
    calls = [(alone(member), "predict")]
    if classifies(member):
        calls = [(alone(member), "predict_proba"), (alone(member, "majority"), "predict")]
        calls = calls[not hasattr(member, "predict_proba") :]
    parts = [(rows, _safe_indexing(X, rows)) for rows in batches(X.shape[0])]
    for ensemble, method in calls:
        assert runs_natively(ensemble) == native, ensemble.prediction_plan()
        expected = getattr(member, method)(X)
        expected = expected[:, 0] if expected.shape[1:] == (1,) and method == "predict" else expected
        if method == "predict_proba":
            expected = expected / expected.sum(axis=1, keepdims=True, dtype=float)
        for _ in each_instruction_set():
            for rows, part in parts:
                result = getattr(ensemble, method)(part)
                if method == "predict" and classifies(member):
                    assert_array_equal(result, expected[rows])
                else:
                    scale = max(np.abs(expected).max(), 1)
                    assert_allclose(result, expected[rows], rtol=0, atol=tolerance * scale, equal_nan=False)
        assert runs_natively(ensemble) == native, ensemble.prediction_plan()
        # The plan is for the member. This shows that the input did not send it back to its own code.
        rows, part = parts[0]
        allowed = hands_back * len(rows)
        if classifies(member) and hasattr(member, "predict_proba"):
            ranked = np.sort(member.predict_proba(part))
            ties = np.sum(ranked[:, -1] - ranked[:, -2] < 1e-5)
            # A lone row goes back twice over.
            allowed += ties + (ties == 1)
        in_own_code = rows_in_own_code(ensemble, member, method, part)
        if native and hands_back < 1:
            assert in_own_code <= allowed
        elif method not in vars(member):
            assert in_own_code == len(rows)


def assert_both_refuse(member, X):
    with pytest.raises((ValueError, TypeError)) as refusal:
        member.predict(X)
    for rule in ("average", "majority") if classifies(member) else ("average",):
        ensemble = alone(member, rule)
        assert runs_natively(ensemble)
        for part in (X, _safe_indexing(X, np.arange(MANY) % X.shape[0])):
            with pytest.raises(refusal.type):
                ensemble.predict(part)


def thresholds(member):
    """(feature, threshold) for every split of a model fitted on numbers in an array."""
    if hasattr(member, "tree_"):
        return list(zip(member.tree_.feature, member.tree_.threshold))
    if hasattr(member, "estimators_"):
        return [split for tree in np.ravel(member.estimators_) for split in thresholds(tree)]
    if hasattr(member, "_predictors"):
        nodes = np.concatenate([tree.nodes for stage in member._predictors for tree in stage])
        return nodes[nodes["is_leaf"] == 0][["feature_idx", "num_threshold"]].tolist()
    if hasattr(member, "get_booster"):
        splits = re.findall(r"\[f(\d+)<(.+?)\]", "".join(member.get_booster().get_dump()))
        return [(int(feature), float(np.float32(value))) for feature, value in splits]
    text = member.booster_.model_to_string()
    features, values = (
        " ".join(re.findall(f"^{key}=(.*)", text, re.M)).split() for key in ("split_feature", "threshold")
    )
    return list(zip(map(int, features), map(float, values)))


def rows_on_thresholds(member, rng, extra=(), rows=MANY):
    """Every value is a threshold, its neighbour in either precision, or one of `extra`."""
    splits, columns = thresholds(member), []
    for column in range(member.n_features_in_):
        on = np.array([0.0, *(value for feature, value in splits if feature == column and abs(value) < 1e30)])
        near = [
            np.nextafter(t, t.dtype.type(end)) for t in (on, on.astype("f4")) for end in (-np.inf, np.inf)
        ]
        # Halfway between two float32 values, where the cast has to break a tie.
        halves = [(on.astype("f4") + other.astype("f8")) / 2 for other in near[2:]]
        columns.append(rng.choice(np.concatenate([on, on.astype("f4"), *near, *halves]), rows))
    X = np.column_stack(columns)
    for value in extra:
        X[rng.random(X.shape) < 0.05] = value
    return X
