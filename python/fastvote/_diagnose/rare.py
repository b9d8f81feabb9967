"""Measures for labels that are nearly all of one class, where accuracy tells no member from a constant."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from .._select.answers import MemberAnswers

_NEARLY_ALL = 0.9


class RareRows(NamedTuple):
    # The position of the common class, and its share of the rows.
    common: int
    share: float
    is_rare: np.ndarray

    def ranking(self, probabilities: np.ndarray) -> tuple[float, float]:
        """How well they put the rare rows first: the area under the ROC curve, and the average precision."""
        # A sum of the small ones keeps the digits that 1 less the large one would lose.
        chance = np.delete(probabilities, self.common, axis=1).sum(axis=1)
        return roc_auc_score(self.is_rare, chance), average_precision_score(self.is_rare, chance)


def rare_rows(answers: MemberAnswers, truth: np.ndarray) -> RareRows | None:
    if answers.classes is None:
        return None
    counts = np.bincount(truth)
    common, share = int(counts.argmax()), float(counts.max() / len(truth))
    return RareRows(common, share, truth != common) if _NEARLY_ALL <= share < 1 else None


def ranking_columns(rankings: list[tuple[float, float]]) -> dict[str, np.ndarray]:
    return dict(zip(("roc_auc", "average_precision"), np.transpose(rankings)))
