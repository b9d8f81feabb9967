"""A row gets its members' answer whether it runs natively or is handed back, alone or in a batch."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from step_checks import assert_all_native, counting
from versions import needs_frames_of
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")


def private(kind, members, *arguments, **params):
    return deepcopy(kind.from_fitted(members, *arguments, **params))


@pytest.mark.parametrize("rule", ["average", "product", "median", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_member_that_saturates_ties_as_its_own_code_does(rule, dtype):
    X, y = load_digits(return_X_y=True)
    X = X.astype(dtype)
    for fitted_on in (slice(None), slice(900)):
        ours = VotingClassifier(combination_rule=rule, random_state=0).fit(X[fitted_on], y[fitted_on])
        expected = deepcopy(ours).set_params(native=False).predict(X[900:])
        for _ in range(2):
            assert_array_equal(ours.predict(X[900:]), expected)
        assert_array_equal(ours.predict_proba(X[900:]).argmax(axis=1), expected)
        assert_all_native(ours, X[900:], handed_back=45)


def test_members_that_tie_but_for_rounding_decide_in_their_own_code():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 30))
    one = LogisticRegression().fit(X, X[:, 0] > 0)
    opposite = deepcopy(one)
    opposite.coef_, opposite.intercept_ = -one.coef_, -one.intercept_
    ours = private(VotingClassifier, [one, opposite])
    expected = deepcopy(ours).set_params(native=False).predict(X)
    assert_array_equal(ours.predict(X), expected)
    assert_array_equal(ours.predict_proba(X).argmax(axis=1), expected)


@pytest.mark.parametrize("library", ["objects", "polars"])
def test_rows_handed_back_keep_the_types_of_their_batch(library):
    texts, y = ["a", "b", None] * 2000, np.array([0.0, 1, 10] * 2000)
    X = pl.DataFrame({"t": texts}) if library == "polars" else pd.DataFrame({"t": texts}, dtype=object)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    member = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder, LinearRegression())
    try:
        expected = member.set_output(transform="pandas").fit(X, y).predict(X)
    except TypeError:
        pytest.skip("this scikit-learn cannot impute beside None")
    for native in (True, False):
        ours = VotingRegressor([member], native=native).fit(X, y)
        assert_allclose(ours.predict(X), expected, atol=1e-9)
        assert_allclose(ours.predict({"t": None}), expected[2], atol=1e-9)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "around",
    [
        lambda member: CalibratedClassifierCV(member, cv=2),
        lambda member: StackingClassifier([("steps", member), ("tree", DecisionTreeClassifier())], cv=2),
    ],
)
def test_steps_inside_a_model_compute_in_the_types_of_their_columns(around, by_name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)).round(1).astype(np.float32), columns=["a", "b"])
    X["n"] = rng.integers(5, size=len(X))
    y = X["a"] * X["b"] + rng.normal(size=len(X)) > X["n"] - 2
    scale = make_column_transformer(
        (StandardScaler(), ["a", "b"] if by_name else [0, 1]), remainder="passthrough"
    )
    member = around(make_pipeline(scale, XGBClassifier(n_estimators=20))).fit(X, y)
    ours = private(VotingClassifier, [member])
    assert_allclose(ours.predict_proba(X[:1]), member.predict_proba(X[:1]), atol=1e-5)
    assert_allclose(ours.predict_proba(X), member.predict_proba(X), atol=1e-5)
    assert_all_native(ours, X, handed_back=30)


def test_steps_inside_bagging_get_one_array_of_all_the_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 3)).round(1).astype(np.float32)).assign(n=np.arange(900) % 7)
    X, scale = X.rename(columns=str), make_column_transformer((StandardScaler(), [0, 1]))
    inner = make_pipeline(scale, XGBClassifier(n_estimators=9))
    member = BaggingClassifier(inner, 3, max_features=3, random_state=0).fit(X, X["0"] * X["1"] > 0)
    ours = private(VotingClassifier, [member])
    assert_allclose(ours.predict_proba(X), member.predict_proba(X), atol=1e-6)
    assert_all_native(ours, X)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("held", [pl.DataFrame, pa.table])
def test_one_late_gap_makes_floats_of_the_whole_batch(held, native):
    needs_frames_of(held)
    times, counts = 1_700_000_000 + np.arange(6000), [*(np.arange(5999) % 5).tolist(), None]
    X, y = held({"time": times, "count": counts}), np.arange(6000) // 25 % 7
    member = make_pipeline(SimpleImputer(strategy="most_frequent"), LGBMRegressor(verbose=-1)).fit(X, y)
    ours = private(VotingRegressor, [member], native=native)
    # Without the gap they are integers, which LightGBM rounds to float32.
    for rows in (X, X[:5000], X):
        assert_allclose(ours.predict(rows), member.predict(rows), atol=1e-9)
        if native:
            assert_all_native(ours, rows, handed_back=1)


@pytest.mark.parametrize("projection", [PCA(), TruncatedSVD(3, random_state=0)])
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_row_with_tied_neighbours_gets_those_of_its_batch(projection, algorithm):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 40))
    member = make_pipeline(projection, KNeighborsRegressor(1, algorithm=algorithm))
    member.fit(points, np.arange(300.0))
    ours, others = private(VotingRegressor, [member]), points + rng.normal(size=points.shape) / 100
    nearest = member[-1].kneighbors()[1][:, 0]
    for row in range(25):
        X = np.vstack([others, (points[row] + points[nearest[row]]) / 2])
        assert_array_equal(ours.predict(X), member.predict(X))


def test_the_doubts_of_one_member_run_the_own_code_of_no_other():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] > X[:, 1]
    # More nodes than a word has bits.
    others = [LogisticRegression(C=1 + n).fit(X, y) for n in range(70)]
    svm, tree = SVC().fit(X[:200], y[:200]), DecisionTreeClassifier().fit(X, y)
    tree.tree_.value[:] = 0.5
    doubter = FixedThresholdClassifier(tree).fit(X, y)
    doubter.estimator_ = tree
    ours = private(VotingClassifier, [doubter, svm, *others], "majority")
    ours.predict_proba(X)
    with (
        counting(LogisticRegression, "predict") as linear,
        counting(SVC, "predict") as kernel,
        counting(FixedThresholdClassifier, "predict") as doubted,
    ):
        ours.predict_proba(X)
    assert (doubted["rows"], linear["rows"], kernel["rows"]) == (2000, 0, 0)


def test_the_first_call_has_the_bits_of_the_later_ones():
    X, y = load_digits(return_X_y=True)
    members = [make_pipeline(StandardScaler(), SVC(probability=True)), "MLPClassifier", GaussianNB()]
    saved = pickle.dumps(VotingClassifier(members, random_state=0).fit(X[:200], y[:200]))
    warm = pickle.loads(saved)
    expected = warm.predict_proba(X)
    for rows in (slice(300, 301), slice(300, 307)):
        assert_array_equal(pickle.loads(saved).predict_proba(X[rows]), expected[rows])
        assert_array_equal(warm.predict_proba(X[rows]), expected[rows])


def test_a_threshold_around_an_ensemble_is_native():
    X, y = load_digits(return_X_y=True)
    member = FixedThresholdClassifier(VotingClassifier(["LogisticRegression", "GaussianNB"]), threshold=0.3)
    member.fit(X[:500], y[:500] > 4)
    ours = private(VotingClassifier, [member], "majority")
    assert_array_equal(ours.predict(X), member.predict(X))
    assert_all_native(ours, X)


def test_the_plan_tells_a_refused_row_from_a_close_one():
    frame = pd.DataFrame({"size": np.arange(8.0), "plan": list("abababab")})
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore", drop="first"), ["plan"]))
    ours = VotingClassifier([make_pipeline(encode, DecisionTreeClassifier())]).fit(frame, frame["plan"])
    (member,) = ours.prediction_plan(frame.replace({"plan": {"b": "z"}}))
    assert (member.handed_back, member.refused) == (4, 4)
    assert "row 1" in member.refusal and "'plan'" in member.refusal and member.refusal in str(member)

    level = LogisticRegression().fit([[-1], [1]], [0, 1])
    (member,) = private(VotingClassifier, [level]).prediction_plan(np.array([[3], [1e-17], [-2]]))
    assert (member.handed_back, member.refused, member.refusal) == (1, 0, None)
