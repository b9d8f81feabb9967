"""One cross-validation pass: every member's answers for rows that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import delayed

from .._members.calling import Member
from .._members.columns import Columns
from .._members.early_stopping import Rows, Stop, explaining_failure_to_stop, needs_rows_to_stop, stop_of
from .._members.fitting import Arguments, fit_member, ready_to_fit, rows_of_arguments, run_jobs, untrained
from .._members.preprocessing import (
    PREPROCESSOR,
    fit_preprocessor,
    preprocessed_arguments,
    seeded_preprocessor,
    transformed,
)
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


class FoldResult(NamedTuple):
    """What came of one member in one split."""

    answer: Answer
    # Its fitted model, after that split's preprocessor; None unless those are kept.
    model: Any
    # None unless it stopped early on the held-out rows.
    stop: Stop | None


class _Preprocessed(NamedTuple):
    """One split's rows of X, after a preprocessor that was fitted on the first of them."""

    train: Any
    test: Any


@dataclass(frozen=True)
class CrossValidation:
    """All that the splits of one pass have in common."""

    y: np.ndarray
    classes: np.ndarray | None
    required_rules: Sequence[str]
    pairwise: bool
    keeps_models: bool
    random_state: Any
    columns: Columns | None
    native: bool
    batch_size: int | None
    n_jobs: int | None
    verbose: bool

    def run(
        self, estimators: dict[str, Any], preprocessor: Any, X: Any, arguments: Arguments, folds: list[Fold]
    ) -> dict[str, list[FoldResult]]:
        if preprocessor is None:
            return self._run(estimators, X, arguments, folds)
        results: dict[str, list[FoldResult]] = {name: [] for name in estimators}
        # Only one split's preprocessed rows are in memory at a time.
        for train, test in folds:
            own = rows_of_arguments(arguments.get(PREPROCESSOR, {}), train, len(self.y))
            fresh = seeded_preprocessor(preprocessor, self.random_state, self.classes)
            fitted, output = fit_preprocessor(fresh, take_rows(X, train), self.y[train], own)
            rows = _Preprocessed(output, transformed(fitted, take_rows(X, test)))
            for name, (result,) in (
                replace(self, columns=None)
                ._run(estimators, rows, preprocessed_arguments(fitted, arguments), [(train, test)])
                .items()
            ):
                model = (
                    Pipeline([(PREPROCESSOR, fitted), ("model", result.model)]) if self.keeps_models else None
                )
                results[name].append(result._replace(model=model))
        return results

    def _run(
        self, estimators: dict[str, Any], X: Any, arguments: Arguments, folds: list[Fold]
    ) -> dict[str, list[FoldResult]]:
        jobs = [
            delayed(self._one)(name, estimator, X, arguments.get(name, {}), *fold)
            for name, estimator in estimators.items()
            for fold in folds
        ]
        done = iter(run_jobs(jobs, self.n_jobs, self.verbose))
        return {name: [next(done) for _ in folds] for name in estimators}

    def _one(
        self,
        name: str,
        estimator: Any,
        X: Any,
        arguments: dict[str, Any],
        train: np.ndarray,
        test: np.ndarray,
    ) -> FoldResult:
        """Fits a copy of one member on a split's training rows, and asks it about the others."""
        y, classes, stop = self.y, self.classes, None

        def rows_of_X(rows: np.ndarray) -> Any:
            if isinstance(X, _Preprocessed):
                return X.train if rows is train else X.test
            # A precomputed kernel has a column for each training row.
            return take_rows(take_rows(X, rows).T, train).T if self.pairwise else take_rows(X, rows)

        try:
            if untrained({name: estimator}):
                seen, rows, held = (
                    None if classes is None else _among(classes, y[train]),
                    rows_of_X(train),
                    None,
                )
                estimator = ready_to_fit(
                    {name: estimator}, rows, self.random_state, classifies=classes is not None
                )[name]
                if needs_rows_to_stop(estimator, arguments):
                    held = Rows(rows_of_X(test), y[test], rows_of_arguments(arguments, test, len(y)))
                own = rows_of_arguments(arguments, train, len(y))
                with explaining_failure_to_stop(name, estimator, arguments):
                    estimator = fit_member(name, estimator, rows, y[train], own, seen, stop_on=held)
                stop = held and stop_of(estimator)
            member = Member(name, estimator)
            for rule in self.required_rules if classes is not None else ():
                check_probabilities([member], rule)
            options: dict[str, Any] = {
                "native": self.native,
                "batch_size": self.batch_size,
                "columns": self.columns,
            }
            answer = ask(
                member, rows_of_X(test), classes, n_jobs=None if self.n_jobs is None else 1, **options
            )
            if classes is None and (width := answer.output[0].size) != y[0].size:
                raise ValueError(
                    f"member {name!r} predicts {width} values a row, such as several quantiles, where y has "
                    f"{y[0].size}, so it cannot be scored. Fit one ensemble for each, or use VotingRegressor"
                )
            return FoldResult(answer, estimator if self.keeps_models else None, stop)
        except Exception as error:
            error.add_note(
                f"This was in the split that fits on {len(train)} rows and holds out {len(test)}, "
                f"the first of them row {test[0]} of X. Row numbers above count within the split."
            )
            raise


def _among(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    found = set((labels if labels.dtype.kind == "O" else np.unique(labels)).tolist())
    return classes[[label in found for label in classes.tolist()]]


def joined(results: Sequence[FoldResult]) -> Answer:
    """One member's answers in all the folds, end to end."""
    answers = [result.answer for result in results]
    votes = [answer.votes for answer in answers if answer.votes is not None]
    return replace(
        answers[0],
        output=np.concatenate([answer.output for answer in answers]),
        votes=np.concatenate(votes) if votes else None,
        has_probabilities=all(answer.has_probabilities for answer in answers),
    )


def in_row_order(output: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Outputs for the held-out `rows`, by row of X: the mean where there are several, and NaN where none."""
    counts, ordered = np.bincount(rows, minlength=n_rows), np.zeros((n_rows, *output.shape[1:]))
    if counts.max() == 1:
        ordered[rows] = output
    else:
        np.add.at(ordered, rows, output)
        np.divide(ordered.T, counts.clip(1), out=ordered.T)
    ordered[counts == 0] = np.nan
    return ordered
