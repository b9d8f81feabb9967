"""The list of members as the user wrote it: its labels, its weights, and the estimators it stands for."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .. import _fastvote_core as core
from .._arrays.choices import as_weights, unknown
from .names import from_class, from_name
from .parts import has_parameters, has_tags, parameters

DEFAULT_MEMBERS = {
    "classifier": ("NaiveBayesClassifier", "DecisionTreeClassifier"),
    "regressor": ("GradientBoostingRegressor",),
}


class Entry(NamedTuple):
    """A label, and a member's name, class or instance, or "drop"."""

    name: str
    spec: Any


def is_drop(spec: Any) -> bool:
    return isinstance(spec, str) and spec == "drop"


def read_entries(given: Any, kind: str, reserved: Collection[str]) -> list[Entry]:
    """Label every entry, as `make_pipeline` would where the user did not."""
    given = DEFAULT_MEMBERS[kind] if given is None else given
    if not isinstance(given, (list, tuple)):
        raise ValueError(f"{kind}s must be a list of members, not {given!r}")
    if not given:
        raise ValueError(f"{kind}s is empty; an ensemble needs at least one member")
    core.check_weights(None, len(given))
    labels = [_label(item, kind) for item in given]
    totals, seen = Counter(labels), Counter[str]()
    entries = []
    for label, item in zip(labels, given):
        if isinstance(item, (tuple, list)):
            entries.append(Entry(*item))
        else:
            seen[label] += 1
            entries.append(Entry(f"{label}-{seen[label]}" if totals[label] > 1 else label, item))
    for name, count in Counter(name for name, _ in entries).items():
        if count > 1:
            raise ValueError(f"member names must be unique, but {name!r} is used {count} times")
        if "__" in name or name in reserved:
            raise ValueError(f"member name {name!r} must not contain '__' or be a parameter of the ensemble")
    return entries


def _label(item: Any, kind: str) -> str:
    if isinstance(item, (tuple, list)):
        if len(item) != 2 or not isinstance(item[0], str):
            raise ValueError(f"a pair in {kind}s must be (label, member), not {item!r}")
        return item[0]
    item = item.estimator if isinstance(item, FrozenEstimator) else item
    name = item if isinstance(item, str) else (item if isinstance(item, type) else type(item)).__name__
    return name.lower().replace("__", "_")


def instance(spec: Any, kind: str) -> Any:
    """The estimator that an entry stands for: the user's own object, or a new one."""
    if isinstance(spec, str):
        return spec if is_drop(spec) else from_name(spec, kind)
    return from_class(spec) if isinstance(spec, type) else spec


def resolve(entries: list[Entry], kind: str) -> dict[str, Any]:
    """The estimators of the entries that are not dropped, each checked to be of the right kind."""
    estimators = {}
    for name, spec in entries:
        if not is_drop(spec):
            try:
                estimators[name] = instance(spec, kind)
            except ValueError as error:
                raise ValueError(f"member {name!r}: {error}") from error.__cause__
            check_kind(name, estimators[name], kind)
    if not estimators:
        raise ValueError("All estimators are dropped; an ensemble needs at least one member")
    return estimators


def check_kind(name: str, estimator: Any, kind: str) -> None:
    title = type(estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator).__name__
    if has_tags(estimator):
        declared = get_tags(estimator).estimator_type
    else:
        declared = getattr(estimator, "_estimator_type", None)
    if declared not in (None, kind):
        raise ValueError(f"member {name!r} ({title}) should be a {kind}, but it is a {declared}")
    for method in ("fit", "predict"):
        # Some, such as a stack, show `predict` on the instance only once they are fitted.
        if not hasattr(estimator, method) and not hasattr(type(estimator), method):
            raise ValueError(f"member {name!r} ({title}) should be a {kind}, but it has no `{method}` method")


def entry_weights(weights: Any, entries: list[Entry]) -> dict[str, float]:
    """The checked weight of each entry that is not dropped."""
    names = [name for name, _ in entries]
    if _is_by_name(weights):
        by_name = dict(weights)
        for name in by_name:
            if name not in names:
                raise unknown("member in weights:", name, names)
        if missing := [name for name, spec in entries if name not in by_name and not is_drop(spec)]:
            raise ValueError(f"weights has no entry for {', '.join(map(repr, missing))}")
        weights = [by_name.get(name, 0) for name in names]
    listed = as_weights(weights)
    core.check_weights(listed, len(entries))
    listed = listed or [1.0] * len(entries)
    kept = {name: weight for (name, spec), weight in zip(entries, listed) if not is_drop(spec)}
    if not any(kept.values()):
        raise ValueError("every member is dropped or has weight zero; at least one must vote")
    return kept


def _is_by_name(weights: Any) -> bool:
    # A pandas Series with names for its index means them, whatever their order.
    keys = weights.keys() if hasattr(weights, "keys") else ()
    return isinstance(weights, Mapping) or any(isinstance(key, str) for key in keys)


def same_settings(one: Any, other: Any) -> bool:
    """Whether two estimators, or two values of a parameter, would be fitted alike."""
    if one is other:
        return True
    if isinstance(one, FrozenEstimator) and isinstance(other, FrozenEstimator):
        return one.estimator is other.estimator
    if has_parameters(one):
        return type(one) is type(other) and same_settings(parameters(one), parameters(other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_settings(one[key], other[key]) for key in one)
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(same_settings, one, other))
    # 1 and 1.0 differ, as they do for `max_features`.
    if type(one) is not type(other):
        return False
    return bool(np.array_equal(one, other)) or (one != one and other != other) is True
