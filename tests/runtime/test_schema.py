"""Records and frames as people hold them are read as the columns were at `fit`, or refused by name."""

import csv
import io
import pickle
from copy import deepcopy
from datetime import date
from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from step_checks import assert_all_native
from versions import needs, needs_frames_of
from xgboost import XGBClassifier

from fastvote import VotingClassifier

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "amount": RNG.integers(10, 170, 400).astype(float),
        "floor": pd.Categorical(RNG.choice([10, 20, 30], 400)),
        "zip": pd.Categorical(RNG.choice(["10", "20", "30"], 400)),
        "plan": pd.Categorical(RNG.choice(["free", "pro"], 400)),
        "member": RNG.random(400) < 0.5,
    }
)
Y = (FRAME["amount"] > 80) ^ (FRAME["floor"] == 20) & (FRAME["zip"] != "30") | (
    FRAME["plan"] == "pro"
) & FRAME["member"]
RECORDS, CATEGORIES = FRAME.to_dict("records"), ["floor", "zip", "plan"]
ENCODE = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), CATEGORIES), remainder=SimpleImputer()
)
MEMBERS = {
    "XGBoost": XGBClassifier(n_estimators=9, enable_categorical=True),
    "LightGBM": LGBMClassifier(n_estimators=9, min_data_per_group=5, verbose=-1, n_jobs=1),
    "CatBoost": CatBoostClassifier(9, cat_features=tuple(CATEGORIES), verbose=0, allow_writing_files=False),
    "histograms": HistGradientBoostingClassifier(max_iter=9),
    "encoder": make_pipeline(ENCODE, LogisticRegression(max_iter=500)),
}
WAYS = ["fit", "from_fitted", "from_fitted with X"]
every_way = pytest.mark.parametrize(("name", "way"), [(name, way) for name in MEMBERS for way in WAYS])
both_routes = pytest.mark.parametrize("native", [True, False])


def built(name, way="fit", native=True):
    """A private ensemble, and its member."""
    if way == "from_fitted":
        needs(MEMBERS[name], xgboost="3.1")
    member = deepcopy(MEMBERS[name]).fit(FRAME, Y)
    if way == "fit":
        return VotingClassifier([MEMBERS[name]], native=native).fit(FRAME, Y), member
    rows = {"X": FRAME[:3]} if way.endswith("X") else {}
    return pickle.loads(pickle.dumps(VotingClassifier.from_fitted([member], native=native, **rows))), member


def assert_reads(ours, records, expected):
    """Alone and together, on the first call and on a later one."""
    for ensemble in (deepcopy(ours), ours):
        assert_allclose(ensemble.predict_proba(records[0]), expected[:1], atol=1e-6)
        assert_allclose(ensemble.predict_proba(records), expected, atol=1e-6)


@every_way
@both_routes
def test_numbers_and_categories_are_read_however_they_are_spelt(name, way, native):
    ours, member = built(name, way, native)
    expected = member.predict_proba(FRAME)
    assert_reads(ours, list(csv.DictReader(io.StringIO(FRAME.to_csv()))), expected)
    for spell in (float, int, Decimal, np.float32, lambda value: str(int(value))):
        spelt = [own | {key: spell(own[key]) for key in ("amount", "floor", "zip")} for own in RECORDS]
        assert_reads(ours, spelt, expected)
    if native and (name != "XGBoost" or ours.prediction_plan(FRAME)[0].native):
        assert_all_native(ours, spelt)


@every_way
@both_routes
def test_every_kind_of_gap_is_a_gap(name, way, native):
    ours, member = built(name, way, native)
    for column in ("amount", "member"):
        expected = member.predict_proba(FRAME[:2].assign(**{column: [np.nan, FRAME[column][1] * 1.0]}))
        for gap in (None, np.nan, np.float32("nan"), pd.NA, pd.NaT, "", Decimal("NaN")):
            assert_reads(ours, [RECORDS[0] | {column: gap, "tags": ["any", "list"]}, RECORDS[1]], expected)


@every_way
@pytest.mark.parametrize("value", ["N/A", "abc", [1], {"a": 1}])
def test_what_is_no_number_is_refused_by_key_and_record(name, way, value):
    ours = built(name, way)[0]
    for _ in range(2):
        with pytest.raises(ValueError, match=r"record 1 .*'amount'"):
            ours.predict([RECORDS[0], RECORDS[1] | {"amount": value}])
        with pytest.raises(ValueError, match=r"record 0 .*'amount'"):
            ours.predict(RECORDS[1] | {"amount": value})
        ours.predict(RECORDS)


@both_routes
@pytest.mark.parametrize("dtype", [object, "string", None])
def test_nan_in_a_column_of_text_is_a_gap(dtype, native):
    texts = ["free", "pro", None, "pro"] * 20
    frame, y = pd.DataFrame({"plan": texts}, dtype=dtype), [0, 1, 2, 1] * 20
    if dtype == "string":
        fill = SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value="none")
        member = make_pipeline(fill, OneHotEncoder(), LogisticRegression())
    else:
        member = make_pipeline(OneHotEncoder(), LogisticRegression())
    ours = VotingClassifier([member], native=native).fit(frame, y)
    expected = clone(member).fit(frame, y).predict_proba(frame[2:4])
    for gap in (None, np.nan, pd.NA):
        assert_reads(ours, [{"plan": gap}, {"plan": "pro"}], expected)


def lightgbm_on(frame, y, **options):
    settings = {"objective": "binary", "verbose": -1, "min_data_per_group": 5}
    return lightgbm.train(settings, lightgbm.Dataset(frame, y, **options), 20)


@pytest.mark.parametrize("sizes", [["small", "medium", "large"], [30, 20, 10]])
@pytest.mark.parametrize("declared", ["auto", ["shop"], ["shop", "plan"]])
def test_the_categories_of_a_trained_lightgbm_go_to_their_own_column_or_to_none(sizes, declared):
    size = pd.Categorical(RNG.choice(sizes, 400), sizes, ordered=True)
    frame = pd.DataFrame({"size": size, "shop": RNG.integers(3, size=400), "plan": FRAME["plan"]})
    frame = frame.drop(columns="plan") if declared == ["shop"] else frame
    booster = lightgbm_on(
        frame, (frame["size"] == sizes[1]) ^ (frame["shop"] == 1), categorical_feature=declared
    )
    records, expected = frame.to_dict("records"), booster.predict(frame)
    assert_allclose(VotingClassifier.from_fitted([booster], X=frame).predict_proba(records)[:, 1], expected)
    try:
        answers = VotingClassifier.from_fitted([booster]).predict_proba(records)
    except ValueError as refusal:
        assert "X=" in str(refusal)
    else:
        assert_allclose(answers[:, 1], expected)


def test_text_is_refused_where_no_categories_are_known(tmp_path):
    frame = FRAME[["amount", "plan"]]
    lightgbm.Dataset(frame, Y, params={"verbose": -1}).save_binary(tmp_path / "rows.bin")
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(tmp_path / "rows.bin"), 5
    )
    ours = VotingClassifier.from_fitted([booster])
    with pytest.raises(ValueError, match=r"'plan'.*X="):
        ours.predict(RECORDS)
    assert_allclose(ours.predict_proba({"amount": 90, "plan": 1})[:, 1], booster.predict([[90, 1]]))
    assert_allclose(
        VotingClassifier.from_fitted([booster], X=frame).predict_proba(RECORDS[::-1])[:, 1],
        booster.predict(frame)[::-1],
    )


@both_routes
def test_a_column_whose_name_lightgbm_respells_is_found(native):
    frame = FRAME.rename(columns={"amount": "net amount"})
    member = clone(MEMBERS["LightGBM"]).fit(frame, Y)
    ours = deepcopy(VotingClassifier.from_fitted([member], native=native))
    assert_reads(ours, frame.to_dict("records"), member.predict_proba(frame))


@pytest.mark.parametrize("trained", [False, True])
def test_a_vectoriser_reads_the_value_of_a_record(trained):
    texts, y = pd.Series(["good great", "bad awful", "great text", "awful"] * 5, name="text"), [1, 0] * 10
    member = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, y)
    ours = VotingClassifier.from_fitted([member]) if trained else VotingClassifier([member]).fit(texts, y)
    assert_reads(ours, [{"text": text} for text in texts], member.predict_proba(texts))
    if trained:
        with pytest.raises(ValueError, match="X="):
            ours.predict({"id": "a", "text": "good great"})
    else:
        assert_allclose(
            ours.predict_proba({"id": "a", "text": "good great"}), member.predict_proba(texts[:1])
        )


class ByWeekday(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.arange(8)
        return self

    def predict(self, X):
        days = X["when"].dt.weekday() - 1 if isinstance(X, pl.DataFrame) else X["when"].dt.weekday
        return np.nan_to_num(days.to_numpy().astype(float), nan=7).astype(int)


@pytest.mark.parametrize("library", ["pandas", "pandas with a zone", "polars", "polars dates"])
def test_dates_are_read_from_iso_text(library):
    frame = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=8)})
    frame = {
        "pandas": frame,
        "pandas with a zone": frame.assign(when=frame["when"].dt.tz_localize("Asia/Tokyo")),
        "polars": pl.from_pandas(frame),
        "polars dates": pl.from_pandas(frame).cast(pl.Date),
    }[library]
    ours = VotingClassifier([ByWeekday()]).fit(frame, np.arange(8))
    values = [
        "2024-01-03",
        "2024-01-04T10:30:00",
        date(2024, 1, 5),
        np.datetime64("2024-01-06"),
        "",
        None,
        pd.NaT,
    ]
    assert ours.predict([{"when": value} for value in values]).tolist() == [2, 3, 4, 5, 7, 7, 7]
    with pytest.raises(ValueError, match=r"record 0 .*'when'.*ISO"):
        ours.predict({"when": "03/01/2024"})


def through_parquet(frame):
    pl.from_pandas(frame).write_parquet(file := io.BytesIO())
    return pd.read_parquet(file)


PLAIN = FRAME.astype({"floor": int, "zip": str, "plan": str})
HELD = {
    "read_csv": lambda: pd.read_csv(io.StringIO(FRAME.to_csv(index=False))),
    "polars": lambda: pl.from_pandas(PLAIN),
    "polars categories": lambda: pl.from_pandas(PLAIN).cast({"plan": pl.Categorical}),
    "dictionaries in another order": lambda: pa.Table.from_pandas(
        FRAME.assign(plan=FRAME["plan"].cat.reorder_categories(["pro", "free"]))
    ),
    "Parquet": lambda: through_parquet(PLAIN),
    "table": lambda: pa.Table.from_pandas(PLAIN),
    "record batch": lambda: pa.RecordBatch.from_pandas(FRAME),
}


@pytest.mark.parametrize("held", HELD)
@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("name", MEMBERS)
def test_columns_that_were_categories_may_come_as_text_or_integers(name, way, held):
    X = HELD[held]()
    if (name, way, held) == ("encoder", "from_fitted", "read_csv"):
        # An encoder does not say that its column held categories, so integers stay integers.
        way = "from_fitted with X"
    if name in ("encoder", "histograms"):
        needs_frames_of(type(X))
    for native in (True, False):
        ours, member = built(name, way, native)
        for rows in (slice(1), slice(None)):
            assert_allclose(ours.predict_proba(X[rows]), member.predict_proba(FRAME[rows]), atol=1e-6)


@pytest.mark.skipif(not hasattr(pa, "string_view"), reason="needs string views")
def test_an_unused_column_of_string_views_does_not_stop_a_row_from_going_back():
    needs_frames_of(pa.Table)
    notes = pa.array(["a note that is too long to lie in its view"] * 400, pa.string_view())
    table = pa.table({"plan": PLAIN["plan"], "note": notes})
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore", drop="first"), ["plan"]))
    member = make_pipeline(encode, LogisticRegression()).fit(table, Y)
    X = table.set_column(0, "plan", pa.array(["pro", "new"] * 200))
    assert_array_equal(deepcopy(VotingClassifier.from_fitted([member])).predict(X), member.predict(X))


def test_the_rows_given_to_from_fitted_must_have_its_columns():
    with pytest.raises(ValueError, match="amount"):
        VotingClassifier.from_fitted([built("histograms")[1]], X=FRAME.drop(columns="amount"))
