"""`param_grid`: each member keeps the setting that a search of its own would choose."""

import gc
import pickle
import weakref
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import three_classes
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error
from sklearn.model_selection import GroupKFold, ParameterGrid, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from step_checks import counting

from fastvote import VotingClassifierCV, VotingRegressorCV, combine_proba, plotting
from fastvote._select import folds

X, Y = three_classes(240)
pytestmark = pytest.mark.filterwarnings("ignore:.C. was deprecated:FutureWarning")
MEMBERS = {"lr": LogisticRegression(), "tree": DecisionTreeClassifier(random_state=0), "nb": GaussianNB()}
GRID = {"lr__C": [1e-4, 1, 0.01], "tree__max_depth": [1, 3], "tree__min_samples_leaf": [1, 20]}


def tuned(grid=GRID, members=MEMBERS, **params):
    return VotingClassifierCV(list(members.items()), param_grid=grid, **params)


def settings(ours):
    table = pd.DataFrame(ours.cv_results_)
    return table[table["kind"] == "setting"]


def with_params(members, params):
    (name,) = {key.partition("__")[0] for key in params} or {"ridge"}
    return clone(members[name]).set_params(**{key.partition("__")[2]: own for key, own in params.items()})


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("preprocessor", [None, StandardScaler()])
def test_each_setting_is_scored_as_by_hand_and_the_best_are_blended(preprocessor, refit):
    groups, weights = np.arange(240) % 7, np.arange(240) % 3 + 0.5
    options = {"cv": GroupKFold(3), "preprocessor": preprocessor, "refit": refit}
    ours = tuned(**options).fit(X, Y, weights, groups=groups)
    assert len(settings(ours)) == 3 + 4
    best = {}
    for params, score in zip(settings(ours)["params"], settings(ours)["pooled_score"]):
        model = make_pipeline(preprocessor, with_params(MEMBERS, params))
        routed = {f"{model.steps[-1][0]}__sample_weight": weights}
        held_out = cross_val_predict(
            model, X, Y, groups=groups, cv=GroupKFold(3), method="predict_proba", params=routed
        )
        assert score == pytest.approx(-log_loss(Y, held_out, sample_weight=weights))
        name = next(iter(params)).partition("__")[0]
        best[name] = max(best.get(name, (-np.inf,)), (score, params), key=lambda each: each[0])
    assert ours.best_params_ == best["lr"][1] | best["tree"][1] and ours.best_params_["lr__C"] == 1
    assert sorted(settings(ours)["verdict"]) == ["best setting"] * 2 + ["passed over"] * 5
    plain = clone(ours).set_params(param_grid=None, **ours.best_params_).fit(X, Y, weights, groups=groups)
    assert_array_equal(ours.weights_, plain.weights_)
    assert_array_equal(ours.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict_proba(X), plain.predict_proba(X))
    assert MEMBERS["tree"].max_depth is None and plain.best_params_ == {}
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1


def test_the_cost_is_the_sum_of_the_grids_and_the_preprocessor_is_fitted_once_a_split(capsys):
    with (
        counting(StandardScaler, "fit") as scaler,
        counting(LogisticRegression, "fit") as linear,
        counting(DecisionTreeClassifier, "fit") as trees,
    ):
        tuned(preprocessor=StandardScaler(), cv=3, refit=False, verbose=True).fit(X, Y)
    assert (scaler["calls"], linear["calls"], trees["calls"]) == (3, 9, 12)
    assert "24/24" in capsys.readouterr().err


def test_only_the_outputs_of_the_best_setting_and_of_the_one_in_hand_are_alive():
    own, made, alive = folds.ask, [], []

    def ask(*arguments, **options):
        gc.collect()
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref(answer := own(*arguments, **options)))
        return answer

    with mock.patch.object(folds, "ask", ask):
        tuned({"lr__C": np.logspace(-3, 1, 6)}, {"lr": MEMBERS["lr"]}, cv=2).fit(X, Y)
    assert len(alive) == 12 and max(alive) <= 3


def test_regression_and_members_without_probabilities_are_tuned_by_their_own_score():
    y, members = X[:, 0] * X[:, 1], {"ridge": Ridge(), "tree": DecisionTreeRegressor(random_state=0)}
    grid = [{"tree__max_depth": [1, 6]}, {"tree__min_samples_leaf": [9], "ridge__alpha": [1, 1e4]}]
    ours = VotingRegressorCV(list(members.items()), param_grid=grid).fit(X, y)
    expected = [
        -mean_squared_error(y, cross_val_predict(with_params(members, own), X, y))
        for own in settings(ours)["params"]
    ]
    assert len(expected) == 6
    assert_allclose(settings(ours)["pooled_score"], expected)
    members = {"svm": SVC(), "nb": GaussianNB()}
    ours = tuned({"nb__var_smoothing": [1e-9, 100]}, members).fit(X, Y)
    expected = [
        accuracy_score(Y, cross_val_predict(with_params(members, own), X, Y))
        for own in settings(ours)["params"]
    ]
    assert_allclose(settings(ours)["pooled_score"], expected)


def test_the_order_of_a_grid_does_not_matter_and_no_setting_is_fitted_twice():
    members = {"sgd": SGDClassifier(random_state=0), "nb": GaussianNB()}
    with pytest.warns(FitFailedWarning):
        one, other = (
            tuned({"sgd__loss": each}, members).fit(X, Y)
            for each in (["hinge", "bad", "log_loss"], ["log_loss", "hinge"])
        )
    assert one.best_score_ == other.best_score_ < 0
    ours = tuned([{}, {"tree__max_depth": [1]}, {"tree__max_depth": [1]}]).fit(X, Y)
    assert settings(ours)["params"].tolist() == [{}, {"tree__max_depth": 1}]


def test_a_booster_stops_early_under_each_setting_whatever_the_jobs():
    booster = LGBMClassifier(n_estimators=300, early_stopping_round=3, verbose=-1, n_jobs=1)
    grid = {"gbm__learning_rate": [1.0, 0.2], "gbm__num_leaves": [4]}
    one, two = (tuned(grid, {"gbm": booster}, cv=2, n_jobs=n, random_state=0).fit(X, Y) for n in (1, 2))
    assert_array_equal(one.cv_results_["pooled_score"], two.cv_results_["pooled_score"])
    (refitted,) = one.estimators_
    assert refitted.n_estimators < 300 and refitted.learning_rate == one.best_params_["gbm__learning_rate"]
    plotting.plot_scores(one)


def test_a_setting_that_fails_is_named_and_passed_over_unless_all_do():
    members = {"knn": KNeighborsClassifier(), "nb": GaussianNB()}
    with pytest.warns(FitFailedWarning) as caught:
        ours = tuned({"knn__n_neighbors": [-1, 5, 5000]}, members).fit(X, Y)
    assert [str(each.message).split()[2] for each in caught] == [
        "knn__n_neighbors=-1",
        "knn__n_neighbors=5000",
    ]
    assert ours.best_params_ == {"knn__n_neighbors": 5}
    assert settings(ours)["verdict"].tolist() == ["failed", "best setting", "failed"]
    with (
        pytest.warns(FitFailedWarning),
        pytest.raises(ValueError, match=r"(?s)knn.*n_neighbors.*All 2 settings"),
    ):
        ours.set_params(param_grid={"knn__n_neighbors": [-1, -2]}).fit(X, Y)
    assert ours.best_params_ == {"knn__n_neighbors": 5}


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"rf__max_depth": [1]}, r"'rf__max_depth'.*no member.*\['lr', 'tree', 'nb', 'old'\]"),
        ({"C": [1]}, r"'C'.*no member"),
        ({"preprocessor__with_mean": [True]}, "is not tuned"),
        ({"lr": [1]}, "lr__parameter"),
        ({"lr__c": [1]}, r"'lr'.*Invalid parameter 'c'"),
        ({"lr__C": []}, "non-empty"),
        ({"old__C": [1]}, "already trained"),
    ],
)
def test_a_faulty_grid_is_refused_before_any_fit(grid, message):
    members = MEMBERS | {"old": FrozenEstimator(LogisticRegression().fit(X, Y))}
    with counting(GaussianNB, "fit") as fits, pytest.raises(ValueError, match=message):
        tuned(grid, members, trust_frozen=True).fit(X, Y)
    assert fits["calls"] == 0


def test_the_grid_of_a_dropped_member_is_left_out():
    ours = tuned().set_params(tree="drop").fit(X, Y)
    assert settings(ours)["params"].tolist() == list(ParameterGrid({"lr__C": GRID["lr__C"]}))


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
def test_the_combined_output_is_the_winners(cv):
    ours = tuned(None, cv=cv).fit(X, Y)
    rows = ~np.isnan(ours.oof_predictions_["lr"][:, 0])
    blend = combine_proba([own[rows] for own in ours.oof_predictions_.values()], weights=ours.weights_)
    blend = (blend + ours.smoothing_) ** (1 / ours.temperature_)
    assert_allclose(ours.oof_combined_[rows], blend / blend.sum(axis=1, keepdims=True))
    assert np.isnan(ours.oof_combined_[~rows]).all()
    assert -log_loss(Y[rows], ours.oof_combined_[rows]) == pytest.approx(ours.best_score_)
    values = VotingRegressorCV(["Ridge", "DecisionTreeRegressor"]).fit(X, X[:, 0] ** 2)
    assert -mean_squared_error(X[:, 0] ** 2, values.oof_combined_) == pytest.approx(values.best_score_)
