"""The rules in exact fractions, one row at a time, written from their definitions."""

from collections import Counter
from fractions import Fraction
from math import prod

import numpy as np

RULES = ["average", "product", "majority", "median", "max", "min"]
VALUE_RULES = ["average", "median", "max", "min"]


def proba(tensor, rule, weights=None, normalize=True):
    """A member with a NaN in a row abstains from it. The product needs whole weights."""
    return _by_row(tensor, weights, lambda members, kept: _proba_row(members, rule, kept, normalize))


def values(tensor, rule, weights=None):
    tensor = np.asarray(tensor)
    table = tensor.reshape(*tensor.shape[:2], -1)
    return _by_row(table, weights, lambda members, kept: _scores(members, rule, kept)).reshape(
        tensor.shape[1:]
    )


def labels(members, weights=None):
    winners = []
    for row in zip(*members):
        votes = Counter()
        for label, weight in zip(row, _fractions(weights, len(row))):
            votes[label] += weight
        most = max(votes.values())
        winners.append(min(label for label, count in votes.items() if count == most))
    return winners


def _fractions(weights, count):
    # Through the decimal text, so that 0.1 + 0.2 is 0.3.
    return [1] * count if weights is None else [Fraction(str(weight)) for weight in weights]


def _by_row(tensor, weights, combine):
    tensor = np.asarray(tensor, np.float64)
    weights = _fractions(weights, len(tensor))
    out = np.full(tensor.shape[1:], np.nan)
    for index, row in enumerate(tensor.swapaxes(0, 1)):
        kept = [member for member in np.flatnonzero(~np.isnan(row).any(axis=1)) if weights[member]]
        if kept:
            out[index] = combine(
                [list(map(Fraction, row[m].tolist())) for m in kept], [weights[m] for m in kept]
            )
    return out


def _proba_row(members, rule, weights, normalize):
    scores = _scores(members, rule, weights)
    if not normalize:
        return scores
    if not any(scores) and rule == "product":
        scores = _product_limit(members, weights)
    if not any(scores) and rule in ("min", "median"):
        scores = _scores(members, "average", weights)
    total = sum(scores)
    return [score / total if total else 1 / len(scores) for score in scores]


def _scores(members, rule, weights):
    if rule == "majority":
        scores = [Fraction(0)] * len(members[0])
        for member, weight in zip(members, weights):
            scores[member.index(max(member))] += weight if any(member) else 0
        return scores
    return [_SCORE[rule](column, weights) for column in zip(*members)]


def _median(column, weights):
    """The midpoint of the lowest value that reaches half of the weight and the lowest that passes it."""
    half, seen, low = Fraction(sum(weights), 2), 0, None
    for value, weight in sorted(zip(column, weights)):
        seen += weight
        if low is None and seen >= half:
            low = value
        if seen > half:
            return (low + value) / 2


def _product_limit(members, weights):
    columns = list(zip(*members))
    zeros = [sum(weight for value, weight in zip(column, weights) if not value) for column in columns]
    return [
        _SCORE["product"]([value or Fraction(1) for value in column], weights) * (count == min(zeros))
        for column, count in zip(columns, zeros)
    ]


_SCORE = {
    "average": lambda column, weights: sum(v * w for v, w in zip(column, weights)) / sum(weights),
    "product": lambda column, weights: prod(v**w for v, w in zip(column, weights)),
    "median": _median,
    "max": lambda column, _: max(column),
    "min": lambda column, _: min(column),
}
