"""scikit-learn's multilayer perceptrons."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..builder import Builder
from ..fields import attributes, only
from ..formats import InputFormat
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .probes import unsaturated

_ATTRIBUTES = attributes(
    """
    activation alpha batch_size best_loss_ best_validation_score_ beta_1 beta_2 coefs_ early_stopping epsilon
    hidden_layer_sizes intercepts_ learning_rate learning_rate_init loss loss_ loss_curve_ max_fun max_iter
    momentum n_iter_ n_iter_no_change n_layers_ n_outputs_ nesterovs_momentum out_activation_ power_t shuffle
    solver t_ tol validation_fraction validation_scores_ _best_coefs _best_intercepts _coef_indptr
    _intercept_indptr _label_binarizer _no_improvement_count _optimizer _random_state
    """
)


def import_network(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    first, classifies = model.coefs_[0], is_classifier(model)
    require(first.dtype != np.float32 or not builder.input.are_float32(), "it computes in float32")
    if classifies:
        require(model._label_binarizer.y_type_ in ("binary", "multiclass"), "it predicts several labels")
        require(len(model.classes_) > 1, "it has one class")
    builder.input.accept(x, len(first), unsaturated(first.T / len(first) ** 0.5), carries=True)
    builder.input.format, builder.input.call_seconds = InputFormat(sparse=True), 6e-5
    layers = [
        {"weights": weights, "biases": biases} for weights, biases in zip(model.coefs_, model.intercepts_)
    ]
    data = {"features": len(first), "activation": model.activation, "layers": layers}
    scores = Node("network", (x,), data, "numbers", model.n_outputs_)
    # No activation is steeper than 1.
    scores = builder.input.carried(scores, lambda errors: reduce(np.matmul, map(abs, model.coefs_), errors))
    return predicts(scores, model.out_activation_, classifies=classifies, tie_margin=1e-14)
