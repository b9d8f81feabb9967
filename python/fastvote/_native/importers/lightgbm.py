"""LightGBM, from its text format; the JSON dump turns infinite thresholds into finite ones."""

import re
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..model_graph import InputFormat, ModelGraph, Vocabulary
from ..nodes import Node, Prediction, require
from ..operations import averaged, predicts
from .fields import attributes, names, only
from .trees import Tree, Trees, link_for

# LightGBM reads any value of at most this size as zero.
_ZERO = float(np.float32(1e-35))
_MISSING_NONE, _MISSING_ZERO = 0, 1
_LINKS = {
    **dict.fromkeys(["binary", "cross_entropy"], "logistic"),
    "multiclass": "softmax",
    "multiclassova": "sigmoid",
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
}


_ATTRIBUTES = attributes(
    """
    boosting_type class_weight colsample_bytree fitted_ importance_type learning_rate max_depth
    min_child_samples min_child_weight min_split_gain n_estimators num_leaves objective reg_alpha reg_lambda
    subsample subsample_for_bin subsample_freq _best_iteration _best_score _Booster _class_map _class_weight
    _classes _evals_result _fitted_with_feature_names _le _n_classes _n_features _n_features_in _objective
    _other_params
    """
)
_HEAD = names(
    "average_output feature_infos feature_names label_index max_feature_idx monotone_constraints num_class",
    "num_tree_per_iteration objective tree tree_sizes version",
)
_TREE = names(
    "cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight",
    "is_linear leaf_count",
    "leaf_value leaf_weight left_child num_cat num_leaves right_child shrinkage split_feature",
    "split_gain threshold",
)


@cache
def _parameter_names() -> dict[str, str]:
    """Each spelling of a parameter, and its main one."""
    from lightgbm.basic import _ConfigAliases

    return {
        alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases
    }


def _lightgbm(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    booster, others = model.booster_, model._other_params
    only(vars(model).keys() - others.keys(), _ATTRIBUTES)
    text = booster.model_to_string()
    # The model's text lists the parameters of training. Any other that LightGBM knows may be for prediction.
    training = text[text.rindex("\nparameters:") :]
    for name, value in others.items():
        main = _parameter_names().get(name)
        require(not value or main is None or f"[{main}: " in training, f"it sets {name}")
    return read_models([text], booster.pandas_categorical, graph, x, classifies=is_classifier(model))


def read_models(
    texts: list[str], categories: Any, graph: ModelGraph, x: Node, *, classifies: bool
) -> Prediction:
    """The mean of boosters that were trained on the same pandas categories."""
    vocabularies = [{name: float(code) for code, name in enumerate(names)} for names in categories or ()]

    def in_order(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        require(len(positions) == len(vocabularies), "its categorical columns differ")
        return dict(zip(positions, vocabularies))

    graph.input_format, graph.call_seconds = InputFormat(in_order, integers_as_float32=True, absent=0.0), 4e-4
    graph.cycle_seconds = 6e-9
    return averaged([read_model(text, graph, x, classifies=classifies) for text in texts])


def read_model(text: str, graph: ModelGraph, x: Node, *, classifies: bool) -> Prediction:
    head, *sections = map(_fields, re.split(r"\nTree=\d+", text.partition("\nend of trees")[0]))
    only(head, _HEAD)
    require(head["version"] == "v4", f"its format is {head['version']}")
    objective, *options = head.get("objective", "custom").split()
    require(
        objective in _LINKS and "sqrt" not in options, f"its objective is {' '.join([objective, *options])}"
    )
    outputs = int(head["num_tree_per_iteration"])
    require(0 < outputs <= len(sections), "it has no trees")
    zero_is_missing: dict[int, bool] = {}
    trees = [_tree(fields, index % outputs, zero_is_missing) for index, fields in enumerate(sections)]
    form = Trees(trees, [0.0] * outputs, int(head["max_feature_idx"]) + 1)
    form.divisor = len(trees) // outputs if "average_output" in head else 1
    form.missing_within = {feature: [_ZERO] for feature, missing in zero_is_missing.items() if missing}
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    scores = form.scores(graph, x, nan=True, huge=True)
    return predicts(
        scores,
        link_for(_LINKS[objective], objective, classifies=classifies),
        classifies=classifies,
        scale=scale,
        tie_margin=1e-14,
    )


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n") if line)


def _tree(fields: dict[str, str], output: int, zero_is_missing: dict[int, bool]) -> Tree:
    require(fields.get("is_linear", "0") == "0", "it has linear trees")
    only(fields, _TREE)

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


IMPORTERS = {("lightgbm", "LGBMClassifier"): _lightgbm, ("lightgbm", "LGBMRegressor"): _lightgbm}
