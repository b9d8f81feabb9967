"""The rules in vectorised NumPy, from a ready tensor and with no validation."""

import numpy as np


def proba(tensor, rule, weights=None):
    scores = values(tensor, rule, weights)
    # A matrix product sums short rows several times faster than `sum(axis=1)`.
    scores /= (scores @ np.ones(scores.shape[1], scores.dtype))[:, None]
    return scores


def values(tensor, rule, weights=None):
    return RULES[rule](tensor, None if weights is None else np.asarray(weights, np.float64))


def labels(votes, n_labels, weights=None):
    """For labels already known to be 0 to n_labels - 1."""
    return _counts(votes, n_labels, weights).argmax(axis=1)


def _average(tensor, weights):
    weights = np.ones(len(tensor)) if weights is None else weights
    return np.tensordot((weights / weights.sum()).astype(tensor.dtype), tensor, 1)


def _product(tensor, weights):
    if weights is None:
        # float32 underflows with a few dozen members.
        return tensor.prod(axis=0, dtype=np.float64 if len(tensor) > 7 else None)
    logs = np.tensordot(weights.astype(tensor.dtype), np.log(tensor), 1)
    logs -= logs.max(axis=1, keepdims=True)
    return np.exp(logs, out=logs)


def _counts(votes, width, weights):
    cells = (votes + np.arange(votes.shape[1]) * width).ravel()
    each = None if weights is None else np.repeat(weights, votes.shape[1])
    return np.bincount(cells, each, votes.shape[1] * width).reshape(-1, width)


def _majority(tensor, weights):
    return _counts(tensor.argmax(axis=2), tensor.shape[2], weights).astype(tensor.dtype, copy=False)


def _median(tensor, weights):
    if weights is None:
        # NumPy's vectorised sort beats `np.median`, which partitions and looks for NaN.
        ordered, count = np.sort(tensor, axis=0), len(tensor)
        return ordered[count // 2] if count % 2 else (ordered[count // 2 - 1] + ordered[count // 2]) / 2
    order = tensor.argsort(axis=0)
    seen, half, slack = weights[order].cumsum(axis=0), weights.sum() / 2, weights.sum() * 1e-12
    ranks = np.stack([(seen < half - slack).sum(axis=0), (seen <= half + slack).sum(axis=0)])
    return np.take_along_axis(tensor, np.take_along_axis(order, ranks, 0), 0).mean(axis=0)


RULES = {
    "average": _average,
    "product": _product,
    "majority": _majority,
    "median": _median,
    "max": lambda tensor, _: tensor.max(axis=0),
    "min": lambda tensor, _: tensor.min(axis=0),
}
