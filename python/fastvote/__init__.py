"""Voting ensembles on a Rust core."""

from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._arrays.threads import register_if_loaded
from ._fastvote_core import __version__
from ._runtime.install import needing_full_package

if TYPE_CHECKING:
    from ._arrays.functions import combine_labels, combine_proba, combine_values
    from ._deploy.compiling import compile
    from ._diagnose.diagnosis import diagnose
    from ._diagnose.report import Diagnosis
    from ._diagnose.theory import ensemble_error
    from ._estimators.cv import VotingClassifierCV, VotingRegressorCV
    from ._estimators.voting import VotingClassifier, VotingRegressor
    from ._explain.explaining import explain
    from ._explain.explanation import Explanation
    from ._members.boosters import TrainedBooster
    from ._members.encoding import EncodedLabels
    from ._predict.plan import MemberPlan, PredictionPlan, StepPlan
    from ._runtime.model import CompiledModel, load
    from ._select.selection import SelectionPath, select_weights

__all__ = [
    "CompiledModel",
    "Diagnosis",
    "EncodedLabels",
    "Explanation",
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
    "compile",
    "diagnose",
    "ensemble_error",
    "explain",
    "load",
    "select_weights",
]

# Loaded on first use, so that a compiled model and the array functions do not import scikit-learn or SciPy.
_LAZY = {
    "CompiledModel": "._runtime.model",
    "load": "._runtime.model",
    "compile": "._deploy.compiling",
    **dict.fromkeys(("combine_labels", "combine_proba", "combine_values"), "._arrays.functions"),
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
    "explain": "._explain.explaining",
    "Explanation": "._explain.explanation",
    "diagnose": "._diagnose.diagnosis",
    "ensemble_error": "._diagnose.theory",
    "select_weights": "._select.selection",
}

register_if_loaded()


def __getattr__(name: str) -> Any:
    if name in ("ensemble", "plotting"):
        return import_module(f".{name}", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with nullcontext() if _LAZY[name] == "._runtime.model" else needing_full_package(name):
        globals()[name] = value = getattr(import_module(_LAZY[name], __name__), name)
    # Pickles store this path, so the private modules are free to move.
    value.__module__ = __name__
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
