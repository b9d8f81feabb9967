"""CatBoost, from its JSON export."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..._members.libraries import is_from
from ..builder import Builder
from ..fields import attributes, names, only, require_version
from ..formats import InputFormat
from ..nodes import Node, Prediction, require
from ..operations import affine, predicts
from ..state import written
from .catboost_categories import with_categories
from .trees import TreeNodes, Trees

_ATTRIBUTES = attributes(
    """
    _canonized_params _init_params _is_fitted_ _learning_rate _loss_value_change _n_features_in _object
    _prediction_values_change _random_seed _tree_count
    """
)
_EXPORT = names("ctr_data features_info model_info oblivious_trees scale_and_bias trees")
_LINKS = {
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "sigmoid",
}
_VALUE_LINKS = {"RawFormulaVal": "identity", "Exponent": "exp"}
_MOST_LEAVES = 1 << 22


def import_catboost(model: Any, builder: Builder, x: Node) -> Prediction:
    require_version("CatBoost")
    only(vars(model), _ATTRIBUTES)
    require(
        not model.get_text_feature_indices() + model.get_embedding_feature_indices(), "it has text features"
    )
    require(model.get_tree_leaf_counts().sum() <= _MOST_LEAVES, "its trees are too deep")
    classifies = is_from(model, "catboost", "CatBoostClassifier")
    loss = model._object._get_loss_function_name() if classifies else model._get_default_prediction_type()
    link = (_LINKS if classifies else _VALUE_LINKS).get(loss)
    require(link, f"its loss is {loss}")
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        export = json.loads(path.read_bytes())
    only(export, _EXPORT)
    only(export["features_info"], names("categorical_features ctrs float_features"))
    floats, categories = (
        export["features_info"].get(name, []) for name in ("float_features", "categorical_features")
    )
    (scale, bias), features, made = export["scale_and_bias"], x, list[Any]()
    width = len(bias)
    if categories:
        _require_every_table(model, len(export.get("ctr_data", ())), builder)
        builder.input.format = InputFormat(hashed=tuple(each["flat_feature_index"] for each in categories))
        count = len(floats) + len(categories)
        builder.input.accept(x, count, lambda _, rng: rng.normal(size=(14, count)), nan=True)
        features, made = with_categories(export, x)
    # By `split_index`: the feature, the border, and whether NaN goes left. The last is for leaves.
    splits = [
        (each["flat_feature_index"], border, each["nan_value_treatment"] != "AsTrue")
        for each in floats
        for border in each["borders"] or ()
    ]
    columns, borders, nan_left = map(
        np.array, zip(*splits, *((*each, True) for each in made), (0, 0.0, True))
    )
    layout = _symmetric if "oblivious_trees" in export else _nested
    layouts = [layout(tree, width) for tree in export.get("oblivious_trees") or export["trees"]]
    indices = [
        np.array([*(split["split_index"] for split in own), -1])[places] for own, places, *_ in layouts
    ]
    at, left = np.concatenate(indices), np.concatenate([each[2] for each in layouts])
    trees = TreeNodes(
        feature=columns[at],
        threshold=borders.astype(np.float32)[at],
        left=left,
        right=left + 1,
        missing_left=nan_left[at].view(np.uint8),
        values=np.concatenate([each[3] for each in layouts]),
        sizes=np.array([*map(len, indices)]),
        outputs=[0] * len(layouts),
    )
    builder.input.call_seconds, builder.input.cycle_seconds = 3e-4, 1e-10
    form = Trees(
        [trees], [0.0] * width, features.width if categories else len(floats), width, float32_input=True
    )
    sums = form.scores(builder, features, nan=True)
    scores = affine([(sums, scale * np.eye(width))], bias, noise=1e-15)
    prediction = predicts(scores, link or "", classifies=classifies, tie_margin=1e-14)
    if link == "logistic":
        require(model.get_probability_threshold() == 0.5, "it has a probability threshold of its own")
    return prediction


def _require_every_table(model: Any, exported: int, builder: Builder) -> None:
    """The export names a table of statistics without its cut of the target, so one may replace another."""

    def tables(model: Any) -> int:
        # The binary form has a tag, the size of the trees, the trees, and then the number of tables.
        saved = written(model, builder.saved)[0]
        return int.from_bytes(saved[8 + int.from_bytes(saved[4:8], "little") :][:4], "little")

    if tables(model) > exported:
        # A model that was shrunk keeps the tables of its old trees, until a copy is shrunk again.
        pruned = model.copy()
        pruned.shrink(pruned.tree_count_)
        require(tables(pruned) == exported, "its statistics cut the target in several ways")


# A tree's splits; and for each node the place of its split (-1 for a leaf), its left child and its values.
# The right is next.
_Layout = tuple[list[Any], np.ndarray, np.ndarray, np.ndarray]


@cache
def _perfect(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Split `d` sets bit `d` of the leaf's number, so the last split is the root's."""
    places = np.repeat(np.arange(depth - 1, -2, -1), 2 ** np.arange(depth + 1))
    return places, np.where(places < 0, -2, 2 * np.arange(len(places)) + 1)


def _symmetric(tree: dict[str, Any], width: int) -> _Layout:
    splits = tree["splits"] or []
    values = np.concatenate([np.zeros((2 ** len(splits) - 1) * width), tree["leaf_values"]])
    return splits, *_perfect(len(splits)), values


def _nested(root: dict[str, Any], width: int) -> _Layout:
    nodes, splits, places, left = [root], list[Any](), [], []
    for node in nodes:
        places.append(len(splits) if "split" in node else -1)
        left.append(len(nodes) if "split" in node else -2)
        if "split" in node:
            splits.append(node["split"])
            nodes += node["left"], node["right"]
    values = [np.broadcast_to(node.get("value", 0.0), width) for node in nodes]
    return splits, np.array(places), np.array(left), np.array(values)
