"""`combine_labels` beside counting by hand, for every type of label."""

import datetime
from decimal import Decimal

import exact_rules
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastvote import combine_labels


def extremes(dtype):
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, info.max // 2, info.max - 1, info.max], dtype)


ALPHABETS = [
    *map(extremes, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]),
    *(np.array([-2.5, -0.25, 0, 0.125, 3], dtype) for dtype in "efdg"),
    np.arange(3) + (2**63 - 3),
    np.arange(-2, 2),
    np.array([False, True]),
    np.array(["", "a", "ab", "b", "é", "Ā", "猫", "🐈"]),
    np.array([b"", b"a", b"ab", b"\xff"]),
    np.array(["1969-12-31", "1970-01-01", "2024-02-29"], "M8[D]"),
    np.array([-5, 0, 7], "m8[ns]"),
    np.array(["emu", "cat", "dog"], object),
    np.array([-(10**30), 10**30, 10**30 + 1], object),
    np.array([Decimal("0.1"), Decimal("0.25")]),
    np.array([datetime.date(2020, 1, 1), datetime.date(1999, 1, 1)]),
    np.fromiter([(1, "a"), (0, "z"), (1, "b")], object),
]
if hasattr(np.dtypes, "StringDType"):
    ALPHABETS.append(np.array(["emu", "cat", "é"], np.dtypes.StringDType()))


@pytest.mark.parametrize("alphabet", ALPHABETS, ids=lambda alphabet: str(alphabet.dtype))
def test_every_type_of_label(alphabet):
    rng = np.random.default_rng(0)
    for members, rows in [(1, 3), (2, 1), (4, 300), (7, 40)]:
        votes = alphabet[rng.integers(len(alphabet), size=(members, rows))]
        for weights in (None, rng.integers(1, 4, members) / 10):
            expected = exact_rules.labels(votes.tolist(), weights)
            for given in (votes, list(votes), list(votes[..., None]), votes[..., None]):
                result = combine_labels(given, weights=weights)
                assert result.dtype == alphabet.dtype
                assert result.tolist() == expected
    assert_array_equal(combine_labels(votes[:, :0]), alphabet[:0], strict=True)


@pytest.mark.parametrize(
    ("members", "labels"), [(3, 10**6), (128, 500), (129, 500), (300, 128), (300, 129), (2000, 7)]
)
def test_any_number_of_members_and_labels(members, labels):
    rng = np.random.default_rng(1)
    votes = rng.integers(labels, size=(members, 35))
    for weights in (None, rng.integers(1, 4, members) / 10, np.arange(members) % 3):
        assert combine_labels(votes, weights=weights).tolist() == exact_rules.labels(votes.tolist(), weights)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([["a", "bb"], ["long", "bb"], ["long", "c"]], ["long", "bb"]),
        ([np.array([1], "u1"), np.array([-1], "i1"), np.array([-1.0])], [-1]),
        ([np.array([2**63 + 1], "u8"), np.array([2**63 + 1], "u8"), np.array([-1])], [2**63 + 1]),
        ([[2**53 + 1], [2**53 + 1], [0.5]], [2**53 + 1]),
        ([[2**63 + 1, -1]], [2**63 + 1, -1]),
        ([[[2**63 + 1], [-1]]], [2**63 + 1, -1]),
        ([[-0.0], [0.0], [-1.0]], [0]),
        ([[""], [""]], [""]),
        ([pd.Series(["b", "a"], dtype="category"), pl.Series(["b", "c"]), np.array(["a", "c"])], ["b", "c"]),
        ([pd.Series([1, 2], dtype="Int64"), pl.Series([1, 3]), pd.DataFrame({"y": [0, 3]})], [1, 3]),
    ],
)
def test_members_of_different_types(members, expected):
    assert combine_labels(members).tolist() == expected


@pytest.mark.parametrize(
    "member",
    [
        [1, np.nan],
        [1, None],
        ["a", np.nan],
        pd.Series(["a", None], dtype="string"),
        pd.Series([1, None], dtype="Int64"),
        pl.Series(["a", None]),
        np.array(["2020-01-01", "NaT"], "M8[D]"),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
)
def test_a_missing_label_is_named_unless_its_member_has_no_weight(member):
    sound = np.repeat(np.asarray(member[:1]), 2)
    with pytest.raises(ValueError, match=r"member 1 has .* in row 1"):
        combine_labels([sound, member])
    assert_array_equal(combine_labels([sound, member], weights=[1, 0]), sound, strict=True)


def test_labels_that_cannot_be_ordered_are_refused():
    with pytest.raises(ValueError, match="int and str cannot be ordered"):
        combine_labels([[1, 2], ["1", "2"]])


def test_labels_that_cannot_be_counted_are_refused():
    with pytest.raises(TypeError, match="unhashable type: 'set'"):
        combine_labels([["a"], np.fromiter([{"b"}], object)])
