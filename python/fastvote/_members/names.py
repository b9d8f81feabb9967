"""Members given by name. A name is only ever looked up in the modules listed here."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from .._arrays.choices import unknown
from .libraries import LIBRARIES, class_key, library_of

# The common ones come first, since each is imported only when the search gets that far.
_SKLEARN_MODULES = (
    "naive_bayes", "tree", "linear_model", "ensemble", "neighbors", "svm", "neural_network", "dummy",
    "discriminant_analysis", "gaussian_process", "kernel_ridge", "cross_decomposition", "isotonic",
    "calibration", "semi_supervised", "multiclass", "multioutput", "compose", "model_selection",
)  # fmt: skip
_PACKAGES = {
    prefix + kind: package
    for package, facts in LIBRARIES.items()
    for prefix in facts.prefixes
    for kind in ("Classifier", "Regressor")
}
_SPELLINGS = {
    "NaiveBayesClassifier": "GaussianNB",
    "NaiveBayesMultinomialClassifier": "MultinomialNB",
    "CategoricalNBClassifier": "CategoricalNB",
    "KNearestNeighborsClassifier": "KNeighborsClassifier",
    "KNearestNeighborsRegressor": "KNeighborsRegressor",
    "MultilayerPerceptronClassifier": "MLPClassifier",
    "MultilayerPerceptronRegressor": "MLPRegressor",
    "PerceptronClassifier": "Perceptron",
    "DecisionStumpClassifier": "DecisionTreeClassifier",
    "ZeroRuleClassifier": "DummyClassifier",
    "GaussianProcessesRegressor": "GaussianProcessRegressor",
    "BayesianLinearRegressor": "BayesianRidge",
    "LightGBMClassifier": "LGBMClassifier",
    "LightGBMRegressor": "LGBMRegressor",
    "XGBoostClassifier": "XGBClassifier",
    "XGBoostRegressor": "XGBRegressor",
}
_ARGUMENTS: dict[str, dict[str, Any]] = {"DecisionStumpClassifier": {"max_depth": 1}}
_MIXINS = {"classifier": ClassifierMixin, "regressor": RegressorMixin}


def from_name(name: str, kind: str) -> Any:
    """A new estimator of the class with this name. `kind` chooses the suggestions for an unknown one."""
    found = _find(_SPELLINGS.get(name, name))
    if found is None:
        raise unknown(kind, name, valid_names(kind))
    return from_class(found, **_ARGUMENTS.get(name, {}))


def from_class(cls: type, **arguments: Any) -> Any:
    try:
        return cls(**(library_of(cls).quiet if class_key(cls)[0] in LIBRARIES else {}), **arguments)
    except TypeError as error:
        raise ValueError(f"{cls.__name__} cannot be built without arguments; pass an instance") from error


def valid_names(kind: str) -> list[str]:
    names = [name for name, cls in _sklearn_classes() if issubclass(cls, _MIXINS[kind])]
    return sorted(names + [name for name in (*_SPELLINGS, *_PACKAGES) if name.endswith(kind.title())])


@cache
def _find(name: str) -> type | None:
    if package := _PACKAGES.get(name):
        try:
            return getattr(import_module(package), name)
        except ModuleNotFoundError as error:
            raise ImportError(
                f"{name} needs a package that is not installed: pip install {package}"
            ) from error
    return next((cls for known, cls in _sklearn_classes() if known == name), None)


def _sklearn_classes() -> Iterator[tuple[str, type]]:
    for module in _SKLEARN_MODULES:
        for name, value in list(vars(import_module(f"sklearn.{module}")).items()):
            if (
                isinstance(value, type)
                and issubclass(value, (ClassifierMixin, RegressorMixin))
                and hasattr(value, "fit")
                and value.__module__.startswith(f"sklearn.{module}")
                and not name.startswith("_")
                and not getattr(value, "__abstractmethods__", None)
            ):
                yield name, value
