"""Whether an estimator's imports are still those of its present state."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._members.calling import Member, has_other_threads, quietly
from .nodes import NotNative, require
from .state import Saved, State, state_of

T = TypeVar("T")


class Version:
    """The imports of an estimator while it has one state.

    That is None for a private one, which cannot change.
    """

    def __init__(self, state: State | None, saved: Saved) -> None:
        # `saved` went into `state`, and is kept until the first import has read it.
        self.state, self.saved = state, saved
        # By the kind of input: the import, or why there is none.
        self.imports: dict[Any, Any] = {}


class Tracked:
    """An estimator's imports, which are made at first use."""

    def __init__(self, member: Member, *, n_jobs: int | None = 1) -> None:
        self._n_jobs = n_jobs
        self._member, self._version = member, Version(None, {})

    def version(self, rows: float) -> Version | None:
        """That of the estimator as it is now. None if its own code would answer so few rows sooner."""
        version = self._version
        if not self._member.shared:
            return version
        if version.state is None:
            return self._read()
        if self._saving(version, rows) < version.state.seconds:
            return None
        return self._read()

    def _read(self) -> Version:
        saved: Saved = {}
        return self._current(state_of(self._member.estimator, saved, self._n_jobs), saved)

    def _current(self, state: State, saved: Saved) -> Version:
        version = self._version
        if version.state is None or version.state.digest != state.digest:
            version = self._version = Version(state, saved)
        return version

    def _saving(self, version: Version, rows: float) -> float:
        """The seconds that a native form saves over the own code, at the least."""
        return float("inf")

    def _check_unchanged(self, version: Version, saved: Saved | None = None) -> None:
        """Another thread may have changed it during an import, and change it back before the next call."""
        if version.state is None or not has_other_threads():
            return
        now = self._current(state_of(self._member.estimator, saved, self._n_jobs), {})
        require(now is version, "it changed while it was being imported")


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Calls own code that the user has not asked for: without warnings, and with its errors as NotNative."""
    with quietly():
        try:
            return function(*arguments)
        except NotNative:
            raise
        except Exception as error:
            raise NotNative(f"it could not be checked: {error}") from error
