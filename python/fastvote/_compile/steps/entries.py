"""Steps on sparse rows, which stay sparse: the scalers, Normalizer, the selectors and TfidfTransformer."""

from typing import Any

import numpy as np

from ..._members.registry import listed
from ..fields import attributes, only
from ..nodes import require
from .blocks import as_sparse, block_columns, with_actions
from .scalers import sparse_factors
from .sheet import Sheet, is_float32

_SCALERS = ("MaxAbsScaler", "RobustScaler", "StandardScaler")
_TFIDF = attributes("idf_ norm smooth_idf sublinear_tf use_idf")
# NumPy's last bit depends on the processor, so its own logarithms are kept for the counts up to this.
_COUNTS = 4096


def scaling(factors: np.ndarray, float32: bool, limit: float = np.inf) -> dict[str, Any]:
    return {"action": {"scale": {"factors": factors, "limit": limit}}, "float32": float32}


def weighing(step: Any, output: Any) -> list[dict[str, Any]]:
    """A TfidfTransformer's actions."""
    only(vars(step), _TFIDF)
    float32, actions = is_float32(output), list[dict[str, Any]]()
    if step.sublinear_tf:
        logarithms = np.log(np.arange(1, _COUNTS + 1, dtype=output.dtype)) + 1
        actions.append({"action": {"logarithm": logarithms}, "float32": float32})
    if hasattr(step, "idf_"):
        actions.append(scaling(step.idf_, float32))
    return actions + [{"action": step.norm, "float32": float32}] * (step.norm is not None)


def _actions(step: Any, output: Any) -> list[dict[str, Any]]:
    name = type(step).__name__
    if listed(step).step == "selectors.import_selector":
        return [{"action": {"select": step.get_support(indices=True)}}]
    if name == "TfidfTransformer":
        return weighing(step, output)
    require(name in (*_SCALERS, "Normalizer"), f"{name} has no native form for a sparse X")
    if name == "Normalizer":
        return [{"action": step.norm, "float32": is_float32(output)}]
    return [
        scaling(sparse_factors(step), is_float32(output), 1.0 if getattr(step, "clip", False) else np.inf)
    ]


def after_actions(sheet: Sheet, actions: list[dict[str, Any]]) -> np.ndarray:
    return block_columns(sheet.tape, with_actions(as_sparse(sheet.tape, sheet.numbers()), actions))


def import_on_entries(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    require(sheet.is_sparse, f"{type(step).__name__} has no native form for a dense X")
    return after_actions(sheet, _actions(step, output))
