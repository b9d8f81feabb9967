"""The training data's targets and row weights, checked and in the form that members get them."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._arrays.stacks import is_missing
from .labels import as_labels, distinct_labels, plain_labels
from .rows import has_rows, row_count

Classes = np.ndarray | list[np.ndarray] | None


def clean_targets(
    X: Any, y: Any, *, regression: bool, expects_1d: bool = False, unlabelled: bool = False
) -> tuple[np.ndarray, Classes]:
    """y as a plain array, and its classes: an array, a list of one for each output, or None in regression.

    With `unlabelled`, -1 beside two or more classes is no class, and marks the rows that have no label.
    """
    if y is None:
        raise ValueError("this ensemble requires y to be passed, but the target y is None")
    y = as_labels(y.toarray() if hasattr(y, "toarray") else y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have shape (n_samples,) or (n_samples, n_outputs), not {y.shape}")
    if not has_rows(X, len(y)):
        raise ValueError(f"inconsistent numbers of samples: X has {row_count(X)} rows and y has {len(y)}")
    if not len(y):
        raise ValueError("X and y have no rows (0 samples); at least one is needed")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if y.shape[1:] == (1,):
        if expects_1d:
            message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y.ravel()
    if regression:
        return _numbers(y), None
    if (
        y.ndim == 1
        and unlabelled
        and y.dtype.kind in "ifO"
        and len(classes := distinct_labels(y[y != -1])) > 1
    ):
        return y, classes
    if y.ndim == 1:
        classes = distinct_labels(y)
        return plain_labels(y, classes), classes
    return _several_outputs(y)


def _several_outputs(y: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    classes = [distinct_labels(column) for column in y.T]
    if all(each.dtype.kind in "biuf" for each in classes):
        y = y.astype(np.result_type(*classes), copy=False)
        # In a multilabel target, a label that no row has is still one that can be present or absent.
        indicator = all(set(each.tolist()) <= {0, 1} for each in classes)
        classes = [np.array([0, 1] if indicator else each, y.dtype) for each in classes]
    return y, classes


def _numbers(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "O":
        missing = np.fromiter(map(is_missing, y.flat), bool, y.size).reshape(y.shape)
        y = np.where(missing, np.nan, y)
    try:
        y = y if y.dtype.kind in "iuf" else y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers; use a classifier for labels ({error})") from None
    if not (finite := np.isfinite(y)).all():
        row = np.argwhere(~finite)[0, 0]
        raise ValueError(f"y has a missing or infinite value (NaN, None or inf) in row {row}")
    return y


def clean_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """One float a row, by position, whatever index it came with."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows")
    if not np.isfinite(weights).all():
        raise ValueError(f"sample_weight has NaN or infinity in row {np.isfinite(weights).argmin()}")
    return weights


def per_output(classes: Classes) -> list[np.ndarray]:
    if classes is None:
        return []
    return classes if isinstance(classes, list) else [classes]
