"""Rows of X, with each host node's value for them cached."""

import math
from collections.abc import Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._members import outputs
from .._members.calling import guard, own_copy, with_openmp
from .._members.records import Records
from .._members.rows import as_rows, row_count, splits_cleanly, take_rows
from .._native.inputs import Feed, Table
from .._native.models import Import
from .._native.nodes import Host, NotNative
from .._native.stepped import Stepped
from .._native.tracking import Tracked, Version
from .profile import Profile
from .record_format import reads_dicts

Rows = slice | np.ndarray
# What a part has in place of a value whose rows cannot be taken. Its readers then run on the whole.
_WHOLE = object()


class Native(NamedTuple):
    """How a model runs natively on some rows."""

    found: Import
    feed: Feed
    table: Table | Stepped


class Batch:
    """A part of a batch slices what its parent has. It runs known code itself, and leaves unknown code to
    the nearest batch above it that may run such code: all of X, or one of the user's `batch_size`.
    """

    def __init__(self, source: Host, X: Any, n_jobs: int | None, profile: Profile | None = None) -> None:
        self.profile = profile
        self.X, self.rows, self._n_jobs = X, row_count(X), n_jobs
        self._runs_unknown = True
        self._parent: tuple[Batch, Rows] | None = None
        self._values: dict[Host, Any] = {source: X}
        self._tables: dict[Host, Table | None] = {}
        self._stepped: dict[tuple[Host, int], Stepped | None] = {}
        self._natives: dict[Host, Native | None] = {}
        # Each model is compared with its import once for the whole call.
        self._versions: dict[Tracked, Version | None] = {}
        self._all_rows = math.inf if self.rows is None else self.rows

    def part(self, rows: Rows, *, runs_unknown: bool = False) -> "Batch":
        part = Batch.__new__(Batch)
        vars(part).update(vars(self), _values={}, _tables={}, _stepped={}, _natives={})
        part.rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        part._parent, part._runs_unknown = (self, rows), runs_unknown
        return part

    def original_row(self, row: int) -> int:
        if self._parent is None:
            return row
        parent, rows = self._parent
        return parent.original_row(rows.start + row if isinstance(rows, slice) else int(rows[row]))

    def has(self, host: Host) -> bool:
        return host in self._values or (self._parent is not None and self._parent[0].has(host))

    def keep(self, host: Host, value: Any) -> None:
        self._values[host] = value

    def forget(self, step: Host) -> None:
        """Frees a step's output, and the forms that were made of it."""
        for cache in (self._values, self._tables):
            for host in [
                host for host in cache if host is step or (host.method == "rows" and host.input is step)
            ]:
                del cache[host]
        self._natives.clear()
        self._stepped.clear()

    def value(self, host: Host) -> Any:
        """A step's output; or for a model, what its own code says, as an array for each output."""
        if host not in self._values:
            self._values[host] = self._compute(host)
        return self._values[host]

    def table(self, host: Host | None) -> Table | None:
        assert host is not None
        if host not in self._tables:
            try:
                self._tables[host] = Table(self.value(host))
            except NotNative as why:
                self._tables[host] = None
                self._note(host, why)
        return self._tables[host]

    def native(self, host: Host, *, from_X: bool = False) -> Native | None:
        """How a model can run natively on these rows, after as few steps in their own code as may be.

        None once it has answered. With `from_X`, also None if any step would have to run its own code.
        """
        if host.model is None or self.has(host):
            return None
        if host not in self._natives:
            found, version = None, self._version(host.model, host)
            for table in self._inputs(host.input, from_X) if version else ():
                try:
                    found = Native(*host.model.read(version, host.method, table), table)  # type: ignore[arg-type]
                    break
                except NotNative as why:
                    self._note(host.input if isinstance(table, Stepped) and table.steps else host, why)
            if found is None and from_X:
                return None
            self._natives[host] = found
        return self._natives[host]

    def reads_in_place(self, host: Host) -> bool:
        """Whether a model and its steps may be native, and could then read X where it lies."""
        if host.model is None or any(step.reason for step in host.chain()[:-1]):
            return False
        table = self.table(host.chain()[0].input)
        return table is not None and not table.needs_copying

    def _version(self, tracked: Tracked, host: Host) -> Version | None:
        if tracked not in self._versions:
            self._versions[tracked] = tracked.version(self._all_rows)
        if self._versions[tracked] is None:
            self._note(host, "so few rows do not repay checking it for changes")
        return self._versions[tracked]

    def _inputs(self, last: Any, from_X: bool) -> Iterator[Table | Stepped]:
        """The forms of a model's input, the quickest first."""
        chain = last.native_chain()
        for start, source in enumerate([*(step.input for step in chain), last]):
            if source is not last and (self.has(last) or not self._version(last.native_steps, last)):
                continue
            if from_X and source.chain():
                return
            if (table := self.table(source)) is None:
                continue
            if source is last and type(table.X) is not Records:
                yield table
                continue
            if (last, start) not in self._stepped:
                try:
                    version = self._version(last.native_steps, last)
                    self._stepped[last, start] = last.native_steps.read(version, start, table)
                except NotNative as why:
                    self._stepped[last, start] = None
                    self._note(chain[start] if source is not last else last, why)
            if stepped := self._stepped[last, start]:
                yield stepped

    def _note(self, host: Any, why: object) -> None:
        if self.profile is not None:
            self.profile.reasons.setdefault(host, str(why))

    def _compute(self, host: Host) -> Any:
        if self._parent is None:
            assert host.input is not None
            return self._run(host, self.value(host.input))
        parent, rows = self._parent
        # A list takes its type from all its rows, so X is converted whole.
        of_all = host.input is None or (host.method == "rows" and host.input.input is None)
        runs_here = not of_all and (host.known is not None or self._runs_unknown) and not parent.has(host)
        if runs_here and host.input and (X := self.value(host.input)) is not _WHOLE:
            return self._run(host, X)
        whole = parent.value(host)
        if host.method in ("outputs", "labels"):
            if len(whole[0]) != parent.rows:
                raise wrong_rows(host, len(whole[0]), parent.rows)
            return [take_rows(each, rows) for each in whole]
        strict = host.known is not None or host.method == "rows"
        if whole is _WHOLE or row_count(whole) != parent.rows or (strict and not splits_cleanly(whole)):
            return _WHOLE
        if hasattr(whole, "tocsr"):
            whole = parent._values[host] = whole.tocsr()
        return take_rows(whole, rows)

    def _run(self, host: Host, X: Any) -> Any:
        if host.method == "rows":
            return as_rows(X)
        if type(X) is Records:
            X = X.given if reads_dicts(host.member.estimator) else X.frame()
        if self.profile is None:
            return self._run_own_code(host, X)
        began, value = perf_counter(), self._run_own_code(host, X)
        self.profile.add_own_code(host, self.rows or 0, perf_counter() - began)
        return value

    def _run_own_code(self, host: Host, X: Any) -> Any:
        if host.known is None:
            return self._call(host, own_copy(X))
        if host.known.openmp:
            return with_openmp(self._call, host, X)
        return self._call(host, X)

    def _call(self, host: Host, X: Any) -> Any:
        with guard(host.member.estimator):
            return self._call_unguarded(host, X)

    def _call_unguarded(self, host: Host, X: Any) -> Any:
        if host.method == "transform":
            transformed = host.member.call("transform", X)
            for check in host.checks:
                check(transformed)
            return transformed
        try:
            return outputs.ask(host.member, X, host.classes, labels=host.method == "labels")
        except outputs.BadVote as error:
            name, what, row = error.args
            raise outputs.BadVote(name, what, self.original_row(row)) from None


def wrong_rows(host: Host, found: int, expected: int | None) -> ValueError:
    return ValueError(f"member {host.member.name!r} returned {found} rows where {expected} are expected")
