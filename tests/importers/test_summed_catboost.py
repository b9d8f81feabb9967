"""CatBoost's `sum_models` gives models that have no parameters of training."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, sum_models, to_classifier, to_regressor
from native_checks import alone
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

from fastvote import VotingClassifier, VotingRegressor

X, Y = make_classification(200, 6, n_informative=4, n_classes=3, random_state=0)
QUIET = {"iterations": 5, "verbose": False, "allow_writing_files": False, "thread_count": 1}


def summed(y, **settings):
    models = [CatBoostClassifier(random_seed=seed, **QUIET, **settings).fit(X, y) for seed in range(2)]
    return to_classifier(sum_models(models, [0.3, 0.7]))


@pytest.mark.parametrize("y", [Y % 2, Y, np.array(["no", "yes"])[Y % 2]], ids=["two", "three", "text"])
def test_a_sum_of_classifiers_is_a_native_member(y):
    model = summed(y)
    for ensemble in (VotingClassifier.from_fitted([model]), alone(model), alone(model, "majority")):
        ensemble.prediction_plan()
        (plan,) = ensemble.prediction_plan(X)
        assert plan.native and plan.handed_back == 0
        assert_array_equal(ensemble.predict(X), model.predict(X).ravel())
    assert_allclose(alone(model).predict_proba(X), model.predict_proba(X), rtol=0, atol=1e-9)


def test_a_sum_of_multilabel_classifiers_keeps_its_labels():
    model = summed(np.column_stack([Y == 0, Y > 1, Y < 2]).astype(int), loss_function="MultiLogloss")
    assert_array_equal(VotingClassifier.from_fitted([model]).predict(X), model.predict(X))


def test_a_sum_that_catboost_cannot_write_out_runs_its_own_code():
    rows = np.column_stack([(X[:, 0] * 4).astype(int), Y]).astype(str)
    parts = [
        CatBoostRegressor(cat_features=[0, 1], **QUIET).fit(rows[part], X[part, 0])
        for part in (slice(100), slice(None))
    ]
    model = to_regressor(sum_models(parts, ctr_merge_policy="KeepAllTables"))
    ensemble = VotingRegressor.from_fitted([model])
    assert not ensemble.prediction_plan()[0].native
    assert_allclose(ensemble.predict(rows), model.predict(rows))
