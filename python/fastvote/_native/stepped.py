"""The output of native steps, as a table that is never made: models get it block by block."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from .. import _fastvote_core as core
from .._members.records import Records
from .._members.rows import take_rows
from .formats import InputFormat, Kind
from .frames import OBJECTS
from .inputs import SAMPLE_ROWS, Feed, Table, recipe_for
from .nodes import NotNative, require
from .steps import traced
from .steps.entries import SparseTrace
from .steps.sheet import NA, NAN, NONE, REFUSED, Sheet, hot_data, raw
from .tape import Recipe
from .tracking import Tracked, Version, alone
from .verify import run_alone

# From this width a one-hot code is sparse, for a model that takes either.
_WIDE = 500
_MOST_TRACES = 64
# LightGBM reads a value this small as zero, unless a sparse matrix stores it.
_TINY = 2e-35


class Trace:
    """Some steps' instructions for one schema of input. Raises NotNative, or what their own code raises."""

    def __init__(self, steps: Sequence[Any], table: Table) -> None:
        first, tape = _first_rows(table), table.new_tape()
        kinds = table.form.kinds or (OBJECTS,) * (table.form.width if table.frame else 0)
        sheet = Sheet(tape, kinds, raw(_gaps(table)), first)
        # How many instructions and inputs each step has added.
        self.sizes = []
        for step in steps:
            before = tape.size
            sheet = traced(step, sheet)
            self.sizes.append(tape.size - before)
        output = sheet.sample.tocsr() if sheet.is_sparse else sheet.sample
        self.form, self.depends_on_layout = Table(output).form, tape.depends_on_layout
        self._row_major = isinstance(output, np.ndarray) and output.flags.c_contiguous
        hot, errors = sheet.columns["category"] >= 0, sheet.columns["error"]
        self._is_wide = bool(hot.sum() >= _WIDE)
        self.kind = Kind(self.form.is_float32, self._is_wide, tuple(errors.tolist()) if errors.any() else ())
        self._compare(sheet, table, output)
        # The sample may be a view of a large table.
        self._sheet = sheet._replace(sample=None)

    @staticmethod
    def _compare(sheet: Sheet, table: Table, output: Any) -> None:
        made = np.flatnonzero(sheet.columns["source"] < 0)
        if not len(made):
            return
        sheet, stand_in = sheet._replace(tape=sheet.tape.copy()), 1.2345e300
        columns = sheet.columns[made]
        plain = columns["category"] < 0
        # A program refuses to write NaN and infinity.
        finite = sheet.tape.add("clip", columns["register"][plain], c=-1e300, d=1e300)
        columns["register"][plain] = sheet.tape.add("replace", finite, c=math.nan, d=stand_in)
        recipe = _recipe(sheet, columns, "numbers")
        assert recipe.steps is not None
        feed = table.sample()[0].fed(recipe)
        native, doubted = run_alone([recipe.steps], Feed(feed.given), output.shape[0])
        own = (output.toarray() if sparse.issparse(output) else np.asarray(output))[~doubted][:, made]
        own = np.nan_to_num(own.astype(float).clip(-1e300, 1e300), nan=stand_in)
        require((abs(native[~doubted] - own) <= columns["error"]).all(), "its import failed the check")

    def recipe(self, input_format: InputFormat) -> Recipe:
        sheet, form = self._sheet._replace(tape=self._sheet.tape.copy()), self.form
        tape, columns, is_sparse = sheet.tape, sheet.columns.copy(), form.container == "sparse"
        for position, (vocabulary, null) in form.categories(input_format).items():
            column = columns[position]
            require(sheet.kind(column) and not column["fills"], "its categories have been through a step")
            null = core.REFUSED if column["gap"] == REFUSED else null
            column["register"], column["source"] = tape.named(int(column["source"]), vocabulary, null), -1
        if form.container == "objects":
            # Models differ on None among numbers.
            columns["gap"][columns["gap"] == NONE] = REFUSED
        columns = sheet.numbers(columns, inexact=True)
        plain, missing = columns["category"] < 0, input_format.absent_is_missing
        columns["register"] = form.cast_integers(tape, columns["register"], input_format)
        require(not is_sparse or input_format.sparse or input_format.fills_sparse, "its input is sparse")
        can_be_sparse = input_format.sparse and (is_sparse or (missing is False and not form.kinds))
        can_be_dense = input_format.dense and not (is_sparse and missing is None)
        if can_be_sparse and (self._is_wide or not can_be_dense):
            if not is_sparse:
                tape.add("clear", columns["register"][plain], c=_TINY)
            return _recipe(sheet, columns, "sparse")
        require(can_be_dense, "its input is dense")
        if is_sparse:
            tape.add("clear", columns["register"][plain], c=_TINY)
            if not input_format.sparse_nan:
                tape.add("present", columns["register"][plain])
            if missing:
                columns["register"][plain] = tape.add("replace", columns["register"][plain], c=0, d=math.nan)
        off = math.nan if is_sparse and missing else 0.0
        return _recipe(sheet, columns, "features", off=off, row_major=self._row_major)


def _recipe(sheet: Sheet, columns: np.ndarray, holds: Any, **more: Any) -> Recipe:
    return sheet.tape.recipe(columns["register"], holds, **hot_data(columns), **more)


def _first_rows(table: Table) -> Any:
    first = take_rows(table.X, slice(SAMPLE_ROWS))
    return first.frame(all_floats=True) if type(first) is Records else first


def _gaps(table: Table) -> list[int]:
    form = table.form
    if form.container == "records":
        return [NONE if name in table.X.format.keeping_none else NAN for name in table.X.format.names]
    if not form.kinds:
        return [NONE if form.container == "objects" else NAN] * form.width
    gaps = {"masked": NA, "arrow with NA": NA, "coded": NAN, "arrow with NaN": NAN}
    return [
        REFUSED if form.has_odd_gaps(kind) else gaps.get(kind.storage, NONE if kind.letter in "OU" else NAN)
        for kind in form.kinds
    ]


class Stepped:
    """A table after native steps. A model reads it as it does a `Table`."""

    is_plain = False

    def __init__(self, source: Table, steps: Sequence[Any], trace: Trace | SparseTrace) -> None:
        self.source, self.steps, self.rows = source, steps, source.rows
        self.schema, self.form, self.kind, self.recipe = trace, trace.form, trace.kind, trace.recipe
        self._sample: Any = None

    def feed(self, input_format: InputFormat) -> Feed:
        return self.source.fed(recipe_for(self, input_format))

    def sample(self) -> "tuple[Stepped, Any]":
        if self._sample is None:
            output = _first_rows(self.source)
            for step in self.steps:
                output = step.transform(output)
            self._sample = output
        return Stepped(self.source.sample()[0], self.steps, self.schema), self._sample


class NativeSteps(Tracked):
    """The last steps before a model, each of which has a native form. There may be none, for records."""

    def read(self, version: Version, start: int, table: Table) -> Stepped:
        """The output of the steps from `start` on. Else raises NotNative."""
        steps, layout = self._member.estimator[start:], _layout(table)
        key = (start, table.schema, get_config()["transform_output"])
        found = version.imports.get(key) or version.imports.get((key, layout))
        if found is None:
            found = alone(self._trace, version, steps, table)
            if len(version.imports) >= _MOST_TRACES:
                version.imports.clear()
            version.imports[(key, layout) if getattr(found, "depends_on_layout", False) else key] = found
        if isinstance(found, str):
            raise NotNative(found)
        return Stepped(table, steps, found)

    def _trace(self, version: Version, steps: Sequence[Any], table: Table) -> Trace | SparseTrace | str:
        try:
            found: Trace | SparseTrace | str = (SparseTrace if table.kind.sparse else Trace)(steps, table)
        except NotNative as why:
            found = str(why)
        self._check_unchanged(version)
        return found


def _layout(table: Table) -> Hashable:
    """What decides the order of NumPy's sums along a row."""
    X = table.X
    if isinstance(X, np.ndarray):
        return table.rows == 1, abs(X.strides[1]) <= abs(X.strides[0])
    return table.rows == 1, table.frame and table.frame.row_major
