"""In a container, only the step that is not native runs its own code."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import pick, random_frame
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVC
from step_checks import SMALL, counting, dense, showing

import fastvote
from fastvote import VotingClassifier

pytestmark = pytest.mark.filterwarnings("ignore")
FRAME = random_frame(np.random.default_rng(0), 9000, gaps=False)
TRAIN, Y = FRAME[:200], (FRAME["visits"] + FRAME["score"] > 3).to_numpy()[:200]
SEEN = []


class Centring(TransformerMixin, BaseEstimator):
    """It depends on all its rows, and spoils its input."""

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        SEEN.append(copy.deepcopy(X))
        centred = np.asarray(X, float) - np.asarray(X, float).mean(axis=0)
        getattr(X, "iloc", X)[:] = 0
        return centred


def own_steps(rng):
    cube, text = (
        FunctionTransformer(lambda X: X * X * X),
        FunctionTransformer(lambda X: X["city"] + " " + X["plan"]),
    )
    return pick(
        rng,
        [
            (cube, ["age", "visits"]),
            (make_pipeline(SimpleImputer(), cube, StandardScaler()), ["score"]),
            (FunctionTransformer(lambda X: X.to_numpy(np.float32)), ["income"]),
            (
                make_pipeline(FunctionTransformer(lambda X: X + "!"), OneHotEncoder(handle_unknown="ignore")),
                ["plan"],
            ),
            (FunctionTransformer(lambda X: sparse.coo_matrix(X.to_numpy())), ["floor", "visits"]),
            (make_pipeline(text, TfidfVectorizer()), ["city", "plan"]),
            (FunctionTransformer(lambda X: X.str.len().to_frame()), "city"),
            (SplineTransformer(), ["age"]),
            # These are native for other input.
            (make_pipeline(TfidfVectorizer(), TruncatedSVD(2)), "city"),
            (make_pipeline(FunctionTransformer(np.log1p), PolynomialFeatures()), ["score", "visits"]),
            (make_union(MaxAbsScaler(), KNNImputer()), ["age", "score"]),
            (
                make_pipeline(
                    make_column_transformer((cube, ["floor"]), remainder=StandardScaler()), MaxAbsScaler()
                ),
                ["age", "floor"],
            ),
        ],
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_output_is_scikit_learns_to_the_bit(seed):
    rng = np.random.default_rng(seed)
    native = [(StandardScaler(), ["income"]), (OneHotEncoder(), ["plan"]), ("passthrough", ["visits"])]
    listed = [own_steps(rng) for _ in range(rng.integers(1, 4))] + native[: rng.integers(4)]
    named = [(f"b{at}", *listed[at]) for at in rng.permutation(len(listed))]
    table = ColumnTransformer(
        named, sparse_threshold=pick(rng, [0, 0.3, 1]), transformer_weights=pick(rng, [None, {"b0": 0.5}])
    )
    step = pick(rng, [table, make_pipeline(table, MaxAbsScaler()), make_union(table)]).fit(TRAIN)
    ours = showing(step, TRAIN)
    for rows in (FRAME[:1], FRAME, FRAME[50:0:-1]):
        expected = dense(step.transform(rows))
        assert_array_equal(ours.predict(rows).reshape(expected.shape) / SMALL, expected)
        (plan,) = ours.prediction_plan(rows)
        assert plan.native and plan.step_plans[0].runs == "partly native" and not plan.handed_back, plan


def fitted(*more, **options):
    branches = [
        ("numbers", StandardScaler(), ["age", "income"]),
        ("odd", Centring(), ["visits"]),
        ("plan", OneHotEncoder(handle_unknown="warn"), ["plan"]),
    ]
    members = [("lr", LogisticRegression()), ("rf", RandomForestClassifier(9, random_state=0)), *more]
    return VotingClassifier(members, preprocessor=ColumnTransformer(branches), **options).fit(TRAIN, Y)


@pytest.mark.parametrize("more", [[], [("centroid", NearestCentroid())]])
def test_unverified_code_gets_all_rows_once_and_its_own_copy_of_only_its_columns(more):
    ours, rows = fitted(*more), FRAME.copy()
    # These rows go back to the container's own code.
    rows.loc[[5, 8000], "plan"] = "new"
    before, expected = rows.copy(), copy.deepcopy(ours).set_params(native=False).predict_proba(rows)
    for _ in range(2):
        SEEN.clear()
        with counting(StandardScaler) as own_code:
            assert_allclose(ours.predict_proba(rows), expected, atol=1e-9)
        assert len(SEEN) == 1 and SEEN[0].equals(before[["visits"]]) and rows.equals(before)
        assert more or own_code["rows"] < 100


def test_a_record_becomes_a_frame_of_only_that_branchs_columns(monkeypatch):
    ours, record = fitted(), FRAME.iloc[3].to_dict()
    expected, made, new = ours.predict_proba(record), [], pd.DataFrame.__init__
    assert_array_equal(expected, ours.predict_proba(FRAME[3:4]))
    monkeypatch.setattr(
        pd.DataFrame, "__init__", lambda self, data: made.append(list(data)) or new(self, data)
    )
    assert_array_equal(ours.predict_proba(record), expected)
    assert made == [["visits"]]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, lambda own: pd.DataFrame(own).add_prefix("x")])
def test_columns_by_position_frames_as_output_and_edits_of_a_shared_container(form):
    rows, cube = (
        form(FRAME[["age", "income", "score"]].to_numpy()),
        FunctionTransformer(lambda X: X * X * X, feature_names_out="one-to-one"),
    )
    table = make_column_transformer((cube, slice(1)), remainder=StandardScaler()).set_output(
        transform="pandas"
    )
    member = make_pipeline(table, RandomForestClassifier(5)).fit(rows[:200], Y)
    ours = VotingClassifier.from_fitted([member])
    for function in (np.negative, np.square, lambda X: X * 900):
        assert_allclose(ours.predict_proba(rows), member.predict_proba(rows), atol=1e-12)
        # Of a list, scikit-learn makes a frame of objects, which a forest reads in its own code.
        assert isinstance(rows, list) or ours.prediction_plan(rows)[0].step_plans[0].runs != "own code"
        table.transformers_[0][1].func = function


def test_frames_are_joined_by_their_index_as_in_scikit_learn():
    branches = (StandardScaler(), ["score"]), (FunctionTransformer(lambda X: X.sort_values("age")), ["age"])
    member = make_pipeline(
        make_column_transformer(*branches).set_output(transform="pandas"), LogisticRegression()
    )
    ours = copy.deepcopy(VotingClassifier.from_fitted([member.fit(TRAIN, Y)]))
    for rows in (FRAME[:1], FRAME[:50], FRAME):
        assert_allclose(ours.predict_proba(rows), member.predict_proba(rows), atol=1e-12)


def clip_in_place(X):
    X["age"] = X["age"].clip(upper=40)
    return X


@pytest.mark.parametrize("first", [FunctionTransformer(clip_in_place), StandardScaler(copy=False)])
def test_a_unions_later_branches_see_an_edit_as_in_scikit_learn(first):
    rows = FRAME[["age", "score"]] if hasattr(first, "func") else FRAME[["age", "score"]].to_numpy(copy=True)
    member = make_pipeline(make_union(first, MaxAbsScaler()), LogisticRegression()).fit(rows[:200].copy(), Y)
    ours, before = VotingClassifier.from_fitted([member]), rows.copy()
    for some in (rows[:1], rows, rows[:9]):
        assert_allclose(ours.predict_proba(some), member.predict_proba(some.copy()), atol=1e-12)
    assert_array_equal(rows, before)


@pytest.mark.parametrize(
    ("dtype", "model", "reason"),
    [("f4", LogisticRegression(), "float32"), ("f8", SVC(kernel="poly"), "exact")],
)
def test_a_step_that_is_native_only_elsewhere_is_blamed_alone(dtype, model, reason):
    steps = ColumnTransformer(
        [("log", FunctionTransformer(np.log1p), ["score"]), ("rest", StandardScaler(), ["age"])]
    )
    rows = FRAME.astype({"score": dtype})
    ours = VotingClassifier([model], preprocessor=steps).fit(rows[:200], Y)
    (plan,) = ours.prediction_plan(rows)
    (log,), (rest,) = dict(plan.step_plans[0].branches).values()
    assert plan.native and rest.native and reason in log.reason and log.share > 0
    assert_array_equal(ours.predict(rows), copy.deepcopy(ours).set_params(native=False).predict(rows))
    with pytest.raises(ValueError, match=f"preprocessor__log.*{reason}"):
        fastvote.compile(ours, rows)


def test_a_branch_that_loses_rows_or_lacks_its_columns_is_an_error():
    ours = fitted()
    with pytest.raises(ValueError, match="visits"):
        ours.predict(FRAME.drop(columns="visits"))
    steps = make_column_transformer(
        (FunctionTransformer(lambda X: X[:200]), ["age"]), (StandardScaler(), ["score"])
    )
    ours = VotingClassifier([LogisticRegression()], preprocessor=steps).fit(TRAIN, Y)
    ours.predict(TRAIN)
    for rows in (FRAME[:300], FRAME):
        with pytest.raises(ValueError, match=r"200"):
            ours.predict(rows)


def test_the_plan_shows_the_preprocessor_once_as_a_tree():
    ours = fitted(("centroid", NearestCentroid()))
    assert repr(ours.prediction_plan()).splitlines()[:10] == [
        "ColumnTransformer: partly native, once for 3 members",
        "  numbers",
        "    StandardScaler: native",
        "  odd",
        "    Centring: own code, because Centring has no native form",
        "  plan",
        "    OneHotEncoder: native",
        "  Its own code also runs for centroid, because its model runs its own code",
        "lr: native",
        "rf: native",
    ]
    plan = fitted().prediction_plan(FRAME)
    (table,) = plan[0].step_plans
    (odd,) = dict(table.branches)["odd"]
    assert odd.share > 0 and odd.share + table.share + sum(each.share for each in plan) == pytest.approx(1)
    with pytest.raises(ValueError, match=r"preprocessor__odd \(Centring\)"):
        fastvote.compile(ours, TRAIN)
