"""LightGBM, from its text format; the JSON dump turns infinite thresholds into finite ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .forms import Behaviour, Imported, InputFormat, Tree, Trees, Vocabulary, require

# LightGBM reads any value of at most this size as zero.
_ZERO = float(np.float32(1e-35))
_MISSING_NONE, _MISSING_ZERO = 0, 1
_LINKS = {
    "binary": "logistic",
    "multiclass": "softmax",
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
}


def _lightgbm(model: Any) -> Imported:
    settings = model.get_params()
    require(not callable(settings.get("objective")), "it has a custom objective")
    for name, value in settings.items():
        changes_prediction = name.startswith(("pred", "is_predict")) or name.endswith("_predict")
        require(not (changes_prediction and value), f"it sets {name}")
    booster = model.booster_
    imported = read_model(booster.model_to_string())
    stored = booster.pandas_categorical or []
    vocabularies = [{name: float(code) for code, name in enumerate(names)} for names in stored]

    def in_order(positions: list[int]) -> dict[int, Vocabulary]:
        require(len(positions) == len(vocabularies), "its categorical columns differ")
        return dict(zip(positions, vocabularies))

    def watch(watch: Any) -> None:
        watch.contents(vars(booster))
        watch.result(booster.num_trees)

    imported.input_format, imported.watch = InputFormat(in_order, integers_as_float32=True), watch
    return imported


def read_model(text: str) -> Imported:
    head, *sections = map(_fields, text.partition("\nend of trees")[0].split("\nTree="))
    require(head["version"] == "v4", f"its format is {head['version']}")
    objective, *options = head.get("objective", "custom").split()
    require(
        objective in _LINKS and "sqrt" not in options, f"its objective is {' '.join([objective, *options])}"
    )
    outputs = int(head["num_tree_per_iteration"])
    require(0 < outputs <= len(sections), "it has no trees")
    zero_is_missing: dict[int, bool] = {}
    trees = [_tree(fields, index % outputs, zero_is_missing) for index, fields in enumerate(sections)]
    form = Trees(trees, [0.0] * outputs, divisor=len(trees) // outputs if "average_output" in head else 1)
    form.missing_within = {feature: _ZERO for feature, missing in zero_is_missing.items() if missing}
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    behaviour = Behaviour(_LINKS[objective], scale, accepts_nan=True, accepts_huge=True, tie_margin=1e-14)
    return Imported(form, behaviour, int(head["max_feature_idx"]) + 1)


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _tree(fields: dict[str, str], output: int, zero_is_missing: dict[int, bool]) -> Tree:
    require(fields.get("is_linear", "0") == "0", "it has linear trees")

    def column(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(fields[name].split(), dtype)

    feature, threshold, kind = column("split_feature"), column("threshold", float), column("decision_type")
    leaves = column("leaf_value", float)
    categorical, default_left, missing = kind & 1 == 1, kind & 2 == 2, kind >> 2 & 3
    for used, zero in zip(feature[~categorical].tolist(), (missing[~categorical] == _MISSING_ZERO).tolist()):
        require(
            zero_is_missing.setdefault(used, zero) == zero, "its trees disagree on whether zero is missing"
        )

    categories: dict[int, Any] = {}
    if categorical.any():
        bounds = column("cat_boundaries") * 32
        bits = np.unpackbits(column("cat_threshold").astype("<u4").view(np.uint8), bitorder="little")
        for node in np.flatnonzero(categorical).tolist():
            index = int(threshold[node])
            categories[node] = np.flatnonzero(bits[bounds[index] : bounds[index + 1]]).tolist()

    # Move a threshold out of the range that is read as zero, to the side that zero is not on.
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(abs(threshold) <= _ZERO, near_zero, threshold)
    missing_left = np.where(missing == _MISSING_NONE, threshold >= 0, default_left) & ~categorical

    def with_leaves(splits: np.ndarray, fill: int = 0) -> np.ndarray:
        return np.concatenate([splits, np.full(len(leaves), fill, splits.dtype)])

    def children(name: str) -> np.ndarray:
        child = column(name)
        return with_leaves(np.where(child < 0, len(feature) + ~child, child), -1)

    return Tree(
        feature=with_leaves(feature),
        threshold=with_leaves(threshold),
        left=children("left_child"),
        right=children("right_child"),
        missing_left=with_leaves(missing_left),
        values=np.concatenate([np.zeros(len(feature)), leaves]),
        categories=categories,
        output=output,
    )


IMPORTERS: dict[str, Callable[[Any], Imported]] = {"LGBMClassifier": _lightgbm, "LGBMRegressor": _lightgbm}
