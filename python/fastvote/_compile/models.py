"""A model's native form: imported on first use, checked against the model, and never older than the model."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from .._members.calling import Member, has_other_threads
from .builder import Builder, Classes, FormAfter
from .features import Features
from .nodes import Node, NotNative, ancestors, require, why_not
from .operations import merge_linear
from .samples import Sample
from .state import Saved, State, state_of
from .tables import Form, open_table
from .tape import Feed
from .verify import Feeds, compared, own_answers, probe_rows

_FAILED = "its import failed the check"
# If its own code must answer a larger share of the rows, it had better answer all.
_MOST_DOUBTS = 0.7
# Roughly what a vectoriser's own code takes for a short document.
_STEP_ROW_SECONDS = 2e-5


class Import:
    """A model's nodes. Raises NotNative unless it has a native form."""

    def __init__(self, model: Any, builder: Builder) -> None:
        require((builder.classes is not None) == is_classifier(model), "it is the wrong kind of estimator")
        self._model, self._classes = model, builder.classes
        self.predictions, self.inputs = builder.convert_model(model, builder.X), builder.inputs
        self.checks = [check for features in self.inputs for check in features.checks]
        results = [*self.checks, *(node for each in self.predictions for node in each[:2] if node)]
        merge_linear(ancestors(results))
        cycles = sum(node.build(builder.n_jobs).cost for node in ancestors(results) if node.op != "input")
        for node in () if builder.stands_alone else ancestors(results):
            node.forget_arrays()
        for each in self.inputs:
            # With no own code to leave them to, it does not matter how many rows are too close to call.
            each.probe_is_typical &= not builder.stands_alone
        # Roughly what its own code takes for a call, and for a row, at the least.
        self.call_seconds = sum(each.call_seconds + 1e-4 * len(each.steps) for each in self.inputs)
        self.row_seconds = (min(self.inputs[0].node.width, 100) + cycles) * self.inputs[-1].cycle_seconds
        self._probes = [(each, *probe_rows(each)) for each in self.inputs if each.model is not None]
        # What the probes showed, by whether labels were compared too: why it may not be used, or "".
        self._faults: dict[bool, str] = {}

    def node(self, method: str, output: int) -> Node:
        return getattr(self.predictions[output], method)

    def check_on_probes(self, method: str) -> None:
        if (labels := method == "labels") not in self._faults:
            faults = (_fault(*probe, labels, probe[1].shape[0]) for probe in self._probes)
            try:
                self._faults[labels] = next(filter(None, faults), "")
            except Exception as error:
                self._faults[labels] = f"it could not be checked: {error}"
        require(not self._faults[labels], self._faults[labels])

    def check(self, method: str, feeds: Feeds, sample: Sample, X: Any) -> None:
        """Tries it on the probe rows, and then lets the model itself judge a sample's names and types.

        `X` is the sample as the model's own code gets it. Raises NotNative, or what that code raises.
        """
        labels, (first, _, rows), is_judged = method == "labels", self._probes[0], False
        is_whole = first.model is self._model
        is_alike = sample.X is X and type(X) is type(rows) is np.ndarray and X.dtype == rows.dtype != object
        if labels not in self._faults and is_whole and is_alike:
            # One call does for both, unless the model refuses the real rows, which is no fault of the import.
            with suppress(Exception):
                both = np.concatenate([rows, X[:8]])
                self._faults[labels], is_judged = _fault(first, both, both, labels, len(rows)), True
        self.check_on_probes(method)
        if not is_judged:
            answers = own_answers(
                self._model, first.reference if is_whole else self._model, X, self._classes, labels
            )
            require(compared(self.checks, self.predictions, answers, feeds, sample.table)[0], _FAILED)


def _fault(features: Features, numbers: Any, X: Any, labels: bool, probes: int) -> str:
    """What some rows show of a model's nodes. The first so many are its `probes`."""
    table, feed = (
        open_table(numbers),
        Feed("sparse" if sparse.issparse(numbers) else "features", numbers.shape[1]).node(),
    )
    assert table is not None
    answers = own_answers(features.model, features.reference, X, features.classes, labels)
    agrees, doubted = compared(features.checks, features.predictions, answers, lambda _: feed, table)
    is_hopeless = features.probe_is_typical and bool(doubted[:probes].mean() > _MOST_DOUBTS)
    if not agrees:
        return _FAILED
    return "ties or rounding decide most of its rows" if is_hopeless else ""


class Version:
    """The imports of a model while it has one state. That is None for a private one, which cannot change."""

    def __init__(self, state: State | None, saved: Saved) -> None:
        # `saved` went into `state`, and is kept until the first import has read it.
        self.state, self.saved = state, saved
        # Each import, or why there is none, with the inputs that its importers asked about.
        self.imports: list[tuple[list[Features], Import | str]] = []

    def repays(self, rows: int | None) -> bool:
        """Whether comparing the model with this state is quicker than its own code on these rows."""
        if self.state is None or not self.imports or rows is None:
            return True
        found = next((each for _, each in self.imports if isinstance(each, Import)), None)
        return self.state.seconds <= (found.call_seconds + rows * found.row_seconds if found else rows * 1e-7)


class NativeModel:
    """`classes` are those that its columns and labels must refer to."""

    def __init__(self, member: Member, classes: Classes, n_jobs: int | None, stands_alone: bool) -> None:
        self.stands_alone = stands_alone
        self._member, self._classes, self._n_jobs = member, classes, n_jobs
        self._version = Version(None, {})

    def version(self, rows: int | None) -> Version | None:
        """That of the model as it is now, unless so few rows do not repay looking. None if unreadable."""
        if not self._member.shared or not self._version.repays(rows):
            return self._version
        saved: Saved = {}
        try:
            state = state_of(self._member.estimator, saved, self._n_jobs)
        except AttributeError:
            # This version of its library keeps the state elsewhere.
            return None
        if self._version.state is None or self._version.state.digest != state.digest:
            self._version = Version(state, saved)
        return self._version

    def imported(self, version: Version, form_after: FormAfter) -> Import:
        """The import that suits an input. Else raises NotNative."""
        suiting = (
            found
            for inputs, found in version.imports
            if all(_suits(each, form_after(each.steps)) for each in inputs)
        )
        if isinstance(found := next(suiting, None) or self._import(version, form_after), str):
            raise NotNative(found)
        return found

    def _import(self, version: Version, form_after: FormAfter) -> Import | str:
        faults: list[Exception] = []

        def noting_faults(steps: Sequence[Any]) -> Form:
            try:
                return form_after(steps)
            except Exception as error:
                faults.append(error)
                raise

        saved, version.saved = version.saved, {}
        builder = Builder(
            self._classes, self._n_jobs, form_after=noting_faults, saved=saved, stands_alone=self.stands_alone
        )
        try:
            found: Import | str = Import(self._member.estimator, builder)
        except Exception as error:
            found = why_not(error)
        if faults:
            # They are the input's, and say nothing about the model on other input.
            raise faults[0]
        # Another thread may have changed it during the import, and may change it back before the next call.
        before = version.state if has_other_threads() else None
        if before and state_of(self._member.estimator, saved, self._n_jobs).digest != before.digest:
            self._version = Version(None, {})
            raise RuntimeError("it changed while it was being imported")
        version.imports.append((builder.inputs, found))
        return found


class WatchedStep:
    """A shared step that is slow to compare, such as a vectoriser. On a few rows it runs its own code."""

    def __init__(self, step: object, state: State) -> None:
        self._step, self._state, self._version = step, state, Version(state, {})

    def version(self, rows: int | None) -> Version | None:
        if rows is not None and rows * _STEP_ROW_SECONDS < self._state.seconds:
            return None
        if (state := state_of(self._step)).digest != self._state.digest:
            self._state, self._version = state, Version(state, {})
        return self._version


def _suits(features: Features, form: Form) -> bool:
    return all(getattr(form, name) == value for name, value in features.asked.items())
