"""What LightGBM, XGBoost and CatBoost have stored about their features' categories."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .boosters import TrainedBooster, folds_of
from .libraries import is_from
from .schema import Column, of_values

_NUMBER = Column("", "number")


def booster_of(model: Any) -> Any:
    """The library's own object behind a trained model; None for a model of any other library."""
    if isinstance(model, TrainedBooster):
        return folds_of(model.booster)[0][0]
    if is_from(model, "lightgbm"):
        return model.booster_
    if is_from(model, "xgboost"):
        return model.get_booster()
    return model if is_from(model, "catboost") else None


def booster_key(booster: Any) -> object:
    """Something quick to get, which changes when the booster is trained or loaded anew."""
    if is_from(booster, "xgboost"):
        kinds = booster.feature_types or ()
        return kinds, "c" in kinds and booster.save_config()
    if is_from(booster, "lightgbm"):
        return booster.num_trees(), core.digest(booster.pandas_categorical)[0]
    return booster.feature_names_, booster.get_cat_feature_indices()


def booster_columns(booster: Any) -> list[Column]:
    """One for each feature, without its name. Raises LookupError if its categories cannot be placed."""
    if is_from(booster, "xgboost"):
        return _of_xgboost(booster)
    if is_from(booster, "lightgbm"):
        return _of_lightgbm(booster)
    # It hashes the text of a category, so that 20 is "20".
    texts = {*booster.get_cat_feature_indices(), *booster.get_text_feature_indices()}
    vectors = booster.get_embedding_feature_indices()
    kinds = (
        "text" if at in texts else "unknown" if at in vectors else "number"
        for at in range(len(booster.feature_names_))
    )
    return [Column("", kind) for kind in kinds]  # type: ignore[arg-type]


def xgboost_categories(encoding: dict[str, Any]) -> list[Any] | None:
    """Those of one feature. None if a name is not ASCII before XGBoost 3.5, which cut such names short."""
    if "utf8_bytes" in encoding:
        text = np.asarray(encoding["utf8_bytes"]).astype(np.uint8).tobytes()
        return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]
    listed = np.asarray(encoding["values"]).tolist()
    if "offsets" not in encoding:
        return listed
    if not all(0 < byte < 128 for byte in listed):
        return None
    return [bytes(listed[start:end]).decode() for start, end in pairwise(encoding["offsets"])]


def _of_xgboost(booster: Any) -> list[Column]:
    columns = [_NUMBER] * booster.num_features()
    if positions := [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]:
        outer = core.read_ubjson(bytes(booster.save_raw("ubj")), "trees")["learner"]["gradient_booster"]
        if not (encodings := outer.get("gbtree", outer)["model"].get("cats", {}).get("enc")):
            raise LookupError("an XGBoost model from before version 3.1 has not stored its categories")
        for at in positions:
            listed = xgboost_categories(encodings[at])
            columns[at] = (
                Column("", "text", is_category=True)
                if listed is None
                else of_values("", listed, is_category=True)
            )
    return columns


def _of_lightgbm(booster: Any) -> list[Column]:
    """It keeps the categories of a frame's columns in their order, but not which columns those were.

    The features that it lists as categorical need not be the same: they lack any with ordered categories, and
    the user may have added integer ones. So the codes that it saw in each feature must tell.
    """
    text, listed = booster.model_to_string(1), booster.pandas_categorical or []
    # "[least:most]" for numbers, codes between colons for categories, or "none" for a constant.
    seen = text.partition("\nfeature_infos=")[2].partition("\n")[0].split()
    named = text.partition("[categorical_feature: ")[2].partition("]")[0].split(",")
    declared = [at for at, own in enumerate(seen) if str(at) in named or own[0] not in "[n"]

    def may_hold(at: int, categories: Sequence[Any], exactly: bool = False) -> bool:
        if seen[at] == "none":
            return not exactly
        codes = [
            float(code) for code in seen[at].strip("[]").split(":") if at not in declared or code != "-1"
        ]
        if exactly and at not in declared:
            return codes == [0, len(categories) - 1]
        return all(code.is_integer() and 0 <= code < len(categories) for code in codes)

    places, others = _extreme_places(listed, len(seen), may_hold)
    if len(declared) == len(listed) and all(map(may_hold, declared, listed)):
        # Unless it is a coincidence, of which another column with just such codes would be a sign.
        others = {*_extreme_places(listed, len(seen), lambda at, own: may_hold(at, own, True))} - {None}
        places, is_doubtful = tuple(declared), bool(others - {tuple(declared)})
    elif places is None or places != others:
        raise LookupError("a LightGBM model does not say which of its columns had which categories")
    else:
        is_doubtful = False
    columns = [_NUMBER] * len(seen)
    for at, categories in zip(places, listed):
        columns[at] = of_values("", categories, is_category=True, is_closed=is_doubtful)
    return columns


def _extreme_places(listed: Sequence[Any], features: int, fits: Callable[[int, Any], bool]) -> list[Any]:
    """The earliest features that could have these categories in turn, and the latest. None if none can."""

    def first(order: int) -> tuple[int, ...] | None:
        left = iter(range(features)[::order])
        found = [next((at for at in left if fits(at, own)), -1) for own in listed[::order]]
        return None if -1 in found else tuple(found[::order])

    return [first(1), first(-1)]
