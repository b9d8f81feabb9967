"""The one-hot, ordinal and target encoders.

An encoder's own code is asked what it makes of each category and of an unknown one. That covers its
infrequent, dropped and missing categories in any version.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _fastvote_core as core
from ..fields import attributes, only
from ..nodes import require
from .sheet import Sheet, computed, for_arrays, plain_value

_ATTRIBUTES = attributes(
    """
    categories categories_ cv drop drop_idx_ dtype encoded_missing_value encodings_ feature_name_combiner
    handle_unknown max_categories min_frequency shuffle smooth sparse_output target_mean_ target_type
    target_type_ unknown_value _default_to_infrequent_mappings _drop_idx_after_grouping _infrequent_enabled
    _infrequent_indices _missing_indices _n_features_outs
    """
)
_UNKNOWN = "\0unknown"


def _asked(step: Any, sheet: Sheet, **settings: Any) -> tuple[Any, bool]:
    """Its output for each column's categories, and in a last row for unknown ones; and whether it takes
    those.

    An unknown category that it warns of goes to its own code, as one that it refuses does, if there is any.
    """
    only(vars(step), _ATTRIBUTES)
    policy = getattr(step, "handle_unknown", None)
    warns = policy == "warn" or getattr(step, "drop", None) is not None
    takes = policy != "error" and (sheet.tape.stands_alone or not warns)
    rows = np.empty((max(map(len, step.categories_)) + 1, len(step.categories_)), object)
    for column, categories in zip(rows.T, step.categories_):
        require(categories.dtype.kind in "biufOU", "its categories are dates or bytes")
        listed = categories.tolist()
        gaps = sum(each is None or each != each for each in listed)
        require(gaps < 2 or not sheet.tape.stands_alone, "it tells None from NaN; fit it on one kind of gap")
        require(_UNKNOWN not in listed, "a category has a reserved name")
        column[:] = np.fromiter([*listed, *[listed[0]] * (len(rows) - len(listed))], object)
    if takes:
        rows[-1] = _UNKNOWN
    return for_arrays(step, **settings).transform(rows), takes


def _registers(step: Any, sheet: Sheet, numbers: np.ndarray, takes_unknown: bool) -> Iterator[int]:
    """`numbers` has a row for each of `_asked`, and a column for each of the sheet's."""
    for position, (categories, own) in enumerate(zip(step.categories_, numbers.T.tolist())):
        mapping = dict(zip(map(plain_value, categories.tolist()), own))
        yield sheet.encoded(position, mapping, own[-1] if takes_unknown else core.REFUSED)


def import_one_hot(step: Any, sheet: Sheet, _: Any) -> np.ndarray:
    matrix, takes_unknown = _asked(step, sheet, sparse_output=True)
    widths, entries = np.array(step._n_features_outs), matrix.tocoo()
    features = np.repeat(np.arange(len(widths)), widths)
    categories = np.arange(len(features)) - (np.cumsum(widths) - widths)[features]
    # A value with no column of its own gets the number after the last.
    numbers = np.tile(widths, (matrix.shape[0], 1))
    numbers[entries.row, features[entries.col]] = categories[entries.col]
    columns = computed(np.array([*_registers(step, sheet, numbers, takes_unknown)])[features])
    columns["category"], columns["on"] = categories, 1
    return columns


def import_by_value(step: Any, sheet: Sheet, _: Any) -> np.ndarray:
    values, takes_unknown = _asked(step, sheet)
    values, count = values.astype(np.float64), len(sheet.columns)
    if values.shape[1] == count:
        return computed([*_registers(step, sheet, values, takes_unknown)])
    # A target encoder has a column for each class.
    rows = np.tile(np.arange(len(values))[:, None], count)
    codes = np.repeat([*_registers(step, sheet, rows, takes_unknown)], values.shape[1] // count)
    lists = [sheet.tape.table("lists", own) for own in values.T]
    return computed(sheet.tape.add("item", codes, c=lists))
