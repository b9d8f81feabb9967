"""The list of members as the user wrote it: its labels, its weights, and the estimators it stands for."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .. import _fastvote_core as core
from .._arrays.choices import as_weights, in_order
from .boosters import is_booster
from .libraries import tags_of
from .names import from_class, from_name
from .wrappers import has_parameters, parameters, thawed

DEFAULT_MEMBERS = {
    "classifier": ("NaiveBayesClassifier", "DecisionTreeClassifier"),
    "regressor": ("GradientBoostingRegressor",),
}


def is_drop(spec: Any) -> bool:
    return isinstance(spec, str) and spec == "drop"


class Entries:
    """The list, parsed. `specs` has each entry's class name, class, instance or "drop", by its name."""

    def __init__(self, given: Any, kind: str, reserved: Collection[str]) -> None:
        self.kind, self.specs = kind, dict(_named(given, kind, reserved))

    @cached_property
    def estimators(self) -> dict[str, Any]:
        """Those of the entries that are not dropped, unfitted. They may be the caller's own objects."""
        estimators = {}
        for name, spec in self.specs.items():
            if not is_drop(spec):
                try:
                    estimators[name] = instance(spec, self.kind)
                except ValueError as error:
                    raise ValueError(f"member {name!r}: {error}") from error.__cause__
                check_kind(name, estimators[name], self.kind)
        if not estimators:
            raise ValueError("All estimators are dropped; an ensemble needs at least one member")
        return estimators

    def weights(self, weights: Any) -> dict[str, float]:
        """The checked weight of each entry that is not dropped."""
        dropped = [name for name, spec in self.specs.items() if is_drop(spec)]
        listed = as_weights(in_order(weights, self.specs, optional=dropped))
        core.check_weights(listed, len(self.specs))
        listed = listed or [1.0] * len(self.specs)
        kept = {name: weight for (name, spec), weight in zip(self.specs.items(), listed) if not is_drop(spec)}
        if not any(kept.values()):
            raise ValueError("every member is dropped or has weight zero; at least one must vote")
        return kept


def _named(given: Any, kind: str, reserved: Collection[str]) -> list[tuple[str, Any]]:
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
            entries.append((item[0], item[1]))
        else:
            seen[label] += 1
            entries.append((f"{label}-{seen[label]}" if totals[label] > 1 else label, item))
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
    item = thawed(item)
    name = item if isinstance(item, str) else (item if isinstance(item, type) else type(item)).__name__
    return name.lower().replace("__", "_")


def instance(spec: Any, kind: str) -> Any:
    """The estimator that an entry stands for: the user's own object, or a new one."""
    if isinstance(spec, str):
        return spec if is_drop(spec) else from_name(spec, kind)
    return from_class(spec) if isinstance(spec, type) else spec


def check_kind(name: str, estimator: Any, kind: str) -> None:
    title = type(thawed(estimator)).__name__
    if is_booster(thawed(estimator)):
        raise ValueError(
            f"member {name!r} is a raw booster; pass it to from_fitted, which makes an estimator of it"
        )
    # A frozen model's tags are a deep copy of its own, which is slow.
    if (tags := tags_of(thawed(estimator))) is not None:
        declared = tags.estimator_type
    else:
        declared = getattr(estimator, "_estimator_type", None)
    if declared not in (None, kind):
        raise ValueError(f"member {name!r} ({title}) should be a {kind}, but it is a {declared}")
    for method in ("fit", "predict"):
        # Some, such as a stack, show `predict` on the instance only once they are fitted.
        if not hasattr(estimator, method) and not hasattr(type(estimator), method):
            raise ValueError(f"member {name!r} ({title}) should be a {kind}, but it has no `{method}` method")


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
