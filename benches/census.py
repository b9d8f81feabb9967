"""The ensembles of census.tsv, with their members' defaults, fitted on 3,000 rows."""

import ast
import csv
import re
from functools import cache
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from harness import scaled
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.utils import Bunch, all_estimators
from workloads import VERSIONS, Workload, named, on_disk
from xgboost import XGBClassifier, XGBRegressor

with Path(__file__).with_suffix(".tsv").open() as lines:
    ROWS = list(csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"))

_CLASSES = dict(all_estimators())
_CLASSES |= {cls.__name__: cls for cls in (XGBClassifier, XGBRegressor, BalancedRandomForestClassifier)}
# What the descriptions leave open, and what keeps members quiet.
_CLASSES |= {
    "LGBMClassifier": lambda: LGBMClassifier(verbose=-1),
    "LGBMRegressor": lambda: LGBMRegressor(verbose=-1),
    "CatBoostClassifier": lambda: CatBoostClassifier(verbose=0, allow_writing_files=False),
    "CatBoostRegressor": lambda: CatBoostRegressor(verbose=0, allow_writing_files=False),
    "ColumnTransformer": lambda: make_column_transformer((StandardScaler(), list(range(20)))),
    "Sampler": RandomUnderSampler,
    "GridSearchCV": lambda inner: dict(all_estimators())["GridSearchCV"](inner, {}, cv=2),
    "StackingClassifier": lambda: ensemble.StackingClassifier(
        named([member("RandomForestClassifier"), member("LogisticRegression")])
    ),
}


def member(description):
    if " > " in description:
        return make_pipeline(*map(member, description.split(" > ")))
    name, inner, arguments = re.fullmatch(r"(\w+)(?:\[(.*)\])?(\(.*\))?", description).groups()
    keywords = ast.parse("f" + (arguments or "()"), mode="eval").body.keywords
    settings = {each.arg: ast.literal_eval(each.value) for each in keywords}
    return _CLASSES[name](*([member(inner)] if inner else []), **settings)


@cache
def data(kind, classes):
    """Rows to fit on, their targets, and rows to predict. Without classes, for regression."""
    to_fit, rows = scaled(3000, 200), scaled(3000, 200) + scaled(20_000)
    if kind == "text":
        X, y = _documents(rows, classes)
    elif classes:
        X, y = make_classification(rows, 20, n_informative=10, n_classes=classes, flip_y=0.03, random_state=0)
    else:
        X, y = make_regression(rows, 20, n_informative=10, noise=20, random_state=0)
    return X[:to_fit], y[:to_fit], X[to_fit:]


def _documents(rows, classes, words=5000, length=60):
    """TF-IDF of made-up texts: words follow Zipf's law, and each class favours some."""
    rng = np.random.default_rng(0)
    y, chances = rng.integers(classes, size=rows), np.exp(rng.normal(0, 0.5, (classes, words)))
    chances = np.cumsum(chances / np.arange(10, words + 10), axis=1)
    drawn = [np.searchsorted(chances[label], rng.random(length) * chances[label, -1]) for label in y]
    places = (np.arange(rows).repeat(length).astype(np.int32), np.ravel(drawn).astype(np.int32))
    counts = sparse.csr_matrix((np.ones(rows * length), places), (rows, words))
    return TfidfTransformer().fit_transform(counts).sorted_indices(), y


@on_disk
def fitted(description, kind, classes, rows, versions):
    np.random.seed(0)  # noqa: NPY002 (it is what members without a seed draw from)
    return member(description).fit(*data(kind, classes)[:2])


def case(number):
    """Every other classifier has three classes, unless scikit-learn's majority would fail on CatBoost."""
    row = ROWS[number]
    classes = 0 if row["rule"] == "regression" else 2 + number % 2
    classes = 2 if row["rule"] == "hard" and "CatBoost" in row["members"] else classes
    _, y, X = data(row["input"], classes)
    members = [fitted(each, row["input"], classes, len(y), VERSIONS) for each in row["members"].split(" + ")]
    if classes:
        theirs = ensemble.VotingClassifier(named(members), voting=row["rule"])
        theirs.le_ = LabelEncoder().fit(y)
        theirs.classes_ = theirs.le_.classes_
    else:
        theirs = ensemble.VotingRegressor(named(members))
    theirs.estimators_, theirs.named_estimators_ = members, Bunch(**dict(named(members)))
    return Workload(theirs, 0.0, X, "predict_proba" if row["rule"] == "soft" else "predict")
