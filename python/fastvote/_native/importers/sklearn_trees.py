"""scikit-learn's trees, forests and gradient boosting. Its private attributes are read here only."""

from copy import copy
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from ..._members.known import exact_class
from ..fields import attributes, names, only
from ..formats import InputFormat
from ..model_graph import ModelGraph
from ..nodes import Node, Prediction, require
from ..operations import predicts
from .encoded_categories import listed_in, read_encoder
from .trees import Listed, Tree, Trees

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
_FEW_TREES = 2
_BY_BITS, _BY_HASH = 1, 2
_TREE_CLASSES = [
    ("sklearn", f + kind) for f in ("DecisionTree", "ExtraTree") for kind in ("Classifier", "Regressor")
]


def is_plain_tree(estimator: Any) -> bool:
    return exact_class(estimator) in _TREE_CLASSES and vars(estimator).get("is_categorical_") is None


def read_tree(estimator: Any, *, rate: float = 1.0, output: int = 0, known: Listed | None = None) -> Tree:
    """`known` has the number for each code of each categorical feature."""
    require(
        exact_class(estimator) in _TREE_CLASSES if known else is_plain_tree(estimator), "its trees are custom"
    )
    only(vars(estimator), _TREE)
    state = estimator.tree_.__getstate__()
    nodes, values = state["nodes"], state["values"]
    only(nodes.dtype.names, _NODE)
    return Tree(
        feature=nodes["feature"],
        threshold=nodes["threshold"],
        left=nodes["left_child"],
        right=nodes["right_child"],
        missing_left=nodes["missing_go_to_left"],
        values=values if rate == 1 else rate * values,
        categories=known and _categories(nodes, known),
        output=output,
    )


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


class _Quick:
    """A forest's answers without the time that it takes to hand out each tree as a job.

    Its own code reads X and runs a few trees, which shows that it does what is done here with all of them.
    """

    def __init__(self, forest: Any) -> None:
        self._forest, self.classes_ = forest, getattr(forest, "classes_", None)

    def predict_proba(self, X: Any) -> np.ndarray:
        few, trees = copy(self._forest), self._forest.estimators_
        few.estimators_, few.n_estimators, few.n_jobs, few.verbose = trees[:_FEW_TREES], _FEW_TREES, 1, 0
        own = few.predict(X) if self.classes_ is None else few.predict_proba(X)
        rows = few._validate_X_predict(X)
        leaves = [tree.tree_.predict(rows).reshape(own.shape) for tree in trees]
        require(np.array_equal(own, sum(leaves[:_FEW_TREES]) / _FEW_TREES), "it does not average its trees")
        return reduce(np.add, leaves) / len(leaves)

    def predict(self, X: Any) -> np.ndarray:
        mean = self.predict_proba(X)
        return mean if self.classes_ is None else self.classes_[mean.argmax(axis=1)]


def _forest(model: Any, graph: ModelGraph, x: Node) -> Prediction | list[Prediction]:
    estimators = getattr(model, "estimators_", [model])
    only(vars(model), _FOREST if hasattr(model, "estimators_") else _TREE)
    known, input_format = read_encoder(
        vars(model).get("_categorical_encoder"), vars(model).get("is_categorical_")
    )
    trees = [read_tree(each, known=known) for each in estimators]
    if is_classifier(model) and model.n_outputs_ > 1:
        predictions = []
        for output, classes in enumerate(model.n_classes_):
            own = list(map(copy, trees))
            for tree in own:
                tree.values = tree.values[:, output, :classes]
            predictions.append(averaged_trees(model, own, graph, x, known=known))
    else:
        if model is graph.reference and len(estimators) > _FEW_TREES:
            graph.reference = _Quick(model)
        predictions = [averaged_trees(model, trees, graph, x, known=known)]
    graph.input_format = input_format if known else graph.input_format
    return predictions if len(predictions) > 1 else predictions[0]


def averaged_trees(
    model: Any,
    trees: list[Tree],
    graph: ModelGraph,
    x: Node,
    *,
    tie_margin: float = 0.0,
    known: Listed | None = None,
) -> Prediction:
    first, classifies = getattr(model, "estimators_", [model])[0], is_classifier(model)
    width = trees[0].values[0].size
    form = Trees(trees, [0.0] * width, model.n_features_in_, width, len(trees), float32_input=True)
    form.probabilities, form.known_categories = classifies, known or {}
    graph.input_format, graph.call_seconds = InputFormat(sparse=True), 4e-5 + 2e-5 * (len(trees) - 1)
    nan = get_tags(first).input_tags.allow_nan and first.monotonic_cst is None
    require(nan or not known, "it refuses unseen categories")
    scores = form.scores(graph, x, nan=nan)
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


def _gradient_boosting(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _BOOSTING)
    start = model.init_
    constant = exact_class(start) in (("sklearn", "DummyClassifier"), ("sklearn", "DummyRegressor"))
    require(model.init in (None, "zero") and (constant or start == "zero"), "it starts from a custom init")
    require(getattr(start, "strategy", None) not in ("stratified", "uniform"), "it starts at random")
    require(isinstance(model.loss, str), "it has a custom loss")
    rate = model.learning_rate
    trees = [
        read_tree(tree, rate=rate, output=k) for stage in model.estimators_ for k, tree in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0].tolist()
    graph.input_format, graph.call_seconds = InputFormat(sparse=True), 1e-4
    scores = Trees(trees, base, model.n_features_in_, float32_input=True).scores(graph, x, nan=False)
    return _boosted(model, scores, zero_is_positive=True)


def _hist_gradient_boosting(model: Any, graph: ModelGraph, x: Node) -> Prediction:
    only(vars(model), _HISTOGRAM)
    require(isinstance(model.loss, str), "it has a custom loss")
    features, encoder = np.arange(model.n_features_in_), None
    if model.is_categorical_ is not None:
        # Its nodes index the columns after the categorical ones have been moved to the front.
        features = np.argsort(~model.is_categorical_, kind="stable")
        encoder = model._preprocessor.named_transformers_["encoder"]
    known, graph.input_format = read_encoder(encoder, model.is_categorical_)
    trees = [
        _hist_tree(tree, features, known, k) for stage in model._predictors for k, tree in enumerate(stage)
    ]
    base = np.ravel(model._baseline_prediction).tolist()
    graph.call_seconds = 2e-4 + 5e-6 * len(trees)
    form = Trees(trees, base, model.n_features_in_, known_categories=known)
    # Its encoder of categories refuses infinity.
    return _boosted(model, form.scores(graph, x, nan=True, huge=not known))


def _hist_tree(predictor: Any, features: np.ndarray, known: dict[int, list[float]], output: int) -> Tree:
    nodes = predictor.nodes
    only(nodes.dtype.names, _HISTOGRAM_NODE)
    feature = features[nodes["feature_idx"]]
    categories = {}
    for node in np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        categories[node] = listed_in(words, known[feature[node]])
    return Tree(
        feature=feature,
        # Its records are packed, so these are copied to be aligned.
        threshold=nodes["num_threshold"].copy(),
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].copy(),
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"].copy(),
        categories=categories,
        output=output,
    )


IMPORTERS = {
    ("sklearn", family + kind): importer
    for kind in ("Classifier", "Regressor")
    for family, importer in [
        ("DecisionTree", _forest),
        ("ExtraTree", _forest),
        ("RandomForest", _forest),
        ("ExtraTrees", _forest),
        ("GradientBoosting", _gradient_boosting),
        ("HistGradientBoosting", _hist_gradient_boosting),
    ]
} | {("imblearn", "BalancedRandomForestClassifier"): _forest}
