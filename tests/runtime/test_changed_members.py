"""A member that changes after `fit` is never answered from a stale copy."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMClassifier
from native_checks import rows_in_own_code
from numpy.testing import assert_allclose
from plain_votes import mean_of
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import DMatrix, XGBClassifier

from fastvote import VotingClassifier

X, y = make_classification(300, 6, random_state=0)
X = abs(X)
# Enough rows to repay comparing any member with its import.
MANY = np.tile(X, (40, 1))
OTHER = (X[:, 0] > X[:, 1]).astype(int)

FOREST = RandomForestClassifier(4, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=4)
HIST = HistGradientBoostingClassifier(max_iter=4)
LGBM, XGB = LGBMClassifier(n_estimators=4, verbose=-1), XGBClassifier(n_estimators=4)
SCALED = make_pipeline(StandardScaler(), LogisticRegression())
MODELS = [
    LogisticRegression(),
    GaussianNB(),
    DecisionTreeClassifier(max_depth=3),
    FOREST,
    BOOSTED,
    HIST,
    LGBM,
    XGB,
    SCALED,
]


def load_another(model):
    model.load_model(clone(XGB).fit(X, OTHER).get_booster().save_raw())


def prune(model):
    model.tree_.children_left[1] = model.tree_.children_right[1] = -1


def move_thresholds(model):
    model._predictors[0][0].nodes["num_threshold"] += 0.5


def load_into_the_booster(model):
    model.get_booster().load_model(clone(XGB).fit(X, OTHER).get_booster().save_raw())


CHANGES = [
    (DecisionTreeClassifier(max_depth=4), prune),
    (FOREST, lambda model: model.estimators_[3].tree_.threshold.__iadd__(0.5)),
    (FOREST, lambda model: model.estimators_[3].tree_.value.__setitem__(..., 0.5)),
    (HIST, move_thresholds),
    (LGBM, lambda model: model.booster_.set_leaf_output(1, 0, 3.0)),
    (XGB, load_into_the_booster),
    (XGB, lambda model: model.get_booster().set_param("base_score", 0.9)),
    (BOOSTED, lambda model: model.init_.fit(X, np.arange(len(X)) % 9 == 0)),
    *((model, lambda model: model.fit(X, OTHER)) for model in MODELS),
    (GaussianNB(), lambda model: model.partial_fit(X, OTHER)),
    (MultinomialNB(), lambda model: model.partial_fit(X, OTHER)),
    (LogisticRegression(), lambda model: model.coef_.__imul__(2)),
    (
        LogisticRegression(),
        lambda model: setattr(model, "predict_proba", lambda X: np.full((len(X), 2), 0.5)),
    ),
    (FOREST, lambda model: model.set_params(warm_start=True, n_estimators=8).fit(X, OTHER)),
    (FOREST, lambda model: model.estimators_[2].fit(X, OTHER)),
    (FOREST, lambda model: model.estimators_.pop()),
    (BOOSTED, lambda model: model.set_params(learning_rate=0.5)),
    (BOOSTED, lambda model: model.estimators_[1, 0].fit(X, OTHER)),
    (HIST, lambda model: model.set_params(warm_start=True, max_iter=8).fit(X, y)),
    (LGBM, lambda model: setattr(model.booster_, "best_iteration", 2)),
    (XGB, lambda model: model.get_booster().update(DMatrix(X, OTHER), 4)),
    (XGB, lambda model: model.get_booster().set_attr(best_iteration="1")),
    (XGB, load_another),
    (SCALED, lambda model: model[0].fit(X * 3)),
    (SCALED, lambda model: model.set_params(logisticregression=GaussianNB().fit(X, OTHER))),
]


@pytest.mark.parametrize(("model", "change"), CHANGES)
def test_a_change_to_a_member_shows_at_once(model, change):
    member = clone(model).fit(X, y)
    ensemble = VotingClassifier.from_fitted([member])
    before = ensemble.predict_proba(MANY)
    assert ensemble.prediction_plan()[0].native
    assert rows_in_own_code(ensemble, member, "predict_proba", MANY) == 0
    change(member)
    assert abs(member.predict_proba(MANY) - before).max() > 1e-3
    for rows in (X[:1], MANY, X[:1]):
        assert_allclose(ensemble.predict_proba(rows), member.predict_proba(rows), atol=1e-6)


def test_weights_edited_in_place_show_at_once():
    ensemble = VotingClassifier(weights=np.ones(2)).fit(X, y)
    ensemble.predict_proba(X)
    ensemble.weights[1] = 0
    assert_allclose(ensemble.predict_proba(X), ensemble.estimators_[0].predict_proba(X), atol=1e-12)


def test_the_native_form_is_neither_pickled_nor_kept_past_the_ensemble():
    ensemble = VotingClassifier([FOREST]).fit(X, y)
    ensemble.predict(X)
    assert b"_fastvote_core" not in pickle.dumps(ensemble)
    assert pickle.loads(pickle.dumps(ensemble)).prediction_plan()[0].native
    member = weakref.ref(ensemble.estimators_[0])
    del ensemble
    gc.collect()
    assert member() is None


def test_the_plan_says_why_a_member_is_not_native():
    members = [("lr", SCALED), ("near", "NearestCentroid"), ("nb", GaussianNB())]
    ensemble = VotingClassifier(members, weights=[1, 1, 0]).fit(X, y)
    assert str(ensemble.prediction_plan()).splitlines() == [
        "lr: native",
        "  after StandardScaler: native",
        "near: own code, because NearestCentroid has no native form; it has unverified code, which gets all "
        "rows at once",
        "nb: skipped, because its weight is 0",
    ]
    assert ensemble.set_params(native=False).prediction_plan()[0].reason == "native=False"


def test_a_dict_of_weights_refilled_in_another_order_shows_at_once():
    weights = {"a": 1, "b": 0}
    ensemble = VotingClassifier([("a", GaussianNB()), ("b", FOREST)], weights=weights).fit(X, y)
    ensemble.predict_proba(X)
    weights.clear()
    weights.update(b=1, a=0)
    assert_allclose(ensemble.predict_proba(X), ensemble.estimators_[1].predict_proba(X), atol=1e-12)


def test_replacing_a_member_of_a_shallow_copy_leaves_the_original_alone():
    original = VotingClassifier([GaussianNB()]).fit(X, y)
    before, other = original.predict_proba(X), GaussianNB().fit(X, OTHER)
    twin = copy.copy(original)
    twin.estimators_[0] = other
    assert_allclose(twin.predict_proba(X), other.predict_proba(X))
    assert_allclose(original.predict_proba(X), before)


def test_editing_a_large_table_of_a_shared_step_ends_the_sharing():
    texts = [f"w{row} w{row + 1} label{label}" for row, label in enumerate(np.resize(y, 5000))]
    members = [make_pipeline(TfidfVectorizer(), MultinomialNB(alpha=alpha)) for alpha in (1, 2)]
    ensemble = VotingClassifier.from_fitted([member.fit(texts, np.resize(y, 5000)) for member in members])
    ensemble.predict_proba(texts)
    words = members[1][0].vocabulary_
    words["label0"], words["label1"] = words["label1"], words["label0"]
    assert_allclose(ensemble.predict_proba(texts), mean_of(members, texts), atol=1e-12)


def test_a_member_that_changes_while_another_is_imported_is_not_stale():
    bayes, forest = GaussianNB().fit(X, y), RandomForestClassifier(30, random_state=0).fit(X, y)
    for trial in range(25):
        ensemble = VotingClassifier.from_fitted([bayes, forest])
        update = threading.Timer(trial / 2500, bayes.partial_fit, [X, OTHER if trial % 2 else y])
        update.start()
        ensemble.predict_proba(X)
        update.join()
        assert_allclose(ensemble.predict_proba(X), mean_of([bayes, forest], X), atol=1e-9)


def test_an_ensemble_with_a_metadata_request_is_freed():
    with sklearn.config_context(enable_metadata_routing=True):
        ensemble = VotingClassifier().set_score_request(sample_weight=True).fit(X, y)
        ensemble.predict(X)
    left = weakref.ref(ensemble)
    del ensemble
    gc.collect()
    assert left() is None
