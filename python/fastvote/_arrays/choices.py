"""Arguments that pick from a list of names, and weights."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from .. import _fastvote_core as core

CLASSIFICATION_RULES = tuple(name for name, classes, _ in core.RULES if classes)
REGRESSION_RULES = tuple(name for name, _, values in core.RULES if values)
_SYNONYMS = {"mean": "average", "soft": "average", "sum": "average", "hard": "majority", "vote": "majority"}


def unknown(kind: str, given: object, valid: Collection[str]) -> ValueError:
    """The error for a name that is not valid, with the nearest ones that are."""
    spellings = {name.lower(): name for name in valid}
    spellings |= {other: name for other, name in _SYNONYMS.items() if name in valid}
    matches = get_close_matches(str(given).lower(), spellings, n=3, cutoff=0.55)
    nearest = " or ".join(dict.fromkeys(repr(spellings[match]) for match in matches))
    hint = f"; did you mean {nearest}?" if nearest else "."
    listing = f" Valid: {', '.join(map(repr, valid))}." if len(valid) <= 12 else ""
    return ValueError(f"unknown {kind} {given!r}{hint}{listing}")


def check_rule(rule: object, *, regression: bool, all_rows: bool = False) -> None:
    """`all_rows` says that every row is at hand, which the rank rule needs."""
    valid = (*REGRESSION_RULES, *["rank"] * all_rows) if regression else CLASSIFICATION_RULES
    if isinstance(rule, str) and rule == "rank" and rule not in valid:
        raise ValueError(
            "the 'rank' rule compares each row with all the others, so a row's result would depend on its "
            "batch or chunk. Collect the members' predictions for all the rows, and call combine_values on "
            "those"
        )
    if not isinstance(rule, str) or rule not in valid:
        raise unknown("regression rule" if regression else "rule", rule, valid)


def as_weights(weights: Any) -> list[float] | None:
    """Weights as floats. The extension checks their number and values."""
    if weights is None:
        return None
    try:
        if (
            isinstance(weights, Mapping)
            or (array := np.asarray(weights)).ndim != 1
            or array.dtype.kind in "USc"
        ):
            raise TypeError
        return array.astype(np.float64, copy=False).tolist()
    except TypeError, ValueError:
        raise ValueError(f"weights must be one number for each member, not {weights!r}") from None


def in_order(weights: Any, names: Collection[Any], optional: Collection[Any] = ()) -> Any:
    """Weights that are given by name, as a list in the order of `names`. Any others, as they are."""
    # A pandas Series with names for its index means them, whatever their order.
    keys = weights.keys() if hasattr(weights, "keys") else ()
    if not isinstance(weights, Mapping) and not any(isinstance(key, str) for key in keys):
        return weights
    by_name, valid = dict(weights), set(names)
    for name in by_name.keys() - valid:
        raise unknown("member in weights:", name, list(map(str, names)))
    if missing := valid - by_name.keys() - set(optional):
        raise ValueError(
            f"weights has no entry for {', '.join(repr(name) for name in names if name in missing)}"
        )
    return [by_name.get(name, 0) for name in names]
