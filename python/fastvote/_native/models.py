"""A model's native form: imported on first use, checked against the model, and never older than the model."""

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._members.calling import Member
from .._members.labels import positions
from .._members.outputs import own_classes
from .formats import Kind
from .importers import MODELS
from .inputs import SAMPLE_ROWS, Feed, Table
from .model_graph import ModelGraph
from .nodes import NotNative, ancestors, require
from .operations import aligned, merge_linear
from .state import Saved
from .stepped import Stepped
from .tracking import Tracked, Version, alone
from .verify import compared, probe_rows

_MAX_SCHEMAS = 64
_FAILED = "its import failed the check"
# If its own code must answer a larger share of the rows, it had better answer all.
_MOST_DOUBTS = 0.7


class Import:
    """A model's nodes for one kind of input. Raises NotNative unless it has a native form."""

    def __init__(
        self, member: Member, classes: list[np.ndarray] | None, kind: Kind, saved: Saved, n_jobs: int | None
    ) -> None:
        estimator, self._member, self._classes = member.estimator, member, classes
        require((classes is not None) == is_classifier(estimator), "it is the wrong kind of estimator")
        self.graph = ModelGraph(estimator, MODELS, kind)
        self.graph.saved, self.graph.n_jobs = saved, n_jobs
        converted: Any = self.graph.convert(estimator, self.graph.x)
        predictions = converted if isinstance(converted, list) else [converted]
        require(len(predictions) == (len(classes) if classes else 1), "it predicts another number of labels")
        if classes is not None:
            parts = zip(predictions, own_classes(estimator) or classes, classes, strict=True)
            predictions = [aligned(each, positions(own, known), len(known)) for each, own, known in parts]
        # By method, a node for each output.
        self.nodes = {
            "outputs": [each.outputs for each in predictions],
            "labels": [each.labels for each in predictions],
        }
        self._dtype = np.float32 if kind.float32 and "float32" in self.graph.depends_on else np.float64
        self.graph.saved = {}
        results = [*self.graph.checks, *filter(None, self.nodes["outputs"] + self.nodes["labels"])]
        merge_linear(ancestors(results))
        needed = ancestors(results)
        # Roughly the cycles that a row takes.
        self.cost = min(self.graph.x.width, 100) + sum(
            node.build(n_jobs).cost for node in needed if node.op != "input"
        )
        # Why a node may not be used, or "": after the probe, under None, and after each schema's first rows.
        self._faults: dict[tuple[str, Hashable], str] = {}

    @cached_property
    def _probe(self) -> tuple[Feed, Any]:
        probe = probe_rows(self.graph, self._dtype)
        # They hold on to the model's arrays.
        self.graph.probes.clear()
        return probe

    def saving(self, rows: float) -> float:
        """The seconds that it saves over the model's own code, at the least."""
        return self.graph.call_seconds + rows * self.cost * self.graph.cycle_seconds

    def feed(self, table: Table | Stepped) -> Feed:
        require(table.form.width == self.graph.x.width, "X has another width")
        return table.feed(self.graph.input_format)

    def fault(self, method: str, table: Table | Stepped | None) -> str | None:
        """None until `compare` has been called for such a table."""
        return self._faults.get((method, table and table.schema))

    def compare(self, method: str, table: Table | Stepped | None) -> None:
        """Tries a node on the probe rows, and then lets the model itself judge a table's names and types."""
        if (method, None) not in self._faults:
            # Both in one call, unless the model refuses the real rows, which is no fault of the import.
            with suppress(Exception):
                feed, X = self._probe
                if (
                    isinstance(table, Table)
                    and table.is_plain
                    and feed.given is X
                    and table.X.dtype == X.dtype
                ):
                    X = np.concatenate([X, table.X[: SAMPLE_ROWS // 2]])
                    self._faults[method, None] = self._faults[method, table.schema] = self._fault(
                        method, Feed(X), X
                    )
                    return
            self._faults[method, None] = _FAILED
            self._faults[method, None] = self._fault(method, *self._probe)
        if table is not None:
            if len(self._faults) > _MAX_SCHEMAS:
                self._faults = {key: fault for key, fault in self._faults.items() if key[1] is None}
            sample, X = table.sample()
            self._faults[method, table.schema] = self._faults[method, None] or self._fault(
                method, self.feed(sample), X
            )

    def _fault(self, method: str, feed: Feed, X: Any) -> str:
        agrees, doubted = compared(self.graph, self.nodes[method], self._member, self._classes, feed, X)
        hopeless = self.graph.probe_is_typical and X.shape[0] > SAMPLE_ROWS and doubted > _MOST_DOUBTS
        return _FAILED if not agrees else "ties or rounding decide most of its rows" * hopeless


class NativeModel(Tracked):
    """`classes` are those that its columns and labels must refer to in each output, or None in regression."""

    def __init__(self, member: Member, classes: list[np.ndarray] | None, n_jobs: int | None) -> None:
        super().__init__(member, n_jobs=n_jobs)
        self._classes = classes

    def _saving(self, version: Version, rows: float) -> float:
        found = [each for each in version.imports.values() if isinstance(each, Import)]
        return found[0].saving(rows) if found else rows * 1e-7

    def read(self, version: Version, method: str, table: Table | Stepped | None) -> tuple[Import, Any]:
        """The import that can answer for a table, and its feed. Else raises NotNative."""
        # Without a table, one that it has seen is the best guess.
        kind: Any = (
            table.kind if table else next((each for each in version.imports if not each.errors), Kind())
        )
        if kind not in version.imports:
            alone(self._import, version, kind)
        if isinstance(found := version.imports[kind], str):
            raise NotNative(found)
        feed = table and found.feed(table)
        if fault := self._fault(found, method, table):
            raise NotNative(fault)
        return found, feed

    def _fault(self, found: Import, method: str, table: Table | Stepped | None) -> str | None:
        if found.fault(method, table) is None:
            alone(found.compare, method, table)
        return found.fault(method, table)

    def _import(self, version: Version, kind: Kind) -> None:
        if kind in version.imports:
            return
        saved, version.saved = version.saved, {}
        try:
            found: Import | str = Import(self._member, self._classes, kind, saved, self._n_jobs)
        except NotNative as why:
            found = str(why)
        except Exception as error:
            # Another version of the library, a damaged model or too little memory: its own code knows best.
            found = f"it could not be imported: {error}"
        self._check_unchanged(version, saved)
        version.imports[kind] = found
        for other in (
            map(Kind._make, product([False, True], [False, True], [kind.errors]))
            if isinstance(found, Import)
            else ()
        ):
            if all(getattr(other, name) == getattr(kind, name) for name in found.graph.depends_on):  # type: ignore[union-attr]
                version.imports.setdefault(other, found)
