"""An ensemble with a given rule and weights: how it gets its fitted members, and keeps track of them."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from .._arrays.choices import check_rule
from .._compile.operations import Temper
from .._members.boosters import TrainedBooster, is_booster
from .._members.calling import Member, blame
from .._members.columns import Columns, agreed_columns
from .._members.entries import Entries, check_kind, instance, is_drop, same_settings
from .._members.fitting import fit_members, member_arguments, ready_to_fit, untrained
from .._members.labels import as_labels, distinct_labels, plain_labels, positions
from .._members.libraries import is_from
from .._members.preprocessing import (
    PREPROCESSOR,
    checked_preprocessor,
    fit_preprocessor,
    learns_or_is_fixed,
    preprocessed_arguments,
    seeded_preprocessor,
)
from .._members.targets import Classes, clean_sample_weight, clean_targets, per_output
from .._members.trained import all_classes, check_known_classes, check_probabilities, check_trained
from .._members.wrappers import fresh_copy, parts, thawed
from .._predict.ownership import is_held_elsewhere
from .base import BaseVoting
from .conversion import from_sklearn
from .description import SelfDescribing
from .fitted import Fitted, has_frozen
from .views import Views


def learns_in_pieces(ensemble: Ensemble) -> bool:
    """Whether `partial_fit` is available."""
    with suppress(ValueError, ImportError):
        pending = untrained(ensemble._entries().estimators)
        if not learns_or_is_fixed(checked_preprocessor(vars(ensemble)[PREPROCESSOR])):
            raise AttributeError(
                "the preprocessor has no partial_fit; fit it first, and pass it in FrozenEstimator"
            )
        for name, estimator in pending.items():
            if not hasattr(estimator, "partial_fit"):
                raise AttributeError(f"member {name!r} has no partial_fit")
        return bool(pending)
    return False


class Ensemble(SelfDescribing, BaseVoting):
    """The implementation of `VotingClassifier` and `VotingRegressor`."""

    _routed_methods = ("fit", "partial_fit")
    combination_rule: str
    weights: Any
    classes_: Any
    _fitted: Fitted
    _fitted_seed: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a copy of each member on all the rows. Frozen members are used as they are.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list with n_samples rows
            Passed as it is to the preprocessor or, without one, to the members.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to every member; in a pipeline, to its last step.
        **fit_params
            ``name__argument`` goes to the member of that name, or to the preprocessor. Other arguments need
            metadata routing.

        Returns
        -------
        self
        """
        with self._all_or_nothing() as twin:
            entries = twin._checked_entries()
            y, classes, sample_weight = twin._training_data(entries, X, y, sample_weight)
            twin._start(entries, "fit", X, y, classes, {**fit_params, "sample_weight": sample_weight})
        return self

    def _checked_entries(self, entries: Entries | None = None) -> Entries:
        """Everything that can be refused before any time is spent on fitting."""
        self._check_settings()
        entries = entries or self._entries(to_fit=True)
        checked_preprocessor(self.preprocessor)
        estimators, weights = entries.estimators, entries.weights(self.weights)
        for name, estimator in estimators.items():
            if isinstance(estimator, FrozenEstimator):
                check_trained(name, estimator)
            # Others, such as a search, may have probabilities only once they are fitted.
            elif (
                self._kind == "classifier" and is_from(estimator, "sklearn") and len([*parts(estimator)]) == 1
            ):
                check_probabilities([Member(name, estimator, weights[name])], self._rule())
        return entries

    def _start(
        self,
        entries: Entries,
        method: str,
        X: Any,
        y: np.ndarray,
        classes: Classes,
        params: dict[str, Any],
        /,
        **for_all: Any,
    ) -> None:
        if classes is not None:
            frozen = {
                name: each for name, each in entries.estimators.items() if isinstance(each, FrozenEstimator)
            }
            self.classes_ = all_classes(classes, frozen)
        preprocessor = seeded_preprocessor(
            checked_preprocessor(self.preprocessor), self.random_state, classes
        )
        self._run(
            entries, entries.estimators, preprocessor, method, X, y, params, classes, for_all, is_new=True
        )

    def _run(
        self,
        entries: Entries,
        estimators: dict[str, Any],
        preprocessor: Any,
        method: str,
        X: Any,
        y: Any,
        params: dict[str, Any],
        classes: Classes = None,
        for_all: dict[str, Any] | None = None,
        *,
        is_new: bool = False,
    ) -> None:
        arguments = member_arguments(
            partial(self._router, entries), estimators, list(entries.specs), params, method, preprocessor
        )
        preprocessor, X = fit_preprocessor(preprocessor, X, y, arguments.get(PREPROCESSOR, {}), method)
        arguments = preprocessed_arguments(preprocessor, arguments)
        if is_new:
            estimators = ready_to_fit(estimators, X, self.random_state, classifies=classes is not None)
        arguments = {name: {**(for_all or {}), **own} for name, own in arguments.items()}
        options: dict[str, Any] = {"method": method, "n_jobs": self.n_jobs, "verbose": self.verbose}
        self._install(
            entries, fit_members(estimators, X, y, arguments, classes=classes, **options), preprocessor
        )

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any, params: dict[str, Any]) -> Self:
        with self._all_or_nothing() as twin:
            if self.__sklearn_is_fitted__():
                twin._continue(X, y, classes, sample_weight, params)
                return self
            entries = twin._checked_entries()
            y, seen, sample_weight = twin._training_data(entries, X, y, sample_weight)
            params = {**params, "sample_weight": sample_weight}
            if seen is None:
                twin._start(entries, "partial_fit", X, y, None, params)
                return self
            declared = _declared_classes(classes, y)
            _check_labels(y, declared)
            if isinstance(declared, np.ndarray):
                y, classes = plain_labels(y, declared), plain_labels(declared, declared)
            twin._start(entries, "partial_fit", X, y, declared, params, classes=classes)
        return self

    def _continue(self, X: Any, y: Any, classes: Any, sample_weight: Any, params: dict[str, Any]) -> None:
        self._check_settings()
        entries = self._entries()
        members = self._members(entries)
        preprocessor = self._preprocessor()
        readers = (
            [preprocessor.estimator]
            if preprocessor
            else untrained({each.name: each.estimator for each in members}).values()
        )
        X = Columns.of(self).conformed(X, readers)
        y, seen = clean_targets(X, y, regression=self._kind == "regressor")
        if seen is not None:
            _check_labels(y, self.classes_)
            if classes is not None and y.ndim == 1:
                _check_labels(
                    as_labels(classes), self.classes_, "classes is not the same as on the first call"
                )
        params = {**params, "sample_weight": clean_sample_weight(sample_weight, len(y))}
        estimators = {member.name: member.estimator for member in members}
        self._run(entries, estimators, preprocessor and preprocessor.estimator, "partial_fit", X, y, params)
        self._fitted.share(name for name, each in estimators.items() if isinstance(each, FrozenEstimator))

    @classmethod
    def from_fitted(
        cls, members: Any, combination_rule: str = "average", *, X: Any = None, **params: Any
    ) -> Self:
        """A ready ensemble of trained models, with no data and no fitting.

        The models are frozen, not copied: `clone`, `fit` and a grid search never refit them.

        Parameters
        ----------
        members : list of trained models or of (label, model) pairs, or a dict of them
            A model may be a raw ``lightgbm.Booster``, ``lightgbm.CVBooster`` or ``xgboost.Booster``.
        combination_rule : str, default="average"
        X : DataFrame or Series, default=None
            Some rows as they were at training. Only their columns' types are kept, to read records by.
        **params
            The other parameters of the constructor. A `preprocessor` must be fitted, and is frozen too.
        """
        members = list(members.items()) if isinstance(members, Mapping) else members
        ensemble = cls(members, combination_rule, **params)
        entries = ensemble._entries(to_fit=True)
        if (preprocessor := checked_preprocessor(ensemble.preprocessor)) is not None:
            check_trained(PREPROCESSOR, preprocessor)
            ensemble.preprocessor = preprocessor = FrozenEstimator(thawed(preprocessor))
        for name, model in entries.specs.items():
            if not is_drop(model):
                if is_booster(thawed(model)):
                    with blame(name):
                        model = TrainedBooster.around(thawed(model), cls._kind)
                if not isinstance(model, FrozenEstimator):
                    entries.specs[name] = FrozenEstimator(model)
                check_trained(name, model)
        setattr(ensemble, f"{cls._kind}s", list(entries.specs.items()))
        estimators = ensemble._checked_entries(entries).estimators
        if cls._kind == "classifier":
            ensemble.classes_ = all_classes(None, estimators)
        readers = estimators if preprocessor is None else {PREPROCESSOR: preprocessor}
        agreed_columns(cls.__name__, readers).as_in(X, readers.values()).record(ensemble)
        ensemble._install(entries, estimators, preprocessor)
        return ensemble

    @classmethod
    def from_sklearn(cls, ensemble: Any) -> Self:
        """A copy of one of scikit-learn's voting estimators. If that is fitted, so is this, with no refit.

        It may be at the end of a ``Pipeline``, whose other steps then become the `preprocessor`.
        """
        return from_sklearn(cls, ensemble)

    def _adopting(self, estimators: Mapping[str, Any], fitted_like: Any) -> Self:
        """Takes members that nothing else holds, and that were fitted on the data of another ensemble."""
        Columns.of(fitted_like).record(self)
        self._n_outputs = fitted_like._n_outputs
        if self._kind == "classifier":
            self.classes_ = fitted_like.classes_
        self._install(self._entries(), estimators, None)
        return self

    def pruned(self) -> Self:
        """A fitted copy without the members that are dropped or have weight zero. It predicts the same."""
        voters, specs, lean = self._voters(), self._entries().specs, self._twin()
        setattr(lean, f"{self._kind}s", [(member.name, specs[member.name]) for member in voters])
        lean.weights = None if self.weights is None else [member.weight for member in voters]
        lean._install(
            lean._entries(),
            {member.name: member.estimator for member in voters},
            self._fitted.preprocessor and self._fitted.preprocessor[1],
        )
        lean._fitted.share(member.name for member in voters if isinstance(member.estimator, FrozenEstimator))
        return deepcopy(lean)

    # Keeping the fitted members in step with the parameters

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members, without those that were dropped at `fit`. Taking one makes it shared."""
        return self._handed_out().listed

    @estimators_.setter
    def estimators_(self, members: list[Any]) -> None:
        self._fitted.views = self._handed_out()._replace(listed=members)

    @property
    def named_estimators_(self) -> Bunch:
        """The same by name, with ``"drop"`` for the dropped ones."""
        return self._handed_out().named

    @named_estimators_.setter
    def named_estimators_(self, members: Bunch) -> None:
        self._fitted.views = self._handed_out()._replace(named=members)

    def _handed_out(self) -> Views:
        if (home := self._home()) is None:
            raise NotFittedError(f"this {type(self).__name__} has no fitted members yet; call `fit` first")
        return home.hand_out()

    def _home(self) -> Fitted | None:
        return self.__dict__.get("_fitted")

    def _settings_as_data(self) -> Any:
        home, weights = self._fitted, self.weights
        if home.views is None and (weights is None or type(weights) is list):
            return self.__dict__
        # The digest does not look inside other containers, such as a Series.
        if hasattr(weights, "__len__") and not isinstance(weights, list | tuple | dict | np.ndarray):
            weights = repr(list(weights.items() if hasattr(weights, "items") else weights)).encode()
        return self.__dict__, home.views, len(home.taken), weights

    def _rule(self) -> str:
        return self.combination_rule

    def _temper(self) -> Temper:
        return Temper(float(getattr(self, "smoothing", 0)), float(getattr(self, "temperature", 1)))

    def _check_settings(self) -> None:
        for name, least, words in (("smoothing", 0, "at least 0"), ("temperature", 1e-100, "above 0")):
            value = getattr(self, name, 1)
            if isinstance(value, bool) or not (isinstance(value, Real) and least <= float(value) <= 1e100):
                raise ValueError(f"{name} must be a finite number {words}, not {value!r}")
        check_rule(self.combination_rule, regression=self._kind == "regressor")
        super()._check_settings()

    def _install(self, entries: Entries, estimators: Mapping[str, Any], preprocessor: Any) -> None:
        """Record these members as fitted from the present parameters."""
        pair = None if preprocessor is None else (vars(self)[PREPROCESSOR], preprocessor)
        self._fitted, self._fitted_seed = Fitted.of(entries.specs, estimators, pair), self.random_state
        if self._kind == "classifier":
            weights = entries.weights(self.weights)
            members = [Member(name, each, weights.get(name, 0)) for name, each in estimators.items()]
            check_probabilities(members, self._rule())

    def _before_changing(self, name: str, estimator: Any) -> None:
        if (home := self._home()) is not None and name in home.pairs and home.pairs[name][0] is estimator:
            home.pairs[name] = (fresh_copy(estimator), home.pairs[name][1])
            home.predictors = {}
        if home is not None and home.preprocessor is not None and home.preprocessor[0] is estimator:
            home.preprocessor = (fresh_copy(estimator), home.preprocessor[1])
            home.predictors = {}

    def _checked_newcomer(self, name: str, estimator: Any) -> Any:
        if not is_drop(estimator):
            check_trained(name, estimator)
            check_kind(name, estimator, self._kind)
            if self._fitted.preprocessor is None:
                agreed_columns("", {"the ensemble": self, name: estimator})
            if self._kind == "classifier":
                check_known_classes(Member(name, estimator), self.classes_)
        return estimator

    def _find_holders(self) -> None:
        home = self._fitted
        if names := home.may_be_held:
            home.may_be_held = set()

            def is_held() -> bool:
                fitted = (home.everything[name][1] for name in names)
                return is_held_elsewhere(fitted, self._frozen_entries(names), self)

            # The holder may be garbage that has yet to be collected.
            if is_held() and (not gc.collect() or is_held()):
                home.share(names)

    def _frozen_entries(self, names: set[str]) -> Iterator[object]:
        """The list of members and its pairs, where a fitted member can be reached through them."""
        listed = vars(self)[f"{self._kind}s"]
        for entry in listed if names - {PREPROCESSOR} and isinstance(listed, list | tuple) else ():
            if has_frozen(entry):
                yield from (listed, entry)

    def _preprocessor(self) -> Member | None:
        home = self._fitted
        spec, fitted = home.preprocessor or (None, None)
        if not same_settings(checked_preprocessor(vars(self)[PREPROCESSOR]), spec):
            raise NotFittedError("the preprocessor was changed after fit, which needs a refit: call `fit`")
        return None if fitted is None else Member(PREPROCESSOR, fitted, shared=home.is_shared(PREPROCESSOR))

    def _members(self, entries: Entries | None = None) -> list[Member]:
        home = self._fitted
        home.take_in_edits(self._checked_newcomer)
        entries, members = entries or self._entries(), []
        for name, weight in entries.weights(self.weights).items():
            spec = entries.specs[name]
            if not self._is_current(name, spec):
                if not isinstance(spec, FrozenEstimator):
                    raise NotFittedError(
                        f"member {name!r} was added or changed after fit, which needs a refit: call `fit`"
                    )
                home.put(name, spec, self._checked_newcomer(name, spec))
            if not is_drop(estimator := home.pairs[name][1]):
                members.append(Member(name, estimator, weight, home.is_shared(name)))
        if untrained(entries.specs) and not same_settings(self.random_state, self._fitted_seed):
            raise NotFittedError("random_state was changed after fit, which needs a refit: call `fit` again")
        if self._kind == "classifier":
            check_probabilities(members, self._rule())
        return members

    def _is_current(self, name: str, spec: Any) -> bool:
        if name not in self._fitted.pairs:
            return False
        before = self._fitted.pairs[name][0]
        return spec is before or same_settings(instance(spec, self._kind), instance(before, self._kind))


def _declared_classes(classes: Any, y: np.ndarray) -> np.ndarray | list[np.ndarray]:
    if classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit")
    if y.ndim == 1:
        return distinct_labels(as_labels(classes))
    if np.ndim(classes[0]):
        return [distinct_labels(as_labels(each)) for each in classes]
    # A flat list numbers the labels of a multilabel target.
    return [np.array([0, 1], y.dtype) for _ in y.T]


def _check_labels(y: np.ndarray, classes: Any, fault: str = "y has a class that was not declared") -> None:
    columns, outputs = y.reshape(len(y), -1).T, per_output(classes)
    if len(columns) != len(outputs):
        raise ValueError(f"y has {len(columns)} outputs where {len(outputs)} are expected")
    try:
        for column, known in zip(columns, outputs):
            positions(column, known)
    except ValueError as error:
        raise ValueError(f"{fault}: {error}") from None
