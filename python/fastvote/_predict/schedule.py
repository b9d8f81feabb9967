"""Cutting X into batches that bound memory and keep Ctrl-C prompt."""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from time import perf_counter

import numpy as np
from scipy import sparse

from .._compile.nodes import Host
from .batch import Batch
from .linking import Linked, Voters
from .settings import Settings
from .vote import Vote

_BATCH_BYTES = 16 << 20
_BATCH_SECONDS = 0.4
# So few rows are one batch, whatever their width.
_FEW_ROWS = 128
_FIRST_ROWS, _MOST_ROWS = 4096, 1 << 20


# For each output: the arrays that a request writes, and the last model that ran.
Results = list[tuple[list[np.ndarray], Linked]]


def run_all(vote: Vote, request: str, whole: Batch) -> Results:
    if (whole.rows or 0) > _FIRST_ROWS and vote.settings.batch_size is None:
        _run_unknown_code(vote, whole)
    return _run_in_batches(vote, request, whole)


def _run_in_batches(vote: Vote, request: str, whole: Batch) -> Results:
    results: Results = []
    for rows, batch in _parts(vote, whole):
        for output, (linked, outcome) in enumerate(vote.run(request, batch)):
            made = [each for each in outcome[:2] if each is not None]
            if rows is None:
                results.append((made, linked))
                continue
            if output == len(results):
                results.append(
                    ([np.empty((whole.rows or 0, *own.shape[1:]), own.dtype) for own in made], linked)
                )
            for out, own in zip(results[output][0], made):
                out[rows] = own[: rows.stop - rows.start]
    return results


def _run_unknown_code(vote: Vote, whole: Batch) -> None:
    """Takes each member with unknown code to its end, so that only one's steps are in memory at a time."""
    readers, settings = Counter(step for host in vote.hosts for step in host.chain()), vote.settings
    for host in vote.hosts:
        chain = host.chain()
        unknown = [at for at, node in enumerate(chain) if node.known is None]
        if not unknown:
            continue
        if host.known is None:
            whole.value(host)
        elif len(vote.hosts) > 2 and _is_large(whole.value(chain[unknown[-1]])):
            is_label = host.method == "labels"
            alone = Settings(host.classes, "majority" if is_label else "average", n_jobs=settings.n_jobs)
            own = vote.alone.setdefault(host, Vote(Voters([host], [host.member.name], [1.0]), alone))
            results = _run_in_batches(own, "members", whole)
            # Its slack is lost on the way, so the most that an import is allowed stands for it.
            noise = 0.0 if is_label or not results[0][1].noise else max(4 * results[0][1].noise, 1e-9)
            whole.keep(
                host, [out[:, 0].astype(np.uint32) if is_label else out for (out,), _ in results], noise
            )
        # A tie-break may come back for the steps' outputs.
        if whole.has(host) and settings.tie_break == "first":
            for step in chain[unknown[0] : -1]:
                readers[step] -= 1
                if not readers[step]:
                    whole.forget(step)


def _is_large(X: object) -> bool:
    values = X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", [math.inf]))  # type: ignore[attr-defined]
    return 8 * values > _BATCH_BYTES // 2


def _parts(vote: Vote, whole: Batch) -> Iterator[tuple[slice | None, Batch]]:
    rows, size, verbose = whole.rows or 0, vote.settings.batch_size, vote.settings.verbose
    most = size or (
        _FEW_ROWS
        if rows <= _FEW_ROWS
        else _most_rows(vote.hosts, whole, sum(map(len, vote.settings.classes or ())) or 1)
    )
    if rows <= (size or min(most, _FIRST_ROWS)):
        yield None, whole
        return
    sources = _native_sources(vote, whole)
    # The extension answers Ctrl-C by itself, but a progress bar moves only between batches.
    if sources is not None and not verbose and not any(whole.table(each).needs_copying for each in sources):  # type: ignore[union-attr]
        yield None, whole
        return
    for part in _batches(rows, most, paced=size is None, verbose=verbose):
        # The user's own batches are what their members get, with not a row more.
        yield (
            part,
            whole.typed_part(part)
            if sources is None and size is None
            else whole.part(part, runs_any=size is not None),
        )


def _native_sources(vote: Vote, whole: Batch) -> set[Host] | None:
    """The tables that the native models read; None if some own code has yet to run."""
    left = [host for host in vote.hosts if not whole.has(host)]
    steps = [step for host in left for step in host.chain()[:-1]]
    if any(host.model is None for host in left) or any(step.reason for step in steps):
        return None
    # Unknown code gets all rows at once in any case, unless `batch_size` is set.
    if any(branch.splits or vote.settings.batch_size for step in steps for branch in step.branches):
        return None
    # Should a step turn out to need its own code, that gets only these few rows.
    natives = vote.route(whole.typed_part(slice(0, 2))).route.natives
    sources = {each for native in natives.values() for each in (native.source, *native.branches)}
    are_at_hand = all(not each.chain() or (each.is_branch and whole.has(each)) for each in sources)
    return sources if len(natives) == len(left) and are_at_hand else None


def _most_rows(hosts: Sequence[Host], whole: Batch, width: int) -> int:
    """The rows whose copies and outputs fit the budget."""
    X = whole.X
    features = math.prod(X.shape[1:]) if hasattr(X, "shape") else operator.length_hint(X[0], 1)
    if sparse.issparse(X):
        features = 2 * X.nnz // X.shape[0]
    # What a step makes may be sparse, so its width counts only so far.
    made = {
        host.input: getattr(host.member.estimator, "n_features_in_", 0) for host in hosts if host.chain()[1:]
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
            # No row is left alone, since NumPy would sum it in another order.
            if rows - stop == 1 and size > 2:
                stop -= 1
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
