"""What must not change a result: how weights are spelt, order, threads, blocks and the instruction set."""

import threading
from itertools import pairwise

import numpy as np
import pytest
from exact_rules import RULES, VALUE_RULES
from instruction_sets import each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal

from fastvote import combine_labels, combine_proba, combine_values

CALLS = [(combine_proba, rule) for rule in RULES] + [(combine_values, rule) for rule in VALUE_RULES]
every_call = pytest.mark.parametrize(("combine", "rule"), CALLS)


def outputs(shape, dtype=np.float64, seed=0):
    """Mostly smooth, so that rounding shows, with stretches of ties, zeros and tiny values."""
    rng = np.random.default_rng(seed)
    tensor = rng.random(shape)
    tensor[:, 5:25] = rng.integers(3, size=tensor[:, 5:25].shape) / 2
    tensor[:, 25:30] **= 200
    return tensor.astype(dtype)


def weightings(members):
    rng = np.random.default_rng(1)
    return [None, rng.integers(1, 4, members), rng.random(members)]


@every_call
@pytest.mark.parametrize("weights", [[2, 1, 0, 3, 1], [1, 1, 1, 1, 2], [40, 25, 0, 1, 64]])
def test_a_weight_is_the_member_listed_that_often(combine, rule, weights):
    tensor = outputs((5, 200, 3))
    expected = combine(tensor.repeat(weights, axis=0), rule)
    assert_allclose(combine(tensor, rule, weights=weights), expected, rtol=1e-11, atol=1e-300)


@every_call
@pytest.mark.parametrize("poison", [np.nan, np.inf, -1])
def test_a_member_of_weight_zero_is_not_read(combine, rule, poison):
    tensor = outputs((4, 100, 3))
    tensor[1] = poison
    expected = combine(tensor[[0, 2, 3]], rule, weights=[1, 2, 0.5])
    assert_array_equal(combine(tensor, rule, weights=[1, 0, 2, 0.5]), expected)


@pytest.mark.parametrize("unread", [np.zeros((10, 3)), np.full((10, 3), "text")])
def test_a_member_of_weight_zero_does_not_decide_the_type(unread):
    member = outputs((1, 10, 3), np.float32)[0]
    result = combine_proba([unread, member], weights=[0, 1])
    assert result.dtype == np.float32
    assert_array_equal(result, combine_proba([member]))


@pytest.mark.parametrize(("combine", "rule"), [call for call in CALLS if call[1] != "product"])
@pytest.mark.parametrize("scale", [1e-310, 0.1, 7, 5e307])
def test_only_the_proportions_of_weights_matter(combine, rule, scale):
    tensor, weights = outputs((4, 100, 3)), np.array([1, 2, 3, 2])
    expected = combine(tensor, rule, weights=weights)
    assert_allclose(combine(tensor, rule, weights=weights * scale), expected, rtol=1e-12)


@every_call
def test_the_members_order_changes_only_rounding(combine, rule):
    tensor, weights = outputs((7, 300, 4)), np.array([0.1, 0.2, 0.3, 0.1, 0.2, 0.3, 0.6])
    expected = combine(tensor, rule, weights=weights)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(7)
        result = combine(tensor[order], rule, weights=weights[order])
        assert_allclose(result, expected, rtol=1e-12, atol=1e-300)
        if rule == "majority":
            assert_array_equal(result.argmax(axis=1), expected.argmax(axis=1))


@every_call
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_thread_count_changes_no_bit(combine, rule, dtype):
    tensor = outputs((5, 20_011, 3), dtype)
    for weights in weightings(5):
        results = {
            combine(tensor, rule, weights=weights, n_jobs=n_jobs).tobytes() for n_jobs in (1, 2, 7, -1)
        }
        assert len(results) == 1


@every_call
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("classes", [1, 2, 5, 19, 130])
def test_a_row_has_the_same_bits_in_any_batch(combine, rule, dtype, classes):
    tensor = outputs((6, 2100 // classes + 40, classes), dtype)
    tensor[2, 33] = np.nan
    rows = tensor.shape[1]
    cuts = sorted({0, 1, 2, 5, 12, 31, 34, 1024 // classes + 34, rows - 1, rows})
    for weights in [*weightings(6), [0.1] * 6]:
        options = {"weights": weights, "nan_policy": "omit"}
        parts = [combine(tensor[:, start:stop], rule, **options) for start, stop in pairwise(cuts)]
        assert_array_equal(np.concatenate(parts), combine(tensor, rule, **options))


@every_call
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_instruction_set_changes_no_bit(combine, rule, dtype):
    for members, classes in [(1, 1), (2, 2), (3, 3), (4, 5), (9, 7), (6, 9), (5, 16), (26, 37)]:
        tensor = outputs((members, 131, classes), dtype)
        tensor[0, 40:45] = -0.0
        holed = np.where(outputs(tensor.shape, seed=2) < 0.02, np.nan, tensor)
        for weights in weightings(members):
            for given in (tensor, holed):
                results = {
                    combine(given, rule, weights=weights, nan_policy="omit").tobytes()
                    for _ in each_instruction_set()
                }
                assert len(results) == 1


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_instruction_set_finds_a_bad_value_in_every_lane(rule, dtype):
    for _ in each_instruction_set():
        for position in range(23 * 3):
            tensor = outputs((6, 23, 3), dtype)
            tensor[position % 6].flat[position] = [np.nan, np.inf, -1e-30, -np.inf, -np.nan][position % 5]
            with pytest.raises(ValueError, match=f"member {position % 6} .* row {position // 3}$"):
                combine_proba(tensor, rule, weights=weightings(6)[position % 7 % 3])


@pytest.mark.parametrize(("members", "labels"), [(5, 3), (5, 50), (200, 1000)])
def test_votes_do_not_depend_on_threads_or_instruction_set(members, labels):
    votes = np.random.default_rng(3).integers(labels, size=(members, 150_000 // members))
    for weights in weightings(members):
        results = {
            combine_labels(votes, weights=weights, n_jobs=n_jobs).tobytes()
            for _ in each_instruction_set()
            for n_jobs in (1, 3)
        }
        assert len(results) == 1


def test_other_threads_run_during_a_long_call():
    tensor, ticks, done = np.broadcast_to(outputs((301, 1, 4)), (301, 20_000, 4)), [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    thread = threading.Thread(target=tick)
    thread.start()
    before = len(ticks)
    combine_proba(tensor, "median", weights=weightings(301)[2], n_jobs=1)
    during = len(ticks) - before
    done.set()
    thread.join()
    assert during > 5
