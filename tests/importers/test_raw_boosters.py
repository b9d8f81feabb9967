"""LightGBM's and XGBoost's own boosters as members, beside their own predictions."""

import pickle
from copy import deepcopy

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from native_checks import assert_agrees
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from fastvote import EncodedLabels, TrainedBooster, VotingClassifier, VotingRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
VALUES = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=600)
TWO, THREE = (VALUES > 0).astype(int), np.digitize(VALUES, [-0.7, 0.7])
X[rng.random(X.shape) < 0.03] = np.nan


def targets(objective):
    if "multi" in objective:
        return THREE, {"num_class": 3}
    return (VALUES if objective in ("regression", "reg:squarederror") else TWO), {}


def lightgbm(objective, data=X):
    """Stopped early, with the later rounds still in it."""
    y, more = targets(objective)
    booster = lgb.train(
        {"objective": objective, "verbose": -1, "learning_rate": 0.5, **more},
        lgb.Dataset(data[:400], y[:400]),
        valid_sets=lgb.Dataset(data[400:], y[400:]),
        callbacks=[lgb.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert 0 < booster.best_iteration < booster.current_iteration()
    return booster, booster.predict(data, num_iteration=booster.best_iteration)


def folds(objective):
    y, more = targets(objective)
    found = lgb.cv(
        {"objective": objective, "verbose": -1, "learning_rate": 0.5, **more},
        lgb.Dataset(X, y),
        nfold=3,
        stratified=False,
        callbacks=[lgb.early_stopping(5, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    return found, np.mean(found.predict(X, num_iteration=found.best_iteration), axis=0)


def xgboost(objective, data=X):
    y, more = targets(objective)
    booster = xgb.train(
        {"objective": objective, **more},
        xgb.DMatrix(data[:400], y[:400]),
        100,
        evals=[(xgb.DMatrix(data[400:], y[400:]), "unseen")],
        early_stopping_rounds=5,
        verbose_eval=False,
    )
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    return booster, booster.predict(xgb.DMatrix(data), iteration_range=(0, booster.best_iteration + 1))


def as_classes(outputs):
    outputs = np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
    return outputs / outputs.sum(axis=1, keepdims=True)


CLASSIFIERS = [
    *((lightgbm, each) for each in ("binary", "cross_entropy", "multiclass", "multiclassova")),
    *((folds, each) for each in ("binary", "multiclass")),
    *((xgboost, each) for each in ("binary:logistic", "reg:logistic", "multi:softprob")),
]


@pytest.mark.parametrize(("train", "objective"), CLASSIFIERS)
def test_a_classifier_predicts_at_the_best_iteration(train, objective):
    booster, outputs = train(objective)
    ours, expected = VotingClassifier.from_fitted([booster]), as_classes(outputs)
    assert_array_equal(ours.classes_, range(expected.shape[1]))
    for each in (
        ours,
        pickle.loads(pickle.dumps(ours)),
        deepcopy(ours),
        clone(ours).fit(X, targets(objective)[0]),
    ):
        assert_allclose(each.predict_proba(X), expected, atol=1e-6)
    assert_agrees(TrainedBooster.around(booster, "classifier"), X, tolerance=1e-6)


@pytest.mark.parametrize(
    ("train", "objective"),
    [(lightgbm, "regression"), (lightgbm, "binary"), (folds, "regression"), (xgboost, "reg:squarederror")],
)
def test_a_regressor_predicts_at_the_best_iteration(train, objective):
    booster, expected = train(objective)
    assert_allclose(VotingRegressor.from_fitted([booster]).predict(X), expected, atol=1e-6)
    assert_agrees(TrainedBooster.around(booster, "regressor"), X, tolerance=1e-6)


def test_boosters_from_model_files_vote_beside_other_models(tmp_path):
    (light, one), (extreme, two) = lightgbm("binary"), xgboost("binary:logistic")
    light.save_model(tmp_path / "model.txt")
    extreme.save_model(tmp_path / "model.json")
    rows = np.nan_to_num(X)
    linear = LogisticRegression().fit(rows, TWO)
    loaded = [lgb.Booster(model_file=tmp_path / "model.txt"), xgb.Booster(model_file=tmp_path / "model.json")]
    ours = VotingClassifier.from_fitted([*loaded, linear])
    whole = ~np.isnan(X).any(axis=1)
    expected = (one + two + linear.predict_proba(rows)[:, 1]) / 3
    assert_allclose(ours.predict_proba(X[whole])[:, 1], expected[whole], atol=1e-6)
    assert all(step.native for step in ours.prediction_plan())


@pytest.mark.parametrize(("train", "objective"), [(lightgbm, "binary"), (xgboost, "multi:softprob")])
@pytest.mark.parametrize("rule", ["average", "majority"])
def test_labels_are_given_through_encoded_labels(train, objective, rule):
    booster, outputs = train(objective)
    labels = np.array(["low", "high", "odd"])[: as_classes(outputs).shape[1]]
    ours = VotingClassifier.from_fitted([EncodedLabels.around(booster, labels)], rule)
    assert_array_equal(ours.predict(X), labels[as_classes(outputs).argmax(axis=1)])
    assert ours.prediction_plan()[0].native


def test_a_fraction_is_never_read_as_a_code():
    model = lgb.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, TWO)
    with pytest.raises(ValueError, match="no code of 2 classes"):
        EncodedLabels.around(model, ["no", "yes"]).predict(X)


@pytest.mark.parametrize(("train", "objective"), [(lightgbm, "binary"), (xgboost, "binary:logistic")])
def test_named_columns_are_checked(train, objective):
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
    booster, outputs = train(objective, frame)
    ours = VotingClassifier.from_fitted([booster])
    assert_allclose(ours.predict_proba(frame)[:, 1], outputs, atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        ours.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("train", "objective"),
    [(lightgbm, "regression"), (xgboost, "multi:softmax"), (xgboost, "binary:logitraw")],
)
def test_an_objective_without_probabilities_is_refused_by_name(train, objective):
    with pytest.raises(ValueError, match=f"'{objective}' gives no probabilities") as caught:
        VotingClassifier.from_fitted({"raw": train(objective)[0]})
    assert "'raw'" in "".join([str(caught.value), *getattr(caught.value, "__notes__", [])])


def test_a_booster_of_classes_is_no_regressor_and_none_can_be_fitted():
    booster = lightgbm("multiclass")[0]
    with pytest.raises(ValueError, match="'multiclass' is for classes"):
        VotingRegressor.from_fitted([booster])
    with pytest.raises(ValueError, match="pass it to from_fitted"):
        VotingClassifier([booster]).fit(X, THREE)


def test_a_booster_that_is_trained_further_is_noticed():
    data = xgb.DMatrix(X, VALUES)
    booster = xgb.train({}, data, 2)
    ours, rows = VotingRegressor.from_fitted([booster]), np.tile(X, (50, 1))
    before = ours.predict(rows)
    booster.update(data, 2)
    assert not np.allclose(ours.predict(rows), before)
    assert_allclose(ours.predict(rows), booster.inplace_predict(rows), atol=1e-6)
