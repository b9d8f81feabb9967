"""ColumnTransformer and FeatureUnion."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..._members.columns import ColumnPicker
from ..._members.rows import frame_library, names_of
from ..fields import attributes, only
from ..nodes import require
from .sheet import COLUMN, NA, REFUSED, Sheet, is_float32

_PICKER = ("fastvote", "ColumnPicker")
CLASSES = [("sklearn", "ColumnTransformer"), ("sklearn", "FeatureUnion"), _PICKER]
_ATTRIBUTES = attributes(
    """
    force_int_remainder_cols output_indices_ remainder sparse_output_ sparse_threshold transformer_list
    transformer_weights transformers transformers_ verbose_feature_names_out _columns _remainder
    _transformer_to_input_indices _transformers_feature_names_out
    """
)


def _named(step: Any) -> list[tuple[str, Any]]:
    """The branches that are not dropped, and that have columns."""
    if type(step) is ColumnPicker:
        return []
    if hasattr(step, "transformer_list"):
        listed = step.transformer_list
    else:
        fitted = getattr(step, "transformers_", ())
        listed = [entry for entry in fitted if len(step._transformer_to_input_indices[entry[0]])]
    return [(name, each) for name, each, *_ in listed if not (isinstance(each, str) and each == "drop")]


def branches(step: Any) -> list[Any]:
    return [each for _, each in _named(step) if not isinstance(each, str)]


def _positions(sheet: Sheet, names: Any) -> list[int]:
    found = {name: at for at, name in enumerate(names_of(sheet.sample))}
    require(len(found) == len(sheet.columns), "X has two columns of one name")
    return [found[name] for name in names]


def _inputs(step: Any, sheet: Sheet) -> Iterator[tuple[str, Any, Sheet]]:
    for name, each in _named(step):
        if hasattr(step, "transformer_list"):
            yield name, each, sheet
            continue
        chosen = next(entry[2] for entry in step.transformers_ if entry[0] == name)
        require(not np.isscalar(chosen), "a branch gets one column, and not a table")
        positions = list(step._transformer_to_input_indices[name])
        key: Any = positions
        if sheet.is_frame and hasattr(step, "feature_names_in_"):
            key = step.feature_names_in_[positions]
            positions = _positions(sheet, key)
        elif isinstance(chosen, slice):
            # A slice keeps the order of an array's memory.
            key = chosen
        sample = _safe_indexing(sheet.sample, key, axis=1)
        yield name, each, sheet._replace(columns=sheet.columns[positions], sample=sample)


def side_by_side(step: Any, sheet: Sheet, output: Any, traced: Callable[[Any, Sheet], Sheet]) -> np.ndarray:
    if type(step) is ColumnPicker:
        return sheet.columns[_positions(sheet, names_of(output))]
    only(vars(step), _ATTRIBUTES)
    parts = [np.empty(0, COLUMN)]
    for name, each, given in _inputs(step, sheet):
        own = given if isinstance(each, str) else traced(each, given)
        columns = own.columns.copy()
        if frame_library(output) is None:
            columns["gap"][columns["gap"] == NA] = REFUSED
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            require(np.isscalar(weight), "it has a weight for each column")
            weighted = own.sample * weight
            require(not own.is_frame or len(set(weighted.dtypes)) == 1, "it weighs a frame of mixed types")
            float32 = is_float32(weighted)
            weight = np.float32(weight) if float32 else weight
            require(weight != 0 or not own.is_sparse, "it stores zeros")
            columns = own.apply("scale", own.numbers(columns, inexact=True), weight, float32)
        parts.append(columns)
    columns = np.concatenate(parts)
    return sheet.numbers(columns, inexact=True) if sparse.issparse(output) else columns
