"""Calibration, stacking and one-vs-rest read what a model's `decision_function` gives."""

import pytest
from lightgbm import LGBMClassifier
from native_checks import alone
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from versions import needs

X, Y = make_classification(500, 6, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
SMALL = {"n_estimators": 6, "random_state": 0}
QUIET = {**SMALL, "verbose": -1, "n_jobs": 1}
FOREST = {**QUIET, "boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}
MODELS = {
    "lightgbm forest": LGBMClassifier(**FOREST),
    "lightgbm steep forest": LGBMClassifier(**FOREST, sigmoid=2.5),
    "lightgbm dart": LGBMClassifier(**QUIET, boosting_type="dart"),
    "boosting": GradientBoostingClassifier(**SMALL),
    "histograms": HistGradientBoostingClassifier(max_iter=4),
    "adaboost": AdaBoostClassifier(**SMALL),
    "adaboost of others": AdaBoostClassifier(GaussianNB(), **SMALL),
    "linear discriminant": LinearDiscriminantAnalysis(),
    "quadratic discriminant": QuadraticDiscriminantAnalysis(),
    "svm": SVC(),
    "svm by pair": SVC(decision_function_shape="ovo"),
    "one-vs-rest": OneVsRestClassifier(RidgeClassifier()),
    "stack": StackingClassifier([("bayes", GaussianNB())], LogisticRegression(), cv=2),
}


def stack(model):
    method = "decision_function" if hasattr(model, "decision_function") else "auto"
    return StackingClassifier([("model", model)], LogisticRegression(), cv=2, stack_method=method)


def calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


def assert_same(member, *, native):
    rows = X[200:]
    votes, chances = alone(member, "majority"), alone(member)
    for ensemble in (votes, chances):
        ensemble.prediction_plan()
        (plan,) = ensemble.prediction_plan(rows)
        assert not native or (plan.native and plan.handed_back <= 10), plan
    assert_array_equal(votes.predict(rows), member.predict(rows))
    if hasattr(member, "predict_proba"):
        assert_allclose(chances.predict_proba(rows), member.predict_proba(rows), rtol=0, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("around", [calibrated, stack, OneVsRestClassifier])
@pytest.mark.parametrize("name", MODELS)
def test_what_reads_scores_gets_the_models_own(name, around, classes):
    member = around(MODELS[name]).fit(X[:200], Y[:200] % classes)
    # Few distinct scores tie with each other, and those rows are handed back.
    ties = around is OneVsRestClassifier and name.startswith("adaboost")
    assert_same(member, native=not ties)


@pytest.mark.parametrize("objective", ["multiclass", "multiclassova"])
def test_a_score_for_each_of_two_classes_is_not_read_as_their_gap(objective):
    model = LGBMClassifier(**QUIET, objective=objective, num_class=2)
    needs(model, lightgbm="4.7")
    assert_same(stack(model).fit(X[:200], Y[:200] % 2), native=False)
