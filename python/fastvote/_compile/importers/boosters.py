"""LightGBM's and XGBoost's own boosters."""

from typing import Any

from ..._members.boosters import folds_of
from ..._members.libraries import is_from
from ..builder import Builder
from ..fields import attributes, only, require_version
from ..nodes import Node, Prediction, require
from . import lightgbm, xgboost


def import_booster(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), attributes("booster kind"))
    classifies = model.kind == "classifier"
    if is_from(model.booster, "xgboost"):
        require_version("XGBoost")
        return xgboost.read_model(model.booster, builder, x, classifies=classifies)
    require_version("LightGBM")
    folds = folds_of(model.booster)
    categories = folds[0][0].pandas_categorical
    require(all(fold.pandas_categorical == categories for fold, _ in folds), "its folds' categories differ")
    texts = [lightgbm.text_of(fold, rounds, builder) for fold, rounds in folds]
    prediction = lightgbm.read_models(texts, categories, builder, x, classifies=classifies)
    # It casts those to float32.
    builder.input.format.reads_objects = False
    return prediction
