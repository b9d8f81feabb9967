"""Where libraries differ from one another, or from the obvious reading of their models."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from native_checks import alone, assert_agrees, assert_both_refuse, rows_on_thresholds, thresholds
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from versions import needs
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

from fastvote._members.wrappers import unwrapped

pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((500, 4))
VALUES = X[:, 0] + X[:, 1] * X[:, 2] + RNG.standard_normal(500)
BINARY, THREE = (VALUES > 0.5).astype(int), np.digitize(VALUES, [0, 1])
HOLED = np.where(RNG.random(X.shape) < 0.2, RNG.choice([np.nan, 0], X.shape), X)
CODES = RNG.integers(12, size=500)
BY_CODE = RNG.standard_normal(12)[CODES] * 3 + X[:, 0]
QUIET = {"n_estimators": 8, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1, "n_jobs": 1}


def each(*members):
    return pytest.mark.parametrize("member", members, ids=lambda member: type(member).__name__)


def with_value(value, rows=X[:9]):
    changed = rows.copy()
    changed[5, 1] = value
    return changed


def categories(codes, order=range(12)):
    return pd.DataFrame(
        {"x": X[:, 0], "kind": pd.Categorical([f"k{c}" for c in codes], [f"k{c}" for c in order])}
    )


@each(
    DecisionTreeRegressor(),
    LGBMRegressor(min_data_in_bin=1, **QUIET),
    HistGradientBoostingRegressor(max_iter=5),
)
def test_a_threshold_between_two_float32_values_rounds_down(member):
    # Thresholds are midpoints, which for these odd gaps no float32 holds.
    steps = np.float32(1024) + np.spacing(np.float32(1024)) * np.arange(30, dtype="f4")
    member.fit(steps[::3].repeat(30)[:, None].astype(float), (np.arange(10) ** 2).repeat(30))
    assert any(float(np.float32(value)) > value for _, value in thresholds(member))
    assert_agrees(member, steps[:, None])


@each(
    DecisionTreeClassifier(random_state=0),
    HistGradientBoostingClassifier(max_iter=5),
    LGBMClassifier(**QUIET),
)
def test_a_threshold_of_infinity_splits_off_the_missing(member):
    member.fit(HOLED, np.isnan(HOLED[:, 1]))
    assert max(value for _, value in thresholds(member)) >= 1e300
    extra = [np.nan, 3e38] if isinstance(member, DecisionTreeClassifier) else [np.nan, np.inf, -np.inf, 1e308]
    assert_agrees(member, rows_on_thresholds(member, np.random.default_rng(0), extra))


def test_xgboost_sends_a_value_on_the_threshold_right():
    member = XGBRegressor(n_estimators=5).fit(X.round(), VALUES)
    assert all(value in X.round() for _, value in thresholds(member))
    assert_agrees(member, X.round())


def test_xgboost_accepts_infinity():
    assert_agrees(
        XGBRegressor(n_estimators=5).fit(X, VALUES),
        np.vstack([with_value(np.inf), with_value(-1e300)]),
        hands_back=0.12,
    )


@pytest.mark.parametrize(
    ("member", "label"),
    [
        (GradientBoostingClassifier(n_estimators=2), 1),
        (GradientBoostingClassifier(n_estimators=2, loss="exponential"), 1),
        (HistGradientBoostingClassifier(max_iter=2), 0),
        (DecisionTreeClassifier(), 0),
        (LGBMClassifier(**QUIET), 0),
        (XGBClassifier(n_estimators=2), 0),
        (LogisticRegression(), 0),
    ],
)
def test_each_member_breaks_an_even_split_its_own_way(member, label):
    rows = np.array([[0.0], [0.0], [1.0], [1.0]] * 10)
    member.fit(rows, [0, 1] * 20)
    assert (member.predict_proba(rows) == 0.5).all()
    assert (member.predict(rows) == label).all()
    assert_agrees(member, rows)
    assert (alone(member).predict(rows) == 0).all()


@each(LogisticRegression(), LinearDiscriminantAnalysis())
def test_a_linear_vote_follows_a_score_too_small_to_show_in_the_probability(member):
    member.fit(X[:, :1], BINARY).intercept_[:] = 0
    rows = np.array([[1e-30], [-1e-30], [0]])
    assert (member.predict_proba(rows) == 0.5).all()
    assert member.predict(rows).tolist() == [1, 0, 0]
    assert_agrees(member, rows)


def test_gradient_boosting_that_stopped_early():
    member = GradientBoostingClassifier(learning_rate=0.8, n_iter_no_change=2, random_state=0).fit(X, THREE)
    assert member.n_estimators_ < member.n_estimators
    assert_agrees(member, X)


@pytest.mark.parametrize(("y", "parallel"), [(BINARY, 1), (THREE, 1), (THREE, 2)])
def test_xgboost_keeps_trees_past_its_best_iteration(y, parallel):
    member = XGBClassifier(early_stopping_rounds=4, learning_rate=0.8, num_parallel_tree=parallel)
    member.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    assert member.best_iteration + 1 < member.get_booster().num_boosted_rounds()
    assert_agrees(member, X)


def test_lightgbm_that_stopped_early():
    stop = [lightgbm.early_stopping(3, verbose=False)]
    member = LGBMClassifier(learning_rate=0.8, verbose=-1, n_jobs=1)
    member.fit(X[:300], THREE[:300], eval_set=[(X[300:], THREE[300:])], callbacks=stop)
    assert 0 < member.best_iteration_ < 100
    assert_agrees(member, X)


@pytest.mark.parametrize(
    ("kind", "rows", "options"),
    [
        ("None", X, {}),
        ("None", HOLED, {"use_missing": False}),
        ("Zero", HOLED, {"zero_as_missing": True}),
        ("NaN", HOLED, {}),
    ],
)
@pytest.mark.parametrize("leaves", [8, 100])
def test_lightgbms_missing_types(kind, rows, options, leaves):
    member = LGBMRegressor(num_leaves=leaves, **QUIET, **options).fit(rows, VALUES + 3 * (rows[:, 0] == 0))
    assert kind in set(member.booster_.trees_to_dataframe()["missing_type"])
    zero = float(np.float32(1e-35))
    tiny = [sign * size for sign in (1, -1) for size in (0, 1e-36, 1e-35, zero, np.nextafter(zero, 1), 2e-35)]
    probes = rows_on_thresholds(member, np.random.default_rng(0), [*tiny, np.nan])
    assert_agrees(member, probes)
    assert_agrees(member, probes.astype(np.float32))


@pytest.mark.parametrize("spacing", [1, 1000])
def test_lightgbms_categories_truncate_and_odd_ones_go_right(spacing):
    member = LGBMRegressor(**QUIET).fit(
        np.column_stack([X[:, 0], CODES * spacing]), BY_CODE, categorical_feature=[1]
    )
    odd = [-0.5, -0.999999999999, -1, -7, 12, 31, 32, 255, 256, 2**31, 2**32 + 1, 1e300, np.nan, np.inf]
    codes = np.concatenate([odd, *(np.arange(12) * spacing + shift for shift in (0, 0.7, 1 - 1e-10))])
    assert_agrees(
        member, np.column_stack([np.resize(X[:, 0], 20 * len(codes)), np.tile(codes, 20)]), hands_back=0.7
    )


@each(
    LGBMRegressor(**QUIET),
    XGBRegressor(n_estimators=8, enable_categorical=True),
    HistGradientBoostingRegressor(max_iter=8),
)
def test_pandas_categories_map_by_name_not_by_code(member):
    needs(member, xgboost="3.1")
    member.fit(categories(CODES), BY_CODE)
    assert_agrees(member, categories(CODES, range(11, -1, -1)))
    assert_agrees(member, categories(CODES % 3 + 5, [7, 5, 6]))


@each(LGBMRegressor(**QUIET), HistGradientBoostingRegressor(max_iter=8))
def test_unseen_pandas_categories_are_missing(member):
    assert_agrees(member.fit(categories(CODES), BY_CODE), categories(CODES + 3, range(15)))


@each(
    LGBMRegressor(**QUIET),
    XGBRegressor(n_estimators=8, enable_categorical=True),
    HistGradientBoostingRegressor(max_iter=8),
)
def test_integer_categories_are_not_read_as_their_values(member):
    needs(member, xgboost="3.1")
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(30 - 2 * CODES)})
    assert_agrees(member.fit(frame, BY_CODE), frame)


def test_xgboost_refuses_unseen_pandas_categories():
    member = XGBRegressor(n_estimators=8, enable_categorical=True).fit(categories(CODES), BY_CODE)
    needs(member, xgboost="3.1")
    assert_both_refuse(member, categories(["z"] * len(X), "z"))
    # XGBoost 3.2 notices only names that sort after all that it knows. It reads others as a neighbour.
    unseen = categories(CODES + 3, range(15))
    try:
        member.predict(unseen)
    except ValueError:
        assert_both_refuse(member, unseen)
    else:
        assert_agrees(member, unseen, hands_back=1)


@pytest.mark.parametrize("one_hot", [1, 100])
def test_xgboost_sends_matching_categories_right(one_hot):
    member = XGBRegressor(
        n_estimators=8, enable_categorical=True, feature_types=["q", "c"], max_cat_to_onehot=one_hot
    )
    member.fit(np.column_stack([X[:, 0], CODES]), BY_CODE)
    codes = [*range(14), -0.5, -1, 2.7, 3 - 1e-10, 255, 256, 2**24, 1e30, np.nan]
    assert_agrees(
        member, np.column_stack([np.resize(X[:, 0], 20 * len(codes)), np.tile(codes, 20)]), hands_back=0.25
    )


def test_xgboost_takes_absent_sparse_entries_as_missing():
    rows = sparse.csr_matrix(X * (abs(X) > 0.5))
    member = XGBClassifier(n_estimators=8).fit(rows, BINARY)
    assert not np.allclose(member.predict_proba(rows), member.predict_proba(rows.toarray()))
    rows.data[::5] = 0
    assert_agrees(member, rows)
    assert_agrees(member, rows.toarray())


@pytest.mark.parametrize("y", [BINARY, THREE])
@pytest.mark.parametrize("base_score", [None, 0.2])
def test_xgboosts_base_score(y, base_score):
    member = XGBClassifier(n_estimators=2, base_score=base_score).fit(X, y)
    if base_score is None and y is THREE:
        needs(member, xgboost="3.1")
    stored = json.loads(member.get_booster().save_config())["learner"]["learner_model_param"]["base_score"]
    assert np.all(np.array(json.loads(stored)) != 0.5)
    assert_agrees(member, X)


def test_hist_gradient_boosting_moves_categorical_columns_first():
    rows = np.column_stack([X[:, :2], CODES * 7, X[:, 2], np.where(BINARY, np.nan, THREE)])
    member = HistGradientBoostingRegressor(max_iter=8, categorical_features=[2, 4]).fit(
        rows, BY_CODE + VALUES
    )
    assert_agrees(member, rows)
    rows[:, 2] = np.resize([0, 7, 1, 7.5, 7 + 1e-10, -7, -0.0, 77, 300, 1e9, np.nan], len(rows))
    assert_agrees(member, rows)


def test_lightgbm_reads_integer_arrays_as_float32_but_integer_frames_as_float64():
    rows = (2**30 + CODES)[:, None]
    member = LGBMRegressor(**QUIET).fit(rows.astype(float), BY_CODE)
    frame = pd.DataFrame(rows, columns=member.feature_name_)
    assert not np.allclose(member.predict(rows), member.predict(frame))
    for given in (rows, frame, rows.astype(np.int32), frame.astype(np.int32)):
        assert_agrees(member, given)


def test_integers_are_rounded_to_float32_once():
    # Through float64, the second value would round to the first.
    rows = np.array([[2**60], [2**60 + 2**36 + 1], [2**60 + 2**37]])
    member = DecisionTreeRegressor().fit(rows[::2], [0, 1])
    assert member.predict(rows).tolist() == [0, 1, 1]
    assert_agrees(member, rows, hands_back=1)


def squared_loss(y, predicted):
    return predicted - y, np.ones_like(y)


class Contrary(DecisionTreeClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


EARLY_STOP = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.3}
EIGHT = {"n_estimators": 8}


@pytest.mark.parametrize(
    ("member", "y", "native"),
    [
        (LGBMClassifier(**EARLY_STOP, **QUIET), BINARY, False),
        (LGBMClassifier(sigmoid=0.3, **QUIET), BINARY, True),
        (LGBMClassifier(feature_fraction=0.7, lambda_l1=0.1, metric="auc", **QUIET), BINARY, True),
        (LGBMClassifier(objective="multiclassova", **QUIET), THREE, True),
        (LGBMClassifier(objective="multiclass", num_class=2, **QUIET), BINARY, True),
        (LGBMClassifier(objective="cross_entropy", **QUIET), BINARY, True),
        (LGBMClassifier(boosting_type="rf", subsample=0.5, subsample_freq=1, **QUIET), THREE, True),
        (LGBMRegressor(linear_tree=True, **QUIET), VALUES, False),
        (LGBMRegressor(reg_sqrt=True, **QUIET), VALUES, False),
        (LGBMRegressor(objective=squared_loss, **QUIET), VALUES, False),
        (XGBClassifier(booster="dart", rate_drop=0.5, **EIGHT), THREE, True),
        (XGBClassifier(booster="gblinear", **EIGHT), BINARY, False),
        (XGBClassifier(objective="multi:softmax", **EIGHT), THREE, True),
        (XGBClassifier(multi_strategy="multi_output_tree", **EIGHT), THREE, False),
        (XGBClassifier(objective="binary:hinge", **EIGHT), BINARY, False),
        (XGBRFClassifier(**EIGHT), THREE, True),
        (XGBRegressor(missing=0, **EIGHT), VALUES, False),
        (XGBRegressor(objective=squared_loss, **EIGHT), VALUES, False),
        (XGBRegressor(objective="reg:logistic", **EIGHT), BINARY, True),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.2, **EIGHT), VALUES, True),
        (GradientBoostingRegressor(init=DecisionTreeRegressor(max_depth=2), **EIGHT), VALUES, False),
        (GradientBoostingClassifier(init=GaussianNB(), **EIGHT), THREE, False),
        (GradientBoostingClassifier(loss="exponential", **EIGHT), BINARY, True),
        (RandomForestClassifier(5, monotonic_cst=[1, 0, 0, -1], random_state=0), BINARY, True),
    ],
)
def test_options_that_change_predictions(member, y, native):
    if getattr(member, "num_class", None) == 2:
        needs(member, lightgbm="4.6")
    assert_agrees(member.fit(X.round(1), y), X.round(1), native=native)


@pytest.mark.parametrize(
    ("member", "changes", "native"),
    [
        (GradientBoostingRegressor(**EIGHT), {"learning_rate": 0.5, "n_estimators": 3}, True),
        (GradientBoostingClassifier(**EIGHT), {"loss": "exponential"}, True),
        (XGBRegressor(**EIGHT), {"missing": 0}, False),
        (LGBMClassifier(**QUIET), EARLY_STOP, False),
    ],
)
def test_options_set_after_fitting(member, changes, native):
    assert_agrees(member.fit(X.round(), BINARY).set_params(**changes), X.round(), native=native)


@each(Ridge(), GaussianNB(), RandomForestClassifier(3), LGBMRegressor(**QUIET), XGBRegressor(**EIGHT))
def test_a_model_with_an_attribute_that_the_importer_does_not_know_runs_its_own_code(member):
    member.fit(X, THREE).from_a_later_release_ = 1
    assert_agrees(member, X, native=False)
    assert "'from_a_later_release_' is unknown" in alone(member).prediction_plan()[0].reason


def test_quantiles_that_cross_are_left_to_xgboost():
    member = XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.3, 0.6], **EIGHT).fit(X, VALUES)
    assert_agrees(member, X, hands_back=0.3)


def test_a_subclass_runs_its_own_code():
    assert_agrees(Contrary(max_depth=3).fit(X, THREE), X, native=False)


def test_a_method_replaced_on_the_instance_is_called():
    member = Ridge().fit(X, VALUES)
    member.predict = lambda X: X[:, 0]
    assert_agrees(member, X, native=False)


def test_sparsified_coefficients():
    assert_agrees(LogisticRegression().fit(X, THREE).sparsify(), X, native=False)


@each(
    LogisticRegression(),
    Ridge(),
    GaussianNB(),
    MultinomialNB(),
    make_pipeline(StandardScaler(), LogisticRegression()),
)
@pytest.mark.parametrize("fitted_on", ["f4", "f8"])
@pytest.mark.parametrize("called_on", ["f4", "f8"])
def test_float32_members(member, fitted_on, called_on):
    member = clone(member).fit(abs(X).astype(fitted_on), THREE)
    tolerance = 1e-6 if fitted_on == called_on == "f4" else 1e-9
    weights = getattr(unwrapped(member)[1], "coef_", getattr(member, "feature_log_prob_", X))
    own_code = tolerance > 1e-9 and weights.dtype == np.float32
    assert_agrees(member, abs(X).astype(called_on), tolerance=tolerance, hands_back=float(own_code))


@pytest.mark.parametrize(
    ("member", "values"),
    [
        (DecisionTreeClassifier(), [np.inf, -np.inf, 1e39]),
        (RandomForestClassifier(3), [np.inf, -1e39]),
        (GradientBoostingClassifier(n_estimators=2), [np.nan, np.inf, 1e39]),
        (LogisticRegression(), [np.nan, np.inf]),
        (LinearDiscriminantAnalysis(), [np.nan, -np.inf]),
        (Ridge(), [np.nan, np.inf]),
        (GaussianNB(), [np.nan, np.inf]),
        (MultinomialNB(), [np.nan, np.inf]),
        (make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=2)), [np.inf]),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_values_that_the_member_refuses_are_refused(member, values):
    # The column with the bad value is constant, so that no tree reads it.
    member.fit(abs(X) * [1, 0, 1, 1], THREE)
    for value in values:
        assert_both_refuse(member, with_value(value, abs(X[:9])))


@each(
    DecisionTreeClassifier(),
    HistGradientBoostingClassifier(max_iter=2),
    XGBClassifier(n_estimators=2),
    GaussianNB(),
)
def test_columns_that_the_member_refuses_are_refused(member):
    frame = pd.DataFrame(X, columns=list("abcd"))
    member.fit(frame, THREE)
    for given in (X[:, :3], np.hstack([X, X]), frame[list("dcba")], frame.assign(b="text")):
        assert_both_refuse(member, given)


@each(GaussianNB(), HistGradientBoostingClassifier(max_iter=2))
def test_sparse_input_that_the_member_refuses_is_refused(member):
    assert_both_refuse(member.fit(X, THREE), sparse.csr_matrix(X))


def knows(estimator, parameter):
    return pytest.mark.skipif(parameter not in estimator.get_params(), reason=f"needs {parameter}")


@knows(DecisionTreeClassifier(), "categorical_features")
@pytest.mark.parametrize("seed", range(32))
def test_scikit_learns_categorical_trees_are_not_read_as_numeric(seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([X, rng.integers(6, size=len(X))])
    labels = VALUES + 2 * rng.permutation(6)[rows[:, 4].astype(int)] % 3 > 1.5
    member = DecisionTreeClassifier(max_depth=4, categorical_features=[4]).fit(rows, labels)
    assert_array_equal(alone(member).predict_proba(rows), member.predict_proba(rows))


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9], "n_estimators": 40}, 1),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5], "n_estimators": 2}, 1e-5),
        ({"booster": "dart", "rate_drop": 0.3, "n_estimators": 8}, 1e-5),
    ],
)
def test_xgboosts_quantiles_and_dart_at_any_scale(options, scale):
    member = XGBRegressor(**options).fit(X, VALUES * scale)
    rows = np.random.default_rng(1).standard_normal((20_000, 4))
    assert_allclose(alone(member).predict(rows), member.predict(rows), rtol=0, atol=1e-6 * scale)


@pytest.mark.parametrize("batch_size", [None, 3000])
@pytest.mark.parametrize("native", [True, False])
def test_one_float_in_a_list_of_large_integers_decides_the_type_of_every_row(batch_size, native):
    member = LGBMRegressor(**QUIET).fit(2.0**30 + CODES[:, None], BY_CODE)
    rows = [[2**30 + int(code)] for code in np.resize(CODES, 9000)] + [[0.5]]
    ensemble = alone(member).set_params(batch_size=batch_size, native=native)
    assert_allclose(ensemble.predict(rows), member.predict(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("member", "at_fit", "later"),
    [
        (LGBMRegressor(**QUIET), [False, True], [0.0, 1.0]),
        (LGBMRegressor(**QUIET), [0, 1], [False, True]),
        (HistGradientBoostingRegressor(max_iter=8), *[pd.to_timedelta([1, 2], "D").as_unit("ns")] * 2),
    ],
)
def test_categories_that_are_equal_only_in_python(member, at_fit, later):
    # Rows that do not show the difference come first.
    codes = np.r_[np.full(100, -1 if isinstance(member, LGBMRegressor) else 0), BINARY[100:]]
    first, second = (
        pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical.from_codes(codes, names)})
        for names in (at_fit, later)
    )
    member.fit(first, 5 * codes + X[:, 0])
    for rows in (second, second[::-1]):
        assert_allclose(alone(member).predict(rows), member.predict(rows), atol=1e-9)
