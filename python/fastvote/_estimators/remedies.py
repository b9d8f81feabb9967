"""What to write in place of the parameters of scikit-learn's voting estimators."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def remedy(ensemble: Any, name: str) -> str | None:
    remedies = {"estimators": f"pass the list as {ensemble._kind}s=, or as the first argument"}
    if ensemble._kind == "classifier":
        searches = hasattr(type(ensemble), "selection_path_")
        rule = "rules=['average'] or ['majority']" if searches else "combination_rule='average' or 'majority'"
        remedies["voting"] = f"for 'soft' or 'hard', pass {rule}"
        remedies["flatten_transform"] = "transform is always flat"
    if name not in remedies:
        return None
    return f"{type(ensemble).__name__} has no parameter {name!r}; {remedies[name]}"


def with_remedies(init: Callable[..., None]) -> Any:
    """A constructor that gives the remedy where Python would only say that the argument is unexpected."""

    @wraps(init)
    def checked(self: Any, *arguments: Any, **params: Any) -> None:
        for name in params:
            if message := remedy(self, name):
                raise TypeError(message)
        init(self, *arguments, **params)

    return checked
