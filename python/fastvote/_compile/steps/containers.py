"""ColumnTransformer and FeatureUnion."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..._arrays.frames import frame_library
from ..._members.wrappers import branches, positions_of
from ..fields import attributes, only
from ..nodes import require
from . import traced
from .blocks import as_registers
from .entries import after_actions, scaling
from .sheet import COLUMN, NA, REFUSED, Sheet, is_float32
from .sources import adopted

_ATTRIBUTES = attributes(
    """
    force_int_remainder_cols output_indices_ remainder sparse_output_ sparse_threshold transformer_list
    transformer_weights transformers transformers_ verbose_feature_names_out _columns _remainder
    _transformer_to_input_indices _transformers_feature_names_out
    """
)


def _inputs(step: Any, sheet: Sheet) -> Iterator[tuple[str, Any, Sheet]]:
    for branch in branches(step):
        if (positions := positions_of(step, branch)) is None:
            yield branch.name, branch.step, sheet
        elif positions:
            key: Any = positions
            if sheet.is_frame and hasattr(step, "feature_names_in_"):
                key = step.feature_names_in_[positions]
                positions = sheet.positions(key)
            elif isinstance(branch.chosen, slice):
                # A slice keeps the order of an array's memory.
                key = branch.chosen
            sample = _safe_indexing(sheet.sample, key[0] if np.isscalar(branch.chosen) else key, axis=1)
            yield branch.name, branch.step, sheet._replace(columns=sheet.columns[positions], sample=sample)


def import_container(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    parts = [np.empty(0, COLUMN)]
    for name, each, given in _inputs(step, sheet):
        own = given if isinstance(each, str) else traced(each, given)
        columns = own.columns.copy()
        if frame_library(output) is None:
            columns["gap"][columns["gap"] == NA] = REFUSED
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            require(np.isscalar(weight), "it has a weight for each column")
            own.depends_on_integers(columns)
            weighted = own.sample * weight
            require(not own.is_frame or len(set(weighted.dtypes)) == 1, "it weighs a frame of mixed types")
            float32 = is_float32(weighted)
            weight = np.float32(weight) if float32 else weight
            require(weight != 0 or not own.is_sparse, "it stores zeros")
            if own.has_blocks:
                columns = after_actions(own, [scaling(np.full(len(columns), float(weight)), float32)])
            else:
                columns = own.apply("scale", own.numbers(columns, inexact=True), weight, float32)
        parts.append(
            columns if own.tape is sheet.tape else adopted(own._replace(columns=columns), sheet.tape)
        )
    columns = np.concatenate(parts)
    if sparse.issparse(output):
        return sheet.numbers(columns, inexact=True)
    return as_registers(sheet.tape, columns) if (columns["block"] >= 0).any() else columns
