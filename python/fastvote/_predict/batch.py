"""Rows of X, with what own code has computed for them."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._arrays.frames import is_arrow_column
from .._compile.branching import BranchColumns, is_unchanged, joins_by_position, with_outputs
from .._compile.models import NativeModel, Version, WatchedStep
from .._compile.nodes import Host
from .._compile.tables import open_table
from .._members import outputs
from .._members.calling import Member, guard, own_copy, with_openmp
from .._members.records import Records
from .._members.rows import as_rows, row_count, splits_cleanly, take_rows
from .._members.stated import reads_dicts
from .profile import Profile

Rows = slice | np.ndarray
# What a part has in place of a value whose rows cannot be taken. Its readers then run on the whole.
_WHOLE = object()


class Batch:
    """All of X, or a part of it. A part slices what its parent has, and runs the code that works row by row.

    It leaves other code to the nearest batch above it that may run any: all of X, or one of the user's
    `batch_size`.
    """

    def __init__(self, source: Host, X: Any, profile: Profile | None = None) -> None:
        self.X, self.rows, self.profile = X, row_count(X), profile
        # For a model that has run natively ahead of the others: how far its own code may be from that.
        self.noise: dict[Host, float] = {}
        self.source, self._runs_any = source, True
        self._parent: tuple[Batch, Rows] | None = None
        self._values: dict[Host, Any] = {source: X}
        self._tables: dict[Host, core.Table | None] = {}
        self._versions: dict[NativeModel | WatchedStep, Version | None] = {}
        self._witnesses: list[int] | None = None
        # The steps that have edited an input that other branches share, in any part of this call.
        self._editors: set[Host] = set()

    @property
    def whole(self) -> Batch:
        return self if self._parent is None else self._parent[0].whole

    def part(self, rows: Rows, *, runs_any: bool = False) -> Batch:
        part = Batch.__new__(Batch)
        vars(part).update(vars(self), _values={}, _tables={}, _witnesses=None)
        part.rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        part._parent, part._runs_any = (self, rows), runs_any
        return part

    def typed_part(self, rows: Rows, *, runs_any: bool = False) -> Batch:
        """A part with these rows first, and then any that give its columns the types that they have here."""
        if self._witnesses is None:
            table = self.table(self.source)
            self._witnesses = [] if table is None else table.witnesses()
        if self._witnesses:
            listed = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            rows = np.concatenate([listed, np.setdiff1d(self._witnesses, listed)])
        return self.part(rows, runs_any=runs_any)

    def original_rows(self, rows: Any) -> Any:
        """The place in X of a row of this batch, or of an array of them."""
        if self._parent is None:
            return rows
        parent, own = self._parent
        return parent.original_rows(own.start + rows if isinstance(own, slice) else own[rows])

    def has(self, host: Host) -> bool:
        return host in self._values or (self._parent is not None and self._parent[0].has(host))

    def keep(self, host: Host, value: list[np.ndarray], noise: float) -> None:
        self._values[host], self.noise[host] = value, noise

    def forget(self, step: Host) -> None:
        """Frees a step's output, and the forms that were made of it."""
        for cache in (self._values, self._tables):
            for host in [
                host for host in cache if host is step or (host.method == "rows" and host.input is step)
            ]:
                del cache[host]

    def value(self, host: Host) -> Any:
        """A step's output; or for a model, what its own code says, as an array for each output."""
        if host not in self._values:
            self._values[host] = self._compute(host)
        return self._values[host]

    def own_answer(self, model: Host) -> list[np.ndarray]:
        """`value`, but never one that was kept from a native run."""
        return (
            self._run(model, self.value(model.input or model)) if model in self.noise else self.value(model)
        )

    def table(self, host: Host) -> core.Table | None:
        if host not in self._tables:
            value, source = self.value(host), self.source
            # A container makes CSR of any sparse output.
            value = value.tocsr() if host.is_branch and sparse.issparse(value) else value
            is_X = host is not source and value is self._values.get(source)
            self._tables[host] = self.table(source) if is_X else open_table(value)
        return self._tables[host]

    def stands_apart(self, container: Host) -> bool:
        """Whether its branches' outputs, side by side, are what it gives in the batch that those ran on."""
        if not self._runs_any and self._parent is not None:
            return self._parent[0].stands_apart(container)
        return self._can_join(container)

    def _can_join(self, host: Host) -> bool:
        if not host.branches:
            return True
        outputs = [
            self.value(each) for each in host.branches if not all(own.is_known for own in each.chain())
        ]
        is_edited = not self._editors.isdisjoint(host.inside.values())
        return not is_edited and joins_by_position(
            host.member.estimator, self.value(host.input or host), outputs
        )

    def version(self, model: NativeModel | WatchedStep) -> Version | None:
        """A shared model is compared with its import once for the whole call."""
        if model not in self._versions:
            self._versions[model] = with_openmp(model.version, self.whole.rows)
        return self._versions[model]

    def _compute(self, host: Host) -> Any:
        if self._parent is None:
            assert host.input is not None
            return self._run(host, self.value(host.input))
        parent, rows = self._parent
        # A list takes its type from all its rows, so X is converted whole.
        of_all = host.input is None or (host.method == "rows" and host.input.input is None)
        runs_here = not of_all and (host.splits or self._runs_any) and not parent.has(host)
        if (
            runs_here
            and host.input
            and all(self.value(each) is not _WHOLE for each in (host.input, *host.branches))
            and self._can_join(host)
        ):
            return self._run(host, self.value(host.input))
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
        if type(X) is Records and type(host.member.estimator) is not BranchColumns:
            X = X.given if reads_dicts(host.member.estimator) else X.frame()
        elif is_arrow_column(X):
            X = X.to_pylist()
        step, facts = host.member, host.known
        if host.branches:
            made = [(each, self.value(each)) for each in host.branches]
            # After an edit, only the whole container gives the later branches what they were fitted on.
            if self._editors.isdisjoint(host.inside.values()):
                step = step._replace(estimator=with_outputs(step.estimator, iter(made)))
            else:
                facts = None
        began = perf_counter()
        if facts is None:
            value = self._call(host, step, copy := own_copy(X))
            if host.shares_input and not is_unchanged(copy, X):
                self._editors.add(host)
        else:
            value = with_openmp(self._call, host, step, X) if facts.openmp else self._call(host, step, X)
        if self.profile is not None:
            self.profile.add_own_code(host, perf_counter() - began)
        return value

    def _call(self, host: Host, step: Member, X: Any) -> Any:
        with guard(host.member.estimator):
            if host.method == "transform":
                transformed = step.call("transform", X)
                for check in host.checks:
                    check(transformed)
                return transformed
            try:
                return outputs.ask(host.member, X, host.classes, labels=host.method == "labels")
            except outputs.BadVote as error:
                name, what, row = error.args
                raise outputs.BadVote(name, what, self.original_rows(row)) from None


def wrong_rows(host: Host, found: int, expected: int | None) -> ValueError:
    return ValueError(f"member {host.member.name!r} returned {found} rows where {expected} are expected")
