"""Races fastvote against its rivals: the same job, in turn, in one process.

`pytest benches` runs everything, `-k` selects, and BENCH_SCALE=0.01 shrinks the data for a smoke run.
"""

import math
import os
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
# OpenMP, OpenBLAS and ONNX Runtime threads spin after a call, and would take the next one's cores.
PAUSE = 0.05 * min(SCALE, 1)
BUDGET = 0.1 * min(SCALE, 1)
SLOW = 0.5 * min(SCALE, 1)
TWO_THREADS = ThreadPoolExecutor(2)
# Chunks of this many rows also stay in cache better than a large batch.
CHUNK_ROWS = 10_000


def scaled(size, least=50):
    """A number of rows, shrunk in a smoke run."""
    return max(int(size * SCALE), min(size, least))


@dataclass(frozen=True)
class Rival:
    call: Callable[[], Any]
    # The least speed-up wanted: the rival's time over fastvote's. "Within 1.3x" is 1 / 1.3.
    target: float | None = None
    # Whether the target is for the geometric mean of the group, rather than for each case.
    on_mean: bool = False
    # The largest error allowed, beside the first rival's answer. None: the answer is not comparable.
    tolerance: float | None = 1e-9


def own_code(method, X, target=None, name="scikit-learn"):
    """The rivals that anyone has: a method on all of X, and on two threads over chunks of its rows."""
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    size = min(CHUNK_ROWS, math.ceil(rows / 2))

    def in_chunks():
        return np.concatenate([*TWO_THREADS.map(lambda at: method(X[at : at + size]), range(0, rows, size))])

    # Among tied neighbours, another batch can give another answer.
    threaded = {"two threads": Rival(in_chunks, tolerance=None)} if rows > 1 else {}
    return {name: Rival(partial(method, X), target)} | threaded


def largest_error(answer, expected):
    """The largest difference, relative where values exceed 1. For labels, the share that differ."""
    if isinstance(expected, (list, tuple)):
        return max(largest_error(*pair) for pair in zip(answer, expected, strict=True))
    answer, expected = np.asarray(answer), np.asarray(expected)
    assert answer.shape == expected.shape
    if expected.dtype.kind != "f":
        return float(np.mean(answer != expected))
    assert np.array_equal(np.isnan(answer), np.isnan(expected))
    return float(np.nanmax(np.abs(answer - expected) / np.maximum(np.abs(expected), 1), initial=0))


def timed(call):
    start = time.perf_counter()
    answer = call()
    return answer, time.perf_counter() - start


def schedule(seconds):
    """Rounds, and calls in a round, for a call that takes about this long."""
    calls = math.ceil(1e-3 / seconds)
    least = 1 if seconds > 3 * SLOW else 2 if seconds > SLOW else 3
    return min(max(int(BUDGET / (calls * seconds)), least), 30), calls


def best_time(call, rounds, calls):
    return min(timeit.repeat(call, repeat=rounds, number=calls)) / calls


def run_race(benchmark, ours, rivals, tolerance, rounds):
    """Returns each contestant's first and best times, and its largest error.

    `ours` maps labels to fastvote's calls. They are warmed and timed as the rivals are.
    """
    contestants = rivals | {label: Rival(call, tolerance=tolerance) for label, call in ours.items()}
    results, expected = {}, None
    for name, contestant in contestants.items():
        time.sleep(PAUSE)
        answer, first = timed(contestant.call)
        expected = answer if not results else expected
        error = None if contestant.tolerance is None else largest_error(answer, expected)
        assert error is None or error <= contestant.tolerance, f"{name} is off by {error:.3g}"
        del answer
        seconds = first
        for _ in range(0 if rounds or first > SLOW else 10):
            seconds = min(seconds, timed(contestant.call)[1])
            if seconds > BUDGET:
                break
        planned, calls = schedule(seconds)
        if name == next(iter(ours)) and benchmark.enabled and benchmark.stats is None:
            benchmark.pedantic(contestant.call, rounds=rounds or planned, iterations=calls)
            seconds = benchmark.stats.stats.min
        else:
            seconds = best_time(contestant.call, rounds or planned, calls)
        results[name] = {"seconds": seconds, "first": first, "error": error}
    return results
