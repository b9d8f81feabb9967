"""An array that another thread is writing gives answers for some mix of its values, and never a panic."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from fastvote import combine_labels, combine_values


@contextmanager
def alternating(array, *states):
    done = threading.Event()

    def write():
        while not done.is_set():
            for state in states:
                np.copyto(array, state)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@pytest.mark.parametrize("spread", [1.0, 1e-15], ids=["apart", "close"])
def test_ranks_stay_ranks(spread):
    rng = np.random.default_rng(0)
    states = 1 + spread * np.stack([rng.normal(size=(2, 50_000)), rng.exponential(size=(2, 50_000))])
    states[:, :, 0] = -1e6 * (spread < 1)
    values = states[0].copy()
    with alternating(values, *states):
        for _ in range(60):
            ranks = combine_values(values, "rank")
            assert ranks.min() > 0 and ranks.max() < 1 and ranks.mean() == pytest.approx(0.5)


def test_text_labels_stay_labels():
    states = np.random.default_rng(0).choice(list("abcdefgh"), (2, 200, 300))
    labels = states[0].copy()
    with alternating(labels, *states):
        for _ in range(60):
            assert set(combine_labels(labels)) <= set("abcdefgh")


@pytest.mark.parametrize("middle", [-1.0, 0.0, 2.0])
def test_values_that_differ_only_in_their_last_bits_are_ranked_exactly(middle):
    values = middle + np.spacing(middle) / 2 * np.random.default_rng(0).integers(-900, 900, size=(2, 5000))
    values[:, :2] = -1e300, 1e300
    assert_allclose(combine_values(values, "rank"), (rankdata(values, axis=1).mean(axis=0) - 0.5) / 5000)
