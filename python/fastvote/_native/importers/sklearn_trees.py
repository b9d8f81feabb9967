"""scikit-learn's trees, forests and gradient boosting. Its private attributes are read here only."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from .forms import Behaviour, Imported, InputFormat, Tree, Trees, Vocabulary, require


def _tree(estimator: Any, *, rate: float = 1.0, output: int = 0, accepts_nan: bool = False) -> Tree:
    nodes = estimator.tree_
    return Tree(
        feature=nodes.feature,
        threshold=nodes.threshold,
        left=nodes.children_left,
        right=nodes.children_right,
        missing_left=nodes.missing_go_to_left if accepts_nan else np.zeros(nodes.node_count),
        values=nodes.value if rate == 1 else rate * nodes.value,
        output=output,
    )


def _watch_trees(estimators: Any) -> Callable[[Any], None]:
    def add(watch: Any) -> None:
        for estimator in estimators:
            watch.entry(vars(estimator), "tree_")

    return add


def _forest(model: Any) -> Imported:
    estimators = getattr(model, "estimators_", [model])
    require(not is_classifier(model) or model.n_outputs_ == 1, "it predicts several labels")
    require(all(type(tree).__module__.startswith("sklearn.") for tree in estimators), "its trees are custom")
    accepts_nan = get_tags(estimators[0]).input_tags.allow_nan
    trees = [_tree(estimator, accepts_nan=accepts_nan) for estimator in estimators]
    width = trees[0].values[0].size
    form = Trees(trees, [0.0] * width, width, divisor=len(trees), float32_input=True)
    return Imported(
        form, Behaviour(accepts_nan=accepts_nan), model.n_features_in_, watch=_watch_trees(estimators)
    )


def _classifier_link(outputs: int) -> str:
    return "logistic" if outputs == 1 else "softmax"


def _gradient_boosting(model: Any) -> Imported:
    require(model.init in (None, "zero"), "it starts from a custom init")
    require(isinstance(model.loss, str), "it has a custom loss")
    stages = model.estimators_
    trees = [
        _tree(tree, rate=model.learning_rate, output=k) for stage in stages for k, tree in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0].tolist()
    behaviour = Behaviour(zero_is_positive=True)
    if is_classifier(model):
        behaviour.link = _classifier_link(len(base))
        behaviour.link_scale = 2.0 if model.loss == "exponential" else 1.0
    form = Trees(trees, base, float32_input=True)
    return Imported(form, behaviour, model.n_features_in_, watch=_watch_trees(stages.ravel()))


def _hist_gradient_boosting(model: Any) -> Imported:
    require(isinstance(model.loss, str), "it has a custom loss")
    features = np.arange(model.n_features_in_)
    names: dict[int, list[Any]] = {}
    vocabularies: dict[int, Vocabulary] = {}
    if model.is_categorical_ is not None:
        # Its nodes index the columns after the categorical ones have been moved to the front.
        features = np.argsort(~model.is_categorical_, kind="stable")
        encoder = model._preprocessor.named_transformers_["encoder"]
        for feature, categories in zip(features.tolist(), encoder.categories_):
            listed = [category for category in categories.tolist() if category == category]
            require(None not in listed, "None is one of its categories")
            if categories.dtype.kind not in "biuf":
                names[feature] = listed
            require(feature in names or all(abs(x) < 2**53 for x in listed), "its categories are huge")
            vocabularies[feature] = dict(
                zip(listed, map(float, range(len(listed)) if feature in names else listed))
            )
    known = {feature: list(vocabulary.values()) for feature, vocabulary in vocabularies.items()}
    trees = [
        _hist_tree(tree, features, known, k) for stage in model._predictors for k, tree in enumerate(stage)
    ]
    base = np.ravel(model._baseline_prediction).tolist()
    link = "exp" if model.loss in ("poisson", "gamma") else "identity"
    link = _classifier_link(len(base)) if is_classifier(model) else link

    def by_position(positions: list[int]) -> dict[int, Vocabulary]:
        require(set(names) <= set(positions) <= set(vocabularies), "its categorical columns differ")
        return {position: vocabularies[position] for position in positions}

    return Imported(
        Trees(trees, base, known_categories=known),
        Behaviour(link, accepts_nan=True, accepts_huge=True),
        model.n_features_in_,
        InputFormat(by_position, reads_text=True),
        names=names,
    )


def _hist_tree(predictor: Any, features: np.ndarray, known: dict[int, list[float]], output: int) -> Tree:
    nodes = predictor.nodes
    feature = features[nodes["feature_idx"]]
    categories = {}
    for node in np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        codes = np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
        listed = known[feature[node]]
        categories[node] = [listed[code] for code in codes.tolist() if code < len(listed)]
    return Tree(
        feature=feature,
        threshold=nodes["num_threshold"],
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"],
        categories=categories,
        output=output,
    )


IMPORTERS: dict[str, Callable[[Any], Imported]] = {
    family + kind: importer
    for kind in ("Classifier", "Regressor")
    for family, importer in [
        ("DecisionTree", _forest),
        ("ExtraTree", _forest),
        ("RandomForest", _forest),
        ("ExtraTrees", _forest),
        ("GradientBoosting", _gradient_boosting),
        ("HistGradientBoosting", _hist_gradient_boosting),
    ]
}
