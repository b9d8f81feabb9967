"""What each member says about some rows, kept so that any rule and weights can be tried on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from time import perf_counter
from typing import Any

import numpy as np

from .._arrays.choices import CLASSIFICATION_RULES, REGRESSION_RULES
from .._arrays.functions import combine_proba, combine_values
from .._compile.operations import UNTEMPERED, Temper
from .._members.calling import Member
from .._members.columns import Columns
from .._members.labels import positions
from .._members.outputs import one_hot
from .._members.rows import row_count
from .._members.trained import NEED_PROBABILITIES
from .._predict.predictor import Predictor
from .._predict.settings import Settings
from .._predict.stored import vote_on
from .scoring import Combined, Metric, as_targets, default_scoring
from .stored import Stored

# On fewer rows, one run does not repay making a member's native form.
_NATIVE_FROM = 10_000


@dataclass(frozen=True)
class Answer:
    """One member's probabilities or values, its votes if it classifies, and the time that they took."""

    output: np.ndarray
    votes: np.ndarray | None
    seconds: float
    has_probabilities: bool = False


def ask(
    member: Member,
    X: Any,
    classes: np.ndarray | None,
    *,
    native: bool,
    batch_size: int | None,
    n_jobs: int | None,
    columns: Columns | None,
) -> Answer:
    """A member's answers as an ensemble would get them."""
    settings = Settings(
        None if classes is None else [classes],
        "average" if classes is None else "majority",
        native=native and (row_count(X) or 0) >= _NATIVE_FROM,
        batch_size=batch_size,
        n_jobs=n_jobs,
    )
    # It is used once, so nothing can go stale.
    predictor = Predictor([Member(member.name, member.estimator)], settings, columns, checks_columns=False)
    predictor.plan()  # Imports the member, which is no part of its time.
    start = perf_counter()
    if classes is None:
        output = predictor.transform(X)
        return Answer(output[:, 0] if output.shape[1] == 1 else output, None, perf_counter() - start)
    votes, output = predictor.labels_and_probabilities(X)
    soft = hasattr(member.estimator, "predict_proba")
    return Answer(output, votes.ravel().astype(np.uint32), perf_counter() - start, soft)


def stored_answers(stored: Stored, n_jobs: int | None) -> MemberAnswers:
    """Predictions that the user holds.

    A member's label is its most probable class, and its time is unknown.
    """
    classes, answers = stored.classes, []
    order = slice(None) if classes is None else np.argsort(classes)
    for given in stored.outputs:
        output = np.ascontiguousarray(given if classes is None else given[:, order], np.float64)
        if classes is not None:
            output, votes = vote_on([output], None, np.ones(1), Settings([classes], "average", n_jobs=n_jobs))
        answers.append(
            Answer(
                output, None if classes is None else votes.astype(np.uint32), np.nan, stored.has_probabilities
            )
        )
    return MemberAnswers(stored.names, answers, None if classes is None else classes[order], "first", n_jobs)


@dataclass(frozen=True)
class MemberAnswers:
    """All members' answers for the same rows."""

    names: tuple[str, ...]
    answers: Sequence[Answer]
    classes: np.ndarray | None
    tie_break: str
    n_jobs: int | None

    @cached_property
    def outputs(self) -> list[np.ndarray]:
        return [answer.output for answer in self.answers]

    @cached_property
    def votes(self) -> np.ndarray:
        return np.stack([answer.votes for answer in self.answers if answer.votes is not None])

    @cached_property
    def _ballots(self) -> list[np.ndarray]:
        return [one_hot(votes, self.outputs[0].shape[1]) for votes in self.votes]

    @property
    def usable_rules(self) -> tuple[str, ...]:
        if self.classes is None:
            positive = all(output.min() >= 0 for output in self.outputs)
            return tuple(rule for rule in REGRESSION_RULES if positive or rule != "geometric")
        return tuple(rule for rule in CLASSIFICATION_RULES if self._soft or rule not in NEED_PROBABILITIES)

    @property
    def _soft(self) -> bool:
        return all(answer.has_probabilities for answer in self.answers)

    def metric(self, scoring: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Metric:
        if scoring is None:
            scoring = default_scoring(regression=self.classes is None, probabilities=self._soft)
        truth = as_targets(y, self.outputs[0].shape) if self.classes is None else positions(y, self.classes)
        return Metric(scoring, truth, self.classes, sample_weight, self.n_jobs)

    def inputs(self, rule: str) -> list[np.ndarray]:
        """What the rule combines: under majority, each member's vote as a one-hot row."""
        return self._ballots if rule == "majority" else self.outputs

    def combined(self, rule: str, weights: np.ndarray, temper: Temper = UNTEMPERED) -> Combined:
        """What an ensemble with these settings would give."""
        output, labels = self._vote(rule, weights, temper)
        return output, None if self.classes is None else labels

    def spread(self, weights: np.ndarray) -> np.ndarray:
        return self._vote("average", weights)[1]

    def without_each(
        self, rule: str, weights: np.ndarray, temper: Temper, *, labels: bool
    ) -> Iterator[Combined]:
        """`combined`, with each member left out in turn. There must be two, and no weight of zero."""
        everyone = np.arange(len(weights))
        n_groups = isqrt(len(weights))
        if labels or rule != "average" or temper != UNTEMPERED or n_groups < 2:
            for member in everyone:
                # The weights are a product's exponents, so the others take up the share that is left.
                rest = weights * (everyone != member)
                yield self.combined(
                    rule, rest * (weights.sum() / rest.sum() if rule == "product" else 1), temper
                )
            return
        # But for rounding, which can only move a label, an average of averages is the average. So a group
        # of members shares one pass over all the others.
        combine = combine_values if self.classes is None else combine_proba
        for group in np.array_split(everyone, n_groups):
            outside = np.where(np.isin(everyone, group), 0, weights)
            others = combine_values(self.outputs, weights=outside, n_jobs=self.n_jobs)
            inputs, shares = (
                [*(self.outputs[member] for member in group), others],
                [*weights[group], outside.sum()],
            )
            for place in range(len(group)):
                yield (
                    combine(inputs, weights=shares * (np.arange(len(shares)) != place), n_jobs=self.n_jobs),
                    None,
                )

    def _vote(
        self, rule: str, weights: np.ndarray, temper: Temper = UNTEMPERED
    ) -> tuple[np.ndarray, np.ndarray]:
        classes = None if self.classes is None else [self.classes]
        votes = None if classes is None else list(self.votes)
        return vote_on(
            self.outputs,
            votes,
            weights,
            Settings(classes, rule, self.tie_break, n_jobs=self.n_jobs, temper=temper),
        )
