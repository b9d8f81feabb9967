"""What trained members state about the columns that they read. Nothing is inferred from the values of X."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .booster_categories import booster_columns, booster_key, booster_of
from .columns import Columns, first_reader, first_readers, picks_by_name, trained_names
from .libraries import LIBRARIES, is_from, library
from .registry import known, listed, parts_run_by
from .schema import ADVICE, Column, Schema, of_values
from .wrappers import branches, opened, positions_of

# A step's or a model's input: for each feature, the column of X that it still is, or None.
Names = Sequence[str | None]
_NUMERIC_STEPS = ("scalers", "normalizer", "polynomial", "projections")


def reads_dicts(estimator: Any) -> bool:
    return any(
        is_from(first_reader(estimator), "sklearn", name) for name in ("DictVectorizer", "FeatureHasher")
    )


def reads_texts(estimator: Any) -> bool:
    return is_from(first_reader(estimator), "sklearn", "_VectorizerMixin")


class Statements:
    """The schema of some members' input: what `fit` recorded, and what they state beyond that."""

    def __init__(self, estimators: Sequence[Any], columns: Columns) -> None:
        self._needs: set[str] = set()
        # Each part that was read, with its attributes at the time.
        self._seen: list[tuple[object, list[object]]] = []
        self._boosters: list[tuple[object, object]] = []
        self._stated: dict[str, Column] = {}
        self._keeping_none: set[str] = set()
        # For a column of text whose gaps an encoder knows only beside other values: one of those.
        self.fillers: dict[str, str] = {}
        # Why records cannot be read, if so.
        self.fault: str | None = None
        recorded, readers = columns.schema, [each for each in estimators if not reads_dicts(each)]
        self._recorded = {column.name: column for column in recorded.columns} if recorded else {}
        # A series of anything but text may hold the dicts themselves.
        is_text = (
            recorded
            and recorded.is_series
            and recorded.columns[0].name
            and recorded.columns[0].kind == "text"
        )
        self.schema = recorded if is_text and readers else None
        names = (
            [name for each in readers for name in trained_names(each)]
            if columns.names is None
            else columns.names.tolist()
        )
        if not names or not readers:
            return
        self._names = dict.fromkeys(names)
        for reader in readers:
            self._walk(reader, self._as_in_X(trained_names(reader)) or names)
            if known(reader) is None:
                self._needs.add("unknown")
        if all(map(picks_by_name, readers)):
            with suppress(AttributeError):
                used = {name for each in readers for first in first_readers(each) for name in _used(first)}
                names = [name for name in names if name in used] or names
        merged = [self._merged(name) for name in dict.fromkeys(names)]
        is_recorded = all(self._recorded.get(name, Column(name)).kind != "unknown" for name in names)
        held_in = recorded.library if recorded else None
        self.schema = Schema(merged, held_in, False, "" if is_recorded else ADVICE, frozenset(self._needs))
        gaps = {column.name: column.gap for column in merged}
        self.fillers = {
            name: text
            for name, text in self.fillers.items()
            if gaps.get(name) == "None" and "unknown" not in self._needs
        }

    def are_current(self) -> bool:
        """Whether no member has been fitted or set anew since."""
        for part, before in self._seen:
            if len(now := _attributes(part)) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return all(booster_key(booster) == key for booster, key in self._boosters)

    def _merged(self, name: str) -> Column:
        stated = self._stated.get(name, Column(name))
        column = self._recorded.get(name, stated)
        if column.kind == "unknown" and column.dtype is None and not column.categories:
            # Format 2 recorded only which columns were categories.
            column = stated._replace(is_category=stated.is_category or column.is_category, gap=column.gap)
        elif (
            stated.is_category
            and stated.categories
            and not any(each.is_category for each in self._recorded.values())
        ):
            # The rows that it was shown had been through a file.
            column = stated._replace(gap=column.gap)
        if "xgboost" in self._needs and column.is_category and "" not in column.categories:
            column = column._replace(blank_is_gap=True)
        if column.kind == stated.kind and not column.categories:
            column = column._replace(categories=stated.categories)
        return column._replace(gap=column.gap or ("None" if name in self._keeping_none else "NaN"))

    def _as_in_X(self, own: Sequence[str]) -> Names:
        spelt = {name.replace(" ", "_"): name for name in self._names}
        return [name if name in self._names else spelt.get(name) for name in own]

    def _state(self, names: Names, columns: Sequence[Column]) -> None:
        for name, column in zip(names, columns):
            if name is not None and _detail(column) > _detail(self._stated.get(name, Column(name))):
                self._stated[name] = column._replace(name=name)

    def _walk(self, part: Any, names: Names) -> Names:
        """Notes what a part states about its input. Gives a step's output, or nothing if that is unknown."""
        if isinstance(part, str | None):
            return names
        self._seen.append((part, _attributes(part)))
        # Another version of a library may keep something elsewhere. Then less is known.
        with suppress(AttributeError):
            if (inside := opened(part)) is not None:
                for each in (*inside.steps, inside.inner):
                    names = self._walk(each, names)
                return names
            if is_from(part, "sklearn", "ColumnTransformer") or is_from(part, "sklearn", "FeatureUnion"):
                return self._walk_branches(part, names)
            if (booster := booster_of(part)) is not None:
                self._walk_booster(part, booster, names)
            elif is_from(part, "fastvote", "BaseVoting"):
                self._walk_ensemble(part, names)
            elif any(names):
                return self._walk_sklearn(part, names)
        return []

    def _walk_branches(self, container: Any, names: Names) -> Names:
        made: list[str | None] = []
        for branch in branches(container) if names else ():
            places = positions_of(container, branch)
            own = self._walk(branch.step, names if places is None else [names[at] for at in places])
            if places is not None:
                span = container.output_indices_[branch.name]
                made += own if len(own) == span.stop - span.start else [None] * (span.stop - span.start)
        return made

    def _walk_ensemble(self, ensemble: Any, names: Names) -> None:
        own = dict(zip(trained_names(ensemble), names))
        if recorded := Columns.of(ensemble).schema:
            self._state([own.get(column.name) for column in recorded.columns], recorded.columns)
            self._keeping_none |= {column.name for column in recorded.columns if column.gap == "None"}
        for member in ensemble._readers():
            self._walk(
                member.estimator,
                self._as_in_X(trained_names(member.estimator)) if not own and not any(names) else names,
            )

    def _walk_booster(self, model: Any, booster: Any, names: Names) -> None:
        if is_hidden := not names:
            # After steps that are not understood, a column of the same name must still be a category.
            names = self._as_in_X(library(model).feature_names(model))
        self._boosters.append((booster, booster_key(booster)))
        try:
            columns = booster_columns(booster)
        except LookupError as why:
            self._needs.add(_package(booster))
            if not any(self._recorded.get(name or "", Column("")).categories for name in names):
                self.fault = f"{why}, so it cannot read records. Pass some training rows as X= to from_fitted"
            return
        if any(column.kind != "number" or column.is_category for column in columns) or self._recorded:
            self._needs.add(_package(booster))
        self._state(
            names, [Column("", is_category=each.is_category) for each in columns] if is_hidden else columns
        )

    def _walk_sklearn(self, part: Any, names: Names) -> Names:
        row, settings = listed(part), getattr(part, "__dict__", {})
        if row.step == "functions.import_function" and part.func is None:
            return names
        if row.step == "imputer.import_imputer":
            self._keeping_none |= {name for name in names if name and part.missing_values is None}
            held = {"f": Column("", "number", "float"), "O": Column("", dtype="object")}
            held |= dict.fromkeys("biu", Column("", "number"))
            self._state(names, [held.get(part._fit_dtype.kind, Column(""))] * len(names))
            return (
                names
                if part.n_features_in_ == len(part.get_feature_names_out()) and not part.add_indicator
                else []
            )
        if is_from(part, "sklearn", "_BaseEncoder"):
            self._walk_encoder(part, names)
        elif settings.get("is_categorical_") is not None:
            found = (
                own.step
                for own in branches(part._preprocessor)
                if is_from(own.step, "sklearn", "_BaseEncoder")
            )
            encoder, columns = next(found, None), zip(names, part.is_categorical_)
            self._walk_encoder(
                encoder,
                [name for name, is_named in columns if is_named],
                is_category=str(part.categorical_features) == "from_dtype",
            )
            self._state(
                names, [Column("", "unknown" if is_named else "number") for is_named in part.is_categorical_]
            )
        elif "calibrated_classifiers_" in settings:
            self._walk(part.calibrated_classifiers_[0].estimator, names)
        elif "named_estimators_" in settings or (row.model or "").startswith("composites"):
            for each in part.estimators_:
                self._walk(each, names)
        elif _reads_numbers(part):
            self._state(names, [Column("", "number")] * len(names))
        return []

    def _walk_encoder(self, encoder: Any, names: Names, *, is_category: bool = False) -> None:
        listed = encoder.categories_
        columns = [_encoded(own, is_category) for own in listed]
        self._state(names, columns)
        for name, own, column in zip(names, listed, columns):
            # An encoder lists None and then NaN last.
            gaps = own[len(column.categories) :].tolist()
            if name is not None and gaps == [None]:
                self._keeping_none.add(name)
            elif name is not None and gaps and gaps[0] is not None and column.kind == "text":
                self.fillers[name] = column.categories[0]


def _encoded(categories: np.ndarray, is_category: bool) -> Column:
    """The column that an encoder has found these in."""
    if categories.dtype.kind in "mM":
        # In nanoseconds, `tolist` would give integers.
        categories = categories.astype(f"{categories.dtype.kind}8[us]")
    column = of_values("", categories.tolist(), is_category=is_category)
    is_mixed = column.kind == "boolean" and len(column.categories) < len(categories)
    return column._replace(dtype="object") if is_mixed else column


def _attributes(part: Any) -> list[object]:
    found = [*getattr(part, "__dict__", {}).values()]
    if is_from(part, "fastvote", "BaseVoting"):
        found += [member.estimator for member in part._readers()]
    return found + [item for value in found if type(value) is list for item in value]


def _package(booster: object) -> str:
    return next(name for name in LIBRARIES if is_from(booster, name))


def _detail(column: Column) -> tuple[bool, ...]:
    """Of two members' statements, the one with more detail counts."""
    return (
        column.is_category,
        bool(column.categories),
        column.kind == "text",
        column.kind != "unknown",
        bool(column.dtype),
    )


def _reads_numbers(part: object) -> bool:
    row = listed(part)
    if (
        row.model is None
        or booster_of(part) is not None
        or getattr(part, "is_categorical_", None) is not None
    ):
        return (row.step or "").partition(".")[0] in _NUMERIC_STEPS
    return all(map(_reads_numbers, parts_run_by(part)[:1]))


def _used(transformer: Any) -> list[str]:
    places = [at for branch in branches(transformer) for at in positions_of(transformer, branch) or ()]
    return transformer.feature_names_in_[places].tolist()
