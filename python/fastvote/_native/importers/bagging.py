"""scikit-learn's bagging."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..fields import attributes, only
from ..model_graph import ModelGraph
from ..nodes import Node, Prediction, require
from ..operations import aligned, averaged
from .sklearn_trees import are_plain_trees, averaged_trees, read_trees

_ATTRIBUTES = attributes(
    """
    bootstrap bootstrap_features estimator estimator_ estimator_params estimators_ estimators_features_
    max_features max_samples n_classes_ n_estimators oob_decision_function_ oob_prediction_ oob_score
    oob_score_ _max_features _max_samples _n_samples _sample_weight _seeds
    """
)


def _bagging(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    estimators, classifies, features = model.estimators_, is_classifier(model), model.n_features_in_
    require(len(estimators) == model.n_estimators, "its number of estimators has been set since its fit")
    parts = list(zip(estimators, model.estimators_features_))
    if are_plain_trees(estimators) and (
        not classifies or all(each.n_classes_ == model.n_classes_ for each in estimators)
    ):
        trees = read_trees(estimators)
        for tree, (_, columns) in zip(trees, parts):
            tree.feature = columns[tree.feature.clip(0)]
        # Its workers each sum their own trees, which rounds differently.
        return averaged_trees(model, trees, graph, x, tie_margin=0.0 if model.n_jobs in (None, 1) else 1e-12)
    predictions = []
    for estimator, columns in parts:
        whole = np.array_equal(columns, np.arange(features))
        own = x if whole else Node("columns", (x,), {"features": features, "picked": columns}, "features", 0)
        prediction = graph.convert(estimator, own)
        predictions.append(
            aligned(prediction, estimator.classes_, model.n_classes_) if classifies else prediction
        )
        graph.input_format.sparse &= whole
    graph.reads_an_array(x, features, nan=True)
    return averaged(predictions)


IMPORTERS = {("sklearn", f"Bagging{kind}"): _bagging for kind in ("Classifier", "Regressor")}
