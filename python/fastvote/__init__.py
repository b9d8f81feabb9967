"""Voting ensembles on a Rust core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._arrays.functions import combine_labels, combine_proba, combine_values
from ._arrays.threads import register_with_threadpoolctl
from ._fastvote_core import __version__

if TYPE_CHECKING:
    from ._diagnose.diagnosis import diagnose
    from ._diagnose.report import Diagnosis
    from ._diagnose.theory import ensemble_error
    from ._estimators.cv import VotingClassifierCV, VotingRegressorCV
    from ._estimators.voting import VotingClassifier, VotingRegressor
    from ._members.boosters import TrainedBooster
    from ._members.encoding import EncodedLabels
    from ._predict.plan import MemberPlan, PredictionPlan, StepPlan
    from ._select.selection import SelectionPath, select_weights

__all__ = [
    "Diagnosis",
    "EncodedLabels",
    "MemberPlan",
    "PredictionPlan",
    "SelectionPath",
    "StepPlan",
    "TrainedBooster",
    "VotingClassifier",
    "VotingClassifierCV",
    "VotingRegressor",
    "VotingRegressorCV",
    "__version__",
    "combine_labels",
    "combine_proba",
    "combine_values",
    "diagnose",
    "ensemble_error",
    "select_weights",
]

# Loaded on first use, so that the array functions do not pay for importing scikit-learn or SciPy.
_LAZY = {
    "Diagnosis": "._diagnose.report",
    "MemberPlan": "._predict.plan",
    "PredictionPlan": "._predict.plan",
    "StepPlan": "._predict.plan",
    "SelectionPath": "._select.selection",
    "EncodedLabels": "._members.encoding",
    "TrainedBooster": "._members.boosters",
    "VotingClassifier": "._estimators.voting",
    "VotingRegressor": "._estimators.voting",
    "VotingClassifierCV": "._estimators.cv",
    "VotingRegressorCV": "._estimators.cv",
    "diagnose": "._diagnose.diagnosis",
    "ensemble_error": "._diagnose.theory",
    "select_weights": "._select.selection",
}

# Pickles store this path, so the private modules are free to move.
for _function in (combine_labels, combine_proba, combine_values):
    _function.__module__ = __name__

register_with_threadpoolctl()


def __getattr__(name: str) -> Any:
    if name in ("ensemble", "plotting"):
        return import_module(f".{name}", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name], __name__), name)
    value.__module__ = __name__
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
