"""Estimators whose compiled files have every op between them.

compiled_format_1.npz holds `with_answers()` as the first release of that format wrote it: each file's bytes,
and its estimator's own answers. Never write it again. Reading it needs only NumPy.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import fastvote

FIXTURE = Path(__file__).with_name("compiled_format_1.npz")


def matrix(rows, seed):
    """Small whole numbers are exact on every platform, and the rest are saved with the answers."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(0, 6, rows), rng.normal(size=(rows, 3)).round(3)]
    return X, (X[:, 0] % 3 + (X[:, 1] > 0.3) + (rng.random(rows) < 0.1)).astype(int) % 3


def records(X):
    plans = ["free", "pro", "team", "école", "trial", "old"]
    return [
        {
            "note": f"The {plans[int(a)]} \u039f\u0394\u039f\u03a3  caf\u00e9 #{int(3 * c)}",
            "plan": plans[int(a)],
            "size": b,
            "visits": int(3 * c),
            "paid": d > 0,
        }
        for a, b, c, d in X.tolist()
    ]


def estimators():
    """Each fitted, with the form that it takes its rows in."""
    import pandas as pd
    from catboost import CatBoostRegressor
    from lightgbm import LGBMClassifier
    from scipy.sparse import csr_matrix
    from sklearn import ensemble, preprocessing
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import FixedThresholdClassifier
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import SVC
    from xgboost import XGBClassifier

    (X, y), linear = matrix(90, 0), LogisticRegression()
    words, values, frame = np.array(["ant", "bee", "crâne"])[y], np.exp(X[:, 1]) + y, pd.DataFrame(records(X))
    forest = ensemble.RandomForestClassifier(3, random_state=0)
    trees = [
        forest,
        ensemble.HistGradientBoostingClassifier(max_iter=2, categorical_features=[0]),
        LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=2, max_depth=3),
    ]
    smooth = [GaussianNB(), QuadraticDiscriminantAnalysis(), MLPClassifier((4,), max_iter=5, random_state=0)]
    wrappers = [
        CalibratedClassifierCV(linear, method="isotonic", cv=2),
        ensemble.BaggingClassifier(linear, 2, max_features=2, random_state=0),
        ensemble.StackingClassifier([("a", SVC()), ("b", GaussianNB())], cv=2),
        fastvote.VotingClassifier([SVC(), linear, GaussianNB()], "majority"),
    ]
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["plan"]),
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), PCA()), ["size", "visits"]),
        ("passthrough", ["paid"]),
    )
    more = make_column_transformer(
        (TfidfVectorizer(stop_words="english", ngram_range=(1, 2), sublinear_tf=True), "note"),
        (CountVectorizer(token_pattern=r"#(-?\d)|\w+"), "note"),
        (TfidfVectorizer(analyzer="char", ngram_range=(2, 2), strip_accents="unicode"), "note"),
        (CountVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="ascii"), "note"),
        (preprocessing.FunctionTransformer(np.tanh), ["size"]),
        (preprocessing.PowerTransformer(), ["size"]),
        (
            make_pipeline(
                preprocessing.MinMaxScaler((1, 2), clip=True), preprocessing.PowerTransformer("box-cox")
            ),
            ["size"],
        ),
        (preprocessing.QuantileTransformer(n_quantiles=9, output_distribution="normal"), ["size"]),
        (preprocessing.KBinsDiscretizer(3), ["size"]),
        sparse_threshold=1,
    )
    near = [SVC(probability=True, random_state=0), KNeighborsClassifier(3, weights="distance")]
    # It has seen two of the three classes.
    narrow = LogisticRegression().fit(X[y > 0], y[y > 0])
    with warnings.catch_warnings(action="ignore"):
        return {
            "trees": (fastvote.VotingClassifier(trees, "median").fit(X, words), "array"),
            "smooth": (fastvote.VotingClassifier(smooth, temperature=0.8, smoothing=0.01).fit(X, y), "array"),
            "near": (fastvote.VotingClassifier(near, "max").fit(X, y), "array"),
            "wrappers": (fastvote.VotingClassifier(wrappers, weights=[1, 2, 3, 4]).fit(X, y), "array"),
            "aligned": (fastvote.VotingClassifier.from_fitted([narrow, GaussianNB().fit(X, y)]), "array"),
            "threshold": (FixedThresholdClassifier(linear, threshold=0.3).fit(X, y == 0), "array"),
            "median": (ensemble.AdaBoostRegressor(n_estimators=3, random_state=0).fit(X, values), "array"),
            "target": (
                TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1).fit(X, values),
                "array",
            ),
            "sparse": (
                make_pipeline(preprocessing.MaxAbsScaler(), LogisticRegression()).fit(csr_matrix(X), y),
                "array",
            ),
            "table": (
                fastvote.VotingClassifier([linear, forest], preprocessor=steps).fit(frame, words),
                "records",
            ),
            "text": (
                fastvote.VotingClassifier([linear, forest], preprocessor=more).fit(frame, words),
                "records",
            ),
            "counters": (
                CatBoostRegressor(
                    9, depth=2, cat_features=["note", "plan"], verbose=0, allow_writing_files=False
                ).fit(frame, values),
                "records",
            ),
        }


def with_answers():
    import pandas as pd

    found = {"X": (X := matrix(40, 1)[0])}
    for name, (estimator, form) in estimators().items():
        rows = pd.DataFrame(records(X)) if form == "records" else X
        found[f"{name}.file"] = np.frombuffer(bytes(fastvote.compile(estimator, rows)), np.uint8)
        estimator = estimator.set_params(native=False) if hasattr(estimator, "native") else estimator
        for method in ("predict", "predict_proba"):
            if hasattr(estimator, method):
                found[f"{name}.{method}"] = getattr(estimator, method)(rows)
    return found


def stored_files():
    with np.load(FIXTURE) as stored:
        return {key.removesuffix(".file"): stored[key].tobytes() for key in stored if key.endswith(".file")}


def description(data):
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(header["__metadata__"]["model"])


def check_stored():
    """Every stored file gives its estimator's answers."""
    with np.load(FIXTURE) as stored:
        for name, data in stored_files().items():
            model = fastvote.load(data)
            rows = records(stored["X"]) if hasattr(model, "feature_names_in_") else stored["X"]
            for method in ("predict", "predict_proba"):
                assert hasattr(model, method) == (f"{name}.{method}" in stored)
                if hasattr(model, method):
                    found, expected = getattr(model, method)(rows), stored[f"{name}.{method}"]
                    if expected.dtype.kind == "f":
                        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6, err_msg=name)
                    else:
                        np.testing.assert_array_equal(found, expected, strict=True, err_msg=name)
