"""How a table becomes a model's features through native steps. Their output is never made whole."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members.records import Records
from .formats import InputFormat
from .nodes import Holds, Node, require
from .steps import traced
from .steps.entries import on_entries, small_entries
from .steps.sheet import NA, NAN, NONE, REFUSED, Sheet, hot_data, raw
from .tables import OBJECTS, Form, form_of
from .tape import Feed, Tape
from .verify import run_alone

# From this width a one-hot code is sparse, for a model that takes either.
_WIDE = 500
# LightGBM reads a value this small as zero, unless a sparse matrix stores it.
_TINY = 2e-35


class Sample(NamedTuple):
    """A few rows with the column types of their batch: as own code gets them, and as the extension does."""

    X: Any
    table: core.Table


class Trace:
    """Some steps' instructions, for tables like a sample. There may be no steps.

    Raises NotNative, or what their own code raises for the sample.
    """

    def __init__(self, steps: Sequence[Any], sample: Sample, stands_alone: bool = False) -> None:
        # What the own code has made of the sample.
        self.output = sample.X.frame() if type(sample.X) is Records else sample.X
        self.form = self._source = form_of(self.output)
        self.tape = Tape(
            self.form.width if self.form.container in ("array", "sparse") else None, stands_alone
        )
        # How much work each step has added.
        self.sizes = [1] * len(steps)
        self._sheet: Sheet | None = None
        self._entries: Node | None = None
        if steps and self.form.container == "sparse":
            self._entries, self.output = on_entries(steps, self.output, sample.table)
            self.form = form_of(self.output)
        elif steps:
            self._trace(steps, sample)

    def _trace(self, steps: Sequence[Any], sample: Sample) -> None:
        kinds = self.form.kinds or (OBJECTS,) * self.form.width * self.tape.reads_columns
        sheet = Sheet(self.tape, kinds, raw(_gaps(self.form, sample.X)), self.output)
        for at, step in enumerate(steps):
            before = self.tape.size
            sheet = traced(step, sheet)
            self.sizes[at] = self.tape.size - before
        self.output = sheet.sample.tocsr() if sheet.is_sparse else sheet.sample
        hot, errors = sheet.columns["category"] >= 0, sheet.columns["error"]
        self.form = form_of(self.output)._replace(
            prefers_sparse=bool(hot.sum() >= _WIDE), errors=tuple(errors.tolist()) if errors.any() else ()
        )
        self._sheet = sheet
        _compare(sheet, sample.table, self.output)

    def feed(self, input_format: InputFormat) -> Feed:
        """Raises NotNative if the model's nodes cannot take what the steps give."""
        form, tape = self.form, self.tape.copy()
        if self._sheet is not None:
            return self._after_steps(self._sheet._replace(tape=tape), input_format)
        if form.container == "sparse":
            require(input_format.sparse, "X is sparse")
            casts = input_format.integers_as_float32 is not False and form.has_wide_integers
            require(not casts or self._entries is None, "X has integers")
            return Feed(
                "sparse", self._source.width, steps=small_entries(form.width) if casts else self._entries
            )
        require(input_format.dense, "X is dense")
        categories, registers = form.categories(input_format), ~np.arange(form.width)
        for position in range(form.width * tape.reads_columns):
            tape.named(position, *categories.get(position, (None, math.nan if form.kinds else core.REFUSED)))
        return tape.feed(form.cast_integers(tape, registers, input_format), "features")

    def _after_steps(self, sheet: Sheet, input_format: InputFormat) -> Feed:
        form, tape, columns = self.form, sheet.tape, sheet.columns.copy()
        for position, (vocabulary, null) in form.categories(input_format).items():
            column = columns[position]
            require(sheet.kind(column) and not column["fills"], "its categories have been through a step")
            null = core.REFUSED if column["gap"] == REFUSED else null
            column["register"], column["source"] = tape.named(int(column["source"]), vocabulary, null), -1
        if form.container == "objects":
            # Models differ on None among numbers.
            columns["gap"][columns["gap"] == NONE] = REFUSED
        columns = sheet.numbers(columns, inexact=True)
        if input_format.integers_as_float32 is not False:
            sheet.depends_on_integers(columns)
        columns["register"] = form.cast_integers(tape, columns["register"], input_format)
        plain, missing, is_sparse = (
            columns["category"] < 0,
            input_format.absent_is_missing,
            form.container == "sparse",
        )
        require(not is_sparse or input_format.sparse or input_format.fills_sparse, "its input is sparse")
        can_be_sparse = input_format.sparse and (is_sparse or (missing is False and not form.kinds))
        can_be_dense = input_format.dense and not (is_sparse and missing is None)
        if can_be_sparse and (form.prefers_sparse or not can_be_dense):
            if not is_sparse:
                tape.add("clear", columns["register"][plain], c=_TINY)
            return _feed(sheet, columns, "sparse")
        require(can_be_dense, "its input is dense")
        if is_sparse:
            tape.add("clear", columns["register"][plain], c=_TINY)
            if not input_format.sparse_nan:
                tape.add("present", columns["register"][plain])
            if missing:
                columns["register"][plain] = tape.add("replace", columns["register"][plain], c=0, d=math.nan)
        row_major = isinstance(self.output, np.ndarray) and self.output.flags.c_contiguous
        return _feed(
            sheet, columns, "features", off=math.nan if is_sparse and missing else 0.0, row_major=row_major
        )


def _feed(sheet: Sheet, columns: np.ndarray, holds: Holds, **more: object) -> Feed:
    return sheet.tape.feed(columns["register"], holds, **hot_data(columns), **more)


def _compare(sheet: Sheet, table: core.Table, output: Any) -> None:
    """Requires that the instructions give what the steps' own code gave."""
    made = np.flatnonzero(sheet.columns["source"] < 0)
    if not len(made):
        return
    sheet, stand_in = sheet._replace(tape=sheet.tape.copy()), 1.2345e300
    columns = sheet.columns[made]
    plain = columns["category"] < 0
    # A model refuses to write NaN and infinity.
    finite = sheet.tape.add("clip", columns["register"][plain], c=-1e300, d=1e300)
    columns["register"][plain] = sheet.tape.add("replace", finite, c=math.nan, d=stand_in)
    feed = _feed(sheet, columns, "numbers")
    assert feed.steps is not None
    native, doubted = run_alone([feed.steps], lambda _: feed._replace(steps=None), table)
    own = (output.toarray() if sparse.issparse(output) else np.asarray(output))[~doubted][:, made]
    own = np.nan_to_num(own.astype(float).clip(-1e300, 1e300), nan=stand_in)
    require((abs(native[~doubted] - own) <= columns["error"]).all(), "its import failed the check")


def _gaps(form: Form, X: object) -> list[int]:
    """What the first step gets for a gap in each column."""
    if not form.kinds:
        return [NONE if form.container == "objects" else NAN] * form.width
    # A frame's objects hold NaN as itself, but records have one gap for all markers.
    among_objects = [NONE] * form.width
    if type(X) is Records:
        among_objects = [
            {"NaN": NAN, "None": NONE, "NA": REFUSED}[own.gap or "NaN"] for own in X.schema.columns
        ]
    by_storage = {"masked": NA, "arrow with NA": NA, "coded": NAN, "arrow with NaN": NAN}
    gaps = []
    for kind, own in zip(form.kinds, among_objects):
        usual = own if kind == OBJECTS else NONE if kind.letter == "U" else NAN
        gaps.append(REFUSED if form.has_odd_gaps(kind) else by_storage.get(kind.storage, usual))
    return gaps
