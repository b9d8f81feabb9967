"""Each ensemble's Predictor, kept for as long as nothing that it was made from has changed."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._fastvote_core import Watch
from .predictor import Predictor
from .routes import Route

# Outside the ensembles, so that predicting changes nothing in them and pickles hold no native form.
_predictors: WeakKeyDictionary[Any, tuple[Watch, Predictor]] = WeakKeyDictionary()
# In preprocessing, a larger container is watched for being replaced, but not for being edited.
_MOST_ITEMS = 4096


def predictor_for(ensemble: Any) -> Predictor:
    known = _predictors.get(ensemble)
    if known is not None and known[0].unchanged(ensemble.__dict__):
        return known[1]
    predictor = ensemble._make_predictor()
    watch = Watch(vars(ensemble))
    for value in vars(ensemble).values():
        _watch_value(watch, value)
    for route in predictor.panel.routes:
        _watch_route(watch, route)
    _predictors[ensemble] = (watch, predictor)
    return predictor


def _watch_route(watch: Watch, route: Route) -> None:
    """What runs in its own code is always current. Only copies and conclusions can go stale."""
    watched = [*route.wrappers]
    if route.native:
        route.native.watch(watch)
        watched += {id(each): each for each in (route.final.estimator, route.native.estimator)}.values()
    for estimator in watched:
        watch.contents(vars(estimator))
        for name, value in vars(estimator).items():
            # Scores from training can be as long as the data, and no prediction reads them.
            if not name.startswith(("oob_", "cv_", "_sample_weight", "outliers_", "sigma_", "covariance_")):
                _watch_value(watch, value)
    for step in route.steps:
        if step.twins and step.member.name == route.final.name:
            for transformer in (step.member.estimator, *step.twins):
                _watch_deeply(watch, transformer, set())


def _watch_value(watch: Watch, value: Any) -> None:
    if isinstance(value, (list, dict)):
        watch.contents(value)
    elif isinstance(value, np.ndarray):
        watch.array(value)
    elif hasattr(type(value), "iloc") and hasattr(type(value), "to_list"):
        watch.result(value.to_list)
    elif hasattr(type(value), "_make_predictor"):
        # The ensemble that a search chose, and predicts with.
        watch.contents(vars(value))
        for own in vars(value).values():
            _watch_value(watch, own)


def _watch_deeply(watch: Watch, value: Any, seen: set[int]) -> None:
    if id(value) in seen or isinstance(value, type):
        return
    seen.add(id(value))
    if hasattr(value, "__dict__") and hasattr(value, "fit"):
        watch.contents(vars(value))
        value = tuple(vars(value).values())
    if isinstance(value, np.ndarray) and value.size <= _MOST_ITEMS:
        watch.array(value)
    elif isinstance(value, (list, tuple, dict)) and len(value) <= _MOST_ITEMS:
        _watch_value(watch, value)
        for item in value.values() if isinstance(value, dict) else value:
            _watch_deeply(watch, item, seen)
