"""Copies, seeds and fits members, and decides which fit arguments reach each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from inspect import Parameter, signature
from typing import Any
from zlib import crc32

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from .._arrays.choices import unknown
from .calling import Member, blame, own_copy
from .early_stopping import Rows, stopping_on
from .encoding import attempts, learnt_badly
from .evaluation import is_for_evaluation
from .libraries import library
from .registry import known
from .rows import category_columns, is_per_row, take_rows
from .tags import all_declare
from .targets import Classes
from .wrappers import fresh_copy, has_parameters, opened, parameters, unwrapped

Arguments = dict[str, dict[str, Any]]
# The name that the preprocessor has among the members, in fit arguments and in messages.
PREPROCESSOR = "preprocessor"
# The fit argument that stands for the weights of a member that takes none: how often to repeat each row.
_REPEATS = "<repeats>"
_MOST_REPEATS = 10


def untrained(estimators: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in estimators.items() if not isinstance(each, FrozenEstimator)}


def ready_to_fit(
    estimators: Mapping[str, Any], X: Any, random_state: Any, *, classifies: bool
) -> dict[str, Any]:
    """Seeded copies that accept X's categories. Frozen members stay as they are."""
    entropy = None if random_state is None else check_random_state(random_state).randint(2**31 - 1)
    copies, categories = dict(estimators), category_columns(X)
    for name, estimator in untrained(estimators).items():
        with blame(name):
            copy = fresh_copy(estimator)
            if entropy is not None:
                _seed(copy, name, entropy, classifies)
            steps, model = unwrapped(copy)
            if categories and not steps and (settings := library(model).category_settings(model, categories)):
                model.set_params(**settings)
            copies[name] = copy
    return copies


def _seed(estimator: Any, name: str, entropy: int, classifies: bool) -> None:
    """Seeds follow from the member's name, so that dropping or moving one does not change the others."""

    def seed(path: str) -> int:
        return int(
            np.random.SeedSequence([entropy, crc32(f"{name}/{path}".encode())]).generate_state(1)[0] >> 1
        )

    settings = parameters(estimator, deep=True)
    for path, value in settings.items():
        # The boosters also take their seed under the name `seed`.
        other_name = path.removesuffix("random_state") + "seed"
        if path.rpartition("__")[2] == "random_state" and value is None and settings.get(other_name) is None:
            estimator.set_params(**{path: seed(path)})
    for path, part in {"": estimator, **settings}.items():
        if has_parameters(part):
            if own := library(part).seed_settings(part, partial(seed, path), classifies):
                part.set_params(**own)
        elif (
            hasattr(part, "get_n_splits")
            and getattr(part, "shuffle", True)
            and getattr(part, "random_state", 0) is None
        ):
            part.random_state = seed(path)
    if not settings and getattr(estimator, "random_state", 0) is None:
        estimator.random_state = seed("random_state")


def fit_members(
    estimators: Mapping[str, Any],
    X: Any,
    y: np.ndarray,
    arguments: Arguments,
    *,
    classes: Classes,
    method: str = "fit",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Fit what `ready_to_fit` returned. Use the result, which may hold copies.

    `classes` are those of a first fit; None in regression, and for members that have been fitted before.
    """
    pending = untrained(estimators)
    jobs = [
        delayed(fit_member)(name, each, X, y, arguments[name], classes, method)
        for name, each in pending.items()
    ]
    with progress(len(jobs), verbose) as advance:
        return {**estimators, **dict(zip(pending, run_jobs(jobs, n_jobs, advance)))}


def fit_member(
    name: str,
    estimator: Any,
    X: Any,
    y: Any,
    arguments: dict[str, Any],
    classes: Classes,
    method: str = "fit",
    *,
    stop_on: Rows | None = None,
) -> Any:
    if _REPEATS in arguments:
        rows = np.repeat(np.arange(len(y)), arguments[_REPEATS].astype(np.intp))
        arguments = rows_of_arguments(
            {key: arguments[key] for key in arguments if key != _REPEATS}, rows, len(y)
        )
        X, y = take_rows(X, rows), y[rows]
    if classes is None:
        return _fit_once(name, estimator, X, y, arguments, method, stop_on)
    fitted, failure = None, None
    for form in attempts(estimator, classes, y):
        try:
            result = _fit_once(name, form, X, y, arguments, method, stop_on)
        except Exception as error:
            if failure is not None and str(error) != str(failure):
                failure.add_note(f"With the codes 0 to K-1 in place of the labels: {error!r}")
            failure = failure or error
            continue
        with blame(name):
            if not learnt_badly(result, classes):
                return result
        fitted = result if fitted is None and failure is None else fitted
    if fitted is None and failure is not None:
        raise failure
    return fitted


def _fit_once(
    name: str, estimator: Any, X: Any, y: Any, arguments: dict[str, Any], method: str, stop_on: Rows | None
) -> Any:
    if method == "partial_fit":
        # So that the ensemble can keep the old one if any member fails. A worker's arrays are read-only, too.
        with blame(name):
            estimator = deepcopy(estimator)
    if (facts := known(estimator)) is None or facts.keeps_data:
        X, y = own_copy(X), own_copy(y)
    # Not every `fit` returns its estimator.
    with stopping_on(estimator, stop_on):
        Member(name, estimator).call(method, X, y, **arguments)
    if not hasattr(estimator, "predict"):
        raise ValueError(f"member {name!r} ({type(estimator).__name__}) has no `predict` method")
    return estimator


def rows_of_arguments(arguments: dict[str, Any], rows: np.ndarray, of: int) -> dict[str, Any]:
    """The arguments that have a value for each of `of` rows are cut to these."""
    return {
        key: take_rows(value, rows) if is_per_row(value, of) and not is_for_evaluation(key) else value
        for key, value in arguments.items()
    }


@contextmanager
def progress(fits: int, verbose: bool) -> Iterator[Callable[[int], object]]:
    """Gives what to call with the number of fits that have just been done."""
    if not verbose:
        yield lambda _: None
        return
    # Not at the top: in a notebook without widgets, the import itself warns.
    from tqdm.auto import tqdm

    with tqdm(total=fits, desc="Fitting", unit="member") as bar:
        yield bar.update


def run_jobs(jobs: list[Any], n_jobs: int | None, advance: Callable[[int], object]) -> list[Any]:
    """The results of `delayed` fits, in order."""
    parallel, shown = Parallel(n_jobs=n_jobs), 0

    def show(done: int) -> None:
        nonlocal shown
        advance(done - shown)
        shown = done

    # Every backend calls this as jobs finish, whereas not all can return a generator.
    parallel.print_progress = lambda: show(parallel.n_completed_tasks)
    results = parallel(jobs)
    del parallel.print_progress
    show(len(jobs))
    return results


def member_router(owner: Any, estimators: Mapping[str, Any], methods: Iterable[str]) -> MetadataRouter:
    router = MetadataRouter(owner=type(owner).__name__)
    mapping = MethodMapping()
    for method in methods:
        mapping.add(caller=method, callee=method)
    for name, estimator in untrained(estimators).items():
        request = estimator
        if not hasattr(estimator, "get_metadata_routing"):
            # It has no way to ask for weights, and must not be left without them in silence.
            request = MetadataRequest(owner=name)
            for method in methods:
                if _takes_weights(estimator, method):
                    getattr(request, method).add_request(param="sample_weight", alias=True)
        router.add(method_mapping=mapping, **{name: request})
    return router


def routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def member_arguments(
    router: Callable[[], MetadataRouter],
    estimators: Mapping[str, Any],
    names: list[str],
    params: dict[str, Any],
    method: str = "fit",
    preprocessor: Any = None,
) -> Arguments:
    """Each member's fit arguments: its own `name__argument`s, over the weights or what is routed to it.

    `names` includes the dropped members, whose arguments are ignored. As in a pipeline, a preprocessor gets
    only what is addressed or routed to it.
    """
    first = {} if preprocessor is None else untrained({PREPROCESSOR: preprocessor})
    own: Arguments = {name: {} for name in (*names, *first)}
    shared = {}
    for key, value in params.items():
        name, separator, argument = key.partition("__")
        if separator and name not in own:
            raise unknown(f"member in the fit argument {key!r}:", name, names)
        if separator:
            own[name][argument] = value
        elif value is not None:
            shared[key] = value
    pending = untrained(estimators)
    if routing_enabled() and (pending or first):
        routed = process_routing(router(), method, **shared)
        return {name: {**routed[name][method], **own[name]} for name in pending | first}
    weights = shared.pop("sample_weight", None)
    if shared and pending:
        key = next(iter(shared))
        raise ValueError(
            f"the fit argument {key!r} is for no member; write it as {names[0]}__{key}, "
            "or request it after sklearn.set_config(enable_metadata_routing=True)"
        )
    if weights is not None:
        for name, estimator in pending.items():
            own[name].setdefault(
                _weight_argument(estimator, method) or _repeats(name, estimator, weights), weights
            )
    return {name: own[name] for name in pending | first}


def _weight_argument(estimator: Any, method: str) -> str | None:
    """What this member calls the weights of its last step, if it takes them."""
    if (inside := opened(estimator)) is not None and inside.prefix is not None and inside.inner is not None:
        inner = _weight_argument(inside.inner, method)
        return inner and inside.prefix + inner
    return "sample_weight" if _takes_weights(estimator, method) else None


def _repeats(name: str, estimator: Any, weights: np.ndarray) -> str:
    whole = (
        (weights == weights.round()).all()
        and weights.min() >= 0
        and 0 < weights.sum() <= _MOST_REPEATS * len(weights)
    )
    if not whole or all_declare("input_tags.pairwise", [estimator]):
        raise TypeError(
            f"member {name!r}: {type(unwrapped(estimator)[1]).__name__} does not support sample weights. "
            f"Whole numbers become repeated rows for it, up to {_MOST_REPEATS} times the rows. To fit it "
            "without weights, turn on metadata routing and request sample_weight for the other members only"
        )
    return _REPEATS


def _takes_weights(estimator: Any, method: str) -> bool:
    if not hasattr(estimator, method):
        return False
    accepted = signature(getattr(estimator, method)).parameters.values()
    return any(each.name == "sample_weight" or each.kind is Parameter.VAR_KEYWORD for each in accepted)
