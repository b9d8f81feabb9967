"""XGBoost, from its binary JSON format."""

import math
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ... import _fastvote_core as core
from ..._members.booster_categories import xgboost_categories
from ..builder import Builder
from ..fields import attributes, names, only, require_version
from ..formats import InputFormat, Vocabulary
from ..nodes import Node, Prediction, require
from ..operations import predicts
from ..state import written
from .trees import TreeNodes, Trees, link_for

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
_BOOSTER = names("gbtree model name weight_drop")
_SHAPE = names("base_score boost_from_average num_class num_feature num_target")
_MODEL = names("cats gbtree_model_param iteration_indptr tree_info trees weight_drop")
_OBJECTIVE = names(
    "name poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param",
    "softmax_multiclass_param tweedie_regression_param",
)
_TREE = names(
    "base_weights categories categories_nodes categories_segments categories_sizes default_left id",
    "left_children",
    "loss_changes parents right_children split_conditions split_indices split_type sum_hessian tree_param",
)


def import_xgboost(model: Any, builder: Builder, x: Node) -> Prediction:
    require_version("XGBoost")
    only(vars(model), _ATTRIBUTES)
    require(not callable(model.objective), "it has a custom objective")
    require(model.booster != "gblinear", "its booster is gblinear")
    require(model.missing is None or math.isnan(model.missing), f"it reads {model.missing} as missing")
    return read_model(model.get_booster(), builder, x, classifies=is_classifier(model))


def read_model(booster: Any, builder: Builder, x: Node, *, classifies: bool) -> Prediction:
    learner = core.read_ubjson(bytes(written(booster, builder.saved)), "trees")["learner"]
    outer, objective, shape = (
        learner["gradient_booster"],
        learner["objective"]["name"],
        learner["learner_model_param"],
    )
    require(outer["name"] in ("gbtree", "dart"), f"its booster is {outer['name']}")
    require(objective in _LINKS, f"its objective is {objective}")
    # Before XGBoost 3.3, dart has a booster of trees inside.
    model = outer.get("gbtree", outer)["model"]
    only(learner, _LEARNER)
    only(outer, _BOOSTER)
    only(learner["objective"], _OBJECTIVE)
    only(shape, _SHAPE)
    only(model, _MODEL)
    outputs = max(int(shape["num_class"]), int(shape["num_target"]))
    link = _LINKS[objective]
    require(link != "logistic" or outputs == 1 or not classifies, "it predicts several labels")

    count = len(model["tree_info"])
    if "best_iteration" in learner["attributes"]:
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    require(outputs <= count, "it has no trees, or several values in a leaf")
    weights = outer.get("weight_drop", model.get("weight_drop"))
    trees = _trees(
        model["trees"], model["tree_info"][:count], np.ones(count) if weights is None else weights[:count]
    )
    scores = np.array(shape["base_score"].strip("[]").split(","), np.float32)
    base = [_margin(score, link) for score in np.broadcast_to(scores, outputs)]
    encodings = model.get("cats", {}).get("enc", [])

    @cache
    def by_position(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        require(encodings or not positions, "it has not stored its categories' names")
        return {position: _vocabulary(encodings[position]) for position in positions}

    builder.input.format, builder.input.call_seconds = (
        InputFormat(
            by_position,
            refuses_unseen=True,
            reads_arrow=True,
            sparse=True,
            absent_is_missing=True,
            sparse_nan=True,
        ),
        2e-4,
    )
    link = link_for(link, objective, classifies=classifies)
    form = Trees([trees], base, int(shape["num_feature"]), float32_input=True, float32_sums=True)
    form.absent_is_missing, builder.input.cycle_seconds = True, 1e-9
    sums = form.scores(builder, x, nan=True)
    if objective == "reg:quantileerror" and outputs > 1:
        # Newer versions sort each row's quantiles, which changes only the rows where they cross.
        return Prediction(
            Node(
                "link",
                (sums,),
                {"function": "ascending", "scale": 1, "width": outputs, "float32": True},
                "numbers",
                outputs,
                True,
            )
        )
    return predicts(sums, link, classifies=classifies, float32=True, tie_margin=1e-6)


def _margin(score: np.float32, link: str) -> float:
    one = np.float32(1)
    if link == "logistic":
        return -math.log(one / score - one)
    return math.log(score) if link == "exp" else float(score)


def _vocabulary(encoding: dict[str, Any]) -> Vocabulary:
    listed = xgboost_categories(encoding)
    require(listed is not None, "a category's name is not ASCII")
    return {name: float(code) for code, name in enumerate(listed or ())}


def _trees(saved: dict[str, Any], outputs: Any, weights: Any) -> TreeNodes:
    """The first trees, as many as there are `outputs`. `saved` has all their arrays, end to end."""
    only(saved, _TREE)
    require(
        all(int(each["size_leaf_vector"]) <= 1 for each in saved["tree_param"]),
        "it has several values in a leaf",
    )
    sizes = saved["left_children"][1][: len(outputs)]
    # A leaf keeps its value where a split keeps its threshold.
    numbers, feature, left, right, missing_left = (
        saved[name][0][: sizes.sum()]
        for name in ("split_conditions", "split_indices", "left_children", "right_children", "default_left")
    )
    sets, (nodes, counts) = {}, saved["categories_nodes"]
    if len(nodes):
        (listed, lengths), all_sizes = saved["categories"], saved["left_children"][1]
        nodes = nodes + np.repeat(np.cumsum(all_sizes) - all_sizes, counts)
        starts = saved["categories_segments"][0] + np.repeat(np.cumsum(lengths) - lengths, counts)
        spans = zip(nodes.tolist(), starts, starts + saved["categories_sizes"][0])
        sets = {node: listed[start:end] for node, start, end in spans if node < len(left) and left[node] >= 0}
        # It sends the listed categories right.
        nodes = list(sets)
        left[nodes], right[nodes] = right[nodes], left[nodes]
        missing_left[nodes] ^= 1
    return TreeNodes(
        feature=feature,
        threshold=np.nextafter(numbers, -np.inf, dtype=np.float32),  # Its test is x < t, in float32.
        left=left,
        right=right,
        missing_left=missing_left,
        values=numbers.astype(np.float64) * np.repeat(weights, sizes),
        categories=sets,
        sizes=sizes,
        outputs=outputs,
    )
