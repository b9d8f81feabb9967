"""Compares single members, equal votes and selected weights on out-of-fold answers, and chooses one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._compile.operations import UNTEMPERED, Temper
from .answers import MemberAnswers
from .blend import fit_blend, fit_temper
from .intervals import Pairing, as_columns
from .scoring import Combined, Metric
from .selection import SelectionPath, first_best, search

# Weights that are whole numbers count as repeated rows, up to this many times the rows.
_MOST_REPEATS = 10


class Candidate(NamedTuple):
    name: str
    kind: str
    rule: str
    weights: np.ndarray
    temper: Temper = UNTEMPERED


class HeldOut(NamedTuple):
    """The held-out rows of all the splits, end to end."""

    sizes: list[int]
    # Each one's position in X, and its group if there are groups.
    rows: np.ndarray
    groups: np.ndarray | None

    def units(self) -> np.ndarray | None:
        """Numbers that are equal for rows which are not independent; None if all are."""
        distinct, units = np.unique(self.rows if self.groups is None else self.groups, return_inverse=True)
        return None if len(distinct) == len(units) else units

    def worth(self, weights: np.ndarray | None) -> float:
        """How many independent rows of equal weight they are worth."""
        distinct = len(np.unique(self.rows)) / len(self.rows)
        if weights is None:
            return distinct * len(self.rows)
        if (weights == weights.round()).all() and weights.sum() <= _MOST_REPEATS * len(weights):
            return distinct * weights.sum()
        shares = weights / weights.sum()
        return distinct / (shares @ shares)


@dataclass(frozen=True)
class Comparison:
    candidates: list[Candidate]
    scores: dict[str, np.ndarray]
    best: int
    path: SelectionPath
    # What the winner gives for the held-out rows.
    output: np.ndarray


def compare(
    answers: MemberAnswers,
    metric: Metric,
    listed: Sequence[str],
    held_out: HeldOut,
    n_rounds: int,
    *,
    tempers: bool,
) -> Comparison:
    """`listed` are the rules that compete. Without any, the average does, and the others are only scored."""
    rules, competing = listed or answers.usable_rules, listed or ["average"]
    pairing, worth = Pairing(metric, held_out.units()), held_out.worth(metric.sample_weight)
    # A majority is the average of one-hot votes, so it has a search of its own. The other rules are
    # no running sum, and borrow the weights that suit the average.
    searched = {rule: "majority" if rule == "majority" else "average" for rule in rules}
    paths = {
        base: search(answers.inputs(base), metric, n_rounds, answers.names, pairing)
        for base in set(searched.values())
    }
    weights = {base: path.weights for base, path in paths.items()}
    jointly = metric.name == "neg_log_loss" and "average" in paths
    if jointly:
        weights["average"], joint_temper = fit_blend(answers.outputs, metric, worth)

    def tempered(candidate: Candidate) -> Candidate:
        if jointly and (candidate.kind, candidate.rule) == ("selected", "average"):
            return candidate._replace(temper=joint_temper)
        if not tempers:
            return candidate
        return candidate._replace(
            temper=fit_temper(answers.combined(candidate.rule, candidate.weights)[0], metric, worth)
        )

    def combined(candidate: Candidate) -> Combined:
        return answers.combined(candidate.rule, candidate.weights, candidate.temper)

    count, alone = len(answers.names), next((rule for rule in competing if rule != "majority"), "majority")
    candidates = [
        *(Candidate(name, "member", alone, only) for name, only in zip(answers.names, np.eye(count))),
        *(
            tempered(Candidate(f"{rule}, selected", "selected", rule, weights[searched[rule]]))
            for rule in rules
        ),
        *(Candidate(f"{rule}, equal", "equal", rule, np.full(count, 1 / count)) for rule in rules),
    ]
    entrants = [each for each in candidates if each.kind == "selected" and each.rule in competing]
    # The joint fit has weighed the members alone and the equal average, and guarded against their luck.
    others = [each for each in candidates if each.kind != "selected" and each.rule in competing]
    if jointly and "average" in competing:
        others = [each for each in others if each.kind == "equal" and each.rule != "average"]
    elif tempers:
        best = first_best(np.array([metric.score_or_nan(*combined(each)) for each in others[:count]]))
        others = [others[best], *others[count:]]
    entrants = (
        [*entrants, *map(tempered, others)] if tempers else [*others[:count], *entrants, *others[count:]]
    )
    # Of equals, the one with the fewest members to refit and run.
    entrants.sort(key=lambda each: np.count_nonzero(each.weights))
    winner = entrants[first_best(np.array([metric.score_or_nan(*combined(each)) for each in entrants]))]
    if not any(each is winner for each in candidates):
        candidates.append(winner := winner._replace(name=f"{winner.name}, tempered"))
    best = next(at for at, each in enumerate(candidates) if each is winner)
    winners = combined(winner)
    scores = _table(map(combined, candidates), winners, best, metric, pairing, held_out.sizes)
    return Comparison(candidates, scores, best, paths[searched[winner.rule]], winners[0])


def _table(
    outputs: Any, winners: Combined, best: int, metric: Metric, pairing: Pairing, sizes: list[int]
) -> dict[str, Any]:
    folds = _by_split(metric, sizes)
    top, pooled, differences, by_fold = pairing.scored(winners), [], [], []
    for output in outputs:
        own = pairing.scored(output)
        pooled.append(own.score)
        differences.append(pairing.difference(own, top))
        by_fold.append(_split_scores(folds, output, own.score))
    defined = np.ma.masked_invalid(by_fold)
    verdicts = ["chosen" if at == best else each.verdict() for at, each in enumerate(differences)]
    return {
        "pooled_score": np.array(pooled),
        "rank_test_score": ranks(np.array(pooled), best),
        **as_columns(differences),
        "verdict": np.array(verdicts, object),
        "mean_test_score": defined.mean(axis=1).filled(np.nan),
        "std_test_score": defined.std(axis=1).filled(np.nan),
        **{f"split{number}_test_score": row for number, row in enumerate(np.transpose(by_fold))},
    }


def ranks(scores: np.ndarray, best: int) -> np.ndarray:
    order = np.nan_to_num(scores, nan=-np.inf)
    # The winner comes first even where a candidate that does not compete has scored higher.
    order[best] = np.inf
    return rankdata(-order, method="min")


def scores_of(combined: Combined, metric: Metric, sizes: list[int]) -> np.ndarray:
    """The pooled score, and then each split's."""
    pooled = metric.score_or_nan(*combined)
    return np.array([pooled, *_split_scores(_by_split(metric, sizes), combined, pooled)])


def _by_split(metric: Metric, sizes: list[int]) -> list[tuple[slice, Metric]]:
    return [(rows := slice(*ends), metric.on(rows)) for ends in pairwise(np.cumsum([0, *sizes]))]


def _split_scores(splits: list[tuple[slice, Metric]], combined: Combined, pooled: float) -> list[float]:
    return [np.nan if np.isnan(pooled) else _fold_score(each, combined, rows) for rows, each in splits]


def _fold_score(metric: Metric, combined: Combined, rows: slice) -> float:
    output, labels = combined
    try:
        return metric.score(output[rows], None if labels is None else labels[rows])
    except ValueError as error:
        # The scorer took all the rows together, so the cause is the fold: most often a class that it lacks.
        warnings.warn(f"a split has no score of its own, so it is given NaN: {error}", stacklevel=1)
        return np.nan
