"""The importers, one file a family, by the exact class that each is for.

An importer is a function `(estimator, graph, x) -> Prediction`. It raises NotNative for every option,
attribute and key that it has not been verified with. A model's importer gets a `ModelGraph`, and makes
native nodes. A wrapper's gets the ensemble's `Graph`, and calls `graph.convert` on the estimator inside.
"""

from collections.abc import Callable
from typing import Any

from ..._members.libraries import ClassKey
from ..nodes import Prediction
from . import boosters, lightgbm, linear, naive_bayes, sklearn_trees, wrappers, xgboost

Importer = Callable[[Any, Any, Any], Prediction]

MODELS: dict[ClassKey | None, Importer] = {
    key: importer
    for family in (boosters, lightgbm, linear, naive_bayes, sklearn_trees, xgboost)
    for key, importer in family.IMPORTERS.items()
}
WRAPPERS: dict[ClassKey | None, Importer] = dict(wrappers.IMPORTERS.items())
