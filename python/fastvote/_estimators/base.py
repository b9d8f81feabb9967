"""What the voting estimators and their cross-validated forms share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.utils import Bunch, Tags, estimator_html_repr, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .. import _fastvote_core as core
from .._arrays.choices import unknown
from .._compile.operations import Temper
from .._members.calling import Member
from .._members.columns import Columns, mean_importances
from .._members.encoding import is_semi_supervised
from .._members.entries import Entries, instance, is_drop
from .._members.fitting import member_router, untrained
from .._members.libraries import has_tags
from .._members.preprocessing import PREPROCESSOR, checked_preprocessor, with_preprocessor
from .._members.schema import Column, Schema
from .._members.tags import all_declare, derive_tags
from .._members.targets import Classes, clean_sample_weight, clean_targets, per_output
from .._members.wrappers import fresh_copy, parameter_names, parameters
from .._predict.lazy import lazy_under_set_output
from .._predict.plan import PredictionPlan
from .._predict.predictor import Predictor
from .._predict.settings import Settings
from .diagram import drawable
from .export import to_sklearn
from .fitted import Fitted
from .remedies import remedy

# Raise this when the saved state changes, and convert the older ones in `__setstate__`.
SAVED_FORMAT = 3
# The parameters that an earlier format lacks. A member that was saved under one of these names keeps it.
_LATER_PARAMETERS = ("param_grid", "preprocessor", "refit", "smoothing", "temperature")
TIE_BREAKS = ("first", "average")


def members_parameter(name: str) -> Any:
    """The parameter that lists the members, or that holds the preprocessor.

    Reading it can hand out fitted ones, since frozen ones are in it.
    """

    def read(ensemble: BaseVoting) -> Any:
        if (home := ensemble._home()) is not None:
            home.specs_were_read()
        return vars(ensemble)[name]

    return property(
        read, lambda ensemble, value: vars(ensemble).update({name: value}), doc="As it was given."
    )


@lazy_under_set_output
class BaseVoting(TransformerMixin, MetaEstimatorMixin, BaseEstimator):
    """A list of members with nested parameters, and prediction from those that `_members` returns.

    A subclass has the parameter `classifiers` or `regressors`, and gives `fit` and the methods that raise
    here.
    """

    _kind: ClassVar[str]
    _routed_methods: ClassVar[tuple[str, ...]] = ("fit",)
    preprocessor = members_parameter("preprocessor")
    native: bool
    batch_size: int | None
    n_jobs: int | None
    random_state: Any
    verbose: bool
    # Unknown for regressors that came trained.
    _n_outputs: int | None = None

    def _home(self) -> Fitted | None:
        """Where the fitted members are kept; None before `fit`."""
        raise NotImplementedError

    def _settings_as_data(self) -> Any:
        """All that prediction depends on, apart from the members' own state."""
        raise NotImplementedError

    def _find_holders(self) -> None:
        """Settles whether the members that may be held elsewhere are shared."""
        raise NotImplementedError

    def _members(self) -> list[Member]:
        """The fitted members, with their weights. Raises if the ensemble cannot predict as it is set."""
        raise NotImplementedError

    def _preprocessor(self) -> Member | None:
        """The fitted one, if any. Raises as `_members` does."""
        raise NotImplementedError

    def _rule(self) -> str:
        raise NotImplementedError

    def _temper(self) -> Temper:
        raise NotImplementedError

    # The members as parameters

    def _entries(self, *, to_fit: bool = False) -> Entries:
        reserved = [name for name in parameter_names(self) if to_fit or name not in _LATER_PARAMETERS]
        return Entries(vars(self)[f"{self._kind}s"], self._kind, reserved)

    @property
    def named_estimators(self) -> Bunch:
        """The members as they were given, by name; `named_estimators_` has the fitted ones."""
        getattr(self, f"{self._kind}s")  # This may hand out frozen members.
        return Bunch(**{name: instance(spec, self._kind) for name, spec in self._entries().specs.items()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, each member as `name` and its own as `name__parameter`."""
        params = super().get_params(deep=deep)
        specs = {}
        # Faults in the list are for `fit` to report.
        with suppress(ValueError):
            specs = self._entries().specs if deep else {}
        for name, spec in specs.items():
            if name in params:
                continue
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
            self._before_changing(PREPROCESSOR, self.preprocessor)
            super().set_params(**nested)
        if params:
            self._set_member_params(params)
        return self

    def _set_member_params(self, params: dict[str, Any]) -> None:
        specs = self._entries().specs
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, separator, parameter = key.partition("__")
            if name not in specs:
                hint = remedy(self, name) or unknown(
                    "parameter or member", name, [*self._get_param_names(), *specs]
                )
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
        parameter, bare = f"{self._kind}s", self._twin()
        setattr(bare, parameter, None)
        new = BaseEstimator.__sklearn_clone__(bare)
        setattr(new, parameter, fresh_copy(getattr(self, parameter)))
        return new

    def _twin(self) -> Self:
        """Another object with the same attributes, for this class's own brief use."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def _before_changing(self, name: str, estimator: Any) -> None:
        """Called before a member's parameters are set in place."""

    def get_metadata_routing(self) -> MetadataRouter:
        """How metadata reaches the members, when scikit-learn's metadata routing is on."""
        return self._router(self._entries())

    def _router(self, entries: Entries) -> MetadataRouter:
        preprocessor = checked_preprocessor(vars(self)[PREPROCESSOR])
        return member_router(self, with_preprocessor(entries.estimators, preprocessor), self._routed_methods)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._kind == "classifier":
            tags.transformer_tags.preserves_dtype = []
        with suppress(ValueError, ImportError):
            derive_tags(tags, self._entries().estimators.values())
        if has_tags(preprocessor := vars(self)[PREPROCESSOR]):
            tags.input_tags = get_tags(preprocessor).input_tags
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._home() is not None

    def _sk_visual_block_(self) -> Any:
        # The class is private, and has moved between releases along with the public function beside it.
        block = import_module(estimator_html_repr.__module__)._VisualBlock
        members = self.named_estimators
        vote = block("parallel", list(map(drawable, members.values())), names=list(members))
        if isinstance(self.preprocessor, str | None):
            return vote
        names = [f"{PREPROCESSOR}: {type(self.preprocessor).__name__}", f"{self._kind}s"]
        steps = [drawable(self.preprocessor), vote]
        return block("serial", steps, names=names, name_details=[str(self.preprocessor), None])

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
    def _all_or_nothing(self) -> Iterator[Self]:
        """A twin to fit. The ensemble answers as before until that has worked, and then changes at once."""
        twin = self._twin()
        before = dict(vars(twin))
        yield twin
        kept = {name: value for name, value in vars(self).items() if name in vars(twin) or name not in before}
        self.__dict__ = kept | {
            name: value for name, value in vars(twin).items() if value is not before.get(name, twin)
        }

    def _training_data(
        self, entries: Entries, X: Any, y: Any, sample_weight: Any, *, several_outputs: bool = True
    ) -> tuple[np.ndarray, Classes, Any]:
        """Check the data and record its shape. Returns y, its classes and the row weights."""
        semi = [is_semi_supervised(each) for each in untrained(entries.estimators).values()]
        expects_1d = not (
            several_outputs and all_declare("target_tags.multi_output", entries.estimators.values())
        )
        y, classes = clean_targets(
            X,
            y,
            regression=self._kind == "regressor",
            expects_1d=expects_1d,
            unlabelled=any(semi) and all(semi),
        )
        if any(semi) and isinstance(classes, np.ndarray) and len(classes) > 2 and -1 in classes.tolist():
            warnings.warn(
                "-1 marks unlabelled rows for some members and is a class for the others, so it is among "
                "classes_. To fit the others on the labelled rows alone, fit them first and pass them in "
                "FrozenEstimator",
                stacklevel=3,
            )
        Columns.seen_in(type(self).__name__, X).record(self)
        self._n_outputs = y.shape[1] if y.ndim == 2 else 1
        return y, classes, clean_sample_weight(sample_weight, len(y))

    # Prediction

    def _check_fitted(self) -> Fitted:
        if (home := self._home()) is None:
            check_is_fitted(self)
        assert home is not None
        return home

    def _voters(self) -> list[Member]:
        self._check_fitted()
        return [member for member in self._members() if member.weight > 0]

    def _readers(self) -> list[Member]:
        """Those that get X itself."""
        preprocessor = self._preprocessor()
        return [preprocessor] if preprocessor else self._voters()

    @property
    def preprocessor_(self) -> Any:
        """The fitted preprocessor, or None without one. Keeping hold of it makes it shared."""
        home = self._check_fitted()
        if home.preprocessor is None:
            return None
        home.lend([PREPROCESSOR])
        return home.preprocessor[1]

    def _settings(self) -> Settings:
        self._check_settings()
        return Settings(
            per_output(getattr(self, "classes_", None)) or None,
            self._rule(),
            getattr(self, "tie_break", "first"),
            bool(self.native),
            self.batch_size and int(self.batch_size),
            self.n_jobs and int(self.n_jobs),
            bool(self.verbose),
            self._temper(),
        )

    def _predictor(self) -> Predictor:
        """Kept for as long as no attribute of the ensemble changes, in place or otherwise."""
        home = self._home() or self._check_fitted()
        kept = home.predictors.get(type(self))
        if kept is not None and core.fingerprint(self._settings_as_data()) == kept[0]:
            return kept[1]
        self._check_settings()
        self._find_holders()
        # Listing the members takes in any edits to `estimators_`, so the digest comes after it.
        self._members()
        # Another thread may set a parameter meanwhile, or edit one in place. Then this one is not kept.
        twin, held = self._twin(), list[Any]()
        home = twin._check_fitted()
        predictors, digest = home.predictors, core.fingerprint(twin._settings_as_data(), held)
        predictor = Predictor(
            twin._members(), twin._settings(), Columns.of(twin), preprocessor=twin._preprocessor()
        )
        if digest == core.fingerprint(twin._settings_as_data()):
            # What leads back to `home` outlives this entry in any case, and would make a cycle.
            held = [
                each
                for each in held
                if each is not home and not (isinstance(each, BaseVoting) and each._home() is home)
            ]
            predictors[type(self)] = (digest, predictor, held)
        return predictor

    def prediction_plan(self, X: Any = None) -> PredictionPlan:
        """How each member and each of its steps is run and, if not natively, why; and which members are
        shared.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of dicts, default=None
            Some rows, which are predicted once. The plan is then for such input, with the rows that went back
            to own code and the share of the time that each step and model took.
        """
        return self._predictor().plan(X)

    def transform(self, X: Any) -> np.ndarray:
        """The voting members' outputs, side by side.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
            Or records keyed by column name: a list of dicts, or one dict.

        Returns
        -------
        ndarray of shape (n_samples, n_columns)
            Each member's class probabilities; under ``"majority"``, its label as a position in
            `classes_`; in regression, its predictions. Members of weight zero are left out.
        """
        return self._predictor().transform(X)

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
        return mean_importances(self._voters(), self._preprocessor())

    # Saving

    def to_sklearn(self) -> Any:
        """scikit-learn's own fitted ensemble, with copies of the members and the same predictions.

        With a preprocessor, it is the last step of a ``Pipeline``. If scikit-learn cannot express the
        ensemble, a ``ValueError`` names the setting or the member that is in the way.
        """
        return to_sklearn(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "_fitted" in state:
            state |= state["_fitted"].as_state()
        if "_schema" in state:
            state["_schema"] = state["_schema"].as_state()
        return {**state, "_format": SAVED_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (saved := state.pop("_format")) > SAVED_FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was saved in format {saved} by a newer fastvote; "
                f"this one reads up to format {SAVED_FORMAT}. Upgrade fastvote to open it"
            )
        if saved < SAVED_FORMAT:
            state = self._later_defaults() | state
        if "_schema" in state:
            state["_schema"] = Schema.from_state(state["_schema"])
        elif held := state.pop("_held_as", None):
            # Format 2 has only the frame's library, and which columns were categories.
            gap = None if held["library"] == "pandas" else "None"
            names = state["feature_names_in_"].tolist()
            columns = [Column(name, gap=gap, is_category=name in held["categories"]) for name in names]  # type: ignore[arg-type]
            state["_schema"] = Schema(columns, held["library"])
        if "_fitted" in state:
            state["_fitted"] = Fitted.from_state(state)
        self.__dict__.update(state)

    @classmethod
    def _later_defaults(cls) -> dict[str, Any]:
        own = next(base for base in cls.__mro__ if base.__module__ == "fastvote")
        return {
            name: each.default
            for name, each in signature(own).parameters.items()
            if name in _LATER_PARAMETERS
        }

    def __copy__(self) -> Self:
        """The copy has the same members, so they are shared in both."""
        twin = self._twin()
        if (home := self._home()) is not None:
            home.share(home.everything)
        if "_fitted" in vars(self):
            assert home is not None
            own = twin.__dict__["_fitted"] = Fitted(
                dict(home.pairs), home.names, home.everything, home.preprocessor
            )
            own.views = home.views and home.new_views()
        return twin
