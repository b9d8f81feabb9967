"""The one home of an ensemble's fitted members, which knows who else may hold them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from .._members.entries import is_drop
from .._members.preprocessing import PREPROCESSOR
from .._members.wrappers import parts
from .views import Listed, Named, Taken, Views

# The entry that a member was fitted from, and the fitted member.
Pair = tuple[Any, Any]


def has_frozen(spec: object) -> bool:
    return any(isinstance(part, FrozenEstimator) for part in parts(spec))


class Fitted:
    """`names` are those of all the entries, with the ones that were dropped when the members were fitted."""

    def __init__(
        self,
        pairs: dict[str, Pair],
        names: Iterable[str],
        shared: Iterable[str] = (),
        preprocessor: Pair | None = None,
    ) -> None:
        self.preprocessor = preprocessor
        self.pairs, self.names, self.shared = pairs, list(names), set(shared)
        self.views: Views | None = None
        # Whether they were loaded or copied while shared, so that a holder may have come along with them.
        self.came_shared = False
        # Those that someone may or may not have kept hold of. The next prediction looks.
        self.may_be_held: set[str] = set()
        self.taken: Taken = {}
        # Here, so that predicting changes none of the ensemble's attributes. See `BaseVoting._predictor`.
        self.predictors: dict[type, Any] = {}

    @classmethod
    def of(cls, specs: Mapping[str, Any], estimators: Mapping[str, Any], preprocessor: Pair | None) -> Fitted:
        """Members that the ensemble has just made. The user still holds those that are frozen."""
        home = cls({name: (specs[name], each) for name, each in estimators.items()}, specs, (), preprocessor)
        home.share(name for name, (spec, _) in home.everything.items() if has_frozen(spec))
        return home

    @property
    def everything(self) -> dict[str, Pair]:
        """The members, and any preprocessor."""
        return self.pairs | ({PREPROCESSOR: self.preprocessor} if self.preprocessor else {})

    @property
    def is_private(self) -> bool:
        return not (self.shared or self.came_shared or self.may_be_held or self.taken)

    def is_shared(self, name: str) -> bool:
        return name in self.shared or name in self.may_be_held

    def estimators(self) -> dict[str, Any]:
        return {name: each for name, (_, each) in self.pairs.items()}

    def new_views(self) -> Views:
        """Copies of the views, with any edits that are yet to be taken in."""
        if self.views is not None:
            return self.views.peek()
        members = self.estimators()
        return Views(list(members.values()), Bunch(**dict.fromkeys(self.names, "drop") | members))

    def share(self, names: Iterable[str]) -> None:
        if not self.shared.issuperset(names := list(names)):
            self.shared.update(names)
            self.predictors = {}

    def hand_out(self) -> Views:
        if self.views is None:
            listed, named = self.new_views()
            self.views = Views(Listed(listed, self.taken), Named(named, self.taken))
        return self.views

    def lend(self, names: Iterable[str]) -> None:
        if names := set(names) - self.shared:
            self.may_be_held |= names
            self.predictors = {}

    def specs_were_read(self) -> None:
        """A frozen member is its own spec, so whoever has read the list of members may now hold it."""
        if self.came_shared:
            self.lend(name for name, (spec, _) in self.everything.items() if has_frozen(spec))

    def put(self, name: str, spec: Any, estimator: Any) -> None:
        """Takes a member from the user."""
        self.pairs[name] = (spec, estimator)
        self.share([name])
        if self.views is not None:
            # In place, since the user may hold on to these and edit them again.
            self.views.listed[:] = self.estimators().values()
            self.views.named[name] = estimator

    def take_in_edits(self, checked: Callable[[str, Any], Any]) -> None:
        """A member that was replaced in `estimators_` or in `named_estimators_` is replaced in both."""
        if self.views is None:
            return
        self.share(name for name, (_, each) in self.pairs.items() if id(each) in self.taken)
        listed, named = self.views.peek()
        added = [name for name, each in named.items() if name not in self.pairs and not is_drop(each)]
        if added or len(listed) != len(self.pairs) or not self.pairs.keys() <= named.keys():
            raise ValueError(
                "members were added to or removed from estimators_ or named_estimators_; "
                "use set_params(name='drop') to remove one, or from_fitted to build another ensemble"
            )
        edits = {}
        for (name, (spec, before)), in_list in zip(self.pairs.items(), listed):
            new = [each for each in (in_list, named[name]) if each is not before]
            if new and new[0] is not new[-1]:
                raise ValueError(
                    f"estimators_ and named_estimators_ were given different members for {name!r}"
                )
            if new:
                edits[name] = (spec, checked(name, new[0]))
        for name, pair in edits.items():
            self.put(name, *pair)

    # The saved form

    def as_state(self) -> dict[str, Any]:
        listed, named = self.new_views()
        state = {"estimators_": listed, "named_estimators_": dict(named), "_fitted": dict(self.pairs)}
        # The views may be saved beside the ensemble, and their members are taken only after this.
        is_private = self.is_private and self.views is None
        return state | {"_private": is_private, "_fitted_preprocessor": self.preprocessor}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Fitted:
        """Takes its keys out of the state."""
        saved = Views(state.pop("estimators_"), Bunch(**state.pop("named_estimators_")))
        fitted = cls(state.pop("_fitted"), saved.named, (), state.pop("_fitted_preprocessor", None))
        fitted.came_shared = not state.pop("_private", False)
        fitted.lend(fitted.everything if fitted.came_shared else ())
        plain = fitted.new_views()
        if [[*map(_identity, each)] for each in (saved.listed, saved.named.values())] != [
            [*map(_identity, each)] for each in (plain.listed, plain.named.values())
        ]:
            fitted.views, fitted.shared = saved, set(fitted.pairs)
        return fitted


def _identity(estimator: Any) -> int | None:
    return None if is_drop(estimator) else id(estimator)
