"""A model's native form: imported on first use, checked against the model, and never older than the model."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from .._members.calling import Member, guard, in_new_thread
from .._members.known import Known
from .._members.outputs import class_columns
from .._members.rows import take_rows
from .importers import MODELS
from .inputs import Table
from .model_graph import ModelGraph
from .nodes import NotNative, ancestors, require
from .operations import aligned
from .state import State, state_of
from .verify import compared, probe_rows

T = TypeVar("T")
_REAL_ROWS = 16
_MAX_SCHEMAS = 64
_FAILED = "its import failed the check"
# If its own code must answer a larger share of the rows, it had better answer all.
_MOST_DOUBTS = 0.7


class Import:
    """A model's nodes for input of one float type. Raises NotNative unless it has a native form."""

    def __init__(self, member: Member, classes: np.ndarray | None, float32: bool, n_jobs: int | None) -> None:
        estimator, self._member, self._classes, self._float32 = member.estimator, member, classes, float32
        require((classes is not None) == is_classifier(estimator), "it is the wrong kind of estimator")
        self.graph = ModelGraph(MODELS, float32)
        prediction = self.graph.convert(estimator, self.graph.x)
        if classes is not None:
            prediction = aligned(prediction, class_columns(estimator, classes), len(classes))
        self.nodes: dict[str, Any] = {"outputs": prediction.outputs, "labels": prediction.labels}
        float32_rows = float32 and self.graph.depends_on_float_type
        self._probe = probe_rows(self.graph, np.float32 if float32_rows else np.float64)
        self.graph.probes.clear()
        needed = ancestors([*self.graph.checks, *filter(None, self.nodes.values())])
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
        require(table.is_frame or not input_format.names, "it reads categories by name")
        return table.given(input_format)

    def fault(self, method: str, table: Table | None) -> str | None:
        """None until `compare` has been called for such a table."""
        return self._faults.get((method, table and table.schema))

    def compare(self, method: str, table: Table | None) -> None:
        """Tries a node on the probe rows, and then lets the model itself judge a table's names and types."""
        given, X = self._probe
        # Rows like the probe's go to the model in the same call, which for a forest is most of the time.
        if alike := table is not None and table.is_plain and given is X and table.X.dtype == X.dtype:
            given = X = np.concatenate([X, table.X[:_REAL_ROWS]])  # type: ignore[union-attr]
        if (method, None) not in self._faults:
            if alike:
                # If the model refuses the real rows, that is no fault of the import.
                with suppress(Exception):
                    self._faults[method, None] = self._faults[method, table.schema] = self._fault(
                        method, given, X
                    )  # type: ignore[union-attr]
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

    def __init__(self, state: State | None) -> None:
        self.state = state
        # By whether the input is float32. A text says why there is none.
        self.imports: dict[bool, Import | str] = {}
        # The import that has taken arrays of some type and width as they are, for a method.
        self.plain: dict[tuple[str, Hashable], Import] = {}


class NativeModel:
    """`classes` are those that its columns and labels must refer to, or None in regression."""

    def __init__(self, member: Member, classes: np.ndarray | None, facts: Known, n_jobs: int | None) -> None:
        self._member, self._classes, self._openmp, self._n_jobs = member, classes, facts.openmp, n_jobs
        self._version = Version(None)
        # Most scripts predict once, so a first call with fewer rows than this is left to its own code.
        self._least_rows = facts.import_rows

    def version(self, rows: float) -> Version | None:
        """That of the model as it is now. None if its own code would answer so few rows sooner."""
        version, least, self._least_rows = self._version, self._least_rows, 0
        if rows < least:
            return None
        if not self._member.shared:
            return version
        if version.state is not None:
            found = [each for each in version.imports.values() if isinstance(each, Import)]
            saving = found[0].saving(rows) if found else rows * 1e-7
            if saving < version.state.seconds:
                return None
        state = self._call(state_of, self._member.estimator)
        if version.state is None or version.state.digest != state.digest:
            version = self._version = Version(state)
        return version

    def read(self, version: Version, method: str, table: Table | None) -> tuple[Import, Any]:
        """The import that can answer for a table, and the table as it reads it. Else raises NotNative."""
        if table is not None and table.is_plain and (ready := version.plain.get((method, table.schema))):
            return ready, table.X
        float32 = table is not None and table.is_float32
        if float32 not in version.imports:
            self._call(self._alone, self._import, version, float32)
        if isinstance(found := version.imports[float32], str):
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

    def _import(self, version: Version, float32: bool) -> None:
        if float32 in version.imports:
            return
        try:
            found: Import | str = Import(self._member, self._classes, float32, self._n_jobs)
        except NotNative as why:
            found = str(why)
        except Exception as error:
            # Another version of the library, a damaged model or too little memory: its own code knows best.
            found = f"it could not be imported: {error}"
        if version.state is not None and state_of(self._member.estimator).digest != version.state.digest:
            raise NotNative("it changed while it was being imported")
        version.imports[float32] = found
        if isinstance(found, Import) and not found.graph.depends_on_float_type:
            version.imports[not float32] = found
