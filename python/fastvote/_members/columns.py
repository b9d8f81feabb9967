"""The columns of X: which ones an ensemble expects, and how much each matters to it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import validate_data

from .outputs import Member
from .parts import is_from


def record_columns(ensemble: Any, X: Any) -> None:
    """Set `n_features_in_` and `feature_names_in_`, as far as X has them."""
    vars(ensemble).pop("n_features_in_", None)
    # scikit-learn would look up row 0 in a dict of inputs.
    validate_data(ensemble, None if isinstance(X, Mapping) else X, skip_check_array=True)
    if isinstance(X, (list, tuple)) and hasattr(ensemble, "n_features_in_") and len(set(map(len, X))) > 1:
        # Lists of tokens are not rows of a table.
        del ensemble.n_features_in_


def check_columns(ensemble: Any, X: Any) -> None:
    """Refuse other columns than those of `fit`, with scikit-learn's errors."""
    if not hasattr(ensemble, "n_features_in_"):
        return
    names = getattr(ensemble, "feature_names_in_", None)
    if names is not None and hasattr(X, "columns"):
        given, expected = list(X.columns), names.tolist()
        if given == expected or _as_lightgbm_spells(given) == expected:
            return
    if getattr(X, "ndim", 2) == 1:
        raise ValueError(
            f"Expected rows of {ensemble.n_features_in_} features, got a 1D array instead. Reshape your data "
            "with X.reshape(1, -1) if it is one row, or X.reshape(-1, 1) if it is one feature."
        )
    validate_data(ensemble, X, skip_check_array=True, reset=False)


def _as_lightgbm_spells(names: Sequence[Any]) -> list[str]:
    return [str(name).replace(" ", "_") for name in names]


def adopt_columns(ensemble: Any, estimators: Mapping[str, Any]) -> None:
    """Take the expected columns from trained members, which must agree on them."""
    models = {name: _unwrapped(estimator) for name, estimator in estimators.items()}
    counts = {name: count for name, each in models.items() if (count := getattr(each, "n_features_in_", 0))}
    names = {name: found for name, each in models.items() if (found := _feature_names(each))}
    spelt = {name: tuple(_as_lightgbm_spells(found)) for name, found in names.items()}
    for seen in (counts, spelt):
        if len(set(seen.values())) > 1:
            if all(isinstance(models[name], Pipeline) for name in seen):
                # Each may pick its own columns by name, and checks them itself.
                return
            first, *others = seen
            other = next(name for name in others if seen[name] != seen[first])
            raise ValueError(
                f"members {first!r} and {other!r} were trained on different columns: "
                f"{seen[first]} and {seen[other]}"
            )
    if names:
        # Where some have spaces, those are the true names.
        ensemble.feature_names_in_ = np.array(min(names.values()), dtype=object)
        ensemble.n_features_in_ = len(ensemble.feature_names_in_)
    elif counts:
        ensemble.n_features_in_ = int(max(counts.values()))


def _feature_names(model: Any) -> list[str]:
    names = getattr(model, "feature_names_" if is_from(model, "catboost") else "feature_names_in_", None)
    names = [] if names is None else [str(name) for name in names]
    boosted = any(is_from(model, package) for package in ("lightgbm", "xgboost", "catboost"))
    made_up = boosted and all(name in (f"{i}", f"Column_{i}") for i, name in enumerate(names))
    return [] if made_up else names


def _unwrapped(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def count_outputs(regressor: Any) -> int:
    """How many targets a trained regressor predicts. No attribute tells, so it is tried on a row."""
    model = _unwrapped(regressor)
    if isinstance(model, Pipeline):
        return count_outputs(model[-1])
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
    model = _unwrapped(estimator)
    if isinstance(model, Pipeline):
        if not all(_keeps_columns(step) for _, step in model.steps[:-1]):
            raise AttributeError(f"member {name!r} has no feature_importances_ over the columns of X")
        return _importances(name, model[-1])
    if (importances := getattr(model, "feature_importances_", None)) is None:
        raise AttributeError(f"member {name!r} has no feature_importances_")
    return np.asarray(importances, dtype=np.float64)


def _keeps_columns(step: Any) -> bool:
    if step is None or isinstance(step, str):
        return True
    if not hasattr(step, "get_feature_names_out") or not hasattr(step, "n_features_in_"):
        return False
    given = list(getattr(step, "feature_names_in_", [f"x{i}" for i in range(step.n_features_in_)]))
    return list(step.get_feature_names_out(given)) == given
