"""Sparse rows run natively as they are, with the members' own answers."""

import tracemalloc

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from native_checks import alone, assert_agrees, runs_natively
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fastvote import VotingClassifier

pytestmark = pytest.mark.filterwarnings("ignore")


def words(rng, rows, columns, signed=False):
    """Low columns are common. Some rows are empty, and some entries are a stored zero."""
    lengths = rng.choice([0, 3, 20, 20], rows)
    places = (np.repeat(np.arange(rows), lengths), (columns ** rng.random(lengths.sum())).astype(int) - 1)
    matrix = sparse.csr_matrix(
        (rng.choice([0, 0.5, 1, 2, -1 if signed else 3], lengths.sum()), places), (rows, columns)
    )
    return matrix.astype(float)


def labels(X, classes=3):
    scores = X[:, :5] @ np.arange(1.0, 6) + np.arange(X.shape[0]) % 3
    return np.argsort(np.argsort(scores)) * classes // len(scores)


LIGHT = {"n_estimators": 6, "min_child_samples": 3, "verbose": -1}
MEMBERS = [
    LogisticRegression(),
    Ridge(),
    LinearSVC(),
    SGDClassifier(loss="log_loss", alpha=0.1),
    MultinomialNB(),
    ComplementNB(),
    BernoulliNB(binarize=0.75),
    CalibratedClassifierCV(LinearSVC(), cv=2),
    SVC(probability=True),
    SVC(kernel="linear", probability=True),
    SVC(kernel="poly"),
    SVR(),
    MLPClassifier((9, 3), max_iter=9),
    DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(9),
    ensemble.GradientBoostingClassifier(n_estimators=6),
    ensemble.AdaBoostClassifier(n_estimators=6),
    ensemble.BaggingClassifier(max_features=0.5),
    XGBClassifier(n_estimators=6),
    LGBMClassifier(**LIGHT),
    LGBMClassifier(zero_as_missing=True, **LIGHT),
]
each_member = pytest.mark.parametrize("member", MEMBERS, ids=lambda member: type(member).__name__)


@each_member
@pytest.mark.parametrize(("columns", "classes", "dtype"), [(30, 2, "f8"), (3000, 3, "f4"), (200, 11, "i8")])
def test_members_agree(member, columns, classes, dtype):
    rng, signed = np.random.default_rng(columns), "NB" not in type(member).__name__
    X = words(rng, 400, columns, signed)
    member = clone(member).fit(X, labels(X, classes))
    dtype = "f8" if "LGBM" in type(member).__name__ and dtype == "i8" else dtype
    assert_agrees(member, words(rng, 150, columns, signed).astype(dtype), hands_back=0.02)


@each_member
def test_unsorted_and_repeated_columns_and_odd_values(member):
    rng = np.random.default_rng(0)
    X = words(rng, 300, 40)
    member = clone(member).fit(X, labels(X))
    ours = alone(member, "majority" if hasattr(member, "classes_") else "average")
    assert runs_natively(ours)
    columns = np.array([rng.permutation(40)[:4] for _ in range(900)], np.int32)
    columns[50::50, 3] = columns[50::50, 0]

    def rows(odd=1.0):
        values = np.r_[np.tile([1.0, 2, 0.5, 3], 899), 1, 1, 1, odd]
        return sparse.csr_matrix((values, columns.ravel().copy(), np.arange(901) * 4), (900, 40))

    assert_allclose(ours.predict(rows()), member.predict(rows()), rtol=1e-9)
    try:
        expected = member.predict(rows(np.nan))
    except ValueError:
        with pytest.raises(ValueError, match="NaN"):
            ours.predict(rows(np.nan))
    else:
        assert_array_equal(ours.predict(rows(np.nan)), expected)


def test_lightgbm_reads_a_tiny_stored_value_as_it_is():
    X = words(np.random.default_rng(0), 400, 30, signed=True)
    member = LGBMClassifier(**LIGHT).fit(X, X[:, 0].toarray().ravel() < 0)
    X.data[X.data < 0] = -float(np.float32(1e-35))
    assert not np.allclose(member.predict_proba(X), member.predict_proba(X.toarray()))
    assert_agrees(member, X, hands_back=0.9)


def test_a_million_columns_are_never_made_dense():
    X = words(np.random.default_rng(0), 3000, 2**20)
    members = [LinearSVC(), MultinomialNB(), DecisionTreeClassifier(max_depth=5)]
    ours = VotingClassifier(members, "majority").fit(X[:100], labels(X[:100], 2))
    assert all(step.native for step in ours.prediction_plan())
    ours.predict(X)
    tracemalloc.start()
    predicted, peak = ours.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert_array_equal(predicted, ours.set_params(native=False).predict(X))


@pytest.mark.parametrize("member", [SVC(), GaussianNB()])
def test_a_member_that_refuses_sparse_rows_still_does(member):
    X = words(np.random.default_rng(0), 100, 10)
    ours = alone(member.fit(X.toarray(), labels(X)))
    assert runs_natively(ours)
    with pytest.raises((TypeError, ValueError), match=r"[sS]parse"):
        ours.predict(X)


@pytest.mark.parametrize(
    ("part", "junk"), [("indices", 10), ("indices", -1), ("indptr", 10**6), ("indptr", -5)]
)
def test_a_damaged_matrix_is_refused(part, junk):
    X = words(np.random.default_rng(0), 100, 10)
    ours = alone(LogisticRegression().fit(X, labels(X)))
    assert runs_natively(ours)
    ours.predict(X)
    getattr(X, part)[-3] = junk
    with pytest.raises(ValueError, match="sparse matrix"):
        ours.predict(X)
