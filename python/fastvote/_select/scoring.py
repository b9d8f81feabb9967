"""Scores of members' outputs: in Rust for the common metrics, through scikit-learn for any other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from .. import _fastvote_core as core
from .._arrays.choices import unknown
from .._arrays.functions import combine_proba
from .._arrays.stacks import Stack
from .._members.targets import clean_sample_weight

# The sum of the outputs chosen so far, and their number.
Chosen = tuple[np.ndarray, int] | None
# Probabilities or values; and the positions of the labels, for a classifier whose score reads them.
Combined = tuple[np.ndarray, np.ndarray | None]

_CLASS_LOSSES = {"neg_log_loss": "log", "neg_brier_score": "brier"}
_VALUE_LOSSES = {"neg_mean_squared_error": "squared", "neg_mean_absolute_error": "absolute"}
RANKINGS = ("roc_auc", "roc_auc_ovr", "roc_auc_ovr_weighted")
_OF_PROBABILITIES = (*_CLASS_LOSSES, *RANKINGS)


def unscorable(names: Sequence[str], error: ValueError) -> ValueError:
    listed = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
    return ValueError(
        f"the scorer refuses the predictions of every member ({listed}). Of {names[0]!r} it says: {error}"
    )


def default_scoring(*, regression: bool, probabilities: bool) -> str:
    if regression:
        return "neg_mean_squared_error"
    return "neg_log_loss" if probabilities else "accuracy"


def check_scoring(scoring: Any) -> None:
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise unknown("scoring", scoring, get_scorer_names())
    elif not callable(scoring):
        raise ValueError(f"scoring must be the name of one scorer, or a scorer, not {scoring!r}")
    else:
        # scikit-learn's own test for a metric that was passed in place of its scorer.
        module = getattr(scoring, "__module__", None) or ""
        if module.startswith("sklearn.metrics.") and module != "sklearn.metrics._scorer":
            raise ValueError(f"{scoring!r} is a metric; make it a scorer with sklearn.metrics.make_scorer")


def as_row_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if (weights := clean_sample_weight(sample_weight, rows)) is None:
        return None
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, but is in row {weights.argmin()}")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one row must have a non-zero weight")
    return np.require(weights, requirements=["A", "C"])


def as_targets(y: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A regression's y, in the shape of one member's predictions."""
    targets = np.require(y, np.float64, ["A", "C", "E"])
    if (*targets.shape, 1)[:2] != (*shape, 1)[:2] or targets.ndim > 2:
        raise ValueError(f"y has shape {targets.shape}, but each member's output has shape {shape}")
    if not (finite := np.isfinite(targets)).all():
        raise ValueError(f"y has NaN or infinity in row {np.argwhere(~finite)[0, 0]}")
    return targets.reshape(shape)


@dataclass(frozen=True)
class Metric:
    """A scorer with its rows. Higher is better, as in scikit-learn; NaN is undefined.

    `truth` is each row's position in `classes`, or the targets where `classes` is None.
    """

    scoring: Any
    truth: np.ndarray
    classes: np.ndarray | None
    sample_weight: np.ndarray | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_scoring(self.scoring)
        if self.classes is None and self.name in ("accuracy", *_OF_PROBABILITIES):
            raise ValueError(f"scoring={self.name!r} is for classes, but the members predict values")
        if self.classes is not None and self.name == "roc_auc" and len(self.classes) > 2:
            raise ValueError(f"'roc_auc' needs two classes, not {len(self.classes)}; use 'roc_auc_ovr'")

    @property
    def name(self) -> str:
        return self.scoring if isinstance(self.scoring, str) else "score"

    @property
    def reads_labels(self) -> bool:
        return self.classes is not None and self.name not in _OF_PROBABILITIES

    @property
    def reads_probabilities(self) -> bool:
        # A scorer shows only in its repr, by its method's name, that it does.
        return self.classes is not None and "predict_proba" in repr(self._scorer)

    @property
    def is_a_mean(self) -> bool:
        """Whether it is known to be the mean of a score for each row."""
        return self.name == "accuracy" or self._loss is not None

    def on(self, rows: slice | np.ndarray) -> Metric:
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return replace(self, truth=self.truth[rows], sample_weight=weights)

    def score(self, output: np.ndarray, labels: np.ndarray | None = None) -> float:
        """The score of one output. `labels` are its predictions, if not its first largest columns."""
        if labels is not None and self._total_weight > 0:
            if self.name == "accuracy":
                return float(np.average(labels == self.truth, weights=self.sample_weight))
            if self.name not in _OF_PROBABILITIES:
                return float(self._through_python(output, None, labels))
        return float(self.scores(self.prepare([output]))[0])

    def score_or_nan(self, output: np.ndarray, labels: np.ndarray | None = None) -> float:
        """NaN where the scorer refuses the output, as a logarithmic error does a negative one."""
        try:
            return self.score(output, labels)
        except ValueError:
            return np.nan

    def row_scores(self, output: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """For a score that `is_a_mean`."""
        if self._loss is None:
            return ((output.argmax(axis=1) if labels is None else labels) == self.truth).astype(np.float64)
        losses = core.row_losses(
            self.prepare([output]), self._flat_truth, self._loss, self._width, self.n_jobs
        )
        return np.divide(losses, -self._divisor, out=losses)

    def prepare(self, outputs: Stack) -> Stack:
        """The least of the outputs that `scores` needs. Sums of these stand for sums of outputs."""
        if self.name == "neg_log_loss":
            return core.against_rest(outputs, self._flat_truth, self.n_jobs)
        return outputs

    def reach(self, outputs: Stack) -> float:
        """A bound on every value. With it, accuracy skips the rows that one more member cannot change."""
        return float(max(output.max() for output in outputs)) if self.name == "accuracy" else np.inf

    def scores(self, prepared: Stack, chosen: Chosen = None, reach: float = np.inf) -> np.ndarray:
        """The score of each member, averaged with those already chosen."""
        if self._total_weight == 0:
            return np.full(len(prepared), np.nan)
        if self.name in RANKINGS:
            return self._areas(prepared, chosen)
        data = prepared, chosen, self._flat_truth, self.sample_weight
        if self.name == "accuracy":
            return 1 - np.array(core.total_mistakes(*data, reach, self.n_jobs)) / self._total_weight
        if self._loss is None:
            return self._each_through_python(prepared, chosen)
        totals = np.array(core.total_losses(*data, self._loss, self._width, self.n_jobs))
        return -totals / self._total_weight / self._divisor

    @property
    def _loss(self) -> str | None:
        return (_VALUE_LOSSES if self.classes is None else _CLASS_LOSSES).get(self.name)

    @property
    def _width(self) -> int:
        return self.truth[0].size if self.classes is None else len(self.classes)

    @property
    def _divisor(self) -> int:
        # scikit-learn averages over targets, and halves the Brier score of two classes.
        return self._width if self.classes is None or (self._loss, self._width) == ("brier", 2) else 1

    @cached_property
    def _flat_truth(self) -> np.ndarray:
        return np.ascontiguousarray(self.truth, np.float64).ravel()

    @cached_property
    def _total_weight(self) -> float:
        return len(self.truth) if self.sample_weight is None else float(self.sample_weight.sum())

    def _areas(self, outputs: Stack, chosen: Chosen) -> np.ndarray:
        """Each class against the rest. A class that these rows lack is left out of the mean."""
        sizes = np.bincount(self.truth, self.sample_weight).astype(np.float64)
        present = np.flatnonzero(sizes)
        if len(present) < 2:
            return np.full(len(outputs), np.nan)
        positives: Sequence[int] = [1] if outputs[0].shape[1] == 2 else present.tolist()
        areas = [
            np.array(
                core.ordered_pairs(outputs, chosen, self._flat_truth, self.sample_weight, k, self.n_jobs)
            )
            / (sizes[k] * (sizes.sum() - sizes[k]))
            for k in positives
        ]
        return np.average(areas, axis=0, weights=sizes[positives] if "weighted" in self.name else None)

    @cached_property
    def _scorer(self) -> Any:
        return get_scorer(self.scoring)

    @cached_property
    def _y(self) -> np.ndarray:
        return self.truth if self.classes is None else self.classes[self.truth]

    def _each_through_python(self, outputs: Stack, chosen: Chosen) -> np.ndarray:
        """A candidate that the scorer refuses gets NaN. If it refuses them all, the first error is raised."""
        scores, errors = np.full(len(outputs), np.nan), []
        for at, output in enumerate(outputs):
            try:
                scores[at] = self._through_python(output, chosen)
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(outputs):
            raise errors[0]
        return scores

    def _through_python(self, output: np.ndarray, chosen: Chosen, labels: np.ndarray | None = None) -> float:
        mean = np.array(output, np.float64) if chosen is None else (chosen[0] + output) / (chosen[1] + 1)
        model = _KnownValues(mean) if self.classes is None else _KnownClasses(mean, self.classes, labels)
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return self._scorer(model, np.empty((len(mean), 0)), self._y, **weights)


class _KnownValues(RegressorMixin, BaseEstimator):
    """What a scorer is given in place of a model, since the answers are already known."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.values


class _KnownClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, scores: np.ndarray, classes: np.ndarray, labels: np.ndarray | None) -> None:
        self.scores, self.classes, self.labels = scores, classes, labels

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        totals = self.scores.sum(axis=1, keepdims=True)
        # Dividing by a sum that is 1 but for rounding would break ties between rows.
        if (abs(totals - 1) <= 1e-12).all():
            return self.scores
        return combine_proba([self.scores])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes[self.scores.argmax(axis=1) if self.labels is None else self.labels]
