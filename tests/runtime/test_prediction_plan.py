"""`prediction_plan(X)` says what happened to those rows."""

import time
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from manual_pages import ROOT
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from fastvote import VotingClassifier, VotingRegressor
from fastvote._compile.fields import OLDEST

X = np.random.default_rng(0).normal(size=(2000, 4))
Y = X[:, 0] * X[:, 1] > 0


def slowly(X):
    time.sleep(0.2)
    return X


def test_the_shares_show_where_the_time_goes():
    members = [
        ("slow", make_pipeline(FunctionTransformer(slowly), StandardScaler(), LogisticRegression())),
        ("forest", RandomForestClassifier(30)),
    ]
    ours = VotingClassifier(members).fit(X, Y)
    slow, forest = plan = ours.prediction_plan(X)
    shares = [*(step.share for step in slow.step_plans), slow.share, forest.share]
    assert max(shares) == shares[0] and min(shares) > 0 and 0.5 < sum(shares) <= 1
    assert "after FunctionTransformer: own code, because" in repr(plan) and "% of the time]" in repr(plan)
    assert ours.prediction_plan()[1].share is None


def test_fallbacks_that_depend_on_the_input_are_shown():
    ours = VotingClassifier([LogisticRegression(solver="newton-cg")]).fit(X.astype("f4"), Y)
    assert ours.prediction_plan()[0].native and ours.prediction_plan(X)[0].native
    assert ours.prediction_plan(X.astype("f4"))[0].reason == "it computes in float32"

    ours = VotingClassifier([make_pipeline(StandardScaler(), LogisticRegression())]).fit(X, Y)
    (member,) = ours.prediction_plan(X.astype("f2"))
    assert member.native and member.step_plans[0].reason == "it computes in float16"


def test_rows_that_go_back_to_own_code_are_counted(recwarn):
    frame = pd.DataFrame({"plan": np.where(Y, "pro", "free")})
    encoder = OneHotEncoder(drop="first", handle_unknown="ignore")
    ours = VotingClassifier([LogisticRegression()], preprocessor=encoder).fit(frame, Y)
    frame.loc[[20, 700, 1500], "plan"] = "new"
    (member,) = ours.prediction_plan(frame)
    assert member.native and member.handed_back == member.step_plans[0].handed_back == 3
    assert "but for 3 rows in its own code" in str(member)


def test_steps_before_a_model_in_its_own_code_run_theirs():
    ours = VotingClassifier([make_pipeline(StandardScaler(), KNeighborsClassifier(metric="chebyshev"))]).fit(
        X, Y
    )
    for (member,) in (ours.prediction_plan(), ours.prediction_plan(X)):
        assert "chebyshev" in member.reason and member.step_plans[0].reason == "its model runs its own code"


def test_a_member_without_probabilities_is_said_to_count_as_one_hot():
    ours = VotingClassifier([LinearSVC(), LogisticRegression()]).fit(X, Y)
    assert [member.one_hot for member in ours.prediction_plan()] == [True, False]
    assert "counts as one-hot" in repr(ours.prediction_plan(X))
    assert not ours.set_params(combination_rule="majority").prediction_plan()[0].one_hot


@pytest.mark.parametrize(
    ("library", "member", "old"),
    [
        ("LightGBM", "LGBMRegressor", "3.3.5"),
        ("XGBoost", "XGBRegressor", "2.1.3"),
        ("CatBoost", "CatBoostRegressor", "1.1.1"),
    ],
)
def test_a_booster_of_an_old_library_says_which_version_runs_natively(library, member, old, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    ensemble = VotingRegressor([("old", member)]).set_params(old__n_estimators=3).fit(rows, rows[:, 0])
    assert deepcopy(ensemble).prediction_plan()[0].native
    monkeypatch.setattr(f"{library.lower()}.__version__", old)
    (plan,) = ensemble.prediction_plan()
    assert plan.reason == f"{library} {old} is too old: it runs natively from version {OLDEST[library]}"
    assert f"{library} {OLDEST[library]}" in (ROOT / "docs/install.md").read_text("utf-8")
