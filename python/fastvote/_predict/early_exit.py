"""Labels without asking expensive members about rows that they can no longer change."""

from collections.abc import Callable, Sequence

import numpy as np

from .._native.importers.forms import NotNative
from .batch import Batch
from .panel import Combination
from .routes import Route

# Seconds a row. Below these, picking rows costs about what skipping them saves.
_WORTH_SKIPPING_NATIVE, _WORTH_SKIPPING_OWN = 1.5e-7, 2e-6
_SECONDS_A_CYCLE = 1.5e-10
_SAMPLE_ROWS = 256


def _seconds(route: Route) -> float:
    return route.native.model.cost * _SECONDS_A_CYCLE if route.native else route.seconds or 0.0


def _is_expensive(route: Route) -> bool:
    return bool(route.by_row) and _seconds(route) > (
        _WORTH_SKIPPING_NATIVE if route.native else _WORTH_SKIPPING_OWN
    )


class EarlyExit:
    """Asks the cheapest members first, and after each stage drops the rows whose lead is out of reach."""

    def __init__(
        self, routes: Sequence[Route], panel: Callable[[Sequence[Route], float], Combination]
    ) -> None:
        ordered = sorted(routes, key=lambda route: (_is_expensive(route), _seconds(route)))
        # Each stage, and the share of rows that it must settle to repay itself.
        self._stages: list[tuple[Combination, float]] = []
        self._all_native = all(route.native for route in routes)
        self._skipped: list[Route] = []
        for heard, route in enumerate(ordered):
            so_far, remaining = (
                sum(each.final.weight for each in part) for part in (ordered[:heard], ordered[heard:])
            )
            # A stage evaluates the native members before it again, so it must stand to save more.
            again = sum(_seconds(each) for each in ordered[:heard] if each.native)
            ahead = sum(map(_seconds, ordered[heard:]))
            if _is_expensive(route) and so_far >= remaining and ahead > 2 * again:
                self._stages.append((panel(ordered[:heard], remaining), 1.5 * again / ahead))
                self._skipped = self._skipped or ordered[heard:]
        # The most seconds that it can save on a row.
        self.saving = sum(map(_seconds, self._skipped))

    def labels(self, batch: Batch, decide: Callable[[Batch], list[np.ndarray]]) -> list[np.ndarray]:
        """`decide` is the full computation."""
        assert batch.rows is not None
        must_see = self._must_see(batch)
        labels, rows = np.empty(batch.rows, np.int64), np.arange(batch.rows)
        for stage, needed in self._stages:
            if self._all_native and len(rows) > _SAMPLE_ROWS:
                sample = stage.labels(batch.part(slice(0, _SAMPLE_ROWS)))[0]
                if np.mean(sample >= 0) < needed:
                    continue
            labels[rows] = settled = stage.labels(batch)[0]
            still_open = np.flatnonzero((settled < 0) | must_see[rows])
            # Every member sees at least one row, and so checks the columns.
            still_open = still_open if len(still_open) else np.zeros(1, np.intp)
            if len(still_open) < len(rows):
                batch, rows = batch.part(still_open), rows[still_open]
        labels[rows] = decide(batch)[0]
        return [labels]

    def _must_see(self, batch: Batch) -> np.ndarray:
        """Rows that a skipped member might refuse. Its preprocessing runs on all rows."""
        must_see = np.zeros(batch.rows or 0, bool)
        inputs = {
            (route.last_step, bool(route.native and route.native.accepts_nan)) for route in self._skipped
        }
        for step, accepts_nan in inputs:
            table = batch.table(step)
            try:
                readable = table is not None and (table.is_numeric or accepts_nan)
                must_see[table.irregular_rows(accepts_nan) if table and readable else slice(None)] = True
            except NotNative:
                must_see[:] = True
        return must_see
