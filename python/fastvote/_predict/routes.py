"""Which models run natively on one kind of input, and from which step on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import get_config

from .. import _fastvote_core as core
from .._compile.models import Import, Version
from .._compile.nodes import Host, Node, NotNative
from .._compile.tables import open_table
from .._compile.tape import Feed
from .._compile.traces import Sample, Trace
from .._members.calling import quietly, with_openmp
from .._members.rows import take_rows
from .batch import Batch

_SAMPLE_ROWS = 8
# By their source, and then by their steps.
Traces = dict[tuple[object, ...], Trace]


class Native(NamedTuple):
    """How a model runs natively: on the value of `source`, through some `steps` that are native too."""

    found: Import
    source: Host
    # Each with how much work it is.
    steps: list[tuple[Host, int]]
    feeds: dict[Node, Feed]


class Route:
    """It is found on a batch, and serves any other that meets its conditions.

    `versions` has the models that may run natively. Any other host runs its own code. With `from_X`, a model
    is native only if all its steps are.
    """

    def __init__(self, versions: dict[Host, Version], batch: Batch, *, from_X: bool = False) -> None:
        self._from_X = from_X
        self.natives: dict[Host, Native] = {}
        # Why a model or a step does not run natively.
        self.reasons: dict[Host, str] = {}
        # On the value of each source, in an order that runs no own code in vain. None if that is no table.
        self.conditions: dict[Host, core.Condition | None] = {}
        # What steps were set to give, if it depends on that.
        self.container: str | None = None
        # False if own code refused the batch's first rows, which says nothing about the next batch.
        self.is_lasting = True
        traces: Traces = {}
        for host, version in versions.items():
            self._find(host, version, batch, traces)
        for source in self.conditions:
            if (table := typed_like(batch, source).table(source)) is not None:
                tapes = [trace.tape for key, trace in traces.items() if key[0] is source]
                integer_sets = {columns for tape in tapes for columns in tape.integer_sets}
                self.conditions[source] = core.Condition(
                    table, any(tape.depends_on_layout for tape in tapes), [*integer_sets]
                )
        if any(host.chain()[1:] for host in versions) or any(len(key) > 1 for key in traces):
            self.container = get_config()["transform_output"]

    def suits(self, batch: Batch) -> bool:
        if self.container is not None and self.container != get_config()["transform_output"]:
            return False
        for source, condition in self.conditions.items():
            table = typed_like(batch, source).table(source)
            if not (condition is table if condition is None or table is None else condition.holds(table)):
                return False
        return True

    def _find(self, host: Host, version: Version, batch: Batch, traces: Traces) -> None:
        """Lets as few steps as may be run their own code."""
        chain = host.chain()
        first = max((at + 1 for at, step in enumerate(chain[:-1]) if step.reason), default=0)
        for start in range(first, 1 if self._from_X else len(chain)):
            source = chain[start].input
            assert source is not None
            typed = typed_like(batch, source)
            self.conditions[source] = None
            if (table := typed.table(source)) is None:
                self.reasons[chain[start]] = "it is not given a table of numbers, text or categories"
                continue
            rows = sorted({*range(min(table.rows, _SAMPLE_ROWS)), *table.witnesses()})
            X = take_rows(typed.value(source), slice(len(rows)) if rows[-1] < len(rows) else np.array(rows))
            tracer = _Tracer(
                source,
                chain[start:-1],
                Sample(X, open_table(X) or table),
                traces,
                bool(host.model and host.model.stands_alone),
            )
            try:
                self.natives[host] = with_openmp(tracer.native, host, version)
                return
            except NotNative as why:
                self.reasons[chain[start]] = str(why)
            except Exception as error:
                self.reasons[chain[start]], self.is_lasting = (
                    f"its first rows could not be checked: {error}",
                    False,
                )


def typed_like(batch: Batch, source: Host) -> Batch:
    """The batch that decides the types of a table's columns. For X itself, that is all of it."""
    return batch if source.chain() else batch.whole


class _Tracer(NamedTuple):
    """Follows a sample through the `steps` before a model, and through any inside it."""

    source: Host
    steps: list[Host]
    sample: Sample
    traces: Traces
    stands_alone: bool

    def after(self, inner: Sequence[object]) -> Trace:
        steps = [*(step.member.estimator for step in self.steps), *inner]
        if (key := (self.source, *self.steps, *map(id, inner))) not in self.traces:
            self.traces[key] = Trace(steps, self.sample, self.stands_alone)
        return self.traces[key]

    def native(self, host: Host, version: Version) -> Native:
        assert host.model is not None
        with quietly():
            before = self.after(())
            found = host.model.imported(version, lambda inner: self.after(inner).form)
            feeds = {each.node: self.after(each.steps).feed(each.format) for each in found.inputs}
            found.check(host.method, feeds.__getitem__, self.sample, before.output)
        return Native(found, self.source, list(zip(self.steps, before.sizes)), feeds)
