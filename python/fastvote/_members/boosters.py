"""LightGBM's and XGBoost's own boosters as trained members."""

import json
import pickle
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from .libraries import is_from

_BINARY = ("binary", "cross_entropy", "binary:logistic", "reg:logistic")
_MULTICLASS = ("multiclass", "multiclassova", "multi:softprob")


def is_booster(value: Any) -> bool:
    return any(
        is_from(value, *key)
        for key in (("lightgbm", "Booster"), ("lightgbm", "CVBooster"), ("xgboost", "Booster"))
    )


def folds_of(booster: Any) -> list[tuple[Any, int | None]]:
    """Each of LightGBM's boosters, with the rounds that predict; None leaves those to the booster."""
    if not is_from(booster, "lightgbm", "CVBooster"):
        return [(booster, None)]
    return [
        (fold, booster.best_iteration if booster.best_iteration > 0 else None) for fold in booster.boosters
    ]


class TrainedBooster(BaseEstimator):
    """What `from_fitted` puts around a ``lightgbm.Booster``, ``lightgbm.CVBooster`` or ``xgboost.Booster``.

    It predicts at the booster's best iteration. The folds of a ``CVBooster`` are averaged.

    Parameters
    ----------
    booster : Booster or CVBooster
        The trained booster. It is not copied.
    kind : {"classifier", "regressor"}
        A classifier has the classes 0 to K-1, and needs an objective that gives probabilities.
    """

    __module__ = "fastvote"  # The path that pickles store.

    def __init__(self, booster: Any, kind: str) -> None:
        self.booster, self.kind = booster, kind

    @classmethod
    def around(cls, booster: Any, kind: str) -> TrainedBooster:
        """Raises if the booster's objective does not suit the kind."""
        wrapper = cls(booster, kind)
        objective, classes = wrapper._objective()
        if kind == "classifier" and objective not in _BINARY + _MULTICLASS:
            raise ValueError(
                f"its objective {objective!r} gives no probabilities, so it cannot be a classifier"
            )
        if kind == "regressor" and classes > 1:
            raise ValueError(f"its objective {objective!r} is for classes, so it cannot be a regressor")
        return wrapper

    @property
    def _is_xgboost(self) -> bool:
        return is_from(self.booster, "xgboost")

    @property
    def _first(self) -> Any:
        if not (folds := folds_of(self.booster)):
            raise ValueError("it has no trained folds")
        return folds[0][0]

    def _objective(self) -> tuple[str, int]:
        """Its name, and the number of classes if it has a score for each."""
        if self._is_xgboost:
            learner = json.loads(self.booster.save_config())["learner"]
            return learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
        head = self._first.model_to_string(1).partition("\nfeature_names=")[0]
        words = head.partition("\nobjective=")[2].split()
        return words[0] if words else "custom", self._first.num_model_per_iteration()

    @property
    def classes_(self) -> np.ndarray:
        if self.kind != "classifier":
            raise AttributeError("a regressor has no classes")
        return np.arange(
            max(2, self._objective()[1] if self._is_xgboost else self._first.num_model_per_iteration())
        )

    @property
    def n_features_in_(self) -> int:
        return self.booster.num_features() if self._is_xgboost else self._first.num_feature()

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self.booster.feature_names if self._is_xgboost else self._first.feature_name()
        if not names or all(name in (f"{at}", f"Column_{at}") for at, name in enumerate(names)):
            raise AttributeError("its features have no names")
        return np.array(names, dtype=object)

    def fit(self, X: Any, y: Any) -> TrainedBooster:
        """It is trained already, and stays as it is."""
        return self

    def _outputs(self, X: Any) -> np.ndarray:
        X = np.asarray(X) if isinstance(X, (list, tuple)) else X
        if not self._is_xgboost:
            return np.mean(
                [fold.predict(X, num_iteration=rounds) for fold, rounds in folds_of(self.booster)], axis=0
            )
        from xgboost import DMatrix

        if json.loads(self.booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
            return self.booster.predict(DMatrix(X), validate_features=hasattr(X, "columns"))
        return self.booster.inplace_predict(
            X, iteration_range=(0, int(self.booster.attr("best_iteration") or -1) + 1)
        )

    @property
    def predict_proba(self) -> Any:
        if self.kind != "classifier":
            raise AttributeError("a regressor has no probabilities")
        return self._probabilities

    def _probabilities(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class, or the booster's values."""
        return self._probabilities(X).argmax(axis=1) if self.kind == "classifier" else self._outputs(X)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> TrainedBooster:
        return type(self)(self.booster, self.kind)

    def __deepcopy__(self, memo: Any) -> TrainedBooster:
        # LightGBM's own deep copy forgets the best iteration, and makes a list of a CVBooster.
        return type(self)(pickle.loads(pickle.dumps(self.booster)), self.kind)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.allow_nan, tags.input_tags.sparse = self.kind, True, True
        if self.kind == "classifier":
            tags.classifier_tags = ClassifierTags()
        else:
            tags.regressor_tags = RegressorTags()
        return tags
