"""scikit-learn's bagging."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..._members.columns import AsArray
from ..builder import Builder
from ..fields import attributes, only
from ..nodes import Node, Prediction, Value, require
from ..operations import aligned, averaged
from .sklearn_trees import are_plain_trees, averaged_trees, read_trees

_ATTRIBUTES = attributes(
    """
    bootstrap bootstrap_features estimator estimator_ estimator_params estimators_ estimators_features_
    max_features max_samples n_classes_ n_estimators oob_decision_function_ oob_prediction_ oob_score
    oob_score_ _max_features _max_samples _n_samples _sample_weight _seeds
    """
)


def import_bagging(model: Any, builder: Builder, x: Value) -> Prediction:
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
        return averaged_trees(
            model, trees, builder, builder.features(x), tie_margin=0.0 if model.n_jobs in (None, 1) else 1e-12
        )
    predictions = []
    for estimator, columns in parts:
        whole = np.array_equal(columns, np.arange(features))
        is_sparse = (
            isinstance(x, Node) and not whole and builder.input.are_sparse() and not model.bootstrap_features
        )
        if isinstance(x, Node) and is_sparse:
            data = {"features": features, "steps": [{"action": {"select": columns}}], "limit": None}
            own: Value = Node("entries", (x,), data, "sparse", 0)
        elif isinstance(x, Node):
            own = (
                x
                if whole
                else Node("columns", (x,), {"features": features, "picked": columns}, "features", 0)
            )
        else:
            own = builder.transform(AsArray(columns, takes_nan=True), x)
        prediction = builder.convert_part(estimator, own)
        predictions.append(
            aligned(prediction, estimator.classes_, model.n_classes_) if classifies else prediction
        )
        builder.input.format.sparse &= whole or is_sparse
        builder.input.format.dense &= not is_sparse
    builder.input.reads_an_array(x, features, nan=True)
    return averaged(predictions)
