"""Prediction with a fixed set of fitted members."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._arrays.lazy import is_dask
from .._members.outputs import Member
from .._members.own_code import Request
from .batch import Batch
from .early_exit import EarlyExit
from .lazy import predict_lazily
from .panel import Combination
from .plan import MemberPlan, PredictionPlan
from .routes import Route, find_routes
from .schedule import FIRST_ROWS, batches, most_rows, try_out

# Fewer rows than this do not repay a trial run.
_TRIAL_FROM = 512
# Early exit must stand to save this many seconds, to repay its extra calls.
_LEAST_SAVING = 1e-3
_DIRECT_ROWS = 1 << 16
# So few rows are one batch, whatever their width.
_FEW_ROWS = 128
# What a single call into the extension needs: the engine, the models and their width.
_Direct = tuple[Any, list[Any], int]


class Predictor:
    """`classes` is the ensemble's `classes_`, or None for regression. `check_input` checks X's columns;
    a plain array with `n_features` of them does not need it. Members are imported on first use.
    """

    def __init__(
        self,
        members: Sequence[Member],
        *,
        classes: np.ndarray | list[np.ndarray] | None,
        rule: str,
        tie_break: str = "first",
        native: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        n_features: int | None = None,
        check_input: Callable[[Any], object] | None = None,
    ) -> None:
        self._members, self._classes, self._rule, self._tie_break = members, classes, rule, tie_break
        self._native, self._batch_size, self._n_jobs, self._verbose = native, batch_size, n_jobs, verbose
        self._n_features, self._check_input = n_features, check_input
        self._question = Request(
            [classes] if isinstance(classes, np.ndarray) else classes, rule == "majority"
        )
        self._widths = [len(each) for each in self._question.classes or ()] or None
        self._panel: Combination | None = None
        self._averager: Predictor | None = None
        self._early_exit: tuple[list[float | None], EarlyExit] | None = None
        self._direct: dict[np.dtype, _Direct] = {}

    def _rebuilder(self, **changes: Any) -> Callable[..., "Predictor"]:
        names = (
            "classes",
            "rule",
            "tie_break",
            "native",
            "batch_size",
            "n_jobs",
            "verbose",
            "n_features",
            "check_input",
        )
        return partial(Predictor, **{name: getattr(self, f"_{name}") for name in names} | changes)

    @property
    def panel(self) -> Combination:
        if self._panel is None:
            routes = find_routes(
                [member for member in self._members if member.weight > 0], self._question, self._native
            )
            panel = self._new_panel(routes)
            self._direct = self._direct_calls(panel)
            self._panel = panel
        return self._panel

    def _direct_calls(self, panel: Combination) -> dict[np.dtype, _Direct]:
        """For each float type that all members take natively and unprocessed."""
        natives = [route.native for route in panel.routes if route.native and not route.steps]
        shapes = {(native.features, native.width, native.takes_arrays) for native in natives}
        if len(natives) < len(panel.routes) or shapes != {(self._n_features, natives[0].width, True)}:
            return {}
        width = natives[0].width
        by_type: dict[str, list[Any]] = {
            "float64": [native.model for native in natives],
            "float32": [native.float32_model for native in natives],
        }
        return {
            np.dtype(name): (panel.engine(width), models, width)
            for name, models in by_type.items()
            if all(models)
        }

    def _new_panel(self, routes: Sequence[Route], remaining: float = 0.0) -> Combination:
        return Combination(
            routes,
            self._rule,
            self._widths,
            self._n_jobs,
            remaining=remaining,
            first_wins=self._tie_break == "first",
        )

    def _in_one_call(self, request: str, X: Any, most: int) -> np.ndarray | None:
        """The result for a small plain array when all members are native, or None."""
        if type(X) is not np.ndarray or (direct := self._direct.get(X.dtype)) is None:
            return None
        engine, models, width = direct
        shape = X.shape
        if len(shape) != 2 or shape[1] != self._n_features or not 0 < shape[0] <= most:
            return None
        if request == "labels":
            out = np.empty(shape[0], np.int64)
        else:
            out = np.empty(shape[0] if width == 1 and self._classes is None else (shape[0], width))
        try:
            return None if engine.run(request, models, [X] * len(models), [out], self._n_jobs) else out
        except ValueError:
            return None  # The long way round gives the result, or names the member.

    def predict_proba(self, X: Any) -> Any:
        if (out := self._in_one_call("combined", X, _DIRECT_ROWS)) is not None:
            return out
        if is_dask(X):
            return self._lazily("predict_proba", X)
        outs = [out for (out,) in self._fill("combined", X, lambda width: [width])]
        return outs if isinstance(self._classes, list) else outs[0]

    def predict(self, X: Any) -> np.ndarray:
        if type(X) is not np.ndarray and is_dask(X):
            return self._lazily("predict", X)
        classes = self._question.classes
        if classes is None:
            return _squeezed(self.predict_proba(X))
        if self._tie_break == "first" and (codes := self._in_one_call("labels", X, _TRIAL_FROM)) is not None:
            return classes[0][codes]
        whole, out = self._checked(X), None
        early_exit = self._prepare_early_exit(whole)
        for rows, batch in self._batches(whole):
            all_codes = early_exit.labels(batch, self._labels) if early_exit else self._labels(batch)
            if out is None:
                out = np.empty((whole.rows or 0, len(classes)), _common_dtype(classes))
            for output, (labels, codes) in enumerate(zip(classes, all_codes)):
                labels.astype(out.dtype, copy=False).take(codes, out=out[rows, output], mode="clip")
        assert out is not None
        return out if isinstance(self._classes, list) else out.reshape(-1)

    def predict_with_std(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if is_dask(X):
            return self._lazily("predict_with_std", X)
        ((values, spread),) = self._fill("spread", X, lambda width: [width, width])
        return _squeezed(values), _squeezed(spread)

    def transform(self, X: Any) -> np.ndarray:
        if is_dask(X):
            return self._lazily("transform", X)
        members, votes = len(self.panel.routes), self._question.votes
        filled = self._fill(
            "members", X, lambda width: [members * (1 if votes else width)], np.int64 if votes else float
        )
        if len(filled) == 1:
            return filled[0][0]
        by_member = [out.reshape(len(out), members, -1) for (out,) in filled]
        return np.concatenate(by_member, axis=2).reshape(len(by_member[0]), -1)

    def plan(self) -> PredictionPlan:
        routes = iter(self.panel.routes)
        return PredictionPlan(
            MemberPlan.of(next(routes))
            if member.weight > 0
            else MemberPlan(member.name, "skipped", "its weight is 0")
            for member in self._members
        )

    def _lazily(self, method: str, X: Any) -> Any:
        # The columns are checked here, so workers need nothing of the ensemble but its members.
        build = self._rebuilder(n_jobs=1, verbose=False, check_input=None)
        dtype = _common_dtype(self._question.classes) if self._question.classes else np.dtype(float)
        return predict_lazily(method, X, build, self._members, self._question, dtype, self._check_input)

    def _checked(self, X: Any) -> Batch:
        plain = type(X) is np.ndarray and X.shape[1:] == (self._n_features,)
        if self._check_input is not None and not plain:
            self._check_input(X)
        return Batch(X, self._question, self._n_jobs)

    def _fill(
        self, request: str, X: Any, columns: Callable[[int], list[int]], dtype: Any = float
    ) -> list[list[np.ndarray]]:
        """For each output, arrays with `columns(width)` columns, filled a batch at a time."""
        whole = self._checked(X)
        outs: list[list[np.ndarray]] = []

        def slices(rows: slice, widths: list[int]) -> list[list[np.ndarray]]:
            if not outs:
                outs.extend(
                    [np.empty((whole.rows or 0, n), dtype) for n in columns(width)] for width in widths
                )
            return [[array[rows] for array in out] for out in outs]

        for rows, batch in self._batches(whole):
            self.panel.run(request, batch, partial(slices, rows))
        return outs

    def _batches(self, whole: Batch) -> Iterator[tuple[slice, Batch]]:
        if (whole.rows or 0) <= (self._batch_size or _FEW_ROWS):
            yield slice(None), whole
            return
        assert whole.rows
        routes, X = self.panel.routes, whole.input(None)
        # The extension answers Ctrl-C by itself, but a progress bar moves only between batches.
        short = self._verbose or any(route.steps or not route.native for route in routes)
        paced = short and self._batch_size is None
        most = self._batch_size or most_rows(X, routes, sum(self._widths or [1]))
        if whole.rows <= (min(most, FIRST_ROWS) if paced else most):
            yield slice(None), whole
            return
        whole.prepare_for_parts()
        if self._batch_size is None and whole.rows >= _TRIAL_FROM:
            try_out(whole, [route for route in routes if route.by_row is None])
        for route in routes:
            if route.by_row is False or (route.by_row is None and self._batch_size is None):
                whole.answers(route)
        for rows in batches(whole.rows, most, paced=paced, verbose=self._verbose):
            yield rows, whole.part(rows)

    def _prepare_early_exit(self, whole: Batch) -> EarlyExit | None:
        routes = self.panel.routes
        if self._rule not in ("average", "majority") or isinstance(self._classes, list) or not whole.rows:
            return None
        if len(routes) > 1 and whole.rows >= _TRIAL_FROM:
            untried = [route for route in routes if route.seconds is None and route.by_row is not False]
            try_out(whole, [route for route in untried if not route.native or route.by_row is None])
        timings = [route.seconds for route in routes]
        if self._early_exit is None or self._early_exit[0] != timings:
            self._early_exit = (timings, EarlyExit(routes, self._new_panel))
        early_exit = self._early_exit[1]
        return early_exit if early_exit.saving * whole.rows > _LEAST_SAVING else None

    def _labels(self, batch: Batch) -> list[np.ndarray]:
        if self._tie_break == "first" or self._rule == "average":
            return self.panel.labels(batch)
        labels = []
        for output, shares in enumerate(self.panel.probabilities(batch)):
            best = shares.argmax(axis=1)
            tied = shares == np.take_along_axis(shares, best[:, None], axis=1)
            if len(rows := np.flatnonzero(tied @ np.ones(tied.shape[1]) > 1)):
                best[rows] = np.where(tied[rows], self._averages(batch, rows)[output], -1).argmax(axis=1)
            labels.append(best)
        return labels

    def _averages(self, batch: Batch, rows: np.ndarray) -> list[np.ndarray]:
        if not self._question.votes:
            return Combination(self.panel.routes, "average", self._widths, self._n_jobs).probabilities(
                batch.part(rows)
            )
        if self._averager is None:
            self._averager = self._rebuilder(rule="average")(self._members)
        return self._averager.panel.probabilities(batch.part(rows, self._averager._question))


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1) if values.ndim == 2 and values.shape[1] == 1 else values


def _common_dtype(classes: list[np.ndarray]) -> np.dtype:
    kinds = {each.dtype.kind for each in classes}
    return np.result_type(*classes) if len(kinds) == 1 or kinds <= set("biuf") else np.dtype(object)
