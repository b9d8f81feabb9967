"""The four scalers. Each rounds where scikit-learn's does, so none multiplies by a reciprocal for speed."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from ..fields import attributes, only
from .sheet import Sheet, is_float32

_ATTRIBUTES = attributes(
    """
    center_ clip copy data_max_ data_min_ data_range_ feature_range max_abs_ mean_ min_ n_samples_seen_
    quantile_range scale_ unit_variance var_ with_centering with_mean with_scaling with_std
    """
)


@cache
def _casts_parameters() -> bool:
    """Whether StandardScaler rounds its parameters to float32 for such an X. Newer versions do."""
    return bool(StandardScaler().fit([[1 + 2.0**-30]]).transform(np.ones((1, 1), np.float32))[0, 0] == 0)


def _standardized(step: Any, sheet: Sheet, float32: bool, centre: Any, scale: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    columns = sheet.checked(nan=True, inexact=True)
    if sheet.is_sparse:
        return sheet.apply("scale", columns, sparse_factors(step), float32)
    if centre is not None:
        columns = sheet.apply("shift", columns, -centre, float32)
    return columns if scale is None else sheet.apply("divide", columns, scale, float32)


def sparse_factors(step: Any) -> np.ndarray:
    """What a scaler that takes a sparse matrix multiplies its columns by."""
    only(vars(step), _ATTRIBUTES)
    scales = step.scale_ is not None and getattr(step, "with_scaling", True)
    return 1 / step.scale_ if scales else np.ones(step.n_features_in_)


def _clipped(sheet: Sheet, columns: np.ndarray, ends: Any, float32: bool) -> np.ndarray:
    (low, high), plain = np.array(ends, np.float32 if float32 else float), columns["category"] < 0
    columns["register"][plain] = sheet.tape.add("clip", columns["register"][plain], c=low, d=high)
    columns["on"] = columns["on"].clip(low, high)
    return columns


def import_standard(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    float32 = is_float32(output)
    centre, scale = (
        step.mean_ if step.with_mean else None,
        step.scale_ if step.with_std else None,
    )
    if float32 and _casts_parameters():
        centre, scale = (each if each is None else each.astype(np.float32) for each in (centre, scale))
    return _standardized(step, sheet, float32, centre, scale)


def import_robust(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    centre = step.center_ if step.with_centering else None
    return _standardized(step, sheet, is_float32(output), centre, step.scale_ if step.with_scaling else None)


def import_max_abs(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    float32 = is_float32(output)
    columns = _standardized(step, sheet, float32, None, step.scale_)
    return _clipped(sheet, columns, (-1, 1), float32) if getattr(step, "clip", False) else columns


def import_min_max(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    float32 = is_float32(output)
    columns = sheet.apply("scale", sheet.checked(nan=True, inexact=True), step.scale_, float32)
    columns = sheet.apply("shift", columns, step.min_, float32)
    return _clipped(sheet, columns, step.feature_range, float32) if step.clip else columns
