"""Every rule beside exact fractions, and the cases worked by hand."""

import exact_rules
import numpy as np
import pytest
from exact_rules import RULES, VALUE_RULES
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastvote import combine_proba, combine_values

DTYPES = [np.float64, np.float32]
THREE = [[0.2, 0.5, 0.3], [0.6, 0.3, 0.1], [0.3, 0.4, 0.3]]


def assert_close(result, expected, dtype, steps=50):
    assert result.dtype == dtype
    info = np.finfo(dtype)
    assert_allclose(result, expected, rtol=steps * info.eps, atol=float(info.tiny))


def awkward(rng, shape, dtype):
    """Rows that are smooth, full of ties and zeros, one-hot, or empty."""
    kinds = [
        rng.random(shape),
        rng.integers(3, size=shape) / 4,
        np.eye(shape[2])[rng.integers(shape[2], size=shape[:2])],
    ]
    tensor = np.choose(rng.integers(3, size=(shape[1], 1)), kinds)
    tensor[rng.random(shape[:2]) < 0.05] = 0
    tensor[:, rng.random(shape[1]) < 0.05] = 0
    return tensor.astype(dtype)


def some_weights(rng, members, rule):
    whole = rng.integers(5, size=members)
    whole[rng.integers(members)] += 1
    return [None, whole, whole if rule == "product" else whole / 10][rng.integers(3)]


@pytest.mark.parametrize(
    ("members", "rule", "weights", "expected"),
    [
        (THREE, "average", None, [11 / 30, 12 / 30, 7 / 30]),
        (THREE, "product", None, [36 / 105, 60 / 105, 9 / 105]),
        (THREE, "median", None, [0.3, 0.4, 0.3]),
        (THREE, "majority", [1, 3, 1], [0.6, 0.4, 0]),
        (THREE, "median", [1, 2, 1], [0.45, 0.35, 0.2]),
        ([[1e-200, 1], [1e-200, 1], [1, 1e-250], [1, 1e-250]], "product", None, [1, 1e-100]),
        ([[1, 0], [0, 1], [0.8, 0.2]], "product", None, [0.8, 0.2]),
        ([[1, 0, 0], [1, 0, 0], [0, 1, 0]], "product", None, [1, 0, 0]),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1]], "median", [2, 2, 1], [0.4, 0.4, 0.2]),
        ([[1, 0], [0, 1]], "min", [3, 1], [0.75, 0.25]),
        ([[0.5, 0.5], [0, 0], [0, 0]], "majority", None, [1, 0]),
        ([[0, 1], [0, 1], [1, 0]], "product", [0.1, 0.2, 0.3], [0.5, 0.5]),
    ],
)
@pytest.mark.parametrize("rows", [1, 37])
def test_worked_cases(members, rule, weights, expected, rows):
    tensor = np.array(members, float)[:, None].repeat(rows, axis=1)
    assert_close(combine_proba(tensor, rule, weights=weights), [expected] * rows, np.float64)
    assert_close(exact_rules.proba(tensor, rule, weights)[0], expected, np.float64)


@pytest.mark.parametrize("rows", [1, 37])
def test_half_of_the_weight_on_each_side_gives_the_midpoint(rows):
    values = np.tile([[1], [2], [10]], rows)
    assert_array_equal(combine_values(values, "median", weights=[0.1, 0.2, 0.3]), [6] * rows)
    assert_array_equal(combine_values(values, "median", weights=[0.1, 0.2, 0.3 + 1e-9]), [10] * rows)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("omit", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_probabilities_equal_exact_fractions(rule, omit, dtype):
    rng = np.random.default_rng(0)
    for classes in [*range(2, 11), 15, 16, 17, 33]:
        for members in rng.choice(np.arange(1, 13), 2, replace=False):
            tensor = awkward(rng, (members, rng.choice([1, 3, 19]), classes), dtype)
            if omit:
                tensor[rng.random(tensor.shape) < 0.4 / classes] = np.nan
            weights, normalize = some_weights(rng, members, rule), rng.random() < 0.7
            result = combine_proba(
                tensor, rule, weights=weights, normalize=normalize, nan_policy="omit" if omit else "raise"
            )
            assert_close(result, exact_rules.proba(tensor, rule, weights, normalize), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("omit", [False, True])
@pytest.mark.parametrize("rule", VALUE_RULES)
def test_values_equal_exact_fractions(rule, omit, dtype):
    rng = np.random.default_rng(1)
    for members in [*range(1, 19), 32, 33, 70]:
        shape = (members, *[(1,), (41,), (9, 1), (13, 3)][rng.integers(4)])
        values = (rng.integers(-40, 40, shape) / 8).astype(dtype)
        if omit:
            values[rng.random(shape) < 0.3] = np.nan
        weights = some_weights(rng, members, rule)
        result = combine_values(values, rule, weights=weights, nan_policy="omit" if omit else "raise")
        assert result.dtype == dtype
        assert_allclose(
            result, exact_rules.values(values, rule, weights), rtol=0, atol=50 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("members", [1500, 2049])
@pytest.mark.parametrize("rule", RULES)
def test_thousands_of_members(rule, members):
    rng = np.random.default_rng(2)
    tensor = rng.integers(1, 64, (members, 3, 3)) / 256
    for weights in (None, rng.integers(3, size=members)):
        expected = exact_rules.proba(tensor, rule, weights)
        assert_close(combine_proba(tensor, rule, weights=weights), expected, np.float64, 500)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("classes", [63, 513, 1025, 2500])
def test_many_classes(rule, classes):
    tensor = awkward(np.random.default_rng(classes), (3, 3, classes), np.float64)
    assert_close(combine_proba(tensor, rule), exact_rules.proba(tensor, rule), np.float64)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", ["huge", "tiny", "subnormal", "mixed"])
def test_extreme_probabilities(size, rule, dtype):
    rng, info = np.random.default_rng(3), np.finfo(dtype)
    shape = (4, 20, 3)
    scale = {
        "huge": info.max,
        "tiny": info.tiny * 16,
        "subnormal": info.smallest_subnormal * 16,
        "mixed": rng.choice([info.max, 1, info.tiny * 16], shape),
    }[size]
    tensor = (rng.integers(1, 9, shape) / 8 * scale).astype(dtype)
    for weights in (None, [1, 2, 1, 1]):
        expected = exact_rules.proba(tensor, rule, weights)
        assert_close(combine_proba(tensor, rule, weights=weights), expected, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", VALUE_RULES)
def test_values_near_overflow(rule, dtype):
    top = float(np.finfo(dtype).max)
    values = (np.random.default_rng(4).choice([-1, -0.75, 0.75, 1], (4, 60)) * top).astype(dtype)
    for weights in (None, [1, 2, 2, 1]):
        result = combine_values(values, rule, weights=weights)
        assert_allclose(
            result / top, exact_rules.values(values, rule, weights) / top, atol=4 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [1e-300, 1e-3, 1, 40])
def test_product_with_real_weights_is_a_softmax_of_logarithms(scale, dtype):
    rng = np.random.default_rng(5)
    tensor, weights = rng.random((6, 300, 5), dtype), rng.random(6) * scale
    logs = np.tensordot(weights, np.log(tensor.astype(float)), 1)
    steps = 5000 if dtype == np.float64 else 2
    assert_close(combine_proba(tensor, "product", weights=weights), softmax(logs, axis=1), dtype, steps)
    assert_close(
        combine_proba(tensor, "product", weights=weights, normalize=False), np.exp(logs), dtype, steps
    )


def test_product_with_enormous_weights_picks_one_class():
    tensor = np.random.default_rng(6).random((3, 50, 4))
    result = combine_proba(tensor, "product", weights=[1e308] * 3)
    assert_array_equal(result, np.eye(4)[tensor.prod(axis=0).argmax(axis=1)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", ["average", "median", "min"])
def test_a_slight_member_decides_where_the_others_abstain_or_are_empty(rule, dtype):
    tensor = np.array([[[np.nan, np.nan], [0, 0]], [[0.25, 0.75], [0.25, 0.75]]], dtype)
    options = {"weights": [1, 1e-30 if dtype == np.float32 else 1e-290], "nan_policy": "omit"}
    assert_close(combine_proba(tensor, rule, **options), [[0.25, 0.75]] * 2, dtype)
    assert_close(combine_values(tensor, rule, **options)[0], [0.25, 0.75], dtype)


@pytest.mark.parametrize("rule", RULES)
def test_a_row_of_zeros_is_uniform(rule):
    assert_array_equal(combine_proba(np.zeros((3, 9, 4)), rule), np.full((9, 4), 0.25))
    assert_array_equal(combine_proba(np.zeros((3, 9, 4)), rule, normalize=False), np.zeros((9, 4)))


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_negative_zero_is_zero(rule, normalize):
    tensor = awkward(np.random.default_rng(7), (4, 50, 3), np.float64)
    signed = np.where(tensor == 0, -0.0, tensor)
    expected = combine_proba(tensor, rule, normalize=normalize)
    assert combine_proba(signed, rule, normalize=normalize).tobytes() == expected.tobytes()
