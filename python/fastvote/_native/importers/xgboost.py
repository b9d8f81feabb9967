"""XGBoost, from its JSON format."""

import json
import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..model_graph import InputFormat, ModelGraph, Vocabulary
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .fields import attributes, names, only
from .trees import Tree, Trees, link_for

_LINKS = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logistic"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:squaredlogerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
}


_ATTRIBUTES = attributes(
    """
    base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree device
    early_stopping_rounds enable_categorical eval_metric evals_result_ feature_types feature_weights gamma
    grow_policy importance_type interaction_constraints kwargs learning_rate max_bin max_cat_threshold
    max_cat_to_onehot max_delta_step max_depth max_leaves min_child_weight missing monotone_constraints
    multi_strategy n_classes_ n_estimators num_parallel_tree objective reg_alpha reg_lambda sampling_method
    scale_pos_weight subsample tree_method validate_parameters verbosity _Booster
    """
)
_LEARNER = names("attributes feature_names feature_types gradient_booster learner_model_param objective")
_BOOSTER = names("model name")
_SHAPE = names("base_score boost_from_average num_class num_feature num_target")
_MODEL = names("cats gbtree_model_param iteration_indptr tree_info trees")
_OBJECTIVE = names(
    "name poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param",
    "softmax_multiclass_param tweedie_regression_param",
)
_TREE = names(
    "base_weights categories categories_nodes categories_segments categories_sizes default_left id",
    "left_children",
    "loss_changes parents right_children split_conditions split_indices split_type sum_hessian tree_param",
)


def _xgboost(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _ATTRIBUTES)
    require(not callable(model.objective), "it has a custom objective")
    require(model.booster != "gblinear", "its booster is gblinear")
    require(model.missing is None or math.isnan(model.missing), f"it reads {model.missing} as missing")
    return read_model(model.get_booster().save_raw("json"), graph, x, classifies=is_classifier(model))


def read_model(text: bytes | bytearray | str, graph: ModelGraph, x: Node, *, classifies: bool) -> Prediction:
    learner = json.loads(text)["learner"]
    kind, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    require(kind == "gbtree", f"its booster is {kind}")
    require(objective in _LINKS, f"its objective is {objective}")
    model, shape = learner["gradient_booster"]["model"], learner["learner_model_param"]
    require("weight_drop" not in model.keys() | learner["gradient_booster"].keys(), "its booster is dart")
    only(learner, _LEARNER)
    only(learner["gradient_booster"], _BOOSTER)
    only(learner["objective"], _OBJECTIVE)
    only(shape, _SHAPE)
    only(model, _MODEL)
    outputs = max(int(shape["num_class"]), int(shape["num_target"]))
    link = _LINKS[objective]
    require(link != "logistic" or outputs == 1 or not classifies, "it predicts several labels")
    # From XGBoost 3.4 they are sorted in each row.
    require(objective != "reg:quantileerror" or outputs == 1, "it predicts several quantiles")

    count = len(model["trees"])
    if "best_iteration" in learner["attributes"]:
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    trees = [_tree(tree, output) for tree, output in zip(model["trees"][:count], model["tree_info"])]
    require(outputs <= len(trees), "it has no trees, or several values in a leaf")
    scores = np.array(shape["base_score"].strip("[]").split(","), np.float32)
    base = [_margin(score, link) for score in np.broadcast_to(scores, outputs)]
    encodings = model.get("cats", {}).get("enc", [])

    @cache
    def by_position(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        require(encodings or not positions, "it has not stored its categories' names")
        return {position: _vocabulary(encodings[position]) for position in positions}

    graph.input_format, graph.call_seconds = (
        InputFormat(by_position, refuses_unseen=True, absent=math.nan),
        2e-4,
    )
    link = link_for(link, objective, classifies=classifies)
    form = Trees(trees, base, int(shape["num_feature"]), float32_input=True, float32_sums=True)
    return predicts(
        form.scores(graph, x, nan=True), link, classifies=classifies, float32=True, tie_margin=1e-6
    )


def _margin(score: np.float32, link: str) -> float:
    one = np.float32(1)
    if link == "logistic":
        return -math.log(one / score - one)
    return math.log(score) if link == "exp" else float(score)


def _vocabulary(encoding: dict[str, Any]) -> Vocabulary:
    listed = encoding["values"]
    if "offsets" in encoding:
        # XGBoost counts characters but stores bytes, so what it matches is no longer the name.
        require(all(0 < byte < 128 for byte in listed), "a category's name is not ASCII")
        listed = [bytes(listed[start:end]).decode() for start, end in pairwise(encoding["offsets"])]
    return {name: float(code) for code, name in enumerate(listed)}


def _tree(tree: dict[str, Any], output: int) -> Tree:
    require(int(tree["tree_param"]["size_leaf_vector"]) <= 1, "it has several values in a leaf")
    only(tree, _TREE)
    # A leaf keeps its value where a split keeps its threshold.
    numbers = np.array(tree["split_conditions"], np.float32).astype(np.float64)
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    missing_left = np.array(tree["default_left"], bool)
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"])
    categories = {
        node: tree["categories"][start : start + size] for node, start, size in spans if left[node] >= 0
    }
    # It sends the listed categories right.
    swapped = list(categories)
    left[swapped], right[swapped] = right[swapped], left[swapped]
    missing_left[swapped] ^= True
    return Tree(
        feature=np.array(tree["split_indices"]),
        threshold=np.nextafter(numbers, -np.inf),  # Its test is x < t.
        left=left,
        right=right,
        missing_left=missing_left,
        values=numbers,
        categories=categories,
        output=output,
    )


IMPORTERS = {
    ("xgboost", family + kind): _xgboost
    for family in ("XGB", "XGBRF")
    for kind in ("Classifier", "Regressor")
}
