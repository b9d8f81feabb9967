"""Reads from trained members how the columns that they expect were held."""

import math
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._members.columns import Columns, first_reader, first_readers, picks_by_name, trained_names
from .._members.libraries import is_from, library
from .._members.records import RecordFormat
from .._members.wrappers import opened
from .._native.importers.xgboost import category_names


def reads_dicts(estimator: Any) -> bool:
    return any(
        is_from(first_reader(estimator), "sklearn", name) for name in ("DictVectorizer", "FeatureHasher")
    )


def record_format(estimators: Sequence[Any], columns: Columns) -> RecordFormat | None:
    """None if the columns have no names, so that dicts can only be for members that read them."""
    readers = [each for each in estimators if not reads_dicts(each)]
    if columns.names is None:
        names = [name for each in readers for name in trained_names(each)]
    else:
        names = columns.names.tolist()
    if not names or not readers:
        return None
    if all(map(picks_by_name, readers)):
        used = {name for each in readers for first in first_readers(each) for name in _used(first)}
        names = [name for name in names if name in used]
    held = columns.held or {"library": next(filter(find_spec, ("pandas", "polars", "pyarrow")), "pandas")}
    found: dict[str, set[str]] = {"texts": set(), "floats": set(), "keeping_none": set()}
    categories: dict[str, list[Any]] = {name: [] for name in held.get("categories", ())}
    text_as_categories = False
    for part, own in (pair for each in readers for pair in _readers(each, names)):
        for fact, name in _facts(part, own):
            found[fact].add(name)
        if (
            is_from(part, "lightgbm")
            or is_from(part, "xgboost")
            or is_from(part, "fastvote", "TrainedBooster")
        ):
            text_as_categories = True
            categories |= {own[at]: listed for at, listed in _categories(part).items()}
    if held["library"] != "pandas":
        found["keeping_none"] = found["texts"]
    return RecordFormat(
        tuple(dict.fromkeys(names)),
        held["library"],
        categories=categories,
        text_as_categories=text_as_categories,
        **{fact: frozenset(own) for fact, own in found.items()},
    )


def _used(transformer: Any) -> Iterator[str]:
    for name, each, _ in transformer.transformers_:
        if not (isinstance(each, str) and each == "drop"):
            yield from transformer.feature_names_in_[transformer._transformer_to_input_indices[name]].tolist()


def _readers(part: Any, names: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    """Each fitted part that may get these columns much as they are, with their names."""
    settings = getattr(part, "__dict__", {})
    if own := library(part).feature_names(part) if opened(part) is None else None:
        spelt = {name.replace(" ", "_"): name for name in names}
        names = [name if name in names else spelt.get(name, name) for name in own]
    yield part, names
    if (inside := opened(part)) is not None:
        for each in (*inside.steps, inside.inner):
            yield from _readers(each, names)
            names = names if is_from(each, "sklearn", "SimpleImputer") else ()
    if is_from(part, "fastvote", "BaseVoting"):
        inner = [member.estimator for member in part._readers()]
    else:
        inner = [entry[1] for entry in settings.get("transformers_", settings.get("transformer_list", ()))]
        inner += [fold.estimator for fold in settings.get("calibrated_classifiers_", ())[:1]]
        inner += settings["estimators_"] if "named_estimators_" in settings else []
    for each in inner:
        if not isinstance(each, str):
            yield from _readers(each, names)


def _facts(part: Any, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    if is_from(part, "catboost"):
        # Its categories are text or integers, and never floats.
        yield from (("texts", names[at]) for at in part.get_cat_feature_indices() if at < len(names))
    if not is_from(part, "sklearn"):
        return
    settings = vars(part)
    if len(settings.get("categories_", ())) == len(names):
        for name, categories in zip(names, settings.get("categories_", ())):
            listed = categories.tolist()
            if categories.dtype.kind in "OU":
                yield "texts", name
            if None in listed and not any(isinstance(each, float) and math.isnan(each) for each in listed):
                yield "keeping_none", name
    if is_from(part, "sklearn", "SimpleImputer") and len(part.statistics_) == len(names):
        for name in names:
            if part._fit_dtype.kind in "fO":
                yield "floats" if part._fit_dtype.kind == "f" else "texts", name
            if part.missing_values is None:
                yield "keeping_none", name
    if (
        np.size(settings.get("is_categorical_")) == len(names) > 0
        and settings.get("is_categorical_") is not None
    ):
        yield from (("texts", name) for name, named in zip(names, part.is_categorical_) if named)


def _categories(model: Any) -> dict[int, list[Any]]:
    """By position, a booster's features that came as categories, with the categories where it needs those."""
    booster = getattr(model, "booster_", None) or (
        model.get_booster() if is_from(model, "xgboost") else model.booster
    )
    if is_from(booster, "xgboost"):
        return category_names(booster)
    booster = (
        getattr(booster, "boosters", [booster])[0] if is_from(booster, "lightgbm", "CVBooster") else booster
    )
    positions = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    listed = booster.pandas_categorical or ()
    if listed and (not positions or isinstance(positions, str)):
        # A copy made by an old LightGBM has them only in its text.
        line = booster.model_to_string(1).partition("[categorical_feature: ")[2].partition("]")[0]
        positions = [int(each) for each in line.split(",") if each.isdigit()]
    return dict(zip(positions, listed)) if len(positions) == len(listed) else {}
