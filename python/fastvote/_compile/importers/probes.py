"""Rows on which to compare an import with its model."""

from typing import Any

import numpy as np
from scipy import sparse

from ..features import Probe

_MOST_ROWS = 24


def like_rows(known: Any) -> Probe:
    """New rows of the same sort as those that a model has kept: each mixes the values of two."""

    def probe(count: int, rng: np.random.Generator) -> np.ndarray:
        one, other = (known[rows] for rows in rng.integers(known.shape[0], size=(2, min(count, _MOST_ROWS))))
        one, other = (one.toarray(), other.toarray()) if sparse.issparse(known) else (one, other)
        return np.where(np.arange(one.shape[1]) % 3 == 1, other, one)

    return probe


def unsaturated(weights: np.ndarray) -> Probe:
    """For `(outputs, features)` weights: rows so small that no probability saturates, and all positive."""
    features = weights.shape[1]
    sizes = np.maximum(abs(weights).max(axis=0) * features, 1e-6)
    return lambda count, rng: rng.random((min(count, 8), features)) / sizes
