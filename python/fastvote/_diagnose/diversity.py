"""How differently each pair of members behaves (Kuncheva and Whitaker 2003). Each measure is (L, L)."""

from itertools import combinations

import numpy as np

# float32 counts exactly up to 2**24, and multiplies twice as fast as float64.
_BLOCK = 1 << 15


def disagreement(votes: np.ndarray) -> np.ndarray:
    """The share of rows where two members give different labels."""
    counts = np.zeros((len(votes), len(votes)))
    for a, b in combinations(range(len(votes)), 2):
        counts[a, b] = counts[b, a] = np.count_nonzero(votes[a] != votes[b])
    return counts / votes.shape[1]


def shared_errors(wrong: np.ndarray) -> dict[str, np.ndarray]:
    """The measures that follow from which rows each member gets wrong."""
    n_members, n_rows = wrong.shape
    both = np.zeros((n_members, n_members))
    for start in range(0, n_rows, _BLOCK):
        block = wrong[:, start : start + _BLOCK].astype(np.float32)
        both += block @ block.T
    errors = both.diagonal()
    only_first, only_second = errors[:, None] - both, errors[None, :] - both
    neither = n_rows - both - only_first - only_second
    together, apart = both * neither, only_first * only_second
    spread = np.sqrt(errors * (n_rows - errors))
    alike = only_first + only_second == 0
    return {
        "double_fault": both / n_rows,
        "q_statistic": _association(together - apart, together + apart, alike),
        "error_correlation": _association(together - apart, np.outer(spread, spread), alike),
    }


def distance(predictions: list[np.ndarray]) -> np.ndarray:
    """The root mean square difference between two members' predictions."""
    # Offsets from the first member, since products of the predictions themselves would cancel.
    offsets = np.stack(predictions)
    offsets -= predictions[0]
    products = _products(offsets)
    own = products.diagonal()
    return np.sqrt(np.maximum(own[:, None] + own[None, :] - 2 * products, 0))


def residual_correlation(predictions: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    residuals = np.stack(predictions)
    residuals -= targets
    residuals -= residuals.mean(axis=1, keepdims=True)
    covariance = _products(residuals)
    spread = np.sqrt(covariance.diagonal())
    # What is left of a constant residual is rounding.
    constant = spread <= 1e-14 * abs(targets).max()
    spread[constant] = 0
    return _association(covariance, np.outer(spread, spread), np.outer(constant, constant))


def probability_correlation(probabilities: list[np.ndarray]) -> np.ndarray:
    """Over all rows and classes, with each class's mean taken out."""
    means, count = [np.einsum("ij->j", each) / len(each) for each in probabilities], len(probabilities)
    covariance, step = np.zeros((count, count)), max(1, 4 * _BLOCK // count // len(means[0]))
    centres = np.tile(means, step)
    for start in range(0, len(probabilities[0]), step):
        block = np.stack([each[start : start + step].ravel() for each in probabilities])
        block -= centres[:, : block.shape[1]]
        covariance += block @ block.T
    spread = np.sqrt(covariance.diagonal() / len(probabilities[0]))
    constant = spread <= 1e-12
    spread = np.where(constant, 0, spread)
    return _association(
        covariance / len(probabilities[0]), np.outer(spread, spread), np.outer(constant, constant)
    )


def _products(members: np.ndarray) -> np.ndarray:
    flat = members.reshape(len(members), -1)
    return flat @ flat.T / flat.shape[1]


def _association(above: np.ndarray, below: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """A ratio in [-1, 1]. Where it would be 0/0: 1 for members that err alike, else 0."""
    return np.clip(np.divide(above, below, out=alike.astype(np.float64), where=below > 0), -1, 1)
