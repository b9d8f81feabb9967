"""Checks on members that are trained, whether by the ensemble or before it."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .calling import Member, blame
from .labels import are_codes, united_classes
from .libraries import library
from .outputs import own_classes
from .targets import Classes, per_output
from .wrappers import thawed, unwrapped

# Under these rules a single zero decides the row.
NEED_PROBABILITIES = ("product", "min", "max")


def check_trained(name: str, estimator: Any) -> None:
    model = thawed(estimator)
    if isinstance(model, (str, type)) or not library(model).is_trained(model):
        raise NotFittedError(
            f"member {name!r} is not a trained model; fit it first, or leave the fitting to the ensemble"
        )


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
        with blame(name):
            own = _classes_by_output(estimator)
        if own is None:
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
            f"no member has `classes_` ({', '.join(map(repr, trained))}); set it on one, or call `fit` "
            "with FrozenEstimator members"
        )
    for name, estimator in trained.items():
        _warn_of_codes(name, estimator, outputs)
    return outputs if len(outputs) > 1 else outputs[0]


_CODES_REMEDY = "If a model was trained on codes, pass EncodedLabels.around(model, labels) in its place"


def _warn_of_codes(name: str, estimator: Any, outputs: list[np.ndarray]) -> None:
    """XGBoost can only have been trained on 0..K-1, which need not be what the other members call 0..K-1."""
    if library(unwrapped(estimator)[1]).takes_only_codes:
        own = own_classes(estimator)
        if own and len(outputs) == 1 and are_codes(own[0]) and len(own[0]) < len(outputs[0]):
            message = f"member {name!r} knows the classes {own[0]} of {outputs[0]}. {_CODES_REMEDY}"
            warnings.warn(message, stacklevel=5)


def _classes_by_output(estimator: Any) -> list[np.ndarray] | None:
    own, model = own_classes(estimator), unwrapped(estimator)[1]
    if own and len(own) == 1 and (count := library(model).label_count(model)) > 1:
        return [np.arange(2) for _ in range(count)]
    return own


def check_known_classes(member: Member, classes: np.ndarray | list[np.ndarray]) -> None:
    """For a member that was put in after `fit`."""
    for own, known in zip(_classes_by_output(member.estimator) or [], per_output(classes)):
        if new := set(own.tolist()) - set(known.tolist()):
            raise NotFittedError(
                f"member {member.name!r} has the classes {sorted(new)}, which the ensemble was not fitted "
                "with; call `fit` again, or build a new ensemble with `from_fitted`"
            )
