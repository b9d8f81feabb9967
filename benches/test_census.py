"""The ensembles that people build, and their members alone."""

from copy import deepcopy
from functools import partial

import census
import numpy as np
import pytest
from harness import Rival, own_code, scaled
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from workloads import data

from fastvote import VotingClassifier, VotingRegressor
from fastvote import _fastvote_core as core

pytestmark = pytest.mark.filterwarnings("ignore")


def test_ensembles(race, limit):
    speedups, firsts, threaded, native = [], [], [], 0
    for number, row in enumerate(census.ROWS):
        work, built = census.case(number), []

        def call(work=work, built=built):
            """The first call includes `from_fitted`, and the members stay shared, as it leaves them."""
            if not built:
                built.append(work.shared())
            return getattr(built[0], work.method)(work.X)

        name = f"{number} {row['rule']}, {row['input']}: {row['members']}"[:90]
        rivals = own_code(getattr(work.theirs, work.method), work.X, 0.9)
        times = race("census", name, call, rivals, tolerance=1e-5 if "XGB" in row["members"] else 1e-9)
        speedups.append(times["scikit-learn"]["seconds"] / times[name]["seconds"])
        firsts.append(times["scikit-learn"]["first"] / times[name]["first"])
        threaded.append(min(times[rival]["seconds"] for rival in rivals) / times[name]["seconds"])
        native += all(each.native for each in built[0].prediction_plan())
    for figure, value, least in [
        ("median speed-up", np.median(speedups), 25),
        ("tenth percentile", np.quantile(speedups, 0.1), 8),
        ("worst", min(speedups), 0.9),
        ("median speed-up of the first call", np.median(firsts), 8),
        ("median speed-up over the faster of one and two threads", np.median(threaded), 1),
    ]:
        limit(f"census, {figure}", value, least=least, unit="x")
    limit("census, fully native", 100 * native / len(census.ROWS), least=95, unit="%")


# Each member's description, input and classes, and the speed-up wanted over its own code.
MEMBERS = [
    ("SVC", "table", 2, 40),
    ("SVC(probability=True)", "table", 3, 40),
    ("SVR", "table", 0, 40),
    ("CalibratedClassifierCV[SVC]", "table", 10, 30),
    ("KNeighborsClassifier", "table", 3, 3),
    ("RandomForestClassifier", "table", 2, 25),
    ("RandomForestClassifier", "table", 3, 25),
    ("RandomForestRegressor", "table", 0, 25),
    ("ExtraTreesClassifier", "table", 2, 25),
    ("MLPClassifier", "table", 3, 4),
    ("CatBoostClassifier", "table", 2, 2),
    ("CatBoostClassifier", "table", 3, 2),
    ("AdaBoostClassifier", "table", 2, 25),
    ("AdaBoostRegressor", "table", 0, 25),
    ("BaggingClassifier", "table", 2, 12),
    ("CalibratedClassifierCV[RandomForestClassifier]", "table", 2, 12),
    ("GridSearchCV[LGBMClassifier]", "table", 2, 12),
    ("TransformedTargetRegressor[LGBMRegressor]", "table", 0, 12),
    ("RandomForestClassifier", "text", 3, 8),
    ("LogisticRegression", "text", 2, 3),
    ("LogisticRegression", "text", 3, 3),
    ("MultinomialNB", "text", 2, 3),
]


def race_alone(race, case, model, X, target, peers=None):
    """On each instruction set that is in wide use."""
    classifies, method = (
        is_classifier(model),
        "predict_proba" if hasattr(model, "predict_proba") else "predict",
    )
    rule = "majority" if classifies and method == "predict" else "average"
    sets, calls = core.instruction_sets(), {}

    def on(name, ours):
        core.force_instruction_set(name)
        return getattr(ours, method)(X)

    for name in (each for each in sets if each in (sets[0], "avx2")):
        # A native form is made for the instruction set of the moment.
        core.force_instruction_set(name)
        ours = deepcopy((VotingClassifier if classifies else VotingRegressor).from_fitted([model], rule))
        ours.prediction_plan()
        calls[name] = partial(on, name, ours)
    rivals = own_code(getattr(model, method), X, target, "own code")
    rivals |= {
        name: Rival(partial(getattr(peer, method), X), 2, tolerance=None)
        for name, peer in (peers or {}).items()
    }
    race(f"members, target {target}x", case, calls, rivals)
    core.force_instruction_set(sets[0])


def with_onedal(model, X, y):
    """The same model in oneDAL, which has to fit its own."""
    module = {"SVC": "svm", "SVR": "svm", "KNeighborsClassifier": "neighbors"}.get(type(model).__name__)
    if module is None or getattr(model, "probability", False) is True:
        return {}
    cls = getattr(pytest.importorskip(f"sklearnex.{module}"), type(model).__name__)
    return {"oneDAL": cls().fit(X, y)}


@pytest.mark.parametrize(("description", "kind", "classes", "target"), MEMBERS)
def test_member(race, description, kind, classes, target):
    X_fit, y, X = census.data(kind, classes)
    model = census.fitted(description, kind, classes, len(y), census.VERSIONS)
    case = f"{description}, {kind}" + f", {classes} classes" * bool(classes)
    race_alone(race, case, model, X, target, with_onedal(model, X_fit, y))


@pytest.mark.parametrize(
    ("points", "features", "tied", "target"),
    [
        (5000, 4, False, 10),
        (5000, 12, False, 10),
        (500_000, 4, False, 1),
        (500_000, 20, False, 1),
        (5000, 4, True, 1),
        (5000, 20, True, 1),
    ],
)
def test_neighbours(race, points, features, tied, target):
    points, rows = scaled(points, 200), scaled(2000 if points * features > 5e6 else 20_000)
    X, y = make_classification(points + rows, features, n_informative=features, n_redundant=0, random_state=0)
    X = (X / 2).round() if tied else X
    model = census.member("KNeighborsClassifier").fit(X[:points], y[:points])
    peers = with_onedal(model, X[:points], y[:points]) if target > 1 else {}
    race_alone(
        race, f"neighbours, {points:,} x {features}{', tied' * tied}", model, X[points:], target, peers
    )


def test_catboost_with_categories(race):
    X_fit, y, X = (each[: scaled(20_000, 300)] for each in data("flights"))
    model = clone(census.member("CatBoostClassifier"))
    model.set_params(iterations=scaled(300, 5), cat_features=list(X.select_dtypes("category"))).fit(X_fit, y)
    race_alone(race, "CatBoost with categories, flights", model, X, 4)
