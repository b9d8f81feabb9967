"""What has been prepared for one call serves the next, whatever is looked at in between."""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_html_repr
from step_checks import counting
from versions import needs
from xgboost import XGBClassifier

import fastvote
from fastvote import VotingClassifier, VotingClassifierCV

RNG = np.random.default_rng(0)
NUMBERS = [f"x{at}" for at in range(12)]
FRAME = pd.DataFrame(RNG.integers(20, size=(300, 12)) / 2, columns=NUMBERS).assign(
    plan=RNG.choice(["free", "pro"], 300), time=1_700_000_000 + np.arange(300)
)
Y = (FRAME["x0"] > 4) ^ (FRAME["plan"] == "pro")


def fitted(kind=VotingClassifier, strategy="median"):
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy=strategy), StandardScaler()), NUMBERS),
        (OneHotEncoder(), ["plan"]),
        remainder="passthrough",
    )
    members = [("forest", RandomForestClassifier(5)), ("booster", LGBMClassifier(n_estimators=5, verbose=-1))]
    return kind(members, preprocessor=prepare, random_state=0).fit(FRAME, Y)


def python_calls(call):
    """How many of fastvote's Python functions it enters."""
    package, entered = str(Path(fastvote.__file__).parent), []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_filename))
    try:
        call()
    finally:
        sys.setprofile(None)
    return sum(path.startswith(package) for path in entered)


@pytest.mark.parametrize("rows", [1, 300, 30_000])
@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas])
def test_a_warm_call_on_a_frame_makes_few_python_calls(held, rows):
    ours, X = fitted(), held(FRAME.astype({"plan": "category"}).iloc[np.arange(rows) % 300])
    for method in (ours.predict, ours.predict_proba):
        method(X)
        assert 0 < python_calls(lambda method=method: method(X)) <= 30


@pytest.mark.parametrize("kind", [VotingClassifier, VotingClassifierCV])
@pytest.mark.parametrize(
    "look",
    [
        repr,
        estimator_html_repr,
        lambda ours: ours._repr_mimebundle_(),
        lambda ours: estimator_html_repr(make_pipeline(ours)),
        lambda ours: [hasattr(ours, name) for name in dir(ours)],
        lambda ours: (len(ours.estimators_), list(ours.named_estimators_), str(ours.estimators_)),
        lambda ours: ours.get_params(),
    ],
)
def test_looking_at_an_ensemble_shares_no_member(kind, look):
    ours, record = fitted(kind), FRAME.to_dict("records")[0]
    ours.predict_proba(record)
    look(ours)
    assert not any(member.shared for member in ours.prediction_plan(record))
    assert python_calls(lambda: ours.predict_proba(record)) <= 30


@pytest.mark.parametrize(
    "take",
    [
        lambda ours: ours.estimators_[1],
        lambda ours: ours.estimators_[-1:],
        lambda ours: ours.named_estimators_.booster,
        lambda ours: ours.named_estimators_["booster"],
        lambda ours: ours.named_estimators_.get("booster"),
    ],
)
def test_taking_a_member_shares_only_that_one(take):
    ours = fitted()
    take(ours)
    assert [member.shared for member in ours.prediction_plan()] == [False, True]


@pytest.mark.parametrize("strategy", ["median", "most_frequent"])
@pytest.mark.parametrize("held", [pd.DataFrame, pl.DataFrame])
def test_numbers_that_vary_between_int_and_float_are_not_traced_again(held, strategy):
    ours = fitted(strategy=strategy)
    as_json = [
        {
            key: int(value) if isinstance(value, float) and value % 1 == 0 else value
            for key, value in own.items()
        }
        for own in FRAME.to_dict("records")
    ]
    with counting(StandardScaler) as own_code:
        answers = np.vstack([ours.predict_proba(held([record])) for record in as_json[:100]])
    assert own_code["calls"] <= 4
    assert_allclose(answers, deepcopy(ours).set_params(native=False).predict_proba(FRAME[:100]), atol=1e-9)


def test_the_categories_of_a_shared_booster_are_read_once():
    booster = XGBClassifier(n_estimators=100, enable_categorical=True)
    needs(booster, xgboost="3.1")
    frame, y = FRAME.astype({"plan": "category"}), RNG.random(300) < 0.5
    ours, record = VotingClassifier.from_fitted([booster.fit(frame, y)]), frame.to_dict("records")[0]
    ours.predict_proba(record)
    with counting(type(booster.get_booster()), "save_raw") as written:
        assert_allclose(ours.predict_proba(record), booster.predict_proba(frame[:1]), atol=1e-6)
    assert written["calls"] == 0

    renamed = frame.assign(plan=frame["plan"].cat.rename_categories(["basic", "team"]))
    booster.fit(renamed, Y)
    assert_allclose(ours.predict_proba(renamed.to_dict("records")), booster.predict_proba(renamed), atol=1e-6)


def test_a_linear_member_is_native_from_its_first_row():
    ours = VotingClassifier([LogisticRegression()]).fit(FRAME[NUMBERS], Y)
    ours.predict(FRAME[NUMBERS][:1])
    with counting(LogisticRegression, "decision_function") as own_code:
        ours.predict(FRAME[NUMBERS][:1])
    assert own_code["calls"] == 0
