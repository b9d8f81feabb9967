"""Running a member's own code, and what is known about doing that from threads or in pieces."""

import os
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from . import outputs
from .outputs import Member
from .parts import KNOWN_LIBRARIES, library, parts

# scikit-learn's classes that predict on one core, without the GIL and without changing any state,
# each with the rows that repay a thread.
_ROWS_FOR_A_THREAD = {
    **dict.fromkeys(["SVC", "NuSVC", "SVR", "NuSVR"], 128),
    **dict.fromkeys(["KNeighborsClassifier", "KNeighborsRegressor"], 512),
    **{
        family + kind: 2048
        for family in ("RandomForest", "ExtraTrees", "GradientBoosting")
        for kind in ("Classifier", "Regressor")
    },
}


@dataclass(frozen=True)
class Request:
    """What an ensemble needs from each member."""

    classes: list[np.ndarray] | None  # One array an output; None for regression.
    votes: bool

    def ask(self, member: Member, X: Any) -> list[np.ndarray]:
        """The member's answer for each output."""
        with guard(member.estimator):
            if self.classes is None:
                return [outputs.values(member, X)]
            return (outputs.votes if self.votes else outputs.probabilities)(member, X, self.classes)


def rows_for_a_thread(estimator: Any) -> int | None:
    """None unless the estimator is known to be safe in several threads, and to start none of its own."""
    rows = _ROWS_FOR_A_THREAD.get(type(estimator).__name__)
    if rows is None or library(estimator) != "sklearn":
        return None
    settings = vars(estimator)
    custom = any(map(callable, settings.values())) or settings.get("init") not in (None, "zero")
    # Brute-force neighbours start threads and change the process's BLAS limit.
    threaded = settings.get("n_jobs") not in (None, 1) or settings.get("_fit_method") == "brute"
    return None if custom or threaded else rows


def answers_by_row(estimator: Any) -> bool | None:
    """Whether a row's answer is the same whatever rows come with it; None if only trying can tell."""
    known: bool | None = True
    for part in parts(estimator):
        if type(part).__name__ == "DummyClassifier" and part.strategy in ("stratified", "uniform"):
            return False
        if library(part) not in KNOWN_LIBRARIES or not isinstance(
            getattr(part, "func", None), np.ufunc | None
        ):
            known = None
    return known


class _Guards:
    """A lock for each estimator that is in use."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: WeakValueDictionary[int, Any] = WeakValueDictionary()
        # Keeps locks from being made anew for every call.
        self.recent: deque[Any] = deque(maxlen=64)


_guards = _Guards()
if hasattr(os, "register_at_fork"):
    # A child has none of the threads that hold its parent's locks.
    os.register_at_fork(after_in_child=_guards.__init__)  # type: ignore[misc]


def guard(estimator: Any) -> Any:
    """A lock that keeps other threads out of the estimator, unless that is known to be needless."""
    if rows_for_a_thread(estimator):
        return threading.RLock()
    with _guards.lock:
        lock = _guards.held.setdefault(id(estimator), threading.RLock())
        _guards.recent.append(lock)
        return lock
