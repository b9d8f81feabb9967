"""How a table becomes a model's features through native steps. Their output is never made whole."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members.records import Records
from .formats import InputFormat
from .nodes import Holds, Node, NotNative, ancestors, require
from .samples import Sample
from .steps import traced
from .steps.blocks import as_registers, as_sparse, picked_features, with_actions
from .steps.sheet import NONE, REFUSED, Sheet, hot_data
from .steps.sources import first_sheet
from .tables import form_of
from .tape import Feed, Tape
from .verify import run_alone

# From this width a one-hot code is sparse, for a model that takes either.
_WIDE = 500
# LightGBM reads a value this small as zero, unless a sparse matrix stores it.
_TINY = 2e-35
# Of the columns in blocks, so many are compared with those of the own code.
_COMPARED_COLUMNS = 64


class Trace:
    """Some steps' instructions, for tables like a sample. There may be no steps.

    Raises NotNative, or what their own code raises for the sample.
    """

    def __init__(self, steps: Sequence[Any], sample: Sample, stands_alone: bool = False) -> None:
        # What the own code has made of the sample.
        self.output = sample.X.frame() if type(sample.X) is Records else sample.X
        self.form = form_of(self.output)
        self.tape = Tape(self.form.matrix_width, stands_alone)
        # How much work each step has added.
        self.sizes = [1] * len(steps)
        self._sheet: Sheet | None = None
        if steps:
            self._trace(steps, sample)

    def _trace(self, steps: Sequence[Any], sample: Sample) -> None:
        sheet = first_sheet(self.tape, self.form, sample.X, self.output)
        for at, step in enumerate(steps):
            before = self.tape.size
            sheet = traced(step, sheet)
            self.sizes[at] = self.tape.size - before
        self.output = sheet.sample.tocsr() if sheet.is_sparse else sheet.sample
        hot, errors = sheet.columns["category"] >= 0, sheet.columns["error"]
        self.form = form_of(self.output)._replace(
            prefers_sparse=bool(hot.sum() >= _WIDE) or sheet.has_blocks,
            errors=tuple(errors.tolist()) if errors.any() else (),
            exact_zeros=tuple(np.flatnonzero(sheet.columns["exact_zero"]).tolist()),
        )
        self._sheet = sheet
        _compare(sheet, sample.table, self.output)
        _compare_blocks(sheet, sample.table, self.output)

    def feed(self, input_format: InputFormat) -> Node:
        """The model's features. Raises NotNative if its nodes cannot take what the steps give."""
        require(self.form.container != "documents", "it is given documents, and not a table")
        if self._sheet is None:
            features = self._without_steps(input_format)
        else:
            features = self._after_steps(self._sheet._replace(tape=self.tape.copy()), input_format)
        try:
            for node in ancestors([features]):
                if node.op != "input":
                    node.build(1)
        except ValueError as error:
            raise NotNative(str(error)) from None
        return features

    def _as_sparse(self, rows: Node, input_format: InputFormat) -> Node:
        require(input_format.sparse, "X is sparse" if self._sheet is None else "its input is sparse")
        # An integer that float32 does not hold is refused, since libraries differ on how they round it.
        casts = input_format.integers_as_float32 is not False and self.form.has_wide_integers
        return with_actions(rows, [], 2**24 if casts else None)

    def _without_steps(self, input_format: InputFormat) -> Node:
        form, tape = self.form, self.tape.copy()
        if form.container == "sparse":
            return self._as_sparse(Feed("sparse", form.width).node(), input_format)
        require(input_format.dense, "X is dense")
        categories, registers = form.categories(input_format), ~np.arange(form.width)
        for position in range(form.width * tape.reads_columns):
            tape.named(position, *categories.get(position, (None, math.nan if form.kinds else core.REFUSED)))
        return tape.value(form.cast_integers(tape, registers, input_format), "features")

    def _after_steps(self, sheet: Sheet, input_format: InputFormat) -> Node:
        form, tape, columns = self.form, sheet.tape, sheet.columns.copy()
        if sheet.has_blocks and (input_format.sparse or not input_format.fills_sparse):
            form.categories(input_format)
            return self._as_sparse(as_sparse(tape, columns), input_format)
        if sheet.has_blocks:
            columns = as_registers(tape, columns)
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


def _feed(sheet: Sheet, columns: np.ndarray, holds: Holds, **more: object) -> Node:
    return sheet.tape.value(columns["register"], holds, **hot_data(columns), **more)


def _compare(sheet: Sheet, table: core.Table, output: Any) -> None:
    """Requires that the instructions give what the steps' own code gave."""
    made = np.flatnonzero((sheet.columns["source"] < 0) & (sheet.columns["block"] < 0))
    if not len(made):
        return
    sheet, stand_in = sheet._replace(tape=sheet.tape.copy()), 1.2345e300
    columns = sheet.columns[made]
    plain = columns["category"] < 0
    # A model refuses to write NaN and infinity.
    finite = sheet.tape.add("clip", columns["register"][plain], c=-1e300, d=1e300)
    columns["register"][plain] = sheet.tape.add("replace", finite, c=math.nan, d=stand_in)
    native, doubted = run_alone([_feed(sheet, columns, "numbers")], lambda x: x, table)
    own = (output[:, made].toarray() if sparse.issparse(output) else np.asarray(output)[:, made])[~doubted]
    own = np.nan_to_num(own.astype(float).clip(-1e300, 1e300), nan=stand_in)
    require((abs(native[~doubted] - own) <= columns["error"]).all(), "its import failed the check")


def _compare_blocks(sheet: Sheet, table: core.Table, output: Any) -> None:
    """The same for some columns in blocks. On Arm, a norm's last bit differs."""
    if not sheet.has_blocks:
        return
    filled = np.union1d([0], output.indices)
    shown = filled[:: -(-len(filled) // _COMPARED_COLUMNS)]
    x = picked_features(as_sparse(sheet.tape, sheet.columns), shown)
    native, doubted = run_alone([Tape(x.width).node(x, ~np.arange(x.width), "numbers")], lambda x: x, table)
    own = output[:, shown].toarray()[~doubted]
    allowed = sheet.columns["error"][shown] + 4 * np.finfo(float).eps * abs(own)
    require((abs(native[~doubted] - own) <= allowed).all(), "its import failed the check")
