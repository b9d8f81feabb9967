"""A FunctionTransformer with one of NumPy's functions.

NumPy's last bits depend on the processor, so a column gets a bound on its error, which holds up to some size.
A row with a larger result goes to the own code.
"""

from typing import Any

import numpy as np

from ..fields import attributes, only
from ..nodes import require
from ..tables import form_of
from .sheet import NAN, Sheet, computed

_ATTRIBUTES = attributes(
    "accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args validate"
)
# The largest result that the bound holds for.
_SIZES = {np.log: 64, np.log1p: 64, np.exp: 4096, np.expm1: 4096, np.sin: 1, np.cos: 1, np.tanh: 1}
_EXACT = {np.sqrt: "root", np.square: "product", np.abs: "absolute"}
_FLOAT32, _FLOAT64, _INT64 = map(np.dtype, ("f4", "f8", "i8"))


def is_native_function(function: object) -> bool:
    return any(function is each for each in (None, *_SIZES, *_EXACT))


def is_inexact_function(function: object) -> bool:
    return any(function is each for each in _SIZES)


def inexact(sheet: Sheet, registers: np.ndarray, sizes: Any, roundings: Any) -> np.ndarray:
    """Columns that are off by at most so many roundings of their own size, and so never where they are 0."""
    sheet.tape.add("near", registers, c=sizes)
    columns = computed(registers, roundings * np.finfo(float).eps * sizes)
    columns["exact_zero"] = True
    return columns


def import_function(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    if step.func is None:
        return sheet.checked(nan=False, inexact=True)
    form, tape = form_of(output), sheet.tape
    require(form.container == "array" or form.is_frame, f"it is given {form.container} rows")
    raw = sheet.columns[sheet.columns["source"] >= 0]
    are_plain = all(own is None or own.dtype is not None for own in map(sheet.kind, raw))
    require(are_plain and (raw["gap"] == NAN).all(), "its columns are not plain numbers")
    allowed = {_FLOAT64} if step.func in _SIZES else {_FLOAT64, _INT64}
    float32 = form.dtypes == {_FLOAT32} and step.func in _EXACT
    require(
        float32 or form.dtypes <= allowed,
        f"it computes in {min(map(str, form.dtypes - allowed), default='')}",
    )
    columns = sheet.plain(sheet.checked(nan=False) if step.validate else sheet.numbers())
    x = columns["register"]
    if step.func in _SIZES:
        return inexact(
            sheet, tape.add("apply", x, c=tape.table("functions", step.func.__name__)), _SIZES[step.func], 4
        )
    if step.func is np.square:
        # Integers stay integers, and large ones would overflow.
        for column in np.split(columns, len(columns)):
            sheet.depends_on_integers(column)
        are_integers = [kind.letter == "i" for kind in form.kinds] or [_INT64 in form.dtypes] * len(x)
        tape.add("within", x[are_integers], c=2**26)
    columns["register"] = sheet.rounded(tape.add(_EXACT[step.func], x), float32)
    return computed(columns["register"]) if step.func is np.sqrt else columns
