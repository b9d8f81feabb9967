"""The ensemble's own vote, on answers that the members have already given."""

from collections.abc import Sequence

import numpy as np

from .._compile.listing import Listing
from .._compile.operations import vote_data
from .settings import Settings


def vote_on(
    outputs: Sequence[np.ndarray],
    labels: Sequence[np.ndarray] | None,
    weights: np.ndarray,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """The combined probabilities and the labels' positions; in regression, the values and their spread.

    `outputs` are row-major float64, and `labels` uint32 positions. Members of weight 0 are left out.
    """
    kept, classifies = np.flatnonzero(weights).tolist(), settings.classes is not None
    shape, listing = outputs[0].shape, Listing(settings.n_jobs)
    width, given = shape[1] if len(shape) > 1 else 1, [outputs[member] for member in kept]
    holds = ["numbers"] * len(kept)
    if settings.rule == "majority":
        assert labels is not None
        count = 2 * len(kept) if settings.tie_break == "average" else len(kept)
        given, holds = (
            ([labels[member] for member in kept] + given)[:count],
            (["labels"] * len(kept) + holds)[:count],
        )
    voters = [listing.given(at, kind, width) for at, kind in enumerate(holds)]  # type: ignore[arg-type]
    vote = vote_data(
        settings.rule,
        weights[kept],
        width,
        classifies=classifies,
        tie_break=settings.tie_break,
        temper=settings.temper,
    )
    model = listing.model(voters, vote)
    first, second, _ = model.predict("both" if classifies else "spread", shape[0], given)
    assert second is not None
    return first.reshape(shape), second if classifies else second.reshape(shape)
