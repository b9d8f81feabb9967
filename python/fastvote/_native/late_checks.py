"""Checks of imports that are put off until the extension is at work, so that no core waits for them."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from .._members.calling import side_by_side


class Outdated(Exception):
    """An import that a run relies on has failed its check, so the run's result is void."""


class _Check(NamedTuple):
    model: Hashable
    passes: Callable[[], bool]
    # Whether it mostly waits for a library that needs no GIL.
    waits: bool


class LateChecks:
    """No result may be used before `make` has returned. It takes no more checks after that."""

    def __init__(self, threads: int) -> None:
        self.is_open, self.threads = threads > 1, threads
        self._states: list[_Check] = []
        self._answers: list[Callable[[], bool]] = []

    def of_state(self, model: Hashable, passes: Callable[[], bool], *, waits: bool) -> None:
        """That a shared model is as it was when it was imported."""
        self._states.append(_Check(model, passes, waits))

    def of_answers(self, passes: Callable[[], bool]) -> None:
        """That an import answers as its model does."""
        self._answers.append(passes)

    def confirm(self, model: Hashable) -> None:
        """Checks one model's state now."""
        if not all(check.passes() for check in self._states if check.model is model):
            raise Outdated

    def make(self) -> None:
        if not self.all_pass():
            raise Outdated

    def all_pass(self) -> bool:
        states, answers = self._states, self._answers
        self.is_open, self._states, self._answers = False, [], []
        slow, quick = ([each.passes for each in states if each.waits is waits] for waits in (True, False))
        # A model that has changed says nothing about its import's answers.
        return all(side_by_side(slow, quick, self.threads)) and all(passes() for passes in answers)
