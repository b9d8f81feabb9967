"""Compares a random ColumnTransformer with its native form, on frames of every library."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_tables import LIBRARIES, held_as, pick, random_frame, random_transformer
from sklearn.utils import _safe_indexing
from step_checks import SMALL, assert_all_native, dense, showing

from fastvote._members.rows import take_rows


def fitted_case(seed):
    """Some draws are ones that scikit-learn cannot fit, so it draws until one is."""
    library, rng = LIBRARIES[seed % len(LIBRARIES)], np.random.default_rng(seed)
    for _ in range(30):
        frame = random_frame(rng, 150, gaps=rng.random() < 0.7)
        train, step = held_as(library, frame, rng), random_transformer(rng, frame, library)
        try:
            step.fit(train, frame["income"].to_numpy())
            return library, rng, step, showing(step, train), train
        except ValueError, TypeError, KeyError, AttributeError:
            continue
    pytest.skip(f"this scikit-learn takes no {library} frame")


def check(seed):
    library, rng, step, ours, train = fitted_case(seed)
    if "because it gives no columns" in str(ours.prediction_plan(train)):
        assert step.output_indices_["numbers"].start == step.output_indices_["numbers"].stop
    else:
        assert_all_native(ours, train, handed_back=None if library == "arrow dtypes" else 0)
    others = [
        held_as(
            pick(rng, [library, library, *LIBRARIES]), random_frame(rng, 700, gaps=gaps, unseen=unseen), rng
        )
        for gaps, unseen in [(False, False), (True, False), (True, True)]
    ]
    reordered = (
        _safe_indexing(others[1], [7, 6, 5, 4, 3, 2, 1, 0], axis=1)
        if hasattr(others[1], "iloc")
        else others[1]
    )
    extra = (
        reordered.assign(when=np.datetime64("2020-01-01"), id=1) if hasattr(reordered, "iloc") else reordered
    )
    for X in [train, *others, extra, *(take_rows(others[2], slice(at, at + 1)) for at in range(3))]:
        try:
            expected = dense(step.transform(X))
            np.asarray_chkfinite(expected)
        except (ValueError, TypeError, KeyError) as refusal:
            with pytest.raises((type(refusal), ValueError)):
                ours.predict(X)
            continue
        for _ in range(2):
            assert_array_equal(ours.predict(X).reshape(expected.shape) / SMALL, expected)
