"""What the voting estimators and their cross-validated forms share."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Bunch, Tags, estimator_html_repr, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .._arrays.choices import unknown
from .._members.columns import check_columns, count_outputs, mean_importances, record_columns
from .._members.entries import Entry, instance, is_drop, read_entries, resolve
from .._members.fitting import member_router
from .._members.labels import united_classes
from .._members.outputs import Member
from .._members.parts import fresh_copy, parameters
from .._members.tags import derive_tags
from .._members.targets import Classes, clean_sample_weight, clean_targets, per_output
from .._predict.cache import predictor_for
from .._predict.lazy import lazy_under_set_output
from .._predict.predictor import Predictor

# Raise this when the saved state changes, and convert the older ones in `__setstate__`.
SAVED_FORMAT = 1
TIE_BREAKS = ("first", "average")


@lazy_under_set_output
class BaseVoting(TransformerMixin, MetaEstimatorMixin, BaseEstimator):
    """A list of members with nested parameters, and prediction from those that `_members` returns.

    A subclass has the parameter `classifiers` or `regressors`, and gives `fit`, `_members` and `_rule`.
    """

    _kind: ClassVar[str]
    _routed_methods: ClassVar[tuple[str, ...]] = ("fit",)
    native: bool
    batch_size: int | None
    n_jobs: int | None
    random_state: Any
    verbose: bool
    # Unknown for regressors that came trained.
    _n_outputs: int | None = None

    def _members(self) -> list[Member]:
        """The fitted members, with their weights. Raises if the ensemble cannot predict as it is set."""
        raise NotImplementedError

    def _rule(self) -> str:
        raise NotImplementedError

    # The members as parameters

    def _entries(self) -> list[Entry]:
        return read_entries(getattr(self, f"{self._kind}s"), self._kind, self._get_param_names())

    def _estimators(self) -> dict[str, Any]:
        """The unfitted members that are not dropped, by name. They may be the caller's own objects."""
        return resolve(self._entries(), self._kind)

    @property
    def named_estimators(self) -> Bunch:
        """The members as they were given, by name; `named_estimators_` has the fitted ones."""
        return Bunch(**{name: instance(spec, self._kind) for name, spec in self._entries()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, each member as `name` and its own as `name__parameter`."""
        params = super().get_params(deep=deep)
        entries: list[Entry] = []
        # Faults in the list are for `fit` to report.
        with suppress(ValueError):
            entries = self._entries() if deep else []
        for name, spec in entries:
            params[name] = spec
            with suppress(ValueError, ImportError):
                params[name] = instance(spec, self._kind)
            params |= {f"{name}__{key}": value for key, value in parameters(params[name], deep=True).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the ensemble's parameters, replace or "drop" a member by its name, or set `name__parameter`."""
        own_names = self._get_param_names()
        own = {key: params.pop(key) for key in list(params) if key.partition("__")[0] in own_names}
        for key, value in own.items():
            if key in own_names:
                setattr(self, key, value)
        if nested := {key: value for key, value in own.items() if key not in own_names}:
            super().set_params(**nested)
        if params:
            self._set_member_params(params)
        return self

    def _set_member_params(self, params: dict[str, Any]) -> None:
        specs = dict(self._entries())
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, separator, parameter = key.partition("__")
            if name not in specs:
                hint = unknown("parameter or member", name, [*self._get_param_names(), *specs])
                raise ValueError(f"Invalid parameter {key!r} for {type(self).__name__}: {hint}")
            if separator:
                nested.setdefault(name, {})[parameter] = value
            else:
                specs[name] = value
        for name, settings in nested.items():
            if is_drop(specs[name]):
                # So that one grid can cross "drop" with the member's own parameters.
                continue
            specs[name] = instance(specs[name], self._kind)
            if not hasattr(specs[name], "set_params"):
                raise ValueError(f"member {name!r} has no `set_params`; replace the whole member instead")
            self._before_changing(name, specs[name])
            specs[name].set_params(**settings)
        # As pairs, so that a member keeps its name when it is replaced by one of another class.
        setattr(self, f"{self._kind}s", list(specs.items()))

    def __sklearn_clone__(self) -> Self:
        # The members are copied apart from the rest, since `clone` fails on some.
        parameter, bare = f"{self._kind}s", copy(self)
        setattr(bare, parameter, None)
        new = BaseEstimator.__sklearn_clone__(bare)
        setattr(new, parameter, fresh_copy(getattr(self, parameter)))
        return new

    def _before_changing(self, name: str, estimator: Any) -> None:
        """Called before a member's parameters are set in place."""

    def get_metadata_routing(self) -> MetadataRouter:
        """How metadata reaches the members, when scikit-learn's metadata routing is on."""
        return member_router(self, self._estimators(), self._routed_methods)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._kind == "classifier":
            tags.transformer_tags.preserves_dtype = []
        with suppress(ValueError, ImportError):
            derive_tags(tags, self._estimators().values())
        return tags

    def _sk_visual_block_(self) -> Any:
        # The class is private, and has moved between releases along with the public function beside it.
        block = import_module(estimator_html_repr.__module__)._VisualBlock
        members = self.named_estimators
        return block("parallel", list(members.values()), names=list(members))

    # Steps of fitting

    def _check_settings(self) -> None:
        if (tie_break := getattr(self, "tie_break", "first")) not in TIE_BREAKS:
            raise unknown("tie_break", tie_break, TIE_BREAKS)
        if not isinstance(self.native, (bool, np.bool_)):
            raise ValueError(f"native must be True or False, not {self.native!r}")
        if not isinstance(self.verbose, (Integral, np.bool_)):
            raise ValueError(f"verbose must be True or False, not {self.verbose!r}")
        if self.batch_size is not None and not (
            isinstance(self.batch_size, Integral) and self.batch_size > 0
        ):
            raise ValueError(f"batch_size must be None or a positive integer, not {self.batch_size!r}")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs != 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {self.n_jobs!r}")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """If fitting fails, the ensemble is again what it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, Classes, Any]:
        """Check the data and record its shape. Returns y, its classes and the row weights."""
        expects_1d = not get_tags(self).target_tags.multi_output
        y, classes = clean_targets(X, y, regression=self._kind == "regressor", expects_1d=expects_1d)
        record_columns(self, X)
        self._n_outputs = y.shape[1] if y.ndim == 2 else 1
        return y, classes, clean_sample_weight(sample_weight, len(y))

    # Prediction

    def _voters(self) -> list[Member]:
        check_is_fitted(self)
        return [member for member in self._members() if member.weight > 0]

    def _make_predictor(self) -> Predictor:
        check_is_fitted(self)
        self._check_settings()
        named = hasattr(self, "feature_names_in_")
        return Predictor(
            self._members(),
            classes=getattr(self, "classes_", None),
            rule=self._rule(),
            tie_break=getattr(self, "tie_break", "first"),
            native=bool(self.native),
            batch_size=self.batch_size and int(self.batch_size),
            n_jobs=self.n_jobs and int(self.n_jobs),
            verbose=bool(self.verbose),
            n_features=None if named else getattr(self, "n_features_in_", None),
            # A cached predictor that held the ensemble itself would keep it alive.
            check_input=partial(check_columns, copy(self)),
        )

    def prediction_plan(self) -> Any:
        """How each member is run and, if not natively, why."""
        return predictor_for(self).plan()

    def transform(self, X: Any) -> np.ndarray:
        """The voting members' outputs, side by side.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows

        Returns
        -------
        ndarray of shape (n_samples, n_columns)
            Each member's class probabilities; under ``"majority"``, its label as a position in
            `classes_`; in regression, its predictions. Members of weight zero are left out.
        """
        return predictor_for(self).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`. `input_features` is only checked."""
        voters = self._voters()
        if input_features is not None:
            if not np.array_equal(getattr(self, "feature_names_in_", input_features), input_features):
                raise ValueError("input_features is not equal to feature_names_in_")
            if (count := getattr(self, "n_features_in_", len(input_features))) != len(input_features):
                raise ValueError(f"input_features should have length equal to number of features ({count})")
        prefix, suffixes = type(self).__name__.lower(), self._column_suffixes(voters[0])
        return np.array([f"{prefix}_{each.name}{end}" for each in voters for end in suffixes], dtype=object)

    def _column_suffixes(self, member: Member) -> list[str]:
        raise NotImplementedError

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the members' importances, each scaled to sum to 1, if all have them."""
        return mean_importances(self._voters())

    # Saving

    def __getstate__(self) -> dict[str, Any]:
        state = {key: dict(value) if isinstance(value, Bunch) else value for key, value in vars(self).items()}
        return {**state, "_format": SAVED_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (saved := state.pop("_format")) > SAVED_FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was saved in format {saved} by a newer fastvote; "
                f"this one reads up to format {SAVED_FORMAT}. Upgrade fastvote to open it"
            )
        if "named_estimators_" in state:
            state["named_estimators_"] = Bunch(**state["named_estimators_"])
        self.__dict__.update(state)


class BaseVotingClassifier(ClassifierMixin, BaseVoting):
    _kind = "classifier"
    classes_: Any

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest combined probability.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return predictor_for(self).predict(X)

    def predict_proba(self, X: Any) -> Any:
        """The combined probabilities, in the order of `classes_`; under ``"majority"``, vote shares.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
        """
        return predictor_for(self).predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is right, in every output. y may be of any type that `fit` takes."""
        predicted = self.predict(X)
        y, classes = clean_targets(X, y, regression=False)
        if y.shape != predicted.shape:
            raise ValueError(f"y has shape {y.shape}, but the predictions have shape {predicted.shape}")
        for pair in zip(per_output(self.classes_), per_output(classes)):
            # Raises for numbers against strings, which would otherwise score 0.
            united_classes(pair)
        right = (predicted == y).reshape(len(y), -1).all(axis=1)
        return float(np.average(right, weights=clean_sample_weight(sample_weight, len(y))))

    def _column_suffixes(self, member: Member) -> list[str]:
        outputs = per_output(self.classes_)
        if self._rule() == "majority":
            return _output_suffixes(len(outputs))
        if len(outputs) == 1:
            return [str(k) for k in range(len(outputs[0]))]
        return [f"_output{t}_{k}" for t, classes in enumerate(outputs) for k in range(len(classes))]


class BaseVotingRegressor(RegressorMixin, BaseVoting):
    _kind = "regressor"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The members' combined prediction.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
        return_std : bool, default=False
            Also return the weighted standard deviation of the members' predictions. It measures
            their disagreement; it is not a prediction interval.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs), or a pair of them
        """
        predictor = predictor_for(self)
        return predictor.predict_with_std(X) if return_std else predictor.predict(X)

    def _column_suffixes(self, member: Member) -> list[str]:
        return _output_suffixes(self._n_outputs or count_outputs(member.estimator))


def _output_suffixes(n_outputs: int) -> list[str]:
    return [""] if n_outputs == 1 else [f"_output{t}" for t in range(n_outputs)]
