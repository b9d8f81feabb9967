"""Each native step gives its own code's bits, and every family of model can follow steps."""

import io
import tracemalloc
import warnings
from copy import deepcopy
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostClassifier
from instruction_sets import each_instruction_set
from lightgbm import LGBMClassifier
from native_checks import assert_agrees
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import LIBRARIES, NUMBERS, TEXTS, held_as, random_frame
from scipy import sparse
from sklearn import feature_selection as selection
from sklearn import preprocessing as steps
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.svm import SVC
from step_checks import SMALL, assert_all_native, assert_same_bits, counting, linked_models, showing
from versions import needs
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(700, 19)) * RNG.lognormal(size=19) + RNG.normal(size=19)
Y = (X[:, 0] > X[:, 0].mean()).astype(int) + (X[:, 1] > X[:, 1].mean())
FRAME, NEW = random_frame(RNG, 600, gaps=True), random_frame(RNG, 900, gaps=True, unseen=True)
LABELS = ((FRAME["city"] == "Zürich") ^ (FRAME["visits"] > 3) ^ (RNG.random(600) < 0.1)).to_numpy(int)
LINEAR = LogisticRegression(max_iter=30)

ON_NUMBERS = [
    steps.StandardScaler(),
    steps.StandardScaler(with_mean=False),
    steps.MinMaxScaler((0.1, 0.7), clip=True),
    steps.MaxAbsScaler(),
    steps.RobustScaler(unit_variance=True),
    *(steps.Normalizer(norm) for norm in ("l1", "l2", "max")),
    SimpleImputer(missing_values=-1, strategy="median", add_indicator=True),
    make_pipeline(selection.SelectKBest(k=4), steps.PolynomialFeatures(4)),
    make_pipeline(
        selection.SelectPercentile(percentile=30), steps.PolynomialFeatures((2, 3), interaction_only=True)
    ),
    selection.SelectFpr(),
    selection.VarianceThreshold(1),
    selection.SelectFromModel(LINEAR),
    selection.RFE(LINEAR, step=8),
    steps.FunctionTransformer(validate=True),
    FeatureUnion(
        [("a", steps.MaxAbsScaler()), ("b", "passthrough"), ("c", "drop")], transformer_weights={"a": 0.1}
    ),
    make_column_transformer(
        (steps.StandardScaler(), slice(3, 9)), (steps.Normalizer(), [0, 9, 2]), remainder="passthrough"
    ),
]
LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (3 * X).astype(int),
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "one row": lambda X: X[:1],
}
# Whether NumPy rounds a product and a sum once here, as it does on Arm.
_ROWS = np.asfortranarray(X)
FUSES = not np.array_equal(np.einsum("ij,ij->i", _ROWS, _ROWS), sum(column * column for column in _ROWS.T))


def alone(member):
    return deepcopy(VotingClassifier.from_fitted([member]))


def assert_same_answers(member, X, handed_back=0):
    ours = alone(member)
    assert_all_native(ours, X, handed_back)
    assert_allclose(
        ours.predict_proba(X),
        member.predict_proba(X),
        rtol=0,
        atol=1e-6 if isinstance(member[-1], XGBClassifier) else 1e-9,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("step", ON_NUMBERS, ids=lambda step: repr(step)[:40])
def test_steps_on_numbers_give_the_same_bits(step, layout):
    train = LAYOUTS["frame"](X[:300]) if layout == "frame" else X[:300]
    step, rows = clone(step).fit(train, Y[:300]), LAYOUTS[layout](X)
    (plan,) = showing(step, train).prediction_plan(rows)
    if "unknown order" in str(plan) and FUSES:
        pytest.skip("NumPy fuses the multiplications and additions of this sum here")
    for _ in each_instruction_set():
        assert_same_bits(step, rows, train)


@pytest.mark.parametrize("step", ON_NUMBERS, ids=lambda step: repr(step)[:40])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_what_a_step_refuses_is_refused_with_its_error(step, odd):
    member = make_pipeline(clone(step), HistGradientBoostingClassifier(max_iter=2)).fit(X, Y)
    ours, rows = alone(member), X.copy()
    ours.prediction_plan(X)
    rows[650] = odd
    try:
        expected = member.predict_proba(rows)
    except ValueError as refusal:
        with pytest.raises(ValueError, match=str(refusal)[:20]):
            ours.predict_proba(rows)
    else:
        assert_allclose(ours.predict_proba(rows), expected, atol=1e-9)


def test_a_normalizer_follows_the_layout_of_each_call():
    step = steps.Normalizer("l1").fit(X)
    ours = assert_same_bits(step, X)
    for rows in (np.asfortranarray(X), X[:1], np.asfortranarray(X[:5]), X[:5], np.zeros((2, 19))):
        assert_array_equal(ours.predict(rows) / SMALL, step.transform(rows))


@pytest.mark.parametrize(
    "later",
    [
        steps.MaxAbsScaler(),
        steps.StandardScaler(with_mean=False),
        steps.Normalizer(),
        selection.SelectKBest(k=5),
    ],
    ids=repr,
)
def test_steps_after_a_sparse_code_round_as_for_sparse_input(later):
    first = make_column_transformer(
        (steps.OneHotEncoder(handle_unknown="ignore"), TEXTS), ("passthrough", ["income"]), sparse_threshold=1
    )
    step = make_pipeline(first, later).fit(FRAME, LABELS)
    assert sparse.issparse(step.transform(FRAME))
    assert_same_bits(step, NEW, FRAME)


@pytest.mark.parametrize("layout", ["float64", "float32", "integers"])
@pytest.mark.parametrize(
    "later",
    [
        steps.MaxAbsScaler(),
        steps.StandardScaler(with_mean=False),
        steps.RobustScaler(with_centering=False),
        *(steps.Normalizer(norm) for norm in ("l1", "l2", "max")),
        selection.SelectKBest(k=5),
    ],
    ids=repr,
)
def test_steps_on_a_sparse_matrix_give_the_same_bits(later, layout):
    matrix = sparse.csr_matrix(np.where(abs(X) > 2, 3 * X, 0).astype(layout.replace("integers", "int64")))
    step = make_pipeline(selection.VarianceThreshold(0.5), clone(later), steps.MaxAbsScaler()).fit(
        matrix[:300].astype(float), Y[:300]
    )
    assert_same_bits(step, matrix, matrix.astype(float))


def test_a_target_encoder_has_a_column_for_each_class():
    step = steps.TargetEncoder().fit(FRAME[["city", "floor"]], FRAME["plan"])
    assert_same_bits(step, NEW[["city", "floor"]])


def test_none_and_nan_are_two_categories():
    column = pd.DataFrame({"a": pd.Series(["x", None, np.nan, "y"] * 9, dtype=object)})
    for step in (
        steps.OneHotEncoder(),
        make_pipeline(SimpleImputer(missing_values=np.nan, strategy="constant"), steps.OneHotEncoder()),
    ):
        assert step.fit_transform(column).shape[1] == 4
        assert_same_bits(step, column)


def test_integers_read_as_text_are_treated_as_the_encoder_treats_them():
    numbers = FRAME[["floor"]]
    step = steps.OneHotEncoder(handle_unknown="ignore").fit(numbers)
    assert not assert_same_bits(step, numbers.astype(str), numbers).predict(numbers.astype(str)).any()
    step.fit(numbers.astype(str))
    ours = assert_same_bits(step, numbers.astype(str))
    try:
        expected = step.transform(numbers).toarray()
    except TypeError:
        with pytest.raises(TypeError):
            ours.predict(numbers)
    else:
        assert_array_equal(ours.predict(numbers) / SMALL, expected)


def test_an_unknown_category_gets_the_encoders_error_or_warning():
    for options, outcome in [
        ({}, pytest.raises(ValueError, match="Paris")),
        (
            {"handle_unknown": "ignore", "drop": "first"},
            pytest.warns(UserWarning, match="unknown categories"),
        ),
    ]:
        ours = assert_same_bits(steps.OneHotEncoder(**options).fit(FRAME[TEXTS]), FRAME[TEXTS])
        with outcome:
            ours.predict(FRAME[TEXTS].assign(city=[*FRAME["city"][:-1], "Paris"]))


MODELS = [
    LINEAR,
    RandomForestClassifier(5, random_state=0),
    LGBMClassifier(n_estimators=8, min_child_samples=5, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=8),
    CalibratedClassifierCV(SVC(), cv=2),
    MLPClassifier((8,), max_iter=20, random_state=0),
    KNeighborsClassifier(),
]


def usual_transformer(threshold=0.3, categories=TEXTS):
    numbers = make_pipeline(SimpleImputer(), steps.StandardScaler())
    encoder = steps.OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer(
        (numbers, NUMBERS), (encoder, categories), ("passthrough", ["floor"]), sparse_threshold=threshold
    )


@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_family_can_follow_steps(model, threshold):
    assert_same_answers(make_pipeline(usual_transformer(threshold), clone(model)).fit(FRAME, LABELS), NEW)


@pytest.mark.parametrize("model", MODELS[1:4], ids=lambda model: type(model).__name__)
def test_nan_in_a_sparse_output_is_missing_or_refused_as_the_model_has_it(model):
    first = make_column_transformer(
        (steps.OneHotEncoder(), ["plan"]), ("passthrough", ["age"]), sparse_threshold=1
    )
    member, rows = (
        make_pipeline(first, clone(model)).fit(FRAME.fillna({"age": 0}), LABELS),
        FRAME.fillna({"age": 1}, limit=20),
    )
    if isinstance(model, RandomForestClassifier):
        with pytest.raises(ValueError, match="NaN"):
            alone(member).prediction_plan(rows.sort_values("age"))
    else:
        assert_same_answers(member, rows)


@pytest.mark.parametrize("model", MODELS[:4], ids=lambda model: type(model).__name__)
def test_a_wide_code_is_never_dense(model):
    rng = np.random.default_rng(1)
    frame = random_frame(rng, 30_000, gaps=False).assign(shop=rng.zipf(1.05, 30_000).clip(0, 1e9).astype(str))
    member = make_pipeline(usual_transformer(categories=["shop"]), clone(model))
    member.fit(frame[:12_000], frame["shop"][:12_000].isin(["1", "3", "4"]) ^ (frame["age"][:12_000] > 50))
    assert member[-1].n_features_in_ > 3000
    tracemalloc.start()
    ours = alone(member)
    assert_all_native(ours, frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    ((_, native),) = linked_models(ours, "combined")[0].route.natives.items()
    assert [feed.holds for feed in native.feeds.values()] == ["sparse"]
    assert_allclose(ours.predict_proba(frame), member.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        *MODELS[2:4],
        HistGradientBoostingClassifier(max_iter=8),
        CatBoostClassifier(8, cat_features=["plan"], verbose=0, allow_writing_files=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_categories_pass_through_steps_that_give_frames(model):
    needs(model, xgboost="3.1")
    first = make_column_transformer(
        (steps.StandardScaler(), NUMBERS), ("passthrough", ["plan"]), verbose_feature_names_out=False
    )
    model = deepcopy(model).set_params(
        **{"enable_categorical": True} if isinstance(model, XGBClassifier) else {}
    )
    frame = FRAME.astype({"plan": "category"})
    member = make_pipeline(first.set_output(transform="pandas"), model).fit(
        frame, LABELS ^ (frame["plan"] == "pro")
    )
    assert_same_answers(member, frame.astype({"plan": pd.CategoricalDtype(["team", "pro", "free"])}))


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_of_every_library_are_read_without_their_steps_own_code(library):
    rng = np.random.default_rng(2)
    train, rows = (
        held_as(library, FRAME.dropna(subset="city"), rng),
        held_as(library, NEW.dropna(subset="city"), rng),
    )
    first = usual_transformer()
    if library.startswith("polars"):
        needs(first, sklearn="1.7")
    if library == "pyarrow":
        # scikit-learn cannot pass its columns through.
        first.set_params(passthrough="drop")
    try:
        member = make_pipeline(first, clone(LINEAR)).fit(train, LABELS[FRAME["city"].notna()])
    except TypeError, ValueError:
        assert sklearn.__version__.startswith("1.6.") and library == "pyarrow"
        pytest.skip("this scikit-learn takes no pyarrow table")
    assert_same_answers(member, rows)


@pytest.mark.parametrize(
    "first",
    [PCA(6), PCA(6, whiten=True), TruncatedSVD(6), make_pipeline(PCA(6), steps.MinMaxScaler())],
    ids=repr,
)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_error_of_a_projection_is_carried_to_the_model(model, first):
    member = make_pipeline(steps.StandardScaler(), clone(first), clone(model)).fit(X[:300], Y[:300])
    assert_same_answers(member, X[300:], handed_back=2)
    # So long a row is past what the bound was made for.
    assert alone(member).prediction_plan(X[:40] * np.r_[1e4, np.ones(39)][:, None])[0].handed_back >= 1


@pytest.mark.parametrize("model", MODELS[1:3], ids=lambda model: type(model).__name__)
def test_rows_that_a_projections_rounding_could_move_are_handed_back(model):
    member = make_pipeline(PCA(), clone(model)).fit(X, Y)
    if isinstance(model, RandomForestClassifier):
        tree = member[-1].estimators_[0].tree_
        feature, low = tree.feature[0], np.float32(tree.threshold[0])
        cut = (
            float(low)
            + float(
                np.nextafter(low, np.float32(np.inf) if low <= tree.threshold[0] else -np.float32(np.inf))
            )
        ) / 2
    else:
        root = member[-1].booster_.dump_model()["tree_info"][0]["tree_structure"]
        feature, cut = root["split_feature"], root["threshold"]
    projected = member[0].transform(X[:200])
    projected[:, feature] = cut
    assert alone(member).prediction_plan(member[0].inverse_transform(projected))[0].handed_back == 200


def test_a_projection_runs_its_own_code_before_a_model_that_needs_it_exact():
    member = make_pipeline(PCA(4), steps.StandardScaler(), BernoulliNB()).fit(X, Y)
    (plan,) = alone(member).prediction_plan(X)
    assert plan.native and [step.runs for step in plan.step_plans] == ["own code", "native"]
    assert "needs the exact output" in plan.step_plans[0].reason
    assert_allclose(alone(member).predict_proba(X), member.predict_proba(X), atol=1e-9)


def test_native_steps_and_a_native_model_follow_any_other_step():
    member = make_pipeline(
        steps.MaxAbsScaler(), steps.FunctionTransformer(lambda X: X**3), steps.StandardScaler(), clone(LINEAR)
    ).fit(X, Y)
    ours = alone(member)
    (plan,) = ours.prediction_plan(X)
    assert plan.native and [step.runs for step in plan.step_plans] == ["own code", "own code", "native"]
    with counting(steps.StandardScaler) as counts:
        result = ours.predict_proba(X)
    assert not counts
    assert_allclose(result, member.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "around",
    [
        lambda inner: BaggingClassifier(inner, 3, max_features=7),
        lambda inner: CalibratedClassifierCV(inner, cv=2),
        OneVsRestClassifier,
        lambda inner: StackingClassifier([("a", inner), ("b", GaussianNB())], cv=2),
    ],
    ids=["bagging", "calibration", "one versus rest", "stack"],
)
def test_a_pipeline_inside_another_model_is_native(around):
    inner = make_pipeline(SimpleImputer(), steps.StandardScaler(), selection.SelectKBest(k=5), LINEAR)
    assert_agrees(around(inner).fit(X[:300], Y[:300]), X)


def test_an_edit_of_a_shared_step_is_seen():
    member = make_pipeline(usual_transformer(), clone(LINEAR)).fit(FRAME, LABELS)
    ours = VotingClassifier.from_fitted([member])
    assert_all_native(ours, NEW)
    member[0].transformers_[0][1][1].mean_[0] += 5
    member[0].transformers_[1][1].categories_[1][:2] = ["pro", "free"]
    assert_all_native(ours, NEW)
    assert_allclose(ours.predict_proba(NEW), member.predict_proba(NEW), atol=1e-9)


def test_a_change_of_the_output_container_is_seen():
    member = make_pipeline(steps.OneHotEncoder(), clone(LINEAR)).fit(FRAME[["plan"]], LABELS)
    ours = alone(member)
    assert_all_native(ours, FRAME[["plan"]])
    with sklearn.config_context(transform_output="pandas"), pytest.raises(ValueError, match="sparse"):
        ours.predict_proba(FRAME[["plan"]])


CSV = (
    "age,city,income,visits,plan,score,floor,member\r\n"
    "31.5,Zürich,20000,3,pro,0.5,1,true\r\n"
    ",São Paulo,1e4,0,free,,2,false\r\n"
    '44, Lyon,31000.25,12,"team",0.1,-1,true\r\n'
    "29,,5000,1,pro ,0.9,0,false\r\n"
    '51,"東京",7000,2,free,1,3,true\r\n'
    '60,"",7000,2,free,1,3,true\r\n'
)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "marked"])
def test_a_csv_as_people_save_it(read, start):
    member = make_pipeline(usual_transformer(), clone(LINEAR)).fit(FRAME, LABELS)
    with warnings.catch_warnings(action="ignore"):
        assert_same_answers(member, read(io.BytesIO((start + CSV).encode())))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [1, 40])
def test_rows_that_go_back_to_own_code_are_normalised_as_in_their_batch(count, seed):
    rng = np.random.default_rng(seed)
    train = np.asfortranarray(rng.random((200, 24)))
    member = make_pipeline(steps.Normalizer(), KNeighborsRegressor(2, algorithm="kd_tree"))
    # Rows near the repeated point have tied neighbours, so they go back.
    member.fit(np.vstack([train, train[:1], train[:1]]), rng.random(202))
    ours = deepcopy(VotingRegressor.from_fitted([member]))
    rows = np.asfortranarray(np.vstack([train[:1] + 0.01 * rng.random((count, 24)), train[1:]]))
    ours.prediction_plan(rows)
    with mock.patch.object(
        KNeighborsRegressor, "predict", autospec=True, side_effect=KNeighborsRegressor.predict
    ) as own:
        ours.predict(rows)
    asked = {row.tobytes() for call in own.call_args_list for row in call.args[1]}
    assert count <= len(asked) < len(rows) and asked <= {row.tobytes() for row in member[0].transform(rows)}
