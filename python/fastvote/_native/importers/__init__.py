"""The importers, one file a family, by the exact class that each is for.

An importer is a function `(estimator, graph, x) -> Prediction`. It raises NotNative for every option,
attribute and key that it has not been verified with. A model's importer gets a `ModelGraph`, and makes
native nodes. A wrapper's gets the ensemble's `Graph`, whose values can also come from own code. Both have
`convert`, for the estimators inside.
"""

from collections.abc import Callable
from typing import Any

from ..._members.libraries import ClassKey
from . import (
    adaboost,
    bagging,
    boosters,
    calibration,
    catboost,
    composites,
    lightgbm,
    linear,
    naive_bayes,
    neighbours,
    networks,
    sklearn_trees,
    svm,
    wrappers,
    xgboost,
)

# That of a classifier of several labels returns a prediction for each.
Importer = Callable[[Any, Any, Any], Any]

_FAMILIES = [adaboost, bagging, boosters, calibration, catboost, composites, lightgbm, linear, naive_bayes]
_FAMILIES += [neighbours, networks, sklearn_trees, svm, xgboost]
MODELS: dict[ClassKey | None, Importer] = {
    key: importer for family in _FAMILIES for key, importer in family.IMPORTERS.items()
}
WRAPPERS: dict[ClassKey | None, Importer] = dict(wrappers.IMPORTERS.items())
