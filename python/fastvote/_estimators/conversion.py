"""From scikit-learn's own voting ensembles."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import ensemble as sklearn_ensembles
from sklearn.pipeline import Pipeline

from .._members.columns import agreed_columns
from .._members.encoding import EncodedLabels
from .._members.entries import is_drop
from .._members.evaluation import ROW_ARGUMENTS
from .._members.labels import are_codes
from .._members.outputs import own_classes
from .._members.preprocessing import PREPROCESSOR
from .._members.wrappers import fresh_copy


def from_sklearn(cls: Any, given: Any) -> Any:
    expected = getattr(sklearn_ensembles, f"Voting{cls._kind.title()}")
    steps, theirs = _steps_and_last(given)
    if not isinstance(theirs, expected):
        raise TypeError(
            f"expected sklearn.ensemble.{expected.__name__}, or a Pipeline that ends in one, "
            f"not {type(theirs).__name__}"
        )
    if samplers := [name for name, step in steps if hasattr(step, "fit_resample")]:
        raise ValueError(
            f"the step {samplers[0]!r} resamples the rows, which a preprocessor cannot; "
            "convert the last step alone, and put it back in the pipeline"
        )
    if not getattr(theirs, "flatten_transform", True) and theirs.voting == "soft":
        warnings.warn("flatten_transform=False is not kept: `transform` returns 2-D arrays", stacklevel=3)
    steps, theirs = deepcopy((steps, theirs))
    preprocessor = Pipeline(steps) if len(steps) > 1 else steps[0][1] if steps else None
    # The usual evaluation sets go through a preprocessor in any case.
    if steps and (more := sorted({*(getattr(given, "transform_input", None) or ())} - {*ROW_ARGUMENTS})):
        preprocessor = Pipeline(steps, transform_input=more)
    rule = "majority" if getattr(theirs, "voting", None) == "hard" else "average"
    settings = {name: getattr(theirs, name) for name in ("weights", "n_jobs", "verbose")}
    ours = cls(theirs.estimators, rule, preprocessor=fresh_copy(preprocessor), **settings)
    if hasattr(theirs, "_sklearn_output_config"):
        ours.set_output(**theirs._sklearn_output_config)
    if not hasattr(theirs, "estimators_"):
        return ours
    names = [name for name, each in getattr(theirs, "named_estimators_", {}).items() if not is_drop(each)]
    entries = ours._entries(to_fit=True)
    estimators = dict(zip(names or entries.estimators, theirs.estimators_, strict=True))
    agreed_columns(cls.__name__, estimators if preprocessor is None else {PREPROCESSOR: preprocessor}).record(
        ours
    )
    if cls._kind == "classifier":
        ours.classes_ = theirs.le_.classes_
        estimators = {name: _decoding(each, ours.classes_) for name, each in estimators.items()}
    ours._n_outputs = 1
    ours._install(entries, estimators, preprocessor)
    return ours


def _steps_and_last(estimator: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The transformers of any pipelines around an estimator, with names that differ."""
    steps: dict[str, Any] = {}
    while isinstance(estimator, Pipeline):
        *before, (outer, estimator) = estimator.steps
        for name, step in before:
            if not isinstance(step, str | None):
                steps[f"{outer}-{name}" if name in steps else name] = step
    return list(steps.items()), estimator


def _decoding(member: Any, classes: np.ndarray) -> Any:
    """scikit-learn fits its members on codes, except the frozen ones."""
    own = own_classes(member)
    on_codes = own is None or (are_codes(own[0]) and len(own[0]) == len(classes))
    return EncodedLabels.around(member, classes) if on_codes and not are_codes(classes) else member
