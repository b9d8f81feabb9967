"""One cross-validation pass: every member's answers for rows that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._members.calling import Member
from .._members.fitting import fit_member, ready_to_fit, rows_of_arguments, untrained
from .._members.preprocessing import fit_preprocessor, transformed
from .._members.rows import take_rows
from .._members.trained import check_probabilities
from .answers import Answer, ask

# The rows to fit on, and those held out.
Fold = tuple[np.ndarray, np.ndarray]


def as_folds(splits: Any, n_rows: int) -> list[Fold]:
    """Positions, whether the splitter gave those or masks."""
    rows = np.arange(n_rows)
    folds = [(rows[train], rows[test]) for train, test in splits]
    if not folds:
        raise ValueError("cv gave no splits; a generator of splits can be used only once")
    for number, (_, test) in enumerate(folds):
        if not len(test):
            raise ValueError(f"split {number} of cv holds out no rows")
    return folds


class Preprocessed(NamedTuple):
    """One split's rows of X, after a preprocessor that was fitted on the first of them."""

    train: Any
    test: Any


def preprocessed(
    preprocessor: Any, X: Any, y: np.ndarray, arguments: dict[str, Any], fold: Fold
) -> Preprocessed:
    train, test = fold
    own = rows_of_arguments(arguments, train, len(y))
    preprocessor, output = fit_preprocessor(preprocessor, take_rows(X, train), y[train], own)
    return Preprocessed(output, transformed(preprocessor, take_rows(X, test)))


def answer_fold(
    name: str,
    estimator: Any,
    X: Any,
    y: np.ndarray,
    arguments: dict[str, Any],
    fold: Fold,
    *,
    classes: np.ndarray | None,
    required_rules: Sequence[str],
    pairwise: bool,
    random_state: Any,
    **options: Any,
) -> Answer:
    """Fits a copy of one member on a fold's training rows, and asks it about the others."""
    train, test = fold

    def rows_of_X(rows: np.ndarray) -> Any:
        if isinstance(X, Preprocessed):
            return X.train if rows is train else X.test
        # A precomputed kernel has a column for each training row.
        return take_rows(take_rows(X, rows).T, train).T if pairwise else take_rows(X, rows)

    try:
        if untrained({name: estimator}):
            seen = None if classes is None else _among(classes, y[train])
            rows = rows_of_X(train)
            estimator = ready_to_fit({name: estimator}, rows, random_state, classifies=classes is not None)[
                name
            ]
            own = rows_of_arguments(arguments, train, len(y))
            estimator = fit_member(name, estimator, rows, y[train], own, seen)
        member = Member(name, estimator)
        for rule in required_rules if classes is not None else ():
            check_probabilities([member], rule)
        return ask(member, rows_of_X(test), classes, **options)
    except Exception as error:
        error.add_note(
            f"This was in the split that fits on {len(train)} rows and holds out {len(test)}, "
            f"the first of them row {test[0]} of X. Row numbers above count within the split."
        )
        raise


def _among(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    found = set((labels if labels.dtype.kind == "O" else np.unique(labels)).tolist())
    return classes[[label in found for label in classes.tolist()]]


def joined(answers: Sequence[Answer]) -> Answer:
    """One member's answers in all the folds, end to end."""
    votes = [answer.votes for answer in answers if answer.votes is not None]
    return replace(
        answers[0],
        output=np.concatenate([answer.output for answer in answers]),
        votes=np.concatenate(votes) if votes else None,
        has_probabilities=all(answer.has_probabilities for answer in answers),
    )
