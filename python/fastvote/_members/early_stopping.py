"""Boosters that ask for early stopping: giving them rows to stop on, and refitting them without any."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .calling import own_copy
from .evaluation import own_name
from .labels import distinct_labels, positions
from .libraries import is_from
from .rows import take_rows
from .wrappers import fresh_copy, opened, parts

_LIGHTGBM_STOPS = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_LIGHTGBM_ROUNDS = """
    max_iter n_iter nrounds num_boost_round num_iteration num_iterations num_round num_rounds num_tree
    num_trees
"""
_CATBOOST_STOPS = (
    "early_stopping_rounds",
    "od_wait",
    "od_pval",
    "od_type",
    "use_best_model",
    "best_model_min_trees",
)
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_CATBOOST_CHOICES = ("learning_rate", "max_ctr_complexity", "leaf_estimation_iterations", "boosting_type")
# Fit arguments that the held-out rows need too: weights, and each library's offset.
_PER_ROW = ("sample_weight", "init_score", "base_margin", "baseline")


class Rows(NamedTuple):
    """Those to stop on, with the member's fit arguments for them."""

    X: Any
    y: np.ndarray
    arguments: dict[str, Any]


class Stop(NamedTuple):
    """Where a booster did best."""

    rounds: int
    # What CatBoost has chosen by the number of rounds. A refit with fewer must be told, or is another model.
    settings: Mapping[str, Any] = {}


def _ends(estimator: Any) -> tuple[list[Any], Any, Any]:
    """The pipelines around the last step, that step, and the model in it."""
    pipelines = []
    while is_from(estimator, "sklearn", "Pipeline"):
        pipelines.append(estimator)
        estimator = estimator.steps[-1][1]
    inside = opened(estimator) if is_from(estimator, "fastvote", "EncodedLabels") else None
    return pipelines, estimator, inside.inner if inside else estimator


def _argument(arguments: dict[str, Any], name: str) -> Any:
    return next((value for key, value in arguments.items() if own_name(key) == name), None)


def _stops(callback: Any) -> bool:
    return is_from(callback, "lightgbm", "_EarlyStoppingCallback") or is_from(
        callback, "xgboost", "EarlyStopping"
    )


def needs_rows_to_stop(estimator: Any, arguments: dict[str, Any]) -> bool:
    """Whether it asks for early stopping, and was given no evaluation set."""
    model = _ends(estimator)[2]
    if any(_argument(arguments, name) is not None for name in ("eval_set", "eval_X")):
        return False
    if is_from(model, "lightgbm", "LGBMModel"):
        asked = any((model.get_params().get(name) or 0) > 0 for name in _LIGHTGBM_STOPS)
        return asked or any(map(_stops, _argument(arguments, "callbacks") or ()))
    if is_from(model, "xgboost", "XGBModel"):
        return bool(model.early_stopping_rounds) or any(map(_stops, model.callbacks or ()))
    if is_from(model, "catboost", "CatBoost") and not (settings := model.get_params()).get("eval_fraction"):
        return any(map(settings.get, _CATBOOST_STOPS)) or bool(_argument(arguments, "early_stopping_rounds"))
    return False


@contextmanager
def explaining_failure_to_stop(name: str, estimator: Any, arguments: dict[str, Any]) -> Iterator[None]:
    """A wrapper such as a calibration fits copies of its booster, which the held-out rows cannot reach."""
    try:
        yield
    except Exception as error:
        outer = _ends(estimator)[2]
        inside = [part for part in parts(outer) if part is not outer and not is_from(part, "catboost")]
        stopping = [part for part in inside if needs_rows_to_stop(part, arguments)]
        if not stopping or "early stopping" not in str(error) or is_from(outer, "fastvote", "Search"):
            raise
        raise ValueError(
            f"member {name!r} has a {type(_ends(stopping[0])[2]).__name__} that asks for early stopping "
            f"inside a {type(outer).__name__}, where it cannot be given the held-out rows. Turn early "
            f"stopping off and set its number of rounds, or pass {name}__eval_set, with X and y as the "
            "booster itself gets them"
        ) from error


@contextmanager
def stopping_on(estimator: Any, rows: Rows | None) -> Iterator[None]:
    """Within this, fitting it gives its booster these rows, after the steps that have just been fitted."""
    pipelines, last, model = _ends(estimator)
    if rows is None or not hasattr(model, "get_params") or opened(model):
        yield
        return

    def fit(X: Any, y: Any, **arguments: Any) -> Any:
        # A booster cannot score a class that it has not been fitted on.
        known = (
            np.flatnonzero(np.isin(rows.y, y)) if hasattr(model, "predict_proba") else np.arange(len(rows.y))
        )
        held = own_copy(take_rows(rows.X, known))
        for step in (step for pipeline in pipelines for step in opened(pipeline).steps):  # type: ignore[union-attr]
            held = step.transform(held)
        given = {name: _argument(rows.arguments, name) for name in _PER_ROW if name in arguments}
        per_row = {name: np.asarray(value)[known] for name, value in given.items() if value is not None}
        labels = rows.y[known]
        if is_from(model, "catboost") and per_row and last is not model:
            labels = positions(labels, distinct_labels(y))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
            return type(last).fit(
                last, X, y, **_evaluation(model, held, labels, per_row, arguments) | arguments
            )

    last.fit = fit
    try:
        yield
    finally:
        del last.fit


def _evaluation(
    model: Any, X: Any, y: np.ndarray, per_row: dict[str, np.ndarray], arguments: dict[str, Any]
) -> dict[str, Any]:
    if is_from(model, "xgboost"):
        return {"eval_set": [(X, y)], "verbose": False} | {
            f"{name}_eval_set": [own] for name, own in per_row.items()
        }
    if is_from(model, "lightgbm"):
        # LightGBM 4.7 prefers `eval_y`, but takes its labels for codes, which they need not be.
        return {"eval_set": [(X, y)]} | {f"eval_{name}": [own] for name, own in per_row.items()}
    if not per_row:
        return {"eval_set": [(X, y)]}
    from catboost import Pool

    settings = model.get_params() | arguments
    kinds = {name: settings.get(name) for name in ("cat_features", "text_features", "embedding_features")}
    return {
        "eval_set": Pool(X, y, weight=per_row.get("sample_weight"), baseline=per_row.get("baseline"), **kinds)
    }


def stop_of(fitted: Any) -> Stop:
    while (inside := opened(fitted)) is not None:
        fitted = inside.inner
    if is_from(fitted, "lightgbm"):
        return Stop(fitted.best_iteration_ or fitted.booster_.current_iteration())
    if is_from(fitted, "xgboost"):
        return Stop(getattr(fitted, "best_iteration", fitted.get_booster().num_boosted_rounds() - 1) + 1)
    chosen = fitted.get_all_params()
    return Stop(fitted.tree_count_, {name: chosen[name] for name in _CATBOOST_CHOICES if name in chosen})


def without_stopping(
    estimator: Any, arguments: dict[str, Any], stops: Sequence[Stop]
) -> tuple[Any, dict[str, Any]]:
    """A copy that runs for the mean of these rounds, and its fit arguments."""
    pipelines, last, model = _ends(copy := fresh_copy(estimator))
    rounds, settings = max(1, round(np.mean([stop.rounds for stop in stops]))), model.get_params()
    gone: tuple[str, ...]
    new: dict[str, Any]
    if is_from(model, "lightgbm"):
        gone, new = (*_LIGHTGBM_STOPS, *_LIGHTGBM_ROUNDS.split()), {"n_estimators": rounds}
    elif is_from(model, "xgboost"):
        callbacks = [each for each in model.callbacks or () if not _stops(each)]
        gone, new = ("early_stopping_rounds",), {"n_estimators": rounds, "callbacks": callbacks or None}
    else:
        gone = (*_CATBOOST_STOPS, *_CATBOOST_ROUNDS)
        chosen = {
            **stops[0].settings,
            "learning_rate": np.mean([stop.settings["learning_rate"] for stop in stops]).item(),
        }
        given = {
            "learning_rate" if name == "eta" else name
            for name, value in settings.items()
            if value is not None
        }
        new = {"iterations": rounds} | {name: value for name, value in chosen.items() if name not in given}
    fixed = type(model)(**{name: value for name, value in settings.items() if name not in gone} | new)
    if hasattr(model, "_metadata_request"):
        fixed._metadata_request = model._metadata_request
    if last is not model:
        last.estimator = fixed
    elif pipelines:
        pipelines[-1].steps[-1] = pipelines[-1].steps[-1][0], fixed
    else:
        copy = fixed
    kept = {
        key: [_for_rounds(each, rounds) for each in value if not _stops(each)]
        if key.endswith("callbacks")
        else value
        for key, value in arguments.items()
        if not key.endswith("early_stopping_rounds")
    }
    return copy, kept


def _for_rounds(callback: Any, rounds: int) -> Any:
    """LightGBM wants a list of a parameter's values to be exactly as long as the rounds."""
    if not is_from(callback, "lightgbm", "_ResetParameterCallback"):
        return callback
    return type(callback)(
        **{name: own[:rounds] if isinstance(own, list) else own for name, own in callback.kwargs.items()}
    )
