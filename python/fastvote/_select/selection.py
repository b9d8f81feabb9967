"""Greedy forward selection of members, with replacement (Caruana et al. 2004)."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays.functions import combine_proba, combine_values
from .._arrays.stacks import Stack
from .intervals import Pairing
from .scoring import Chosen, Metric, as_row_weights, default_scoring, unscorable
from .stored import read_stored


@dataclass(frozen=True)
class SelectionPath:
    """The rounds of a greedy search.

    Attributes
    ----------
    added : ndarray of shape (n_rounds,)
        The member that each round added, as a position in `names`.
    scores : ndarray of shape (n_rounds,)
        The score after each round. Higher is better.
    names : tuple of str
        All the members.
    scoring : str
        The score's name.
    noise : float
        Half the 95% interval of the kept rounds' gain over the first; if only that is kept, over them all.
    """

    __module__ = "fastvote"

    added: np.ndarray
    scores: np.ndarray
    names: tuple[str, ...]
    scoring: str
    noise: float = np.nan

    @property
    def n_kept(self) -> int:
        """The length of the shortest prefix that has the best score."""
        return first_best(self.scores) + 1

    @property
    def weights(self) -> np.ndarray:
        """Each member's share of the kept rounds."""
        return np.bincount(self.added[: self.n_kept], minlength=len(self.names)) / self.n_kept


def first_best(scores: np.ndarray) -> int:
    """The first of the highest scores. Rounding decides nothing, and NaN never wins."""
    best = np.fmax.reduce(scores)
    if not best > -np.inf:
        raise ValueError("no candidate has a finite score; a ranking score needs two classes in y")
    return int(np.isclose(scores, best, rtol=1e-12, atol=0).argmax())


def check_rounds(n_rounds: Any) -> None:
    if not isinstance(n_rounds, Integral) or isinstance(n_rounds, bool) or n_rounds < 1:
        raise ValueError(f"n_rounds must be a whole number of at least 1, not {n_rounds!r}")


def search(
    outputs: Stack, metric: Metric, n_rounds: int, names: tuple[str, ...], pairing: Pairing | None
) -> SelectionPath:
    """With a `pairing`, the path gets its `noise`."""
    prepared = metric.prepare(outputs)
    total, reach = np.zeros(prepared[0].shape), metric.reach(prepared)
    chosen: Chosen = None
    added, path = [], []
    for count in range(1, n_rounds + 1):
        try:
            scores = metric.scores(prepared, chosen, reach)
        except ValueError as error:
            raise unscorable(names, error) from error
        best = first_best(scores)
        added.append(best)
        path.append(scores[best])
        total += prepared[best]
        chosen = total, count
    found = SelectionPath(np.array(added), np.array(path), names, metric.name)
    if pairing is None:
        return found
    ends = [
        np.bincount(added[:count], minlength=len(names))
        for count in (found.n_kept if found.n_kept > 1 else n_rounds, 1)
    ]
    combine = combine_values if metric.classes is None else combine_proba
    gain = pairing.difference(
        *(pairing.scored((combine(outputs, weights=each, n_jobs=metric.n_jobs), None)) for each in ends)
    )
    return replace(found, noise=gain.high - gain.value)


def select_weights(
    outputs: Any,
    y: Any,
    *,
    scoring: Any = None,
    sample_weight: Any = None,
    n_rounds: int = 50,
    n_jobs: int | None = None,
    classes: Any = None,
    return_path: bool = False,
) -> Any:
    """Choose weights for the average rule from predictions on rows that the members have not seen.

    Each round adds the member, new or not, that gives the best score; of equals, the first. The
    weights are the members' shares of the shortest run of rounds that scored best.

    Parameters
    ----------
    outputs : array of shape (L, N, K) or (L, N), sequence or dict of L arrays, or frame of L columns
        Class probabilities, or predicted values for one target or K. Under a classification score,
        (L, N) holds labels, or the probability of the second of two classes. Under a ranking score
        they may be any scores, such as ranks or margins. Rows where every member has NaN are left out.
    y : array-like of shape (N,), or (N, K) for K targets
        The truth.
    scoring : str or callable, optional
        A scikit-learn scorer that needs only predictions or probabilities. By default, log loss for
        (L, N, K) probabilities, accuracy for labels that are not numbers, else squared error.
    sample_weight : array-like of shape (N,), optional
        How much each row counts in the score.
    n_rounds : int
        The rounds to run.
    n_jobs : int, optional
        Threads, with joblib's meaning. By default, all that the process may use.
    classes : array-like of shape (K,), optional
        The label of each column. By default the frames' column names, if those are y's labels,
        and else the sorted labels of y.
    return_path : bool
        Whether to return the rounds too, for `fastvote.plotting.plot_selection_path`.

    Returns
    -------
    weights : ndarray of shape (L,)
        They sum to 1, and are in the order of `outputs`.
    path : SelectionPath
        Only with `return_path`.

    Examples
    --------
    >>> from fastvote import select_weights
    >>> select_weights([[0, 1, 2], [2, 3, 4], [9, 9, 9]], [1, 2, 3])
    array([0.5, 0.5, 0. ])
    """
    check_rounds(n_rounds)
    if y is None:
        raise ValueError("select_weights needs y, the truth for the rows")
    stored = read_stored(
        outputs, "outputs", y, scoring=scoring, classes=classes, n_jobs=n_jobs, takes_scores=True
    )
    assert stored.truth is not None
    if scoring is None:
        scoring = default_scoring(regression=stored.classes is None, probabilities=stored.has_probabilities)
    weights = as_row_weights(sample_weight, len(stored.truth) if stored.rows is None else len(stored.rows))
    if weights is not None:
        weights = stored.predictions.rows_of(weights, sample_weight, "sample_weight")
        weights = weights if stored.rows is None else as_row_weights(weights[stored.rows], len(stored.truth))
    metric = Metric(scoring, stored.truth, stored.classes, weights, n_jobs)
    path = search(stored.outputs, metric, n_rounds, stored.names, Pairing(metric) if return_path else None)
    return (path.weights, path) if return_path else path.weights
