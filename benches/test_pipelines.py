"""From a raw table to the vote, beside scikit-learn on the same frame."""

from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import peers
import polars as pl
import pyarrow as pa
import pytest
from harness import Rival, own_code, scaled
from lightgbm import LGBMClassifier
from mixed_tables import ARRANGEMENTS, TARGETS, fitted, table, transformer
from sklearn.base import is_classifier
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(
        dict.fromkeys(frame.select_dtypes(exclude="number"), object)
    ),
    "pandas categories": lambda frame: frame.astype(
        dict.fromkeys(frame.select_dtypes(exclude="number"), "category")
    ),
    "polars": pl.from_pandas,
    "pyarrow": partial(pa.Table.from_pandas, preserve_index=False),
}
every_pipeline = pytest.mark.parametrize(
    ("name", "arrangement"), [(a, b) for a in TARGETS for b in ARRANGEMENTS]
)


def calls(name, arrangement):
    theirs, method = fitted(name, arrangement)
    ours = (VotingClassifier if is_classifier(theirs) else VotingRegressor).from_sklearn(theirs)
    return getattr(ours, method), getattr(theirs, method)


@every_pipeline
@pytest.mark.parametrize("library", LIBRARIES)
def test_large_batch(race, name, arrangement, library):
    if arrangement != "in front" and library != "pandas":
        pytest.skip("one library shows what the arrangement changes")
    frame = table(name)[0]
    rows = LIBRARIES[library](frame.iloc[np.arange(scaled(200_000)) % len(frame)].reset_index(drop=True))
    ours, theirs = calls(name, arrangement)
    race(
        "pipelines, large",
        f"{name}, {arrangement}, {library}",
        partial(ours, rows),
        own_code(theirs, rows, 20),
    )


@every_pipeline
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_one_row(race, name, arrangement, library):
    row = LIBRARIES[library](table(name)[0].dropna()[:1])
    ours, theirs = (partial(call, row) for call in calls(name, arrangement))
    race("pipelines, one row", f"{name}, {arrangement}, {library}", ours, {"scikit-learn": Rival(theirs, 50)})


@every_pipeline
def test_one_dict(race, name, arrangement):
    row = table(name)[0].dropna()[:1]
    (record,), (ours, theirs) = row.to_dict("records"), calls(name, arrangement)
    rivals = {"scikit-learn, one-row frame": Rival(partial(theirs, row), 250)}
    if arrangement == "in front":
        run = peers.onnx_runtime_on_records(fitted(name, arrangement)[0], row)
        rivals["ONNX Runtime"] = Rival(partial(run, record), 1, tolerance=0.1)
    race("pipelines, one dict", f"{name}, {arrangement}", partial(ours, record), rivals)


@pytest.mark.parametrize("rows", [1, 200_000])
def test_boosters_on_forty_columns_of_categories(race, rows):
    rng = np.random.default_rng(0)
    names = np.array([f"category {number}" for number in range(12)])
    frame = pd.DataFrame(
        {f"c{at}": pd.Categorical(rng.choice(names, scaled(200_000, 2000))) for at in range(40)}
    )
    y = (frame["c0"].cat.codes + frame["c1"].cat.codes + rng.integers(6, size=len(frame))) > 13
    boosters = [LGBMClassifier(verbose=-1), XGBClassifier(enable_categorical=True)]
    ours = VotingClassifier(boosters).fit(frame[:2000], y[:2000])
    members, X = [each.fit(frame[:2000], y[:2000]) for each in boosters], frame[: scaled(rows)]
    rivals = own_code(lambda part: sum(each.predict_proba(part) for each in members) / 2, X, name="own code")
    race("boosters on categories", f"{len(X):,} rows", partial(ours.predict_proba, X), rivals, tolerance=1e-6)


@pytest.mark.parametrize("rows", [10, 100_000])
@pytest.mark.parametrize("name", TARGETS)
def test_lists_of_dicts(race, name, rows):
    frame = table(name)[0]
    records = frame.iloc[np.arange(scaled(rows)) % len(frame)].to_dict("records")
    ours, theirs = calls(name, "in front")
    rivals = own_code(lambda part: theirs(pd.DataFrame(part)), records, 1)
    race("pipelines, dicts", f"{name}, {len(records):,} records", partial(ours, records), rivals)


@pytest.mark.parametrize("rows", [10, 100_000])
def test_the_models_of_the_folds(race, rows):
    frame, y = table("mlc_churn")
    members = ["LogisticRegression", LGBMClassifier(verbose=-1)]
    ours = VotingClassifierCV(members, preprocessor=transformer(frame), refit=False).fit(frame, y)
    theirs = deepcopy(ours).best_estimator_.set_params(temperature=1, smoothing=0).to_sklearn()

    def by_hand(part):
        scores = (theirs.predict_proba(part) + ours.smoothing_) ** (1 / ours.temperature_)
        return scores / scores.sum(axis=1, keepdims=True)

    X = frame.iloc[np.arange(scaled(rows)) % len(frame)]
    race(
        "refit=False", f"mlc_churn, {len(X):,} rows", partial(ours.predict_proba, X), own_code(by_hand, X, 1)
    )
