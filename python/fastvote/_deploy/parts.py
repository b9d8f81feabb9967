"""An estimator's parts by their paths: to say what is inside it, or what keeps it from compiling."""

from collections.abc import Iterator
from typing import Any

from .._compile.branching import is_container
from .._compile.importers.targets import invertible_steps
from .._compile.steps import why_not_native
from .._members.libraries import is_from
from .._members.registry import known, listed, parts_run_by
from .._members.wrappers import branches, opened


def inside(estimator: Any) -> list[tuple[str | None, Any]]:
    """The parts that it runs, each with the user's name for it, if it has one."""
    if is_from(estimator, "fastvote", "BaseVoting"):
        return [
            (each.name, each.estimator) for each in (estimator._preprocessor(), *estimator._voters()) if each
        ]
    if is_from(estimator, "sklearn", "Pipeline"):
        found = [step for step in estimator.steps if not hasattr(step[1], "fit_resample")]
    elif is_container(estimator):
        found = [branch[:2] for branch in branches(estimator)]
    elif (wrapper := opened(estimator)) is not None:
        found = [(None, wrapper.inner)]
    elif (named := getattr(estimator, "__dict__", {}).get("named_estimators_")) is not None:
        found = [*named.items(), ("final_estimator", vars(estimator).get("final_estimator_"))]
    else:
        # The parts of bagging or of a calibration are alike, and a selector's has done its work.
        found = [] if listed(estimator).step else [(None, each) for each in parts_run_by(estimator)[:1]]
    return [(name, part) for name, part in found if not isinstance(part, str | None)]


def paths(estimator: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """It and all its parts, each after what holds it."""
    yield path, estimator
    for name, part in inside(estimator):
        yield from paths(part, path if name is None else (*path, name))


def title(path: tuple[str, ...], part: object) -> str:
    return f"{'__'.join(path)} ({type(part).__name__})" if path else type(part).__name__


def outline(estimator: Any, name: str | None = None, depth: int = 0) -> Iterator[str]:
    """A line for each part."""
    if is_from(estimator, "sklearn", "FrozenEstimator") or is_from(estimator, "fastvote", "EncodedLabels"):
        yield from outline(inside(estimator)[0][1], name, depth)
        return
    rule = f", {estimator._rule()} rule" if is_from(estimator, "fastvote", "BaseVoting") else ""
    yield f"{'  ' * depth}{f'{name}: ' if name else ''}{type(estimator).__name__}{rule}"
    for own, part in inside(estimator):
        yield from outline(part, own, depth + 1)


def blockers(estimator: Any, reasons: dict[int, str]) -> list[str]:
    """A line for each innermost part that is not native. `reasons` are from compiling, by address."""
    lines: dict[str, None] = {}

    def visit(path: tuple[str, ...], part: Any) -> bool:
        below = [visit(path if name is None else (*path, name), each) for name, each in inside(part)]
        reason = reasons.get(id(part))
        if (
            is_from(part, "sklearn", "TransformedTargetRegressor")
            and invertible_steps(part.transformer_) is None
        ):
            reason = f"the inverse of its {type(part.transformer_).__name__} has no native form"
        elif any(below):
            return True
        elif reason and is_from(part, "sklearn", "BaseThresholdClassifier"):
            reason = "its threshold is not on the probabilities of two classes"
        if reason is None and not below and (known(part) is None or not listed(part).model):
            is_model = hasattr(part, "predict") and not hasattr(part, "transform")
            reason = f"{type(part).__name__} has no native form" if is_model else why_not_native(part)
        if reason is not None:
            lines[f"{title(path, part)}: {reason}"] = None
        return reason is not None

    visit((), estimator)
    return list(lines) or list(dict.fromkeys(reasons.values()))
