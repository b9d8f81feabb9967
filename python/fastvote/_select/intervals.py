"""Paired 95% intervals for the difference of two scores on the same rows.

A score that is a mean over rows gets Student's interval. Any other gets that of a jackknife over seeded
groups.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .scoring import Combined, Metric

NO_CLEAR_DIFFERENCE = "no clear difference"
_GROUPS = 20
# A jackknife scores the rows twenty times, so past this many it takes a sample of them.
_MOST_ROWS = 20_000
# Differences below this share of the scores' size are rounding.
_ROUNDING = 1e-12


class Scored(NamedTuple):
    score: float
    # Each row's share of it, or the score without each group. None where there is no score.
    parts: np.ndarray | None


class Difference(NamedTuple):
    value: float
    low: float
    high: float

    def verdict(self, above: str = "better", below: str = "worse") -> str:
        return (
            above
            if self.low > 0
            else below
            if self.high < 0
            else "no score"
            if np.isnan(self.value)
            else NO_CLEAR_DIFFERENCE
        )


class Pairing:
    """`units` numbers the rows that are not independent alike, from 0. By default each row is on its own."""

    def __init__(self, metric: Metric, units: np.ndarray | None = None) -> None:
        self._metric, self._units = metric, units
        weights, rows = metric.sample_weight, len(metric.truth)
        units = np.arange(rows) if units is None else units
        self._count = (
            rows if weights is None and self._units is None else np.count_nonzero(np.bincount(units, weights))
        )
        if not metric.is_a_mean:
            order = np.random.default_rng(0).permutation(units.max() + 1)[units]
            self._share = min(1.0, max(_MOST_ROWS / rows, _GROUPS / self._count))
            sampled = np.flatnonzero(order < self._share * (units.max() + 1))
            groups = order[sampled] % _GROUPS
            self._subsets = [sampled[groups != group] for group in np.unique(groups)]

    def scored(self, combined: Combined) -> Scored:
        metric, (output, labels) = self._metric, combined
        if metric.is_a_mean:
            parts = metric.row_scores(output, labels)
            return Scored(float(np.average(parts, weights=metric.sample_weight)), parts)
        if np.isnan(score := metric.score_or_nan(output, labels)):
            return Scored(score, None)
        without = [
            metric.on(rows).score_or_nan(output[rows], None if labels is None else labels[rows])
            if len(rows)
            else np.nan
            for rows in self._subsets
        ]
        return Scored(score, np.array(without))

    def difference(self, one: Scored, other: Scored) -> Difference:
        """The first score less the second. With too few rows to tell, the interval has no ends."""
        value, rounding = one.score - other.score, _ROUNDING * max(abs(one.score), abs(other.score))
        if one.parts is None or other.parts is None or not np.isfinite(value):
            return Difference(np.nan, np.nan, np.nan)
        gaps, weights = one.parts - other.parts, self._metric.sample_weight
        count = self._count if self._metric.is_a_mean else len(gaps)
        if count < 2 or not np.isfinite(gaps).all():
            return Difference(value, -np.inf, np.inf)
        if self._metric.is_a_mean:
            gaps -= value
            gaps *= 1 / len(gaps) if weights is None else weights / weights.sum()
            sums = gaps if self._units is None else np.bincount(self._units, gaps)
            variance = np.einsum("i,i", sums, sums) * count / (count - 1)
        else:
            variance = gaps.var() * (count - 1) * self._share
        half = float(stdtrit(count - 1, 0.975) * np.sqrt(variance))
        value, half = (0.0 if abs(each) <= rounding else each for each in (value, half))
        return Difference(value, value - half, value + half)


def as_columns(differences: list[Difference], name: str = "difference") -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), np.array(differences).T))
