"""LightGBM, from its text format; the JSON dump turns infinite thresholds into finite ones."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ... import _fastvote_core as core
from ..builder import Builder
from ..fields import attributes, names, only, require_version
from ..formats import InputFormat, Vocabulary
from ..nodes import Node, Prediction, require
from ..operations import affine, averaged, predicts
from ..state import written
from .references import with_one_job
from .trees import TreeNodes, Trees, link_for

# LightGBM reads any value of at most this size as zero, unless a sparse matrix stores it.
_ZERO = float(np.float32(1e-35))
_MISSING_NONE, _MISSING_ZERO = 0, 1
_START, _END = "\nTree=", "\nend of trees"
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
    "split_gain threshold Tree",
)
_READ = """
    split_feature threshold decision_type left_child right_child leaf_value is_linear cat_boundaries
    cat_threshold
"""


@cache
def _parameter_names() -> dict[str, str]:
    """Each spelling of a parameter, and its main one."""
    from lightgbm.basic import _ConfigAliases

    return {
        alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases
    }


def import_lightgbm(model: Any, builder: Builder, x: Node) -> Prediction:
    require_version("LightGBM")
    booster, others = model.booster_, model._other_params
    only(vars(model).keys() - others.keys(), _ATTRIBUTES)
    text = text_of(booster, None, builder)
    # The model's text lists the parameters of training. Any other that LightGBM knows may be for prediction.
    training = text[text.rindex("\nparameters:") :]
    for name, value in others.items():
        main = _parameter_names().get(name)
        require(not value or main in (None, "seed") or f"[{main}: " in training, f"it sets {name}")
    if model is builder.input.reference:
        builder.input.reference = with_one_job(model)
    return read_models([text], booster.pandas_categorical, builder, x, classifies=is_classifier(model))


def text_of(booster: Any, rounds: int | None, builder: Builder) -> str:
    """The model with this many rounds; by default, up to its best."""
    texts, best = written(booster, builder.saved)
    require(_START in texts[0], "it has no trees")
    trees = "".join(text[text.find(_START) : text.rfind(_END)] for text in texts)
    count = (rounds or max(best, 0)) * booster.num_model_per_iteration()
    if count:
        trees = _START.join(trees.split(_START, count + 1)[: count + 1])
    return texts[0][: texts[0].find(_START)] + trees + texts[0][texts[0].rfind(_END) :]


def read_models(
    texts: list[str], categories: Any, builder: Builder, x: Node, *, classifies: bool
) -> Prediction:
    """The mean of boosters that were trained on the same pandas categories."""
    vocabularies = [{name: float(code) for code, name in enumerate(names)} for names in categories or ()]

    def in_order(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        require(len(positions) == len(vocabularies), "its categorical columns differ")
        return dict(zip(positions, vocabularies))

    builder.input.format, builder.input.call_seconds = (
        InputFormat(in_order, integers_as_float32=True, sparse=not vocabularies, sparse_nan=True),
        4e-4,
    )
    builder.input.cycle_seconds = 6e-9
    predictions = [read_model(text, builder, x, classifies=classifies) for text in texts]
    return averaged(predictions) if len(predictions) > 1 else predictions[0]


def read_model(text: str, builder: Builder, x: Node, *, classifies: bool) -> Prediction:
    start, end = text.find(_START), text.rfind(_END)
    require(start > 0, "it has no trees")
    head = dict(line.partition("=")[::2] for line in text[:start].split("\n") if line)
    only(head, _HEAD)
    require(head["version"] == "v4", f"its format is {head['version']}")
    objective, *options = head.get("objective", "custom").split()
    require(
        objective in _LINKS and "sqrt" not in options, f"its objective is {' '.join([objective, *options])}"
    )
    outputs = int(head["num_tree_per_iteration"])
    trees, zero_is_missing = _trees(text[start : end if end > 0 else None], outputs, builder.n_jobs)
    form = Trees([trees], [0.0] * outputs, int(head["max_feature_idx"]) + 1)
    form.divisor = len(trees.sizes) // outputs if "average_output" in head else 1
    form.missing_within = {feature: [_ZERO] for feature in zero_is_missing}
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    scores = form.scores(builder, x, nan=True, huge=True)
    next(check for check in reversed(builder.input.checks) if check.op == "check").data["tiny"] = _ZERO
    prediction = predicts(
        scores,
        link_for(_LINKS[objective], objective, classifies=classifies),
        classifies=classifies,
        scale=scale,
        tie_margin=1e-14,
    )
    if form.divisor == 1:
        return prediction
    # A random forest's link reads the mean of its trees, but its `decision_function` gives their sum.
    return prediction._replace(scores=affine([(scores, form.divisor * np.eye(outputs))]))


def _trees(text: str, outputs: int, n_jobs: int | None) -> tuple[TreeNodes, set[int]]:
    """And the features where zero is missing."""
    columns, fields = core.read_sections(text, "Tree", _READ.split(), n_jobs)
    saved = dict(zip(_READ.split(), columns))
    only(fields, _TREE)
    require(not saved["is_linear"][0].any(), "it has linear trees")

    def whole(name: str) -> np.ndarray:
        return saved[name][0].astype(np.int64)

    feature, (threshold, counts), kind = whole("split_feature"), saved["threshold"], whole("decision_type")
    require(0 < outputs <= len(counts), "it has no trees")
    categorical, default_left, missing = kind & 1 == 1, kind & 2 == 2, kind >> 2 & 3
    zero, others = (
        {*np.unique(feature[~categorical & among]).tolist()}
        for among in (missing == _MISSING_ZERO, missing != _MISSING_ZERO)
    )
    require(not zero & others, "its trees disagree on whether zero is missing")
    # Move a threshold out of the range that is read as zero, to the side that zero is not on.
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    cuts = np.where(abs(threshold) <= _ZERO, near_zero, threshold)
    missing_left = np.where(missing == _MISSING_NONE, cuts >= 0, default_left) & ~categorical

    # Each tree's nodes are its splits, and then its leaves.
    require(np.array_equal(saved["leaf_value"][1], counts + 1), "its trees' sizes are wrong")
    is_split = np.repeat(np.tile([True, False], len(counts)), np.column_stack([counts, counts + 1]).ravel())

    def spread(values: np.ndarray, where: np.ndarray = is_split, fill: int = 0) -> np.ndarray:
        nodes = np.full(len(where), fill, values.dtype)
        nodes[where] = values
        return nodes

    def children(name: str) -> np.ndarray:
        child = whole(name)
        return spread(np.where(child < 0, np.repeat(counts, counts) + ~child, child), fill=-1)

    sets, splits = {}, np.flatnonzero(categorical)
    if len(splits):
        # A split's threshold is the number of its set among its tree's, and each set is some words of bits.
        tree = np.repeat(np.arange(len(counts)), counts)[splits]
        first_bound, first_word = (
            (np.cumsum(saved[name][1]) - saved[name][1])[tree] for name in ("cat_boundaries", "cat_threshold")
        )
        bounds, at = whole("cat_boundaries"), first_bound + threshold[splits].astype(np.int64)
        bits = np.unpackbits(whole("cat_threshold").astype("<u4").view(np.uint8), bitorder="little")
        spans = zip(
            np.flatnonzero(is_split)[splits].tolist(), first_word + bounds[at], first_word + bounds[at + 1]
        )
        sets = {node: np.flatnonzero(bits[32 * start : 32 * end]) for node, start, end in spans}
    trees = TreeNodes(
        feature=spread(feature),
        threshold=spread(cuts),
        left=children("left_child"),
        right=children("right_child"),
        missing_left=spread(missing_left.view(np.uint8)),
        values=spread(saved["leaf_value"][0], ~is_split),
        categories=sets,
        sizes=2 * counts + 1,
        outputs=np.arange(len(counts)) % outputs,
    )
    return trees, zero
