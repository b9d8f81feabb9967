"""Checks on members that are trained, whether by the ensemble or before it."""

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .labels import are_codes, united_classes
from .outputs import Member, own_classes
from .parts import has_tags, is_from, parts
from .targets import Classes, per_output

# Under these rules a single zero decides the row.
NEED_PROBABILITIES = ("product", "min", "max")


def check_trained(name: str, estimator: Any) -> None:
    model = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    message = f"member {name!r} is not a trained model; fit it first, or leave the fitting to the ensemble"
    if isinstance(model, (str, type)) or (is_from(model, "catboost") and not model.is_fitted()):
        raise NotFittedError(message)
    if hasattr(model, "fit") and has_tags(model) and not is_from(model, "catboost"):
        check_is_fitted(model, msg=message.replace("%", "%%"))


def check_probabilities(members: Iterable[Member], rule: str) -> None:
    for member in members:
        if (
            rule in NEED_PROBABILITIES
            and member.weight > 0
            and not hasattr(member.estimator, "predict_proba")
        ):
            raise ValueError(
                f"member {member.name!r} has no predict_proba, so under the {rule!r} rule it would decide "
                "every row alone. Wrap it in CalibratedClassifierCV, or use 'average', 'median' or 'majority'"
            )


def all_classes(classes: Classes, trained: Mapping[str, Any]) -> np.ndarray | list[np.ndarray]:
    """The classes of y, if there is one, and those that the trained members know."""
    outputs = per_output(classes)
    for name, estimator in trained.items():
        if (own := _classes_by_output(estimator)) is None:
            continue
        if outputs and len(own) != len(outputs):
            raise ValueError(f"member {name!r} has {len(own)} outputs where {len(outputs)} are expected")
        try:
            outputs = [united_classes(pair) for pair in zip(outputs or own, own)]
        except ValueError as error:
            raise ValueError(
                f"the classes of member {name!r} do not match: {error}. {_CODES_REMEDY}"
            ) from None
    if not outputs:
        raise ValueError(
            "no member has `classes_`; set it on one, or call `fit` with FrozenEstimator members"
        )
    for name, estimator in trained.items():
        _warn_of_codes(name, estimator, outputs)
    return outputs if len(outputs) > 1 else outputs[0]


_CODES_REMEDY = "If a model was trained on codes, pass EncodedLabels.around(model, labels) in its place"


def _warn_of_codes(name: str, estimator: Any, outputs: list[np.ndarray]) -> None:
    """XGBoost can only have been trained on 0..K-1, which need not be what the other members call 0..K-1."""
    if any(is_from(part, "xgboost") for part in parts(estimator)):
        own = own_classes(estimator)
        if own and len(outputs) == 1 and are_codes(own[0]) and len(own[0]) < len(outputs[0]):
            message = f"member {name!r} knows the classes {own[0]} of {outputs[0]}. {_CODES_REMEDY}"
            warnings.warn(message, stacklevel=5)


def _classes_by_output(estimator: Any) -> list[np.ndarray] | None:
    own = own_classes(estimator)
    if own and len(own) == 1 and (count := max(map(_label_count, parts(estimator)), default=1)) > 1:
        return [np.arange(2) for _ in range(count)]
    return own


def _label_count(model: Any) -> int:
    """The outputs of a multilabel model whose `classes_` reads like that of a single output; else 1."""
    state = getattr(model, "__dict__", {})
    if is_from(model, "xgboost", "XGBClassifier") and model.__sklearn_is_fitted__():
        settings = json.loads(model.get_booster().save_config())
        return int(settings["learner"]["learner_model_param"]["num_target"])
    if is_from(model, "catboost"):
        loss = model.get_all_params().get("loss_function") if model.is_fitted() else None
        multilabel = loss in ("MultiLogloss", "MultiCrossEntropy")
    else:
        # MLPs, ridge classifiers and one-vs-rest keep the binarizer that saw y.
        binarizer = state.get("_label_binarizer", state.get("label_binarizer_"))
        multilabel = getattr(binarizer, "y_type_", None) == "multilabel-indicator"
    return len(model.classes_) if multilabel else 1


def check_known_classes(member: Member, classes: np.ndarray | list[np.ndarray]) -> None:
    """For a member that was put in after `fit`."""
    for own, known in zip(_classes_by_output(member.estimator) or [], per_output(classes)):
        if new := set(own.tolist()) - set(known.tolist()):
            raise NotFittedError(
                f"member {member.name!r} has the classes {sorted(new)}, which the ensemble was not fitted "
                "with; call `fit` again, or build a new ensemble with `from_fitted`"
            )
