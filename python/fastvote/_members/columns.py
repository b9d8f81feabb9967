"""The columns of X: which ones an ensemble expects, and how much each matters to it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .calling import Member
from .libraries import library
from .wrappers import opened, unwrapped

_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


@cache
def _bare_class(title: str) -> type:
    """scikit-learn's checks read an estimator's tags, which for an ensemble means building all its members."""
    return type(title, (BaseEstimator,), {})


class Columns(NamedTuple):
    """The columns that an ensemble of the class `title` expects, as far as they are known."""

    title: str
    count: int | None = None  # type: ignore[assignment]
    names: np.ndarray | None = None

    @classmethod
    def of(cls, ensemble: Any) -> "Columns":
        return cls(type(ensemble).__name__, *map(vars(ensemble).get, _ATTRIBUTES))

    @classmethod
    def seen_in(cls, title: str, X: Any) -> "Columns":
        bare = _bare_class(title)()
        # scikit-learn would look up row 0 in a dict of inputs.
        validate_data(bare, None if isinstance(X, Mapping) else X, skip_check_array=True)
        # Lists of tokens are not rows of a table.
        ragged = (
            isinstance(X, (list, tuple)) and hasattr(bare, "n_features_in_") and len(set(map(len, X))) > 1
        )
        return cls(title) if ragged else cls.of(bare)

    def record(self, ensemble: Any) -> None:
        for attribute, value in zip(_ATTRIBUTES, self[1:]):
            vars(ensemble).pop(attribute, None)
            if value is not None:
                setattr(ensemble, attribute, value)

    def check(self, X: Any) -> None:
        """Refuse other columns, with scikit-learn's errors."""
        if self.count is None or (
            self.names is None and type(X) is np.ndarray and X.shape[1:] == (self.count,)
        ):
            return
        if self.names is not None and hasattr(X, "columns"):
            given, expected = _listed(X.columns), self.names.tolist()
            if given == expected or _as_lightgbm_spells(given) == expected:
                return
        if getattr(X, "ndim", 2) == 1:
            raise ValueError(
                f"Expected rows of {self.count} features, got a 1D array instead. Reshape your data "
                "with X.reshape(1, -1) if it is one row, or X.reshape(-1, 1) if it is one feature."
            )
        bare = _bare_class(self.title)()
        self.record(bare)
        validate_data(bare, X, skip_check_array=True, reset=False)


def _listed(names: Any) -> list[Any]:
    return names.tolist() if hasattr(names, "tolist") else list(names)


def _as_lightgbm_spells(names: Sequence[Any]) -> list[str]:
    return [str(name).replace(" ", "_") for name in names]


def agreed_columns(title: str, estimators: Mapping[str, Any]) -> Columns:
    """The columns that trained members expect. They must agree on them."""
    models = {name: _reader(estimator) for name, estimator in estimators.items()}
    counts = {name: count for name, each in models.items() if (count := getattr(each, "n_features_in_", 0))}
    names = {name: found for name, each in models.items() if (found := library(each).feature_names(each))}
    spelt = {name: tuple(_as_lightgbm_spells(found)) for name, found in names.items()}
    for seen in (counts, spelt):
        if len(set(seen.values())) > 1:
            if all(unwrapped(models[name])[0] for name in seen):
                # Each has steps that may pick its own columns by name, and checks them itself.
                return Columns(title)
            first, *others = seen
            other = next(name for name in others if seen[name] != seen[first])
            raise ValueError(
                f"members {first!r} and {other!r} were trained on different columns: "
                f"{seen[first]} and {seen[other]}"
            )
    if names:
        # Where some have spaces, those are the true names.
        true_names = min(names.values())
        return Columns(title, len(true_names), np.array(true_names, dtype=object))
    return Columns(title, int(max(counts.values())) if counts else None)


def _reader(estimator: Any) -> Any:
    """The outermost estimator that does more with X than pass it on."""
    inside = opened(estimator)
    return estimator if inside is None or inside.steps else _reader(inside.inner)


def count_outputs(regressor: Any) -> int:
    """How many targets a trained regressor predicts. No attribute tells, so it is tried on a row."""
    model = unwrapped(regressor)[1]
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return int(np.size(model.predict(np.zeros((1, model.n_features_in_)))))
    return 1


def mean_importances(members: Sequence[Member]) -> np.ndarray:
    """The weighted mean of the members' importances, each scaled to sum to 1."""
    shares = [_importances(member.name, member.estimator) for member in members]
    if len({each.shape for each in shares}) > 1:
        raise AttributeError("the members' feature_importances_ are over different numbers of columns")
    shares = [each / (each.sum() or 1) for each in shares]
    return np.average(shares, axis=0, weights=[member.weight for member in members])


def _importances(name: str, estimator: Any) -> np.ndarray:
    steps, model = unwrapped(estimator)
    if not all(map(_keeps_columns, steps)):
        raise AttributeError(f"member {name!r} has no feature_importances_ over the columns of X")
    if (importances := getattr(model, "feature_importances_", None)) is None:
        raise AttributeError(f"member {name!r} has no feature_importances_")
    return np.asarray(importances, dtype=np.float64)


def _keeps_columns(step: Any) -> bool:
    if not hasattr(step, "get_feature_names_out") or not hasattr(step, "n_features_in_"):
        return False
    given = list(getattr(step, "feature_names_in_", [f"x{i}" for i in range(step.n_features_in_)]))
    return list(step.get_feature_names_out(given)) == given
