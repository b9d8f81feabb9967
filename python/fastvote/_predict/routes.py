"""How each member is run: its preprocessing, shared where possible, then natively or in its own code."""

import hashlib
import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._members.labels import EncodedLabels
from .._members.outputs import Member
from .._members.own_code import Request, answers_by_row
from .._native.importers.forms import NotNative
from .._native.verify import Native


@dataclass(eq=False)
class Step:
    """A transformer, after those before it. Members whose pipelines begin alike hold the same Step."""

    member: Member
    before: "Step | None"
    twins: list[Any] = field(default_factory=list)  # The identical transformers that it stands in for.


@dataclass(eq=False)
class Route:
    whole: Member  # As the ensemble holds it.
    final: Member  # What is left when wrappers and steps are taken off.
    steps: list[Step]
    wrappers: list[Any]
    by_row: bool | None
    native: Native | None = None
    reason: str | None = None  # Why it is not native.
    seconds: float | None = None  # For a row in its own code, once measured.

    @property
    def last_step(self) -> Step | None:
        return self.steps[-1] if self.steps else None


def find_routes(members: Sequence[Member], question: Request, native: bool) -> list[Route]:
    routes = []
    followers: dict[Step | None, list[Step]] = {}
    fingerprints: dict[int, bytes | None] = {}

    def identical(first: Any, second: Any) -> bool:
        if first is second or type(first) is not type(second):
            return first is second
        for transformer in (first, second):
            if id(transformer) not in fingerprints:
                fingerprints[id(transformer)] = _fingerprint(transformer)
        return fingerprints[id(first)] is not None and fingerprints[id(first)] == fingerprints[id(second)]

    for member in members:
        wrappers: list[Any] = []
        *transformers, final = _unwrap(member.estimator, wrappers)
        route = Route(
            member, Member(member.name, final, member.weight), [], wrappers, answers_by_row(member.estimator)
        )
        for transformer in transformers:
            known = followers.setdefault(route.last_step, [])
            step = next((step for step in known if identical(step.member.estimator, transformer)), None)
            if step is None:
                known.append(step := Step(Member(member.name, transformer), route.last_step))
            else:
                step.twins.append(transformer)
            route.steps.append(step)
        try:
            if not native:
                raise NotNative("native=False")
            route.native = Native(route.final, question)
        except NotNative as why:
            route.reason = str(why)
        routes.append(route)
    return routes


def _unwrap(estimator: Any, wrappers: list[Any]) -> list[Any]:
    """The estimators that X goes through, in order. Collects the wrappers that were taken off."""
    kind = type(estimator)
    if kind not in (FrozenEstimator, Pipeline, EncodedLabels) or any(
        hasattr(kind, name) for name in vars(estimator)
    ):
        return [estimator]
    wrappers.append(estimator)
    if kind is FrozenEstimator:
        return _unwrap(estimator.estimator, wrappers)
    if kind is EncodedLabels:
        *steps, last = _unwrap(estimator.estimator_, wrappers)
        return [
            *steps,
            estimator if last is estimator.estimator_ else EncodedLabels.around(last, estimator.classes_),
        ]
    steps = [step for _, step in estimator.steps if step is not None and not isinstance(step, str)]
    return [inner for step in steps for inner in _unwrap(step, wrappers)]


class _StatePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        # A lambda cannot be pickled, but it is certainly the same as itself.
        return id(value) if isinstance(value, FunctionType) else None


def _fingerprint(transformer: Any) -> bytes | None:
    """Equal for transformers of the same class and fitted state; None where that cannot be shown."""
    stream = io.BytesIO()
    pickler = _StatePickler(stream, protocol=4)
    pickler.fast = True  # Else equal strings pickle differently when they are the same object.
    try:
        pickler.dump(transformer)
    except Exception:
        return None
    return hashlib.sha256(stream.getbuffer()).digest()
