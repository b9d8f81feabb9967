"""Out-of-fold predictions, kept fold models and early stopping, against the loops that users write."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import NUMBERS, TEXTS, random_frame
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from step_checks import assert_all_native, counting

from fastvote import VotingClassifierCV, VotingRegressorCV, diagnose, select_weights

X, CODES = make_classification(300, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
WORDS, VALUES = np.array(["ant", "bee", "cat"])[CODES], np.sign(X[:, 0]) + X[:, 1:].sum(axis=1) / 2 + CODES
FOLDS = KFold(3, shuffle=True, random_state=0)
CLASSIFIERS = [("lr", LogisticRegression()), ("forest", RandomForestClassifier(8, random_state=0))]
REGRESSORS = [("ridge", Ridge()), ("forest", RandomForestRegressor(8, random_state=0))]
BOTH = [
    (VotingClassifierCV, CLASSIFIERS, WORDS, "predict_proba"),
    (VotingRegressorCV, REGRESSORS, VALUES, "predict"),
]


@pytest.mark.parametrize(("searching", "members", "y", "method"), BOTH)
def test_out_of_fold_predictions_are_in_the_order_of_the_rows(searching, members, y, method):
    model = searching([*members, ("off", "drop")], cv=FOLDS).fit(X, y)
    assert list(model.oof_predictions_) == [name for name, _ in members]
    for name, member in members:
        assert_allclose(
            model.oof_predictions_[name], cross_val_predict(member, X, y, cv=FOLDS, method=method)
        )
    assert_array_equal(select_weights(model.oof_predictions_, y), model.selection_path_.weights)
    assert_allclose(
        diagnose(model.oof_predictions_, y=y).members["score"], model.cv_results_["pooled_score"][:2]
    )


def test_rows_held_out_twice_get_the_mean_and_rows_never_held_out_are_skipped():
    repeated = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    splits = list(repeated.split(X))
    halves = [cross_val_predict(Ridge(), X, VALUES, cv=own) for own in (splits[:2], splits[2:])]
    assert_allclose(
        VotingRegressorCV(REGRESSORS, cv=repeated).fit(X, VALUES).oof_predictions_["ridge"],
        np.mean(halves, axis=0),
    )

    weights = np.linspace(1, 2, 300)
    model = VotingClassifierCV(CLASSIFIERS, cv=TimeSeriesSplit(2)).fit(X, WORDS, weights)
    assert np.isnan(model.oof_predictions_["lr"]).all(axis=1).tolist() == [True] * 100 + [False] * 200
    assert_array_equal(
        select_weights(model.oof_predictions_, WORDS, sample_weight=weights), model.selection_path_.weights
    )
    later = {name: own[100:] for name, own in model.oof_predictions_.items()}
    assert_array_equal(
        diagnose(model.oof_predictions_, y=WORDS).doubtful_rows(),
        100 + diagnose(later, y=WORDS[100:]).doubtful_rows(),
    )


@pytest.mark.parametrize(("searching", "members", "y", "method"), BOTH)
def test_without_a_refit_each_member_is_the_mean_of_its_fold_models(searching, members, y, method):
    with counting(type(members[0][1]), "fit") as counts:
        model = searching(members, cv=FOLDS, refit=False).fit(X, y)
    assert counts["calls"] == 3 and model.weights_.all()
    folds = [
        cross_validate(member, X, y, cv=FOLDS, return_estimator=True)["estimator"] for _, member in members
    ]
    expected = np.tensordot(
        model.weights_, [np.mean([getattr(each, method)(X) for each in own], axis=0) for own in folds], 1
    )
    if method == "predict_proba":
        expected = (expected + model.smoothing_) ** (1 / model.temperature_)
        expected /= expected.sum(axis=1, keepdims=True)
        assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_all_native(each, X)
        assert not any(member.shared for member in each.prediction_plan())
        assert_allclose(getattr(each, method)(X), expected, atol=1e-9)
    assert len(model.named_estimators_.forest.estimators_) == 3


def test_fold_models_keep_their_own_preprocessors_and_take_records():
    frame = random_frame(np.random.default_rng(0), 300, gaps=False)
    first = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), TEXTS)
    )
    model = VotingRegressorCV(REGRESSORS[:1], preprocessor=first, cv=FOLDS, refit=False).fit(frame, VALUES)
    folds = cross_validate(make_pipeline(first, Ridge()), frame, VALUES, cv=FOLDS, return_estimator=True)[
        "estimator"
    ]
    records = frame[NUMBERS + TEXTS].to_dict("records")
    assert_all_native(model, records)
    for rows in (frame, frame[TEXTS + NUMBERS], records):
        assert_allclose(model.predict(rows), np.mean([each.predict(frame) for each in folds], axis=0))


def test_fold_models_may_lack_a_class_or_only_vote():
    order = np.argsort(CODES != 0, kind="stable")
    model = VotingClassifierCV([GaussianNB(), SVC()], cv=KFold(2), rules=["majority"], refit=False).fit(
        X[order], WORDS[order]
    )
    assert model.predict_proba(X).shape == (300, 3) and set(model.predict(X)) <= set(WORDS)
    with pytest.raises(ValueError, match="precomputed kernel"):
        VotingClassifierCV([SVC(kernel="precomputed")], refit=False).fit(X @ X.T, WORDS)


QUIET = {"verbose": 0, "allow_writing_files": False, "random_seed": 0, "thread_count": 1}
STOPPING = {
    "LightGBM": lambda: lightgbm.LGBMClassifier(
        n_estimators=300, early_stopping_rounds=3, verbose=-1, n_jobs=1
    ),
    "XGBoost": lambda: xgboost.XGBClassifier(n_estimators=300, early_stopping_rounds=3),
    "XGBoost's callback": lambda: xgboost.XGBClassifier(
        n_estimators=300, callbacks=[xgboost.callback.EarlyStopping(rounds=3)]
    ),
    "CatBoost": lambda: CatBoostClassifier(300, 0.3, depth=3, early_stopping_rounds=3, **QUIET),
}


def rounds_of(booster):
    if isinstance(booster, lightgbm.LGBMModel):
        return booster.best_iteration_ or booster.booster_.current_iteration()
    if isinstance(booster, xgboost.XGBModel):
        return getattr(booster, "best_iteration", booster.get_booster().num_boosted_rounds() - 1) + 1
    return booster.tree_count_


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@pytest.mark.parametrize("where", ["alone", "after steps", "after a preprocessor"])
@pytest.mark.parametrize("name", STOPPING)
def test_a_booster_stops_on_the_held_out_fold_and_is_refitted_for_the_mean_rounds(name, where, capsys):
    member = make_pipeline(StandardScaler(), STOPPING[name]()) if where == "after steps" else STOPPING[name]()
    first = StandardScaler() if where == "after a preprocessor" else None
    model = VotingClassifierCV([("booster", member)], preprocessor=first, cv=FOLDS).fit(X, WORDS)
    assert not capsys.readouterr().out
    expected, rounds = np.empty((300, 3)), []
    for train, test in FOLDS.split(X):
        scaled = X if where == "alone" else StandardScaler().fit(X[train]).transform(X)
        booster = STOPPING[name]().fit(scaled[train], CODES[train], eval_set=[(scaled[test], CODES[test])])
        expected[test] = booster.predict_proba(scaled[test])
        rounds.append(rounds_of(booster))
    assert_allclose(model.oof_predictions_["booster"], expected, atol=1e-6)
    refitted = model.estimators_[0][-1] if where == "after steps" else model.estimators_[0]
    assert rounds_of(getattr(refitted, "estimator_", refitted)) == round(np.mean(rounds)) < 100
    assert "fit" not in vars(refitted)


@pytest.mark.parametrize("name", STOPPING)
def test_weights_reach_the_held_out_rows_and_fold_models_keep_their_stops(name):
    weights = np.where(CODES == 0, 20.0, 0.5)
    model = VotingClassifierCV([("booster", STOPPING[name]())], cv=FOLDS, refit=False).fit(X, CODES, weights)
    (train, test), kept = next(FOLDS.split(X)), model.estimators_[0].estimators_[0]
    history = kept.evals_result() if "XGB" in name else kept.evals_result_
    last = list(list(history.values())[-1].values())[-1][rounds_of(kept) - 1]
    losses = -np.log(kept.predict_proba(X[test])[np.arange(100), CODES[test]])
    assert last == pytest.approx(np.average(losses, weights=weights[test]), rel=1e-4) and len(train) == 200


def test_stopping_by_fit_arguments_and_in_regression():
    booster = lightgbm.LGBMRegressor(num_iterations=400, verbose=-1, n_jobs=1)
    model = VotingRegressorCV([("booster", booster)], cv=FOLDS).fit(
        X, VALUES, booster__callbacks=[lightgbm.early_stopping(3, verbose=False)]
    )
    assert 3 < rounds_of(model.estimators_[0]) < 200
    model = VotingRegressorCV([("booster", CatBoostRegressor(depth=2, **QUIET))], cv=FOLDS, refit=False)
    rates = [
        each.learning_rate_
        for each in model.fit(X, VALUES, booster__early_stopping_rounds=3).estimators_[0].estimators_
    ]
    refitted = model.set_params(refit=True).fit(X, VALUES, booster__early_stopping_rounds=3).estimators_[0]
    assert refitted.tree_count_ < 900 and refitted.learning_rate_ == pytest.approx(np.mean(rates))


def test_an_evaluation_set_that_is_given_is_used():
    given = [(X[:60], CODES[:60])]
    model = VotingClassifierCV([("booster", STOPPING["XGBoost"]())], cv=FOLDS)
    refitted = model.fit(X[60:], CODES[60:], booster__eval_set=given, booster__verbose=False).estimators_[0]
    assert (
        refitted.best_iteration
        == clone(STOPPING["XGBoost"]()).fit(X[60:], CODES[60:], eval_set=given, verbose=False).best_iteration
    )
