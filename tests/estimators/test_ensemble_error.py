"""The error of independent voters, against exact fractions."""

from fractions import Fraction
from itertools import product
from math import comb, prod

import numpy as np
import pytest

from fastvote import ensemble_error
from fastvote._diagnose.theory import independent_error


def exact(n, error, tie=1):
    wrong, of = error.as_integer_ratio()
    ways = [comb(n, k) * wrong**k * (of - wrong) ** (n - k) for k in range(n + 1)]
    return float(Fraction(sum(ways[n // 2 + 1 :]) + (n % 2 == 0) * Fraction(tie) * ways[n // 2], of**n))


def test_eleven_classifiers_that_err_a_quarter_of_the_time():
    chance = ensemble_error(n_classifier=11, error=0.25)
    assert type(chance) is float
    assert chance == pytest.approx(0.034327507019042969, rel=1e-15)


@pytest.mark.parametrize(
    "n", [1, 2, 3, 10, 101, *(pytest.param(n, marks=pytest.mark.soak) for n in (2000, 3001))]
)
@pytest.mark.parametrize("error", [0.0, 0.375, 0.484375, 0.5, 0.75, 1.0])
def test_matches_exact_fractions(n, error):
    assert ensemble_error(n, error) == pytest.approx(exact(n, error), rel=1e-11, abs=0)
    assert ensemble_error(n, error, ties="split") == pytest.approx(exact(n, error, 0.5), rel=1e-11, abs=0)


def test_arrays_broadcast():
    counts, errors = np.array([[1], [4], [255]], np.uint8), [0.125, 0.5]
    expected = [[exact(n, error) for error in errors] for n in (1, 4, 255)]
    np.testing.assert_allclose(ensemble_error(counts, errors), expected, rtol=1e-11)


@pytest.mark.parametrize("n", [0, -3, 2.5, np.nan, np.inf, "11", None, True, [3, 0]])
def test_a_bad_count_is_refused(n):
    with pytest.raises(ValueError, match="n_classifier must"):
        ensemble_error(n, 0.25)


@pytest.mark.parametrize("error", [-0.1, 25, np.nan, "0.2", None, [0.2, 1.5]])
def test_a_bad_error_is_refused(error):
    with pytest.raises(ValueError, match="error must"):
        ensemble_error(3, error)


def test_a_misspelt_tie_rule_is_refused():
    with pytest.raises(ValueError, match="did you mean 'split'"):
        ensemble_error(4, 0.2, ties="spilt")


@pytest.mark.parametrize("weights", [[1] * 6, [1, 2, 3, 1, 2, 3], [11, 7, 5, 3, 2, 1], [9, 1, 1, 1, 1, 1]])
def test_unequal_rates_and_weights_match_every_outcome_counted(weights):
    errors, expected = [0.1, 0.25, 0.4, 0.0, 0.55, 0.3], 0
    for wrong in product([0, 1], repeat=6):
        chance = prod(error if errs else 1 - error for error, errs in zip(errors, wrong))
        expected += chance * (np.sign(2 * np.dot(weights, wrong) - sum(weights)) + 1) / 2
    assert independent_error(np.array(errors), np.array(weights) / 10) == pytest.approx(expected, rel=1e-12)


def test_equal_rates_reduce_to_the_binomial():
    assert independent_error(np.full(500, 0.375), np.ones(500)) == pytest.approx(exact(500, 0.375, 0.5))


def test_many_arbitrary_weights_match_a_simulation():
    rng = np.random.default_rng(0)
    errors, weights = rng.uniform(0.3, 0.5, 40), rng.random(40)
    simulated = np.mean((rng.random((200_000, 40)) < errors) @ weights > weights.sum() / 2)
    assert independent_error(errors, weights) == pytest.approx(simulated, abs=0.003)
