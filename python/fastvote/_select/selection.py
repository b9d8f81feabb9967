"""Greedy forward selection of members, with replacement (Caruana et al. 2004)."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays.functions import combine_proba, combine_values
from .._arrays.stacks import Stack, as_floats, as_stack
from .._members.labels import as_labels, distinct_labels, positions, united_classes
from .._members.outputs import one_hot
from .scoring import Chosen, Metric, as_row_weights, as_targets, default_scoring

# What marks the names of scikit-learn's regression scorers.
_REGRESSION_WORDS = ("error", "deviance", "r2", "explained_variance", "pinball", "tweedie")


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
    """

    __module__ = "fastvote"

    added: np.ndarray
    scores: np.ndarray
    names: tuple[str, ...]
    scoring: str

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


def search(outputs: Stack, metric: Metric, n_rounds: int, names: tuple[str, ...]) -> SelectionPath:
    prepared = metric.prepare(outputs)
    total, reach = np.zeros(prepared[0].shape), metric.reach(prepared)
    chosen: Chosen = None
    added, path = [], []
    for count in range(1, n_rounds + 1):
        scores = metric.scores(prepared, chosen, reach)
        best = first_best(scores)
        added.append(best)
        path.append(scores[best])
        total += prepared[best]
        chosen = total, count
    return SelectionPath(np.array(added), np.array(path), names, metric.name)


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
    outputs : array of shape (L, N, K) or (L, N), or sequence of L arrays
        Class probabilities, or predicted values for one target or K. Under a classification score,
        (L, N) holds labels, or the probability of the second of two classes.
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
        The label of each column. By default, the sorted labels of y.
    return_path : bool
        Whether to return the rounds too, for `fastvote.plotting.plot_selection_path`.

    Returns
    -------
    weights : ndarray of shape (L,)
        They sum to 1.
    path : SelectionPath
        Only with `return_path`.

    Examples
    --------
    >>> from fastvote import select_weights
    >>> select_weights([[0, 1, 2], [2, 3, 4], [9, 9, 9]], [1, 2, 3])
    array([0.5, 0.5, 0. ])
    """
    check_rounds(n_rounds)
    stack = as_stack(outputs, "outputs", (2, 3), "(members, rows) or (members, rows, columns)", labels=True)
    if len(stack) == 0 or stack[0].size == 0:
        raise ValueError("outputs is empty: the search needs a member, a row and a column")
    y = as_labels(y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape[:1] != stack[0].shape[:1]:
        raise ValueError(f"y has shape {y.shape}, but the outputs have {len(stack[0])} rows")
    regression = classes is None and _is_regression(stack, y, scoring)
    if scoring is None:
        numbers = stack[0].ndim == 2 or stack[0].dtype.kind == "f"
        scoring = default_scoring(regression=regression, probabilities=numbers)
    if regression:
        stack = as_floats(stack)
        truth = as_targets(y, stack[0].shape)
    else:
        stack, truth, classes = _as_classification(stack, y, classes)
    # The kernels name the member and the row of any value that cannot be used.
    (combine_values if regression else combine_proba)(stack, n_jobs=n_jobs)
    metric = Metric(scoring, truth, classes, as_row_weights(sample_weight, len(y)), n_jobs)
    path = search(stack, metric, n_rounds, tuple(map(str, range(len(stack)))))
    return (path.weights, path) if return_path else path.weights


def _is_regression(stack: Stack, y: np.ndarray, scoring: Any) -> bool:
    if stack[0].ndim == 2:
        return y.ndim > 1
    if isinstance(scoring, str):
        return any(word in scoring for word in _REGRESSION_WORDS)
    # A scorer shows only in its repr, by its method's name, that it reads probabilities.
    return "predict_proba" not in repr(scoring) and not isinstance(y[0], (str, bytes))


def _as_classification(stack: Stack, y: np.ndarray, classes: Any) -> tuple[Stack, np.ndarray, np.ndarray]:
    """Probabilities with a column for each class, each row's true column, and the columns' labels."""
    if y.ndim != 1:
        raise ValueError(f"y must have one label for each row, not shape {y.shape}")
    found = distinct_labels(y)
    known = found if classes is None else as_labels(classes)
    if known.ndim != 1 or len(set(known.tolist())) != len(known):
        raise ValueError(f"classes must name each column once, not be {classes!r}")
    if stack[0].ndim == 1:
        if any(member.dtype.kind == "f" and not np.isin(member, known).all() for member in stack):
            if len(known) != 2:
                raise ValueError(f"one probability a row needs two classes, but y has {len(known)}")
            stack = [np.column_stack([1 - member, member]) for member in as_floats(stack)]
        else:
            if classes is None:
                known = united_classes([found, *map(distinct_labels, stack)])
            stack = [one_hot(_columns(member, known), len(known)) for member in stack]
    width = stack[0].shape[1]
    if classes is None and len(known) < width and set(range(width)) >= set(known.tolist()) >= {0}:
        known = np.arange(width)
    if len(known) != width:
        raise ValueError(
            f"the outputs have {width} columns for {len(known)} classes; name each column in `classes`"
        )
    return as_floats(stack), _columns(y, known), known


def _columns(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes)
    return order[positions(labels, classes[order])]
