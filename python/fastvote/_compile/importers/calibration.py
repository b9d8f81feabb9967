"""scikit-learn's calibrated classifiers."""

from typing import Any

import numpy as np
from sklearn import calibration

from ..._members.registry import exact_class
from ..builder import Builder
from ..fields import attributes, names, only
from ..nodes import Node, Prediction, Value, require
from ..operations import affine, averaged, best, curves, decision_scores, link, noise_of, picked

_ATTRIBUTES = attributes("calibrated_classifiers_ cv ensemble estimator method")
_FOLD = names("calibrators classes estimator method")
_CALIBRATORS = {
    "sigmoid": "_SigmoidCalibration",
    "isotonic": "IsotonicRegression",
    "temperature": "_TemperatureScaling",
}
# From scikit-learn 1.10 it prefers probabilities to scores, and calibrates their logits.
_LOGITS = hasattr(calibration, "_get_calibration_logits")


def import_calibrated(model: Any, builder: Builder, x: Value) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    require(len(model.classes_) > 1, "it has one class")
    folds = [_fold(fold, model.classes_, builder, x) for fold in model.calibrated_classifiers_]
    return averaged([Prediction(each, best(each)) for each in folds])


def _fold(fold: Any, classes: np.ndarray, builder: Builder, x: Value) -> Node:
    only(vars(fold), _FOLD)
    estimator, method, calibrators = fold.estimator, fold.method, fold.calibrators
    require(
        all(exact_class(each) == ("sklearn", _CALIBRATORS[method]) for each in calibrators),
        "its calibrators are custom",
    )
    require(np.array_equal(estimator.classes_, classes), "one of its folds lacks a class")
    inner, binary = builder.convert_part(estimator, x), len(classes) == 2
    if hasattr(estimator, "decision_function") and not (_LOGITS and hasattr(estimator, "predict_proba")):
        scores, soft = decision_scores(inner, len(classes)), False
    else:
        assert isinstance(inner.outputs, Node)
        scores, soft = picked(inner.outputs, [1]) if binary else inner.outputs, True
    options: dict[str, Any] = {"noise": noise_of(inner.outputs if soft else scores), "of_probabilities": soft}
    if soft and _LOGITS and method != "isotonic":
        options["clip"] = np.finfo(np.float32 if scores.float32 else np.float64).eps
    if method == "sigmoid":
        listed = [{"slope": each.a_, "offset": each.b_} for each in calibrators]
        return curves(scores, listed, logits="clip" in options, **options)
    if method == "isotonic":
        require(all(each.out_of_bounds == "clip" for each in calibrators), "it refuses scores out of bounds")
        require(scores.float32 or calibrators[0].X_thresholds_.dtype == np.float64, "it mixes float types")
        listed = [{"xs": each.X_thresholds_, "ys": each.y_thresholds_} for each in calibrators]
        return curves(scores, listed, uniform=True, **options)
    power = float(calibrators[0].beta_)
    if not soft:
        logits = affine([(scores, power * (2 * np.eye(1) if binary else np.eye(len(classes))))])
        return link(logits, "logistic" if binary else "softmax", float32=scores.float32)
    if binary:
        scores = affine([(scores, np.array([[-1.0, 1.0]]))], [1, 0], noise=options["noise"] / 2)
    return curves(scores, [{"power": power, "offset": 0 if _LOGITS else 1e-12}] * len(classes), **options)
