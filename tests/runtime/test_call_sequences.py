"""A row's answer depends on the ensemble and the row: not on earlier calls, on looks, or on the route."""

import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import NUMBERS, TEXTS, held_as, pick, random_frame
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
from sklearn.utils import estimator_html_repr
from versions import takes_frames_of
from xgboost import XGBClassifier, XGBRegressor

from fastvote import VotingClassifier, VotingRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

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
LOOKS = [
    repr,
    estimator_html_repr,
    pickle.dumps,
    lambda ours: ours.get_params(),
    lambda ours: ours.prediction_plan(),
    lambda ours: hasattr(ours, "estimators_") and hasattr(ours, "preprocessor_"),
]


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


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.soak) for n in range(24, 600))]
)
def test_every_answer_is_a_first_calls_and_has_the_labels_of_own_code(seed):
    rng = np.random.default_rng(seed)
    library = pick(rng, ["pandas", "pandas", "categories"])
    ours = random_ensemble(rng, held_as(library, random_frame(rng, 250, gaps=True), rng))
    saved, frame = pickle.dumps(ours), random_frame(rng, 4500, gaps=True, unseen=True)
    own_code = pickle.loads(saved).set_params(native=False)
    classifies = hasattr(ours, "classes_")
    forms = [name for name, form in FORMS.items() if name == "records" or takes_frames_of(type(form(frame)))]
    for _ in range(8):
        start, size = rng.integers(300), pick(rng, [1, 1, 7, 7, 300, len(frame)])
        rows, form = frame[start : start + size], pick(rng, forms)
        X = FORMS[form](rows)
        for method in ["predict", "transform", *["predict_proba"] * classifies]:
            answer = getattr(ours, method)(X)
            assert_array_equal(answer, getattr(pickle.loads(saved), method)(X), strict=True)
            if classifies and method == "predict":
                assert_array_equal(answer, own_code.predict(X))
            else:
                assert_allclose(answer, getattr(own_code, method)(X), rtol=1e-5, atol=1e-5)
        if classifies and ours.tie_break == "first":
            assert_array_equal(ours.predict(X), ours.classes_[answer.argmax(axis=1)])
        if form == "records":
            assert_allclose(ours.transform(X), own_code.transform(rows), rtol=1e-5, atol=1e-5)
        pick(rng, [*LOOKS, lambda ours, X=X: ours.prediction_plan(X)])(ours)
    assert not any(member.shared for member in ours.prediction_plan())
