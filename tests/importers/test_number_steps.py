"""NumPy's functions, powers, quantiles and bins."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from step_checks import SMALL, assert_all_native, assert_same_bits, showing
from xgboost import XGBClassifier

import fastvote
from fastvote import VotingClassifier
from fastvote._compile.samples import Sample
from fastvote._compile.tables import open_table
from fastvote._compile.traces import Trace

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
# Skewed, counted with many zeros, and of both signs.
ALL = np.c_[RNG.lognormal(0, 0.5, 4000), RNG.poisson(0.7, 4000), RNG.normal(size=4000).clip(-0.9)]
X = ALL[:400]
Y = (X[:, 0] + X[:, 1] + RNG.normal(size=400) > 2).astype(int)
INEXACT = [
    *(FunctionTransformer(each) for each in (np.log1p, np.exp, np.expm1, np.sin, np.cos, np.tanh)),
    PowerTransformer(),
    PowerTransformer(standardize=False),
    QuantileTransformer(n_quantiles=50),
    QuantileTransformer(n_quantiles=400, output_distribution="normal"),
]


@pytest.mark.parametrize(
    "step", [*INEXACT, FunctionTransformer(np.log), PowerTransformer("box-cox")], ids=repr
)
@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame])
def test_the_output_is_within_its_stated_error(step, form):
    rows = form(ALL + (step not in INEXACT))
    step = copy.deepcopy(step).fit(rows[:400])
    ours, errors = showing(step, rows), Trace([step], Sample(rows[:8], open_table(rows[:8]))).form.errors
    assert_all_native(ours, rows, handed_back=8)
    assert max(errors) < 2e-10
    assert (abs(ours.predict(rows) / SMALL - np.asarray(step.transform(rows))) <= errors).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize(
    "step",
    [
        *(FunctionTransformer(each) for each in (np.sqrt, np.square, np.abs)),
        *(
            KBinsDiscretizer(4, encode=each, strategy="uniform")
            for each in ("onehot", "onehot-dense", "ordinal")
        ),
        KBinsDiscretizer([2, 9, 5], dtype=np.float32),
    ],
    ids=repr,
)
def test_roots_squares_and_bins_have_the_same_bits(step, dtype):
    rows = (10 * ALL + 10 * (getattr(step, "func", None) is np.sqrt)).astype(dtype)
    step.fit(rows[:400])
    assert_same_bits(step, rows)
    for edges in getattr(step, "bin_edges_", ()):
        assert_same_bits(step, np.tile(edges[:, None], 3).astype(dtype))


def test_a_square_that_overflows_is_numpys():
    rows = np.array([[3], [2**40 + 1]])
    ours = showing(step := FunctionTransformer(np.square).fit(rows), rows)
    assert_array_equal(ours.predict(rows) / SMALL, step.transform(rows).ravel())


@pytest.mark.parametrize(
    "step",
    [
        *INEXACT[::3],
        INEXACT[8],
        make_pipeline(INEXACT[0], MinMaxScaler()),
        make_pipeline(INEXACT[0], SimpleImputer(), StandardScaler()),
    ],
    ids=repr,
)
def test_models_follow_natively_and_compile(step):
    members = [
        LogisticRegression(),
        GaussianNB(),
        RandomForestClassifier(9),
        HistGradientBoostingClassifier(max_iter=5),
        LGBMClassifier(n_estimators=5, verbose=-1),
        XGBClassifier(n_estimators=5),
        KNeighborsClassifier(),
    ]
    frame = pd.DataFrame(ALL, columns=list("abc")).astype({"b": int})
    ours = VotingClassifier(
        members, preprocessor=make_column_transformer((step, ["a", "b"]), remainder="passthrough")
    )
    own_code = copy.deepcopy(ours.fit(frame[:400], Y)).set_params(native=False)
    # A booster's thresholds can be training values, which the last bit then decides.
    assert_allclose(ours.predict_proba(frame[:400]), own_code.predict_proba(frame[:400]), atol=1e-6)
    frame = frame[400:]
    assert_all_native(ours, frame, handed_back=40)
    assert_array_equal(ours.predict(frame), own_code.predict(frame))
    for model in (ours, fastvote.compile(ours, frame)):
        assert_allclose(found := model.predict_proba(frame), own_code.predict_proba(frame), atol=1e-6)
        assert_array_equal(model.predict_proba(frame[5:6].to_dict("records")), found[5:6])


@pytest.mark.parametrize(
    "step", [*INEXACT, PowerTransformer("box-cox"), KBinsDiscretizer(encode="ordinal")], ids=repr
)
@pytest.mark.parametrize("value", [np.nan, np.inf, -1, -7, 1e30])
def test_odd_values_get_what_own_code_gives(step, value):
    member = make_pipeline(step, HistGradientBoostingClassifier(max_iter=3)).fit(X + 1, Y)
    ours, rows = copy.deepcopy(VotingClassifier.from_fitted([member])), np.r_[X + 1, [[value] * 3]]
    try:
        expected = member.predict_proba(rows)
    except ValueError as error:
        with pytest.raises(ValueError, match=str(error)[:20]):
            ours.predict_proba(rows)
    else:
        assert_allclose(ours.predict_proba(rows), expected, atol=1e-12)
