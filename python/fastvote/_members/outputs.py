"""Runs a member's own code and brings what it returns into the one form that the kernels take."""

from typing import Any

import numpy as np

from .._arrays.stacks import is_missing
from .calling import Member, blame
from .labels import UnknownLabel, as_labels, positions
from .rows import has_rows, row_count


def own_classes(estimator: Any) -> list[np.ndarray] | None:
    """The estimator's `classes_`, one array an output, or None if it does not tell."""
    classes = getattr(estimator, "classes_", None)
    if classes is None or len(classes) == 0:
        return None
    if type(classes) is np.ndarray and classes.ndim == 1 and classes.dtype.kind in "biufU":
        return [classes]
    return [as_labels(each) for each in classes] if np.ndim(classes[0]) else [as_labels(classes)]


def ask(member: Member, X: Any, classes: list[np.ndarray] | None, *, labels: bool) -> list[np.ndarray]:
    """For each output, the member's labels or probabilities; without `classes`, its predicted values."""
    if classes is None:
        return [values(member, X)]
    return (votes if labels else probabilities)(member, X, classes)


def probabilities(member: Member, X: Any, classes: list[np.ndarray]) -> list[np.ndarray]:
    """For each output, (n, K) float64 probabilities in the order of `classes`."""
    if not hasattr(member.estimator, "predict_proba"):
        return [one_hot(vote, len(known)) for vote, known in zip(votes(member, X, classes), classes)]
    returned = member.call("predict_proba", X)
    own = own_classes(member.estimator)
    if len(classes) == 1:
        returned = [returned]
    elif not isinstance(returned, (list, tuple)):
        # A multilabel model may give one matrix, with each label's chance of being present.
        returned, own = _numbers(member, X, returned).T, None
    if own is None or len(own) != len(classes):
        own = classes
    if len(returned) != len(classes):
        raise ValueError(f"member {member.name!r} returned {len(returned)} outputs, not {len(classes)}")
    return [_aligned(member, _numbers(member, X, p), *sets) for p, *sets in zip(returned, own, classes)]


def votes(member: Member, X: Any, classes: list[np.ndarray]) -> list[np.ndarray]:
    """For each output, the member's own labels as (n,) uint32 positions in `classes`."""
    returned = member.call("predict", X)
    labels = as_labels(returned.toarray() if hasattr(returned, "toarray") else returned)
    _check_shape(member, X, labels)
    columns = labels.T if labels.ndim == 2 else labels[None]
    if len(columns) != len(classes):
        raise ValueError(f"member {member.name!r} returned {len(columns)} labels a row, not {len(classes)}")
    try:
        return [positions(column, known).astype(np.uint32) for column, known in zip(columns, classes)]
    except UnknownLabel as error:
        label, row, _ = error.args
        raise BadVote(
            member.name, "NaN" if is_missing(label) else f"the unknown label {label!r}", row
        ) from None


class BadVote(ValueError):
    """Raised with the member's name, what it returned, and the row, counted within the X that it got."""

    def __str__(self) -> str:
        return "member {!r} returned {} for row {}".format(*self.args)


def values(member: Member, X: Any) -> np.ndarray:
    """A regressor's predictions as (n,) or (n, T) float64."""
    predicted = _numbers(member, X, member.call("predict", X))
    return predicted[:, 0] if predicted.shape[1:] == (1,) else predicted


def _numbers(member: Member, X: Any, returned: Any) -> np.ndarray:
    with blame(member.name):
        array = np.asarray(returned, np.float64, "C")
    _check_shape(member, X, array)
    return array


def _check_shape(member: Member, X: Any, returned: np.ndarray) -> None:
    if returned.ndim not in (1, 2):
        raise ValueError(f"member {member.name!r} returned shape {returned.shape}, not one result a row")
    if not has_rows(X, len(returned)):
        raise ValueError(
            f"member {member.name!r} returned {len(returned)} rows for the {row_count(X)} rows of X"
        )


def one_hot(vote: np.ndarray, n_classes: int) -> np.ndarray:
    hot = np.zeros((len(vote), n_classes))
    hot[np.arange(len(vote)), vote] = 1
    return hot


def _aligned(member: Member, given: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
    given = given[:, None] if given.ndim == 1 else given
    if (given.shape[1], len(own)) == (1, 2):
        given = np.hstack([1 - given, given])
    elif (given.shape[1], len(own)) == (2, 1):
        # LightGBM and MLPs add a column for the class that they never saw.
        given = given.sum(axis=1, keepdims=True)
    elif given.shape[1] != len(own):
        raise ValueError(
            f"member {member.name!r} returned {given.shape[1]} probability columns for {len(own)} classes; "
            "its `classes_` must name each column"
        )
    if own.tolist() == classes.tolist():
        return given
    with blame(member.name):
        columns = positions(own, classes)
    aligned = np.zeros((len(given), len(classes)))
    aligned[:, columns] = given
    return aligned
