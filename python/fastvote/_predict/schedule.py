"""Cutting X into batches that bound memory and keep Ctrl-C prompt."""

import math
import operator
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from .batch import Batch
from .routes import Route

_BATCH_BYTES = 16 << 20
_MOST_ROWS = 1 << 20
FIRST_ROWS = 4096
_BATCH_SECONDS = 0.4
_TRIAL_ROWS, _RETRIAL_ROWS = 256, 64


def most_rows(X: Any, routes: Sequence[Route], width: int) -> int:
    """The rows whose copies and outputs fit the budget."""
    own = sum(route.native is None for route in routes)
    steps = {
        route.last_step: getattr(route.final.estimator, "n_features_in_", 0)
        for route in routes
        if route.steps
    }
    if type(X) is np.ndarray and X.dtype.char in "fd" and not own and not steps:
        return _MOST_ROWS
    features = math.prod(X.shape[1:]) if hasattr(X, "shape") else operator.length_hint(X[0], 1)
    if sparse.issparse(X):
        dense = any(route.native and 2 * features < route.native.model.cost for route in routes)
        features = features if dense else 2 * X.nnz // X.shape[0]
    # What a step makes may be sparse, so its width counts only so far.
    made = sum(min(columns or 0, 1000) for columns in steps.values())
    row_bytes = 8 * (features + made + (own + 1) * width)
    return max(min(_BATCH_BYTES // row_bytes, _MOST_ROWS), min(4 * _BATCH_BYTES // row_bytes, 2048), 1)


def batches(rows: int, most: int, *, paced: bool, verbose: bool) -> Iterator[slice]:
    """With `paced`, batches start small and grow while they are quick."""
    size, start, bar = min(most, FIRST_ROWS) if paced else most, 0, None
    if verbose:
        from tqdm.auto import tqdm

        bar = tqdm(total=rows, desc="Predicting", unit="row", unit_scale=True, delay=0.5)
    try:
        while start < rows:
            began, stop = perf_counter(), min(start + size, rows)
            yield slice(start, stop)
            if paced:
                affordable = int(size * _BATCH_SECONDS / (perf_counter() - began))
                # Powers of two, so that timing noise seldom changes the sizes.
                size = min(most, 8 * size, 1 << max(affordable.bit_length() - 1, 8))
            if bar is not None:
                bar.update(stop - start)
            start = stop
    finally:
        if bar is not None:
            bar.close()


def try_out(whole: Batch, routes: Sequence[Route]) -> None:
    """Runs the first rows, to time members and to learn whether unknown ones answer row by row."""
    first = whole.part(slice(0, _TRIAL_ROWS))
    overlap = slice(_TRIAL_ROWS - _RETRIAL_ROWS, _TRIAL_ROWS)
    for route in routes:
        try:
            first.input(route.last_step)
            began = perf_counter()
            answers = first.answers(route)
            seconds = (perf_counter() - began) / _TRIAL_ROWS
            if route.by_row is None:
                again = whole.part(overlap).answers(route)
                route.by_row = all(
                    np.allclose(a[overlap], b, 1e-5, 1e-6, True) for a, b in zip(answers, again)
                )
        except Exception:
            # The run on all of X decides whether this is an error. Nothing is learnt for the next call.
            continue
        # Skipping relies on probabilities of at most 1.
        bounded = all(answer.dtype.kind == "u" or answer.max() <= 1 + 1e-7 for answer in answers)
        route.seconds = seconds if bounded else 0.0
