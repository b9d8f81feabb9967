"""SVMs, neighbours, networks, CatBoost and models made of others, beside their own code."""

from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from native_checks import alone, assert_agrees, assert_both_refuse, rows_in_own_code, runs_natively
from numpy.testing import assert_allclose, assert_array_equal
from other_families import BAYES, FAMILIES, FOREST, LOGISTIC, REGRESSORS, RIDGE, drawn
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators
from versions import needs
from xgboost import XGBRegressor

from fastvote import VotingClassifier, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
each_family = pytest.mark.parametrize("cls", FAMILIES, ids=lambda cls: cls.__name__)

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(300, 4)), rng.normal(size=(200, 4))
VALUES = X[:, 0] + X[:, 1] * X[:, 2]
TWO, THREE = (VALUES > 0).astype(int), np.digitize(VALUES, [-0.5, 0.5])


@each_family
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.soak) for n in range(3, 60))]
)
def test_random_options(cls, seed):
    model, rows = drawn(cls, seed)
    if np.abs(getattr(model, "_dual_coef_", 0)).max() > 1e3:
        pytest.skip("libsvm's own sums cancel, so all rows are its own")
    in_float32 = "XGB" in repr(model)
    assert_agrees(model, rows, tolerance=1e-6 if in_float32 else 1e-9, hands_back=0.3 if in_float32 else 0.03)


@each_family
@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e300])
def test_odd_values_give_the_members_own_answer_or_error(cls, odd):
    model, rows = drawn(cls, 0)
    rows[3, 0] = odd
    try:
        expected = model.predict(rows)
    except ValueError:
        return assert_both_refuse(model, rows)
    ours = alone(
        model, "majority" if hasattr(model, "classes_") and "Regressor" not in cls.__name__ else "average"
    )
    assert runs_natively(ours)
    if np.isfinite(expected).all():
        assert_allclose(ours.predict(rows).ravel(), expected.ravel(), rtol=1e-6, atol=1e-6)
    else:
        with pytest.raises(ValueError, match="row 3"):
            ours.predict(rows)


@each_family
@pytest.mark.parametrize("form", [lambda X: X.astype("f4"), lambda X: (3 * X).astype(int), np.asfortranarray])
def test_other_types_of_input(cls, form):
    model, rows = drawn(cls, 1)
    assert_agrees(model, form(rows), tolerance=1e-6, hands_back=0.99)


@pytest.mark.parametrize(
    "member", [SVC(probability=True), SVR(), KNeighborsRegressor(algorithm="kd_tree", weights="distance")]
)
def test_distances_do_not_cancel_far_from_zero(member):
    assert_agrees(member.fit(X + 1e6, THREE), NEW + 1e6)


@pytest.mark.parametrize(
    "member",
    [
        SVC(probability=True, C=1e4, kernel="poly", gamma=30, max_iter=3000),
        MLPRegressor(max_iter=5),
        SVR(kernel="linear", max_iter=3000),
    ],
)
def test_large_sums_are_right_or_handed_back(member):
    ours, rows = alone(member.fit(X * 100 + 1000, THREE)), np.tile(NEW * 100 + 1000, (100, 1))
    method = "predict_proba" if hasattr(member, "classes_") else "predict"
    assert_allclose(getattr(ours, method)(rows), getattr(member, method)(rows), rtol=1e-9, atol=1e-9)


def test_a_row_on_an_svms_boundary_gets_its_own_label():
    member = SVC().fit([[-1.0], [1.0]], ["left", "right"])
    assert_agrees(member, np.array([[0.0], [1e-17], [-1e-17], [1], [-1], [2], [3]]), hands_back=0.5)


@pytest.mark.parametrize(
    ("points", "features", "k"), [(20_000, 2, 5), (9000, 30, 3), (5000, 12, 200), (6, 3, 6)]
)
@pytest.mark.parametrize("p", [1, 2])
def test_neighbours_by_the_tree_and_by_the_scan(points, features, k, p):
    known = rng.normal(size=(points, features)) * rng.choice([1, 1, 5], features)
    known[0] = 1e7
    member = KNeighborsRegressor(k, p=p).fit(known, rng.normal(size=(points, 2)))
    assert_agrees(member, rng.normal(size=(60, features)))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("step", [1, 0.1])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("rows", [700, pytest.param(30_011, marks=pytest.mark.soak)])
def test_ties_among_neighbours_are_broken_as_in_one_call_on_all_rows(algorithm, step, weights, rows):
    rng = np.random.default_rng(1)
    known, new = (rng.integers(12, size=(count, 6)) * step for count in (1500, rows))
    member = KNeighborsClassifier(4, algorithm=algorithm, weights=weights).fit(
        known, rng.integers(3, size=1500)
    )
    assert runs_natively(alone(member))
    for rule, method in [("average", "predict_proba"), ("majority", "predict")]:
        ours, expected = alone(member, rule), getattr(member, method)(new)
        assert runs_natively(ours)
        assert_allclose(getattr(ours, method)(new), expected, atol=1e-9)
    own = KNeighborsClassifier.predict
    with mock.patch.object(KNeighborsClassifier, "predict", autospec=True, side_effect=own) as spy:
        ours.predict(new)
    assert (
        0
        < sum(len(call.args[1]) for call in spy.call_args_list)
        <= (rows if rows < 1000 or algorithm == "brute" else rows / 2)
    )


def test_neighbours_that_are_nearly_always_tied_run_their_own_code():
    member = KNeighborsClassifier().fit(rng.integers(2, size=(300, 3)), THREE)
    assert "ties" in alone(member).prediction_plan()[0].reason


def test_neighbours_do_not_change_when_the_callers_x_does():
    rows, y = X.copy(), VALUES.copy()
    ours = VotingRegressor([KNeighborsRegressor(algorithm="brute")], native=False).fit(rows, y)
    before = ours.predict(NEW)
    rows[:], y[:] = 0, 0
    assert_array_equal(ours.predict(NEW), before)


CAT = {"iterations": 6, "verbose": 0, "allow_writing_files": False}


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_catboost_at_its_borders_and_with_missing_values(nan_mode):
    holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    member = CatBoostRegressor(nan_mode=nan_mode, **CAT).fit(holed, VALUES + np.isnan(holed[:, 0]))
    member.set_scale_and_bias(0.7, 3.0)
    borders = np.array([*member.get_borders()[0], np.nan], np.float32)
    near = np.concatenate([borders, np.nextafter(borders, np.float32(9)), borders.astype(float) + 1e-9])
    assert_agrees(member, rng.choice(near, (300, 4)))


def test_an_edit_of_a_shared_catboost_model_is_noticed():
    member = CatBoostClassifier(**CAT).fit(X, TWO)
    ours = VotingClassifier.from_fitted([member], "majority")
    assert runs_natively(ours)
    assert not alone(member).prediction_plan()[0].shared
    for edit in (lambda: member.shrink(2), lambda: member.set_probability_threshold(0.55)):
        edit()
        assert_array_equal(ours.predict(np.tile(NEW, (99, 1)))[:200], member.predict(NEW))


@pytest.mark.parametrize(
    ("member", "y", "native"),
    [
        (CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT), THREE, True),
        (CatBoostClassifier(**CAT), np.array(["c", "a", "b"])[THREE], True),
        (CatBoostRegressor(loss_function="MultiRMSE", **CAT), X[:, :2], True),
        (CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT), VALUES, False),
        (SVC(decision_function_shape="ovo"), THREE, True),
        (KNeighborsClassifier(metric="chebyshev"), THREE, False),
        (KNeighborsClassifier(p=3), THREE, False),
        (KNeighborsRegressor(), VALUES.astype("f4"), True),
        (MLPClassifier(max_iter=5), np.array(["b", "a"])[TWO], True),
        (ensemble.BaggingClassifier(max_samples=4, random_state=0), THREE, True),
        (ensemble.BaggingClassifier(KNeighborsClassifier(1), 3, max_samples=4, random_state=0), THREE, True),
        (ensemble.BaggingClassifier(SGDClassifier(), 3, random_state=0), THREE, True),
        (ensemble.AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=4, random_state=0), VALUES, True),
        (CalibratedClassifierCV(FrozenEstimator(clone(LOGISTIC).fit(X, THREE))), THREE, True),
        (CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC())), THREE, True),
        (CalibratedClassifierCV(make_pipeline(Binarizer(), SVC())), THREE, False),
        (ensemble.StackingClassifier([("a", BAYES)], FOREST), THREE, False),
        (ensemble.StackingClassifier([("a", BAYES)], stack_method="predict"), THREE * 2, True),
        (
            ensemble.VotingClassifier(
                [("a", BAYES), ("b", make_pipeline(StandardScaler(), SVC()))], weights=[0.3, 0.3]
            ),
            THREE * 2,
            True,
        ),
        (
            ensemble.VotingClassifier(
                [("a", BAYES), ("x", "drop"), ("b", FOREST)], voting="soft", weights=[2, 9, 1]
            ),
            np.array(["c", "a", "b"])[THREE],
            True,
        ),
        (ensemble.VotingRegressor([("a", RIDGE), ("b", SVR())], weights=[1, 3]), VALUES, True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_options_that_change_the_route(member, y, native):
    member.fit(X, y)
    assert_agrees(member, NEW, native=native, tolerance=1e-6 if y.dtype == "f4" else 1e-9)


def test_named_columns_are_still_checked():
    frame = pd.DataFrame(X, columns=list("abcd"))
    for member in (SVC(), KNeighborsClassifier(algorithm="brute"), CatBoostClassifier(**CAT)):
        assert_agrees(member.fit(frame, THREE), frame + 0.01)
        with pytest.raises(ValueError, match="feature names"):
            alone(member).predict(frame.iloc[:, ::-1])


def table_of_categories(rng, rows, extra=()):
    frame = pd.DataFrame(
        {"size": rng.normal(size=rows), "town": rng.choice([*"abcdé", "a long name " * 9, *extra], rows)}
    )
    frame["side"], frame["shop"] = (
        rng.choice(["left", "right", *extra], rows),
        rng.integers(-2, 9 + len(extra), size=rows),
    )
    frame.loc[::9, "size"] = np.nan
    score = (frame["size"] > 0) * 1 + (frame["town"] < "c") + (frame["side"] == "left") * (frame["shop"] % 3)
    return frame, score.to_numpy()


@pytest.mark.parametrize(
    ("cls", "classes", "options"),
    [
        (CatBoostClassifier, 2, {}),
        (CatBoostClassifier, 3, {"nan_mode": "Max"}),
        (CatBoostClassifier, 2, {"one_hot_max_size": 20}),
        (CatBoostClassifier, 3, {"simple_ctr": "Buckets", "grow_policy": "Depthwise"}),
        (CatBoostRegressor, 9, {"simple_ctr": "Borders:TargetBorderCount=3"}),
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_catboost_with_categories(cls, classes, options, dtype):
    rng = np.random.default_rng(0)
    (frame, score), (new, _) = table_of_categories(rng, 900), table_of_categories(rng, 300, ["unseen"])
    member = cls(**CAT | {"iterations": 220, "depth": 4}, cat_features=["town", "side", "shop"], **options)
    member.fit(frame, score % classes)
    new = new.astype({"town": dtype, "side": dtype})
    assert_agrees(member, new)
    new.loc[200, "town"] = None
    for wrong in (new, frame.astype({"shop": float})):
        ours = alone(member)
        assert runs_natively(ours)
        with pytest.raises(Exception, match=r"cat_feature|real number"):
            ours.predict(wrong)


@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "ExtraTreeRegressor", "RandomForestRegressor", "ExtraTreesClassifier"]
)
def test_scikit_learns_categorical_trees(name):
    member = dict(all_estimators())[name](max_depth=6, random_state=0)
    if "categorical_features" not in member.get_params():
        pytest.skip("they came with scikit-learn 1.10")
    rng = np.random.default_rng(0)
    (frame, score), (new, _) = table_of_categories(rng, 500), table_of_categories(rng, 200, ["unseen"])
    member.set_params(categorical_features=[1, 2, 3]).fit(frame, score % 2)
    assert_agrees(member, new)
    assert_agrees(member, new.assign(shop=new["shop"] + 1e-12))


@pytest.mark.parametrize(
    "member",
    [
        FOREST,
        ensemble.ExtraTreesClassifier(3),
        DecisionTreeClassifier(),
        MultiOutputClassifier(LOGISTIC),
        MultiOutputClassifier(SVC(probability=True)),
    ],
)
def test_several_labels(member):
    member, rows = clone(member).fit(X, np.column_stack([TWO, 2 * THREE, X[:, 3] > 1])), np.tile(NEW, (9, 1))
    for rule, method in [("average", "predict_proba"), ("majority", "predict")]:
        ours, expected = alone(member, rule), getattr(member, method)(rows)
        assert runs_natively(ours)
        for result, own in zip(getattr(ours, method)(rows), expected, strict=True):
            assert_allclose(result, own, atol=1e-9)
        assert rows_in_own_code(ours, member, method, rows) == 0


@pytest.mark.parametrize("inner", REGRESSORS)
@pytest.mark.parametrize(
    "how",
    [
        {"func": np.log1p, "inverse_func": np.expm1},
        {"transformer": StandardScaler()},
        {"func": abs, "inverse_func": lambda y: y - y.mean(), "check_inverse": False},
    ],
)
def test_a_transformed_target_is_native_inside(inner, how):
    member = TransformedTargetRegressor(make_pipeline(StandardScaler(), inner), **how).fit(X, abs(VALUES))
    ours, rows = VotingRegressor.from_fitted([member]), np.tile(NEW, (300, 1))
    assert runs_natively(ours)
    assert_allclose(ours.predict(rows), member.predict(rows), atol=1e-9)
    assert rows_in_own_code(ours, member, "predict", rows) == 0
    member.fit(X, abs(X[:, 3]))
    assert_allclose(ours.predict(rows), member.predict(rows), atol=1e-9)


@pytest.mark.parametrize("names", [["b", "c", "a"], ["c", "a"]])
def test_xgboost_takes_polars_categories_by_name(names):
    def frame(dtype, among):
        towns = pl.Series(rng.choice(np.array([*among, None], object), 300).tolist(), dtype=dtype)
        return pl.DataFrame({"size": X[:, 0], "town": towns})

    known = frame(pl.Enum([*"abc"]), "abc")
    member = XGBRegressor(n_estimators=5, enable_categorical=True)
    needs(member, xgboost="3.1")
    member.fit(known, known["town"].to_physical().fill_null(7).to_numpy() + X[:, 0])
    assert_agrees(member, frame(pl.Enum(names), names))
