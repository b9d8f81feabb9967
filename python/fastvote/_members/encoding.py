"""Which members get codes in place of the user's labels, and the wrapper that gives them those."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from .boosters import TrainedBooster, is_booster
from .labels import are_codes, as_labels, distinct_labels, positions
from .libraries import has_tags, is_from, library
from .wrappers import fresh_copy, opened, parameters, parts, replaced, unwrapped

# A class with fewer rows may well be missing from a fold that a member makes for itself.
_RARE = 10


def attempts(estimator: Any, classes: np.ndarray | list[np.ndarray], y: np.ndarray) -> Iterator[Any]:
    """Forms of an unfitted member to try in turn: with as few codes as it is known to need, then with all."""
    if isinstance(classes, list):
        # Only a model that is fitted on one output at a time can be given codes.
        for part in parts(estimator):
            if is_from(part, "sklearn", "MultiOutputClassifier"):
                for each in classes:
                    if not are_codes(each):
                        part.estimator = _with_coded_boosters(part.estimator, each)
        yield estimator
        return
    coded = are_codes(classes)
    # A search, a stack or a calibration fits what is inside it on some of the rows.
    splits_boosters = _fits_on_subsets(estimator) and any(
        library(p).needs_codes(p, classes) for p in parts(estimator)
    )
    if coded and not splits_boosters:
        yield estimator
        return
    spare = fresh_copy(estimator)
    if not (_is_rare(y) if coded else _cannot_take(estimator, classes)):
        yield estimator if coded else _with_coded_boosters(estimator, classes)
    if not isinstance(estimator, EncodedLabels) and not library(estimator).needs_codes(estimator, classes):
        spare = _with_coded_boosters(spare, classes) if splits_boosters else spare
        yield spare if coded else EncodedLabels(spare)
    elif _cannot_take(estimator, classes):
        yield _with_coded_boosters(spare, classes)


def learnt_badly(fitted: Any, classes: np.ndarray | list[np.ndarray]) -> bool:
    """Whether a fit that raised no error still went wrong over the labels."""
    if any(
        np.isnan(getattr(part, "__dict__", {}).get("best_score_", 0.0))
        for part in parts(fitted)
        if opened(part)
    ):
        return True
    own = getattr(fitted, "classes_", None)
    return (
        isinstance(own, np.ndarray)
        and isinstance(classes, np.ndarray)
        and not {*own.ravel().tolist()} <= {*classes.tolist()}
    )


def _fits_on_subsets(estimator: Any) -> bool:
    while is_from(estimator, "sklearn", "Pipeline"):
        estimator = estimator.steps[-1][1]
    return (
        not isinstance(estimator, EncodedLabels)
        and not is_from(estimator, "fastvote")
        and len([*parts(estimator)]) > 1
    )


def _is_rare(y: np.ndarray) -> bool:
    return bool(np.unique(y, return_counts=True)[1].min() < _RARE)


def is_semi_supervised(estimator: Any) -> bool:
    """Whether it reads the label -1 as no label."""
    model = unwrapped(estimator)[1]
    return any(is_from(model, "sklearn", name) for name in ("SelfTrainingClassifier", "BaseLabelPropagation"))


def _cannot_take(estimator: Any, classes: np.ndarray) -> bool:
    if classes.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in classes):
        # Integers past 64 bits, dates and bytes: no library takes them.
        return True
    if classes.dtype.kind in "if" and classes.tolist() == [-1, 1] and is_semi_supervised(estimator):
        return True
    evenly_spaced = classes.dtype.kind not in "iuf" or (np.diff(classes) == 1).all()
    for part in parts(estimator):
        settings = parameters(part)
        if _refuses(settings.get("scoring"), classes):
            return True
        # A selector with a regressor inside would take the labels' sizes for a quantity.
        inner = settings.get("estimator") if is_from(part, "sklearn", "SelectorMixin") else None
        if not evenly_spaced and has_tags(inner) and get_tags(inner).estimator_type == "regressor":
            return True
    return False


def _refuses(scoring: Any, classes: np.ndarray) -> bool:
    """Whether a scorer of scikit-learn's fails on these labels, as "f1" does on words, but not on codes."""
    if isinstance(scoring, (list, tuple, set, dict)):
        return any(
            _refuses(each, classes) for each in (scoring.values() if isinstance(scoring, dict) else scoring)
        )
    if not isinstance(scoring, str) and not getattr(
        getattr(scoring, "_score_func", None), "__module__", ""
    ).startswith("sklearn."):
        return False
    from sklearn.dummy import DummyClassifier
    from sklearn.metrics import get_scorer

    def scores(labels: np.ndarray) -> bool:
        rows = np.zeros((len(labels), 1))
        try:
            with warnings.catch_warnings(action="ignore"):
                get_scorer(scoring)(DummyClassifier().fit(rows, labels), rows, labels)
        except TypeError, ValueError:
            return False
        return True

    return not scores(classes) and scores(np.arange(len(classes)))


def _with_coded_boosters(estimator: Any, classes: np.ndarray) -> Any:
    """Wraps the booster alone, so that the steps and scorers around it still see the user's labels."""
    wrapped, seen = 0, dict[int, Any]()

    def visit(part: Any) -> Any:
        nonlocal wrapped
        if library(part).needs_codes(part, classes):
            wrapped += 1
            return EncodedLabels(part)
        if id(part) not in seen and not isinstance(part, FrozenEstimator) and not is_from(part, "fastvote"):
            seen[id(part)] = part
            for name, value in parameters(part).items():
                before, changed = wrapped, replaced(value, visit)
                if wrapped > before and changed is not value:
                    part.set_params(**{name: changed})
        return part

    return visit(estimator)


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(vars(self).get("estimator_", self.estimator), method))


class EncodedLabels(ClassifierMixin, BaseEstimator):
    """Lets a classifier that needs the codes 0..K-1, such as XGBoost's, take and give any labels.

    The inner model's parameters and attributes are reached as if they were the wrapper's own.

    Parameters
    ----------
    estimator : classifier
        The model to fit on codes.

    Attributes
    ----------
    estimator_ : classifier
        The fitted model. Its class ``k`` stands for ``classes_[k]``.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    __module__ = "fastvote"  # The path that pickles store.

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @classmethod
    def around(cls, fitted: Any, classes: Any) -> EncodedLabels:
        """Wrap a model, or a raw booster, that has already been trained on the positions in `classes`."""
        if is_booster(fitted):
            fitted = TrainedBooster.around(fitted, "classifier")
        if len(own := getattr(fitted, "classes_", classes)) > len(classes):
            raise ValueError(f"the model has {len(own)} classes, but {len(classes)} labels were given")
        wrapper = cls(fresh_copy(fitted))
        wrapper.estimator_, wrapper.classes_ = fitted, as_labels(classes)
        return wrapper

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> EncodedLabels:
        classes = distinct_labels(as_labels(y).ravel())
        model = self._fresh(classes)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        # A Pool has its labels as codes already.
        if (held_out := params.get("eval_set")) is not None and not is_from(held_out, "catboost", "Pool"):
            pairs = (
                [held_out] if isinstance(held_out, tuple) and not isinstance(held_out[0], tuple) else held_out
            )
            params["eval_set"] = [(rows, _codes(labels, classes)) for rows, labels in pairs]
        model.fit(X, _codes(y, classes), **params)
        self.estimator_, self.classes_ = model, classes
        return self

    @_inner_has("partial_fit")
    def partial_fit(self, X: Any, y: Any, classes: Any = None, **params: Any) -> EncodedLabels:
        if not self.__sklearn_is_fitted__():
            self.classes_ = distinct_labels(as_labels(classes))
            self.estimator_ = self._fresh(self.classes_)
        codes = np.arange(len(self.classes_))
        self.estimator_.partial_fit(X, _codes(y, self.classes_), classes=codes, **params)
        return self

    def _fresh(self, classes: np.ndarray) -> Any:
        model = fresh_copy(self.estimator)
        code = {label: position for position, label in enumerate(classes.tolist())}
        for name, value in parameters(model, deep=True).items():
            if name.endswith(("class_weight", "class_weights")) and isinstance(value, dict):
                # Keys that are all no labels are taken for codes already. Otherwise one that is no label
                # gets a code that is no class, and the model does with it what it would have done.
                if value.keys() & code.keys():
                    weights = {
                        code.get(label, len(code) + at): value[label] for at, label in enumerate(value)
                    }
                    model.set_params(**{name: weights})
            elif (
                name.rpartition("__")[2] in ("pos_label", "constant") and np.isscalar(value) and value in code
            ):
                model.set_params(**{name: code[value]})
        return model

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        codes = np.asarray(self.estimator_.predict(X, **params)).ravel().astype(np.float64)
        if not (valid := (codes == codes.round()) & (codes >= 0) & (codes < len(self.classes_))).all():
            raise ValueError(
                f"{type(self.estimator_).__name__} predicted {codes[valid.argmin()]} for row "
                f"{valid.argmin()}, which is no code of {len(self.classes_)} classes; EncodedLabels needs a "
                "model whose `predict` gives classes"
            )
        return self.classes_[codes.astype(np.intp)]

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X, **params)

    def set_params(self, **params: Any) -> EncodedLabels:
        """Also takes the inner model's own names, which is how a search's grid spells them."""
        own = {name: params.pop(name) for name in list(params) if name.partition("__")[0] == "estimator"}
        super().set_params(**own)
        if params:
            self.estimator.set_params(**params)
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.estimator_, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if has_tags(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    return positions(as_labels(labels).ravel(), classes)
