"""Cutting X into blocks changes nothing but memory and speed."""

import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier, combine_proba

X, y = make_classification(9000, 8, n_informative=5, n_classes=3, random_state=0)
RULES = ["average", "product", "majority", "median", "max", "min"]


def fitted(*models):
    return [model.fit(X[:400], y[:400]) for model in models]


MEMBERS = fitted(
    LogisticRegression(), RandomForestClassifier(8, random_state=0), KNeighborsClassifier(algorithm="brute")
)


def mean_of(members, rows):
    return np.mean([member.predict_proba(rows) for member in members], axis=0)


class Recorder(ClassifierMixin, BaseEstimator):
    """Answers by the sign of the first feature, and keeps the size of each batch."""

    def fit(self, X, y):
        self.classes_, self.sizes, self.inside, self.overlapped = np.unique(y), [], 0, False
        return self

    def predict_proba(self, X):
        self.inside += 1
        self.overlapped |= self.inside > 1
        time.sleep(1e-4)
        self.inside -= 1
        self.sizes.append(len(X))
        return np.where(X[:, :1] > 0, [0.5, 0.25, 0.25], [0.25, 0.25, 0.5]) + 0 * X[:, 1:2]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def memory_map(folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("batch_size", [None, 700])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(">f8"),
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.coo_array,
        lambda X: pd.DataFrame(X, index=np.arange(len(X)) % 7),
        pl.DataFrame,
        memory_map,
    ],
)
def test_every_container_gives_the_members_mean(form, batch_size, tmp_path):
    given = form(tmp_path if form is memory_map else X)
    ensemble = VotingClassifier.from_fitted(MEMBERS, batch_size=batch_size)
    assert_allclose(ensemble.predict_proba(given), mean_of(MEMBERS, X), atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_threads_and_batch_sizes_give_the_same_bits(rule):
    members = fitted(LogisticRegression(), RandomForestClassifier(8, random_state=0), GaussianNB())
    results = [
        VotingClassifier.from_fitted(members, rule, weights=[1, 2.5, 2], **settings).predict_proba(X[:3000])
        for settings in [{"n_jobs": 1}, {"n_jobs": 3}, {"batch_size": 5}, {"batch_size": 1001}]
    ]
    for result in results[1:]:
        assert_array_equal(result, results[0])
    outputs = [member.predict_proba(X[:3000]) for member in members]
    assert_allclose(results[0], combine_proba(outputs, rule, weights=[1, 2.5, 2]), atol=1e-9)


def test_batch_size_bounds_what_a_member_gets_and_weight_zero_gets_nothing():
    counted, left_out = fitted(Recorder(), Recorder())
    VotingClassifier.from_fitted([counted, left_out], weights=[1, 0], batch_size=2000).predict_proba(X)
    assert counted.sizes == [2000] * 4 + [1000]
    assert left_out.sizes == []


def test_no_row_is_left_alone_in_a_last_batch():
    (counted,) = fitted(Recorder())
    VotingClassifier.from_fitted([counted], batch_size=2000).predict_proba(X[:4001])
    assert counted.sizes == [2000, 1999, 2]


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform"])
def test_an_error_names_the_row_of_the_whole_input(method):
    bad = X.copy()
    bad[7777, 1] = np.nan
    ensemble = VotingClassifier.from_fitted([("mine", *fitted(Recorder()))], batch_size=1000)
    with pytest.raises(ValueError, match="member 'mine' returned NaN for row 7777"):
        getattr(ensemble, method)(bad)


@pytest.mark.parametrize(
    "member",
    [
        DummyClassifier(strategy="stratified", random_state=0),
        make_pipeline(FunctionTransformer(lambda X: X - X.mean(axis=0)), LogisticRegression()),
    ],
)
def test_a_member_that_answers_by_batch_gets_all_rows_at_once(member):
    members = [*fitted(member), MEMBERS[2]]
    ensemble, expected = VotingClassifier.from_fitted(members), mean_of(members, X)
    assert_allclose(ensemble.predict_proba(X), expected, atol=1e-12)
    assert_allclose(expected[np.arange(len(X)), ensemble.predict(X)], expected.max(axis=1), atol=1e-12)


def test_a_member_that_works_in_place_harms_neither_the_caller_nor_the_others():
    in_place = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(X[:400].copy(), y[:400])
    rows = X.copy()
    result = VotingClassifier.from_fitted([in_place, MEMBERS[0]]).predict_proba(rows)
    assert_array_equal(rows, X)
    assert_allclose(result, mean_of([MEMBERS[0], in_place], X.copy()), atol=1e-12)


def test_an_unknown_member_is_entered_by_one_thread_at_a_time():
    (member,) = fitted(Recorder())
    ensembles = [VotingClassifier.from_fitted([member], batch_size=500) for _ in range(4)]
    threads = [threading.Thread(target=ensemble.predict_proba, args=(X,)) for ensemble in ensembles]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(member.sizes) == 4 * len(X)
    assert not member.overlapped


def test_predict_holds_no_probabilities_for_all_rows():
    many = np.random.default_rng(0).normal(size=(400_000, 2))
    classes = np.arange(600) % 100
    members = [model.fit(many[:600], classes) for model in (GaussianNB(), DecisionTreeClassifier())]
    ensemble = VotingClassifier.from_fitted([*members, DummyClassifier().fit(many[:600], classes)])
    tracemalloc.start()
    ensemble.predict(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(many) * 100 * 8 / 5


def test_verbose_shows_progress_only_for_long_predictions(capsys):
    class Slow(Recorder):
        def predict_proba(self, X):
            time.sleep(0.1)
            return super().predict_proba(X)

    ensemble = VotingClassifier.from_fitted(fitted(Slow()), batch_size=1000, verbose=True)
    ensemble.predict_proba(X[:10])
    assert capsys.readouterr().err == ""
    ensemble.predict_proba(X)
    assert "Predicting: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("rule", ["average", "product"])
def test_a_tie_goes_to_the_first_class_in_any_order_of_members(rule):
    class Constant(Recorder):
        def predict_proba(self, X):
            return np.tile(self.row, (len(X), 1))

    rng = np.random.default_rng(0)
    for _ in range(40):
        values = rng.uniform(0.34, 0.5, 4)
        members = fitted(*(Constant() for _ in values))
        for member, first, second in zip(members, values, rng.permutation(values)):
            member.row = [first, second, 1 - first - second]
        ensemble = VotingClassifier.from_fitted(members, rule)
        assert ensemble.predict(X[:1]) == ensemble.predict_proba(X[:1]).argmax() == 0


def test_an_input_without_rows_reaches_the_members_whole():
    class ByName(Recorder):
        def predict_proba(self, X):
            return super().predict_proba(X["table"])

    ensemble = VotingClassifier([ByName()], batch_size=100).fit({"table": X}, y)
    assert_array_equal(ensemble.predict({"table": X}), np.where(X[:, 0] > 0, 0, 2))
    assert ensemble.estimators_[0].sizes == [len(X)]


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda X: np.repeat(X, 2, 1)[:, ::2]]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_trees_that_read_few_of_many_features_still_see_bad_values_in_the_rest(layout, dtype):
    wide = np.random.default_rng(0).normal(size=(700, 600)).astype(dtype)
    wide[:, 300] = 0
    labels = (wide[:, 0] > 0) ^ (wide[:, 599] > 1)
    members = [
        RandomForestClassifier(5, max_depth=3, max_features=0.5, random_state=n).fit(wide[:99], labels[:99])
        for n in (0, 1)
    ]
    ensemble = VotingClassifier.from_fitted(members)
    wide[400, 0] = np.nan
    for rows in (wide[:1], wide[:37], wide):
        assert_allclose(ensemble.predict_proba(layout(rows)), mean_of(members, rows), atol=1e-12)
    wide[50, 300] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        ensemble.predict_proba(layout(wide))
