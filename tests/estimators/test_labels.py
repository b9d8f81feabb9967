"""Members see the user's labels, whatever their type, and their outputs are matched by value."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Scripted, Threshold, places, three_classes
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fastvote import EncodedLabels, VotingClassifier

X, CODES = three_classes()
WORDS = np.array(["ant", "bee", "cat"])


def xgb(**params):
    return XGBClassifier(**{"n_estimators": 4, "max_depth": 2, "n_jobs": 1, **params})


def catboost():
    return CatBoostClassifier(iterations=4, verbose=False, allow_writing_files=False, thread_count=1)


def every_library():
    lgbm = LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1)
    return [
        ("lr", LogisticRegression()),
        ("svm", LinearSVC()),
        ("lgbm", lgbm),
        ("xgb", xgb()),
        ("cat", catboost()),
    ]


@pytest.mark.parametrize("labels", [[1, 2, 3], WORDS.tolist()])
@pytest.mark.parametrize("rule", ["average", "product", "median", "min", "max"])
def test_class_weight_lands_on_the_users_class(labels, rule):
    y = np.array(labels)[CODES]
    member = LogisticRegression(class_weight={labels[0]: 50})
    vote = VotingClassifier([member], rule).fit(X, y)
    member.fit(X, y)
    assert_allclose(vote.predict_proba(X), member.predict_proba(X), atol=1e-9)
    assert_array_equal(vote.predict(X), member.predict(X))


def test_fitted_members_predict_the_users_labels():
    vote = VotingClassifier(every_library()).fit(X, WORDS[CODES])
    coded = VotingClassifier(every_library()).fit(X, CODES)
    for name, member in vote.named_estimators_.items():
        assert_array_equal(member.predict(X).ravel(), WORDS[coded.named_estimators_[name].predict(X).ravel()])
    assert type(vote.named_estimators_.lr) is LogisticRegression
    assert type(coded.named_estimators_.xgb) is XGBClassifier


@pytest.mark.parametrize(
    "build",
    [
        xgb,
        lambda: make_pipeline(StandardScaler(), xgb()),
        lambda: GridSearchCV(xgb(), {"max_depth": [1, 3]}, cv=2),
        lambda: GridSearchCV(Pipeline([("m", xgb())]), {"m__max_depth": [1, 3]}, cv=2),
        lambda: StackingClassifier([("xgb", xgb())], cv=2),
        lambda: GridSearchCV(Pipeline([("m", GaussianNB())]), {"m": [xgb(), xgb(max_depth=1)]}, cv=2),
    ],
    ids=["alone", "pipeline", "search", "search of a pipeline", "stack", "in the grid"],
)
def test_xgboost_takes_string_labels(build):
    vote = VotingClassifier([build()]).fit(X, WORDS[CODES])
    alone = build().fit(X, CODES)
    assert_allclose(vote.predict_proba(X), alone.predict_proba(X), atol=1e-6)
    assert_array_equal(vote.predict(X), WORDS[alone.predict(X)])


def test_xgboost_takes_string_labels_in_several_outputs():
    codes = np.c_[CODES, CODES > 0]
    vote = VotingClassifier([MultiOutputClassifier(xgb())]).fit(X, WORDS[codes])
    assert_array_equal(vote.predict(X), WORDS[MultiOutputClassifier(xgb()).fit(X, codes).predict(X)])


def test_xgboost_eval_set_takes_string_labels():
    held, held_codes = three_classes(60, seed=1)
    settings = {"n_estimators": 50, "early_stopping_rounds": 2, "learning_rate": 1}
    vote = VotingClassifier([("xgb", xgb(**settings))])
    vote.fit(X, WORDS[CODES], xgb__eval_set=[(held, pd.Series(WORDS[held_codes]))], xgb__verbose=False)
    alone = xgb(**settings).fit(X, CODES, eval_set=[(held, held_codes)], verbose=False)
    assert vote.named_estimators_.xgb.best_iteration == alone.best_iteration < 49
    assert_allclose(vote.predict_proba(X), alone.predict_proba(X), atol=1e-6)


def test_the_scorer_around_xgboost_sees_the_users_labels():
    y = np.where(CODES == 0, 1, 2)
    vote = VotingClassifier([GridSearchCV(xgb(), {"max_depth": [2]}, scoring="f1", cv=2)]).fit(X, y)
    alone = GridSearchCV(xgb(), {"max_depth": [2]}, scoring=make_scorer(f1_score, pos_label=0), cv=2).fit(
        X, y - 1
    )
    assert vote.estimators_[0].best_score_ == alone.best_score_


def test_trained_members_vote_by_value():
    votes = [[1, 2, 3, 3], [1, 3, 3, 2], [2, 2, 1, 2]]
    vote = VotingClassifier.from_fitted([Scripted([1, 2, 3], labels) for labels in votes], "majority")
    assert vote.predict(places(4)).tolist() == [1, 2, 3, 2]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (Scripted(["b", "c"], proba=[[0.6, 0.4]]), [0.4, 0.4, 0.2]),
        (Scripted(["b", "a"], proba=[[0.1, 0.9]]), [0.85, 0.15]),
    ],
)
def test_columns_are_aligned_by_each_members_classes(second, expected):
    vote = VotingClassifier.from_fitted([Scripted(["a", "b"], proba=[[0.8, 0.2]]), second])
    assert_allclose(vote.predict_proba(places(1)), [expected])


@pytest.mark.parametrize("native", [True, False])
def test_real_members_with_different_classes(native):
    y = WORDS[CODES]
    low = LogisticRegression().fit(X[CODES < 2], y[CODES < 2])
    high = RandomForestClassifier(5, random_state=0).fit(X[CODES > 0], y[CODES > 0])
    expected = np.pad(low.predict_proba(X), [(0, 0), (0, 1)]) + np.pad(
        high.predict_proba(X), [(0, 0), (1, 0)]
    )
    vote = VotingClassifier.from_fitted([high, low], native=native)
    assert_array_equal(vote.classes_, WORDS)
    assert_allclose(vote.predict_proba(X), expected / 2, atol=1e-9)


def test_a_frozen_member_brings_classes_that_y_lacks():
    trained = GaussianNB().fit(X, WORDS[CODES])
    vote = VotingClassifier([FrozenEstimator(trained), xgb()]).fit(X[CODES > 0], WORDS[CODES[CODES > 0]])
    assert_array_equal(vote.classes_, WORDS)
    assert_allclose(vote.predict_proba(X)[:, 0], trained.predict_proba(X)[:, 0] / 2, atol=1e-6)


def test_a_model_trained_on_codes_is_not_mistaken_for_one_trained_on_labels():
    booster, linear = xgb().fit(X, CODES), LogisticRegression().fit(X, CODES + 1)
    with pytest.warns(UserWarning, match=r"'xgb'.*EncodedLabels.around"):
        VotingClassifier.from_fitted({"xgb": booster, "lr": linear})
    with pytest.raises(ValueError, match=r"'nb'.*EncodedLabels.around"):
        VotingClassifier.from_fitted({"xgb": booster, "nb": GaussianNB().fit(X, WORDS[CODES])})
    vote = VotingClassifier.from_fitted([EncodedLabels.around(booster, [1, 2, 3]), linear])
    assert_allclose(
        vote.predict_proba(X), (booster.predict_proba(X) + linear.predict_proba(X)) / 2, atol=1e-6
    )


@pytest.mark.parametrize("returned", [[[2], [1]], [2.0, 1.0], np.array([2, 1], object)])
def test_labels_in_a_column_or_as_floats(returned):
    predicted = VotingClassifier.from_fitted([Scripted([1, 2], returned)], "majority").predict(places(2))
    assert predicted.tolist() == [2, 1] and predicted.dtype.kind == "i"


def test_catboosts_column_of_labels():
    alone = catboost().fit(X, WORDS[CODES]).predict(X)
    assert alone.shape == (len(X), 1)
    assert_array_equal(
        VotingClassifier([catboost()], "majority").fit(X, WORDS[CODES]).predict(X), alone[:, 0]
    )


@pytest.mark.parametrize("column", [[0.9, 0.25], [[0.9], [0.25]]])
def test_one_probability_column_is_that_of_the_second_class(column):
    vote = VotingClassifier.from_fitted([Scripted(["no", "yes"], ["yes", "no"], column)])
    assert_allclose(vote.predict_proba(places(2)), [[0.1, 0.9], [0.75, 0.25]])


@pytest.mark.parametrize(
    ("member", "rule", "message"),
    [
        (Scripted([0, 1], [0, 0, 0], [[1, 0], [1, 0], [np.nan, 1]]), "average", "'odd'.*NaN.*row 2"),
        (Scripted([0, 1], [0, 1, np.nan]), "majority", "'odd'.*NaN.*row 2"),
        (Scripted([0, 1], [0, 1, 7]), "majority", "'odd'.*unknown label 7.*row 2"),
        (Scripted([0, 1], [0, 0, 0], np.eye(3)), "average", "'odd'.*3 probability columns for 2 classes"),
    ],
)
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_bad_output_names_the_member_and_the_row(member, rule, message, batch_size):
    vote = VotingClassifier.from_fitted([("odd", member)], rule, batch_size=batch_size)
    with pytest.raises(ValueError, match=message):
        vote.predict(places(3))


def test_a_member_that_loses_rows_is_named():
    class Short(Threshold):
        def predict(self, X):
            return super().predict(X)[1:]

    with pytest.raises(ValueError, match="'short' returned 149 rows"):
        VotingClassifier([Short()]).fit(X, CODES).predict(X)


DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
FORMS = {
    "accents": (["café", "naïve", "żółw"], np.array),
    "long strings": (["a" * 99, "b", "c"], pd.Series),
    "booleans": ([False, True], np.array),
    "negative": ([-7, -1, 4], list),
    "whole floats": ([1.0, 2.0, 5.0], np.array),
    "neighbours past 2**53": ([2**62, 2**62 + 1, 2**62 + 2], np.array),
    "unsigned": ([2**63 + 1, 2**63 + 2, 2**63 + 3], list),
    "signed and unsigned": ([-1, 2**63 + 1, 2**63 + 2], list),
    "past 64 bits": ([-(10**30), 1, 10**30], list),
    "dates": (DAYS, list),
    "bytes": ([b"a", b"b", b"c"], np.array),
    "integers as objects": ([1, 2, 3], lambda y: np.array(y, object)),
    "categorical": (["a", "b", "c"], lambda y: pd.Series(pd.Categorical(y, categories=["z", "c", "a", "b"]))),
    "categorical integers": ([1, 2, 3], pd.Categorical),
    "nullable integers": ([1, 2, 2**60 + 1], lambda y: pd.Series(y, dtype="Int64")),
    "nullable booleans": ([False, True], lambda y: pd.Series(y, dtype="boolean")),
    "nullable strings": (["a", "b", "c"], lambda y: pd.Series(y, dtype="string")),
    "arrow": ([1, 2, 3], lambda y: pd.Series(y, dtype="int32[pyarrow]")),
    "polars": (["a", "b", "é"], pl.Series),
    "polars categorical": (["a", "b", "c"], lambda y: pl.Series(y, dtype=pl.Categorical)),
    "polars booleans": ([False, True], pl.Series),
    "column": ([1, 2, 3], lambda y: np.array(y)[:, None]),
    "one-column frame": (["a", "b", "c"], pd.DataFrame),
}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_labels_gives_the_result_of_the_clean_form(form):
    labels, convert = FORMS[form]
    codes = CODES % len(labels)
    y = convert([labels[code] for code in codes])
    vote = VotingClassifier(every_library(), random_state=0).fit(X, y)
    clean = VotingClassifier(every_library(), random_state=0).fit(X, codes)
    assert vote.classes_.tolist() == labels
    for rule in ("average", "majority"):
        for each in (vote, clean):
            each.set_params(combination_rule=rule)
        predicted = vote.predict(X)
        assert predicted.dtype == vote.classes_.dtype
        assert predicted.tolist() == [labels[code] for code in clean.predict(X)]
        assert_allclose(vote.predict_proba(X), clean.predict_proba(X), atol=1e-7)
        assert vote.score(X, y) == np.mean(clean.predict(X) == codes)


def test_class_weight_follows_labels_that_had_to_be_coded():
    y = [[-(10**30), 0, 1][code] for code in CODES]
    vote = VotingClassifier([LogisticRegression(class_weight={1: 50})]).fit(X, y)
    alone = LogisticRegression(class_weight={2: 50}).fit(X, CODES)
    assert_allclose(vote.predict_proba(X), alone.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, np.nan, 1],
        ["a", "b", None, "a"],
        ["a", "b", np.nan, "a"],
        pd.Series([1, 2, None, 1], dtype="Int64"),
        pd.Series([True, False, None, True], dtype="boolean"),
        pd.Series(["a", "b", None, "a"], dtype="string"),
        pd.Categorical(["a", "b", None, "a"]),
        pl.Series(["a", "b", None, "a"]),
        pl.Series([1, 2, None, 1]),
    ],
)
def test_a_missing_label_is_reported_with_its_row(y):
    with pytest.raises(ValueError, match=r"missing label.*row 2"):
        VotingClassifier().fit(X[:4], y)


@pytest.mark.parametrize(
    ("y", "message"), [([1, "a", 2, "b"], "int and str cannot be ordered"), ([0.5, 1, 2, 3], "continuous")]
)
def test_targets_that_are_not_classes(y, message):
    with pytest.raises(ValueError, match=message):
        VotingClassifier().fit(X[:4], y)


def test_score_refuses_labels_of_another_type():
    with pytest.raises(ValueError, match="int and str"):
        VotingClassifier().fit(X, WORDS[CODES]).score(X, CODES)


def test_one_class():
    members = [DecisionTreeClassifier(), LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1)]
    vote = VotingClassifier(members).fit(X, ["only"] * len(X))
    assert_allclose(vote.predict_proba(X[:2]), [[1], [1]])
    assert vote.predict(X[:2]).tolist() == ["only", "only"]
