"""A compiled model gives its estimator's answers, or says which parts keep it from compiling."""

import pickle
import warnings
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from other_families import FAMILIES, drawn
from random_tables import held_as, pick, random_frame
from random_votes import FORMS, random_ensemble
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import fastvote
from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
ALL = np.random.default_rng(0).normal(size=(3000, 4))
X, NOISE = ALL[:300], ALL[300:600]
Y, VALUES = (X[:, :3] + NOISE[:, :3]).argmax(axis=1), np.exp(X[:, 0] / 2 + NOISE[:, 0] / 5)
PAIR = [("lr", LogisticRegression()), ("rf", ensemble.RandomForestClassifier(9, random_state=0))]


def reopened(estimator, rows=X):
    return fastvote.load(bytes(fastvote.compile(estimator, rows)))


def assert_agrees(model, estimator, rows, theirs=None, tolerance=1e-9):
    """Cold and warm, alone and in a batch."""
    theirs = rows if theirs is None else theirs
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    for method in ("predict", "predict_proba")[: 1 + hasattr(model, "predict_proba")]:
        alone, found = getattr(model, method)(rows[:1]), getattr(model, method)(rows)
        expected = getattr(estimator, method)(theirs)
        if isinstance(found, list):
            alone, found, expected = map(np.column_stack, (alone, found, expected))
        assert_array_equal(alone, found[:1], strict=True)
        if method == "predict" and hasattr(model, "classes_"):
            assert_array_equal(found, np.reshape(expected, found.shape))
        else:
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "estimator",
    [
        VotingClassifier(PAIR, "product"),
        VotingClassifier(PAIR, "majority", tie_break="average"),
        VotingClassifier(PAIR, native=False, weights=[0, 1]),
        VotingClassifierCV(PAIR, cv=2),
        VotingClassifierCV(PAIR, cv=2, refit=False, preprocessor=preprocessing.StandardScaler()),
        ensemble.VotingClassifier(PAIR),
        ensemble.VotingClassifier(PAIR, voting="soft", weights=[1, 3]),
        fastvote.ensemble.VotingClassifier(PAIR, voting="soft"),
        make_pipeline(preprocessing.StandardScaler(), VotingClassifier(PAIR)),
        GridSearchCV(VotingClassifier(PAIR), {"combination_rule": ["max", "min"]}, cv=2),
        CalibratedClassifierCV(VotingClassifier(PAIR), cv=2),
        FixedThresholdClassifier(VotingClassifier(PAIR), threshold=0.15),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2),
        LinearSVC(),
        GaussianNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_whatever_is_native_throughout_compiles(estimator):
    estimator.fit(X, np.where(Y == 0, "yes", "no"))
    model = reopened(estimator)
    assert_array_equal(model.classes_, estimator.classes_, strict=True)
    assert_agrees(model, estimator, ALL)
    assert type(estimator).__name__ in repr(model)
    assert_agrees(fastvote.compile(estimator), estimator, ALL)


@pytest.mark.parametrize("cls", FAMILIES, ids=lambda cls: cls.__name__)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 20))])
def test_every_family_alone(cls, seed):
    estimator, rows = drawn(cls, seed)
    assert_agrees(reopened(estimator, rows[:20]), estimator, rows, tolerance=1e-6)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.soak) for n in range(12, 600))]
)
def test_a_random_ensemble_on_tables_of_every_library(seed):
    rng = np.random.default_rng(seed)
    train = held_as(pick(rng, ["pandas", "categories"]), random_frame(rng, 250, gaps=True), rng)
    ours = random_ensemble(rng, train)
    if foreign := [name for name in ("NearestCentroid",) if name.encode() in pickle.dumps(ours)]:
        with pytest.raises(ValueError, match="not native") as raised:
            fastvote.compile(ours, train)
        assert all(name in str(raised.value) for name in foreign)
        return
    model, frame = reopened(ours, pick(rng, [train, None])), random_frame(rng, 400, gaps=True, unseen=True)
    expected = model.predict(frame)
    for form in (*FORMS.values(), lambda own: pa.RecordBatch.from_pandas(own), lambda own: own.iloc[:, ::-1]):
        assert_array_equal(model.predict(form(frame)), expected, strict=True)
    # Neighbours tie on these tables.
    if "KNeighbors" not in repr(model):
        assert_agrees(model, ours.set_params(native=False), frame, tolerance=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-5, 0, 2**62]),
        np.array([1, 2, 3], np.uint8),
        np.array([1.0, 2.0, 7.0], np.float32),
        np.array([False, True, True]),
        np.array(["", 'é"\n', "東京"]),
        np.array(["a", "b", "c"], object),
        np.array([b"a", b"b", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
        np.array([date(2020, 1, day) for day in (1, 2, 3)]),
        np.array([Decimal(1), Decimal(2), Decimal(3)]),
    ],
    ids=lambda labels: f"{labels.dtype} {type(labels[0]).__name__}",
)
def test_labels_keep_their_type(labels):
    ours = VotingClassifier(PAIR).fit(X, labels[Y])
    model = reopened(ours)
    assert_array_equal(model.classes_, ours.classes_, strict=True)
    assert_array_equal(model.predict(ALL), ours.predict(ALL), strict=True)
    assert model.predict(ALL[:0]).dtype == labels.dtype and model.predict_proba(ALL[:0]).ndim == 2


def test_several_outputs():
    labels = VotingClassifier([DecisionTreeClassifier(), ensemble.ExtraTreesClassifier(5)]).fit(
        X, np.c_[Y, Y > 0]
    )
    values = VotingRegressor([Ridge(), DecisionTreeRegressor()], "max").fit(X, np.c_[VALUES, Y])
    for ours in (labels, values):
        assert_agrees(reopened(ours), ours.set_params(native=False), ALL)


@pytest.mark.parametrize(
    "options",
    [
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.sqrt, "inverse_func": np.square},
        {"transformer": preprocessing.StandardScaler()},
        {
            "transformer": make_pipeline(
                preprocessing.FunctionTransformer(np.log, np.exp), preprocessing.MinMaxScaler()
            )
        },
    ],
)
def test_a_transformed_target(options):
    estimator = TransformedTargetRegressor(VotingRegressor([Ridge(), DecisionTreeRegressor()]), **options)
    assert_agrees(reopened(estimator.fit(X, VALUES)), estimator, ALL)


def test_arrays_of_every_type_and_sparse_rows():
    counts = np.random.default_rng(0).poisson(0.4, (500, 1500))
    members = [MultinomialNB(), LogisticRegression(), LGBMClassifier(n_estimators=3, verbose=-1)]
    for train in (counts[:300] * 1.0, sparse.csr_matrix(counts[:300] * 1.0)):
        ours = VotingClassifier(members).fit(train, Y)
        model, own_code = reopened(ours, train), ours.set_params(native=False)
        for rows in (counts, np.asfortranarray(counts * 1.0), counts.tolist(), sparse.csr_array(counts)):
            assert_agrees(model, own_code, rows, counts * 1.0)
        assert_array_equal(model.predict(sparse.coo_matrix(counts)), model.predict(counts))


def test_an_absent_entry_means_to_xgboost_what_it_always_does():
    rows = np.where(ALL < 0, 0, ALL)
    estimator = XGBClassifier(n_estimators=5).fit(rows[:300], Y)
    model = reopened(estimator, rows)
    assert abs(estimator.predict_proba(rows) - estimator.predict_proba(sparse.csr_matrix(rows))).max() > 0.1
    for own in (rows, sparse.csr_matrix(rows)):
        assert_agrees(model, estimator, own, tolerance=1e-6)


def test_a_warm_array_or_record_goes_straight_to_the_extension(subscribers, monkeypatch):
    cases = [
        (reopened(GaussianNB().fit(X, Y)), X[:2]),
        (subscribers[1], subscribers[0][:2].to_dict("records")),
    ]
    cold = [model.predict_proba(rows) for model, rows in cases]
    monkeypatch.delattr("fastvote._runtime.runner.Runner.answer")
    for (model, rows), expected in zip(cases, cold):
        assert_array_equal(model.predict_proba(rows), expected, strict=True)


@pytest.mark.parametrize("given", [True, False])
def test_what_a_file_could_misread_is_refused(given):
    def compiled(estimator, rows, y=VALUES):
        return fastvote.compile(estimator.fit(rows, y), rows if given else None)

    coded = pd.DataFrame({"c": pd.Categorical(Y + 1)})
    for booster in (LGBMClassifier(n_estimators=3, verbose=-1), XGBClassifier(enable_categorical=True)):
        with pytest.raises(ValueError, match=r"values or their codes|as X|categories' names"):
            compiled(booster, coded, Y).predict(np.array([[1], [2]]))
    gaps = pd.DataFrame({"s": pd.Series(["a", None, np.nan] * 100, dtype=object)})
    with pytest.raises(ValueError, match="tells None from NaN"):
        compiled(make_pipeline(preprocessing.OneHotEncoder(), Ridge()), gaps)
    with pytest.raises(ValueError, match="differs" if given else "pass some rows"):
        compiled(
            make_pipeline(SimpleImputer(strategy="constant"), preprocessing.OneHotEncoder(), Ridge()), gaps
        )
    with pytest.raises(ValueError, match="float64"):
        compiled(Ridge(), X.astype(np.float32)).predict(X.astype(np.float32))
    with pytest.raises(ValueError, match="inverse of its PowerTransformer"):
        compiled(TransformedTargetRegressor(transformer=preprocessing.PowerTransformer()), X)
    with pytest.raises(ValueError, match="not on the probabilities"):
        compiled(FixedThresholdClassifier(LinearSVC()), X, Y == 0)


def test_it_is_a_snapshot_and_cannot_be_changed():
    estimator = LogisticRegression().fit(X, Y)
    model, expected = fastvote.compile(estimator, X), estimator.predict(ALL)
    estimator.coef_ *= -1
    model.classes_[:] = 9
    assert_array_equal(model.predict(ALL), expected)
    with pytest.raises(AttributeError, match="cannot be changed"):
        model.classes_ = [1, 2, 3]


def test_a_difference_from_the_estimator_is_an_error(monkeypatch):
    estimator, own = Ridge().fit(X, VALUES), Ridge.predict
    marked = np.r_[X, [[77.0, 0, 0, 0]]]
    monkeypatch.setattr(Ridge, "predict", lambda self, rows: own(self, rows) + 1e-5 * (rows[:, 0] == 77))
    with pytest.raises(ValueError, match=r"differs from the estimator's in 1 rows\. For row 300"):
        fastvote.compile(estimator, marked)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_among_tied_neighbours_the_earliest_row_wins_and_compile_warns(algorithm):
    train, rows = X.round(), ALL[300:900].round()
    estimator = KNeighborsClassifier(5, algorithm=algorithm).fit(train, Y)
    nearest = ((rows[:, None] - train) ** 2).sum(axis=2).argsort(axis=1, kind="stable")[:, :5]
    expected = (Y[nearest, None] == np.arange(3)).mean(axis=1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fastvote.compile(estimator, rows)
    assert_allclose(model.predict_proba(rows), expected, atol=1e-12)
    differs = not np.allclose(expected, estimator.predict_proba(rows))
    assert any("earliest training row wins" in str(each.message) for each in caught) == differs


def test_every_part_that_is_not_native_is_listed_by_its_path():
    frame = pd.DataFrame(X, columns=list("abcd"))
    steps = make_column_transformer((KNNImputer(), ["a", "b"]), (preprocessing.StandardScaler(), ["c", "d"]))
    members = [
        *PAIR,
        ("gp", GaussianProcessClassifier(optimizer=None)),
        (
            "inner",
            Pipeline(
                [("cube", preprocessing.FunctionTransformer(lambda x: x**3)), ("nc", NearestCentroid())]
            ),
        ),
    ]
    estimator = Pipeline([("prep", steps), ("vote", VotingClassifier(members, "majority"))]).fit(frame, Y)
    with pytest.raises(ValueError, match="not native") as raised:
        fastvote.compile(estimator, frame)
    paths = [line.split()[1] for line in str(raised.value).splitlines()[1:]]
    assert paths == ["prep__knnimputer", "vote__gp", "vote__inner__cube", "vote__inner__nc"]


def test_what_is_no_fitted_estimator_is_refused():
    for estimator in (VotingClassifier(), LogisticRegression()):
        with pytest.raises(NotFittedError):
            fastvote.compile(estimator, X)
    with pytest.raises(TypeError, match="takes a fitted estimator"):
        fastvote.compile(X, X)
    with pytest.raises(ValueError, match="features"):
        fastvote.compile(GaussianNB().fit(X, Y), X[:, :3])


@pytest.fixture(scope="module")
def subscribers():
    frame = random_frame(np.random.default_rng(0), 300, gaps=False)
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["plan"]), (preprocessing.StandardScaler(), ["age", "visits"])
    )
    return frame, reopened(VotingClassifier(PAIR, preprocessor=steps).fit(frame, Y), frame)


def test_it_says_what_it_reads_and_what_is_inside(subscribers):
    frame, model = subscribers
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert [column.name for column in model.schema] == ["age", "visits", "plan"]
    assert "'plan'    text: 'free', 'pro', 'team'" in str(model.schema)
    assert all(
        word in repr(model) for word in ("3 classes", "average rule", "OneHotEncoder", "rf: RandomForest")
    )
    # Nothing of a column that is not read is kept but its name.
    assert b"Lyon" not in bytes(model)
    assert_array_equal(model.predict(frame[["plan", "visits", "age"]]), model.predict(frame))


@pytest.mark.parametrize("form", [lambda own: own, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize(
    ("change", "message"),
    [({"plan": "gold"}, r"row 2.*'plan'"), ({"age": None}, r"row 2"), ({"age": np.inf}, r"row 2.*'age'")],
)
def test_a_row_that_is_refused_is_named(subscribers, form, change, message):
    frame, model = subscribers
    rows = frame[:4].to_dict("records")
    model.predict(form(rows))
    rows[2] |= change
    with pytest.raises(ValueError, match=message):
        model.predict(form(rows))


def test_input_of_the_wrong_form_is_refused(subscribers):
    (frame, model), plain = subscribers, reopened(GaussianNB().fit(X, Y))
    plain.predict(X)
    for call, message in [
        (lambda: model.predict(frame.drop(columns="age")), r"lacks.*'age'"),
        (lambda: model.predict({"plan": "pro", "age": 3}), "visits"),
        (lambda: model.predict(frame.assign(age="old")), "'age'"),
        (lambda: plain.predict(X[0]), "reshape"),
        (lambda: plain.predict(X[:, :3]), "4 features"),
        (lambda: plain.predict({"a": 1}), "without names"),
        (lambda: plain.predict([["a"] * 4]), "must hold numbers"),
        (lambda: plain.predict(np.r_[ALL, [[0, np.nan, 0, 0]]]), "row 3000 has a gap in column 1"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
