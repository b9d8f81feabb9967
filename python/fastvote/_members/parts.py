"""What can be asked of a member, which may or may not follow scikit-learn's conventions."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

# Libraries whose own classes behave as their documentation says; a subclass from elsewhere may not.
KNOWN_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost", "fastvote")


def library(part: Any) -> str:
    """The package that defines the exact class of `part`."""
    return type(part).__module__.partition(".")[0]


def is_from(part: Any, package: str, name: str | None = None) -> bool:
    """Whether `part` is an instance of a package's class, found without importing the package."""
    return any(
        str(base.__module__).partition(".")[0] == package and name in (None, base.__name__)
        for base in type(part).__mro__
    )


def has_parameters(part: Any) -> bool:
    return hasattr(part, "get_params") and hasattr(part, "set_params") and not isinstance(part, type)


def parameters(part: Any, *, deep: bool = False) -> dict[str, Any]:
    """An estimator's parameters; none for any other object."""
    return part.get_params(deep=deep) if has_parameters(part) else {}


def parts(part: Any) -> Iterator[Any]:
    """An estimator and every estimator inside it, frozen ones and a search's winner included."""
    if isinstance(part, (list, tuple, dict)):
        for item in part.values() if isinstance(part, dict) else part:
            yield from parts(item)
    elif (hasattr(part, "fit") or hasattr(part, "predict")) and not isinstance(part, type):
        yield part
        yield from parts([parameters(part), getattr(part, "__dict__", {}).get("best_estimator_")])


def has_tags(estimator: Any) -> bool:
    # A class with a mixin but no `BaseEstimator` has the method, and fails in it.
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    try:
        get_tags(estimator)
    except AttributeError:
        return False
    return True


def fresh_copy(part: Any) -> Any:
    """An unfitted copy, so that the caller's object is left alone."""
    if type(part) in (list, tuple):
        return type(part)(map(fresh_copy, part))
    if type(part) is dict:
        return {name: fresh_copy(value) for name, value in part.items()}
    if not has_parameters(part) and not hasattr(part, "__sklearn_clone__"):
        return deepcopy(part)
    if not isinstance(part, FrozenEstimator) and any(map(_defeats_clone, parts(part))):
        return type(part)(**fresh_copy(parameters(part)))
    return clone(part, safe=False)


def _defeats_clone(part: Any) -> bool:
    # CatBoost's `get_params` copies lists such as `cat_features`, which `clone` takes for a fault.
    return is_from(part, "catboost") and not all(map(np.isscalar, parameters(part).values()))
