"""A model's native form: imported on first use, checked against the model, and never older than the model."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import product
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from .._members.calling import Member, guard, in_new_thread
from .._members.known import Known
from .._members.labels import positions
from .._members.outputs import own_classes
from .._members.rows import take_rows
from .importers import MODELS
from .inputs import Table
from .model_graph import Kind, ModelGraph
from .nodes import NotNative, ancestors, require
from .operations import aligned
from .state import Saved, State, state_of
from .verify import compared, probe_rows

T = TypeVar("T")
_REAL_ROWS = 16
_MAX_SCHEMAS = 64
# However few their rows, this many calls repay an import.
_CALLS_TO_REPAY = 8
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
        self.graph.saved = saved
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
        float32_rows = kind.float32 and "float32" in self.graph.depends_on
        self._probe = probe_rows(self.graph, np.float32 if float32_rows else np.float64)
        self.graph.probes.clear()
        self.graph.saved = {}
        needed = ancestors([*self.graph.checks, *filter(None, self.nodes["outputs"] + self.nodes["labels"])])
        # Roughly the cycles that a row takes.
        self.cost = min(self.graph.x.width, 100) + sum(
            node.build(n_jobs).cost for node in needed if node.op != "input"
        )
        # Why a node may not be used, or "": after the probe, under None, and after each schema's first rows.
        self._faults: dict[tuple[str, Hashable], str] = {}

    def saving(self, rows: float) -> float:
        """The seconds that it saves over the model's own code, at the least."""
        return self.graph.call_seconds + rows * self.cost * self.graph.cycle_seconds

    def given(self, table: Table) -> Any:
        """The table as the extension reads it for this model."""
        input_format = self.graph.input_format
        require(table.X.shape[1] == self.graph.x.width, "X has another width")
        require(
            table.is_frame or not (input_format.names or input_format.hashed), "it reads categories by name"
        )
        return table.given(input_format)

    def fault(self, method: str, table: Table | None) -> str | None:
        """None until `compare` has been called for such a table."""
        return self._faults.get((method, table and table.schema))

    def compare(self, method: str, table: Table | None) -> None:
        """Tries a node on the probe rows, and then lets the model itself judge a table's names and types."""
        if (method, None) not in self._faults:
            given, X = self._probe
            if table is not None and table.is_plain and given is X and table.X.dtype == X.dtype:
                # Both in one call, unless the model refuses the real rows, which is no fault of the import.
                with suppress(Exception):
                    X = np.concatenate([X, table.X[:_REAL_ROWS]])
                    self._faults[method, None] = self._faults[method, table.schema] = self._fault(
                        method, X, X
                    )
                    return
            self._faults[method, None] = _FAILED
            self._faults[method, None] = self._fault(method, *self._probe)
        if table is not None:
            if len(self._faults) > _MAX_SCHEMAS:
                self._faults = {key: fault for key, fault in self._faults.items() if key[1] is None}
            sample = Table(take_rows(table.X, slice(_REAL_ROWS)))
            self._faults[method, table.schema] = self._faults[method, None] or self._fault(
                method, self.given(sample), sample.X
            )

    def _fault(self, method: str, given: Any, X: Any) -> str:
        agrees, doubted = compared(self.graph, self.nodes[method], self._member, self._classes, given, X)
        hopeless = self.graph.probe_is_typical and X.shape[0] > _REAL_ROWS and doubted > _MOST_DOUBTS
        return _FAILED if not agrees else "ties or rounding decide most of its rows" * hopeless


class Version:
    """The imports of a model while it has one state.

    That is None for a private model, which cannot change.
    """

    def __init__(self, state: State | None, saved: Saved) -> None:
        # `saved` went into `state`, and is kept until the first import has read it.
        self.state, self.saved = state, saved
        # A text says why there is none.
        self.imports: dict[Kind, Import | str] = {}
        # The import that has taken arrays of some type and width as they are, for a method.
        self.plain: dict[tuple[str, Hashable], Import] = {}


class NativeModel:
    """`classes` are those that its columns and labels must refer to in each output, or None in regression."""

    def __init__(
        self, member: Member, classes: list[np.ndarray] | None, facts: Known, n_jobs: int | None
    ) -> None:
        self._member, self._classes, self._openmp, self._n_jobs = member, classes, facts.openmp, n_jobs
        self._version = Version(None, {})
        # Most scripts predict once. So its own code answers until that has taken as long as an import would.
        self._rows_to_repay, self._rows_a_call = float(facts.import_rows), facts.import_rows / _CALLS_TO_REPAY

    def version(self, rows: float) -> Version | None:
        """That of the model as it is now. None if its own code would answer so few rows sooner."""
        version = self._version
        if self._rows_to_repay > 0:
            self._rows_to_repay -= rows + self._rows_a_call
            if self._rows_to_repay > 0:
                return None
        if not self._member.shared:
            return version
        if version.state is not None:
            found = [each for each in version.imports.values() if isinstance(each, Import)]
            saving = found[0].saving(rows) if found else rows * 1e-7
            if saving < version.state.seconds:
                return None
        saved: Saved = {}
        state = self._call(state_of, self._member.estimator, saved)
        if version.state is None or version.state.digest != state.digest:
            version = self._version = Version(state, saved)
        return version

    def read(self, version: Version, method: str, table: Table | None) -> tuple[Import, Any]:
        """The import that can answer for a table, and the table as it reads it. Else raises NotNative."""
        if table is not None and table.is_plain and (ready := version.plain.get((method, table.schema))):
            return ready, table.X
        # Without a table, one that it has seen is the best guess.
        kind = (
            next(iter(version.imports), Kind()) if table is None else Kind(table.is_float32, table.is_sparse)
        )
        if kind not in version.imports:
            self._call(self._alone, self._import, version, kind)
        if isinstance(found := version.imports[kind], str):
            raise NotNative(found)
        given = table and found.given(table)
        if found.fault(method, table) is None:
            self._call(self._alone, found.compare, method, table)
        if fault := found.fault(method, table):
            raise NotNative(fault)
        if table is not None and given is table.X:
            version.plain[method, table.schema] = found
        return found, given

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        return in_new_thread(function, *arguments) if self._openmp else function(*arguments)

    @staticmethod
    def _alone(function: Callable[..., None], *arguments: Any) -> None:
        # The warning filters belong to the whole process, so only one thread at a time may change them.
        with guard(warnings), warnings.catch_warnings(action="ignore"):
            try:
                function(*arguments)
            except NotNative:
                raise
            except Exception as error:
                raise NotNative(f"it could not be checked: {error}") from error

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
        if (
            version.state is not None
            and state_of(self._member.estimator, saved).digest != version.state.digest
        ):
            raise NotNative("it changed while it was being imported")
        version.imports[kind] = found
        for other in map(Kind._make, product([False, True], repeat=2)) if isinstance(found, Import) else ():
            if all(getattr(other, name) == getattr(kind, name) for name in found.graph.depends_on):  # type: ignore[union-attr]
                version.imports.setdefault(other, found)
