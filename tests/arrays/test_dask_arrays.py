"""The array functions on Dask input are lazy, and give what they give in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask_checks import forbid_computing, hide_sizes
from numpy.testing import assert_array_equal

from fastvote import combine_labels, combine_proba, combine_values

RNG = np.random.default_rng(0)
PROBA = RNG.dirichlet(np.ones(4), (3, 30))
LABELS = RNG.integers(0, 3, (3, 30))
WEIGHTS = [2, 1, 1.5]
CALLS = {
    "probabilities": (combine_proba, PROBA, {"rule": "product"}),
    "float32": (combine_proba, PROBA.astype(np.float32), {"rule": "median", "normalize": False}),
    "abstentions": (combine_proba, np.where(PROBA > 0.6, np.nan, PROBA), {"nan_policy": "omit"}),
    "values": (combine_values, LABELS, {"rule": "median"}),
    "targets": (combine_values, PROBA, {"rule": "max"}),
    "integer labels": (combine_labels, LABELS, {}),
    "text labels": (combine_labels, np.array(["ant", "bee", "crâne"])[LABELS], {}),
    "object labels": (combine_labels, np.array(["ant", "bee", "cat"], object)[LABELS], {}),
}


def cut(array, rows):
    return da.from_array(array, chunks=(rows, *[3] * (array.ndim - 1)))


LAYOUTS = {
    "one chunk": lambda x: da.from_array(x, chunks=-1),
    "cut on every axis": lambda x: da.from_array(x, chunks=(2, 7, 3)[: x.ndim]),
    "empty chunks": lambda x: da.from_array(x, chunks=(1, (0, 10, 0, 20), -1)[: x.ndim]),
    "unknown rows": lambda x: hide_sizes(da.from_array(x, chunks=(2, 7, 3)[: x.ndim]), 1),
    "members cut differently": lambda x: [cut(x[0], 7), cut(x[1], (0, 12, 0, 18)), cut(x[2], 30)],
    "members of unknown rows": lambda x: [hide_sizes(cut(member, (9, 0, 21)), 0) for member in x],
    "some in memory": lambda x: (x[0], cut(x[1], 11), x[2]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("call", CALLS)
def test_any_chunking_gives_the_same_bits(call, layout):
    function, members, options = CALLS[call]
    expected = function(members, weights=WEIGHTS, **options)
    with forbid_computing():
        lazy = function(LAYOUTS[layout](members), weights=WEIGHTS, **options)
    assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
    assert_array_equal(lazy.compute(), expected, strict=True)


def test_unknown_chunks_that_are_cut_differently_are_counted():
    members = [hide_sizes(cut(PROBA[0], 7), 0), hide_sizes(cut(PROBA[1], 20), 0), PROBA[2]]
    assert_array_equal(combine_proba(members).compute(), combine_proba(PROBA))
    assert np.isnan(members[0].shape[0])


def test_unknown_chunks_that_only_look_alike_are_refused():
    members = [hide_sizes(cut(PROBA[0], (10, 20)), 0), hide_sizes(cut(PROBA[1], (20, 10)), 0)]
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        combine_proba(members).compute()


def test_an_unknown_number_of_classes():
    tensor = hide_sizes(da.from_array(PROBA, chunks=(2, 7, 3)), 2)
    assert_array_equal(combine_proba(tensor).compute(), combine_proba(PROBA))


def test_frames_are_matched_by_column_name():
    frames = [pd.DataFrame(member, columns=list("abcd")) for member in PROBA]
    frames[1] = frames[1][list("dcab")]
    lazy = combine_proba([dd.from_pandas(frame, npartitions=3) for frame in frames])
    assert_array_equal(lazy.compute(), combine_proba(PROBA))


def test_labels_in_a_column():
    lazy = combine_labels([da.from_array(member[:, None], chunks=7) for member in LABELS])
    assert_array_equal(lazy.compute(), combine_labels(LABELS), strict=True)


def test_a_member_of_weight_zero_is_not_computed():
    members = [cut(member, 7) for member in PROBA]
    members[0] = members[0].map_blocks(lambda block: 1 / 0, meta=PROBA[0, :0])
    assert_array_equal(combine_proba(members, weights=[0, 1, 1]).compute(), combine_proba(PROBA[1:]))
    members[2] = -members[2]
    with pytest.raises(ValueError, match="member 2"):
        combine_proba(members, weights=[0, 1, 1]).compute()


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        (da.from_array(PROBA), {"rule": "avg"}, "did you mean 'average'"),
        (da.from_array(PROBA), {"weights": [1, 1]}, "weights"),
        (da.from_array(PROBA[0, 0]), {}, "must have shape"),
        ([cut(PROBA[0], 7), cut(PROBA[1, :20], 7)], {}, "member 1 has 20 rows, but member 0 has 30"),
        ([cut(PROBA[0], 7), cut(PROBA[1, :, :3], 7)], {}, "member 1 has shape"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(members, options, message):
    with forbid_computing(), pytest.raises(ValueError, match=message):
        combine_proba(members, **options)
