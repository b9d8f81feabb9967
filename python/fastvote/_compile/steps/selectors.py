"""The steps that only choose columns: the feature selectors, and those that may choose them all."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..._arrays.frames import names_of
from ..._members.columns import AsArray
from ..nodes import require
from .sheet import Sheet, dtype_of


def import_selector(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    require(dtype_of(output).kind in "biuf", "it selects among objects")
    return sheet.checked(nan=get_tags(step).input_tags.allow_nan, inexact=True)[step.get_support()]


def import_picker(_: Any, sheet: Sheet, output: Any) -> np.ndarray:
    return sheet.columns[sheet.positions(names_of(output))]


def import_as_array(step: AsArray, sheet: Sheet, output: np.ndarray) -> np.ndarray:
    require(output.dtype.kind in "biuf", "it has steps inside, and X is not all numbers")
    columns = sheet.numbers(inexact=True) if step.takes_nan else sheet.checked(nan=False, inexact=True)
    # One column of floats makes floats of all.
    sheet.depends_on_integers(columns)
    return columns if step.columns is None else columns[step.columns]
