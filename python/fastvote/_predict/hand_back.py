"""Running a model on a batch, and finishing the rows that it hands back to own code."""

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .batch import Batch
from .linking import Linked

# The one or two arrays that a request writes, and the rows in them that are not yet right.
Outcome = tuple[np.ndarray, np.ndarray | None, list[core.Doubts]]
# For one part of a model: which rows its own code has answered, and an array with those answers.
Answer = tuple[np.ndarray, np.ndarray]
# Own code gets at most about so many of X's values at a time.
_MOST_VALUES = 2**21


def predicted(
    linked: Linked,
    request: str,
    batch: Batch,
    answers: list[Answer | None] | None = None,
    times: list[int] | None = None,
) -> Outcome:
    given = [
        batch.value(host)[linked.output] if host.method in ("outputs", "labels") else batch.table(host)
        for host in linked.given
    ]
    try:
        return linked.model.predict(request, batch.rows or 0, given, answers, times)
    except ValueError as error:
        if not hasattr(error, "fault"):
            raise
        node, row, what = error.fault
        raise ValueError(
            f"member {linked.names[node]!r} returned {what} for row {batch.original_rows(row)}"
        ) from None


def finished(linked: Linked, request: str, batch: Batch, outcome: Outcome) -> Outcome:
    """Runs the doubted rows again, with the own answers of the members that doubted each."""
    first, second, doubts = outcome
    if not doubts:
        return outcome
    if batch.profile is not None:
        batch.profile.add_refusals(linked, doubts, batch)
    rows = np.unique(np.concatenate([own.rows for own in doubts]))
    widest = max(getattr(host.member.estimator, "n_features_in_", 1) or 1 for host in linked.answerers)
    step = max(2, _MOST_VALUES // (min(widest, 200) if sparse.issparse(batch.X) else widest))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        part, answers = batch.part(some), list[Answer | None]([None] * len(linked.answerers))
        asked = [(own.part, np.flatnonzero(np.isin(some, own.rows))) for own in doubts]
        # An answer can make a vote close, which then needs the answers of other members.
        while asked:
            _answer(linked, batch, some, asked, answers)
            *redone, more = predicted(linked, request, part, answers)
            asked = [(own.part, own.rows) for own in more]
        for out, new in zip((first, second), redone):
            if out is not None:
                out[some] = new
    return first, second, []


def _answer(
    linked: Linked,
    batch: Batch,
    some: np.ndarray,
    asked: list[tuple[int, np.ndarray]],
    answers: list[Answer | None],
) -> None:
    """Adds to `answers` what each part's own code says where it is `asked`, among `some` rows."""
    # Members that doubt the same rows share their steps.
    batches: dict[bytes, Batch] = {}
    for part, places in asked:
        if not len(places):
            continue
        host, rows = linked.answerers[part], some[places]
        if (key := rows.tobytes()) not in batches:
            # NumPy sums a lone row in another order, so one from a batch is not left alone.
            batches[key] = batch.typed_part(rows.repeat(2) if len(rows) == 1 and batch.rows != 1 else rows)
        own = batches[key].own_answer(host)[linked.output][: len(rows)]
        if batch.profile is not None:
            batch.profile.add_handed_back(host, batch.original_rows(rows))
        mask, values = answers[part] or (
            np.zeros(len(some), np.uint8),
            np.zeros((len(some), *own.shape[1:]), own.dtype),
        )
        mask[places], values[places], answers[part] = 1, own, (mask, values)
