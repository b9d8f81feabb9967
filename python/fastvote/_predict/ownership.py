"""Whether anything outside an ensemble holds a piece of its members.

A loaded or deep-copied ensemble has members of its own, unless one of them was saved or copied beside it:
after `ensemble, forest = pickle.loads(pickle.dumps((ensemble, forest)))`, an edit of `forest` is an edit of
a member. Python counts the references to each object, so those that the ensemble does not explain show it.
"""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._compile.state import OPEN_PACKAGES
from .._members.libraries import class_key, library


def is_held_elsewhere(estimators: Iterable[Any], entries: Iterable[Any], owner: Any) -> bool:
    """`owner` is the ensemble, and `entries` its containers that lead to the estimators.

    The caller must hold no other reference to any of them.
    """
    objects, references = _reachable([owner])
    inside = _reachable(estimators)[0].keys() & objects.keys()
    inside -= {id(part) for each in objects.values() for part in library(each).held_harmlessly(each)}
    # It is held just as the others are, so its count is what this function itself adds.
    objects[0] = []
    counts = {key: sys.getrefcount(value) - references[key] for key, value in objects.items()}
    # A tuple cannot be edited, and may be a constant that others have too.
    watched = {key for key in inside if not isinstance(objects[key], tuple)} | set(map(id, entries))
    return any(counts[key] > counts[0] for key in watched & counts.keys())


def _reachable(roots: Iterable[Any]) -> tuple[dict[int, Any], Counter[int]]:
    """The containers and the known libraries' objects below the roots, and how often each is held there."""
    objects, references = {id(root): root for root in roots}, Counter[int]()
    pending = list(objects.values())
    while pending:
        for value in _referents(pending.pop()):
            references[id(value)] += 1
            if id(value) not in objects:
                objects[id(value)] = value
                pending.append(value)
    return objects, references


def _referents(value: Any) -> Iterator[Any]:
    found = gc.get_referents(value)
    if isinstance(value, np.ndarray):
        found = [value.base, *(value.flat if value.dtype.kind == "O" and value.base is None else ())]
    kinds = {kind for kind in set(map(type, found)) if _can_change(kind)}
    return (each for each in found if type(each) in kinds)


def _can_change(kind: type) -> bool:
    return issubclass(kind, (list, tuple, dict, np.ndarray)) or (
        class_key(kind)[0] in OPEN_PACKAGES and not issubclass(kind, type)
    )
