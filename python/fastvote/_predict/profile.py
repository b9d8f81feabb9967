"""What happened in one prediction, for `prediction_plan(X)`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from .._native.nodes import Host
from .._native.stepped import Stepped


class Profile:
    """It counts the time in own code and in programs, and so none of that of importing and checking."""

    def __init__(self) -> None:
        # Why a host, or the table that it gives, could not be used natively.
        self.reasons: dict[Host | None, str] = {}
        # The rows that each one's own code got.
        self.rows = Counter[Host]()
        self.native_models: set[Host] = set()
        # Each with the model that it ran for.
        self.native_steps: set[tuple[Host, Host]] = set()
        self._seconds: defaultdict[Host, float] = defaultdict(float)
        self._total = 0.0

    def share(self, host: Host) -> float:
        return self._seconds[host] / self._total

    def add_own_code(self, host: Host, rows: int, seconds: float) -> None:
        self.rows[host] += rows
        self._seconds[host] += seconds
        self._total += seconds

    def add_run(
        self,
        natives: Mapping[Host, Any],
        owners: Mapping[int, tuple[Host, bool]],
        times: Sequence[int],
        seconds: float,
    ) -> None:
        """A program took `seconds`, which are divided as the `times` of its nodes on all threads are."""
        self._total += seconds
        steps: dict[Host, list[tuple[Host, int]]] = {}
        for host, native in natives.items():
            if native is not None:
                sizes = native.table.schema.sizes if isinstance(native.table, Stepped) else []
                steps[host] = list(zip(reversed(host.chain()[:-1]), reversed(sizes)))
                self.native_models.add(host)
                self.native_steps.update((step, host) for step, _ in steps[host])
        for node, (host, is_before) in owners.items():
            # Steps run as one node, so each has the part of its time that it has of its work.
            parts = [(each, size + 1) for each, size in is_before * steps[host] or [(host, 0)]]
            for each, size in parts:
                self._seconds[each] += (
                    seconds * times[node] / (sum(times) or 1) * size / sum(dict(parts).values())
                )
