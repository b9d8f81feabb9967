"""Estimators on Dask input are lazy, and give what they give in memory."""

import pickle

import cloudpickle
import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask_checks import forbid_computing, hide_sizes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor

X, Y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
NAMES = np.array(["ant", "bee", "crâne"])[Y]
TARGETS = X[:, :2] ** 2
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(90) * 3)
CLASSIFIERS = ["DecisionTreeClassifier", "KNeighborsClassifier"]
REGRESSORS = ["DecisionTreeRegressor", "Ridge"]

ENSEMBLES = {
    "classifier": lambda X: VotingClassifier([*CLASSIFIERS, "GaussianNB"]).fit(X, NAMES),
    "majority": lambda X: VotingClassifier([*CLASSIFIERS, "SVC"], "majority", weights=[1, 0, 2]).fit(X, Y),
    "two outputs": lambda X: VotingClassifier(CLASSIFIERS).fit(X, np.c_[Y, Y == 0]),
    "selected": lambda X: VotingClassifierCV(CLASSIFIERS, cv=2).fit(X, Y),
    "regressor": lambda X: VotingRegressor(REGRESSORS).fit(X, TARGETS[:, 0]),
    "two targets": lambda X: VotingRegressor(REGRESSORS).fit(X, TARGETS),
    "two targets, trained elsewhere": lambda X: VotingRegressor.from_fitted(
        [LinearRegression().fit(X, TARGETS)]
    ),
}


def empty_middle(frame):
    parts = [frame[:40], frame[:0], frame[40:]]
    return dd.from_map(lambda number: parts[number], range(3), meta=frame[:0])


LAYOUTS = {
    "cut on both axes": (X, da.from_array(X, chunks=(25, 4))),
    "empty chunks": (X, da.from_array(X, chunks=((0, 50, 0, 40), -1))),
    "unknown sizes": (X, hide_sizes(hide_sizes(da.from_array(X, chunks=(25, 4)), 0), 1)),
    "frame": (FRAME, dd.from_pandas(FRAME, npartitions=3)),
    "empty partition": (FRAME, empty_middle(FRAME)),
}


def methods(ensemble):
    yield ensemble.predict
    yield ensemble.transform
    if hasattr(ensemble, "classes_"):
        yield ensemble.predict_proba
    else:
        yield lambda X: ensemble.predict(X, return_std=True)


def as_parts(result):
    return result if isinstance(result, (list, tuple)) else [result]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ENSEMBLES)
def test_every_method_is_lazy_and_matches_memory(kind, layout):
    table, collection = LAYOUTS[layout]
    ensemble = ENSEMBLES[kind](table)
    for method in methods(ensemble):
        with forbid_computing():
            result = method(collection)
        for lazy, expected in zip(as_parts(result), as_parts(method(table)), strict=True):
            assert lazy.shape[1:] == expected.shape[1:]
            got = lazy.compute()
            if table is FRAME:
                assert got.index.equals(FRAME.index)
                assert np.all(lazy.dtypes == got.dtypes)
            else:
                assert lazy.dtype == got.dtype == expected.dtype
            if expected.dtype.kind == "f":
                assert_allclose(got, expected, rtol=0, atol=1e-12)
            else:
                assert_array_equal(got, expected)


def test_results_line_up_with_a_filtered_frame():
    ensemble = VotingClassifier().fit(FRAME, NAMES)
    table = dd.from_pandas(FRAME, npartitions=4).query("a > 0")
    scored = table.assign(label=ensemble.predict(table), bee=ensemble.predict_proba(table)["bee"]).compute()
    rows = FRAME.query("a > 0")
    assert_array_equal(scored["label"], ensemble.predict(rows))
    assert_array_equal(scored["bee"], ensemble.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("container", ["default", "pandas", "polars"])
def test_transform_stays_lazy_under_set_output(container):
    ensemble = VotingClassifier().fit(FRAME, NAMES).set_output(transform=container)
    with forbid_computing():
        lazy = ensemble.transform(dd.from_pandas(FRAME, npartitions=3))
    assert list(lazy.columns) == list(ensemble.get_feature_names_out())
    assert_array_equal(lazy.compute(), ensemble.transform(FRAME))


def test_sparse_chunks():
    ensemble = VotingClassifier(["DecisionTreeClassifier", "LogisticRegression"]).fit(X, Y)
    chunks = da.from_array(X, chunks=(25, 4)).map_blocks(scipy.sparse.csr_matrix)
    assert_allclose(ensemble.predict_proba(chunks).compute(), ensemble.predict_proba(X), atol=1e-12)


def test_a_series_of_text():
    text = pd.Series([f"{name} number{row % 7}" for row, name in enumerate(NAMES)])
    members = [make_pipeline(CountVectorizer(), model) for model in (MultinomialNB(), LogisticRegression())]
    ensemble = VotingClassifier(members).fit(text, Y)
    assert_array_equal(ensemble.predict(dd.from_pandas(text, npartitions=3)).compute(), Y)


def test_a_lazy_result_keeps_the_model_that_it_was_asked_of():
    ensemble, chunks = VotingClassifier(CLASSIFIERS).fit(X, Y), da.from_array(X, chunks=(25, -1))
    expected, lazy = [], []
    for change in (lambda: ensemble.estimators_[1].fit(X, Y[::-1]), lambda: ensemble.fit(X, Y % 2), dict):
        expected.append(ensemble.predict_proba(X))
        lazy.append(ensemble.predict_proba(chunks))
        change()
    assert not np.array_equal(expected[0], expected[1])
    for got, wanted in zip(dask.compute(*lazy), expected):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("layout", ["cut on both axes", "frame"])
def test_the_graph_holds_the_model_once(layout):
    table, collection = LAYOUTS[layout]
    ensemble = VotingClassifier(["RandomForestClassifier"]).fit(table, Y)
    sizes = []

    def weigh(graph, keys, **_):
        tasks = graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph
        sizes.extend(len(cloudpickle.dumps(task)) for task in tasks.values())
        return dask.get(tasks, keys)

    ensemble.predict(collection).compute(scheduler=weigh)
    assert sum(size > len(pickle.dumps(ensemble)) / 2 for size in sizes) == 1


def test_wrong_columns_are_refused_before_any_work():
    with forbid_computing(), pytest.raises(ValueError, match="5 features"):
        VotingClassifier().fit(X, Y).predict(da.from_array(X[:, :5]))
    with forbid_computing(), pytest.raises(ValueError, match="feature names"):
        VotingClassifier().fit(FRAME, Y).predict(dd.from_pandas(FRAME[list("fedcba")], npartitions=2))


def test_a_bag_is_refused():
    with pytest.raises(TypeError, match="Dask array, DataFrame or Series"):
        VotingClassifier().fit(X, Y).predict(dask.bag.from_sequence(X.tolist()))
