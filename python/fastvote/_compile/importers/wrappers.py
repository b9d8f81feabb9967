"""Estimators that pass X on to others. What is inside is judged part by part."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ..._members.calling import with_openmp
from ..._members.columns import Columns, count_outputs, picks_by_name
from ..._members.entries import is_drop
from ..._members.labels import are_codes
from ..._members.libraries import is_from
from ..._members.outputs import own_classes
from ..._members.registry import known
from ..._members.wrappers import Opened, opened, unwrapped
from ..builder import Builder
from ..fields import attributes, only
from ..nodes import Host, Node, NotNative, Prediction, Value, require
from ..operations import affine, ensemble, label, one_hot, voters
from .targets import inverse, invertible_steps

_TARGET = attributes(
    "check_inverse func inverse_func regressor regressor_ transformer transformer_ _training_dim"
)
_VOTING = attributes("estimators estimators_ flatten_transform le_ named_estimators_ voting weights")


def _inside(wrapper: Any) -> Opened:
    inside = opened(wrapper)
    assert inside is not None
    # A search without a refit still holds the estimator that it was given.
    require("best_estimator_" in vars(wrapper) or "cv_results_" not in vars(wrapper), "it has no winner")
    require(hasattr(inside.inner, "predict"), "it ends in no model")
    return inside


def import_plain(wrapper: Any, builder: Builder, x: Value) -> Prediction:
    inside = _inside(wrapper)
    for step in inside.steps:
        x = builder.transform(step, x)
    return builder.convert(inside.inner, x)


def _one_output(builder: Builder) -> None:
    require(builder.classes is not None and len(builder.classes) == 1, "the ensemble predicts several labels")


def _labels_of(estimator: Any) -> list[Any] | None:
    own = own_classes(estimator)
    return own and own[0].tolist()


def import_encoded(wrapper: Any, builder: Builder, x: Value) -> Prediction:
    _one_output(builder)
    inner, codes = _inside(wrapper).inner, np.arange(len(wrapper.classes_))
    own = builder.read(_labels_of, inner)
    require(
        own is None or (len(own) == len(codes) and are_codes(np.array(own))),
        "its model's classes are no codes",
    )
    with builder.relabelled([codes]):
        prediction = builder.convert(inner, x)
    return builder.align(prediction, wrapper.classes_)


def _threshold_of(wrapper: Any) -> tuple[int, float] | None:
    """The column of `predict_proba` that decides, and from what value. None if something else decides."""
    if wrapper.response_method == "decision_function" or not hasattr(wrapper, "predict_proba"):
        return None
    tuned = hasattr(wrapper, "best_threshold_")
    label = wrapper._curve_scorer._get_pos_label() if tuned else wrapper.pos_label
    threshold = wrapper.best_threshold_ if tuned else wrapper.threshold
    classes = wrapper.classes_.tolist()
    if len(classes) != 2 or label not in (None, *classes):
        return None
    return 1 if label is None else classes.index(label), 0.5 if threshold == "auto" else float(threshold)


def import_thresholded(wrapper: Any, builder: Builder, x: Value) -> Prediction:
    _one_output(builder)
    classes = np.array(builder.read(_labels_of, wrapper))
    with builder.relabelled([classes]):
        inner = builder.convert(_inside(wrapper).inner, x)
    decides = builder.read(_threshold_of, wrapper)
    # The rows on the threshold go to the wrapper's own code, which must be able to take them alone.
    if decides is None or not builder.native or builder.read(known, wrapper) is None:
        return Prediction(builder.align(inner, classes).outputs, builder.own_code(wrapper, x).labels)
    labels = Node("threshold", (inner.outputs,), dict(zip(("positive", "threshold"), decides)), "labels", 2)
    native = builder.align(Prediction(inner.outputs, labels), classes)
    return builder.standing_in(wrapper, x, native, outputs=False)


def import_ensemble(inner: Any, builder: Builder, x: Value) -> Prediction:
    builder.read_data(inner._settings_as_data)
    try:
        members, settings, preprocessor = inner._voters(), inner._settings(), inner._preprocessor()
    except ValueError as error:
        raise NotNative(str(error)) from None
    require(builder.native and settings.native and settings.batch_size is None, "it has settings of its own")
    weights, rule = [member.weight for member in members], settings.rule
    columns: Columns | None = Columns.of(inner)
    given = x
    if isinstance(x, Host) and not all(picks_by_name(member.estimator) for member in inner._readers()):
        x.checks.append(Columns.of(inner).check)
    if preprocessor is not None:
        x, columns = builder.transform(preprocessor.estimator, x), None
    if builder.classes is None:
        width = inner._n_outputs or _targets(inner)
        predictions = [builder.convert_member(member.estimator, columns, x) for member in members]
        result = Prediction(ensemble(rule, weights, voters(predictions, rule), width, classifies=False))
    else:
        _one_output(builder)
        with builder.relabelled([inner.classes_]):
            predictions = [builder.convert_member(member.estimator, columns, x) for member in members]
        width, tie_break = len(inner.classes_), settings.tie_break
        deciders = voters(predictions, rule, with_probabilities=tie_break == "average")
        outputs = ensemble(rule, weights, voters(predictions, rule), width, temper=settings.temper)
        labels = ensemble(rule, weights, deciders, width, tie_break=tie_break, labels=True)
        result = builder.standing_in(inner, given, builder.align(Prediction(outputs, labels), inner.classes_))
    return result


def import_theirs(vote: Any, builder: Builder, x: Value) -> Prediction:
    """scikit-learn's own voting ensembles. Their members predict codes."""
    only(vars(vote), _VOTING)
    require(builder.native and builder.read(known, vote), "it has unverified members")
    members = vote.estimators_
    given = np.ones(len(vote.estimators)) if vote.weights is None else vote.weights
    weights = np.array(
        [weight for (_, each), weight in zip(vote.estimators, given) if not is_drop(each)], float
    )
    require(len(weights) == len(members) and (weights > 0).all(), "it has weights that are not positive")
    if builder.classes is None:
        values = [builder.convert(each, x).outputs for each in members]
        return Prediction(ensemble("average", weights.tolist(), values, 1, classifies=False))
    _one_output(builder)
    classes, codes = vote.le_.classes_, np.arange(len(vote.le_.classes_))
    require(
        len(codes) > 1 and all(builder.read(_labels_of, each) == codes.tolist() for each in members),
        "its members' classes are no codes",
    )
    with builder.relabelled([codes]):
        parts = [builder.convert(each, x) for each in members]
    if vote.voting == "soft":
        require(
            all(builder.read(hasattr, each, "predict_proba") for each in members),
            "a member has no probabilities",
        )
        outputs = ensemble(
            "average", weights.tolist(), voters(parts, "average"), len(codes), classifies=False
        )
        # Its own code settles the rows where rounding decides, also that of members in float32.
        native = builder.align(Prediction(outputs, label(outputs, 1e-6)), classes)
        return builder.standing_in(vote, x, native)
    labels = label(
        affine([(part.labels, weight * np.eye(len(codes))) for part, weight in zip(parts, weights)])
    )
    return builder.align(Prediction(one_hot(labels), labels), classes)


class _Regressor(NamedTuple):
    """Stands for a regressor inside its wrapper's own code."""

    predictor: Any
    dtype: type

    def predict(self, X: Any) -> np.ndarray:
        return self.predictor.predict(X).astype(self.dtype, copy=False)


def import_transformed_target(wrapper: Any, builder: Builder, x: Value) -> Prediction:
    """If its function has no native form, its own code applies that to a native model's values."""
    only(vars(wrapper), _TARGET)
    require(
        builder.native and builder.classes is None and hasattr(wrapper, "regressor_"),
        "it is no fitted regressor",
    )
    model, twin = unwrapped(wrapper)[1], copy(wrapper)
    require(known(model), f"{type(model).__name__} has no native form")
    steps = builder.read(invertible_steps, wrapper.transformer_)
    # XGBoost's values go through the function in float32, which only its own code repeats to the last bit.
    if steps is not None and (builder.stands_alone or not is_from(model, "xgboost")):
        values = builder.convert(wrapper.regressor_, x).outputs
        for step in reversed(steps):
            builder.read_data(vars, step)
            values = inverse(step, values, wrapper.transformer_.n_features_in_)
        return Prediction(values)
    predictor = builder.predictor(wrapper.regressor_)
    twin.regressor_ = _Regressor(predictor, np.float32 if is_from(model, "xgboost") else np.float64)
    prediction = builder.own_code(twin, x)
    assert isinstance(prediction.outputs, Host)
    prediction.outputs.inner_plan = predictor.plan
    return prediction


def _targets(inner: Any) -> int:
    """For a regressor of trained members, which was never told how many targets there are."""
    members = [member.estimator for member in inner._voters()]
    verified = [member for member in members if known(member)]
    require(verified, "its number of targets is not known")
    return with_openmp(count_outputs, verified[0])
