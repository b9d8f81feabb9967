"""A ColumnTransformer or a FeatureUnion of which only some branches run their own code.

Such a branch runs apart from its container, up to its last step that is not native. An `OwnOutput` then
stands for those steps, both when the container is traced and when its own code runs. So they run only once.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from .._arrays.frames import frame_library
from .._members.records import Records
from .._members.registry import Known, known, leaf_steps, listed, parts_run_by
from .._members.wrappers import Branch, positions_of, used_branches
from .nodes import NOT_EXACT, Host, NotNative
from .steps import is_inexact, why_not_native
from .steps.sources import OwnOutput

# By address: why some steps that are native for other input are not for this one.
Failed = Mapping[int, str]
_NONE: Failed = {}


class BranchColumns:
    """The step that gives a ColumnTransformer's branch its columns."""

    def __init__(self, container: Any, branch: Branch) -> None:
        self._container, self._chosen = container, branch.chosen
        names = getattr(container, "feature_names_in_", None)
        self._names = None if names is None else names[positions_of(container, branch)].tolist()

    def transform(self, X: Any) -> Any:
        if type(X) is Records:
            X = X.frame(self._names)
            if self._names is not None and not np.isscalar(self._chosen):
                return X
        key = self._chosen
        if self._names is not None and frame_library(X):
            key = self._names[0] if np.isscalar(key) else self._names
        try:
            return _safe_indexing(np.array(X, object) if isinstance(X, list | tuple) else X, key, axis=1)
        except Exception:
            # It says better what is wrong with X.
            self._container.transform(X)
            raise


def is_container(step: object) -> bool:
    return (listed(step).step or "").startswith("containers")


def _has_any(step: object, addresses: Container[int]) -> bool:
    inner = (leaf for own in parts_run_by(step) for leaf in leaf_steps(own)) if is_container(step) else ()
    return id(step) in addresses or any(_has_any(each, addresses) for each in inner)


def _divided(branch: Branch, failed: Failed) -> tuple[list[Any], list[Any], bool]:
    """Its steps up to the last that is not native; those after; and whether they are one container."""
    if isinstance(branch.step, str):
        return [], [], False
    steps = list(leaf_steps(branch.step))
    count = max(
        (at + 1 for at, step in enumerate(steps) if why_not_native(step) or _has_any(step, failed)), default=0
    )
    return steps[:count], steps[count:], count == 1 and is_container(steps[0]) and id(steps[0]) not in failed


def branch_hosts(host: Host, failed: Failed = _NONE) -> tuple[Host, ...]:
    """For a container: the last host of each branch that runs its own code, at any depth."""

    def after(
        x: Host, step: Any, key: Hashable, facts: Known | None, reason: str, shares: bool = False
    ) -> Host:
        new = Host(
            "transform",
            host.member._replace(estimator=step),
            x,
            facts,
            reason=reason,
            is_branch=True,
            shares_input=shares,
        )
        return host.inside.setdefault((key, x), new)

    def walk(container: Any, given: Host) -> Iterator[Host]:
        for branch in used_branches(container):
            own, _, opens = _divided(branch, failed)
            x, path = given, (id(container), branch.name)
            if own and branch.chosen is not None:
                x = after(x, BranchColumns(container, branch), path, Known(), "it only takes columns")
            if opens:
                yield from walk(own[0], x)
            elif own:
                # These get the container's input itself, or a view of it.
                shares = (
                    branch.chosen is None or np.isscalar(branch.chosen) or isinstance(branch.chosen, slice)
                )
                for step in own:
                    reason = why_not_native(step) or failed.get(id(step), "a later step runs its own code")
                    x = after(x, step, path, known(step), reason, shares)
                yield x

    assert host.input is not None
    # Own code gets X as the caller gave it.
    given = host.input.input if host.input.method == "rows" and host.input.input else host.input
    return tuple(walk(host.member.estimator, given))


def to_blame(container: object, why: NotNative) -> dict[int, str]:
    """The steps inside a container that could run their own code, so that the rest need not."""
    if not is_container(container):
        return {}
    if why.step is not None and why.step is not container and _has_any(container, [id(why.step)]):
        return {id(why.step): str(why)}
    if str(why) != NOT_EXACT:
        return {}
    inner = (leaf for own in parts_run_by(container) for leaf in leaf_steps(own))
    return {
        address: "what follows needs its exact output"
        for leaf in inner
        for address in ([id(leaf)] if is_inexact(leaf) else to_blame(leaf, why))
    }


def is_unchanged(copy: Any, X: Any) -> bool:
    """Whether own code has left its copy of X as it was. In a union, the later branches would see an edit."""
    with suppress(Exception):
        if sparse.issparse(X):
            return bool(copy.data.tobytes() == X.data.tobytes())
        if isinstance(X, np.ndarray):
            return bool(copy.tolist() == X.tolist() if X.dtype.hasobject else copy.tobytes() == X.tobytes())
        return bool(copy is X or (copy.equals(X) if hasattr(X, "equals") else copy == X))
    return False


def joins_by_position(container: Any, X: Any, outputs: Iterable[Any]) -> bool:
    """One that gives pandas joins its branches by their index, so they must have that of X."""
    if (
        vars(container).get("_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        != "pandas"
    ):
        return True
    indexes = [each.index for each in outputs if hasattr(each, "iloc")]
    if hasattr(X, "iloc"):
        return all(each.equals(X.index) for each in indexes)
    return all(np.array_equal(each, np.arange(len(each))) for each in indexes)


def with_outputs(container: Any, outputs: Iterator[tuple[object, Any]], failed: Failed = _NONE) -> Any:
    """A twin that is native throughout. `outputs` has a source and a value for each of `branch_hosts`."""
    new = {}
    for branch in used_branches(container):
        own, rest, opens = _divided(branch, failed)
        if own:
            first = with_outputs(own[0], outputs, failed) if opens else OwnOutput(own, *next(outputs))
            new[branch.name] = make_pipeline(first, *rest) if rest else first
    twin, key = copy(container), "transformers_" if "transformers_" in vars(container) else "transformer_list"
    vars(twin)[key] = [(name, new.get(name, step), *chosen) for name, step, *chosen in vars(container)[key]]
    twin.n_jobs = None
    return twin
