"""Unfitted parts in scikit-learn's diagram of a fitted ensemble."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._members.wrappers import parts


def drawable(estimator: Any) -> Any:
    """The estimator or, if the diagram would fail on the column names of a part, a copy that has none.

    The diagram asks every part for its names, and expects an error from one that is not fitted.
    """
    if not any(map(_gives_no_list, parts(estimator))):
        return estimator
    copy = deepcopy(estimator)
    for part in list(filter(_gives_no_list, parts(copy))):
        part.get_feature_names_out = _no_names
    return copy


def _no_names() -> list[str]:
    raise NotFittedError


def _gives_no_list(part: Any) -> bool:
    """An unfitted `FunctionTransformer` gives `np.asarray(None)`."""
    with suppress(Exception):
        return np.ndim(part.get_feature_names_out()) == 0
    return False
