"""How often a majority of independent members is wrong."""

from typing import Any, Literal

import numpy as np
from scipy.stats import binom

from .._arrays.choices import unknown

# Sums of weights closer than this share of the total are equal, as in the kernels.
_SLACK = 1e-12
# Past this many distinct sums of weights, near ones are merged.
_MAX_SUMS = 1 << 14


def ensemble_error(n_classifier: Any, error: Any, *, ties: Literal["error", "split"] = "error") -> Any:
    """The chance that the majority of independent binary classifiers is wrong.

    Parameters
    ----------
    n_classifier : int or array-like of int
        How many classifiers vote.
    error : float or array-like of float
        The chance that one of them is wrong. It is broadcast against `n_classifier`.
    ties : {"error", "split"}
        Whether an even split counts as an error, or as half of one.

    Returns
    -------
    float or ndarray
        A float if both arguments are scalars.

    Examples
    --------
    >>> from fastvote import ensemble_error
    >>> round(ensemble_error(n_classifier=11, error=0.25), 6)
    0.034328
    """
    if ties not in ("error", "split"):
        raise unknown("ties", ties, ("error", "split"))
    n, rate = np.asarray(n_classifier), np.asarray(error)
    if n.dtype.kind not in "iuf" or not np.all(np.isfinite(n) & (n >= 1) & (n == np.floor(n))):
        raise ValueError(f"n_classifier must be a whole number of at least 1, not {n_classifier!r}")
    if rate.dtype.kind not in "iuf" or not np.all((rate >= 0) & (rate <= 1)):
        raise ValueError(f"error must be a probability between 0 and 1, not {error!r}")
    n, rate = n.astype(np.float64), rate.astype(np.float64)
    chance = binom.sf(np.ceil(n / 2) - 1, n, rate)
    if ties == "split":
        chance = (chance + binom.sf(np.floor(n / 2), n, rate)) / 2
    return float(chance) if np.ndim(chance) == 0 else chance


def independent_error(errors: np.ndarray, weights: np.ndarray) -> float:
    """`ensemble_error` with `ties="split"`, for members whose error rates and weights differ."""
    weights = weights / weights.max()
    # The distribution of the share of the weight that is wrong, built a member at a time.
    shares, chances = np.zeros(1), np.ones(1)
    for error, share in zip(errors, weights / weights.sum()):
        shares = np.concatenate([shares, shares + share])
        chances = np.concatenate([chances * (1 - error), chances * error])
        shares, chances = _merged(shares, chances, _SLACK)
        if len(shares) > _MAX_SUMS:
            shares, chances = _merged(shares, chances, 1 / _MAX_SUMS)
    tied = abs(shares - 0.5) <= _SLACK
    return float(chances @ np.where(tied, 0.5, shares > 0.5))


def _merged(shares: np.ndarray, chances: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Joins the shares that round to one multiple of `step`, at their mean."""
    # Chances that have all but underflowed would give a mean with no correct digits.
    possible = chances > 1e-290
    shares, chances = shares[possible], chances[possible]
    _, group = np.unique(np.round(shares / step), return_inverse=True)
    totals = np.bincount(group, chances)
    return np.bincount(group, chances * shares) / totals, totals
