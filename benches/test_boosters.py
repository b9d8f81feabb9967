"""One booster beside YDF, which is made for running boosters. It has an environment of its own."""

from copy import deepcopy
from functools import partial

import joblib
import numpy as np
import pytest
from harness import Rival, own_code, scaled
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification

from fastvote import VotingClassifier

ydf = pytest.importorskip("ydf")
TREES, LEAVES, FIT_ROWS = scaled(200, 5), 31, 20_000


def test_lightgbm(race):
    X, y = make_classification(FIT_ROWS + scaled(200_000), 30, n_informative=15, random_state=0)
    X_fit, y, X = X[:FIT_ROWS], y[:FIT_ROWS], X[FIT_ROWS:]
    model = LGBMClassifier(n_estimators=TREES, num_leaves=LEAVES, verbose=-1).fit(X_fit, y)
    # YDF cannot read LightGBM's model, so it grows one of the same size.
    grown = ydf.GradientBoostedTreesLearner(
        label="y",
        num_trees=TREES,
        growing_strategy="BEST_FIRST_GLOBAL",
        max_num_nodes=LEAVES,
        max_depth=-1,
        validation_ratio=0.0,
        early_stopping="NONE",
    ).train({"x": X_fit.astype(np.float32), "y": y}, verbose=0)
    assert grown.num_trees() == TREES
    ours = deepcopy(VotingClassifier.from_fitted([model]))
    for rows in (X, X[:1]):
        # The peers get their input in the form that suits them best, at no cost.
        columns, threads = {"x": np.asfortranarray(rows, np.float32)}, min(joblib.cpu_count(), len(rows))
        rivals = own_code(lambda part: model.predict_proba(part)[:, 1], rows, name="LightGBM") | {
            "YDF": Rival(partial(grown.predict, columns, num_threads=threads), 2, tolerance=None),
        }
        race("one booster", f"{len(rows):,} rows", lambda rows=rows: ours.predict_proba(rows)[:, 1], rivals)
