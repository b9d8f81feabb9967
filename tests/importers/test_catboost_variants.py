"""CatBoost models whose statistics or metadata are not those of a plain fit."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from native_checks import alone
from numpy.testing import assert_allclose

QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
RNG = np.random.default_rng(0)
A, B, NUMBERS = RNG.integers(20, size=400), RNG.integers(9, size=400), RNG.normal(size=400)
FRAME = pd.DataFrame({"a": A.astype(str), "b": B.astype(str), "x": NUMBERS})
VALUES = np.exp(A % 5 / 2 + B % 3 / 3) + NUMBERS
# An import is checked on the first row, which then shows nothing of the tables.
UNSEEN_FIRST = pd.concat([pd.DataFrame({"a": ["new"], "b": ["new"], "x": [0.0]}), FRAME], ignore_index=True)


def regressor(**settings):
    return CatBoostRegressor(iterations=30, cat_features=["a", "b"], **QUIET, **settings).fit(FRAME, VALUES)


def plan_once_it_agrees(model):
    ensemble = alone(model)
    ensemble.prediction_plan()
    assert_allclose(ensemble.predict(UNSEEN_FIRST), model.predict(UNSEEN_FIRST), rtol=0, atol=1e-9)
    return ensemble.prediction_plan(UNSEEN_FIRST)[0]


@pytest.mark.parametrize(
    "statistics",
    [
        ["Borders:TargetBorderType=Median", "Borders:TargetBorderType=Uniform"],
        ["Borders:TargetBorderType=Median:Prior=0.2", "Borders:TargetBorderType=Uniform:Prior=0.7"],
        ["Buckets:TargetBorderType=Median", "Buckets:TargetBorderType=Uniform"],
        ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=3"],
    ],
)
def test_statistics_that_cut_the_target_differently_are_not_mixed_up(statistics):
    assert "cut the target" in plan_once_it_agrees(regressor(simple_ctr=statistics)).reason


@pytest.mark.parametrize("trees", [30, 1])
def test_statistics_that_share_a_table_stay_native_also_beside_unused_tables(trees):
    model = regressor(simple_ctr=["Borders:Prior=0.3", "Borders:Prior=0.9", "Counter"])
    model.shrink(trees)
    plan = plan_once_it_agrees(model)
    assert plan.native and plan.handed_back == 0
