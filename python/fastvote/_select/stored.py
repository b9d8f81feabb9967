"""Predictions that the user holds, and the truth for them, read as members' answers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays.frames import is_frame
from .._arrays.functions import combine_proba, combine_values
from .._arrays.label_votes import refuse_padded_twins
from .._arrays.reader import Layout, Predictions, both_classes, read, titles_of
from .._arrays.stacks import Stack, as_floats
from .._arrays.strays import refuse_labels
from .._members.labels import as_labels, distinct_labels, positions, united_classes
from .._members.outputs import one_hot
from .scoring import as_targets

# What marks the names of scikit-learn's regression scorers.
_REGRESSION_WORDS = ("error", "deviance", "r2", "explained_variance", "pinball", "tweedie")


class Stored(NamedTuple):
    predictions: Predictions
    # Values, or probabilities with a column for each of `classes`.
    outputs: Stack
    classes: np.ndarray | None
    # The targets, or each row's column. None without y.
    truth: np.ndarray | None
    # False where the members gave only labels.
    has_probabilities: bool
    # If some rows had no predictions and are left out: which of those given are here.
    rows: np.ndarray | None = None

    @property
    def names(self) -> tuple[str, ...]:
        names = self.predictions.names
        return tuple(map(str, range(len(self.outputs)) if names is None else names))


def read_stored(
    given: Any,
    argument: str,
    y: Any,
    *,
    scoring: Any,
    classes: Any,
    n_jobs: int | None,
    prefers_classes: bool = False,
    takes_scores: bool = False,
) -> Stored:
    """With `prefers_classes`, one number a row is a probability or a label wherever it can be.

    With `takes_scores`, a ranking score takes any numbers.
    """
    layout = Layout(argument, (2, 3), "(members, rows) or (members, rows, columns)", flat=True, chances=True)
    if y is not None:
        given = list(given) if isinstance(given, Iterator) else given
        for whose, frame in _frames(given, argument):
            refuse_labels(frame, whose, as_labels(y), y)
    found = read(given, layout)
    stack, first = found.stack, found.stack[0] if len(found.stack) else np.empty(0)
    if first.size == 0:
        raise ValueError(f"{argument} is empty: it needs a member, a row and a column")
    if y is not None:
        labels = as_labels(y)
        if labels.shape[:1] != first.shape[:1]:
            raise ValueError(f"y has shape {labels.shape}, but the {argument} have {len(first)} rows")
        y = found.rows_of(labels[:, 0] if labels.shape[1:] == (1,) else labels, y, "y")
    if (rows := _rows_with_predictions(stack)) is not None:
        stack, y = [member[rows] for member in stack], None if y is None else y[rows]
        found, first = found._replace(stack=stack), stack[0]
    if takes_scores and isinstance(scoring, str) and scoring.startswith(("roc_auc", "average_precision")):
        found = found._replace(stack=found.naming(_as_chances, stack))
    if classes is None and _is_regression(stack, y, scoring, prefers_classes):
        stack = as_floats(stack)
        stored = Stored(found, stack, None, None if y is None else as_targets(y, first.shape), False)
    else:
        stored = _as_classification(found, y, classes)
    # The kernels name the member and the row of any value that cannot be used.
    combine = combine_values if stored.classes is None else combine_proba
    found.naming(lambda: combine(stored.outputs, n_jobs=n_jobs))
    return stored._replace(rows=rows)


def _frames(given: Any, argument: str) -> list[tuple[str, Any]]:
    """The one frame of all the members, or those of each, with what to call them."""
    if is_frame(given):
        return [(argument, given)]
    members = (
        given
        if isinstance(given, Mapping)
        else dict(enumerate(given if isinstance(given, list | tuple) else ()))
    )
    return [
        (title, each) for title, each in zip(titles_of(list(members), 0), members.values()) if is_frame(each)
    ]


def _rows_with_predictions(stack: Stack) -> np.ndarray | None:
    """False for rows that no split held out, which are NaN for every member.

    None if there are none, or only those.
    """
    if len(stack) < 2 or stack[0].dtype.kind != "f":
        return None
    empty = np.flatnonzero(np.isnan(stack[0].reshape(len(stack[0]), -1)[:, 0]))
    for member in stack if len(empty) else ():
        if member.dtype.kind != "f":
            return None
        empty = empty[np.isnan(member[empty]).reshape(len(empty), member[0].size).all(axis=1)]
    return np.isin(np.arange(len(stack[0])), empty, invert=True) if 0 < len(empty) < len(stack[0]) else None


def _as_chances(stack: Stack) -> Stack:
    """Scores of any sign and size as probabilities, by one map that keeps the order of their weighted
    means.
    """
    if any(member.dtype.kind not in "iuf" for member in stack):
        return stack
    numbers = as_floats(stack)
    combine_values(numbers)
    low, high = min(member.min() for member in numbers), max(member.max() for member in numbers)
    if low >= 0 and (high <= 1 or numbers[0].ndim == 2):
        return stack
    # A power of two scales exactly, so whole ranks keep their ties.
    width = numbers[0][0].size
    unit = 2.0 ** -(np.ceil(np.log2(max(-low, high) * width)) + 2)
    if numbers[0].ndim == 1:
        return [both_classes(0.5 + unit * member.astype(np.float64)) for member in numbers]
    # Moving all of a row's scores alike says nothing about its classes.
    return [
        1 / width + unit / width * (member - member.mean(axis=1, keepdims=True, dtype=float))
        for member in numbers
    ]


def _is_regression(stack: Stack, y: np.ndarray | None, scoring: Any, prefers_classes: bool) -> bool:
    first = stack[0]
    if first.ndim == 2 and y is not None:
        return y.ndim > 1
    if isinstance(scoring, str):
        return any(word in scoring for word in _REGRESSION_WORDS)
    if first.ndim == 2:
        return not np.allclose(as_floats([first[:100]])[0].sum(axis=1), 1, atol=1e-3)
    # A scorer shows only in its repr, by its method's name, that it reads probabilities.
    if "predict_proba" in repr(scoring) or isinstance((first if y is None else y)[0], (str, bytes)):
        return False
    if not prefers_classes or all(member.dtype.kind in "biu" for member in stack):
        return not prefers_classes or (y is not None and y.dtype.kind == "f")
    two_classes = (
        y is not None and len(np.unique(y)) == 2 and (y.dtype.kind != "f" or np.isin(y, (0, 1)).all())
    )
    return not (two_classes and all(member.min() >= 0 and member.max() <= 1 for member in as_floats(stack)))


def _as_classification(found: Predictions, y: np.ndarray | None, classes: Any) -> Stored:
    if y is not None and y.ndim != 1:
        raise ValueError(f"y must have one label for each row, not shape {y.shape}")
    stack, soft, seen = found.stack, True, None if y is None else distinct_labels(y)
    known = seen if classes is None else as_labels(classes)
    if known is not None and (known.ndim != 1 or len(set(known.tolist())) != len(known)):
        raise ValueError(f"classes must name each column once, not be {classes!r}")
    if stack[0].ndim == 1:
        listed = [0, 1] if known is None else known
        if any(member.dtype.kind == "f" and not np.isin(member, listed).all() for member in stack):
            if len(listed) != 2:
                raise ValueError(f"one probability a row needs two classes, but y has {len(listed)}")
            stack = as_floats(stack)
            found.naming(combine_proba, stack)
            stack = [both_classes(member.clip(max=1)) for member in stack]
        else:
            if classes is None:
                known = united_classes([*([] if seen is None else [seen]), *map(distinct_labels, stack)])
            assert known is not None
            refuse_padded_twins(known.tolist())
            stack, soft = [one_hot(_columns(member, known), len(known)) for member in stack], False
    elif classes is None and found.columns is not None:
        known = _named_classes(found.columns, known)
    width = stack[0].shape[1]
    if known is None or (
        classes is None and len(known) < width and set(range(width)) >= set(known.tolist()) >= {0}
    ):
        known = np.arange(width)
    if len(known) != width:
        raise ValueError(
            f"the outputs have {width} columns for {len(known)} classes; name each column in `classes`"
        )
    return Stored(found, as_floats(stack), known, None if y is None else _columns(y, known), soft)


def _named_classes(columns: list[Any], seen: np.ndarray | None) -> np.ndarray | None:
    """The columns' names as labels, if every label of y is among them, if only as text."""
    if seen is None:
        return as_labels(columns)
    by_text = {str(label): label for label in seen.tolist()}
    if not by_text.keys() <= {*map(str, columns)}:
        return seen
    # A class that y lacks has only its column's name to go by.
    kind = str if seen.dtype.kind in "OU" else seen.dtype.type
    return as_labels([by_text[str(name)] if str(name) in by_text else kind(name) for name in columns])


def _columns(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes)
    return order[positions(labels, classes[order])]
