"""Cutting X into batches that bound memory and keep Ctrl-C prompt."""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from .._native.nodes import Host
from .batch import Batch
from .programs import Programs, Run
from .settings import Settings

_BATCH_BYTES = 16 << 20
_BATCH_SECONDS = 0.4
# So few rows are one batch, whatever their width.
_FEW_ROWS = 128
_FIRST_ROWS, _MOST_ROWS = 4096, 1 << 20


# For each output, the arrays that a request writes; and the run, if one did it all.
Results = tuple[list[list[np.ndarray]], Run | None]


def run_all(programs: Programs, whole: Batch, written: Sequence[np.ndarray] | None) -> Results:
    """`written` has what to write for each output's classes. By default, their positions."""
    if (whole.rows or 0) > _FIRST_ROWS and programs.settings.batch_size is None:
        _run_unknown_code(programs.hosts, whole, programs.settings)
    return _run_in_batches(programs, whole, written)


def _run_in_batches(programs: Programs, whole: Batch, written: Sequence[np.ndarray] | None = None) -> Results:
    classes = programs.settings.classes
    tables: Sequence[Any] = written or [np.arange(len(own)) for own in classes or ()] or (None,)
    results: list[list[np.ndarray]] = []

    def allocate(output: int, rows: slice | None, width: int) -> list[np.ndarray]:
        if output == len(results):
            forms = programs.row_forms(width, getattr(tables[output], "dtype", None))
            results.append([np.empty((whole.rows or 0, *shape), dtype) for shape, dtype in forms])
        return results[output] if rows is None else [out[rows] for out in results[output]]

    for rows, batch in _parts(programs.hosts, whole, programs.settings):
        for output, table in enumerate(tables):
            run = programs.fill(batch, output, table, partial(allocate, output, rows))
    return results, run if rows is None and len(tables) == 1 else None


def _run_unknown_code(hosts: Sequence[Host], whole: Batch, settings: Settings) -> None:
    """Takes each member with unknown code to its end, so that only one's steps are in memory at a time."""
    readers = Counter(step for host in hosts for step in host.chain())
    for host in hosts:
        chain = host.chain()
        unknown = [at for at, node in enumerate(chain) if node.known is None]
        if not unknown:
            continue
        if host.known is None:
            if whole.native(host) is None:
                whole.value(host)
        elif len(hosts) > 2:
            is_label = host.method == "labels"
            alone = Settings(host.classes, "majority" if is_label else "average", n_jobs=settings.n_jobs)
            results = _run_in_batches(Programs("members", [host], [host.member.name], [1.0], alone), whole)[0]
            whole.keep(host, [out[:, 0].astype(np.uint32) if is_label else out for (out,) in results])
        # A tie-break may come back for the steps' outputs.
        if whole.has(host) and settings.tie_break == "first":
            for step in chain[unknown[0] : -1]:
                readers[step] -= 1
                if not readers[step]:
                    whole.forget(step)


def _parts(hosts: Sequence[Host], whole: Batch, settings: Settings) -> Iterator[tuple[slice | None, Batch]]:
    rows, size, verbose = whole.rows or 0, settings.batch_size, settings.verbose
    # The extension answers Ctrl-C by itself, but a progress bar moves only between batches.
    if rows <= (size or _FEW_ROWS) or (not verbose and all(_needs_no_batches(host, whole) for host in hosts)):
        yield None, whole
        return
    most = size or _most_rows(hosts, whole, sum(map(len, settings.classes or ())) or 1)
    if size is None and rows <= min(most, _FIRST_ROWS):
        yield None, whole
        return
    for part in _batches(rows, most, paced=size is None, verbose=verbose):
        yield part, whole.part(part, runs_unknown=size is not None)


def _needs_no_batches(host: Host, whole: Batch) -> bool:
    """Whether it has answered already, or is native and reads X where it lies."""
    return whole.has(host) or (whole.reads_in_place(host) and whole.native(host, from_X=True) is not None)


def _most_rows(hosts: Sequence[Host], whole: Batch, width: int) -> int:
    """The rows whose copies and outputs fit the budget."""
    X = whole.X
    features = math.prod(X.shape[1:]) if hasattr(X, "shape") else operator.length_hint(X[0], 1)
    if sparse.issparse(X):
        features = 2 * X.nnz // X.shape[0]
    # What a step makes may be sparse, so its width counts only so far.
    made = {
        host.input: getattr(host.member.estimator, "n_features_in_", 0) for host in hosts if not host.reads_X
    }
    columns = features + sum(min(count or 0, 1000) for count in made.values()) + (len(hosts) + 1) * width
    return max(min(_BATCH_BYTES // (8 * columns), _MOST_ROWS), min(_BATCH_BYTES // (2 * columns), 2048), 1)


def _batches(rows: int, most: int, *, paced: bool, verbose: bool) -> Iterator[slice]:
    """With `paced`, batches start small and grow while they are quick."""
    size, start, bar = min(most, _FIRST_ROWS) if paced else most, 0, None
    if verbose:
        from tqdm.auto import tqdm

        bar = tqdm(total=rows, desc="Predicting", unit="row", unit_scale=True, delay=0.5)
    try:
        while start < rows:
            began, stop = perf_counter(), min(start + size, rows)
            # No row is left alone, since its sums could get other last bits: see `Known.sums_rows`.
            stop -= rows - stop == 1 and size > 2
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
