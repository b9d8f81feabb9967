"""Fits the weights, the floor and the temperature together, under log loss on out-of-fold probabilities."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .. import _fastvote_core as core
from .._compile.operations import Temper
from .scoring import Metric

# After N rows without an event, its chance may still be about this many in N.
_FLOOR = 3.0
# The pulls towards equal weights and towards a temperature of 1, each worth a few rows.
_EVEN, _MILD = 2.0, 4.0
# A member with less than this share of an equal weight is dropped.
_LEAST_SHARE = 0.25
# With more values than this, most steps are taken on a sample of the rows, which has about as many.
_CACHED_VALUES = 1 << 20
_LEAST_SAMPLE, _MOST_ROUNDS = 1000, 12

# From the weights and the temperature to the loss, its slope along 1 / temperature, and those along the
# weights.
Loss = Callable[[np.ndarray, float], np.ndarray]


def fit_blend(outputs: Sequence[np.ndarray], metric: Metric, rows: float) -> tuple[np.ndarray, Temper]:
    """`rows` is how many rows the metric's are worth, given their weights and repeats."""
    everyone = np.arange(len(outputs))
    weights, temper = _solve(outputs, metric, rows, np.zeros(len(outputs) + 1))
    kept = everyone[weights >= _LEAST_SHARE / len(outputs)]
    if len(kept) < len(outputs):
        start = np.log([*weights[kept], temper.temperature])
        weights = np.zeros(len(outputs))
        weights[kept], temper = _solve([outputs[member] for member in kept], metric, rows, start)
    return weights, temper


def fit_temper(output: np.ndarray, metric: Metric, rows: float) -> Temper:
    """For probabilities that are combined already."""
    return _solve([output], metric, rows, np.zeros(2))[1]


def _loss(outputs: Sequence[np.ndarray], metric: Metric, rows: float, some: slice | np.ndarray) -> Loss:
    """That of some of the rows, scaled up to stand for them all."""
    outputs, truth = [output[some] for output in outputs], metric.truth[some].astype(np.float64)
    row_weights = None if metric.sample_weight is None else metric.sample_weight[some]
    scale = rows / (len(truth) if row_weights is None else row_weights.sum())

    def loss(weights: np.ndarray, temperature: float) -> np.ndarray:
        temper = (_FLOOR / rows, temperature)
        return scale * np.array(
            core.blend_loss(list(outputs), weights, temper, truth, row_weights, metric.n_jobs)
        )

    return loss


def _solve(
    outputs: Sequence[np.ndarray], metric: Metric, rows: float, x: np.ndarray
) -> tuple[np.ndarray, Temper]:
    """`x` has the logarithms of the weights, up to a constant, and then that of the temperature."""
    exact, (count, width) = _loss(outputs, metric, rows, slice(None)), outputs[0].shape
    counted = np.arange(count) if metric.sample_weight is None else np.flatnonzero(metric.sample_weight)
    size = max(_CACHED_VALUES // (len(outputs) * width), _LEAST_SAMPLE, 40 * len(outputs))
    if 4 * size < len(counted):
        some = np.sort(np.random.default_rng(0).choice(counted, size, replace=False))
        x = _by_sample(exact, _loss(outputs, metric, rows, some), x, rows)
    else:
        x = _minimum(exact, x, rows)[0]
    return _weights(x), Temper(_FLOOR / rows, float(np.exp(x[-1])))


def _weights(x: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(x[:-1]))


def _objective(x: np.ndarray, found: np.ndarray) -> tuple[float, np.ndarray]:
    """With its gradient, given what the loss is at `x`."""
    logs, (loss, by_power), slopes = log_softmax(x[:-1]), found[:2], found[2:]
    weights = np.exp(logs)
    by_logs = weights * (slopes - weights @ slopes) + _EVEN * (weights - 1 / len(weights))
    gradient = np.append(by_logs, 2 * _MILD * x[-1] - by_power * np.exp(-x[-1]))
    return loss - _EVEN * logs.mean() + _MILD * x[-1] ** 2, gradient


def _minimum(loss: Loss, start: np.ndarray, rows: float) -> tuple[np.ndarray, float]:
    """By L-BFGS. The bounds only keep its trial steps from overflowing."""
    bounds = [(-40, 40)] * (len(start) - 1) + [(-5, 5)]
    options = {"ftol": 1e-5 / max(rows, 1e4), "gtol": 1e-5, "maxcor": 30}
    result = minimize(
        lambda x: _objective(x, loss(_weights(x), np.exp(x[-1]))),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=options,
    )
    return result.x, result.fun


def _by_sample(exact: Loss, rough: Loss, x: np.ndarray, rows: float) -> np.ndarray:
    """The same minimum in few passes over all the rows.

    Each round minimises the sample's loss, tilted to have the exact value and slopes where the round starts.
    """
    best = np.inf, x
    for _ in range(_MOST_ROUNDS):
        weights, temperature = _weights(x), np.exp(x[-1])
        found = exact(weights, temperature)
        if (value := _objective(x, found)[0]) > best[0]:
            break
        best, gaps = (value, x), found - rough(weights, temperature)

        def tilted(
            own: np.ndarray, heat: float, gaps: np.ndarray = gaps, at: tuple = (weights, temperature)
        ) -> np.ndarray:
            moved = gaps[1] * (1 / heat - 1 / at[1]) + gaps[2:] @ (own - at[0])
            return rough(own, heat) + gaps + moved * (np.arange(len(gaps)) == 0)

        x, hoped = _minimum(tilted, x, rows)
        # A tenth of one row's loss is far below what chance moves it by.
        if value - hoped < 0.1:
            return x
    return _minimum(exact, best[1], rows)[0]
