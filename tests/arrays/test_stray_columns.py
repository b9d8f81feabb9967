"""Files of predictions often hold more than predictions. None of that is blended."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastvote import combine_labels, combine_proba, combine_values, diagnose, select_weights

RNG = np.random.default_rng(0)
Y = pd.Series(RNG.integers(2, size=60), pd.Index(RNG.permutation(60) + 100, name="id"), name="target")
A, B = (((Y + RNG.random(60) * 2) / 3).rename("prob") for _ in range(2))
LIBRARIES = [lambda frame: frame, lambda frame: pl.from_pandas(frame.reset_index(drop=True))]
WITH_Y = [select_weights, lambda given, y: diagnose(given, y=y)]


@pytest.mark.parametrize("call", WITH_Y)
@pytest.mark.parametrize("held", LIBRARIES)
def test_a_column_of_the_labels_is_refused_by_name(held, call):
    files = [held(pd.concat([Y, each], axis=1)) for each in (A, B)]
    merged = pd.DataFrame({"a": A, "truth": Y, "b": B})
    as_float = held(merged.rename(columns={"truth": "target"}).astype(float))
    for given, y, name in [
        (files, Y, "target"),
        (files, Y.to_numpy(), "target"),
        (held(merged), Y, "truth"),
        (as_float, Y, "target"),
        (held(merged.assign(fold=np.arange(60) % 5)), Y.to_numpy(), "truth"),
    ]:
        with pytest.raises(ValueError, match=f"'{name}', which is y itself"):
            call(given, y)


def test_the_labels_are_found_in_another_order_too():
    with pytest.raises(ValueError, match=r"member 'a' has the column 'target', which is y"):
        select_weights({"a": pd.concat([Y, A], axis=1), "b": pd.concat([Y, B], axis=1)}, Y.sort_index())


def test_a_perfect_member_is_still_a_member():
    for given in [
        pd.DataFrame({"a": A, "perfect": Y * 1.0}),
        pd.DataFrame({"a": (A > 0.5) * 1, "perfect": Y}),
        [A.to_frame(), Y.to_frame()],
    ]:
        assert_allclose([*pd.Series(select_weights(given, Y))], [0, 1])


def test_columns_that_are_out_of_place_are_named():
    files = [pd.concat([Y, each.rename(name)], axis=1) for each, name in ((A, "lgb"), (B, "xgb"))]
    with pytest.raises(ValueError, match=r"\['target'\] look out of place") as refusal:
        combine_values(files)
    assert "zeros" not in str(refusal.value)
    with pytest.raises(ValueError, match=r"\['target'\] are out of place"):
        combine_values([each.astype(float) for each in files])


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_trailing_comma_is_named(read):
    clean, trailing = (read(io.StringIO(f"a,b{end}\n0.2,0.8{end}\n0.5,0.5{end}\n")) for end in ("", ","))
    for given in ([clean, trailing], [trailing, trailing], trailing):
        with pytest.raises(ValueError, match=r"empty column .* comma"):
            combine_proba(given)


@pytest.mark.parametrize("held", LIBRARIES)
@pytest.mark.parametrize(
    "columns",
    [
        {"PassengerId": [f"{n:04}_01" for n in range(60)], "Transported": Y.to_numpy() == 1},
        {"building_id": Y.index.to_numpy(), "damage_grade": Y.to_numpy() + 1},
    ],
)
def test_ids_beside_labels_are_refused_whatever_their_name(columns, held):
    frame = pd.DataFrame(columns)
    for combine in (combine_labels, combine_values):
        with pytest.raises(ValueError, match=f"'{frame.columns[0]}', which looks like the rows' ids"):
            combine([held(frame), held(frame), held(frame[::-1].reset_index(drop=True))])


def test_unique_predictions_that_differ_between_members_are_no_ids():
    frames = [
        pd.DataFrame({"price": np.arange(9) * 7 + shift, "count": np.arange(9) % 2}) for shift in (0, 2)
    ]
    assert_allclose(combine_values(frames)[:, 0], np.arange(9) * 7 + 1)
    ranks = [pd.DataFrame({"a": RNG.permutation(9), "b": RNG.permutation(9)}) for _ in range(3)]
    assert_allclose(combine_values(ranks), np.mean(ranks, axis=0))


@pytest.mark.parametrize("held", [np.array, pd.Series, pl.Series, lambda own: np.array(own, "S")])
@pytest.mark.parametrize("padded", [" a", "a ", "a\r"])
def test_labels_that_differ_only_in_space_are_refused(padded, held):
    with pytest.raises(ValueError, match="differ only in the space") as refusal:
        combine_labels([held(["a", "b c"]), held(["b c", padded])])
    assert repr(padded) in str(refusal.value) and "'a'" in str(refusal.value)
    assert_array_equal(combine_labels([held([padded, "b c"])] * 2), np.array(held([padded, "b c"])))


def test_a_diagnosis_refuses_them_too():
    with pytest.raises(ValueError, match="differ only in the space"):
        diagnose([["a", "b"], [" a", " b"]], y=["a", "b"])
