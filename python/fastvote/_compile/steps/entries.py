"""The scalers, Normalizer and the selectors on a sparse X, such as a vectoriser's output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _fastvote_core as core
from ..._members.registry import listed
from ..nodes import Node, require
from ..tape import Feed
from ..verify import run_alone
from .scalers import sparse_factors
from .sheet import is_float32

_SCALERS = ("MaxAbsScaler", "RobustScaler", "StandardScaler")
_COMPARED_COLUMNS = 8


def _action(step: Any, output: Any) -> dict[str, Any]:
    name = type(step).__name__
    if listed(step).step == "selectors.import_selector":
        return {"action": {"select": step.get_support(indices=True)}}
    require(name in (*_SCALERS, "Normalizer"), f"{name} has no native form for a sparse X")
    if name == "Normalizer":
        return {"action": step.norm, "float32": is_float32(output)}
    scale = {"factors": sparse_factors(step), "limit": 1.0 if getattr(step, "clip", False) else np.inf}
    return {"action": {"scale": scale}, "float32": is_float32(output)}


def _entries(features: int, width: int, **data: object) -> Node:
    return Node(
        "entries",
        (Node("input", (), {}, "sparse", features),),
        {"features": features, **data},
        "sparse",
        width,
    )


def small_entries(features: int) -> Node:
    """The rows as they are. One with an integer that float32 does not hold is refused."""
    return _entries(features, features, steps=[], limit=2**24)


def on_entries(steps: Sequence[Any], sample: Any, table: core.Table) -> tuple[Node, Any]:
    """The node for some steps, and what their own code makes of a sample. `table` holds that sample too."""
    output, actions = sample, []
    for step in steps:
        output = step.transform(output)
        actions.append(_action(step, output))
    node = _entries(sample.shape[1], output.shape[1], steps=actions)
    # A linear model with tiny weights shows a few columns exactly.
    columns, tiny = np.unique([0, *output.indices[:: -(-output.nnz // _COMPARED_COLUMNS) or 1]]), 2.0**-100
    weights = tiny * (columns[:, None] == np.arange(node.width))
    data = {"features": node.width, "coefficients": weights, "intercepts": np.zeros(len(columns))}
    shown = Node("linear", (node,), data, "numbers", len(columns))
    native, doubted = run_alone([shown], lambda x: Feed("sparse", x.width), table)
    own = output[:, columns].toarray()
    require(np.array_equal(native[~doubted] / tiny, own[~doubted]), "its import failed the check")
    return node, output
