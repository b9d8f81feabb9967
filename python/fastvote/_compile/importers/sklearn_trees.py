"""scikit-learn's trees, forests and gradient boosting. Its private attributes are read here only."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from ..._members.registry import exact_class
from ..builder import Builder
from ..fields import attributes, names, only
from ..formats import InputFormat
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .encoded_categories import listed_in, read_encoder
from .references import on_one_thread, quick_forest
from .trees import Listed, TreeNodes, TreeRecords, Trees

_GROWING = """
    ccp_alpha class_weight criterion max_depth max_features max_features_ max_leaf_nodes min_impurity_decrease
    min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst n_classes_ n_outputs_
"""
_CATEGORIES = "categorical_features is_categorical_ _categorical_counts _categorical_encoder _preprocessor"
_TREE = attributes(_GROWING, _CATEGORIES, "splitter tree_")
_FOREST = attributes(
    _GROWING,
    _CATEGORIES,
    """
    bootstrap estimator estimator_ estimator_params estimators_ max_samples n_estimators
    oob_decision_function_ oob_prediction_ oob_score oob_score_ _n_samples _n_samples_bootstrap
    _sample_weight base_sampler_ pipelines_ replacement samplers_ sampling_strategy _n_features
    _sampling_strategy
    """,
)
_STAGES = (
    "learning_rate loss n_iter_no_change n_trees_per_iteration_ tol train_score_ validation_fraction _loss"
)
_BOOSTING = attributes(
    _GROWING,
    _STAGES,
    "alpha estimators_ init init_ n_estimators n_estimators_ oob_improvement_ oob_score_ oob_scores_",
    "subsample _rng",
)
_HISTOGRAM = attributes(
    _GROWING,
    _STAGES,
    _CATEGORIES,
    """
    do_early_stopping_ early_stopping interaction_cst l2_regularization max_bins max_iter quantile scoring
    validation_score_ _baseline_prediction _bin_mapper _feature_subsample_rng _is_categorical_remapped
    _fitted_with_sw _in_fit _label_encoder _n_features _predictors _random_seed _scorer _use_validation_data
    """,
)
_NODE = names(
    "feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child",
    "split_kind threshold",
    "weighted_n_node_samples",
)
_HISTOGRAM_NODE = names(
    "bin_threshold bitset_idx count depth feature_idx gain is_categorical is_leaf left missing_go_to_left",
    "num_threshold right value",
)
_FIELDS = {
    "feature": "feature",
    "threshold": "threshold",
    "left": "left_child",
    "right": "right_child",
    "missing_left": "missing_go_to_left",
}
_BY_BITS, _BY_HASH = 1, 2
_TREE_CLASSES = [
    ("sklearn", f + kind) for f in ("DecisionTree", "ExtraTree") for kind in ("Classifier", "Regressor")
]


def _sorts(estimators: Sequence[Any]) -> list[Any]:
    """Nearly always, all have one class and the same attributes, so that one stands for all."""
    return [*{(type(each), *vars(each)): each for each in estimators}.values()]


def are_plain_trees(estimators: Sequence[Any]) -> bool:
    return all(exact_class(each) in _TREE_CLASSES for each in _sorts(estimators)) and not _by_category(
        estimators
    )


def _by_category(estimators: Sequence[Any]) -> bool:
    return any(vars(each).get("is_categorical_") is not None for each in estimators)


def _states(estimators: Sequence[Any], *, categorical: bool = False) -> list[dict[str, np.ndarray]]:
    require(categorical or not _by_category(estimators), "its trees are custom")
    for each in _sorts(estimators):
        require(exact_class(each) in _TREE_CLASSES, "its trees are custom")
        only(vars(each), _TREE)
    return [each.tree_.__getstate__() for each in estimators]


def _nodes(records: np.ndarray, values: np.ndarray, **more: Any) -> TreeNodes:
    more |= {name: records[own] for name, own in _FIELDS.items()}
    return TreeNodes(values=values, **more)


def _joined(records: list[np.ndarray], fields: frozenset[str]) -> np.ndarray:
    """`np.concatenate` would take longer to compare the types of each two than to copy them."""
    require(all(each.dtype == records[0].dtype for each in records), "its trees' records differ")
    only(records[0].dtype.names or (), fields)
    return np.frombuffer(b"".join([each.tobytes() for each in records]), records[0].dtype)


def read_trees(estimators: Sequence[Any], known: Listed | None = None) -> list[TreeNodes]:
    """Each where it lies. `known` has the number for each code of each categorical feature."""
    states = _states(estimators, categorical=bool(known))
    record: Any = states[0]["nodes"].dtype
    only(record.names, _NODE)
    if known:
        return [
            _nodes(each["nodes"], each["values"], categories=_categories(each["nodes"], known))
            for each in states
        ]
    types, starts = zip(*(record.fields[_FIELDS[name]] for name in TreeRecords.FIELDS))
    require(types == (*TreeRecords.FIELDS.values(),), "its nodes have other types")
    layout = [*starts, record.itemsize]
    return [TreeRecords(each["nodes"].view(np.int64), layout, each["values"]) for each in states]


def read_small_trees(estimators: Sequence[Any], outputs: Any) -> TreeNodes:
    """A copy of all, which takes less time than an object for each."""
    states = _states(estimators)
    records, values = [each["nodes"] for each in states], np.concatenate([each["values"] for each in states])
    return _nodes(_joined(records, _NODE), values, sizes=np.array([*map(len, records)]), outputs=outputs)


def _categories(nodes: np.ndarray, known: Listed) -> Listed:
    """The categories that go left at each split on them."""
    found = {}
    for node in np.flatnonzero(nodes["split_kind"] > 0).tolist():
        kind, words, numbers = (
            nodes["split_kind"][node],
            nodes["left_cat_bitset"][node],
            known[nodes["feature"][node]],
        )
        require(kind in (_BY_BITS, _BY_HASH), "it has splits of another kind")
        if kind == _BY_BITS:
            found[node] = listed_in(words, numbers)
            continue
        # A random split holds a seed for the hash "lowbias32".
        mixed = np.arange(len(numbers), dtype=np.uint32) ^ np.uint32(words[0])
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
            mixed = (mixed ^ mixed >> np.uint32(shift)) * np.uint32(factor)
        found[node] = np.array(numbers)[mixed % 2 == 1]
    return found


def import_forest(model: Any, builder: Builder, x: Node) -> Prediction | list[Prediction]:
    estimators = getattr(model, "estimators_", [model])
    only(vars(model), _FOREST if hasattr(model, "estimators_") else _TREE)
    known, input_format = read_encoder(
        vars(model).get("_categorical_encoder"), vars(model).get("is_categorical_")
    )
    trees = read_trees(estimators, known)
    if is_classifier(model) and model.n_outputs_ > 1:
        predictions = []
        for output, classes in enumerate(model.n_classes_):
            own = list(map(copy, trees))
            for tree in own:
                tree.values = tree.values[:, output, :classes]
            predictions.append(averaged_trees(model, own, builder, x, known=known))
    else:
        if model is builder.input.reference:
            builder.input.reference = quick_forest(model)
        predictions = [averaged_trees(model, trees, builder, x, known=known)]
    builder.input.format = input_format if known else builder.input.format
    return predictions if len(predictions) > 1 else predictions[0]


def averaged_trees(
    model: Any,
    trees: list[TreeNodes],
    builder: Builder,
    x: Node,
    *,
    tie_margin: float = 0.0,
    known: Listed | None = None,
) -> Prediction:
    first, classifies = getattr(model, "estimators_", [model])[0], is_classifier(model)
    width = trees[0].values[0].size
    form = Trees(trees, [0.0] * width, model.n_features_in_, width, len(trees), float32_input=True)
    form.probabilities, form.known_categories = classifies, known or {}
    builder.input.format, builder.input.call_seconds = (
        InputFormat(sparse=True),
        4e-5 + 2e-5 * (len(trees) - 1),
    )
    nan = get_tags(first).input_tags.allow_nan and first.monotonic_cst is None
    require(nan or not known, "it refuses unseen categories")
    scores = form.scores(builder, x, nan=nan)
    return predicts(scores, "identity", classifies=classifies, tie_margin=tie_margin)


def _boosted(model: Any, scores: Node, *, zero_is_positive: bool = False) -> Prediction:
    """By its loss object, since `loss` may have been set since."""
    link = type(model._loss.link).__name__
    functions = {"IdentityLink": "identity", "LogLink": "exp", "MultinomialLogit": "softmax"}
    function = (functions | dict.fromkeys(["LogitLink", "HalfLogitLink"], "logistic"))[link]
    scale = 2.0 if link == "HalfLogitLink" else 1.0
    return predicts(
        scores, function, classifies=is_classifier(model), scale=scale, zero_is_positive=zero_is_positive
    )


def import_gradient_boosting(model: Any, builder: Builder, x: Node) -> Prediction:
    from sklearn.ensemble._gb import _init_raw_predictions

    only(vars(model), _BOOSTING)
    start = model.init_
    constant = exact_class(start) in (("sklearn", "DummyClassifier"), ("sklearn", "DummyRegressor"))
    require(model.init in (None, "zero") and (constant or start == "zero"), "it starts from a custom init")
    require(getattr(start, "strategy", None) not in ("stratified", "uniform"), "it starts at random")
    require(isinstance(model.loss, str), "it has a custom loss")
    stages = model.estimators_
    trees = read_small_trees(stages.ravel().tolist(), np.arange(stages.size) % stages.shape[1])
    trees.values *= model.learning_rate
    base = [0.0] * stages.shape[1]
    if constant:
        row = np.zeros((1, model.n_features_in_), np.float32)
        base = _init_raw_predictions(row, start, model._loss, is_classifier(model))[0].tolist()
    builder.input.format, builder.input.call_seconds = InputFormat(sparse=True), 1e-4
    scores = Trees([trees], base, model.n_features_in_, float32_input=True).scores(builder, x, nan=False)
    return _boosted(model, scores, zero_is_positive=True)


def import_hist_gradient_boosting(model: Any, builder: Builder, x: Node) -> Prediction:
    only(vars(model), _HISTOGRAM)
    require(isinstance(model.loss, str), "it has a custom loss")
    features, encoder = np.arange(model.n_features_in_), None
    if model.is_categorical_ is not None:
        # Its nodes index the columns after the categorical ones have been moved to the front.
        features = np.argsort(~model.is_categorical_, kind="stable")
        encoder = model._preprocessor.named_transformers_["encoder"]
    known, builder.input.format = read_encoder(encoder, model.is_categorical_)
    trees = _hist_trees(model._predictors, features, known)
    if model is builder.input.reference:
        builder.input.reference = on_one_thread(model)
    base = np.ravel(model._baseline_prediction).tolist()
    builder.input.call_seconds = 2e-4 + 5e-6 * len(trees.sizes)
    form = Trees([trees], base, model.n_features_in_, known_categories=known)
    # Its encoder of categories refuses infinity.
    return _boosted(model, form.scores(builder, x, nan=True, huge=not known))


def _hist_trees(stages: list[list[Any]], features: np.ndarray, known: Listed) -> TreeNodes:
    trees = [tree for stage in stages for tree in stage]
    nodes = _joined([tree.nodes for tree in trees], _HISTOGRAM_NODE)
    feature, sizes = features[nodes["feature_idx"]], np.array([len(tree.nodes) for tree in trees])
    categories, categorical = {}, np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"])
    for node, tree in zip(categorical.tolist(), np.searchsorted(np.cumsum(sizes), categorical, "right")):
        words = trees[tree].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        categories[node] = listed_in(words, known[feature[node]])
    return TreeNodes(
        feature=feature,
        # Its records are packed, so these are copied to be aligned.
        threshold=nodes["num_threshold"].copy(),
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].copy(),
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"].copy(),
        categories=categories,
        sizes=sizes,
        outputs=[output for stage in stages for output in range(len(stage))],
    )
