"""The rules, for prediction arrays that you already hold."""

from typing import Any, Literal

import numpy as np

from .. import _fastvote_core as core
from .choices import check_rule, unknown
from .label_votes import vote
from .lazy import combine_lazily, holds_dask
from .reader import Layout, read
from .stacks import as_floats

NanPolicy = Literal["raise", "omit"]
_PROBABILITIES = Layout("probabilities", (2, 3), "(members, rows, classes) or (members, rows)", chances=True)
_VALUES = Layout("predictions", (2, 3), "(members, rows) or (members, rows, targets)")
_LABELS = Layout("labels", (2,), "(members, rows)", flat=True)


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
    probabilities : array of shape (L, N, K) or (L, N), sequence or dict of L arrays, or frame of L columns
        What each of L members gives N rows for K classes. Rows need not sum to 1. One probability a row
        is that of the second of two classes. Frames are matched by their column names and by a shared index.
    rule : {"average", "product", "majority", "median", "max", "min"}
        How a class's L values become its score.
    weights : array-like of shape (L,) or dict by name, optional
        Weight 2 is the member listed twice; weight 0 is the member left out.
    normalize : bool
        Whether to divide each row of scores by its sum.
    nan_policy : {"raise", "omit"}
        With "omit", a member abstains from each row where it has a NaN, and a row where all abstain is NaN.
    n_jobs : int, optional
        Threads, with joblib's meaning. By default, all that the process may use.

    Returns
    -------
    ndarray of one member's shape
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
    return _combine(probabilities, _PROBABILITIES, rule, weights, bool(normalize), nan_policy, n_jobs)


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
    predictions : array of shape (L, N) or (L, N, T), sequence or dict of L arrays, or frame of L columns
        What each of L members gives N rows, for one target or for T.
    rule : {"average", "median", "max", "min", "geometric", "rank"}
        How a row's L values become one. "rank" averages each member's ranks of the rows, scaled into (0, 1).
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
        check_rule(rule, regression=True)
        return combine_lazily(combine_values, predictions, weights, n_jobs, rule=rule, nan_policy=nan_policy)
    check_rule(rule, regression=True, all_rows=True)
    return _combine(predictions, _VALUES, rule, weights, None, nan_policy, n_jobs)


def combine_labels(labels: Any, *, weights: Any = None, n_jobs: int | None = None) -> np.ndarray:
    """Give each row the label with the most votes. A tie goes to the smallest label.

    Parameters
    ----------
    labels : array of shape (L, N), sequence or dict of L arrays, or frame of L columns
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
    found = read(labels, _LABELS)
    return found.naming(vote, found.stack, found.weights(weights), n_jobs)


def _combine(
    given: Any,
    layout: Layout,
    rule: str,
    weights: Any,
    normalize: bool | None,
    nan_policy: str,
    n_jobs: int | None,
) -> np.ndarray:
    if nan_policy not in ("raise", "omit"):
        raise unknown("nan_policy", nan_policy, ("raise", "omit"))
    if weights is None and type(given) is np.ndarray and given.ndim in layout.ndims:
        # The reader has nothing to do here, and would show in the time of a one-row call.
        return core.combine(as_floats(given), rule, None, normalize, nan_policy == "omit", n_jobs)
    found = read(given, layout)
    weights = found.weights(weights)
    return found.naming(
        core.combine, as_floats(found.stack, weights), rule, weights, normalize, nan_policy == "omit", n_jobs
    )
