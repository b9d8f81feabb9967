"""The sheets that tracing starts from: that of a model's input, and that of a branch's own output."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from ..._members.records import Records
from ..tables import OBJECTS, Form, form_of
from ..tape import Feed, Tape
from .blocks import block_columns
from .sheet import NA, NAN, NONE, REFUSED, Sheet, raw


class OwnOutput:
    """Stands for the first `steps` of a branch, whose own code has made `value`. See `branching`."""

    def __init__(self, steps: list[Any], source: object, value: Any) -> None:
        self._steps, self.source, self.value = steps, source, value

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, _: Any) -> Any:
        return self.value

    @available_if(lambda self: all(hasattr(step, "get_feature_names_out") for step in self._steps))
    def get_feature_names_out(self, names: Any = None) -> Any:
        for step in self._steps:
            names = step.get_feature_names_out(names)
        return names


def first_sheet(tape: Tape, form: Form, X: object, sample: Any) -> Sheet:
    """`sample` is X as own code gets it."""
    if form.container == "sparse":
        return Sheet(
            tape, (), block_columns(tape, Feed("sparse", form.width, source=tape.source).node()), sample
        )
    kinds = form.kinds or (OBJECTS,) * form.width * tape.reads_columns
    return Sheet(tape, kinds, raw(_gaps(form, X)), sample)


def own_sheet(output: OwnOutput, beside: Tape) -> Sheet:
    form = form_of(output.value)
    return first_sheet(beside.for_branch(form.matrix_width, output), form, output.value, output.value)


def adopted(sheet: Sheet, tape: Tape) -> np.ndarray:
    """A branch's columns, as numbers of another tape."""
    columns = sheet.columns.copy()
    sheet.depends_on_integers(columns)
    columns["gap"][np.isin(columns["gap"], (NONE, NA))] = REFUSED
    columns = sheet.numbers(columns, inexact=True)
    columns["origin"], dense = -1, columns["block"] < 0
    if dense.any():
        registers, places = np.unique(columns["register"][dense], return_inverse=True)
        columns["register"][dense] = tape.adopted(sheet.tape.value(registers, "features"))[places]
    return columns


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
