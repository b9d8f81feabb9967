"""Seeded ensembles over the frames of `random_tables`."""

import polars as pl
import pyarrow as pa
from lightgbm import LGBMClassifier, LGBMRegressor
from random_tables import NUMBERS, TEXTS, pick
from sklearn import ensemble as forests
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from fastvote import VotingClassifier, VotingRegressor

FEW = {"n_estimators": 6}
MODELS = {
    VotingClassifier: [
        LogisticRegression(),
        GaussianNB(),
        DecisionTreeClassifier(),
        forests.RandomForestClassifier(**FEW),
        forests.HistGradientBoostingClassifier(max_iter=4),
        LGBMClassifier(verbose=-1, n_jobs=1, **FEW),
        XGBClassifier(n_jobs=1, **FEW),
        KNeighborsClassifier(4),
        CalibratedClassifierCV(SVC(), cv=2),
        NearestCentroid(),
    ],
    VotingRegressor: [
        Ridge(),
        DecisionTreeRegressor(),
        forests.ExtraTreesRegressor(**FEW),
        LGBMRegressor(verbose=-1, n_jobs=1, **FEW),
        XGBRegressor(n_jobs=1, **FEW),
        KNeighborsRegressor(),
        SVR(),
    ],
}
RULES = {
    VotingClassifier: ["average", "majority", "product", "median", "max", "min"],
    VotingRegressor: ["average", "median", "max", "min"],
}
FORMS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "records": lambda frame: frame.to_dict("records"),
}


def random_steps(rng):
    imputer = SimpleImputer(strategy=pick(rng, ["mean", "median", "most_frequent"]))
    scaler = pick(rng, ["passthrough", StandardScaler(), MinMaxScaler(), PowerTransformer()])
    encoders = [
        OneHotEncoder(handle_unknown="ignore", drop=pick(rng, [None, "first"])),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
    ]
    branches = (make_pipeline(imputer, scaler), NUMBERS), (pick(rng, encoders), TEXTS)
    return make_column_transformer(
        *branches, remainder=pick(rng, ["drop", MinMaxScaler()]), sparse_threshold=0
    )


def random_ensemble(rng, frame):
    kind, shares_steps = pick(rng, [VotingClassifier] * 2 + [VotingRegressor]), rng.random() < 0.5
    members = [
        make_pipeline(
            *[random_steps(rng)] * (not shares_steps),
            *[PCA(4)] * (rng.random() < 0.15),
            clone(pick(rng, MODELS[kind])),
        )
        for _ in range(rng.integers(1, 5))
    ]
    ours = kind(members, pick(rng, RULES[kind]), weights=rng.integers(1, 3, len(members)).tolist())
    ours.set_params(preprocessor=random_steps(rng) if shares_steps else None, random_state=0)
    y = (frame["visits"] + (frame["plan"] == "pro") + frame["city"].isna()).to_numpy()
    if kind is VotingClassifier:
        y = y % rng.integers(2, 4)
        ours.set_params(tie_break=pick(rng, ["first", "average"]))
    return ours.fit(frame, y)
