"""What each member says about some rows, kept so that any rule and weights can be tried on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from time import perf_counter
from typing import Any

import numpy as np

from .._arrays.choices import CLASSIFICATION_RULES, REGRESSION_RULES
from .._arrays.functions import combine_proba, combine_values
from .._members.labels import positions
from .._members.outputs import Member, one_hot
from .._members.parts import KNOWN_LIBRARIES, is_from, library, parts
from .._members.rows import row_count
from .._members.trained import NEED_PROBABILITIES
from .._predict.predictor import Predictor
from .scoring import Metric, as_targets, default_scoring

# On fewer rows, one run does not repay making a member's native form.
_NATIVE_FROM = 10_000
# The known libraries' classifiers predict their most probable class, except for these.
_OWN_DECISIONS = (
    "BaseLibSVM",
    "BaseThresholdClassifier",
    "DummyClassifier",
    "OneVsRestClassifier",
    "RadiusNeighborsClassifier",
    "StackingClassifier",
    "VotingClassifier",
)

# Probabilities or values; and the predicted columns, unless they are the first largest.
Combined = tuple[np.ndarray, np.ndarray | None]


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
    exact_votes: bool,
    native: bool,
    batch_size: int | None,
    n_jobs: int | None,
) -> Answer:
    """Runs a member, and runs its `predict` as well only where that may not be its most probable class.

    Without `exact_votes`, a class from an unknown library is assumed to predict its most probable class.
    """
    rows = row_count(X)

    def run(rule: str) -> tuple[np.ndarray, float]:
        predictor = Predictor(
            [replace(member, weight=1.0)],
            classes=classes,
            rule=rule,
            native=native and (rows or 0) >= _NATIVE_FROM,
            # The whole answer is kept anyway, and a chosen size would cost a trial run.
            batch_size=batch_size or rows,
            n_jobs=n_jobs,
        )
        predictor.plan()  # Imports the member, which is no part of its time.
        start = perf_counter()
        return predictor.transform(X), perf_counter() - start

    if classes is not None and not hasattr(member.estimator, "predict_proba"):
        votes, seconds = run("majority")
        return Answer(one_hot(votes[:, 0], len(classes)), _small(votes, classes), seconds)
    output, seconds = run("average")
    if classes is None:
        return Answer(output[:, 0] if output.shape[1] == 1 else output, None, seconds)
    own = any(_decides_for_itself(part, exact_votes) for part in parts(member.estimator))
    votes = run("majority")[0] if own else output.argmax(axis=1)
    return Answer(output, _small(votes, classes), seconds, has_probabilities=True)


def _small(votes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return votes.ravel().astype(np.min_scalar_type(len(classes)))


def _decides_for_itself(part: Any, unknown: bool) -> bool:
    if any(is_from(part, package, name) for package in ("sklearn", "fastvote") for name in _OWN_DECISIONS):
        return True
    return unknown and library(part) not in KNOWN_LIBRARIES and hasattr(part, "predict")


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
            return REGRESSION_RULES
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

    def combined(self, rule: str, weights: np.ndarray) -> Combined:
        """What an ensemble with this rule and these weights would give."""
        return self._decided(self._combine(self.inputs(rule), rule, weights), weights)

    def without_each(self, rule: str, weights: np.ndarray) -> Iterator[Combined]:
        """`combined`, with each member left out in turn. There must be two, and no weight of zero."""
        everyone = np.arange(len(weights))
        # An average of averages is the average, so a group of members shares one pass over all the others.
        n_groups = isqrt(len(weights)) if rule == "average" else 1
        for group in np.array_split(everyone, n_groups):
            inputs, shares = [self.inputs(rule)[member] for member in group], weights[group]
            if n_groups > 1:
                outside = np.where(np.isin(everyone, group), 0, weights)
                inputs.append(combine_values(self.outputs, weights=outside, n_jobs=self.n_jobs))
                shares = np.append(shares, outside.sum())
            for place, member in enumerate(group):
                output = self._combine(inputs, rule, shares * (np.arange(len(shares)) != place))
                yield self._decided(output, weights * (everyone != member))

    def _combine(self, inputs: list[np.ndarray], rule: str, weights: np.ndarray) -> np.ndarray:
        combine = combine_values if self.classes is None else combine_proba
        return combine(inputs, rule, weights=weights, n_jobs=self.n_jobs)

    def _decided(self, output: np.ndarray, weights: np.ndarray) -> Combined:
        if self.classes is None or self.tie_break == "first":
            return output, None
        tied = output == output.max(axis=1, keepdims=True)
        return output, np.where(tied, self._combine(self.outputs, "average", weights), -1).argmax(axis=1)
