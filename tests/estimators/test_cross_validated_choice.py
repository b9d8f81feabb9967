"""The CV estimators, against scikit-learn's own cross-validation of the same members."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressorCV, select_weights

X, y = make_classification(240, 8, n_informative=5, n_classes=3, random_state=0)
GROUPS = np.arange(240) % 12
MEMBERS = [
    ("lr", LogisticRegression()),
    ("nb", GaussianNB()),
    ("tree", DecisionTreeClassifier(max_depth=4, random_state=0)),
]
REGRESSORS = [
    ("ridge", Ridge(30)),
    ("knn", KNeighborsRegressor()),
    ("tree", DecisionTreeRegressor(random_state=0)),
]


def split_scores(model, name):
    return pd.DataFrame(model.cv_results_).set_index("name").filter(like="split").loc[name].to_numpy()


@pytest.mark.parametrize(
    "cv", [4, GroupKFold(3), TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.4, random_state=0)], ids=str
)
@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc_ovr", "f1_macro"])
def test_each_split_scores_as_in_scikit_learn(cv, scoring):
    groups = GROUPS if isinstance(cv, GroupKFold) else None
    model = VotingClassifierCV(MEMBERS, cv=cv, scoring=scoring, n_rounds=3).fit(X, y, groups=groups)
    rivals = dict(MEMBERS) | {"average, equal": ensemble.VotingClassifier(MEMBERS, voting="soft")}
    if scoring in ("accuracy", "f1_macro"):
        rivals["majority, equal"] = ensemble.VotingClassifier(MEMBERS)
    for name, rival in rivals.items():
        expected = cross_val_score(rival, X, y, cv=cv, groups=groups, scoring=scoring or "neg_log_loss")
        np.testing.assert_allclose(split_scores(model, name), expected, rtol=1e-7, err_msg=name)


def test_the_winner_ranks_first_and_predicts_as_a_plain_ensemble():
    members = [("gone", "drop"), *MEMBERS, ("guess", DummyClassifier())]
    model = VotingClassifierCV(members).fit(X, y)
    table = pd.DataFrame(model.cv_results_)
    assert Counter(table["kind"]) == {"member": 4, "equal": 6, "selected": 6}
    assert table["rank_test_score"][model.best_index_] == 1
    assert model.best_score_ == table["pooled_score"][model.best_index_]
    temper = {"smoothing": model.smoothing_, "temperature": model.temperature_}
    plain = VotingClassifier(members, model.combination_rule_, weights=model.weights_, **temper).fit(X, y)
    assert type(model.best_estimator_) is VotingClassifier
    saved = pickle.dumps(model)
    assert b"fastvote._" not in saved
    for same in (model, model.best_estimator_, pickle.loads(saved)):
        np.testing.assert_array_equal(same.predict_proba(X), plain.predict_proba(X))


def test_members_are_fitted_once_a_split_and_only_the_kept_again():
    fits = Counter()

    def counting(name, base):
        def fit(self, X, y):
            fits[name] += 1
            return base.fit(self, X, y)

        return name, type(name, (base,), {"fit": fit})()

    easy = np.column_stack([X, y])
    model = VotingClassifierCV([counting("good", GaussianNB), counting("bad", DummyClassifier)]).fit(easy, y)
    assert fits == {"good": 6, "bad": 5}
    assert list(model.named_estimators_) == ["good"]


@pytest.mark.parametrize("targets", [1, 3])
def test_regression(targets):
    X, y = make_regression(150, 5, n_targets=targets, noise=30, random_state=0)
    model = VotingRegressorCV(REGRESSORS, rules="average").fit(X, y)
    outputs = [cross_val_predict(member, X, y) for _, member in REGRESSORS]
    np.testing.assert_array_equal(model.weights_, select_weights(outputs, y))
    expected = np.tensordot(model.weights_, [clone(m).fit(X, y).predict(X) for _, m in REGRESSORS], 1)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)
    table = pd.DataFrame(VotingRegressorCV(REGRESSORS).fit(X, y).cv_results_).set_index("name")
    error = metrics.mean_squared_error(y, np.median(outputs, axis=0))
    assert table["pooled_score"]["median, equal"] == pytest.approx(-error)


def test_sample_weights_reach_the_fits_and_the_scores():
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    model = VotingClassifierCV(MEMBERS[:1], cv=3).fit(X, y, sample_weight=weights)
    expected = []
    for train, test in StratifiedKFold(3).split(X, y):
        member = LogisticRegression().fit(X[train], y[train], weights[train])
        expected.append(
            -metrics.log_loss(y[test], member.predict_proba(X[test]), sample_weight=weights[test])
        )
    np.testing.assert_allclose(split_scores(model, "lr"), expected)
    np.testing.assert_allclose(model.estimators_[0].coef_, LogisticRegression().fit(X, y, weights).coef_)
    own = VotingClassifierCV(MEMBERS[:1], cv=3).fit(X, y, lr__sample_weight=weights)
    np.testing.assert_array_equal(own.transform(X), model.transform(X))


def test_groups_are_not_split_when_cv_is_a_number():
    model = VotingClassifierCV(MEMBERS, cv=3, scoring="accuracy").fit(X, y, groups=GROUPS)
    expected = cross_val_score(GaussianNB(), X, y, groups=GROUPS, cv=StratifiedGroupKFold(3))
    np.testing.assert_allclose(split_scores(model, "nb"), expected)


def test_metadata_routing_reaches_the_splitter_and_the_members_that_ask():
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        members = [("nb", GaussianNB().set_fit_request(sample_weight=True)), ("knn", KNeighborsClassifier())]
        model = VotingClassifierCV(members, cv=GroupKFold(3)).set_score_request(sample_weight=False)
        params, (train, test) = {"groups": GROUPS, "sample_weight": weights}, np.split(np.arange(240), [200])
        routed = cross_validate(model, X, y, cv=[(train, test)], params=params, return_estimator=True)
        direct = clone(model).fit(X[train], y[train], weights[train], groups=GROUPS[train])
    np.testing.assert_array_equal(split_scores(routed["estimator"][0], "nb"), split_scores(direct, "nb"))


@pytest.mark.parametrize("member", [LogisticRegression(), XGBClassifier(n_estimators=3, n_jobs=1)])
def test_a_fold_may_lack_a_class(member):
    order = np.argsort(y != 0, kind="stable")
    rows, labels = X[order], y[order]
    model = VotingClassifierCV([("m", member), MEMBERS[1]], cv=KFold(2)).fit(rows, labels)
    aligned = np.zeros((120, 3))
    aligned[:, 1:] = clone(member).fit(rows[120:], labels[120:] - 1).predict_proba(rows[:120])
    expected = -metrics.log_loss(labels[:120], aligned / aligned.sum(axis=1, keepdims=True))
    assert split_scores(model, "m")[0] == pytest.approx(expected)
    assert model.predict_proba(rows).shape == (240, 3)


def test_splits_too_small_to_score_still_choose_on_the_pooled_rows():
    rows, labels = X[:30], y[:30] == 1
    model = VotingClassifierCV(MEMBERS[1:2], cv=LeaveOneOut(), scoring="roc_auc").fit(rows, labels)
    held_out = cross_val_predict(GaussianNB(), rows, labels, cv=LeaveOneOut(), method="predict_proba")
    assert np.isnan(split_scores(model, "nb")).all()
    assert model.cv_results_["pooled_score"][0] == pytest.approx(
        metrics.roc_auc_score(labels, held_out[:, 1])
    )


def test_a_scorer_that_refuses_a_split_warns():
    folds = [(np.flatnonzero(GROUPS < 6), np.flatnonzero((GROUPS >= 6) & part)) for part in (y == 0, y > 0)]
    with pytest.warns(UserWarning, match="no score of its own"):
        model = VotingClassifierCV(MEMBERS, cv=folds, scoring="roc_auc_ovo", n_rounds=1).fit(X, y)
    assert 0.5 < model.best_score_ <= 1


def test_a_member_without_probabilities_changes_the_defaults():
    members = [*MEMBERS, ("ridge", RidgeClassifier())]
    model = VotingClassifierCV(members).fit(X, y)
    assert set(model.cv_results_["rule"]) == {"average", "majority", "median"}
    np.testing.assert_allclose(split_scores(model, "ridge"), cross_val_score(RidgeClassifier(), X, y))
    with pytest.raises(ValueError, match="'ridge' has no predict_proba"):
        VotingClassifierCV(members, rules=["average", "product"]).fit(X, y)


def test_a_majority_counts_each_members_own_labels():
    class Contrary(GaussianNB):
        def predict(self, X):
            return self.predict_proba(X).argmin(axis=1)

    model = VotingClassifierCV([Contrary()], scoring="accuracy").fit(X, y)
    np.testing.assert_allclose(split_scores(model, "majority, equal"), cross_val_score(Contrary(), X, y))


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "in a pipeline"])
def test_a_trained_member_is_refused_unless_vouched_for(wrap):
    trained = LogisticRegression().fit(X[:100], y[:100])
    model = VotingClassifierCV([("old", wrap(FrozenEstimator(trained))), MEMBERS[1]])
    with pytest.raises(ValueError, match=r"'old' is already trained.*trust_frozen"):
        model.fit(X[100:], y[100:])
    model.set_params(trust_frozen=True).fit(X[100:], y[100:])
    expected = -metrics.log_loss(y[100:], trained.predict_proba(X[100:]))
    assert model.cv_results_["pooled_score"][0] == pytest.approx(expected)


def test_a_fitted_member_that_is_not_frozen_forgets_what_it_knew():
    model = VotingClassifierCV([("knn", KNeighborsClassifier(1).fit(X, y))], scoring="accuracy").fit(X, y)
    np.testing.assert_allclose(split_scores(model, "knn"), cross_val_score(KNeighborsClassifier(1), X, y))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, index=GROUPS[::-1]).add_prefix("x"),
        pl.DataFrame,
        sparse.coo_matrix,
        np.ndarray.tolist,
    ],
    ids=["pandas", "polars", "coo", "list"],
)
def test_any_kind_of_table_and_label_gives_the_same_choice(convert):
    members, names = [MEMBERS[0], MEMBERS[2]], np.array(["ant", "bee", "élan"])
    expected = VotingClassifierCV(members, cv=3).fit(X, y)
    model = VotingClassifierCV(members, cv=3).fit(convert(X), pd.Series(names[y], index=GROUPS))
    np.testing.assert_allclose(model.weights_, expected.weights_, atol=1e-6)
    np.testing.assert_array_equal(model.predict(convert(X)), names[expected.predict(X)])


def test_texts_and_precomputed_kernels():
    texts = [" ".join(f"w{column}" for column in np.flatnonzero(row > 0)) for row in X]
    for rows, member in [
        (texts, make_pipeline(CountVectorizer(), MultinomialNB())),
        (X @ X.T, SVC(kernel="precomputed")),
    ]:
        model = VotingClassifierCV([("m", member)], scoring="accuracy").fit(rows, y)
        np.testing.assert_allclose(split_scores(model, "m"), cross_val_score(member, rows, y))


def test_a_seed_fixes_the_choice_whatever_the_jobs():
    members = [ensemble.ExtraTreesClassifier(3), DecisionTreeClassifier(max_features=2)]
    one, two = (VotingClassifierCV(members, cv=2, random_state=0, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    pd.testing.assert_frame_equal(
        pd.DataFrame(one.cv_results_), pd.DataFrame(two.cv_results_), check_exact=True
    )


def test_a_change_to_the_winner_takes_effect():
    model = VotingClassifierCV(MEMBERS, rules="average").fit(X, y)
    before = model.predict_proba(X)
    model.best_estimator_.set_params(combination_rule="majority")
    np.testing.assert_array_equal(model.predict_proba(X), model.best_estimator_.predict_proba(X))
    assert not np.allclose(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rules": ["avg"]}, "did you mean 'average'"),
        ({"rules": []}, "rules is empty"),
        ({"scoring": "roc_auc"}, "roc_auc_ovr"),
        ({"scoring": "acuracy"}, "did you mean 'accuracy'"),
        ({"n_rounds": -1}, "n_rounds"),
        ({"trust_frozen": "no"}, "trust_frozen"),
        ({"cv": []}, "no splits"),
        ({"cv": [(np.arange(240), [])]}, "holds out no rows"),
        ({"cv": GroupKFold()}, "groups"),
        ({"classifiers": [("broken", LogisticRegression(C=-1))]}, "'broken'"),
    ],
)
def test_a_failed_fit_names_the_cause_and_leaves_nothing(params, message):
    model = VotingClassifierCV(MEMBERS).set_params(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_several_labels_a_row_are_refused():
    with pytest.raises(ValueError, match="one label a row"):
        VotingClassifierCV(MEMBERS).fit(X, np.column_stack([y, y]))


@parametrize_with_checks(
    [
        VotingClassifierCV([LogisticRegression(tol=1e-10), DecisionTreeClassifier(random_state=0)], cv=2),
        VotingRegressorCV([Ridge(tol=1e-10), DecisionTreeRegressor(max_depth=1, random_state=0)], cv=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
