"""scikit-learn's nearest neighbours."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from ..builder import Builder
from ..fields import attributes, only
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .probes import like_rows

_ATTRIBUTES = attributes(
    """
    algorithm effective_metric_ effective_metric_params_ leaf_size metric metric_params n_neighbors
    n_samples_fit_ outputs_2d_ p radius weights _fit_method _fit_X _tree _y
    """
)
# Sparse rows are made dense if that has at most this many values for each that they store.
_MOST_FILLED = 20
_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}


def import_neighbours(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    brute, classifies, power = (
        model._fit_method == "brute",
        is_classifier(model),
        _POWERS.get(model.effective_metric_),
    )
    # Some of its methods read the parameters, and others what `fit` made of them.
    require(power and power == _POWERS.get(model.metric, model.p), f"its metric is {model.effective_metric_}")
    require(model.weights in (None, "uniform", "distance"), f"its weights are {model.weights}")
    require(not classifies or not model.outputs_2d_, "it predicts several labels")
    points: Any = model._fit_X if brute else np.asarray(model._tree.data)
    if is_sparse := sparse.issparse(points):
        require(
            np.prod(points.shape) <= min(_MOST_FILLED * points.nnz, 1 << 24),
            "it was fitted on very sparse rows",
        )
        points, builder.input.format.fills_sparse = points.toarray(), True
    features, narrow = points.shape[1], points.dtype == np.float32 and builder.input.are_float32()
    builder.input.accept(x, features, like_rows(points), carries=True)
    builder.input.call_seconds, builder.input.cycle_seconds, builder.input.probe_is_typical = (
        3e-4,
        5e-10,
        True,
    )
    rounding = (2 + features**0.5) * float(np.finfo(np.float32 if narrow else np.float64).eps)
    data = {"features": features, "points": points, "k": model.n_neighbors, "manhattan": power == 1}
    # Brute search expands the square of a difference, so its error grows with the row's distance from zero.
    # It does that in float64, except for the squares of sparse rows.
    cancelling = rounding if is_sparse else (2 + features**0.5) * float(np.finfo(np.float64).eps)
    data |= {"relative_error": 2 * rounding, "cancelling_error": 4 * cancelling * (brute and power == 2)}
    if builder.input.errors.size and power == 1:
        data["absolute_error"] = builder.input.errors.sum()
    elif builder.input.errors.size:
        # A row that moves by m moves a squared distance d by 2 m sqrt(d), at most m (d / s + s) for any s.
        moved, size = np.linalg.norm(builder.input.errors), np.linalg.norm(points.std(axis=0)) / 4
        data |= {"relative_error": 2 * rounding + moved / size, "absolute_error": moved * (size + moved)}
    width = len(model.classes_) if classifies else model._y[0].size
    data |= {"targets": model._y, "classifies": classifies, "width": width}
    float32 = model._y.dtype == np.float32
    scores = Node(
        "neighbours",
        (x,),
        data | {"by_distance": model.weights == "distance", "settles_ties": builder.stands_alone},
        "numbers",
        width,
    )
    return predicts(scores, "identity", classifies=classifies, float32=float32)
