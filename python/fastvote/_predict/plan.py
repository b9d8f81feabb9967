"""What `prediction_plan()` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._members.calling import Member
from .._native.nodes import Host, NotNative, Value
from .programs import hosts_of


@dataclass(frozen=True)
class MemberPlan:
    """How one member runs, and if not natively, why."""

    name: str
    runs: Literal["native", "own code", "skipped"]
    reason: str | None = None
    steps: int = 0  # The pipeline steps that run before it, in their own code.
    shared_steps: int = 0  # Those of them that run once for several members.
    row_by_row: bool = (
        True  # Whether all its code is known to work row by row. If not, it gets all of X at once.
    )
    shared: bool = False  # Whether something outside the ensemble may hold it, and so change it.

    __module__ = "fastvote"

    @property
    def native(self) -> bool:
        return self.runs == "native"

    def __str__(self) -> str:
        steps = f", after {self.steps} pipeline step{'s' * (self.steps > 1)}" if self.steps else ""
        merged = f" ({self.shared_steps} run once for several members)" if self.shared_steps else ""
        reason = f", because {self.reason}" if self.reason else ""
        whole = "" if self.row_by_row else "; it has unverified code, which gets all rows at once"
        return f"{self.name}: {self.runs}{steps}{merged}{reason}{whole}"


class PredictionPlan(tuple[MemberPlan, ...]):
    """One `MemberPlan` for each member. It prints as one line each."""

    __module__ = "fastvote"

    def __repr__(self) -> str:
        lines = list(map(str, self))
        if shared := ", ".join(member.name for member in self if member.shared):
            lines.append(
                f"Shared, so checked for changes on each call: {shared}. copy.deepcopy makes them private."
            )
        return "\n".join(lines)


def plan_of(members: Sequence[Member], voters: Sequence[Value]) -> PredictionPlan:
    """`voters` has the value of each member that has weight."""
    values = iter(voters)
    return PredictionPlan(
        _member_plan(member, hosts_of([next(values)]))
        if member.weight > 0
        else MemberPlan(member.name, "skipped", "its weight is 0")
        for member in members
    )


def _member_plan(member: Member, hosts: list[Host]) -> MemberPlan:
    reason = next(filter(None, map(_why_not_native, hosts)), None)
    steps = {step for host in hosts for step in host.chain()[:-1]}
    return MemberPlan(
        member.name,
        "own code" if reason else "native",
        reason,
        len(steps),
        sum(step.users > 1 for step in steps),
        all(node.known is not None for node in (*steps, *hosts)),
        member.shared,
    )


def _why_not_native(host: Host) -> str | None:
    if host.inner_plan is not None:
        return host.inner_plan()[0].reason
    if host.model is None:
        return host.reason
    version = host.model.version(math.inf)
    assert version is not None
    try:
        host.model.read(version, host.method, None)
    except NotNative as why:
        return str(why)
    return None
