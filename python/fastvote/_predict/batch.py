"""Some rows of X, and what has been computed from them so far."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._members.outputs import BadVote
from .._members.own_code import Request, guard, rows_for_a_thread
from .._members.rows import row_count, sliceable, take_rows
from .._native.importers.forms import NotNative
from .._native.inputs import Table
from .routes import Route, Step

Rows = slice | np.ndarray


class Batch:
    """Each step and each member's own code runs at most once on it. A part reuses what its whole has."""

    def __init__(self, X: Any, question: Request, n_jobs: int | None) -> None:
        self.rows = row_count(X)
        self._question, self._n_jobs = question, n_jobs
        self._whole: tuple[Batch, Rows] | None = None
        self._inputs: dict[Step | None, Any] = {None: X}
        self._tables: dict[Step | None, Table | None] = {}
        self._answers: dict[Route, list[np.ndarray]] = {}

    def part(self, rows: Rows, question: Request | None = None) -> "Batch":
        part = Batch(None, question or self._question, self._n_jobs)
        part.rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        part._whole, part._inputs = (self, rows), {}
        return part

    def prepare_for_parts(self) -> None:
        self._inputs[None] = sliceable(self.input(None))

    def original_row(self, row: int) -> int:
        if self._whole is None:
            return row
        whole, rows = self._whole
        return whole.original_row(rows.start + row if isinstance(rows, slice) else int(rows[row]))

    def _has_input(self, step: Step | None) -> bool:
        if step in self._inputs:
            return row_count(self._inputs[step]) is not None
        return self._whole is not None and self._whole[0]._has_input(step)

    def input(self, step: Step | None) -> Any:
        """X after this step."""
        if step not in self._inputs:
            if self._whole is not None and self._has_input(step):
                self._inputs[step] = take_rows(self._whole[0].input(step), self._whole[1])
            else:
                assert step is not None
                X = self.input(step.before)
                with guard(step.member.estimator):
                    self._inputs[step] = step.member.call("transform", X)
        return self._inputs[step]

    def table(self, step: Step | None) -> Table | None:
        if step not in self._tables:
            try:
                self._tables[step] = Table(self.input(step))
            except NotNative:
                self._tables[step] = None
        return self._tables[step]

    def has_answers(self, route: Route) -> bool:
        return route in self._answers or (self._whole is not None and self._whole[0].has_answers(route))

    def keep(self, route: Route, answers: list[np.ndarray]) -> None:
        self._answers[route] = answers

    def answers(self, route: Route) -> list[np.ndarray]:
        """What the member's own code says, for each output."""
        if route not in self._answers:
            if self._whole is not None and self.has_answers(route):
                whole, rows = self._whole
                self.keep(route, [take_rows(answer, rows) for answer in whole.answers(route)])
            else:
                self.keep(route, self._ask_in_threads(route))
        return self._answers[route]

    def native_input(self, route: Route) -> tuple[core.Model, np.ndarray] | None:
        """The member's native model and its input, if it can take these rows and has not answered yet."""
        if route.native is None or self.has_answers(route) or (table := self.table(route.last_step)) is None:
            return None
        try:
            return route.native.native_input(table)
        except NotNative:
            return None

    def _ask(self, route: Route) -> list[np.ndarray]:
        try:
            return self._question.ask(route.final, self.input(route.last_step))
        except BadVote as error:
            name, what, row = error.args
            raise BadVote(name, what, self.original_row(row)) from None

    def _ask_in_threads(self, route: Route) -> list[np.ndarray]:
        """Members run one after another, so their own threads never compete with these."""
        rows, least = row_count(self.input(route.last_step)), rows_for_a_thread(route.final.estimator)
        threads = min(core.thread_count(self._n_jobs), rows // least) if rows and least else 1
        if rows is None or threads < 2:
            return self._ask(route)
        parts = [self.part(slice(rows * n // threads, rows * (n + 1) // threads)) for n in range(threads)]
        pool = ThreadPoolExecutor(threads)
        try:
            answers = list(pool.map(lambda part: part._ask(route), parts))
        finally:
            pool.shutdown(wait=False)  # Ctrl-C need not wait for them.
        return [np.concatenate(pieces) for pieces in zip(*answers)]
