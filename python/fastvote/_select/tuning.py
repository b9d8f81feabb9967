"""Each member's own grid of settings, tried one after another on the same splits."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid

from .._members.calling import blame
from .._members.entries import Entries
from .._members.fitting import PREPROCESSOR, progress, untrained
from .._members.wrappers import fresh_copy
from .answers import MemberAnswers
from .comparison import scores_of
from .folds import CrossValidation, FoldResult, Split, joined
from .scoring import default_scoring

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]


class Setting(NamedTuple):
    member: str
    # As in the grid, with the member's name in front.
    params: dict[str, Any]
    estimator: Any

    @property
    def title(self) -> str:
        return (
            ", ".join(f"{key}={value!r}" for key, value in self.params.items()) or f"{self.member} as given"
        )


class Trial(NamedTuple):
    setting: Setting
    # The pooled score, and then each split's. NaN if it could not be fitted or scored.
    scores: np.ndarray
    has_failed: bool = False


def settings_of(grid: Grid | None, entries: Entries) -> dict[str, list[Setting]]:
    """Those of each member not dropped. A member outside the grid has one, without parameters."""
    grids = [] if grid is None else ParameterGrid(grid).param_grid
    for key in (key for own in grids for key in own):
        name, _, parameter = str(key).partition("__")
        if name not in entries.specs:
            hint = (
                ". The preprocessor is fitted once a split, and is not tuned" if name == PREPROCESSOR else ""
            )
            raise ValueError(
                f"the key {key!r} of param_grid names no member; the members are {list(entries.specs)}{hint}"
            )
        if not parameter:
            raise ValueError(f"the key {key!r} of param_grid names no parameter; write {name}__parameter")
        if name in entries.estimators and not untrained({name: entries.estimators[name]}):
            raise ValueError(f"member {name!r} is already trained, so param_grid cannot set {key!r}")
    found = {}
    for name, estimator in entries.estimators.items():
        own = [{key: each[key] for key in each if key.partition("__")[0] == name} for each in grids]
        # Several of the grids may have the same setting of this member.
        listed = {_identity(params): params for params in ParameterGrid(own or {})}
        found[name] = [Setting(name, each, _with_params(name, estimator, each)) for each in listed.values()]
    return found


def _identity(params: dict[str, Any]) -> Hashable:
    """1 and 1.0 are different settings, and other objects need not compare."""
    return tuple((key, repr(own) if np.isscalar(own) else id(own)) for key, own in params.items())


def _is_tuned(settings: list[Setting]) -> bool:
    return any(each.params for each in settings)


def scoring_for(settings: dict[str, list[Setting]], *, regression: bool) -> str | None:
    """The default, which a grid needs before any setting is fitted. None without a grid."""
    if not any(map(_is_tuned, settings.values())):
        return None
    are_soft = (any(hasattr(each.estimator, "predict_proba") for each in own) for own in settings.values())
    return default_scoring(regression=regression, probabilities=all(are_soft))


def _with_params(name: str, estimator: Any, params: dict[str, Any]) -> Any:
    if not params:
        return estimator
    with blame(name):
        copy = fresh_copy(estimator)
        copy.set_params(**{key.partition("__")[2]: fresh_copy(value) for key, value in params.items()})
    return copy


@dataclass(frozen=True)
class Judge:
    """Scores answers for the held-out rows, whose labels are `y`, in splits of these `sizes`."""

    scoring: Any
    y: np.ndarray
    classes: np.ndarray | None
    sample_weight: np.ndarray | None
    sizes: list[int]
    n_jobs: int | None

    def scores(self, results: list[FoldResult]) -> np.ndarray:
        """The pooled score, and then each split's."""
        answer = joined(results)
        alone = MemberAnswers(("",), [answer], self.classes, "first", self.n_jobs)
        return scores_of(
            (answer.output, answer.votes), alone.metric(self.scoring, self.y, self.sample_weight), self.sizes
        )


class Tuning:
    """Keeps each member's best setting so far, and the outputs of no other."""

    def __init__(self, settings: dict[str, list[Setting]]) -> None:
        self._settings = settings
        self.trials: list[Trial] = []
        self.best: dict[str, tuple[Setting, list[FoldResult]]] = {}
        self._scores: dict[str, float] = {}
        self._errors: dict[str, Exception] = {}

    def rounds(self) -> list[dict[str, Setting]]:
        """The first setting of every member, then the second of those that have one, and so on."""
        count = max(map(len, self._settings.values()))
        return [
            {name: own[at] for name, own in self._settings.items() if at < len(own)} for at in range(count)
        ]

    def note(self, setting: Setting, results: list[FoldResult] | Exception, judge: Judge) -> None:
        name = setting.member
        if isinstance(results, Exception):
            self.trials.append(Trial(setting, np.array(np.nan), has_failed=True))
            first = self._errors.setdefault(name, results)
            if name not in self.best and setting is self._settings[name][-1]:
                first.add_note(
                    f"All {len(self._settings[name])} settings of member {name!r} failed; this is the first."
                )
                raise first
            warnings.warn(
                f"the setting {setting.title} failed, and is passed over: {results!r}",
                FitFailedWarning,
                stacklevel=5,
            )
            return
        if not _is_tuned(self._settings[name]):
            self.best[name] = setting, results
            return
        self.trials.append(Trial(setting, scores := judge.scores(results)))
        pooled = np.nan_to_num(scores[0], nan=-np.inf)
        if name not in self.best or pooled > self._scores[name]:
            self.best[name], self._scores[name] = (setting, results), pooled

    def chosen(self) -> dict[str, tuple[Setting, list[FoldResult]]]:
        """In the members' order."""
        return {name: self.best[name] for name in self._settings}

    def rows(self, splits: int, winner: float) -> list[dict[str, Any]]:
        """A row of `cv_results_` for each setting. Intervals would need their outputs."""
        rows = []
        for setting, scores, has_failed in sorted(
            self.trials, key=lambda each: list(self._settings).index(each.setting.member)
        ):
            pooled, *by_split = np.broadcast_to(scores, splits + 1).tolist()
            defined = [each for each in by_split if not np.isnan(each)] or [np.nan]
            is_best = self.best[setting.member][0] is setting
            rows.append(
                {
                    "name": setting.title,
                    "member": setting.member,
                    "params": setting.params,
                    "pooled_score": pooled,
                    "difference": pooled - winner,
                    "verdict": "failed" if has_failed else "best setting" if is_best else "passed over",
                    "mean_test_score": np.mean(defined),
                    "std_test_score": np.std(defined),
                    **{f"split{at}_test_score": own for at, own in enumerate(by_split)},
                }
            )
        return rows


def tuned(
    settings: dict[str, list[Setting]],
    validation: CrossValidation,
    splits: Iterator[Split],
    judge: Judge,
    are_preprocessed: bool,
    verbose: bool,
) -> Tuning:
    """Runs every setting in every split."""
    tuning = Tuning(settings)
    rounds, may_fail = tuning.rounds(), [name for name, own in settings.items() if _is_tuned(own)]
    # Without a grid, only one split's preprocessed rows are in memory at a time.
    ready = splits if are_preprocessed and len(rounds) == 1 else list(splits)
    with progress(len(judge.sizes) * sum(map(len, rounds)), verbose) as advance:
        for own in rounds:
            found = validation.run(
                {name: each.estimator for name, each in own.items()}, ready, advance, may_fail
            )
            for name in own:
                tuning.note(own[name], found.pop(name), judge)
    return tuning
