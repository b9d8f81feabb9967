"""Predictions as people hold them give what the same numbers give in a plain array."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact_rules import RULES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from fastvote import (
    VotingClassifier,
    VotingRegressor,
    combine_labels,
    combine_proba,
    combine_values,
    diagnose,
    select_weights,
)

rng = np.random.default_rng(0)
NAMES, ROWS = ["lgb", "net", "knn"], 50
Y = rng.integers(2, size=ROWS)
CHANCES = (0.3 * Y + rng.random((3, ROWS)) * 0.7).round(3)
IDS = pd.Index(rng.permutation(1000)[:ROWS], name="id")


def shuffled(table):
    """The first stays in order, since the result takes its order."""
    return [each if at == 0 else each.sample(frac=1, random_state=at) for at, each in enumerate(table)]


FORMS = {
    "dict": lambda table: dict(zip(NAMES, table)),
    "dict of lists": lambda table: dict(zip(NAMES, table.tolist())),
    "pandas": lambda table: pd.DataFrame(dict(zip(NAMES, table))),
    "nullable": lambda table: pd.DataFrame(dict(zip(NAMES, table))).convert_dtypes(),
    "polars": lambda table: pl.DataFrame(dict(zip(NAMES, table))),
    "series by id": lambda table: dict(zip(NAMES, shuffled([pd.Series(each, IDS) for each in table]))),
    "series by text": lambda table: dict(
        zip(NAMES, shuffled([pd.Series(each, IDS.astype(str)) for each in table]))
    ),
    "frames by id": lambda table: dict(
        zip(NAMES, shuffled([pd.DataFrame({"target": each}, IDS) for each in table]))
    ),
    "two keys": lambda table: dict(
        zip(
            NAMES,
            shuffled([pd.Series(each, [(IDS // 9).rename("a"), (IDS % 9).rename("b")]) for each in table]),
        )
    ),
}
READERS = {
    "values": lambda given, weights: combine_values(given, "median", weights=weights),
    "rank": lambda given, weights: combine_values(given, "rank", weights=weights),
    "proba": lambda given, weights: combine_proba(given, "product", weights=weights),
    "labels": lambda given, weights: combine_labels(given, weights=weights),
    "select": lambda given, _: select_weights(given, Y, scoring="neg_log_loss"),
    "diagnose": lambda given, weights: diagnose(given, y=Y, weights=weights).members["score"],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("reader", READERS)
def test_what_one_call_reads_all_read(reader, form):
    table = (CHANCES * 3).astype(int) if reader == "labels" else CHANCES
    result = READERS[reader](FORMS[form](table), {"knn": 1, "lgb": 2, "net": 2.5})
    assert type(result) is np.ndarray
    assert_array_equal(result.ravel(), READERS[reader](table, [2, 2.5, 1]))


@pytest.mark.parametrize("form", ["dict", "pandas", "polars"])
@pytest.mark.parametrize("reader", ["values", "rank", "proba", "labels", "select", "diagnose"])
def test_errors_use_the_names(reader, form):
    table = CHANCES.copy()
    table[1, 7] = np.nan
    with pytest.raises(ValueError, match=r"member 'net'.*row 7"):
        READERS[reader](FORMS[form](table), None)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"lgb": 1, "nett": 1, "knn": 1}, "did you mean 'net'"),
        ({"lgb": 1, "net": 1}, "no entry for 'knn'"),
        ({"lgb": 1, "net": -1, "knn": 1}, "member 'net' has -1"),
    ],
)
def test_weights_by_name_are_checked(weights, message):
    with pytest.raises(ValueError, match=message):
        combine_values(FORMS["dict"](CHANCES), weights=weights)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("weights", [None, [1, 2, 0.5]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_probability_a_row_is_combined_as_two_classes(rule, weights, dtype):
    chances = rng.choice([0, 1, 0.5, 0.25, *rng.random(6)], (3, 700)).astype(dtype)
    both = np.stack([1 - chances, chances], axis=2)
    expected = combine_proba(both, rule, weights=weights)
    assert_allclose(combine_proba(chances, rule, weights=weights), expected[:, 1], rtol=1e-6)
    assert_allclose(combine_proba(chances[..., None], rule, weights=weights), expected[:, 1:], rtol=1e-6)
    assert_allclose(combine_proba([chances[0], *both[1:]], rule, weights=weights), expected, rtol=1e-6)


def test_one_probability_a_row_cannot_pass_one():
    with pytest.raises(ValueError, match=r"member 1 .* row 0"):
        combine_proba([[0.5], [7.0]])


def series(index, name="id"):
    return pd.Series(np.arange(len(index), dtype=float), pd.Index(index, name=name))


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (series([5, 6, 7]), series([5, 6, 8]), "lacks the key 7"),
        (series([5, 6, 7]), series([5, 6, 6]), "lacks the key 7"),
        (series([5, 5, 7]), series([7, 5, 5]), "key 5 twice"),
        (series([*"abc"]), series([*"abd"]), "lacks the key 'c'"),
        (series([*"aab"]), series([*"bac"]), "key 'a' twice"),
        (series([5, 6, 7]), series([7, 6, 5], "key"), "same name"),
        (series([5, 6, 7], None), series([7, 6, 5], None), "same name"),
        (series([0, 1, 2], None), series([2, 0, 1], None), "sort_index"),
        (series([2, 0, 1]), series([0, 1, 2], None), "sort_index"),
    ],
)
def test_indexes_that_cannot_be_matched_are_refused_with_the_remedy(one, other, message):
    for combine in (combine_values, combine_labels):
        with pytest.raises(ValueError, match=f"{message}.*to_numpy"):
            combine([one, other])


@pytest.mark.parametrize(
    "other", [series([0, 1, 2], None), series([7, 5, 5]), np.arange(3), pl.Series([0, 1, 2])]
)
def test_equal_indexes_and_those_that_only_count_rows_go_by_position(other):
    assert_array_equal(combine_values([series([7, 5, 5]), other]), [0, 1, 2])
    assert_array_equal(combine_values([other, series([7, 5, 5])]), [0, 1, 2])


@pytest.mark.parametrize("given", [FORMS["series by id"](CHANCES), FORMS["pandas"](CHANCES).set_axis(IDS)])
def test_the_truth_and_the_row_weights_are_aligned_too(given):
    weights = rng.random(ROWS) ** 4
    y, by_id = (pd.Series(each, IDS).sample(frac=1, random_state=9) for each in (Y, weights))
    expected = select_weights(CHANCES, Y, sample_weight=weights)
    assert_array_equal(select_weights(given, y, sample_weight=by_id), expected)
    assert diagnose(given, y=y).score == diagnose(CHANCES, y=Y).score


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("ids", [[3, 1, 2], ["c", "a", "b"]])
def test_a_column_of_ids_is_refused_by_name(library, ids):
    frame = library.DataFrame({"row": ids, "cat": [0.1, 0.2, 0.3], "dog": [0.9, 0.8, 0.7]})
    for call, given in [(combine_proba, [frame, frame]), (combine_values, frame)]:
        with pytest.raises(ValueError, match=r"column 'row'.*set_index"):
            call(given)


def test_whole_predictions_beside_floats_are_no_ids():
    assert_allclose(combine_values(pd.DataFrame({"a": [1, 1, 4], "b": [2.0, 3, 4]})), [1.5, 2, 4])


def test_columns_are_matched_by_name_and_a_partial_overlap_is_refused():
    frame = pd.DataFrame({"cat": [0.1], "dog": [0.9]})
    assert_allclose(combine_proba([frame, frame[["dog", "cat"]]]), frame)
    with pytest.raises(ValueError, match=r"\['dog', 'emu'\].*\['cat', 'dog'\]"):
        combine_proba([frame, frame.set_axis(["dog", "emu"], axis=1)])


def test_a_frame_with_numbered_columns_is_an_array():
    assert_array_equal(combine_values(pd.DataFrame(CHANCES)), combine_values(CHANCES))


@pytest.mark.parametrize("members", [1000, 20_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_float32_average_is_accurate_at_any_count(members, weighted):
    table = np.full((members, 70), 0.1, np.float32) + rng.integers(2, size=(1, 70)).astype(np.float32)
    weights = rng.random(members) if weighted else None
    assert_allclose(combine_values(table, weights=weights), table[0], rtol=1e-6)


def test_stored_predictions_are_diagnosed_as_their_ensemble_is():
    X, y = make_classification(200, n_classes=3, n_informative=5, random_state=0)
    y = np.array(["cat", "dog", "emu"])[y]
    classifier = VotingClassifier(
        [("a", LogisticRegression()), ("b", GaussianNB())], "product", weights=[2, 1]
    )
    rows, values = make_regression(200, 5, noise=30, random_state=0)
    regressor = VotingRegressor([("a", Ridge()), ("b", DecisionTreeRegressor(max_depth=3))], weights=[2, 1])
    for ensemble, data, truth, method in [
        (classifier, X, y, "predict_proba"),
        (regressor, rows, values, "predict"),
    ]:
        expected = diagnose(ensemble.fit(data, truth), data, truth)
        stored = {name: getattr(each, method)(data) for name, each in ensemble.named_estimators_.items()}
        report = diagnose(stored, y=truth, rule=ensemble.combination_rule, weights=[2, 1])
        assert_array_equal(report.members["name"], ["a", "b"])
        assert report.score == pytest.approx(expected.score)
        for column in ("weight", "score", "contribution"):
            assert_allclose(report.members[column], expected.members[column], atol=1e-9)
        for name, table in expected.pairs.items():
            assert_allclose(report.pairs[name], table, atol=1e-9)


def test_stored_labels_are_diagnosed_by_majority():
    labels = {"a": ["x", "x", "y"], "b": ["x", "y", "y"], "c": ["y", "y", "x"]}
    report = diagnose(labels, y=["x", "y", "y"])
    assert report.score == 1
    assert_allclose(report.members["score"], [2 / 3, 1, 1 / 3])


def test_long_text_keys_are_aligned_and_checked():
    keys = pd.Index(np.arange(3000).astype(str), dtype="string[pyarrow]", name="id")
    one = pd.Series(rng.random(3000), keys)
    assert_array_equal(combine_values([one, one.iloc[::-1]]), one)
    with pytest.raises(ValueError, match="lacks the key '7'"):
        combine_values([one, one.rename({"7": "seven"})])
    with pytest.raises(ValueError, match="key '8' twice"):
        combine_values([one.rename({"7": "8"}), one])
