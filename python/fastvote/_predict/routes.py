"""Which models run natively on one kind of input, and from which step on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import get_config

from .. import _fastvote_core as core
from .._compile.branching import branch_hosts, to_blame, with_outputs
from .._compile.models import Import, Version
from .._compile.nodes import Host, Node, NotNative
from .._compile.samples import Sample, counts_text, shortened
from .._compile.tables import open_table
from .._compile.traces import Trace
from .._members.calling import quietly, with_openmp
from .._members.rows import take_rows
from .batch import Batch

_SAMPLE_ROWS = 8
_NO_TABLE = "it is not given a table of numbers, text or categories"
_NO_OUTPUT = "one of its branches gives no table with a row for each of X"
# By their source, and then by their steps.
Traces = dict[tuple[object, ...], Trace]


class Native(NamedTuple):
    """How a model runs natively: on the value of `source`, through some `steps` that are native too."""

    found: Import
    source: Host
    # Each with how much work it is.
    steps: list[tuple[Host, int]]
    feeds: dict[Node, Node]
    # Those of the first step that run their own code.
    branches: tuple[Host, ...]


class Route:
    """It is found on a batch, and serves any other that meets its conditions.

    `versions` has the models that may run natively, and the watched steps that may. Any other host runs its
    own code. With `from_X`, a model is native only if all its steps are.
    """

    def __init__(self, versions: dict[Host, Version], batch: Batch, *, from_X: bool = False) -> None:
        self._from_X = from_X
        self.natives: dict[Host, Native] = {}
        # Why a model or a step does not run natively.
        self.reasons: dict[Host, str] = {}
        # And by address, why one inside a container does not.
        self.failed: dict[int, str] = {}
        # On the value of each source, in an order that runs no own code in vain. None if that is no table.
        self.conditions: dict[Host, core.Condition | None] = {}
        # What steps were set to give, if it depends on that.
        self.container: str | None = None
        # False if own code refused the batch's first rows, which says nothing about the next batch.
        self.is_lasting = True
        # A branch's own output is at hand only for the batch, so the other tables must be the batch's too.
        self._has_branches = any(step.branches for host in versions for step in host.chain())
        traces: Traces = {}
        for host in versions:
            if host.model is not None:
                self._find(host, versions, batch, traces)
        for source in self.conditions:
            if (table := self._typed(batch, source).table(source)) is not None:
                every = ((key[0], tape) for key, trace in traces.items() for tape in trace.tape.family)
                tapes = [
                    tape for first, tape in every if (tape.source.source if tape.source else first) is source
                ]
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
            table = self._typed(batch, source).table(source)
            if not (condition is table if condition is None or table is None else condition.holds(table)):
                return False
        return True

    def _typed(self, batch: Batch, source: Host) -> Batch:
        """The batch that decides the types of a table's columns. For X itself, that is all of it."""
        return batch if self._has_branches or source.chain() else batch.whole

    def _find(self, host: Host, versions: dict[Host, Version], batch: Batch, traces: Traces) -> None:
        """Lets as few steps as may be run their own code."""
        chain, version, first = host.chain(), versions[host], 0
        for at, step in enumerate(chain[:-1]):
            if is_own := step.watched is not None and step not in versions:
                self.reasons[step] = "so few rows do not repay checking it for changes"
            elif is_own := bool(step.branches) and not batch.stands_apart(step):
                self.reasons[step] = "a branch edits its input, or gives another index than that of X"
            # Branches that run their own code need the container's input.
            first = at + 1 if step.reason or is_own else at if step.branches else first
        for start in range(first, 1 if self._from_X else len(chain)):
            failed: dict[int, str] = {}
            while (why := self._try(chain[start:], version, batch, traces, failed)) is not None:
                self.reasons[chain[start]], blamed = str(why), to_blame(chain[start].member.estimator, why)
                self.failed |= blamed
                if self._from_X or blamed.keys() <= failed.keys():
                    break
                failed = failed | blamed
            else:
                self.reasons.pop(chain[start], None)
                return

    def _try(
        self, chain: list[Host], version: Version, batch: Batch, traces: Traces, failed: dict[int, str]
    ) -> NotNative | None:
        """Runs a model natively from the first of these steps on, if it can. Else says why not."""
        (*steps, model), source = chain, chain[0].input
        assert source is not None
        branches = branch_hosts(chain[0], failed) if failed else chain[0].branches
        self._has_branches |= bool(branches)
        typed, sources = self._typed(batch, source), [source, *branches]
        self.conditions |= dict.fromkeys(sources)
        tables = [table for each in sources if (table := typed.table(each)) is not None]
        if len(tables) < len(sources) or any(each.rows != tables[0].rows for each in tables):
            return NotNative(_NO_TABLE if typed.table(source) is None else _NO_OUTPUT)
        rows = sorted(
            {*range(min(tables[0].rows, _SAMPLE_ROWS))}.union(*(each.witnesses() for each in tables))
        )
        chosen = slice(len(rows)) if rows[-1] < len(rows) else np.array(rows)
        X, *outputs = (take_rows(typed.value(each), chosen) for each in sources)
        if any(counts_text(each.member.estimator) for each in chain):
            X, *outputs = map(shortened, (X, *outputs))
        estimators = [each.member.estimator for each in steps]
        if branches:
            estimators[0] = with_outputs(estimators[0], zip(branches, outputs), failed)
        stands_alone = bool(model.model and model.model.stands_alone)
        tracer = _Tracer(
            (source, *steps, *branches),
            estimators,
            Sample(X, open_table(X) or tables[0]),
            traces,
            stands_alone,
        )
        try:
            found, sizes, feeds = with_openmp(tracer.native, model, version)
        except NotNative as why:
            return why
        except Exception as error:
            self.is_lasting = False
            return NotNative(f"its first rows could not be checked: {error}")
        self.natives[model] = Native(found, source, list(zip(steps, sizes)), feeds, branches)
        return None


class _Tracer(NamedTuple):
    """Follows a sample through the `steps` before a model, and through any inside it."""

    # The hosts of its source, of the steps, and of their branches in own code.
    key: tuple[Host, ...]
    steps: list[object]
    sample: Sample
    traces: Traces
    stands_alone: bool

    def after(self, inner: Sequence[object]) -> Trace:
        if (key := (*self.key, *map(id, inner))) not in self.traces:
            self.traces[key] = Trace([*self.steps, *inner], self.sample, self.stands_alone)
        return self.traces[key]

    def native(self, host: Host, version: Version) -> tuple[Import, list[int], dict[Node, Node]]:
        """The model's nodes, how much work each step is, and the features for each of its inputs."""
        assert host.model is not None
        with quietly():
            before = self.after(())
            found = host.model.imported(version, lambda inner: self.after(inner).form)
            feeds = {each.node: self.after(each.steps).feed(each.format) for each in found.inputs}
            found.check(host.method, feeds.__getitem__, self.sample, before.output)
        return found, before.sizes, feeds
