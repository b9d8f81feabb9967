"""Normalizer. The order of NumPy's sum depends on the array's layout and on the machine, so it is found by
trial.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..fields import attributes, only
from ..nodes import NotNative, require
from .sheet import Sheet, computed, for_arrays, is_float32

_ATTRIBUTES = attributes("copy norm")
_TRIAL_VALUES = 20_000

Add = Callable[[Any, Any], Any]


def _by_halves(add: Add, terms: Sequence[Any]) -> Any:
    half = len(terms) // 2
    return add(_by_halves(add, terms[:half]), _by_halves(add, terms[half:])) if half else terms[0]


def _pairwise(add: Add, terms: Sequence[Any]) -> Any:
    """`numpy.sum` along a row: eight running sums, in runs of at most 128."""
    if len(terms) > 128:
        half = len(terms) // 16 * 8
        return add(_pairwise(add, terms[:half]), _pairwise(add, terms[half:]))
    whole = len(terms) // 8 * 8
    sums = [_by_halves(add, [reduce(add, terms[at:whole:8]) for at in range(8)])] if whole else []
    return reduce(add, [*sums, *terms[whole:]])


def _in_lanes(lanes: int, add: Add, terms: Sequence[Any]) -> Any:
    """`numpy.einsum` along a row: a vector of sums, which takes each run of four vectors backwards."""
    whole = len(terms) // (4 * lanes) * 4
    order = [*(at ^ 3 for at in range(whole)), *range(whole, whole + 4)]
    columns = [
        [terms[at * lanes + lane] for at in order if at * lanes + lane < len(terms)] for lane in range(lanes)
    ]
    return _by_halves(add, [reduce(add, own) for own in columns if own])


_ORDERS: list[Callable[[Add, Any], Any]] = [reduce, _pairwise, partial(_in_lanes, 2), partial(_in_lanes, 4)]


def _order(step: Any, sheet: Sheet, output: Any, dtype: type) -> Callable[[Add, Any], Any]:
    width = len(sheet.columns)
    rows: np.ndarray = (
        np.random.default_rng(0).normal(size=(max(_TRIAL_VALUES // width, 64), width)).astype(dtype)
    )
    if sheet.is_sparse:
        require(output.has_sorted_indices, "its entries are not in order")
        own = for_arrays(step).transform(sparse.csr_matrix(rows)).toarray()
    else:
        # It normalises its own copy in place, so the output shows the layout.
        own = for_arrays(step).transform(
            rows if np.asarray(output).flags.c_contiguous else np.asfortranarray(rows)
        )
    for order in _ORDERS:
        sums = order(np.add, list((rows * rows if step.norm == "l2" else abs(rows)).T))
        if np.array_equal(own, rows / (np.sqrt(sums) if step.norm == "l2" else sums)[:, None]):
            return order
    raise NotNative("its sums are in an unknown order")


def import_normalizer(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    tape, float32 = sheet.tape, is_float32(output)
    x, dtype = sheet.plain(sheet.checked(nan=False))["register"], np.float32 if float32 else np.float64
    terms = list(
        sheet.rounded(tape.add("product", x), float32) if step.norm == "l2" else tape.add("absolute", x)
    )
    if step.norm == "max":
        norm = reduce(partial(tape.add, "larger"), terms)
    else:
        tape.depends_on_layout = True
        norm = _order(step, sheet, output, dtype)(
            lambda a, b: sheet.rounded(tape.add("sum", a, b), float32), terms
        )
        norm = sheet.rounded(tape.add("root", norm), float32) if step.norm == "l2" else norm
    # A row that is next to zero stays as it is.
    norm = tape.add("floor", norm, c=5e-324 if sheet.is_sparse else 10 * np.finfo(dtype).eps, d=1)
    return computed(sheet.rounded(tape.add("quotient", x, norm), float32))
