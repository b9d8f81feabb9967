"""Voting ensembles on a Rust core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._arrays import combine_labels, combine_proba, combine_values
from ._fastvote_core import __version__
from ._threads import register_with_threadpoolctl

if TYPE_CHECKING:
    from ._cv import VotingClassifierCV, VotingRegressorCV
    from ._diagnosis import diagnose
    from ._labels import EncodedLabels
    from ._selection import select_weights
    from ._theory import ensemble_error
    from ._voting import VotingClassifier, VotingRegressor

__all__ = [
    "EncodedLabels",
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
    "EncodedLabels": "._labels",
    "VotingClassifier": "._voting",
    "VotingRegressor": "._voting",
    "VotingClassifierCV": "._cv",
    "VotingRegressorCV": "._cv",
    "diagnose": "._diagnosis",
    "ensemble_error": "._theory",
    "select_weights": "._selection",
}

register_with_threadpoolctl()


def __getattr__(name: str) -> Any:
    if name == "plotting":
        return import_module(".plotting", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
