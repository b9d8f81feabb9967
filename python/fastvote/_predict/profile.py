"""What happened in one prediction, for `prediction_plan(X)`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, names_of
from .._compile.nodes import Host
from .._members.records import Records

if TYPE_CHECKING:
    from .batch import Batch
    from .linking import Linked


class Profile:
    """It counts the time in own code and in the extension, and so none of that of importing and checking."""

    def __init__(self) -> None:
        # Why a model or a step could not run natively.
        self.reasons: dict[Host, str] = {}
        self.native_models: set[Host] = set()
        # Each with the model that it ran for.
        self.native_steps: set[tuple[Host, Host]] = set()
        # For a container and a model after it: the branches that ran their own code.
        self.branches: dict[tuple[Host, Host], tuple[Host, ...]] = {}
        # For each model and step, the rows that went back to it. For each model, how many of those were
        # refused, and why the first was.
        self.handed_back: defaultdict[Host, set[int]] = defaultdict(set)
        self.refused = Counter[Host]()
        self.refusals: dict[Host, str] = {}
        self._seconds: defaultdict[Host, float] = defaultdict(float)
        self._total = 0.0

    def share(self, host: Host) -> float:
        return self._seconds[host] / self._total

    def add_own_code(self, host: Host, seconds: float) -> None:
        self._seconds[host] += seconds
        self._total += seconds

    def add_handed_back(self, model: Host, rows: np.ndarray) -> None:
        for host in model.chain():
            self.handed_back[host].update(rows.tolist())

    def add_refusals(self, linked: Linked, doubts: Sequence[core.Doubts], batch: Batch) -> None:
        for own in doubts:
            host = linked.answerers[own.part]
            self.refused[host] += own.refused
            if own.refusal is not None and host not in self.refusals:
                row, what, place = own.refusal
                where = (
                    ""
                    if place is None
                    else f" in column {_name(batch.value(linked.given[place[0]]), place[1])!r}"
                )
                self.refusals[host] = f"row {batch.original_rows(row)} has {what}{where}"

    def add_run(self, linked: Linked, times: Sequence[int], seconds: float) -> None:
        """A model took `seconds`, which are divided as the `times` of its nodes on all threads are."""
        self._total += seconds
        self.reasons |= linked.route.reasons
        for host, native in linked.route.natives.items():
            self.native_models.add(host)
            self.branches |= {(step, host): native.branches for step, _ in native.steps[:1]}
            self.native_steps.update((step, host) for step, _ in native.steps)
        for node, (host, is_before) in linked.owners.items():
            # Steps run as one node, so each has the part of its time that it has of its work.
            parts = {
                each: size + 1 for each, size in is_before * linked.route.natives[host].steps or [(host, 0)]
            }
            for each, size in parts.items():
                self._seconds[each] += seconds * times[node] / (sum(times) or 1) * size / sum(parts.values())


def _name(X: object, position: int) -> object:
    if type(X) is Records:
        return X.schema.columns[position].name
    return names_of(X)[position] if frame_library(X) else position
