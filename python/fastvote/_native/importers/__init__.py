"""Fitted models as plain arrays, one module a library."""

from typing import Any

from ..._members.parts import library
from . import lightgbm, sklearn_linear, sklearn_trees, xgboost
from .forms import Imported, NotNative, require

# By package and class name, so that no library is imported for the sake of a lookup.
_IMPORTERS = {
    (package, name): importer
    for package, module in [
        ("sklearn", sklearn_linear),
        ("sklearn", sklearn_trees),
        ("lightgbm", lightgbm),
        ("xgboost", xgboost),
    ]
    for name, importer in module.IMPORTERS.items()
}


def import_model(estimator: Any) -> Imported:
    """Raises NotNative for anything but the exact classes and options that are known to agree."""
    kind = type(estimator)
    importer = _IMPORTERS.get((library(estimator), kind.__name__))
    if importer is None:
        raise NotNative(f"{kind.__name__} has no native form")
    replaced = [name for name, value in vars(estimator).items() if callable(value) and hasattr(kind, name)]
    require(not replaced, f"its {' and '.join(replaced)} has been replaced")
    return importer(estimator)
