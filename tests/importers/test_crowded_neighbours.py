"""Neighbours where very many points are about as near as the `k`th."""

import time

import numpy as np
import pytest
from instruction_sets import each_instruction_set
from native_checks import alone
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor


def table(rows, features, dtype=np.float32, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, features)).astype(dtype)
    return X, (X[:, 1] + X[:, 2] > 0).astype(int)


def handed_back(model, rows):
    """Once the outputs are found to be the model's own."""
    ensemble, method = alone(model), "predict_proba" if hasattr(model, "classes_") else "predict"
    ensemble.prediction_plan()
    for _ in each_instruction_set():
        assert_allclose(getattr(ensemble, method)(rows), getattr(model, method)(rows), rtol=0, atol=1e-6)
    (plan,) = ensemble.prediction_plan(rows)
    assert plan.native
    return plan.handed_back


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("middle", [2010, 50_000])
def test_float32_with_a_column_far_from_zero_stays_native(middle, compiled):
    X, y = table(3400, 20)
    X[:, 0] = middle + np.random.default_rng(1).integers(-15, 15, len(X))
    with config_context(enable_cython_pairwise_dist=compiled):
        assert handed_back(KNeighborsClassifier().fit(X[:3000], y[:3000]), X[3000:]) <= 4


@pytest.mark.parametrize("features", [3, 20])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("dtype", "far"), [(np.float32, -9999999), (np.float32, -99999), (np.float64, 1e30)])
def test_rows_far_from_all_points_get_the_members_own_answers(dtype, far, power, features):
    X, y = table(5200, features, dtype)
    model, rows = KNeighborsClassifier(algorithm="brute", p=power).fit(X[:5000], y[:5000]), X[5000:].copy()
    rows[::10, 0] = far
    handed_back(model, rows)


def test_a_search_that_is_given_up_leaves_the_next_rows_native():
    X, y = table(5200, 3, np.float64)
    rows = X[5000:].copy()
    rows[::10, 0] = 1e30
    assert handed_back(KNeighborsClassifier(algorithm="kd_tree").fit(X[:5000], y[:5000]), rows) == 20


@pytest.mark.parametrize("far", [-1e30, 1e30])
def test_a_far_crowd_of_points_does_not_hide_the_near_ones(far):
    X, y = table(8292, 20, np.float64)
    X[:4096, 0] = far
    assert handed_back(KNeighborsClassifier().fit(X[:8192], y[:8192]), X[8192:]) == 0


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("k", [3, 40])
def test_every_one_of_many_duplicates_counts(k, algorithm):
    X = np.random.default_rng(0).integers(2, size=(6000, 3)).astype(float)
    y = X @ [1.0, 2.0, 4.0]
    model, rows = KNeighborsRegressor(k, algorithm=algorithm), np.unique(X, axis=0).repeat(5, axis=0) + 0.1
    assert handed_back(model.fit(X, y), rows) == 0
    y[3000] += 1
    assert handed_back(model.fit(X, y), rows) == 5


@pytest.mark.soak
@pytest.mark.parametrize("features", [3, 20])
def test_far_rows_take_little_longer_than_in_own_code(features):
    X, y = table(40_000, features)
    model, rows = KNeighborsClassifier(algorithm="brute").fit(X, y), table(500, features, seed=1)[0]
    rows[::5, 0] = -9999999
    ensemble = alone(model)
    ensemble.prediction_plan(rows)

    def seconds(each):
        start = time.perf_counter()
        each.predict_proba(rows)
        return time.perf_counter() - start

    ours, own = (min(seconds(each) for _ in range(5)) for each in (ensemble, model))
    assert ours < 3 * own
