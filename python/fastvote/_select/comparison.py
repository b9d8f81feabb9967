"""Compares single members, equal votes and selected weights on out-of-fold answers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .answers import Combined, MemberAnswers
from .scoring import Metric
from .selection import SelectionPath, first_best, search


class Candidate(NamedTuple):
    name: str
    kind: str
    rule: str
    weights: np.ndarray


@dataclass(frozen=True)
class Comparison:
    candidates: list[Candidate]
    scores: dict[str, np.ndarray]
    best: int
    path: SelectionPath


def compare(
    answers: MemberAnswers, metric: Metric, rules: Sequence[str], fold_sizes: Sequence[int], n_rounds: int
) -> Comparison:
    """The folds' rows lie end to end in `answers` and `metric`."""
    # A majority is the average of one-hot votes, so it has a search of its own. The other rules are
    # no running sum, and borrow the weights that suit the average.
    searched = {rule: "majority" if rule == "majority" else "average" for rule in rules}
    paths = {
        base: search(answers.inputs(base), metric, n_rounds, answers.names) for base in set(searched.values())
    }
    count = len(answers.names)
    alone = next((rule for rule in rules if rule != "majority"), "majority")
    candidates = [
        *(Candidate(name, "member", alone, only) for name, only in zip(answers.names, np.eye(count))),
        *(Candidate(f"{rule}, selected", "selected", rule, paths[searched[rule]].weights) for rule in rules),
        *(Candidate(f"{rule}, equal", "equal", rule, np.full(count, 1 / count)) for rule in rules),
    ]
    slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *fold_sizes]))]
    folds = [(rows, metric.on(rows)) for rows in slices]
    pooled, by_fold = np.empty(len(candidates)), np.empty((len(folds), len(candidates)))
    for index, candidate in enumerate(candidates):
        combined = answers.combined(candidate.rule, candidate.weights)
        pooled[index] = metric.score(*combined)
        by_fold[:, index] = [_fold_score(own, combined, rows) for rows, own in folds]
    # Of equals, the one with the fewest members to refit and run.
    order = np.argsort([np.count_nonzero(candidate.weights) for candidate in candidates], kind="stable")
    best = int(order[first_best(pooled[order])])
    defined = np.ma.masked_invalid(by_fold)
    as_good = np.where(pooled >= pooled[best], np.inf, np.nan_to_num(pooled, nan=-np.inf))
    scores: dict[str, Any] = {
        "pooled_score": pooled,
        "rank_test_score": rankdata(-as_good, method="min"),
        "mean_test_score": defined.mean(axis=0).filled(np.nan),
        "std_test_score": defined.std(axis=0).filled(np.nan),
        **{f"split{number}_test_score": row for number, row in enumerate(by_fold)},
    }
    return Comparison(candidates, scores, best, paths[searched[candidates[best].rule]])


def _fold_score(metric: Metric, combined: Combined, rows: slice) -> float:
    output, labels = combined
    try:
        return metric.score(output[rows], None if labels is None else labels[rows])
    except ValueError as error:
        # The scorer took all the rows together, so the cause is the fold: most often a class that it lacks.
        warnings.warn(f"a split has no score of its own, so it is given NaN: {error}", stacklevel=1)
        return np.nan
