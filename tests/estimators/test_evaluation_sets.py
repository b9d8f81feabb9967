"""A booster stops on rows that are like those it is fitted on, and is refitted as it was in the splits."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from fastvote import VotingClassifierCV, VotingRegressor, VotingRegressorCV

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
ALL = 1000 + 50 * RNG.normal(size=(800, 3))
TARGET = (ALL[:, 0] - ALL[:, 1]) / 50 + RNG.normal(size=800)
# As many rows to stop on as to fit on, so that a split could take them for an argument by row.
X, Y, X_VAL, Y_VAL = ALL[:400], TARGET[:400], ALL[400:], TARGET[400:]
SILENT = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
STOPPING = {
    "LightGBM": (
        LGBMRegressor(early_stopping_round=3, verbose=-1, n_jobs=1),
        lambda rows: {"eval_set": [(rows, Y_VAL)]},
    ),
    "XGBoost": (
        XGBRegressor(early_stopping_rounds=3),
        lambda rows: {"eval_set": [(rows, Y_VAL)], "verbose": False},
    ),
    "CatBoost": (
        CatBoostRegressor(60, early_stopping_rounds=3, **SILENT),
        lambda rows: {"eval_set": (rows, Y_VAL)},
    ),
    "histograms": (
        ensemble.HistGradientBoostingRegressor(early_stopping=True),
        lambda rows: {"X_val": rows, "y_val": Y_VAL},
    ),
}


def by_hand(member, arguments, rows):
    scaler = StandardScaler().fit(X[rows])
    model = clone(member).fit(scaler.transform(X[rows]), Y[rows], **arguments(scaler.transform(X_VAL)))
    return make_pipeline(scaler, model)


@pytest.mark.parametrize("kind", [VotingRegressor, VotingRegressorCV])
@pytest.mark.parametrize("name", STOPPING)
def test_an_evaluation_set_goes_through_the_preprocessor(name, kind):
    member, arguments = STOPPING[name]
    ours = kind([("m", member)], preprocessor=StandardScaler())
    ours.fit(X, Y, **{f"m__{key}": value for key, value in arguments(X_VAL).items()})
    assert_allclose(ours.predict(X), by_hand(member, arguments, slice(None)).predict(X), atol=1e-5)
    if kind is VotingRegressorCV:
        assert_allclose(
            ours.oof_predictions_["m"][:80],
            by_hand(member, arguments, slice(80, None)).predict(X[:80]),
            atol=1e-5,
        )


def test_a_members_own_pipeline_leaves_the_evaluation_set_alone():
    member = Pipeline([("scale", StandardScaler()), ("model", STOPPING["LightGBM"][0])])
    ours = VotingRegressor([("m", member)]).fit(X, Y, m__model__eval_set=[(X_VAL, Y_VAL)])
    assert_allclose(ours.predict(X), clone(member).fit(X, Y, model__eval_set=[(X_VAL, Y_VAL)]).predict(X))


def test_a_pool_cannot_go_through_the_preprocessor():
    ours = VotingRegressor([("m", STOPPING["CatBoost"][0])], preprocessor=StandardScaler())
    with pytest.raises(ValueError, match=r"Pool.*\(X, y\)"):
        ours.fit(X, Y, m__eval_set=Pool(X_VAL, Y_VAL))


class MeanOfRows(RegressorMixin, BaseEstimator):
    def fit(self, X, y, X_val=None, holdout=None):
        self.mean_ = np.mean(holdout if X_val is None else X_val)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.mark.parametrize("name", ["X_val", "holdout"])
def test_a_converted_pipeline_still_transforms_the_input_that_it_named(name):
    with sklearn.config_context(enable_metadata_routing=True):
        vote = ensemble.VotingRegressor([("m", MeanOfRows().set_fit_request(**{name: True}))])
        theirs = make_pipeline(StandardScaler(), vote, transform_input=[name]).fit(X, Y, **{name: X_VAL})
        ours = VotingRegressor.from_sklearn(theirs).fit(X, Y, **{name: X_VAL})
    assert abs(theirs.predict(X)[0]) < 1
    assert_allclose(ours.predict(X), theirs.predict(X))


EXPOSURE = RNG.uniform(2, 6, 400)
COUNTS = RNG.poisson(np.exp(EXPOSURE + (X[:, 0] - 1000) / 100))


@pytest.mark.parametrize(
    ("member", "offset", "held_out"),
    [
        (
            LGBMRegressor(objective="poisson", early_stopping_round=3, verbose=-1, n_jobs=1),
            "init_score",
            lambda rows, y, own: {"eval_set": [(rows, y)], "eval_init_score": [own]},
        ),
        (
            XGBRegressor(objective="count:poisson", early_stopping_rounds=3),
            "base_margin",
            lambda rows, y, own: {"eval_set": [(rows, y)], "base_margin_eval_set": [own], "verbose": False},
        ),
        (
            CatBoostRegressor(60, loss_function="Poisson", early_stopping_rounds=3, **SILENT),
            "baseline",
            lambda rows, y, own: {"eval_set": Pool(rows, y, baseline=own)},
        ),
    ],
)
def test_the_held_out_rows_keep_their_offsets(member, offset, held_out):
    ours = VotingRegressorCV([("m", member)], cv=2).fit(X, COUNTS, **{f"m__{offset}": EXPOSURE})
    for train, test in KFold(2).split(X):
        stop_on = held_out(X[test], COUNTS[test], EXPOSURE[test])
        own = clone(member).fit(X[train], COUNTS[train], **{offset: EXPOSURE[train]}, **stop_on)
        assert_allclose(ours.oof_predictions_["m"][test], own.predict(X[test]), rtol=1e-5)


def test_catboost_is_refitted_with_the_settings_of_its_splits():
    frame = pd.DataFrame(RNG.integers(5, size=(300, 2)), columns=["a", "b"]).astype(str)
    y = np.array(["no", "yes"])[((frame["a"] < "2") ^ (frame["b"] < "3") ^ (RNG.random(300) < 0.2)) * 1]
    member = CatBoostClassifier(
        300, learning_rate=0.5, early_stopping_rounds=3, cat_features=("a", "b"), **SILENT
    )
    in_a_split = clone(member).fit(frame[:150], y[:150], eval_set=(frame[150:], y[150:])).get_all_params()
    refitted = VotingClassifierCV([member], cv=2).fit(frame, y).estimators_[0].get_all_params()
    assert refitted["iterations"] < 200
    for name in ("max_ctr_complexity", "leaf_estimation_iterations", "learning_rate"):
        assert refitted[name] == in_a_split[name]


@pytest.mark.parametrize(
    ("kind", "member", "y"),
    [
        (VotingRegressorCV, TransformedTargetRegressor(STOPPING["LightGBM"][0]), Y),
        (VotingClassifierCV, CalibratedClassifierCV(XGBClassifier(early_stopping_rounds=3)), Y > 0),
    ],
)
def test_a_booster_that_cannot_be_given_the_held_out_rows_says_what_to_do(kind, member, y):
    with pytest.raises(ValueError, match=rf"'m'.*inside a {type(member).__name__}.*Turn early stopping off"):
        kind([("m", member)]).fit(X, y)


def test_a_list_of_learning_rates_is_cut_to_the_rounds_of_the_refit():
    rates = np.linspace(0.5, 0.1, 100).tolist()
    ours = VotingRegressorCV([("m", STOPPING["LightGBM"][0])])
    ours.fit(X, Y, m__callbacks=[lightgbm.reset_parameter(learning_rate=rates)])
    rounds = ours.estimators_[0].n_estimators
    own = LGBMRegressor(n_estimators=rounds, verbose=-1)
    own.fit(X, Y, callbacks=[lightgbm.reset_parameter(learning_rate=rates[:rounds])])
    assert rounds < 100
    assert_allclose(ours.predict(X), own.predict(X))


def test_several_quantiles_are_refused_by_name():
    member = XGBRegressor(objective="reg:quantileerror", quantile_alpha=np.array([0.1, 0.9]), n_estimators=3)
    with pytest.raises(ValueError, match=r"'m' predicts 2 values a row, such as several quantiles"):
        VotingRegressorCV([("m", member)]).fit(X, Y)
