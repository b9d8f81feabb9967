"""The rules, for prediction arrays that you already hold."""

from typing import Any, Literal

import numpy as np

from .. import _fastvote_core as core
from .choices import as_weights, check_rule, unknown
from .label_votes import vote
from .lazy import combine_lazily, holds_dask
from .stacks import as_floats, as_stack

NanPolicy = Literal["raise", "omit"]


def combine_proba(
    probabilities: Any,
    rule: str = "average",
    *,
    weights: Any = None,
    normalize: bool = True,
    nan_policy: NanPolicy = "raise",
    n_jobs: int | None = None,
) -> np.ndarray:
    """Combine the class probabilities of several models.

    Parameters
    ----------
    probabilities : array of shape (L, N, K), or sequence of L arrays of shape (N, K)
        What each of L members gives N rows for K classes. Rows need not sum to 1.
    rule : {"average", "product", "majority", "median", "max", "min"}
        How a class's L values become its score.
    weights : array-like of shape (L,), optional
        Weight 2 is the member listed twice; weight 0 is the member left out.
    normalize : bool
        Whether to divide each row of scores by its sum.
    nan_policy : {"raise", "omit"}
        With "omit", a member abstains from each row where it has a NaN, and a row where all abstain is NaN.
    n_jobs : int, optional
        Threads, with joblib's meaning. By default, all that the process may use.

    Returns
    -------
    ndarray of shape (N, K)
        float32 if all members are, else float64. A lazy Dask array for Dask input.

    Examples
    --------
    >>> from fastvote import combine_proba
    >>> members = [[[0.2, 0.5, 0.3]], [[0.6, 0.3, 0.1]], [[0.3, 0.4, 0.3]]]
    >>> combine_proba(members, "majority", weights=[1, 3, 1])
    array([[0.6, 0.4, 0. ]])
    """
    if holds_dask(probabilities):
        options = {"rule": rule, "normalize": normalize, "nan_policy": nan_policy}
        return combine_lazily(combine_proba, probabilities, weights, n_jobs, **options)
    check_rule(rule, regression=False)
    stack = as_stack(probabilities, "probabilities", (3,), "(members, rows, classes)")
    weights = as_weights(weights)
    return core.combine(as_floats(stack, weights), rule, weights, bool(normalize), _omits(nan_policy), n_jobs)


def combine_values(
    predictions: Any,
    rule: str = "average",
    *,
    weights: Any = None,
    nan_policy: NanPolicy = "raise",
    n_jobs: int | None = None,
) -> np.ndarray:
    """Combine the predictions of several regressors.

    Parameters
    ----------
    predictions : array of shape (L, N) or (L, N, T), or sequence of L arrays
        What each of L members gives N rows, for one target or for T.
    rule : {"average", "median", "max", "min"}
        How a row's L values become one.
    weights, nan_policy, n_jobs
        As in `combine_proba`.

    Returns
    -------
    ndarray of shape (N,) or (N, T)
        float32 if all members are, else float64. A lazy Dask array for Dask input.

    Examples
    --------
    >>> from fastvote import combine_values
    >>> combine_values([[1], [2], [10]], "median", weights=[0.1, 0.2, 0.3])
    array([6.])
    """
    if holds_dask(predictions):
        return combine_lazily(combine_values, predictions, weights, n_jobs, rule=rule, nan_policy=nan_policy)
    check_rule(rule, regression=True)
    stack = as_stack(predictions, "predictions", (2, 3), "(members, rows) or (members, rows, targets)")
    weights = as_weights(weights)
    return core.combine(as_floats(stack, weights), rule, weights, None, _omits(nan_policy), n_jobs)


def combine_labels(labels: Any, *, weights: Any = None, n_jobs: int | None = None) -> np.ndarray:
    """Give each row the label with the most votes. A tie goes to the smallest label.

    Parameters
    ----------
    labels : array of shape (L, N), or sequence of L arrays of shape (N,) or (N, 1)
        Each member's label for each row, of any type that can be ordered.
    weights, n_jobs
        As in `combine_proba`.

    Returns
    -------
    ndarray of shape (N,)
        Of the members' common type. A lazy Dask array for Dask input.

    Examples
    --------
    >>> from fastvote import combine_labels
    >>> combine_labels([["cat", "dog"], ["cat", "emu"], ["dog", "emu"]]).tolist()
    ['cat', 'emu']
    """
    if holds_dask(labels):
        return combine_lazily(combine_labels, labels, weights, n_jobs)
    stack = as_stack(labels, "labels", (2,), "(members, rows)", labels=True)
    return vote(stack, as_weights(weights), n_jobs)


def _omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise unknown("nan_policy", nan_policy, ("raise", "omit"))
    return nan_policy == "omit"
