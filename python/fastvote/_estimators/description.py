"""What the estimators tell tools about themselves: parameters, abilities, cost and sources."""

from copy import deepcopy
from inspect import signature
from typing import Any, ClassVar

from .._arrays.choices import CLASSIFICATION_RULES, REGRESSION_RULES
from .base import TIE_BREAKS

_RULES = {"classifier": CLASSIFICATION_RULES, "regressor": REGRESSION_RULES}
_WEIGHT = {"type": "number", "minimum": 0}
_PAIR = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}
_MEMBERS = {
    "type": ["array", "null"],
    "items": {"anyOf": [{"type": "string"}, _PAIR]},
    "minItems": 1,
    "description": "Class names, or [label, name] pairs. From Python, also classes and instances.",
}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "classifiers": _MEMBERS,
    "regressors": _MEMBERS,
    "combination_rule": {"type": "string", "description": "How the members' outputs are combined."},
    "weights": {
        "type": ["array", "object", "null"],
        "items": _WEIGHT,
        "additionalProperties": _WEIGHT,
        "description": "One weight for each member, in order or by name.",
    },
    "tie_break": {
        "type": "string",
        "enum": list(TIE_BREAKS),
        "description": "How tied classes are separated.",
    },
    "temperature": {"type": "number", "exclusiveMinimum": 0, "description": "Softens the probabilities."},
    "smoothing": {"type": "number", "minimum": 0, "description": "Added to each probability."},
    "preprocessor": {"type": "null", "description": "From Python, a transformer that X goes through first."},
    "native": {"type": "boolean", "description": "Evaluate supported members in Rust."},
    "batch_size": {"type": ["integer", "null"], "minimum": 1, "description": "Rows in a prediction block."},
    "n_jobs": {
        "type": ["integer", "null"],
        "not": {"const": 0},
        "description": "Cores to fit and predict on.",
    },
    "random_state": {
        "type": ["integer", "null"],
        "minimum": 0,
        "maximum": 2**32 - 1,
        "description": "Seeds the members that have no seed.",
    },
    "verbose": {"type": "boolean", "description": "Show progress bars."},
}
_REFERENCES = {
    "classifier": [
        "Kittler, J., Hatef, M., Duin, R. P. W. and Matas, J. (1998). On combining classifiers. "
        "IEEE Transactions on Pattern Analysis and Machine Intelligence, 20(3), 226-239.",
        "Polikar, R. (2006). Ensemble based systems in decision making. "
        "IEEE Circuits and Systems Magazine, 6(3), 21-45.",
    ],
    "regressor": [
        "Perrone, M. P. and Cooper, L. N. (1993). When networks disagree: ensemble methods for hybrid neural "
        "networks. In R. J. Mammone (ed.), Artificial Neural Networks for Speech and Vision, 126-142. "
        "Chapman and Hall.",
    ],
}


class SelfDescribing:
    """Class methods that describe an estimator in plain data."""

    _kind: ClassVar[str]

    @classmethod
    def get_parameter_schema(cls) -> dict[str, dict[str, Any]]:
        """A JSON Schema fragment for each parameter of the constructor."""
        schema = {
            name: {**deepcopy(_SCHEMAS[name]), "default": parameter.default}
            for name, parameter in signature(cls).parameters.items()
            if name in _SCHEMAS
        }
        schema["combination_rule"]["enum"] = list(_RULES[cls._kind])
        return schema

    @classmethod
    def get_capabilities(cls) -> list[str]:
        """What the estimator can do, given members that can."""
        shared = ["numeric", "categorical", "missing_values", "sparse", "sample_weight", "multi_output"]
        if cls._kind == "classifier":
            return [*shared, "partial_fit", "binary_class", "multiclass", "multilabel", "probabilities"]
        return [*shared, "partial_fit", "numeric_target", "return_std"]

    @classmethod
    def get_complexity(cls) -> str:
        """The time and memory that fitting and prediction take."""
        width = "classes" if cls._kind == "classifier" else "targets"
        return (
            f"L members, N rows, K {width}. Fit: the sum of the members' fits. Predict: the sum of the "
            "members' predictions, plus O(L N K) to combine them (up to a factor of log^2 L for the median). "
            "Memory beyond the models and the output: O(L B K) a thread, for blocks of B rows."
        )

    @classmethod
    def get_references(cls) -> list[str]:
        """The papers that the rules come from."""
        return list(_REFERENCES[cls._kind])
