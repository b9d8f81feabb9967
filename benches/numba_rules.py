"""The rules as fused, parallel Numba loops with no validation, and the memory floor."""

import numpy as np
from numba import njit, prange

BLOCK = 1024


def proba(tensor, rule, weights=None):
    out = np.empty(tensor.shape[1:], tensor.dtype)
    equal = weights is None
    weights = np.ones(len(tensor)) if equal else np.asarray(weights, np.float64)
    kernel = KERNELS[rule if equal or rule not in ("product", "median") else f"weighted {rule}"]
    kernel(tensor.reshape(len(tensor), -1), weights, out.shape[1], out.reshape(-1))
    return out


def floor(tensor):
    """Reads the input once and writes a fresh output once, and computes nothing else."""
    bits = tensor.reshape(len(tensor), -1).view(f"u{tensor.itemsize}")
    out = np.empty(bits.shape[1], bits.dtype)
    _read_and_write(bits, out)
    return out


@njit(parallel=True, cache=True)
def _read_and_write(members, out):
    last = len(members) - 1
    for block in prange(-(-len(out) // (4 * BLOCK))):
        start = block * 4 * BLOCK
        part = out[start : start + 4 * BLOCK]
        part[:] = 0
        # Four streams at once reach a higher bandwidth than one.
        for first in range(0, last + 1, 4):
            a, b = members[first, start:], members[min(first + 1, last), start:]
            c, d = members[min(first + 2, last), start:], members[min(first + 3, last), start:]
            for at in range(len(part)):
                part[at] |= a[at] | b[at] | c[at] | d[at]


def _fused(score, wide=False):
    """Runs `score` on blocks of rows that stay in cache, and normalises each into the output."""

    @njit(parallel=True, fastmath=True, error_model="numpy")
    def kernel(members, weights, width, out):
        size = max(BLOCK // width, 1) * width
        for block in prange(-(-len(out) // size)):
            part = out[block * size : (block + 1) * size]
            if wide:
                scores = np.empty(len(part))
                score(members, weights, width, block * size, scores)
                _normalize(scores, width, part)
            else:
                score(members, weights, width, block * size, part)
                _normalize(part, width, part)

    return kernel


_serial = njit(fastmath=True, error_model="numpy")


@_serial
def _normalize(scores, width, out):
    for start in range(0, len(out), width):
        row, total = scores[start : start + width], 0.0
        for at in range(width):
            total += row[at]
        target, scale = out[start : start + width], 1 / total
        for at in range(width):
            target[at] = row[at] * scale


def _folded(step, initial):
    step = _serial(step)

    @_serial
    def score(members, weights, width, start, scores):
        scores[:] = initial
        for member in range(len(members)):
            given, weight = members[member, start:], scores.dtype.type(weights[member])
            for at in range(len(scores)):
                scores[at] = step(scores[at], given[at], weight)

    return score


_log_sums = _folded(lambda total, value, weight: total + weight * np.log(value), 0.0)


@_serial
def _weighted_product(members, weights, width, start, scores):
    _log_sums(members, weights, width, start, scores)
    for first in range(0, len(scores), width):
        top = scores[first : first + width].max()
        for at in range(first, first + width):
            scores[at] = np.exp(scores[at] - top)


@_serial
def _majority(members, weights, width, start, scores):
    scores[:] = 0
    for member in range(len(members)):
        for first in range(0, len(scores), width):
            row = members[member, start + first :]
            best, top = 0, row[0]
            for at in range(1, width):
                if row[at] > top:
                    best, top = at, row[at]
            scores[first + best] += weights[member]


@_serial
def _median(members, weights, width, start, scores):
    # An insertion network over whole rows has no branches, and vectorises.
    count = len(members)
    tile = members[:, start : start + len(scores)].copy()
    for new in range(1, count):
        for slot in range(min(new, count // 2 + 1)):
            low, high = tile[slot], tile[new]
            for at in range(len(scores)):
                low[at], high[at] = min(low[at], high[at]), max(low[at], high[at])
    for at in range(len(scores)):
        scores[at] = (tile[(count - 1) // 2, at] + tile[count // 2, at]) / 2


@_serial
def _weighted_median(members, weights, width, start, scores):
    # The median is the least value with half of the weight at or below it. Ties at half are not handled.
    half, below = weights.sum() / 2, np.empty(len(scores))
    scores[:] = 2
    for candidate in range(len(members)):
        own = members[candidate, start:]
        below[:] = 0
        for member in range(len(members)):
            other, weight = members[member, start:], weights[member]
            for at in range(len(scores)):
                below[at] += weight if other[at] <= own[at] else 0.0
        for at in range(len(scores)):
            scores[at] = min(scores[at], own[at] if below[at] >= half else 2)


KERNELS = {
    "average": _fused(_folded(lambda total, value, weight: total + weight * value, 0.0)),
    "product": _fused(_folded(lambda total, value, _: total * value, 1.0), wide=True),
    "weighted product": _fused(_weighted_product, wide=True),
    "majority": _fused(_majority),
    "median": _fused(_median),
    "weighted median": _fused(_weighted_median),
    "max": _fused(_folded(lambda top, value, _: max(top, value), 0.0)),
    "min": _fused(_folded(lambda low, value, _: min(low, value), 1.0)),
}
