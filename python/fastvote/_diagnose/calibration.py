"""How often what was given some probability came true."""

import numpy as np

_BINS, _ROWS_A_BIN = 12, 30
# The bins' edges are taken from at most about this many rows.
_MOST_ROWS = 20_000


def calibration(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """For each bin: the mean `probability`, the `frequency` observed, and the `rows`.

    Of two classes it is the second's, and else each row's most probable class's.
    """
    if probabilities.shape[1] == 2:
        chances, hits = probabilities[:, 1], truth == 1
    else:
        labels = probabilities.argmax(axis=1)
        chances, hits = np.take_along_axis(probabilities, labels[:, None], 1)[:, 0], labels == truth
    # Sure rows count for less, so that a rare class does not leave all its rows to one bin.
    ordered = np.sort(chances[:: len(chances) // _MOST_ROWS + 1])
    mass = np.cumsum(np.sqrt(abs(ordered * (1 - ordered))) + 0.02)
    count = min(max(len(chances) // _ROWS_A_BIN, 2), _BINS)
    edges = np.unique(ordered[np.searchsorted(mass, mass[-1] * np.arange(1, count) / count)])
    bins = np.searchsorted(edges, chances)
    rows, sums, found = (np.bincount(bins, weights) for weights in (None, chances, hits))
    return {
        "probability": sums[rows > 0] / rows[rows > 0],
        "frequency": found[rows > 0] / rows[rows > 0],
        "rows": rows[rows > 0],
    }
