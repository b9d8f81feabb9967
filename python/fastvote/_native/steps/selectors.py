"""The feature selectors, and the FunctionTransformer that changes nothing."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ..._members.known import SELECTORS
from ..fields import attributes, only
from ..nodes import require
from .sheet import Sheet, dtype_of

_IDENTITY = attributes(
    "accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args validate"
)


def _selector(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    require(dtype_of(output).kind in "biuf", "it selects among objects")
    return sheet.checked(nan=get_tags(step).input_tags.allow_nan, inexact=True)[step.get_support()]


def _identity(step: Any, sheet: Sheet, _: Any) -> np.ndarray:
    only(vars(step), _IDENTITY)
    return sheet.checked(nan=False, inexact=True) if step.validate else sheet.columns


IMPORTERS = {**dict.fromkeys(SELECTORS, _selector), "FunctionTransformer": _identity}
