"""One cross-validation pass: every member's answers for rows that it was not fitted on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
_Job = tuple[np.ndarray, np.ndarray, Any, dict[str, Any], bool]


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


class Split(NamedTuple):
    """One fold, with the members' input for it."""

    train: np.ndarray
    test: np.ndarray
    # All of X; or with a fitted `preprocessor`, its output for those two.
    X: Any
    arguments: Arguments
    preprocessor: Any = None

    def job(self, member: str) -> _Job:
        """Only what a worker reads to fit this member."""
        return self.train, self.test, self.X, self.arguments.get(member, {}), self.preprocessor is not None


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

    def splits(self, preprocessor: Any, X: Any, arguments: Arguments, folds: list[Fold]) -> Iterator[Split]:
        """Each fits its own copy of the preprocessor, when it is asked for."""
        for train, test in folds:
            if preprocessor is None:
                yield Split(train, test, X, arguments)
                continue
            own = rows_of_arguments(arguments.get(PREPROCESSOR, {}), train, len(self.y))
            fresh = seeded_preprocessor(preprocessor, self.random_state, self.classes)
            fitted, output = fit_preprocessor(fresh, take_rows(X, train), self.y[train], own)
            rows = output, transformed(fitted, take_rows(X, test))
            yield Split(train, test, rows, preprocessed_arguments(fitted, arguments), fitted)

    def run(
        self,
        estimators: dict[str, Any],
        splits: Iterable[Split],
        advance: Callable[[int], object],
        may_fail: Collection[str] = (),
    ) -> dict[str, list[FoldResult] | Exception]:
        """A list of splits runs all at once, and any other iterable one split at a time.

        For a member that `may_fail`, the first error stands in place of its results.
        """
        found: dict[str, list[Any]] = {name: [] for name in estimators}
        for group in [splits] if isinstance(splits, list) else ([split] for split in splits):
            pairs = [(name, split) for name in estimators for split in group]
            jobs = [
                delayed(self._attempt if name in may_fail else self._one)(
                    name, estimators[name], split.job(name)
                )
                for name, split in pairs
            ]
            for (name, split), result in zip(pairs, run_jobs(jobs, self.n_jobs, advance)):
                if self.keeps_models and split.preprocessor is not None and isinstance(result, FoldResult):
                    result = result._replace(
                        model=Pipeline([(PREPROCESSOR, split.preprocessor), ("model", result.model)])
                    )
                found[name].append(result)
        return {
            name: next((each for each in own if isinstance(each, Exception)), own)
            for name, own in found.items()
        }

    def _attempt(self, name: str, estimator: Any, job: _Job) -> FoldResult | Exception:
        try:
            return self._one(name, estimator, job)
        except Exception as error:
            return error

    def _one(self, name: str, estimator: Any, job: _Job) -> FoldResult:
        """Fits a copy of one member on a split's training rows, and asks it about the others."""
        (train, test, X, arguments, is_preprocessed), y, classes, stop = job, self.y, self.classes, None

        def rows_of_X(rows: np.ndarray) -> Any:
            if is_preprocessed:
                return X[0] if rows is train else X[1]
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
                "columns": None if is_preprocessed else self.columns,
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
