"""Where the libraries that members come from depart from scikit-learn's conventions.

No library is imported for the sake of a lookup. What is said here holds for subclasses too.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

# The package that defines a class, and its name.
ClassKey = tuple[str, str]


def class_key(cls: type) -> ClassKey:
    module = str(cls.__module__)
    # Its classes have the names of fastvote's own, and the behaviour of scikit-learn's.
    return module if module == "fastvote.ensemble" else module.partition(".")[0], cls.__name__


@lru_cache(1024)
def lineage(cls: type) -> tuple[ClassKey, ...]:
    """The class and its bases, nearest first."""
    return tuple(map(class_key, cls.__mro__))


def is_from(value: Any, package: str, name: str | None = None) -> bool:
    """Whether `value` is an instance of a package's class."""
    return any(own == package and name in (None, title) for own, title in lineage(type(value)))  # type: ignore[arg-type]


def tags_of(estimator: Any) -> Tags | None:
    # A class with a mixin but no `BaseEstimator` has the method, and fails in it.
    try:
        return get_tags(estimator) if hasattr(estimator, "__sklearn_tags__") else None
    except AttributeError:
        return None


def has_tags(estimator: Any) -> bool:
    return tags_of(estimator) is not None


class Library:
    """scikit-learn's conventions, which any other class is taken to follow."""

    # How its estimators' names begin, where they can be given by name.
    prefixes: ClassVar[tuple[str, ...]] = ()
    # Arguments that keep an estimator which the ensemble builds from printing or writing files.
    quiet: ClassVar[dict[str, Any]] = {}
    # Whether its classifiers can only have been trained on the labels 0 to K-1.
    takes_only_codes = False

    def is_trained(self, model: Any) -> bool:
        """True where there is no telling."""
        try:
            if hasattr(model, "fit") and has_tags(model):
                check_is_fitted(model)
        except NotFittedError:
            return False
        return True

    def feature_names(self, model: Any) -> list[str]:
        """The columns that it was trained on; empty if they had no names."""
        names = getattr(model, "feature_names_in_", None)
        return [] if names is None else [str(name) for name in names]

    def label_count(self, model: Any) -> int:
        """The outputs of a multilabel model whose `classes_` reads like that of a single output; else 1."""
        # MLPs, ridge classifiers and one-vs-rest keep the binarizer that saw y.
        state = getattr(model, "__dict__", {})
        binarizer = state.get("_label_binarizer", state.get("label_binarizer_"))
        return len(model.classes_) if getattr(binarizer, "y_type_", None) == "multilabel-indicator" else 1

    def needs_codes(self, model: Any, classes: np.ndarray) -> bool:
        """Whether it would refuse or mangle these labels."""
        return False

    def rebuilds_from_parameters(self, model: Any) -> bool:
        """Whether its `get_params` is known to mean what scikit-learn's does. pyGAM's, for one, does not."""
        return hasattr(model, "__sklearn_tags__")

    def survives_clone(self, model: Any) -> bool:
        return self.rebuilds_from_parameters(model) or not hasattr(model, "get_params")

    def category_settings(self, model: Any, columns: list[Any]) -> dict[str, Any]:
        """The parameters that it needs, and has not been given, to take these columns of categories."""
        return {}

    def seed_settings(self, model: Any, seed: Callable[[], int], classifies: bool) -> dict[str, Any]:
        """The parameters that seed it, apart from a `random_state` of None. Empty if the user has."""
        settings = vars(model) if hasattr(model, "__dict__") else {}
        if is_from(model, "sklearn", "TargetEncoder") and settings.get("random_state", "") is not None:
            # From scikit-learn 1.9, only a splitter seeds its folds without a warning.
            from sklearn.model_selection import KFold, StratifiedKFold

            unseeded = isinstance(settings.get("random_state", ""), str) and isinstance(model.cv, Integral)
            if unseeded and settings.get("shuffle", True):
                stratified = classifies and model.target_type != "continuous"
                return {
                    "cv": (StratifiedKFold if stratified else KFold)(
                        model.cv, shuffle=True, random_state=seed()
                    )
                }
        return {}

    def use_one_thread(self, model: Any) -> None:
        """For a fitted model that has `n_jobs`. Not by `set_params`, which may do more than set it."""
        if "n_jobs" in getattr(model, "__dict__", {}):
            vars(model)["n_jobs"] = 1

    def hidden_state(self, value: Any) -> tuple[Any, float] | None:
        """All of an object's state that prediction reads, as plain data, if its attributes do not have it.

        Beside it, about how many seconds it took to get.
        """
        searches = class_key(type(value)) in (("sklearn", "KDTree"), ("sklearn", "BallTree"))
        return (value.get_arrays(), 2e-6) if searches else None

    def held_harmlessly(self, value: Any) -> list[Any]:
        """Parts of it that something else may hold without making it shared."""
        # A search tree holds its training rows in a way that cannot be seen, and no edit of them leaves it
        # sound.
        state = getattr(value, "__dict__", {})
        return [state.get("_fit_X")] if state.get("_tree") else []


class _Booster(Library):
    def rebuilds_from_parameters(self, model: Any) -> bool:
        return True

    def feature_names(self, model: Any) -> list[str]:
        return _unless_made_up(super().feature_names(model))


def _unless_made_up(names: list[str]) -> list[str]:
    return [] if all(name in (f"{i}", f"Column_{i}") for i, name in enumerate(names)) else names


class _LightGBM(_Booster):
    prefixes = ("LGBM",)
    quiet: ClassVar = {"verbose": -1}

    def feature_names(self, model: Any) -> list[str]:
        if hasattr(type(model), "feature_names_in_"):
            return super().feature_names(model)
        # Before version 4.5.
        return _unless_made_up(list(getattr(model, "feature_name_", ())))

    def use_one_thread(self, model: Any) -> None:
        # It keeps a second copy of whatever `set_params` was given.
        model.set_params(n_jobs=1)

    def hidden_state(self, value: Any) -> tuple[Any, float] | None:
        if not is_from(value, "lightgbm", "Booster"):
            return None
        # It writes a text of over 1 MB twice, so the rounds are asked for in runs that are likely to be
        # shorter.
        leaves = int(value.params.get("num_leaves") or 31)
        step = max(1, 8000 // ((leaves + 4) * value.num_model_per_iteration()))
        texts = [
            value.model_to_string(step, first) for first in range(0, value.current_iteration() or 1, step)
        ]
        return (texts, value.best_iteration), 3e-4 + 4e-9 * sum(map(len, texts))


class _XGBoost(_Booster):
    prefixes = ("XGB", "XGBRF")
    takes_only_codes = True

    def label_count(self, model: Any) -> int:
        fitted = is_from(model, "xgboost", "XGBClassifier") and model.__sklearn_is_fitted__()
        if not fitted or getattr(model, "n_classes_", 2) > 2:
            return 1
        settings = json.loads(model.get_booster().save_config())
        return int(settings["learner"]["learner_model_param"]["num_target"])

    def needs_codes(self, model: Any, classes: np.ndarray) -> bool:
        return is_from(model, "xgboost", "XGBClassifier")

    def category_settings(self, model: Any, columns: list[Any]) -> dict[str, Any]:
        return {"enable_categorical": True}

    def use_one_thread(self, model: Any) -> None:
        # Its `set_params` gives the booster all the parameters again, some in a form that it cannot read.
        super().use_one_thread(model)
        if model.__sklearn_is_fitted__():
            model.get_booster().set_param("nthread", 1)

    def hidden_state(self, value: Any) -> tuple[Any, float] | None:
        if not is_from(value, "xgboost", "Booster"):
            return None
        saved = value.save_raw("ubj")
        return saved, 3e-4 + 1.5e-9 * len(saved)


class _CatBoost(_Booster):
    prefixes = ("CatBoost",)
    quiet: ClassVar = {"verbose": False, "allow_writing_files": False}

    def is_trained(self, model: Any) -> bool:
        return bool(model.is_fitted())

    def feature_names(self, model: Any) -> list[str]:
        return _unless_made_up([str(name) for name in model.feature_names_ or ()])

    def label_count(self, model: Any) -> int:
        # A sum of models has no parameters of training, and keeps its loss beside where those would be.
        saved = model.get_metadata() if model.is_fitted() else {}
        training = json.loads(saved.get("params", "{}"))
        loss = training.get("loss_function") or json.loads(saved.get("loss_function", "{}"))
        return len(model.classes_) if loss.get("type") in ("MultiLogloss", "MultiCrossEntropy") else 1

    def needs_codes(self, model: Any, classes: np.ndarray) -> bool:
        # It passes numeric labels through float32.
        large = classes.dtype.kind in "iuf" and abs(classes * 1.0).max() > 2**24
        return large and is_from(model, "catboost", "CatBoostClassifier")

    def category_settings(self, model: Any, columns: list[Any]) -> dict[str, Any]:
        return {} if "cat_features" in model.get_params() else {"cat_features": columns}

    def survives_clone(self, model: Any) -> bool:
        # Its `get_params` copies lists such as `cat_features`, which `clone` takes for a fault.
        return all(map(np.isscalar, model.get_params().values()))

    def held_harmlessly(self, value: Any) -> list[Any]:
        # Its deep copy shares these with the original, and no prediction reads them.
        state = getattr(value, "__dict__", {})
        return [
            *map(state.get, ("_prediction_values_change", "_loss_value_change")),
            *state.get("_init_params", {}).values(),
        ]

    def hidden_state(self, value: Any) -> tuple[Any, float] | None:
        if not is_from(value, "catboost", "_CatBoostBase"):
            return None
        from catboost import CatBoostError

        try:
            saved = value._object._serialize_model() if value.is_fitted() else b""
        except CatBoostError:
            # It cannot write out a sum of models that has kept all their tables.
            return None
        return (saved, value._init_params, list(vars(value))), 1e-4 + 1e-9 * len(saved)

    def seed_settings(self, model: Any, seed: Callable[[], int], classifies: bool) -> dict[str, Any]:
        # It lists only the parameters that were given.
        seeded = model.is_fitted() or {"random_seed", "random_state"} & model.get_params().keys()
        return {} if seeded else {"random_seed": seed()}


LIBRARIES: dict[str, Library] = {"lightgbm": _LightGBM(), "xgboost": _XGBoost(), "catboost": _CatBoost()}
_USUAL = Library()


@lru_cache(1024)
def library_of(cls: type) -> Library:
    return next((LIBRARIES[package] for package, _ in lineage(cls) if package in LIBRARIES), _USUAL)


def library(value: Any) -> Library:
    return library_of(type(value))  # type: ignore[arg-type]
