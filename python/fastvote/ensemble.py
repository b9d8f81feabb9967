"""scikit-learn's voting estimators, with fastvote's prediction. Only the import differs."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ._arrays.functions import combine_labels
from ._runtime.install import needing_full_package

with needing_full_package("ensemble"):
    from sklearn import ensemble
    from sklearn.utils.metaestimators import available_if

    from ._members.registry import exact_class, known
    from ._predict.stand_in import StandIn

__all__ = ["VotingClassifier", "VotingRegressor"]


class _Engine(NamedTuple):
    # An object of scikit-learn's own class, with the very attributes of the ensemble.
    plain: Any
    # For that and for each member, by address.
    stand_ins: dict[int, StandIn]


# Beside the ensembles, so that predicting changes none of their attributes, and nothing more is pickled.
_ENGINES: WeakKeyDictionary[object, _Engine] = WeakKeyDictionary()


def _viewed(cls: type, attributes: dict[str, Any]) -> Any:
    view: Any = object.__new__(cls)
    view.__dict__ = attributes
    return view


def _answer(vote: Any, theirs: Callable[[Any], Any], X: Any) -> Any:
    """What scikit-learn's method gives. A subclass may have changed any part of that, so it runs as it is."""
    if (exact_class(vote) or ("",))[0] != __name__ or not vars(vote).get("estimators_"):
        return theirs(X)
    cls, method = type(vote).__bases__[0], theirs.__name__
    engine = _ENGINES.get(vote)
    if engine is None or vars(engine.plain) is not vars(vote):
        engine = _Engine(_viewed(cls, vars(vote)), {})
    parts = [engine.plain, *vote.estimators_]
    stand_ins = {id(each): engine.stand_ins.get(id(each)) or StandIn(each) for each in parts}
    _ENGINES[vote] = engine._replace(stand_ins=stand_ins)
    weights = vote._weights_not_none
    are_positive = all(isinstance(weight, int | float | np.number) and weight > 0 for weight in weights or ())
    # scikit-learn reads only the encoder, which scripts set by hand around members that are already fitted.
    is_as_fitted = not hasattr(vote, "voting") or vars(vote).get("classes_") is getattr(
        vars(vote).get("le_"), "classes_", ()
    )
    if method != "transform" and are_positive and is_as_fitted and known(engine.plain):
        return getattr(stand_ins[id(engine.plain)], method)(X)
    # scikit-learn's code combines the members then, and calls those that are not known as it always does.
    members = [stand_ins[id(each)] if known(each) else each for each in vote.estimators_]
    view = _viewed(
        cls, vars(vote) | {"estimators_": members, "_sklearn_output_config": {"transform": "default"}}
    )
    counts_votes = getattr(vote, "voting", None) == "hard" and method == "predict"
    if counts_votes and are_positive and all(weight % 1 == 0 for weight in weights or ()):
        # It would count them in Python, a row at a time. Whole weights give the same totals in any order.
        votes = view.transform(X)
        if votes.ndim == 2 and votes.dtype.kind == "i" and votes.size and votes.min() >= 0:
            return vote.le_.inverse_transform(combine_labels(votes.T, weights=weights))
        view._predict = lambda _: votes
    return getattr(view, method)(X)


class VotingClassifier(ensemble.VotingClassifier):
    """``sklearn.ensemble.VotingClassifier``, whose members predict in Rust where they can.

    The parameters, the attributes and `fit` are scikit-learn's own.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fastvote.ensemble import VotingClassifier
    >>> vote = VotingClassifier([("lr", LogisticRegression()), ("nb", GaussianNB())], voting="soft")
    >>> vote.fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]).predict([[6]]).tolist()
    ['b']
    """

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row of X."""
        return _answer(self, super().predict, X)

    @available_if(lambda self: self._check_voting())
    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities, under soft voting."""
        return _answer(self, super().predict_proba, X)

    def transform(self, X: Any) -> np.ndarray:
        """Each member's probabilities or, under hard voting, its labels as codes."""
        return _answer(self, super().transform, X)


class VotingRegressor(ensemble.VotingRegressor):
    """``sklearn.ensemble.VotingRegressor``, whose members predict in Rust where they can.

    The parameters, the attributes and `fit` are scikit-learn's own.
    """

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' predictions."""
        return _answer(self, super().predict, X)

    def transform(self, X: Any) -> np.ndarray:
        """Each member's predictions."""
        return _answer(self, super().transform, X)
