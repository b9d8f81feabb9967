"""SimpleImputer. Its own code is asked for its fills, since versions cast and drop them differently."""

import math
from typing import Any

import numpy as np

from ..._arrays.frames import frame_library
from ..fields import attributes, only
from ..nodes import require
from .sheet import NA, NONE, REFUSE, REFUSED, Sheet, computed, dtype_of, for_arrays, plain_value

_ATTRIBUTES = attributes(
    """
    add_indicator copy fill_value indicator_ keep_empty_features missing_values statistics_ strategy
    _fill_dtype _fit_dtype
    """
)


def import_imputer(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    require(not sheet.is_sparse, "it fills a sparse matrix")
    width, dtype, twin = len(sheet.columns), dtype_of(output), for_arrays(step, add_indicator=False)
    require(dtype != np.float16, "it computes in float16")
    # pandas' NA stands for every kind of gap.
    is_na = type(step.missing_values).__name__ == "NAType"
    missing: list[Any] = [math.nan, None] if is_na else [plain_value(step.missing_values)]
    asked = dtype if dtype.kind in "fO" else np.dtype(float)
    require(dtype.kind == "O" or isinstance(missing[0], (int, float)), "what it fills is no number")
    # Each column gets its own position, by way of numbers that are not the missing one.
    start = (
        abs(int(missing[0])) + 1 if isinstance(missing[0], (int, float)) and missing[0] == missing[0] else 0
    )
    require(start + width < 2**24, "what it fills is a large number")
    kept, fills = twin.transform(np.array([range(start, start + width), [missing[0]] * width], asked))
    kept = kept.astype(np.int64) - start
    marked = step.indicator_.features_ if step.add_indicator else np.empty(0, np.int64)
    if dtype.kind == "O":
        return _of_objects(sheet, output, missing, dict(zip(kept.tolist(), map(plain_value, fills))), marked)
    require(dtype.kind == "f" or (fills == fills.round()).all(), "it fills integers with fractions")
    require(asked.type(missing[0]).item() == missing[0] or missing[0] is math.nan, "it compares in float32")
    # A gap is a gap however the numbers beside it were rounded.
    given = sheet.plain(sheet.checked(nan=missing[0] is math.nan, inexact=missing[0] is math.nan))
    registers = given["register"]
    filled = sheet.tape.add("replace", registers[kept], c=missing[0], d=fills)
    columns = computed([*filled, *sheet.tape.add("equals", registers[marked], c=missing[0])])
    for name in ("error", "exact_zero"):
        columns[name][: len(kept)] = given[name][kept]
    if step.strategy not in ("mean", "median"):
        # These keep integers as they are.
        sheet.depends_on_integers(sheet.columns)
        columns["origin"][: len(kept)] = sheet.columns["origin"][kept]
    return columns


def _of_objects(
    sheet: Sheet, output: Any, missing: list[Any], fills: dict[int, Any], marked: np.ndarray
) -> np.ndarray:
    columns = sheet.columns.copy()
    made = columns["source"] < 0
    columns[made] = sheet.plain(sheet.numbers(columns[made]))
    columns["gap"][columns["gap"] == NA] = REFUSED
    if frame_library(output) is not None and None not in missing:
        # A frame may make NaN of a None that is left.
        columns["gap"][columns["gap"] == NONE] = REFUSED
    sheet = sheet._replace(columns=columns)
    marks = [sheet.encoded(at, dict.fromkeys(missing, 1.0), 0.0, any_sort=True) for at in marked]
    refusal = () if math.nan in missing else ((math.nan, REFUSE),)
    require(not refusal or len(fills) == len(columns), "it drops a column that it checks")
    for at, fill in fills.items():
        pairs = (*refusal, *((old, fill) for old in missing))
        if made[at]:
            for old, new in pairs:
                columns["register"][at] = sheet.filled(columns["register"][at], old, new)
        else:
            columns["fills"][at] = (*(columns["fills"][at] or ()), *pairs)
    return np.concatenate([columns[list(fills)], computed(marks)])
