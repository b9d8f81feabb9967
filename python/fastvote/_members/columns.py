"""The columns of X: which ones an ensemble expects, and how much each matters to it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._arrays.frames import names_of
from .calling import Member
from .libraries import is_from, library
from .records import Records
from .registry import exact_class, known
from .rows import pick_columns
from .schema import Schema
from .wrappers import opened, unwrapped

_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_schema")


@cache
def _bare_class(title: str) -> type:
    """scikit-learn's checks read the tags, which for an ensemble means building all its members."""
    return type(title, (BaseEstimator,), {})


class Columns(NamedTuple):
    """The columns that an ensemble of the class `title` expects, as far as they are known."""

    title: str
    count: int | None = None  # type: ignore[assignment]
    names: np.ndarray | None = None
    # Their types, if it has seen rows.
    schema: Schema | None = None

    @classmethod
    def of(cls, ensemble: Any) -> Columns:
        return cls(type(ensemble).__name__, *map(vars(ensemble).get, _ATTRIBUTES))

    @classmethod
    def seen_in(cls, title: str, X: Any) -> Columns:
        bare = _bare_class(title)()
        # scikit-learn would look up row 0 in a dict of inputs. Series and images have no one number of
        # columns.
        validate_data(
            bare, None if isinstance(X, Mapping) or getattr(X, "ndim", 2) > 2 else X, skip_check_array=True
        )
        # Lists of tokens are not rows of a table.
        ragged = (
            isinstance(X, (list, tuple)) and hasattr(bare, "n_features_in_") and len(set(map(len, X))) > 1
        )
        columns = cls(title) if ragged else cls.of(bare)
        schema = Schema.of(X) if columns.names is not None or getattr(X, "ndim", 2) == 1 else None
        return columns._replace(schema=schema)

    def as_in(self, X: Any, estimators: Iterable[Any]) -> Columns:
        """With the types of some rows that these members were trained on, if any."""
        if X is None:
            return self
        seen = Columns.seen_in(self.title, self.conformed(X, estimators))
        if seen.schema is None:
            raise TypeError(f"X must be a frame or a series with text for names, not this {type(X).__name__}")
        # X has the true names, where LightGBM has respelt them.
        return (
            seen
            if self.count is not None and seen.count == self.count and self.names is not None
            else self._replace(schema=seen.schema)
        )

    def record(self, ensemble: Any) -> None:
        for attribute, value in zip(_ATTRIBUTES, self[1:]):
            vars(ensemble).pop(attribute, None)
            if value is not None:
                setattr(ensemble, attribute, value)

    def conformed(self, X: Any, estimators: Iterable[Any]) -> Any:
        """X as these members are to get it.

        Other columns are refused, unless each is sure to read them rightly.
        """
        try:
            self.check(X)
        except ValueError:
            if self.names is None or not hasattr(X, "columns"):
                raise
            others = [each for each in estimators if not picks_by_name(each)]
            if not others:
                return X
            # Known code refuses more columns than it had. Other code is safest with exactly those.
            more = set(names_of(X)) > set(self.names.tolist())
            if not more or any(known(first_reader(each)) for each in others):
                raise
            return pick_columns(X, self.names.tolist())
        return X

    def check(self, X: Any) -> None:
        """Refuse other columns, with scikit-learn's errors."""
        if self.count is None or (
            self.names is None and type(X) is np.ndarray and X.shape[1:] == (self.count,)
        ):
            return
        if getattr(X, "ndim", 2) > 2 or type(X) is Records:
            return
        if self.names is not None and hasattr(X, "columns"):
            given, expected = names_of(X), self.names.tolist()
            if given == expected or _as_lightgbm_spells(given) == expected:
                return
        if getattr(X, "ndim", 2) == 1:
            raise ValueError(
                f"Expected rows of {self.count} features, got a 1D array instead. Reshape your data "
                "with X.reshape(1, -1) if it is one row, or X.reshape(-1, 1) if it is one feature."
            )
        bare = _bare_class(self.title)()
        self.record(bare)
        validate_data(bare, X, skip_check_array=True, reset=False)


def _as_lightgbm_spells(names: Sequence[Any]) -> list[str]:
    return [str(name).replace(" ", "_") for name in names]


def trained_names(estimator: Any) -> tuple[str, ...]:
    """The columns that a member was trained on; empty if they had no names."""
    reader = _reader(estimator)
    return tuple(library(reader).feature_names(reader))


def picks_by_name(estimator: Any) -> bool:
    """Whether it begins with a ColumnTransformer, which finds its columns by name and checks them itself."""
    return all(
        exact_class(each) == ("sklearn", "ColumnTransformer") and hasattr(each, "feature_names_in_")
        for each in first_readers(estimator)
    )


def first_readers(estimator: Any) -> list[Any]:
    """`first_reader`; or for one of our ensembles, that of each of its members."""
    first = first_reader(estimator)
    if not is_from(first, "fastvote", "BaseVoting"):
        return [first]
    return [reader for member in first._readers() for reader in first_readers(member.estimator)]


def first_reader(estimator: Any) -> Any:
    steps, model = unwrapped(estimator)
    return first_reader(steps[0]) if steps else model


def own_columns(estimator: Any, expected: Columns | None) -> tuple[str, ...] | None:
    """The columns to pick from X for a trained member, where they are not those that its ensemble expects."""
    if (
        expected is None
        or (expected.count is not None and expected.names is None)
        or picks_by_name(estimator)
    ):
        return None
    names = trained_names(estimator)
    same = expected.names is not None and _as_lightgbm_spells(names) == _as_lightgbm_spells(
        expected.names.tolist()
    )
    return names if names and not same else None


class ColumnPicker(NamedTuple):
    """A step that takes one member's columns from a frame."""

    names: tuple[str, ...]

    def transform(self, X: Any) -> Any:
        if not hasattr(X, "columns"):
            raise ValueError(
                f"the members were trained on different columns, so X must be a frame, "
                f"not a {type(X).__name__}"
            )
        given = names_of(X)
        found = dict(zip(_as_lightgbm_spells(given), given)) | {name: name for name in given}
        if missing := [name for name in self.names if name not in found]:
            raise ValueError(f"X lacks the columns {missing}, which it was trained on")
        return pick_columns(X, [found[name] for name in self.names])


class AsArray(NamedTuple):
    """A step that does what bagging and AdaBoost do to X before a part sees it. None is all columns."""

    columns: np.ndarray | None
    takes_nan: bool

    def transform(self, X: Any) -> Any:
        array = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=not self.takes_nan)
        return array if self.columns is None else array[:, self.columns]


def agreed_columns(title: str, estimators: Mapping[str, Any]) -> Columns:
    """The columns that trained members expect. Where their names differ there are none: each gets its own."""
    models = {name: _reader(estimator) for name, estimator in estimators.items()}
    counts = {name: count for name, each in models.items() if (count := getattr(each, "n_features_in_", 0))}
    names = {name: found for name, each in models.items() if (found := trained_names(each))}
    spelt = {name: tuple(_as_lightgbm_spells(found)) for name, found in names.items()}
    if len(set(counts.values())) > 1 or len(set(spelt.values())) > 1:
        # One with steps but no names may pick its columns by position.
        if unnamed := [name for name in counts if name not in names and not unwrapped(models[name])[0]]:
            other = next(
                (name for name in counts if counts[name] != counts[unnamed[0]]), next(iter(names), "")
            )
            raise ValueError(
                f"members {other!r} and {unnamed[0]!r} were trained on different columns, and those of "
                f"{unnamed[0]!r} have no names to find them by"
            )
        return Columns(title)
    if names:
        # Where some have spaces, those are the true names.
        true_names = min(names.values())
        return Columns(title, len(true_names), np.array(true_names, dtype=object))
    return Columns(title, int(max(counts.values())) if counts else None)


def _reader(estimator: Any) -> Any:
    """The outermost estimator that does more with X than pass it on."""
    inside = opened(estimator)
    return estimator if inside is None or inside.steps else _reader(inside.inner)


def count_outputs(regressor: Any) -> int:
    """How many targets a trained regressor predicts. No attribute tells, so it is tried on a row."""
    model = unwrapped(regressor)[1]
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return int(np.size(model.predict(np.zeros((1, model.n_features_in_)))))
    return 1


def mean_importances(members: Sequence[Member], preprocessor: Member | None) -> np.ndarray:
    """The weighted mean of the members' importances, each scaled to sum to 1."""
    if preprocessor is not None and not _keeps_columns(preprocessor.estimator):
        raise AttributeError(
            "the members' feature_importances_ are over the preprocessor's columns, not those of X"
        )
    shares = [_importances(member.name, member.estimator) for member in members]
    names = {tuple(_as_lightgbm_spells(trained_names(member.estimator))) for member in members} - {()}
    if len({each.shape for each in shares}) > 1 or len(names) > 1:
        raise AttributeError("the members' feature_importances_ are over different columns")
    shares = [each / (each.sum() or 1) for each in shares]
    return np.average(shares, axis=0, weights=[member.weight for member in members])


def _importances(name: str, estimator: Any) -> np.ndarray:
    steps, model = unwrapped(estimator)
    if not all(map(_keeps_columns, steps)):
        raise AttributeError(f"member {name!r} has no feature_importances_ over the columns of X")
    if (importances := getattr(model, "feature_importances_", None)) is None:
        raise AttributeError(f"member {name!r} has no feature_importances_")
    return np.asarray(importances, dtype=np.float64)


def _keeps_columns(step: Any) -> bool:
    if not hasattr(step, "get_feature_names_out") or not hasattr(step, "n_features_in_"):
        return False
    given = list(getattr(step, "feature_names_in_", [f"x{i}" for i in range(step.n_features_in_)]))
    return list(step.get_feature_names_out(given)) == given
