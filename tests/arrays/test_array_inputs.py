"""The array functions take arrays as users hold them, and say what is wrong with the rest."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact_rules import RULES
from numpy.testing import assert_array_equal
from scipy import sparse

from fastvote import combine_labels, combine_proba, combine_values


@pytest.fixture
def tensor():
    return np.random.default_rng(0).random((4, 700, 3))


def unaligned(array):
    copy = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    copy[...] = array
    return copy


def packed_field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.lib.stride_tricks.as_strided(array, writeable=False)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "rows apart": lambda array: np.concatenate([array, array], axis=-1)[..., : array.shape[-1]],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "members last": lambda array: np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "packed field": packed_field,
    "read-only": read_only,
    "masked, with nothing masked": np.ma.array,
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_no_bit(tensor, layout, dtype):
    tensor, arrange = tensor.astype(dtype), LAYOUTS[layout]
    for plain in (tensor, tensor[:, :1], tensor.reshape(4, 2, -1), tensor[..., :1].copy()):
        for given in (arrange(plain), [arrange(member) for member in plain], [*plain[:3], arrange(plain[3])]):
            for rule in RULES:
                assert_array_equal(combine_proba(given, rule), combine_proba(plain, rule), strict=True)
    values = tensor[..., 0].copy()
    assert_array_equal(combine_values(arrange(values)), combine_values(values), strict=True)
    assert_array_equal(combine_values(list(map(arrange, values))), combine_values(values), strict=True)


@pytest.mark.parametrize("dtype", ["i8", "i2", "f8", "?", "U3", "S3", "M8[D]"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_no_label(layout, dtype):
    votes, arrange = (np.random.default_rng(1).integers(4, size=(5, 300)) * 99).astype(dtype), LAYOUTS[layout]
    for given in (arrange(votes), list(map(arrange, votes)), [*votes[:4], arrange(votes[4])]):
        assert_array_equal(combine_labels(given), combine_labels(votes), strict=True)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        iter,
        lambda tensor: tensor.astype(object),
        lambda tensor: [pd.DataFrame(member) for member in tensor],
        lambda tensor: [pd.DataFrame(member, dtype="Float64") for member in tensor],
        lambda tensor: [pl.DataFrame(member, orient="row") for member in tensor],
        lambda tensor: [sparse.csr_array(member) for member in tensor],
        lambda tensor: dict(enumerate(tensor)).values(),
    ],
)
def test_containers(tensor, convert):
    assert_array_equal(combine_proba(convert(tensor)), combine_proba(tensor), strict=True)


def test_memory_maps(tensor, tmp_path):
    np.save(tmp_path / "tensor.npy", tensor)
    mapped = np.load(tmp_path / "tensor.npy", mmap_mode="r")
    assert_array_equal(combine_proba(mapped), combine_proba(tensor))
    assert_array_equal(combine_proba(list(mapped)), combine_proba(tensor))


def test_frames_are_aligned_by_column_name(tensor):
    frames = [pd.DataFrame(member, columns=list("abc")) for member in tensor]
    frames[2] = frames[2][list("cab")]
    assert_array_equal(combine_proba(frames), combine_proba(tensor))


def test_broadcast_members(tensor):
    given = np.broadcast_to(tensor[:, :1], tensor.shape)
    assert_array_equal(combine_proba(given, "median"), combine_proba(given.copy(), "median"))


@pytest.mark.parametrize("dtypes", [["i8"] * 2, ["?"] * 2, ["f2"] * 2, ["g"] * 2, ["f4", "f8"], ["f4", "u1"]])
def test_all_but_float32_is_computed_in_float64(dtypes):
    members = [np.array([[1, 0], [1, 1]], dtype) for dtype in dtypes]
    assert_array_equal(combine_proba(members), np.array([[1, 0], [0.5, 0.5]]), strict=True)


@pytest.mark.parametrize(
    "member",
    [[None, 3], pd.Series([None, 3], dtype="Int64"), pl.Series([None, 3]), np.ma.array([9, 3], mask=[1, 0])],
)
def test_missing_values_are_nan(member):
    assert_array_equal(combine_values([[1, 1], member], nan_policy="omit"), [1, 2])
    with pytest.raises(ValueError, match="member 1 has NaN in row 0"):
        combine_values([[1, 1], member])


@pytest.mark.parametrize("rule", RULES)
def test_zero_rows_give_an_empty_result(rule):
    for given in (np.empty((3, 0, 4), np.float32), [np.empty((0, 4), np.float32)] * 3):
        assert_array_equal(combine_proba(given, rule), np.empty((0, 4), np.float32), strict=True)
    assert combine_values([[], []]).shape == (0,)


@pytest.mark.parametrize("form", [np.asarray, list, np.asfortranarray])
@pytest.mark.parametrize("combine", [combine_proba, combine_values, combine_labels])
def test_input_is_neither_copied_nor_changed(combine, form):
    tensor = np.random.default_rng(2).random((8, 50_000) if combine is combine_labels else (8, 25_000, 2))
    given = form(tensor.copy())
    tracemalloc.start()
    result = combine(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * result.nbytes
    assert_array_equal(given, tensor)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("value", "what"),
    [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"), (-5e-324, "a negative probability")],
)
def test_the_first_bad_value_is_named(rule, value, what):
    tensor = np.full((4, 40_000, 3), 0.5)
    tensor[3, 23_456, 1] = tensor[1, 23_457, 0] = tensor[1, -1, 0] = value
    for n_jobs in (1, 4):
        with pytest.raises(ValueError, match=f"member 3 has {what} in row 23456"):
            combine_proba(tensor, rule, weights=[0, 1, 1, 1], n_jobs=n_jobs)


@pytest.mark.parametrize("combine", [combine_proba, combine_values])
def test_omit_does_not_excuse_infinity(combine, tensor):
    tensor[0, 3, 0], tensor[2, 5, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match="member 2 has infinity in row 5"):
        combine(tensor, nan_policy="omit")


@pytest.mark.parametrize("combine", [combine_values, combine_labels])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "member 1 has -1"),
        ([np.nan, 1], "member 0 has NaN"),
        ([1, np.inf], "member 1 has inf"),
        ([0, 0], "all weights are zero"),
        ([1, 1, 1], "3 weights for 2 members"),
        ([], "0 weights for 2 members"),
        ([[1, 1]], "one number for each member"),
        (["1", "2"], "one number for each member"),
        ({0: 1, 1: 2}, "one number for each member"),
        (2, "one number for each member"),
    ],
)
def test_bad_weights(combine, weights, message):
    for members in ([[1, 2], [3, 4]], np.ones((2, 2)), np.ones((2, 0))):
        with pytest.raises(ValueError, match=message):
            combine(members, weights=weights)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: combine_proba([]), "no members"),
        (lambda: combine_proba(np.ones((0, 2, 2))), "no members"),
        (lambda: combine_labels(np.ones((0, 2))), "no members"),
        (lambda: combine_proba(np.ones((2, 2, 0))), "no columns"),
        (lambda: combine_proba(np.ones(3)), r"shape \(members, rows, classes\).* not \(3,\)"),
        (lambda: combine_values([1, 2]), r"must have shape .* not \(2,\)"),
        (lambda: combine_labels(np.ones((2, 2, 2))), r"shape \(members, rows\)"),
        (lambda: combine_proba([np.ones((2, 3)), np.ones((2, 4))]), r"member 1 has shape \(2, 4\)"),
        (lambda: combine_proba([[[1, 0], [0, 1]], [[1, 0], [1]]]), "member 1 is ragged: row 1"),
        (lambda: combine_values([["1"], ["2"]]), "real numbers"),
        (lambda: combine_values(np.ones((2, 2), complex)), "real numbers"),
        (lambda: combine_values([[1, 2], [None, "high"]]), "real numbers"),
        (lambda: combine_values([[1, 2], [None, {}]]), "real numbers"),
        (lambda: combine_proba(np.ones((2, 2, 2)), "avg"), "did you mean 'average'"),
        (lambda: combine_proba(np.ones((2, 2, 2)), ["average"]), "unknown rule"),
        (lambda: combine_values(np.ones((2, 2)), "product"), "unknown regression rule 'product'"),
        (lambda: combine_values(np.ones((2, 2)), nan_policy="omitt"), "did you mean 'omit'"),
        (lambda: combine_values(np.ones((2, 2)), n_jobs=0), "n_jobs=0"),
        (lambda: combine_values(np.broadcast_to(1.0, (1_000_001, 1))), "limit of 1000000"),
        (lambda: combine_proba(np.broadcast_to(1.0, (1, 1, 10_000_001))), "limit of 10000000"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("given", [None, 3, "abc"])
def test_what_is_not_a_sequence_is_refused(given):
    with pytest.raises(TypeError, match="an array, a sequence or dict of arrays"):
        combine_values(given)
