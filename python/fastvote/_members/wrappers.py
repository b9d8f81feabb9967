"""The estimators inside an estimator: which one a wrapper passes X to, and all of its parts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from .libraries import ClassKey, is_from, library, lineage

_KEPT_BY_CLONE = ("_metadata_request", "_sklearn_output_config")


class Opened(NamedTuple):
    """What is inside a wrapper."""

    # The estimator that it predicts with or, before it is fitted, the one that it will copy.
    inner: Any
    # The transformers that X goes through on the way.
    steps: tuple[Any, ...] = ()
    # What to put before the name of a fit argument that is meant for `inner`; None if there is no way.
    prefix: str | None = ""


def _holding(fitted: str, given: str, prefix: str | None = "") -> Callable[[Any], Opened]:
    return lambda wrapper: Opened(vars(wrapper).get(fitted, vars(wrapper).get(given)), prefix=prefix)


def _pipeline(pipeline: Any) -> Opened:
    *steps, (name, last) = pipeline.steps
    return Opened(last, tuple(step for _, step in steps if not isinstance(step, str | None)), f"{name}__")


def _resampling_pipeline(pipeline: Any) -> Opened:
    opened = _pipeline(pipeline)
    return opened._replace(steps=tuple(step for step in opened.steps if not hasattr(step, "fit_resample")))


_WRAPPERS: dict[ClassKey, Callable[[Any], Opened]] = {
    ("fastvote", "EncodedLabels"): _holding("estimator_", "estimator"),
    ("imblearn", "Pipeline"): _resampling_pipeline,
    ("sklearn", "BaseSearchCV"): _holding("best_estimator_", "estimator"),
    ("sklearn", "BaseThresholdClassifier"): _holding("estimator_", "estimator", None),
    ("sklearn", "FrozenEstimator"): _holding("estimator", "estimator", None),
    ("sklearn", "Pipeline"): _pipeline,
    ("sklearn", "TransformedTargetRegressor"): _holding("regressor_", "regressor"),
}


def opened(estimator: Any) -> Opened | None:
    """None unless it is a wrapper, or of a class derived from one."""
    inside = _opened(estimator)
    # A search that is its own winner, or a part of it, wraps nothing.
    deeper, seen = inside if inside and inside.prefix is None else None, set[int]()
    while deeper is not None and id(deeper.inner) not in seen:
        if deeper.inner is estimator:
            return None
        seen.add(id(deeper.inner))
        deeper = _opened(deeper.inner)
    return inside


def _opened(estimator: Any) -> Opened | None:
    for key in lineage(type(estimator)):  # type: ignore[arg-type]
        if key in _WRAPPERS:
            return _WRAPPERS[key](estimator)
    # Other libraries' searches follow scikit-learn's in this.
    winner = getattr(estimator, "__dict__", {}).get("best_estimator_")
    return None if winner is None else Opened(winner, prefix=None)


def unwrapped(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers that X goes through, and the model at the bottom of all the wrappers."""
    steps: list[Any] = []
    while (inside := opened(estimator)) is not None and inside.inner is not None:
        steps, estimator = [*steps, *inside.steps], inside.inner
    return steps, estimator


class Branch(NamedTuple):
    """One transformer of a ColumnTransformer or a FeatureUnion. `step` may be "passthrough"."""

    name: str
    step: Any
    # Its columns as the user chose them; None in a union.
    chosen: object = None


def branches(container: Any) -> list[Branch]:
    """Those that are not dropped; the fitted ones, if it is fitted."""
    settings = vars(container)
    listed = settings.get("transformers_") or settings.get("transformer_list")
    listed = listed or [*settings["transformers"], ("remainder", settings["remainder"])]
    return [Branch(*each) for each in listed if not (isinstance(each[1], str) and each[1] == "drop")]


def positions_of(container: Any, branch: Branch) -> list[int] | None:
    """A fitted branch's columns among those that the container was fitted on; None in a union."""
    return None if branch.chosen is None else list(container._transformer_to_input_indices[branch.name])


def used_branches(container: Any) -> list[Branch]:
    """Those of a fitted container that give any columns."""
    given = vars(container).get("output_indices_", {})
    return [
        each
        for each in branches(container)
        if each.name not in given or given[each.name].stop > given[each.name].start
    ]


def thawed(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def has_parameters(part: Any) -> bool:
    # LightGBM's CVBooster claims to have every attribute.
    is_estimator = hasattr(part, "get_params") and hasattr(part, "set_params")
    return is_estimator and not isinstance(part, type) and not is_from(part, "lightgbm", "CVBooster")


@lru_cache(1024)
def _names_of(cls: Any) -> list[str]:
    return cls._get_param_names()


def parameter_names(estimator: Any) -> list[str]:
    """scikit-learn would read the constructor's signature anew each time, which shows in a quick call."""
    return _names_of(estimator.__class__)


def parameters(part: Any, *, deep: bool = False) -> dict[str, Any]:
    """An estimator's parameters; none for any other object."""
    if not deep and getattr(type(part), "get_params", None) is BaseEstimator.get_params:
        with suppress(KeyError):
            return {name: vars(part)[name] for name in parameter_names(part)}
    return part.get_params(deep=deep) if has_parameters(part) else {}


def parts(estimator: Any) -> Iterator[Any]:
    """An estimator and every estimator inside it: those among its parameters, and a wrapper's fitted one.

    Each comes once, since a part may refer to what holds it.
    """
    # The objects are kept, so that no other gets the same address.
    seen, pending = dict[int, Any](), [estimator]
    while pending:
        if id(part := pending.pop()) in seen:
            continue
        seen[id(part)] = part
        if isinstance(part, (list, tuple, dict)):
            pending += reversed([*(part.values() if isinstance(part, dict) else part)])
        elif (hasattr(part, "fit") or hasattr(part, "predict")) and not isinstance(part, type):
            yield part
            if (inside := opened(part)) and not inside.prefix:
                pending.append(inside.inner)
            pending.append(parameters(part))


def replaced(value: Any, replace: Callable[[Any], Any], around: tuple[int, ...] = ()) -> Any:
    """`replace` of the value or, in lists, tuples and dicts at any depth, of each item.

    Containers are new, except where one is inside itself. `around` are the addresses of those it is in.
    """
    if type(value) not in (list, tuple, dict):
        return replace(value)
    if id(value) in around:
        return value
    around = (*around, id(value))
    if type(value) is dict:
        return {name: replaced(item, replace, around) for name, item in value.items()}
    return type(value)(replaced(item, replace, around) for item in value)


def fresh_copy(value: Any) -> Any:
    """An unfitted copy, so that the caller's object is left alone."""
    return replaced(value, _unfitted)


def _unfitted(part: Any) -> Any:
    if isinstance(part, FrozenEstimator):
        return clone(part)
    if not has_parameters(part) or not library(part).rebuilds_from_parameters(part):
        return part.__sklearn_clone__() if hasattr(type(part), "__sklearn_clone__") else deepcopy(part)
    if is_from(part, "fastvote") or all(library(each).survives_clone(each) for each in parts(part)):
        try:
            return clone(part, safe=False)
        except RecursionError:
            # Its parameters lead back to it, which only a deep copy can follow.
            return deepcopy(part)
    new = type(part)(**fresh_copy(parameters(part)))
    vars(new).update({name: deepcopy(vars(part)[name]) for name in _KEPT_BY_CLONE if name in vars(part)})
    return new
