"""The nodes of a graph. A node also stands for the value that it computes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .. import _fastvote_core as core
from .._members.calling import Member
from .._members.registry import Known

if TYPE_CHECKING:
    from .models import NativeModel, WatchedStep

# "numbers" are a model's raw scores, its probabilities or its predicted values.
Holds = Literal["features", "sparse", "numbers", "labels", "nothing"]
NOT_EXACT = "it needs the exact output of the steps before it"


class NotNative(Exception):
    """The estimator must run its own code. The text says why."""

    # The innermost step that it is about, if any.
    step: object = None


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NotNative(reason)


def why_not(error: Exception) -> str:
    """Any other error comes of another version of a library, a damaged model or too little memory."""
    return str(error) if isinstance(error, NotNative) else f"it could not be imported: {error}"


def importer(package: Literal["importers", "steps"], name: str) -> Callable[..., Any]:
    """The function that the registry names."""
    module, function = name.split(".")
    return getattr(import_module(f"{__package__}.{package}.{module}"), function)


@dataclass(eq=False)
class Node:
    """A native node: the tag of an op in the extension, the nodes that it reads, and its plain data."""

    op: str
    inputs: tuple[Value, ...]
    data: dict[str, Any]
    holds: Holds
    # Its columns or, for labels, the number of classes.
    width: int
    # Whether the member computes this value in float32.
    float32: bool = False
    # Set by `build`. Nodes with the same key and the same inputs are one node.
    built: core.Op | None = None
    key: Hashable = None

    def build(self, n_jobs: int | None) -> core.Op:
        if self.built is None:
            # Forests are large, and two are seldom equal.
            self.key = object() if "tree" in self.op else (self.op, core.digest(self.data)[0])
            self.built = core.Op({self.op: self.data}, n_jobs)
        return self.built

    def forget_arrays(self) -> None:
        """Once it is built, its op has its own copy of them."""
        if self.op != "ensemble":
            self.data = {name: own for name, own in self.data.items() if isinstance(own, int | float | str)}


@dataclass(eq=False)
class Host:
    """A node that runs an estimator's own code on its input's value."""

    # "X" is the caller's input, and "rows" its input in a form that can be split.
    method: Literal["X", "rows", "transform", "outputs", "labels"]
    member: Member
    input: Host | None = None
    # None if the code is unknown.
    known: Known | None = None
    # The classes that its columns or labels refer to, for each output. None in regression.
    classes: list[np.ndarray] | None = None
    # What can run in its place: a model that is imported on first use, or other nodes of this graph.
    model: NativeModel | None = None
    stand_in: Node | None = None
    # Why nothing can run in its place.
    reason: str | None = None
    # If its own code only works on the values of a predictor, that one's `plan`.
    inner_plan: Callable[[], Any] | None = None
    # Functions that raise if its value has the wrong columns for an ensemble that reads it.
    checks: list[Callable[[Any], None]] = field(default_factory=list)
    # How many estimators it runs for.
    users: int = 1
    # For a container: the last host of each branch that runs its own code. See `branching`.
    branches: tuple[Host, ...] = ()
    # And all the hosts inside it that any route has needed.
    inside: dict[Hashable, Host] = field(default_factory=dict)
    # For one of those: that it is, and whether other branches would see an edit of its input.
    is_branch: bool = False
    shares_input: bool = False
    # For a shared step that the graph does not compare on each call.
    watched: WatchedStep | None = None

    def chain(self) -> list[Host]:
        """The steps and then the model that X goes through to give its value."""
        before = self.input.chain() if self.input else []
        return before if self.method in ("X", "rows") else [*before, self]

    @property
    def is_known(self) -> bool:
        """Whether all the code behind its value is, with that of any branches."""
        return self.known is not None and all(own.is_known for each in self.branches for own in each.chain())

    @property
    def splits(self) -> bool:
        """Whether its own code may be given some of the rows."""
        return self.known is not None and self.known.splits


Value = Node | Host


class Prediction(NamedTuple):
    """What a model can give. Only the nodes that a call needs are run."""

    # Its probabilities, or its predicted values.
    outputs: Value
    labels: Value | None = None
    # What its `decision_function` gives, or what its link is applied to.
    scores: Node | None = None


def ancestors(values: list[Value]) -> list[Node]:
    """The native nodes that these values are computed from, each after its inputs."""
    found: dict[Node, None] = {}

    def visit(value: Value) -> None:
        if isinstance(value, Node) and value not in found:
            for each in value.inputs:
                visit(each)
            found[value] = None

    for value in values:
        visit(value)
    return list(found)
