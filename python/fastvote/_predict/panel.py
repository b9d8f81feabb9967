"""Some members under one rule, put to a batch in one call to the extension."""

from collections.abc import Callable, Sequence

import numpy as np

from .. import _fastvote_core as core
from .batch import Batch
from .routes import Route

# From each output's number of columns to the arrays that take that output's result.
Allocate = Callable[[list[int]], list[list[np.ndarray]]]


class Combination:
    """With `remaining`, the weight of members yet to be heard, a label that they could change is -1."""

    def __init__(
        self,
        routes: Sequence[Route],
        rule: str,
        widths: list[int] | None,
        n_jobs: int | None,
        *,
        remaining: float = 0.0,
        first_wins: bool = True,
    ) -> None:
        self.routes, self._rule, self._widths, self._n_jobs = routes, rule, widths, n_jobs
        self._remaining, self._first_wins = remaining, first_wins
        self._engines: dict[int, core.Engine] = {}

    def engine(self, width: int) -> core.Engine:
        if width not in self._engines:
            weights, classify = [route.final.weight for route in self.routes], self._widths is not None
            self._engines[width] = core.Engine(
                self._rule, weights, width, classify, self._remaining, self._first_wins
            )
        return self._engines[width]

    def run(self, request: str, batch: Batch, allocate: Allocate) -> list[list[np.ndarray]]:
        native_inputs = [batch.native_input(route) for route in self.routes]
        models = [native_input and native_input[0] for native_input in native_inputs]
        inputs = [
            [native_input[1]] if native_input else batch.answers(route)
            for route, native_input in zip(self.routes, native_inputs)
        ]
        if batch.rows is None:
            batch.rows = len(inputs[0][0])
        widths = self._widths or [self._regression_width(models, inputs)]
        outs = allocate(widths)
        for output, (width, out) in enumerate(zip(widths, outs)):
            try:
                doubts = self.engine(width).run(
                    request, models, [each[output] for each in inputs], out, self._n_jobs
                )
            except ValueError as error:
                if not hasattr(error, "fault"):
                    raise
                member, row, what = error.fault
                name, row = self.routes[member].final.name, batch.original_row(row)
                raise ValueError(f"member {name!r} returned {what} for row {row}") from None
            if doubts is not None:
                self._resolve(request, batch, np.sort(doubts[0]).astype(np.intp), doubts[1], out)
        return outs

    def _resolve(
        self, request: str, batch: Batch, rows: np.ndarray, members: list[int], out: list[np.ndarray]
    ) -> None:
        """Runs the doubtful rows again, with those members' own code."""
        step = max(1, 2**21 // max(route.native.features for route in self.routes if route.native))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            part = batch.part(some)
            for member in members:
                part.answers(self.routes[member])
            redone = [np.empty((len(some), *array.shape[1:]), array.dtype) for array in out]
            self.run(request, part, lambda _, redone=redone: [redone])  # type: ignore[misc]
            for array, new in zip(out, redone):
                array[some] = new

    def _regression_width(self, models: list[core.Model | None], inputs: list[list[np.ndarray]]) -> int:
        widths = [
            route.native.width if model and route.native else given[0][:1].size or 1
            for route, model, given in zip(self.routes, models, inputs)
        ]
        for route, width in zip(self.routes, widths):
            if width != widths[0]:
                first = self.routes[0].final.name
                raise ValueError(
                    f"member {route.final.name!r} predicts {width} targets, but {first!r} has {widths[0]}"
                )
        return widths[0]

    def labels(self, batch: Batch) -> list[np.ndarray]:
        """For each output, the position of each row's label among the classes."""
        outs = self.run(
            "labels", batch, lambda widths: [[np.empty(batch.rows or 0, np.int64)] for _ in widths]
        )
        return [out for (out,) in outs]

    def probabilities(self, batch: Batch) -> list[np.ndarray]:
        outs = self.run("combined", batch, lambda widths: [[np.empty((batch.rows or 0, k))] for k in widths])
        return [out for (out,) in outs]
