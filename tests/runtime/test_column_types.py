"""Columns of the rarer types: records give what the frame gives, as objects and as text."""

import pickle
import pprint
from copy import deepcopy
from datetime import date
from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBRegressor

from fastvote import VotingRegressor, diagnose

pytestmark = pytest.mark.filterwarnings("ignore")
CODES = np.arange(120) % 3
Y = CODES * 10.0
DAYS = pd.Series(pd.date_range("2020-01-01", periods=3))
COLUMNS = {
    "times": DAYS,
    "nanoseconds": DAYS.astype("datetime64[ns]"),
    "times in a zone": DAYS.dt.tz_localize("Europe/Paris"),
    "dates": pd.Series([date(2020, 1, day) for day in (1, 2, 3)]),
    "categories of times": DAYS.astype("category"),
    "durations": DAYS - DAYS[0],
    "periods": DAYS.dt.to_period("D"),
    "decimals": pd.Series([Decimal(each) for each in ("0.1", "0.2", "0.3")]),
    "intervals": pd.Series(pd.cut([0, 1, 2], 3)),
    "booleans with gaps": pd.Series([True, False, None], dtype=object),
    "huge integers": pd.Series([7, 2**63 + 1, 2**63 + 2], dtype="uint64"),
}
AS_TEXT = ["times", "times in a zone", "dates", "categories of times", "decimals", "intervals"]


def frame_of(column):
    return pd.DataFrame({"self": column.take(CODES).reset_index(drop=True)})


def both_ways(member, X):
    return [VotingRegressor([member]).fit(X, Y), VotingRegressor.from_fitted([clone(member).fit(X, Y)])]


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "durations"])
def test_an_encoder_finds_its_categories(name):
    X, member = frame_of(COLUMNS[name]), make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    expected, records = clone(member).fit(X, Y).predict(X), X.to_dict("records")
    assert np.ptp(expected) > 9
    for ours in both_ways(member, X):
        assert_allclose(ours.predict(records), expected, atol=1e-9)
        assert_allclose(ours.predict(records[2]), expected[2], atol=1e-9)
        if name in AS_TEXT:
            assert_allclose(
                ours.predict([{"self": str(own["self"])} for own in records]), expected, atol=1e-9
            )


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("times", lambda own: own.dt.day),
        ("times in a zone", lambda own: own.dt.day),
        ("periods", lambda own: own.dt.day),
        ("durations", lambda own: own.dt.days),
        ("decimals", lambda own: (own * Decimal("1.5")).astype(float)),
    ],
)
def test_a_step_gets_the_type_that_it_was_fitted_on(name, read):
    X = frame_of(COLUMNS[name])
    member = make_pipeline(FunctionTransformer(lambda own: read(own["self"]).to_frame()), Ridge())
    for ours in both_ways(member, X):
        assert_allclose(ours.predict(X.to_dict("records")), clone(member).fit(X, Y).predict(X))


def test_categories_of_dates_and_of_huge_integers_reach_a_booster():
    X = frame_of(COLUMNS["categories of times"])
    for ours in both_ways(HistGradientBoostingRegressor(max_iter=9), X):
        assert_allclose(ours.predict({"self": "2020-01-03"}), ours.predict(X)[2])
    X = frame_of(COLUMNS["huge integers"])
    ours = VotingRegressor([CatBoostRegressor(9, cat_features=(0,), verbose=0, allow_writing_files=False)])
    assert_allclose(ours.fit(X, Y).predict(X.to_dict("records")), ours.predict(X))


def test_an_odd_column_that_no_member_reads_does_not_stop_a_fit():
    coded = pd.Series(["a", "b", "c"], dtype=pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())))
    X = frame_of(coded).assign(x=CODES)
    ours = VotingRegressor([make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge(0))])
    assert_allclose(ours.fit(X, Y).predict({"x": 2}), 20)


def test_empty_text_is_a_gap_and_not_the_first_category_of_xgboost():
    X = frame_of(pd.Series(["a", "b", None], dtype="category"))
    ours = VotingRegressor([XGBRegressor(n_estimators=30)]).fit(X, Y)
    assert_allclose(ours.predict([{"self": ""}, {"self": "a"}]), [20, 0], atol=0.1)
    assert_allclose(ours.predict(X.astype(object)), Y, atol=0.1)


def test_rows_from_a_file_do_not_undo_what_a_booster_states():
    X = frame_of(pd.Series(["a", "b", "c"], dtype="category"))
    booster = lightgbm.train({"verbose": -1, "min_data_per_group": 5}, lightgbm.Dataset(X, Y), 9)
    ours = VotingRegressor.from_fitted([booster], X=X.astype(str))
    assert_allclose(ours.predict(X.to_dict("records")), booster.predict(X))


@pytest.mark.parametrize("copied", [deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
def test_members_that_were_saved_beside_their_ensemble_are_followed(copied):
    X = CODES[:, None] * 1.0
    ours = VotingRegressor([Ridge(), Lasso()]).fit(X, Y)
    ours, members = copied((ours, ours.estimators_))
    ours.predict(X)
    members[0].fit(X, -Y)
    assert_allclose(ours.predict(X), np.mean([each.predict(X) for each in members], axis=0))


def test_a_diagnosis_and_a_pretty_printer_take_no_member():
    X = CODES[:, None] * 1.0
    ours = deepcopy(VotingRegressor.from_fitted([Ridge().fit(X, Y), Lasso().fit(X, Y)]))
    diagnose(ours, X, Y)
    assert "Lasso" in pprint.pformat((ours.estimators_, ours.named_estimators_))
    assert not any(member.shared for member in ours.prediction_plan())
