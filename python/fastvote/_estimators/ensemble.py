"""An ensemble with a given rule and weights: how it gets its fitted members, and keeps track of them."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn import ensemble as sklearn_ensembles
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from .._arrays.choices import check_rule
from .._members.columns import adopt_columns, check_columns
from .._members.entries import check_kind, entry_weights, instance, is_drop, same_settings
from .._members.fitting import fit_members, member_arguments, ready_to_fit, untrained
from .._members.labels import EncodedLabels, are_codes, as_labels, distinct_labels, plain_labels, positions
from .._members.outputs import Member, own_classes
from .._members.parts import fresh_copy, is_from, parts
from .._members.targets import Classes, clean_sample_weight, clean_targets, per_output
from .._members.trained import all_classes, check_known_classes, check_probabilities, check_trained
from .base import BaseVoting
from .description import SelfDescribing


def learns_in_pieces(ensemble: "Ensemble") -> bool:
    """Whether `partial_fit` is available."""
    with suppress(ValueError, ImportError):
        pending = untrained(ensemble._estimators())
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
    estimators_: list[Any]
    named_estimators_: Bunch
    # For each of `estimators_`, by name: the entry that it was fitted from, and the fitted member.
    _fitted: dict[str, tuple[Any, Any]]
    _fitted_seed: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a copy of each member on all the rows. Frozen members are used as they are.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list with n_samples rows
            Passed to the members as it is.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to every member; in a pipeline, to its last step.
        **fit_params
            ``name__argument`` goes to the member of that name. Other arguments need metadata routing.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            estimators = self._checked_estimators()
            y, classes, sample_weight = self._training_data(X, y, sample_weight)
            self._start(estimators, "fit", X, y, classes, {**fit_params, "sample_weight": sample_weight})
        return self

    def _checked_estimators(self) -> dict[str, Any]:
        """Everything that can be refused before any time is spent on fitting."""
        self._check_settings()
        estimators = self._estimators()
        weights = entry_weights(self.weights, self._entries())
        for name, estimator in estimators.items():
            if isinstance(estimator, FrozenEstimator):
                check_trained(name, estimator)
            # Others, such as a search, may have probabilities only once they are fitted.
            elif (
                self._kind == "classifier" and is_from(estimator, "sklearn") and len([*parts(estimator)]) == 1
            ):
                check_probabilities([Member(name, estimator, weights[name])], self._rule())
        return estimators

    def _start(
        self,
        estimators: dict[str, Any],
        method: str,
        X: Any,
        y: np.ndarray,
        classes: Classes,
        params: dict[str, Any],
        /,
        **for_all: Any,
    ) -> None:
        if classes is not None:
            frozen = {name: each for name, each in estimators.items() if isinstance(each, FrozenEstimator)}
            self.classes_ = all_classes(classes, frozen)
        copies = ready_to_fit(estimators, classes, self.random_state)
        self._install(self._run(copies, method, X, y, params, **for_all))

    def _run(
        self, estimators: dict[str, Any], method: str, X: Any, y: Any, params: dict[str, Any], **for_all: Any
    ) -> dict[str, Any]:
        arguments = member_arguments(self, estimators, [name for name, _ in self._entries()], params, method)
        arguments = {name: {**for_all, **own} for name, own in arguments.items()}
        return fit_members(
            estimators, X, y, arguments, method=method, n_jobs=self.n_jobs, verbose=self.verbose
        )

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any, params: dict[str, Any]) -> Self:
        with self._all_or_nothing():
            if self.__sklearn_is_fitted__():
                self._continue(X, y, classes, sample_weight, params)
                return self
            estimators = self._checked_estimators()
            y, seen, sample_weight = self._training_data(X, y, sample_weight)
            params = {**params, "sample_weight": sample_weight}
            if seen is None:
                self._start(estimators, "partial_fit", X, y, None, params)
                return self
            declared = _declared_classes(classes, y)
            _check_labels(y, declared)
            if isinstance(declared, np.ndarray):
                y, classes = plain_labels(y, declared), plain_labels(declared, declared)
            self._start(estimators, "partial_fit", X, y, declared, params, classes=classes)
        return self

    def _continue(self, X: Any, y: Any, classes: Any, sample_weight: Any, params: dict[str, Any]) -> None:
        self._check_settings()
        estimators = {member.name: member.estimator for member in self._members()}
        check_columns(self, X)
        y, seen = clean_targets(X, y, regression=self._kind == "regressor")
        if seen is not None:
            _check_labels(y, self.classes_)
            if classes is not None and y.ndim == 1:
                _check_labels(
                    as_labels(classes), self.classes_, "classes is not the same as on the first call"
                )
        params = {**params, "sample_weight": clean_sample_weight(sample_weight, len(y))}
        self._install(self._run(estimators, "partial_fit", X, y, params))

    @classmethod
    def from_fitted(cls, members: Any, combination_rule: str = "average", **params: Any) -> Self:
        """A ready ensemble of trained models, with no data and no fitting.

        The models are frozen, not copied: `clone`, `fit` and a grid search never refit them.

        Parameters
        ----------
        members : list of trained models or of (label, model) pairs, or a dict of them
        combination_rule : str, default="average"
        **params
            The other parameters of the constructor.
        """
        members = list(members.items()) if isinstance(members, Mapping) else members
        ensemble = cls(members, combination_rule, **params)
        specs = dict(ensemble._entries())
        for name, model in specs.items():
            if not is_drop(model):
                check_trained(name, model)
                specs[name] = model if isinstance(model, FrozenEstimator) else FrozenEstimator(model)
        setattr(ensemble, f"{cls._kind}s", list(specs.items()))
        estimators = ensemble._checked_estimators()
        if cls._kind == "classifier":
            ensemble.classes_ = all_classes(None, estimators)
        adopt_columns(ensemble, estimators)
        ensemble._install(estimators)
        return ensemble

    @classmethod
    def from_sklearn(cls, ensemble: Any) -> Self:
        """A copy of one of scikit-learn's voting estimators. If that is fitted, so is this, with no refit."""
        expected = getattr(sklearn_ensembles, f"Voting{cls._kind.title()}")
        if not isinstance(ensemble, expected):
            raise TypeError(f"expected sklearn.ensemble.{expected.__name__}, not {type(ensemble).__name__}")
        if not getattr(ensemble, "flatten_transform", True) and ensemble.voting == "soft":
            warnings.warn("flatten_transform=False is not kept: `transform` returns 2-D arrays", stacklevel=2)
        theirs = deepcopy(ensemble)
        rule = "majority" if getattr(theirs, "voting", None) == "hard" else "average"
        ours = cls(
            theirs.estimators, rule, weights=theirs.weights, n_jobs=theirs.n_jobs, verbose=theirs.verbose
        )
        if hasattr(theirs, "_sklearn_output_config"):
            ours.set_output(**theirs._sklearn_output_config)
        if not hasattr(theirs, "estimators_"):
            return ours
        names = [name for name, each in getattr(theirs, "named_estimators_", {}).items() if not is_drop(each)]
        estimators = dict(zip(names or ours._estimators(), theirs.estimators_, strict=True))
        adopt_columns(ours, estimators)
        if cls._kind == "classifier":
            ours.classes_ = theirs.le_.classes_
            estimators = {name: _decoding(each, ours.classes_) for name, each in estimators.items()}
        ours._n_outputs = 1
        ours._install(estimators)
        return ours

    def pruned(self) -> Self:
        """A fitted copy without the members that are dropped or have weight zero. It predicts the same."""
        voters = self._voters()
        specs = dict(self._entries())
        lean = copy(self)
        setattr(lean, f"{self._kind}s", [(member.name, specs[member.name]) for member in voters])
        lean.weights = None if self.weights is None else [member.weight for member in voters]
        lean._install({member.name: member.estimator for member in voters})
        return deepcopy(lean)

    # Keeping the fitted members in step with the parameters

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _rule(self) -> str:
        return self.combination_rule

    def _check_settings(self) -> None:
        check_rule(self.combination_rule, regression=self._kind == "regressor")
        super()._check_settings()

    def _install(self, estimators: Mapping[str, Any]) -> None:
        """Record these members as fitted from the present parameters."""
        specs = dict(self._entries())
        self._store({name: (specs[name], each) for name, each in estimators.items()})
        self._fitted_seed = self.random_state
        if self._kind == "classifier":
            weights = entry_weights(self.weights, self._entries())
            members = [Member(name, each, weights.get(name, 0)) for name, each in estimators.items()]
            check_probabilities(members, self._rule())

    def _store(self, fitted: dict[str, tuple[Any, Any]]) -> None:
        members = {name: each for name, (_, each) in fitted.items()}
        self.estimators_ = list(members.values())
        self.named_estimators_ = Bunch(**dict.fromkeys(dict(self._entries()), "drop") | members)
        self._fitted = fitted

    def _before_changing(self, name: str, estimator: Any) -> None:
        spec, fitted = getattr(self, "_fitted", {}).get(name, (None, None))
        if spec is estimator:
            self._fitted = {**self._fitted, name: (fresh_copy(spec), fitted)}

    def _take_in_edits(self) -> None:
        """A member that was replaced in `estimators_` or in `named_estimators_` is replaced in both."""
        listed, named = self.estimators_, self.named_estimators_
        added = [name for name, each in named.items() if name not in self._fitted and not is_drop(each)]
        if added or len(listed) != len(self._fitted) or not self._fitted.keys() <= named.keys():
            raise ValueError(
                "members were added to or removed from estimators_ or named_estimators_; "
                "use set_params(name='drop') to remove one, or from_fitted to build another ensemble"
            )
        edits = {}
        for (name, (spec, before)), in_list in zip(self._fitted.items(), listed):
            new = [each for each in (in_list, named[name]) if each is not before]
            if new and new[0] is not new[-1]:
                raise ValueError(
                    f"estimators_ and named_estimators_ were given different members for {name!r}"
                )
            if new:
                edits[name] = (spec, self._checked_newcomer(name, new[0]))
        if edits:
            # In place, since the caller may hold on to these and edit them again.
            self._fitted = self._fitted | edits
            listed[:] = [each for _, each in self._fitted.values()]
            named.update({name: each for name, (_, each) in edits.items()})

    def _checked_newcomer(self, name: str, estimator: Any) -> Any:
        if not is_drop(estimator):
            check_trained(name, estimator)
            check_kind(name, estimator, self._kind)
            adopt_columns(Bunch(), {"the ensemble": self, name: estimator})
            if self._kind == "classifier":
                check_known_classes(Member(name, estimator), self.classes_)
        return estimator

    def _members(self) -> list[Member]:
        self._take_in_edits()
        entries = self._entries()
        specs, members = dict(entries), []
        for name, weight in entry_weights(self.weights, entries).items():
            if not self._is_current(name, specs[name]):
                if not isinstance(specs[name], FrozenEstimator):
                    raise NotFittedError(
                        f"member {name!r} was added or changed after fit, which needs a refit: call `fit`"
                    )
                self._store({**self._fitted, name: (specs[name], self._checked_newcomer(name, specs[name]))})
            if not is_drop(estimator := self._fitted[name][1]):
                members.append(Member(name, estimator, weight))
        if untrained(specs) and not same_settings(self.random_state, self._fitted_seed):
            raise NotFittedError("random_state was changed after fit, which needs a refit: call `fit` again")
        if self._kind == "classifier":
            check_probabilities(members, self._rule())
        return members

    def _is_current(self, name: str, spec: Any) -> bool:
        if name not in self._fitted:
            return False
        before = self._fitted[name][0]
        return spec is before or same_settings(instance(spec, self._kind), instance(before, self._kind))


def _decoding(member: Any, classes: np.ndarray) -> Any:
    """scikit-learn fits its members on codes, except the frozen ones."""
    own = own_classes(member)
    on_codes = own is None or (are_codes(own[0]) and len(own[0]) == len(classes))
    return EncodedLabels.around(member, classes) if on_codes and not are_codes(classes) else member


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
