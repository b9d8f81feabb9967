"""`explain`: the sampler in the extension asks for mixes, and the model answers them."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar

from .. import _fastvote_core as core
from .._members.rows import take_rows
from .explanation import Explanation
from .outputs import Outputs, subject_to_explain
from .rows import Mixes, Rows, as_table

MOST_COLUMNS = 2000
# The rows that are explained together, and the most numbers that their estimates hold.
_CHUNK_ROWS, _CHUNK_VALUES = 32, 1 << 21


def explain(
    model: Any,
    X: Any,
    background: Any,
    *,
    tolerance: float = 0.03,
    max_evaluations: int = 200_000,
    max_background: int = 100,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = True,
) -> Explanation:
    """Interventional Shapley values of a model's probabilities or predicted values, on the columns of X.

    Parameters
    ----------
    model : fitted estimator or CompiledModel
        One of fastvote's ensembles, or anything that `compile` takes. Parts in their own code must be known
        to work row by row, unless the ensemble's `batch_size` is set.
    X : array, frame, dict or list of dicts
        The rows to explain, as the model takes them. It may have up to 2,000 columns.
    background : array, frame or list of dicts
        The rows that X's are compared with, such as the training rows.
    tolerance : float, default=0.03
        A row is sampled until the root mean square of its standard errors is under this share of that of
        its values. With 0, it is enumerated if `max_evaluations` allows.
    max_evaluations : int, default=200_000
        Sampling stops after about so many predictions for a row, with a warning. Each background row gets
        one order and its reverse in any case.
    max_background : int, default=100
        A larger background is sampled down to this size.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=True
        Whether a progress bar appears after two seconds.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import fastvote
    >>> X = [[0, 5], [1, 7], [2, 3], [3, 1]]
    >>> model = fastvote.VotingRegressor(["LinearRegression"]).fit(X, [0, 10, 20, 30])
    >>> abs(fastvote.explain(model, [[4, 2]], X).values).round(6).tolist()
    [[25.0, 0.0]]
    """
    if not check_scalar(tolerance, "tolerance", Real, min_val=0) >= 0:
        raise ValueError("tolerance is NaN")
    check_scalar(max_evaluations, "max_evaluations", Integral, min_val=1, max_val=2**53)
    check_scalar(max_background, "max_background", Integral, min_val=1)
    X, background, rng = (
        as_table(X, "X"),
        as_table(background, "background"),
        check_random_state(random_state),
    )
    seed, subject = rng.randint(2**31), subject_to_explain(model, X)
    if len(subject.classes or ()) > 1:
        raise ValueError("the model predicts several labels a row; explain one that predicts one")
    if len(background) > max_background:
        background = take_rows(
            background, np.sort(rng.choice(len(background), max_background, replace=False))
        )
    expected = list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    rows, count = Rows(background, X, expected), len(background)
    if (columns := rows.values.shape[1]) > MOST_COLUMNS:
        raise ValueError(f"X has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    # Apart, so that an error counts the rows as the caller does.
    shape = subject.predict(take_rows(rows.table, slice(count, None))).shape[1:]
    try:
        subject.predict(take_rows(rows.table, slice(count)))
    except Exception as error:
        error.add_note("This was in predicting the background, or the sample of it.")
        raise

    outputs, everyone = Outputs(subject, rows), np.arange(len(rows.values))
    ends = outputs(Mixes(everyone, everyone, np.zeros(rows.values.shape, np.uint8)))
    # Rows are taken to agree in a column that the model does not read.
    codes = rows.codes() * np.isin(np.arange(columns), outputs.read)
    values, errors = np.empty((2, len(X), columns, *shape))
    step, short = min(_CHUNK_ROWS, _CHUNK_VALUES // (count * columns * ends.shape[1]) + 1), 0

    from tqdm.auto import tqdm

    with tqdm(total=len(X), desc="Explaining", unit="row", delay=2, disable=not verbose) as bar:
        for start in range(0, len(X), step):
            places, own = np.r_[:count, everyone[count + start :][:step]], slice(start, start + step)
            sampler = core.Sampler(codes[places], ends[places], count, tolerance, max_evaluations, seed)
            while (asked := sampler.next_mixes()) is not None:
                explained, others, taken = asked
                sampler.add(outputs(Mixes(places[explained], others, taken.reshape(-1, columns))))
            values[own].flat, errors[own].flat, missed = sampler.results()
            short += missed
            bar.update(len(places) - count)
    if short:
        warnings.warn(
            f"{short:,} rows reached max_evaluations before the tolerance; standard_errors has their errors",
            ConvergenceWarning,
            stacklevel=2,
        )
    names = rows.names or expected or [f"x{at}" for at in range(columns)]
    base = np.broadcast_to(ends[:count].mean(axis=0).reshape(shape), (len(X), *shape)).copy()
    classes = subject.classes[0].copy() if subject.classes else None
    return Explanation(values, base, errors, [*map(str, names)], rows.values[count:], classes)
