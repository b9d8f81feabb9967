"""An estimator's whole state as a digest, to tell whether it has changed or is the same as another's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members.libraries import LIBRARIES, class_key, library

# The classes of these packages keep their state in attributes, except as `Library.hidden_state` says.
OPEN_PACKAGES = frozenset({"sklearn", "imblearn", "fastvote", "fastvote.ensemble", *LIBRARIES})
_SECONDS_A_BYTE = 7e-11


class State(NamedTuple):
    digest: bytes
    # Roughly how long it takes to compute.
    seconds: float
    # The objects that count by their address. They must live as long as the digest is in use.
    held: list[Any]


# What boosters' libraries wrote out for them, by address, beside the booster. It is slow to get.
Saved = dict[int, tuple[Any, tuple[Any, float]]]


def state_of(estimator: Any, saved: Saved | None = None, n_jobs: int | None = 1) -> State:
    """A booster in `saved` counts as it was then, and any other is added."""
    held: list[Any] = []
    seconds = 0.0
    # What gives the state of the classes met so far, where that is quick; None if they count by address.
    # A forest has hundreds of one.
    readers: dict[type, Any] = {}

    def content(value: Any) -> Any:
        nonlocal seconds
        if class_key(type(value)) == ("sklearn", "Tree"):
            return readers.setdefault(type(value), type(value).__getstate__)(value)
        if class_key(type(value))[0] in OPEN_PACKAGES:
            if saved and id(value) in saved:
                hidden = saved[id(value)][1]
            elif (found := library(value).hidden_state(value)) is None:
                return readers.setdefault(type(value), vars)(value) if hasattr(value, "__dict__") else None
            else:
                hidden = found
                if saved is not None and type(value).__name__ == "Booster":
                    saved[id(value)] = (value, hidden)
            seconds += hidden[1]
            return hidden[0]
        if isinstance(value, (np.number, np.bool_)) and not isinstance(value, np.timedelta64):
            return readers.setdefault(type(value), np.generic.tobytes)(value)
        if isinstance(value, np.generic):
            return np.asarray(value)
        if isinstance(value, (np.dtype, slice, range)):
            return repr(value)
        if isinstance(value, (set, frozenset)):
            return sorted(map(repr, value))
        if sparse.issparse(value):
            # SciPy notes on a matrix that it has found it sorted, which is no change.
            return {name: each for name, each in vars(value).items() if not name.startswith("_has_")}
        return readers.setdefault(type(value), None)

    digest, work = core.digest(estimator, content, held, readers, n_jobs)
    return State(digest, seconds + work * _SECONDS_A_BYTE, held)


def written(booster: object, saved: Saved) -> Any:
    """A booster as its library writes it out. One that is shared was written a moment ago, to compare it."""
    hidden = saved[id(booster)][1] if id(booster) in saved else library(booster).hidden_state(booster)
    assert hidden is not None
    return hidden[0]


class Readings:
    """What was read from shared members: how to read each thing again, and what it was."""

    def __init__(self) -> None:
        self._noted: list[tuple[Callable[[], object], object]] = []
        self._held: list[object] = []

    def note(self, read: Callable[[], Any]) -> Any:
        self._noted.append((read, found := read()))
        return found

    def note_data(self, read: Callable[[], object]) -> None:
        """For containers and arrays, which count by their content. Other objects count by their address."""
        self._noted.append((lambda: core.digest(read())[0], core.digest(read(), None, self._held)[0]))

    def note_state(self, estimator: object, state: State) -> None:
        self._noted.append((lambda: state_of(estimator).digest, state.digest))
        self._held += state.held

    def are_current(self) -> bool:
        return all(read() == before for read, before in self._noted)
