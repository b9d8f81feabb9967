"""XGBoost, from its JSON format."""

import json
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .forms import Behaviour, Imported, InputFormat, Tree, Trees, Vocabulary, require

_LINKS = {
    "binary:logistic": "logistic",
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:squaredlogerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
}


def _xgboost(model: Any) -> Imported:
    require(not callable(model.objective), "it has a custom objective")
    require(model.missing is None or math.isnan(model.missing), f"it reads {model.missing} as missing")
    booster = model.get_booster()
    imported = read_model(booster.save_raw("json"))

    def watch(watch: Any) -> None:
        watch.result(booster.num_boosted_rounds)
        watch.result(partial(booster.attr, "best_iteration"))

    imported.watch = watch
    return imported


def read_model(text: bytes | bytearray | str) -> Imported:
    learner = json.loads(text)["learner"]
    kind, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    require(kind == "gbtree", f"its booster is {kind}")
    require(objective in _LINKS, f"its objective is {objective}")
    model, shape = learner["gradient_booster"]["model"], learner["learner_model_param"]
    require("weight_drop" not in model, "its booster is dart")
    outputs = max(int(shape["num_class"]), int(shape["num_target"]))
    link = _LINKS[objective]
    require(link != "logistic" or outputs == 1, "it predicts several labels")

    count = len(model["trees"])
    if "best_iteration" in learner["attributes"]:
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    trees = [_tree(tree, output) for tree, output in zip(model["trees"][:count], model["tree_info"])]
    require(outputs <= len(trees), "it has no trees, or several values in a leaf")
    scores = np.array(shape["base_score"].strip("[]").split(","), np.float32)
    base = [_margin(score, link) for score in np.broadcast_to(scores, outputs)]
    encodings = model.get("cats", {}).get("enc", [])

    def by_position(positions: list[int]) -> dict[int, Vocabulary]:
        require(encodings or not positions, "it has not stored its categories' names")
        return {position: _vocabulary(encodings[position]) for position in positions}

    return Imported(
        Trees(trees, base, float32_input=True),
        Behaviour(link, float32=True, accepts_nan=True, tie_margin=1e-6),
        int(shape["num_feature"]),
        InputFormat(by_position, refuses_unseen=True, absent=math.nan),
    )


def _margin(score: np.float32, link: str) -> float:
    one = np.float32(1)
    if link == "logistic":
        return -math.log(one / score - one)
    return math.log(score) if link == "exp" else float(score)


def _vocabulary(encoding: dict[str, Any]) -> Vocabulary:
    names = encoding["values"]
    if "offsets" in encoding:
        # XGBoost counts characters but stores bytes, so what it matches is no longer the name.
        require(all(0 < byte < 128 for byte in names), "a category's name is not ASCII")
        names = [bytes(names[start:end]).decode() for start, end in pairwise(encoding["offsets"])]
    return {name: float(code) for code, name in enumerate(names)}


def _tree(tree: dict[str, Any], output: int) -> Tree:
    require(int(tree["tree_param"]["size_leaf_vector"]) <= 1, "it has several values in a leaf")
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
        feature=tree["split_indices"],
        threshold=np.nextafter(numbers, -np.inf),  # Its test is x < t.
        left=left,
        right=right,
        missing_left=missing_left,
        values=numbers,
        categories=categories,
        output=output,
    )


IMPORTERS: dict[str, Callable[[Any], Imported]] = dict.fromkeys(
    ["XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"], _xgboost
)
