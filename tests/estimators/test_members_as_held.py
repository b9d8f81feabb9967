"""Members that work in scikit-learn's ensemble work here, and learn the same."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from category_encoders import WOEEncoder
from feature_engine.encoding import MeanEncoder
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from pygam import LinearGAM, s
from sklearn import ensemble as theirs
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from versions import needs
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, VotingRegressorCV

X, CODES = make_classification(300, 6, n_informative=4, weights=[0.67], class_sep=1.5, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcdef"))
TOWNS = FRAME.assign(town=pd.Series(np.array(["x", "y", "z"])[(X[:, 0] > 0) + (X[:, 1] > 1).astype(int)]))
TOWNS = TOWNS.astype({"town": object})
LABELS = {"words": ["no", "yes"], "from one": [1, 2], "signs": [-1, 1], "flags": [False, True]}
SEARCH = {"C": [1e-4, 1]}
PICKY = {
    "f1 search": GridSearchCV(LogisticRegression(), SEARCH, scoring="f1"),
    "search in a pipeline": make_pipeline(
        StandardScaler(), GridSearchCV(LogisticRegression(), SEARCH, scoring="f1")
    ),
    "own scorer": GridSearchCV(
        LogisticRegression(), SEARCH, scoring=lambda model, X, y: np.mean(model.predict(X) * y)
    ),
    "threshold": TunedThresholdClassifierCV(
        LogisticRegression(), scoring="f1", thresholds=10, random_state=0
    ),
    "lasso": make_pipeline(SelectFromModel(Lasso(0.02)), LogisticRegression()),
    "mean encoder": make_pipeline(MeanEncoder(), LogisticRegression()),
    "weight of evidence": make_pipeline(WOEEncoder(), LogisticRegression()),
    "sampler": sampling_pipeline(RandomOverSampler(random_state=0), LogisticRegression()),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("member", PICKY)
def test_a_member_that_is_picky_about_labels_learns_what_it_does_in_scikit_learn(member, labels):
    data, y = (
        TOWNS if member in ("mean encoder", "weight of evidence") else X,
        np.array(LABELS[labels])[CODES],
    )
    members = [("picky", PICKY[member]), ("plain", clone(PICKY[member]))]
    ours = VotingClassifier(members).fit(data, y)
    # These take such numbers as they are, and so learn what they would on their own.
    as_alone = (member, labels) == ("mean encoder", "signs") or (member == "own scorer" and labels != "words")
    expected = (clone(PICKY[member]) if as_alone else theirs.VotingClassifier(members, voting="soft")).fit(
        data, y
    )
    assert_allclose(ours.predict_proba(data), expected.predict_proba(data), atol=1e-3)
    assert ours.score(data, y) > 0.75
    assert_array_equal(ours.estimators_[0].classes_, LABELS[labels])


def test_class_weight_keeps_its_meaning_in_a_member_that_gets_codes():
    def member(weights):
        return make_pipeline(SelectFromModel(Lasso(0.02)), LogisticRegression(class_weight=weights))

    ours = VotingClassifier([member({"yes": 9})]).fit(X, np.array(["no", "yes"])[CODES])
    assert_allclose(ours.predict_proba(X), member({1: 9}).fit(X, CODES).predict_proba(X), atol=1e-9)


def test_a_scorer_that_names_a_label_still_sees_the_labels():
    member = GridSearchCV(LogisticRegression(), SEARCH, scoring=make_scorer(f1_score, pos_label="no"))
    y = np.array(["no", "yes"])[CODES]
    assert VotingClassifier([member]).fit(X, y).estimators_[0].best_score_ == member.fit(X, y).best_score_


def test_a_member_that_fails_on_codes_too_gives_its_first_error():
    with pytest.raises(ValueError, match=r"'bad'.*'C' parameter"):
        VotingClassifier([("bad", LogisticRegression(C=-1))]).fit(X, np.array(["no", "yes"])[CODES])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rare", [0, 1, 3])
def test_a_search_over_xgboost_takes_a_class_of_one_row(rare):
    common = np.setdiff1d(range(4), rare)
    y = np.append(rare, common[np.arange(1, 300) % 3])
    search = GridSearchCV(XGBClassifier(n_estimators=3), {"max_depth": [1, 2]}, cv=3)
    coded, shifted = (VotingClassifier([search]).fit(X, y + shift) for shift in (0, 1))
    assert_array_equal(coded.predict_proba(X), shifted.predict_proba(X))


PARTLY = np.where(np.arange(300) % 3 == 0, CODES, -1)
SEMI = [("self", SelfTrainingClassifier(LogisticRegression())), ("spread", LabelSpreading("knn"))]


def test_unlabelled_rows_are_no_class():
    ours = VotingClassifier(SEMI).fit(X, PARTLY)
    assert ours.classes_.tolist() == [0, 1]
    expected = np.mean([clone(member).fit(X, PARTLY).predict_proba(X) for _, member in SEMI], axis=0)
    assert_allclose(ours.predict_proba(X), expected)


def test_unlabelled_rows_are_not_scored_in_selection():
    ours = VotingClassifierCV(SEMI, scoring="accuracy", cv=3).fit(X, PARTLY)
    assert ours.classes_.tolist() == [0, 1]
    # Two thirds of the rows would be wrong, if they counted.
    assert ours.best_score_ > 0.8
    assert roc_auc_score(CODES, ours.predict_proba(X)[:, 1]) > 0.9


def test_minus_one_and_one_are_two_classes_even_for_a_semi_supervised_member():
    assert VotingClassifier(SEMI).fit(X, 2 * CODES - 1).score(X, 2 * CODES - 1) > 0.9


def test_members_that_disagree_about_minus_one_warn():
    with pytest.warns(UserWarning, match="-1 marks unlabelled rows"):
        VotingClassifier([*SEMI, ("bayes", GaussianNB())]).fit(X, PARTLY)


@pytest.mark.filterwarnings("ignore")
def test_a_member_that_clone_damages_is_copied_whole():
    rows, gam = X[:, :1], LinearGAM(s(0))
    y = np.sin(rows[:, 0])
    for ensemble in (VotingRegressor([gam]), clone(VotingRegressor([gam])), VotingRegressorCV([gam], cv=2)):
        assert_allclose(ensemble.fit(rows, y).predict(rows), LinearGAM(s(0)).fit(rows, y).predict(rows))
    assert not hasattr(gam, "coef_")


def picking(*columns):
    return make_pipeline(make_column_transformer((StandardScaler(), list(columns))), LogisticRegression())


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("given", [FRAME.assign(id=7), FRAME.drop(columns="f"), FRAME.iloc[:, ::-1]])
def test_members_that_pick_columns_by_name_take_any_frame_that_has_those(given, converted):
    members = [("one", picking("a", "b")), ("two", picking("c", "a"))]
    expected = theirs.VotingClassifier(members, voting="soft").fit(FRAME, CODES)
    ours = (
        VotingClassifier.from_sklearn(expected) if converted else VotingClassifier(members).fit(FRAME, CODES)
    )
    assert_allclose(ours.predict_proba(given), expected.predict_proba(FRAME))
    with pytest.raises(ValueError, match=r"missing.*'a'"):
        ours.predict(FRAME.drop(columns="a"))


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Reads its input by position, and checks nothing."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (np.asarray(X).reshape(len(X), -1)[:, 0] > 0).astype(int)


def test_a_member_that_reads_by_position_never_gets_shifted_columns():
    ours = VotingClassifier([FirstColumn()]).fit(FRAME, CODES)
    assert_array_equal(ours.predict(FRAME.assign(id=7)[["id", *FRAME]]), X[:, 0] > 0)
    for wrong in (FRAME.iloc[:, ::-1], FRAME.drop(columns="a")):
        with pytest.raises(ValueError, match="feature names"):
            ours.predict(wrong)


def test_series_may_be_longer_than_at_fit():
    ours = VotingClassifier([FirstColumn()]).fit(X.reshape(300, 3, 2), CODES)
    assert_array_equal(ours.predict(np.tile(X, 2).reshape(300, 6, 2)), X[:, 0] > 0)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_trained_members_each_get_their_own_columns(library, native):
    models = [
        (LogisticRegression().fit(FRAME[["a", "b"]], CODES), ["a", "b"]),
        (GaussianNB().fit(FRAME[["b", "a"]], CODES), ["b", "a"]),
        (XGBClassifier(n_estimators=3).fit(FRAME[["e", "c", "d"]], CODES), ["e", "c", "d"]),
        (picking("f").fit(FRAME, CODES), list(FRAME)),
    ]
    if library == "polars":
        needs(models[2][0], xgboost="3.0")
    ours = VotingClassifier.from_fitted([model for model, _ in models], native=native)
    expected = np.mean([model.predict_proba(FRAME[columns]) for model, columns in models], axis=0)
    given = pytest.importorskip(library).DataFrame(
        {"id": np.arange(300), **FRAME.iloc[:, ::-1].to_dict("list")}
    )
    for each in (ours, deepcopy(ours)):
        assert_allclose(each.predict_proba(given), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"lacks the columns \['e'\]"):
        ours.predict(FRAME.drop(columns="e"))
    with pytest.raises(ValueError, match="must be a frame"):
        ours.predict(X)


def test_trained_members_without_names_must_agree_on_their_columns():
    with pytest.raises(ValueError, match="no names"):
        VotingClassifier.from_fitted([GaussianNB().fit(X[:, :2], CODES), GaussianNB().fit(X, CODES)])


def test_whole_weights_are_repeated_rows_for_a_member_that_takes_none():
    weights = np.random.default_rng(0).integers(4, size=300)
    ours = VotingClassifier([KNeighborsClassifier()]).fit(X, CODES, sample_weight=weights)
    expected = KNeighborsClassifier().fit(X.repeat(weights, axis=0), CODES.repeat(weights))
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))
    for refused in (weights / 2, weights * 10):
        with pytest.raises(TypeError, match=r"'kneighborsclassifier'.*sample weights"):
            ours.fit(X, CODES, sample_weight=refused)


def test_an_ensemble_can_be_bagged():
    vote = VotingClassifier([LogisticRegression(), KNeighborsClassifier()])
    assert theirs.BaggingClassifier(vote, 3, random_state=0).fit(X, CODES).score(X, CODES) > 0.9


def test_groups_reach_a_member_that_asks_for_them_split_with_the_rows():
    seen = []

    class Watched(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(np.array_equal(groups, X[:, 0]))
            return super().split(X, y, groups)

    groups = np.arange(300) % 10
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(LogisticRegression(), SEARCH, cv=Watched(2))
        ours = VotingClassifierCV([search, GaussianNB()], cv=GroupKFold(3))
        ours.fit(np.column_stack([groups, X]), CODES, groups=groups)
    assert len(seen) >= 3
    assert all(seen)


@pytest.mark.parametrize("name", ["XGBClassifier", "CatBoostClassifier", "LGBMClassifier"])
def test_a_booster_by_name_takes_category_columns(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = TOWNS[["town", "f"]].astype({"town": "category"})
    y = TOWNS["town"] == "y"
    ours = VotingClassifier([name]).set_params(**{f"{name.lower()}__n_estimators": 20})
    assert ours.fit(data, y).score(data, y) == 1


def test_category_columns_that_the_user_listed_stand():
    member = CatBoostClassifier(3, cat_features=["town", "n"], verbose=0, allow_writing_files=False)
    data = TOWNS.astype({"town": "category"}).assign(n=CODES)
    assert VotingClassifier([member]).fit(data, CODES).estimators_[0].get_cat_feature_indices() == [6, 7]


@pytest.mark.parametrize(
    ("ensemble", "argument", "remedy"),
    [
        (VotingClassifier, "estimators", "classifiers="),
        (VotingClassifier, "voting", "combination_rule='average' or 'majority'"),
        (VotingClassifierCV, "voting", "rules="),
        (VotingRegressor, "estimators", "regressors="),
        (VotingRegressorCV, "estimators", "regressors="),
    ],
)
def test_scikit_learns_parameters_get_their_remedy(ensemble, argument, remedy):
    with pytest.raises(TypeError, match=remedy):
        ensemble(**{argument: [("ridge", Ridge())]})
    with pytest.raises(ValueError, match=remedy):
        ensemble().set_params(**{argument: "soft"})
