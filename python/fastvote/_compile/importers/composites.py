"""Models that are made of others: one for each class or target, or a stack."""

from typing import Any

from sklearn.base import is_classifier

from ..builder import Builder
from ..fields import attributes, only
from ..nodes import Node, Prediction, Value, require
from ..operations import curves, decision_scores, label, noise_of, one_hot, picked, side_by_side, straight

_PARTS = attributes("estimator estimators_ label_binarizer_")
_STACK = attributes(
    """
    cv estimators estimators_ final_estimator final_estimator_ named_estimators_ passthrough stack_method
    stack_method_ _label_encoder _n_feature_outs
    """
)


def import_one_versus_rest(model: Any, builder: Builder, x: Value) -> Prediction:
    only(vars(model), _PARTS)
    require(model.label_binarizer_.y_type_ in ("binary", "multiclass"), "it predicts several labels")
    require(all(map(is_classifier, model.estimators_)), "its parts are no classifiers")
    parts: list[Any] = [builder.convert_part(each, x) for each in model.estimators_]
    chances = side_by_side([picked(part.outputs, [1]) for part in parts])
    if decides := all(hasattr(each, "decision_function") for each in model.estimators_):
        scores = side_by_side([decision_scores(part, 2) for part in parts])
    else:
        scores = chances if len(parts) > 1 else parts[0].outputs
    # Versions differ on which of equal scores wins.
    labels = label(scores, tie_margin=1e-6 if scores.float32 else 1e-12)
    if not hasattr(model, "predict_proba"):
        outputs = one_hot(labels)
    else:
        outputs = curves(
            chances, [straight(0, 1)] * len(parts), noise=noise_of(chances), of_probabilities=True
        )
    return Prediction(outputs, labels, scores if decides else None)


def import_by_target(model: Any, builder: Builder, x: Value) -> Prediction:
    only(vars(model), _PARTS)
    return Prediction(side_by_side([builder.convert_part(each, x).outputs for each in model.estimators_]))


def import_by_label(model: Any, builder: Builder, x: Value) -> list[Prediction]:
    only(vars(model), _PARTS)
    return [builder.convert_part(each, x) for each in model.estimators_]


def import_stack(model: Any, builder: Builder, x: Value) -> Prediction:
    only(vars(model), _STACK)
    classifies, columns = is_classifier(model), list[Any]()
    require(not isinstance(getattr(model, "_label_encoder", None), list), "it predicts several labels")
    for estimator, method in zip(model.estimators_, model.stack_method_, strict=True):
        part: Any = builder.convert_part(estimator, x)
        if method == "decision_function":
            columns.append(decision_scores(part, len(model.classes_)))
        elif method == "predict" and is_classifier(estimator):
            columns.append(picked(part.labels, estimator.classes_[:, None]))
        else:
            columns.append(
                picked(part.outputs, [1]) if classifies and part.outputs.width == 2 else part.outputs
            )
    inputs = (side_by_side(columns), *([builder.features(x)] if model.passthrough else []))
    # Only a linear model can read this. Where another splits, the rounding of its input could decide.
    return builder.convert_part(model.final_estimator_, Node("stacked", inputs, {}, "features", 0))
