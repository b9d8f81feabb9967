"""The ensemble's own preprocessor: checking it, fitting it, and getting its output."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .calling import Member, own_copy
from .evaluation import with_rows_transformed
from .fitting import PREPROCESSOR, Arguments, ready_to_fit
from .libraries import has_tags
from .registry import known
from .rows import has_rows, row_count
from .targets import Classes


def checked_preprocessor(given: Any) -> Any:
    """None for "passthrough" too."""
    if given is None or (isinstance(given, str) and given == "passthrough"):
        return None
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "transform")):
        raise ValueError(
            f"preprocessor must be None or an object with `fit` and `transform`, not {given!r}; "
            "for several steps, pass make_pipeline(...)"
        )
    return given


def with_preprocessor(estimators: Mapping[str, Any], preprocessor: Any) -> dict[str, Any]:
    return {**estimators, **({} if preprocessor is None else {PREPROCESSOR: preprocessor})}


def learns_or_is_fixed(preprocessor: Any) -> bool:
    """Whether it can take part in `partial_fit`."""
    if (
        preprocessor is None
        or isinstance(preprocessor, FrozenEstimator)
        or hasattr(preprocessor, "partial_fit")
    ):
        return True
    return has_tags(preprocessor) and not get_tags(preprocessor).requires_fit


def seeded_preprocessor(preprocessor: Any, random_state: Any, classes: Classes) -> Any:
    """A copy that is ready to fit."""
    if preprocessor is None:
        return None
    return ready_to_fit({PREPROCESSOR: preprocessor}, None, random_state, classifies=classes is not None)[
        PREPROCESSOR
    ]


def fit_preprocessor(
    preprocessor: Any, X: Any, y: Any, arguments: dict[str, Any], method: str = "fit"
) -> tuple[Any, Any]:
    """The fitted preprocessor, and what the members are to be fitted on."""
    if preprocessor is None:
        return None, X
    if isinstance(preprocessor, FrozenEstimator):
        output = transformed(preprocessor, X)
    elif method == "fit" and hasattr(preprocessor, "fit_transform"):
        # A target encoder's differs from `transform`: it keeps each row's own label out.
        output = Member(PREPROCESSOR, preprocessor).call(
            "fit_transform", _own(preprocessor, X), own_copy(y), **arguments
        )
    else:
        # The ensemble keeps the old one if a later part of `partial_fit` fails.
        preprocessor = deepcopy(preprocessor) if method == "partial_fit" else preprocessor
        method = method if hasattr(preprocessor, method) else "fit"
        Member(PREPROCESSOR, preprocessor).call(method, _own(preprocessor, X), own_copy(y), **arguments)
        output = transformed(preprocessor, X)
    if not has_rows(output, len(y)):
        raise ValueError(f"the preprocessor returned {row_count(output)} rows for the {len(y)} rows of X")
    return preprocessor, output


def transformed(preprocessor: Any, X: Any) -> Any:
    return Member(PREPROCESSOR, preprocessor).call("transform", _own(preprocessor, X))


def preprocessed_arguments(preprocessor: Any, arguments: Arguments) -> Arguments:
    """The members' evaluation rows go through the fitted preprocessor, as X does. Each set goes once."""
    done: dict[int, Any] = {}

    def transform(X: Any) -> Any:
        if id(X) not in done:
            done[id(X)] = transformed(preprocessor, X)
        return done[id(X)]

    more = getattr(preprocessor, "transform_input", None) or ()
    members = (
        {} if preprocessor is None else {name: own for name, own in arguments.items() if name != PREPROCESSOR}
    )
    return arguments | {name: with_rows_transformed(own, transform, more) for name, own in members.items()}


def _own(preprocessor: Any, X: Any) -> Any:
    return X if known(preprocessor) else own_copy(X)
