"""The two rules that only values have, beside SciPy."""

import dask.array as da
import numpy as np
import pytest
from instruction_sets import each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gmean, rankdata
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from fastvote import VotingClassifier, VotingRegressor, combine_values


def scores(rng, shape, dtype):
    """Each member has another spread: smooth, tied, clustered, signed zeros, or over many magnitudes."""
    kinds = [
        lambda: rng.normal(size=shape[1:]),
        lambda: rng.integers(-3, 4, shape[1:]),
        lambda: (
            1
            + rng.integers(1000, size=shape[1:]) * np.finfo(dtype).eps
            + 1e9 * (rng.random(shape[1:]) < 0.01)
        ),
        lambda: rng.choice([0.0, -0.0, 1.0], shape[1:]),
        lambda: rng.normal(size=shape[1:]) * 10.0 ** rng.integers(-30, 30, shape[1:]),
        lambda: np.ones(shape[1:]),
    ]
    return np.array([kinds[rng.integers(len(kinds))]() for _ in range(shape[0])], dtype)


@pytest.mark.parametrize("seed", range(40))
def test_rank_is_the_weighted_mean_of_scaled_ranks(seed):
    rng, dtype = np.random.default_rng(seed), [np.float64, np.float32][seed % 2]
    shape = (rng.integers(1, 7), rng.choice([1, 2, 17, 300, 5000, 70_001]), *[2] * (seed % 3 == 0))
    table, weights = scores(rng, shape, dtype), rng.random(shape[0]) if seed % 5 else None
    expected = np.average((rankdata(table, axis=1) - 0.5) / shape[1], axis=0, weights=weights)
    result = combine_values(table, "rank", weights=weights)
    assert result.dtype == dtype
    assert_allclose(result, expected, rtol=10 * np.finfo(dtype).eps)
    assert_array_equal(result, combine_values(table, "rank", weights=weights, n_jobs=1))


def test_rank_omits_missing_values_from_both_the_ranking_and_the_mean():
    table = [[1, np.nan, 3, np.nan], [4, 3, 2, np.nan]]
    expected = [(1 / 4 + 5 / 6) / 2, 1 / 2, (3 / 4 + 1 / 6) / 2, np.nan]
    assert_allclose(combine_values(table, "rank", nan_policy="omit"), expected)
    with pytest.raises(ValueError, match=r"member 0 .* row 1"):
        combine_values(table, "rank")


def test_rank_is_refused_where_not_all_rows_are_at_hand():
    for call in (
        lambda: combine_values(da.ones((2, 9), chunks=3), "rank"),
        lambda: VotingRegressor([Ridge()], "rank").fit([[0], [1]], [0, 1]),
        lambda: VotingClassifier(combination_rule="rank").fit([[0], [1]], [0, 1]),
    ):
        with pytest.raises(ValueError, match="compares each row with all the others"):
            call()


@pytest.mark.parametrize("seed", range(40))
def test_geometric_is_the_weighted_geometric_mean(seed):
    rng, dtype = np.random.default_rng(seed), [np.float64, np.float32][seed % 2]
    shape = (rng.choice([1, 2, 5, 40, 300]), rng.choice([1, 17, 700]), *[3] * (seed % 3 == 0))
    table, weights = np.abs(scores(rng, shape, dtype)), rng.random(shape[0]) if seed % 5 < 3 else None
    table[:, shape[1] // 2 :] += np.finfo(dtype).tiny
    with np.errstate(divide="ignore"):
        expected = np.exp(np.average(np.log(table.astype(np.longdouble)), axis=0, weights=weights))
    for _ in each_instruction_set():
        result = combine_values(table, "geometric", weights=weights)
        assert result.dtype == dtype
        assert_allclose(result, expected.astype(float), rtol=2e-6 if dtype is np.float32 else 1e-12)


@pytest.mark.parametrize("rule", ["rank", "geometric"])
def test_a_weight_is_the_member_listed_that_often(rule):
    table = np.abs(scores(np.random.default_rng(0), (4, 100), np.float64))
    expected = combine_values(table.repeat([2, 0, 1, 5], axis=0), rule)
    table[1] = np.nan
    assert_allclose(combine_values(table, rule, weights=[2, 0, 1, 5]), expected, rtol=1e-12)


def test_geometric_is_exact_for_zeros_and_never_overflows():
    table = [[0, 1e308, 5e-324, 4], [1e308, 1e308, 5e-324, 9]]
    for weights in (None, [1e-9, 1]):
        assert combine_values(table, "geometric", weights=weights)[0] == 0
    assert_allclose(combine_values(table, "geometric"), [0, 1e308, 5e-324, 6], rtol=1e-12)


def test_geometric_refuses_a_negative_value_by_member_and_row():
    with pytest.raises(ValueError, match=r"member 'b' .*negative.* row 2"):
        combine_values({"a": [1, 1, -0.0], "b": [1, 1, -1]}, "geometric")


@pytest.mark.parametrize("native", [True, False])
def test_a_regressor_takes_the_geometric_rule(native):
    X, y = make_regression(300, 4, random_state=0)
    members = [("ridge", Ridge()), ("tree", DecisionTreeRegressor()), ("near", KNeighborsRegressor())]
    ours = VotingRegressor(members, "geometric", weights=[1, 2, 3], native=native).fit(X, y + 1000)
    expected = gmean([each.predict(X) for each in ours.estimators_], weights=np.array([[1], [2], [3]]))
    assert_allclose(ours.predict(X), expected, rtol=1e-12)
    rows = np.vstack([X, -1000 * ours.estimators_[0].coef_])
    with pytest.raises(ValueError, match=r"'ridge'.*negative.* row 300"):
        ours.predict(rows)
