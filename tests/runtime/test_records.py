"""Dicts keyed by column name give what the frame gives."""

import subprocess
import sys
from collections import OrderedDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import MappingProxyType
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from manual_pages import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import NUMBERS, TEXTS, held_as, random_frame
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from step_checks import assert_all_native
from versions import needs
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor
from fastvote._members.records import Records

RNG = np.random.default_rng(0)
FRAME = random_frame(RNG, 400, gaps=True)
Y = np.where((FRAME["city"].isna() | (FRAME["plan"] == "pro")) ^ (FRAME["age"] > 45), "stays", "leaves")


def as_records(frame):
    return [
        {name: None if pd.isna(value) else value for name, value in row.items()}
        for row in frame.to_dict("records")
    ]


RECORDS = as_records(FRAME)


def transformer(imputes_text=False):
    encoder = make_pipeline(
        *[SimpleImputer(strategy="most_frequent")] * imputes_text, OneHotEncoder(handle_unknown="ignore")
    )
    numbers = make_pipeline(SimpleImputer(strategy="constant", fill_value=0.5), StandardScaler())
    return make_column_transformer((numbers, NUMBERS), (encoder, TEXTS))


def fitted(X=FRAME, **params):
    params = {"preprocessor": transformer(), "random_state": 0} | params
    return VotingClassifier([LogisticRegression(), RandomForestClassifier(5)], **params).fit(X, Y)


def assert_same_as_the_frame(ours, frame, records=RECORDS):
    expected = deepcopy(ours).set_params(native=False).predict_proba(frame)
    assert_allclose(ours.predict_proba(records), expected, atol=1e-6)
    for record, own in zip(records[:60], expected):
        assert_allclose(ours.predict_proba(record), [own], atol=1e-6)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("imputes_text", [True, False])
@pytest.mark.parametrize("library", ["pandas", "objects", "categories", "polars"])
def test_records_give_what_the_frame_gives(library, imputes_text, native):
    frame = held_as(library, FRAME, np.random.default_rng(1))
    ours = fitted(frame, preprocessor=transformer(imputes_text), native=native)
    assert_same_as_the_frame(ours, frame)
    assert_array_equal(ours.predict(RECORDS[3]), ours.predict(frame)[3:4])
    if native:
        assert_all_native(ours, RECORDS)


def test_no_frame_is_built_when_all_is_native():
    ours = fitted()
    assert_all_native(ours, RECORDS[0])
    expected = ours.predict_proba(FRAME)
    ours.predict_proba(RECORDS[0])
    with mock.patch.object(Records, "frame", side_effect=AssertionError):
        assert_array_equal(ours.predict_proba(RECORDS * 20), np.tile(expected, (20, 1)))
        with (
            mock.patch.object(Records, "__init__", side_effect=AssertionError),
            ThreadPoolExecutor(4) as pool,
        ):
            assert_array_equal(np.vstack([*pool.map(ours.predict_proba, RECORDS)]), expected)


BOOSTERS = [
    LGBMClassifier(n_estimators=8, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=8, enable_categorical=True),
    HistGradientBoostingClassifier(max_iter=8),
    CatBoostClassifier(8, cat_features=["plan", "floor"], verbose=0, allow_writing_files=False),
]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("booster", BOOSTERS, ids=lambda booster: type(booster).__name__)
def test_boosters_get_their_categories_from_records(booster, native):
    needs(booster, xgboost="3.1")
    frame = FRAME.drop(columns="city").astype({"plan": "category", "floor": "category"})
    if not isinstance(booster, CatBoostClassifier):
        frame["plan"] = frame["plan"].mask(frame["visits"] == 2)
    model = deepcopy(booster).fit(frame, (Y == "stays") ^ (FRAME["floor"] == 2))
    ours = deepcopy(VotingClassifier.from_fitted([model], native=native))
    assert_same_as_the_frame(ours, frame, as_records(frame))
    if native:
        assert_all_native(ours, as_records(frame))


def test_a_missing_key_is_an_error_by_name_and_other_keys_do_no_harm():
    ours = fitted()
    for _ in range(12):
        lean = {name: RECORDS[0][name] for name in reversed(NUMBERS + TEXTS)}
        assert_allclose(ours.predict_proba(lean | {"id": "x"}), ours.predict_proba(FRAME[:1]))
        with pytest.raises(ValueError, match=r"record 1 lacks the keys \['income'\]"):
            ours.predict_proba([lean, {name: value for name, value in lean.items() if name != "income"}])
    with pytest.raises(TypeError, match="item 1 is a list"):
        ours.predict([lean, [1, 2]])


@pytest.mark.parametrize(
    "mapping",
    [
        OrderedDict,
        MappingProxyType,
        lambda record: {name: np.array([value])[0] for name, value in record.items()},
    ],
)
def test_other_mappings_and_numpy_scalars_are_records_too(mapping):
    ours = fitted()
    assert_same_as_the_frame(ours, FRAME, tuple(map(mapping, RECORDS)))


def test_odd_values_are_left_to_the_steps():
    ours = fitted()
    assert_all_native(ours, RECORDS)
    record = RECORDS[0] | {"age": 30, "income": 2000, "visits": 1, "score": 0}
    expected = ours.predict_proba(record)
    assert_allclose(ours.predict_proba(record | {"age": "30"}), expected)
    assert_allclose(fitted(native=False).predict_proba(record), expected)
    with pytest.raises(ValueError, match="thirty"):
        ours.predict_proba(record | {"age": "thirty"})
    with pytest.raises(ValueError, match="infinity"):
        ours.predict_proba(record | {"age": float("inf")})


class NeedsAFrame(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[((X["plan"].cat.codes >= 0) & X["member"]).to_numpy(int)]


def test_unknown_members_get_a_frame_with_the_categories_that_they_were_fitted_on():
    frame = FRAME.astype({"plan": "category"})
    assert_same_as_the_frame(VotingClassifier([NeedsAFrame()]).fit(frame, Y), frame)


def test_a_member_that_reads_dicts_gets_them():
    records = [{"plan": each["plan"], "visits": each["visits"]} for each in RECORDS]
    by_dicts = make_pipeline(DictVectorizer(), LogisticRegression()).fit(records, Y)
    by_frame = LogisticRegression().fit(FRAME[["visits"]], Y)
    own = by_dicts.predict_proba(records)
    assert_allclose(VotingClassifier([by_dicts]).fit(records, Y).predict_proba(records), own)
    both = VotingClassifier.from_fitted([by_dicts, by_frame])
    assert_allclose(both.predict_proba(records), (own + by_frame.predict_proba(FRAME[["visits"]])) / 2)


def test_members_with_different_columns_each_get_their_own():
    columns = [["visits", "floor"], ["income"]]
    ours = VotingRegressor.from_fitted(
        [VotingRegressor(["Ridge"]).fit(FRAME[own], FRAME["visits"]) for own in columns]
    )
    assert_allclose(ours.predict(RECORDS), ours.predict(FRAME))
    assert_all_native(ours, RECORDS)


def test_an_ensemble_without_column_names_says_so():
    with pytest.raises(ValueError, match="columns without names"):
        VotingClassifier().fit(FRAME[["visits"]].to_numpy(), Y).predict({"visits": 1})


def test_the_example_server_answers_and_names_a_missing_key():
    example = ROOT / "examples/serve.py"
    command = [sys.executable, "-X", "utf8", example, "--requests", "200"]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert "CompiledModel" in printed and '"stays": 0.' in printed and "lacks the keys ['city'" in printed
    assert "200 requests on 4 threads: median" in printed


@pytest.mark.parametrize("native", [True, False])
def test_a_fault_far_down_a_long_list_is_reported_by_its_place(native):
    ours, records = fitted().set_params(native=native, batch_size=3000), [RECORDS[0]] * 9000
    lacking = defaultdict(float, {name: value for name, value in RECORDS[0].items() if name != "income"})
    with pytest.raises(ValueError, match=r"^record 9000 lacks the keys \['income'\]"):
        ours.predict([*records, lacking])
    with pytest.raises(TypeError, match=r"^X is a list of dicts, but its item 9000 is a str"):
        ours.predict([*records, "income"])
    assert_array_equal(ours.predict(list(map(MappingProxyType, records))), ours.predict(records))
