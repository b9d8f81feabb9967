"""Lazy prediction on Dask collections. A worker gets the model once, and prepares it once."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial, wraps
from itertools import accumulate
from math import isnan
from typing import Any

import numpy as np
import sklearn

from .._arrays.frames import is_dask
from .._arrays.lazy import map_rows
from .._members.calling import Member
from .._members.columns import count_outputs
from .._members.libraries import library
from .._members.wrappers import parameters, parts
from .settings import Settings

# A worker keeps this many of its most recently used models ready.
_MODELS_KEPT = 8
_preparing = threading.Lock()


@dataclass(frozen=True)
class _Snapshot:
    """A predictor as it was when the lazy result was asked for. Those with the same digest are equal."""

    digest: str
    saved: bytes = field(compare=False, repr=False)


def predict_lazily(
    method: str,
    X: Any,
    build: Callable[[Sequence[Member], Settings], Any],
    voters: Sequence[Member],
    settings: Settings,
    dtype: np.dtype,
    conformed: Callable[[Any], Any],
    token: str,
) -> Any:
    """The `method` of the predictor `build(voters, settings)`. `dtype` is that of its predictions.

    Workers reuse an earlier predictor only if it had the same `token` and pickled the same.
    An array gives arrays. A DataFrame or Series gives those, with its index.
    """
    import cloudpickle
    import dask

    is_array = hasattr(X, "chunks")
    if not is_array and not hasattr(X, "index"):
        raise TypeError(f"X must be a Dask array, DataFrame or Series, not a {type(X).__name__}")
    if not is_array and (kept := conformed(X._meta)) is not X._meta:
        X = X[list(kept.columns)]
    elif is_array and not any(map(isnan, X.shape[1:])):
        conformed(np.empty((0, *X.shape[1:])))

    # A worker's copies of the members are its own.
    members = [(member.name, member.estimator, member.weight) for member in voters]
    saved = cloudpickle.dumps((build, members, settings, sklearn.get_config(), token))
    snapshot = _Snapshot(hashlib.sha256(saved).hexdigest(), saved)
    # A task of its own, on which the chunks' tasks depend, so that they do not each carry it.
    model = dask.delayed(snapshot, name=f"fastvote-model-{snapshot.digest}", traverse=False)

    samples = _samples(method, voters, settings, dtype)
    sample = _packed(samples)
    predict = partial(_predict_block, method, sample)
    if is_array:
        packed = map_rows(predict, [X], sample[:0], model)
    else:
        meta = _as_pandas(sample, None).iloc[:0].set_axis(X._meta.index)
        packed = X.map_partitions(partial(_predict_partition, predict, meta.dtypes), model, meta=meta)

    results = [packed] if len(samples) == 1 else _unpacked(packed if is_array else packed.iloc, samples)
    if not is_array:
        names = settings.classes if method == "predict_proba" else None
        results = [_named(result, names[n] if names else None) for n, result in enumerate(results)]
    return tuple(results) if method == "predict_with_std" else results[0] if len(results) == 1 else results


def lazy_under_set_output(cls: Any) -> Any:
    """Takes Dask input around scikit-learn's wrapper of `transform`, which would compute the result."""
    wrapped = cls.transform

    @wraps(wrapped)
    def transform(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return wrapped(self, X)
        lazy = wrapped.__wrapped__(self, X)
        return _named(lazy, self.get_feature_names_out()) if hasattr(lazy, "columns") else lazy

    cls.transform = transform
    return cls


def _samples(method: str, voters: Sequence[Member], settings: Settings, dtype: np.dtype) -> list[np.ndarray]:
    """One row of each array that the method returns, since Dask must know shapes and types beforehand."""
    classes, votes = settings.classes, settings.rule == "majority"
    if classes is None:
        width = max(count_outputs(member.estimator) for member in voters)
        if method == "transform":
            return [np.zeros((1, len(voters) * width))]
        return [np.zeros(1 if width == 1 else (1, width))] * (2 if method == "predict_with_std" else 1)
    if method == "predict_proba":
        return [np.zeros((1, len(known))) for known in classes]
    if method == "transform":
        width = len(classes) if votes else sum(map(len, classes))
        return [np.zeros((1, len(voters) * width), np.int64 if votes else np.float64)]
    labels = np.array([[known[0] for known in classes]], dtype)
    return [labels[0] if len(classes) == 1 else labels]


def _packed(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Several results side by side, so that one task computes them all."""
    return arrays[0] if len(arrays) == 1 else np.column_stack(arrays)


def _unpacked(packed: Any, samples: list[np.ndarray]) -> list[Any]:
    ends = accumulate(sample.size for sample in samples)
    return [
        packed[:, end - 1 if sample.ndim == 1 else slice(end - sample.size, end)]
        for sample, end in zip(samples, ends)
    ]


def _named(frame: Any, columns: np.ndarray | None) -> Any:
    if frame.ndim == 1:
        return frame.rename("prediction")
    frame = frame.copy()
    frame.columns = list(range(len(frame.columns))) if columns is None else columns.tolist()
    return frame


def _as_pandas(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=index, copy=False)


def _predict_partition(predict: Callable[..., np.ndarray], dtypes: Any, rows: Any, model: _Snapshot) -> Any:
    return _as_pandas(predict(rows, model), rows.index).astype(dtypes)


def _predict_block(method: str, sample: np.ndarray, rows: Any, model: _Snapshot) -> np.ndarray:
    if rows.shape[0] == 0:
        return sample[:0]
    with _preparing:
        predictor, config = _prepared(model)
    with sklearn.config_context(**config):
        result = getattr(predictor, method)(rows)
    result = result if isinstance(result, np.ndarray) else _packed(result)
    if result.shape[1:] != sample.shape[1:]:
        raise ValueError(
            f"the members gave rows of shape {result.shape[1:]}, where a row of zeros gave "
            f"{sample.shape[1:]}; call the ensemble through map_blocks or map_partitions instead"
        )
    return result


@lru_cache(_MODELS_KEPT)
def _prepared(model: _Snapshot) -> Any:
    build, saved, settings, config, _ = pickle.loads(model.saved)
    members = [Member(*each) for each in saved]
    # Dask already runs one task a core. These are the worker's own copies, so they may be changed.
    for part in list(parts([member.estimator for member in members])):
        if "n_jobs" in parameters(part):
            library(part).use_one_thread(part)
    predictor = build(members, settings)
    predictor.plan()  # Imports the native members while the lock is held.
    return predictor, config
