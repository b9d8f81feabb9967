"""Shapley values, beside their definition."""

import copy
import io
from math import factorial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from step_checks import counting

import fastvote
from fastvote import VotingClassifier, VotingRegressor, explain
from fastvote._explain.rows import Rows

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 10))
X[:, 4] = X[:, 4] > 0
VALUES = X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] + X[:, 4] * X[:, 5]
Y = np.digitize(VALUES, [-0.5, 0.5])
FOREST = ensemble.RandomForestClassifier(12, random_state=0)


def by_definition(predict, rows, background):
    """Over every subset of the columns, in NumPy."""
    count = rows.shape[1]
    subsets = np.arange(2**count)
    taken = (subsets[:, None] >> np.arange(count)) % 2 == 1
    weights = np.array(
        [
            factorial(size) * factorial(max(count - size - 1, 0)) / factorial(count)
            for size in taken.sum(axis=1)
        ]
    )
    found = []
    for row in rows:
        outputs = predict(np.where(taken[:, None], row, background).reshape(-1, count))
        worth = outputs.reshape(len(subsets), len(background), *outputs.shape[1:]).mean(axis=1)
        without = [subsets[~taken[:, at]] for at in range(count)]
        found.append([weights[own] @ (worth[own + 2**at] - worth[own]) for at, own in enumerate(without)])
    return np.array(found)


def assert_adds_up(found, outputs, tolerance=1e-12):
    assert_allclose(found.values.sum(axis=1) + found.base_values, outputs, atol=tolerance)


@pytest.mark.parametrize("rule", ["average", "product", "majority", "median", "max", "min"])
def test_enumeration_and_sampling_under_each_rule(rule):
    ours = VotingClassifier([FOREST, LogisticRegression(), GaussianNB()], rule).fit(X, Y)
    rows, background = X[:3], X[50:90]
    truth = by_definition(copy.deepcopy(ours).set_params(native=False).predict_proba, rows, background)
    exact, sampled = explain(ours, rows, background, tolerance=0), explain(ours, rows, background)
    assert_allclose(exact.values, truth, atol=1e-9)
    assert not exact.standard_errors.any() and exact.classes.tolist() == [0, 1, 2]
    assert np.linalg.norm(sampled.values - truth) < 0.04 * np.linalg.norm(truth)
    assert_adds_up(sampled, ours.predict_proba(rows))
    assert_allclose(sampled.base_values[0], ours.predict_proba(background).mean(axis=0))


@pytest.mark.parametrize("rule", ["average", "median", "max", "min"])
def test_regression_on_one_target_or_several(rule):
    for y in (VALUES, np.c_[VALUES, X[:, 0]]):
        ours = VotingRegressor(
            [Ridge(), DecisionTreeRegressor(), DecisionTreeRegressor(max_depth=3)], rule
        ).fit(X[:, :6], y)
        found = explain(ours, X[:2, :6], X[9:14, :6])
        assert_allclose(found.values, by_definition(ours.predict, X[:2, :6], X[9:14, :6]), atol=1e-9)


def test_a_linear_model_has_its_closed_form_and_an_unused_column_exactly_0():
    wide = RNG.normal(size=(150, 40))
    model = LinearRegression().fit(wide, wide @ RNG.normal(size=40))
    model.coef_[7] = 0
    found = explain(model, wide[100:], wide[:100])
    assert_allclose(found.values, model.coef_ * (wide[100:] - wide[:100].mean(axis=0)), atol=1e-10)
    assert not found.values[:, 7].any() and found.standard_errors.max() < 1e-10
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, Y)
    assert_array_equal(explain(tree, X[:30], X).values.any(axis=(0, 2)), tree.feature_importances_ > 0)


@pytest.mark.parametrize(("backgrounds", "tolerance"), [(100, 0.1), (100, 0.02), (10, 0.1)])
def test_two_standard_errors_cover_the_truth_about_95_times_in_100(backgrounds, tolerance):
    ours = VotingClassifier([FOREST, LogisticRegression(), GaussianNB()]).fit(X, Y == 2)
    truth = explain(ours, X[:10], X[-backgrounds:], tolerance=0).values
    runs = [
        explain(ours, X[:10], X[-backgrounds:], tolerance=tolerance, random_state=seed) for seed in range(12)
    ]
    errors, stated = np.array([(each.values - truth, each.standard_errors) for each in runs]).swapaxes(0, 1)
    assert (stated > 0).mean() > 0.5
    assert 0.92 < (abs(errors) <= 2 * stated)[stated > 0].mean() < 0.985


def test_a_rows_values_depend_on_the_seed_and_on_nothing_else():
    ours = VotingClassifier([FOREST, GaussianNB()]).fit(X, Y)
    found = explain(ours, X[:70], X)
    for model in (
        ours,
        copy.deepcopy(ours).set_params(n_jobs=1),
        fastvote.compile(ours),
        VotingClassifier.from_fitted(ours.estimators_),
    ):
        assert_array_equal(explain(model, X[[69, 3]], X).values, found.values[[69, 3]])
    assert (explain(ours, X[:1], X, random_state=1).values != found.values[:1]).any()


TABLE = pd.DataFrame(
    {
        "plan": np.array(["free", "pro", "team"])[X[:, :3].argmax(axis=1)],
        "id": np.arange(400),
        "size": np.where(X[:, 6] > 1, np.nan, X[:, 3]),
        "note": np.array(["never again", "fine", "really very fine"])[Y],
        "visits": (X[:, 5] * 2).astype(int),
    },
    index=np.arange(400) // 2,
)


def on_table(*more, **options):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="warn"), ["plan"]),
        (SimpleImputer(), ["size", "visits"]),
        (TfidfVectorizer(), "note"),
        *more,
    )
    return VotingClassifier([FOREST, LogisticRegression()], preprocessor=steps, **options).fit(TABLE, Y)


FORMS = [
    lambda own: own,
    pl.from_pandas,
    lambda own: pa.Table.from_pandas(own, preserve_index=False),
    lambda own: own.to_dict("records"),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["native", "compiled", "own code", "a branch in own code"])
def test_numbers_categories_and_text_get_values_as_the_users_own_columns(form, kind, monkeypatch):
    ours = on_table(*[(SplineTransformer(), ["visits"])] * ("branch" in kind), native=kind != "own code")
    rows, background = TABLE[:3], TABLE[20:30]
    truth = by_definition(
        lambda own: ours.predict_proba(pd.DataFrame(own, columns=TABLE.columns).infer_objects()),
        rows.to_numpy(),
        background.to_numpy(),
    )
    if "own code" not in kind:
        monkeypatch.delattr(Rows, "mixed")
    for others in (form(background), background.iloc[:, ::-1]):
        found = explain(fastvote.compile(ours) if kind == "compiled" else ours, form(rows), others)
        assert_allclose(found.values, truth, atol=1e-9)
    assert found.feature_names == TABLE.columns.tolist() and found.data[0, 3] == rows["note"].iloc[0]
    assert repr(found).split()[7] == "note" and repr(found).split()[-2:] == ["id", "0"]


@pytest.mark.filterwarnings("ignore")
def test_mixes_that_native_code_hands_back_get_the_own_codes_answer():
    ours, rows = on_table(), TABLE[:2].assign(plan="new")
    assert_adds_up(explain(ours, rows, TABLE), ours.predict_proba(rows))
    tied = VotingClassifier([KNeighborsClassifier(algorithm="kd_tree")]).fit(X[:, :4].round(1), Y)
    rows, background = X[:4, :4].round(), X[9:19, :4].round()
    assert_allclose(
        explain(tied, rows, background).values, by_definition(tied.predict_proba, rows, background), atol=1e-9
    )


def test_categories_of_a_booster_and_whatever_compile_takes():
    frame = TABLE[["plan", "size"]].astype({"plan": "category"})
    booster = LGBMClassifier(n_estimators=5, verbose=-1).fit(frame, Y)
    rows = frame[:2].assign(plan=frame["plan"][:2].cat.remove_unused_categories().array)
    assert_adds_up(explain(booster, rows, frame), booster.predict_proba(rows))
    vote = make_pipeline(
        SimpleImputer(), ensemble.VotingClassifier([("rf", FOREST), ("nb", GaussianNB())])
    ).fit(X, Y)
    shares = (vote.transform(X[:2])[:, :, None] == np.arange(3)).mean(axis=1)
    for model in (vote, fastvote.compile(vote)):
        assert_adds_up(explain(model, X[:2], X[:20]), shares)


def test_columns_are_never_matched_by_guessing():
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    named, plain = (LinearRegression().fit(own, VALUES) for own in (frame, X[:, :3]))
    for rows, background, message in [
        (frame[list("cab")][:1], X[:, :3], "order"),
        (X[:1, :3], frame[list("cab")], "order"),
        ([{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}], frame, "lack the key 'c'"),
        ([], frame, "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(named, rows, background)
    with pytest.raises(ValueError, match="one name"):
        explain(fastvote.compile(plain), frame.set_axis(list("aab"), axis=1), frame)
    expected = explain(plain, X[:2, :3], X[:, :3]).values
    assert_allclose(explain(plain, frame[:2], pl.from_pandas(frame[list("cab")])).values, expected)


def test_unverified_code_needs_batch_size():
    ours = VotingClassifier([NearestCentroid(), GaussianNB()]).fit(X[:, :5], Y)
    with pytest.raises(ValueError, match=r"NearestCentroid in 'nearestcentroid'.*batch_size"):
        explain(ours, X[:2, :5], X[:, :5])
    with counting(NearestCentroid, "predict_proba") as calls:
        found = explain(ours.set_params(batch_size=500), X[:2, :5], X[:20, :5], tolerance=0)
    assert_allclose(found.values, by_definition(ours.predict_proba, X[:2, :5], X[:20, :5]), atol=1e-9)
    assert calls["rows"] < 2 * 20 * 32 + 100


def test_the_limit_is_kept_with_a_warning():
    ours = VotingClassifier([FOREST]).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="2 rows reached max_evaluations"):
        found = explain(ours, X[:2], X, tolerance=1e-4, max_evaluations=5000)
    assert found.standard_errors.any()


@pytest.mark.parametrize(
    ("rows", "background", "options", "message"),
    [
        (sparse.csr_matrix(X), X, {}, "X is sparse, but each column"),
        (["a document"], X, {}, "bare list of documents"),
        (X[0], X, {}, "table of one row"),
        (X, X[:0], {}, "background has no rows"),
        (X, X[:, :3], {}, "background has 3"),
        (np.r_[X[:2], X[:1] * np.nan], X, {}, "NaN"),
        (X, X, {"tolerance": -1}, "tolerance"),
        (np.zeros((1, 2001)), np.zeros((1, 2001)), {}, "the limit is 2,000"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_reason(rows, background, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explain(GaussianNB().fit(X, Y), rows, background, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("plot", ["waterfall", "bar", "beeswarm"])
def test_shaps_plots_show_the_raw_columns(plot):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    found = explain(on_table(), TABLE[:30], TABLE).to_shap()[..., 2]
    getattr(shap.plots, plot)(found[0] if plot == "waterfall" else found, show=False)
    pyplot.savefig(io.BytesIO())
    labels = " ".join(each.get_text() for own in pyplot.gcf().axes for each in own.get_yticklabels())
    dated = TABLE.assign(id=pd.Timestamp("2020-01-01"))
    shap.plots.bar(explain(on_table(), dated[:1], dated).to_shap()[0, :, 2], show=False)
    pyplot.close("all")
    assert all(name in labels for name in TABLE) and (plot != "waterfall" or TABLE["note"].iloc[0] in labels)
