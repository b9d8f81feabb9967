"""The scalers, Normalizer and the selectors on a sparse X, such as a vectoriser's output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._members.known import SELECTORS
from ..formats import InputFormat, Kind
from ..inputs import Feed, Table
from ..nodes import Node, require
from ..tape import Recipe
from ..verify import run_alone
from .scalers import sparse_factors
from .sheet import is_float32

_SCALERS = ("MaxAbsScaler", "RobustScaler", "StandardScaler")
_COMPARED_COLUMNS = 8


def _action(step: Any, output: Any) -> dict[str, Any]:
    name = type(step).__name__
    if name in SELECTORS:
        return {"action": "select", "kept": step.get_support(indices=True)}
    require(name in (*_SCALERS, "Normalizer"), f"{name} has no native form for a sparse X")
    if name == "Normalizer":
        return {"action": step.norm, "float32": is_float32(output)}
    limit = 1.0 if getattr(step, "clip", False) else np.inf
    return {"action": "scale", "factors": sparse_factors(step), "limit": limit, "float32": is_float32(output)}


class SparseTrace:
    """As a `Trace`. The steps are of exact classes that have a native form."""

    depends_on_layout = False

    def __init__(self, steps: Sequence[Any], table: Table) -> None:
        (first, output), actions = table.sample(), []
        for step in steps:
            output = step.transform(output)
            actions.append(_action(step, output))
        self.form, self.sizes = Table(output).form, [1] * len(steps)
        self.kind = Kind(self.form.is_float32, True)
        x = Node("input", (), {}, "sparse", table.form.width)
        self._node = Node("entries", (x,), {"features": x.width, "steps": actions}, "sparse", self.form.width)
        # A linear model with tiny weights shows a few columns exactly.
        columns, tiny = (
            np.unique([0, *output.indices[:: -(-output.nnz // _COMPARED_COLUMNS) or 1]]),
            2.0**-100,
        )
        weights = tiny * (columns[:, None] == np.arange(self.form.width))
        data = {"features": self.form.width, "coefficients": weights, "intercepts": np.zeros(len(columns))}
        shown = Node("linear", (self._node,), data, "numbers", len(columns))
        native, doubted = run_alone([shown], Feed(first.fed(Recipe()).given), output.shape[0])
        own = output[:, columns].toarray()
        require(np.array_equal(native[~doubted] / tiny, own[~doubted]), "its import failed the check")

    def recipe(self, input_format: InputFormat) -> Recipe:
        require(input_format.sparse, "X is sparse")
        require(
            input_format.integers_as_float32 is False or not self.form.has_wide_integers, "X has integers"
        )
        return Recipe(steps=self._node)
