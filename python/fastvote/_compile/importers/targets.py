"""The inverse of a transformer of targets, which a regressor's values go through."""

from typing import Any

import numpy as np

from ..._members.registry import exact_class, leaf_steps
from ..nodes import Node, Value
from ..operations import affine

_FUNCTIONS = "cbrt exp exp2 expm1 log log10 log1p log2 negative reciprocal sinh sqrt square tanh"
_UFUNCS = [getattr(np, name) for name in _FUNCTIONS.split()]
_SCALERS = [("sklearn", f"{name}Scaler") for name in ("MaxAbs", "MinMax", "Robust", "Standard")]


def invertible_steps(transformer: Any) -> list[Any] | None:
    """None unless the inverse of every one has a native form."""

    def is_native(step: Any) -> bool:
        if exact_class(step) != ("sklearn", "FunctionTransformer"):
            return exact_class(step) in _SCALERS
        return not step.inv_kw_args and any(step.inverse_func is each for each in (None, *_UFUNCS))

    steps = list(leaf_steps(transformer))
    return steps if all(map(is_native, steps)) else None


def inverse(step: Any, values: Value, width: int) -> Value:
    if exact_class(step) in _SCALERS:
        # Each target is multiplied and shifted, so its own code shows how from two rows.
        # The second is far from zero, so that the shift does not round the factor.
        shift, far = step.inverse_transform(np.array([[0.0] * width, [2.0**100] * width]))
        return affine([(values, np.diag((far - shift) / 2.0**100))], shift)
    if step.inverse_func is None:
        return values
    return Node("map", (values,), {"function": step.inverse_func.__name__, "width": width}, "numbers", width)
