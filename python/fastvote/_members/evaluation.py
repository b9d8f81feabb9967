"""Fit arguments that hold other rows than those of X, on which a member is scored while it is fitted."""

from collections.abc import Callable, Collection
from typing import Any

from .libraries import is_from

# Those that hold rows with X's columns. `eval_set` has them in pairs with their labels.
ROW_ARGUMENTS = ("eval_set", "eval_X", "X_val")


def own_name(key: str) -> str:
    """A pipeline's arguments have the names of steps in front."""
    return key.rpartition("__")[2]


def is_for_evaluation(key: str) -> bool:
    name = own_name(key)
    return name.startswith("eval_") or name.endswith(("_val", "_eval_set"))


def with_rows_transformed(
    arguments: dict[str, Any], transform: Callable[[Any], Any], more: Collection[str] = ()
) -> dict[str, Any]:
    """One member's arguments, with its evaluation rows made like those that it is fitted on."""

    def rows(X: Any) -> Any:
        return tuple(map(rows, X)) if isinstance(X, tuple) else transform(X)

    def pairs(given: Any) -> Any:
        if is_from(given, "catboost", "Pool") or isinstance(given, str):
            raise ValueError(
                "an eval_set must go through the preprocessor, which a Pool or a file cannot; pass (X, y)"
            )
        is_pair = len(given) == 2 and not isinstance(given[0], tuple) and not is_from(given[0], "catboost")
        if is_pair and (isinstance(given, tuple) or not isinstance(given[0], list) or len(given[0]) != 2):
            return transform(given[0]), given[1]
        return type(given)(pairs(tuple(each) if isinstance(each, list) else each) for each in given)

    names = {*ROW_ARGUMENTS, *more}
    return arguments | {
        key: pairs(value) if own_name(key) == "eval_set" else rows(value)
        for key, value in arguments.items()
        if own_name(key) in names and value is not None
    }
