"""Calling a member's own code safely: on its own copy of X, by one thread at a time, and after a `fork`."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import sklearn
from scipy import sparse

from .._arrays.threads import forked_thread
from .rows import is_polars

_MUTABLE = (list, dict, set, np.ndarray)


class Member(NamedTuple):
    """One estimator of an ensemble. It is `shared` if something outside the ensemble may hold it."""

    name: str
    estimator: Any
    weight: float = 1.0
    shared: bool = False

    def call(self, method: str, /, *args: Any, **params: Any) -> Any:
        with blame(self.name):
            return getattr(self.estimator, method)(*args, **params)


class blame:
    """A context that says which member failed, keeping the exception's type and traceback."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Exception):
            return
        if error.args == (str(error),):
            error.args = (f"member {self._name!r} failed: {error}",)
        else:
            # The arguments mean something to this type, so they stay as they are.
            error.add_note(f"member {self._name!r} failed")


def own_copy(X: Any) -> Any:
    """A copy of the arrays, frames and containers in X.

    Other objects, such as open files, stay themselves.
    """
    if isinstance(X, np.ndarray):
        if X.dtype.kind != "O" or not _has_mutable_items(X.flat):
            return X.copy("K") if X.flags.writeable else X
        return np.frompyfunc(own_copy, 1, 1)(X)
    if type(X) in (list, tuple, set):
        nested = _has_mutable_items(X) or any(hasattr(item, "shape") for item in list(X)[:1])
        return type(X)(map(own_copy, X) if nested else X)
    if type(X) is dict:
        return {name: own_copy(value) for name, value in X.items()}
    if hasattr(X, "iloc"):
        return _pandas_copy(X)
    return X.copy() if sparse.issparse(X) else X.clone() if is_polars(X) else X


def _has_mutable_items(items: Any) -> bool:
    return any(issubclass(kind, _MUTABLE) for kind in set(map(type, items)))


def _pandas_copy(X: Any) -> Any:
    copy = X.copy()
    if X.ndim == 1:
        return X.map(own_copy) if X.dtype == object and _has_mutable_items(X.array) else copy
    for position in np.flatnonzero(X.dtypes.to_numpy() == np.dtype(object)):
        copy.isetitem(position, _pandas_copy(X.iloc[:, position]))
    return copy


def configured[T](function: Callable[..., T]) -> Callable[..., T]:
    """The function, under this thread's scikit-learn configuration in whichever thread calls it."""
    config = sklearn.get_config()

    def call(*args: Any) -> T:
        with sklearn.config_context(**config):
            return function(*args)

    return call


class _Process:
    """What a child process must not inherit: it has none of its parent's other threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.guards: WeakValueDictionary[int, Any] = WeakValueDictionary()
        # Keeps guards from being made anew for every call.
        self.recent: deque[Any] = deque(maxlen=64)
        self.stand_in: ThreadPoolExecutor | None = None


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.__init__)  # type: ignore[misc]


def guard(value: Any) -> Any:
    """A lock that keeps other threads out of one object."""
    with _process.lock:
        lock = _process.guards.setdefault(id(value), threading.RLock())
        _process.recent.append(lock)
        return lock


def with_openmp[T](function: Callable[..., T], *args: Any) -> T:
    """Calls a function that may start OpenMP threads.

    The thread that came through a `fork` would wait for ever for those that it had in the parent. So in a
    child, another thread makes the call.
    """
    if threading.get_ident() != forked_thread():
        return function(*args)
    _process.stand_in = _process.stand_in or ThreadPoolExecutor(1)
    return _process.stand_in.submit(configured(function), *args).result()


@contextmanager
def quietly() -> Iterator[None]:
    """Without warnings."""
    # The warning filters belong to the whole process, so only one thread at a time may change them.
    with guard(warnings), warnings.catch_warnings(action="ignore"):
        yield


def has_other_threads() -> bool:
    """Whether any thread but the caller's may be running the user's code."""
    return threading.active_count() > 1
