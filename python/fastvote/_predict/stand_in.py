"""One estimator's predictions through the engine, for a caller that expects exactly the estimator's own."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays.frames import frame_library, names_of
from .._members.calling import Member
from .._members.libraries import is_from
from .._members.outputs import own_classes
from .._members.registry import parts_run_by
from .._members.rows import row_count, take_rows
from .._members.wrappers import unwrapped
from .predictor import Predictor
from .settings import Settings


class StandIn:
    """The estimator must be known code, so that running it again does no harm. Its holder may edit it."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._predictors: dict[str, tuple[object, Predictor]] = {}

    def predict(self, X: Any) -> np.ndarray:
        return self._answer("predict", X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer("predict_proba", X)

    def _answer(self, method: str, X: Any) -> np.ndarray:
        own, found = getattr(self._estimator, method), None
        # Whatever the engine refuses, the estimator answers, or refuses in its own words.
        with suppress(Exception):
            found = self._natively(method, X) if row_count(X) else None
        if found is None:
            return own(X)
        has_names = bool(frame_library(X)) and all(isinstance(name, str) for name in names_of(X))
        if has_names != hasattr(self._estimator, "feature_names_in_") or self._may_be_float32(X):
            # One row gives its warnings about names, and shows its type.
            return found.astype(own(take_rows(X, slice(1))).dtype, copy=False)
        return found

    def _natively(self, method: str, X: Any) -> np.ndarray | None:
        classes = own_classes(self._estimator)
        # CatBoost gives its labels as a column.
        if len(classes or ()) > 1 or (
            method == "predict" and is_from(unwrapped(self._estimator)[1], "catboost")
        ):
            return None
        key, votes = classes and (classes[0].dtype, *classes[0].tolist()), classes and method == "predict"
        if method not in self._predictors or self._predictors[method][0] != key:
            settings = Settings(classes, "majority" if votes else "average")
            self._predictors[method] = key, Predictor([Member("", self._estimator, shared=True)], settings)
        predictor = self._predictors[method][1]
        # `transform` does not scale probabilities to sum to 1.
        return predictor.predict(X) if method == "predict" else predictor.transform(X)

    def _may_be_float32(self, X: Any) -> bool:
        types = [X.dtype] if isinstance(X, np.ndarray) or sparse.issparse(X) else getattr(X, "dtypes", ())
        return any(
            str(each).lower().endswith(("float32", "16", "int8", "bool", "boolean")) for each in set(types)
        ) or _predicts_float32(self._estimator)


def _predicts_float32(estimator: Any) -> bool:
    model = unwrapped(estimator)[1]
    parts = parts_run_by(model) if "named_estimators_" in vars(model) else ()
    return is_from(model, "xgboost") or (bool(parts) and all(map(_predicts_float32, parts)))
