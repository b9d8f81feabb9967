"""What `prediction_plan()` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from textwrap import indent
from typing import Literal

from .._compile.branching import BranchColumns, is_container
from .._compile.models import Version
from .._compile.nodes import Host, NotNative, Value
from .._compile.steps import why_not_native
from .._compile.tables import USUAL_FORM
from .._members.calling import Member, quietly, with_openmp
from .._members.registry import leaf_steps
from .._members.wrappers import used_branches
from .profile import Profile
from .settings import Settings
from .vote import hosts_of


def _details(reason: str | None, handed_back: int, share: float | None) -> str:
    text = f", because {reason}" if reason else ""
    text += f", but for {handed_back:,} row{'s' * (handed_back > 1)} in its own code" if handed_back else ""
    return text if share is None else f"{text} [{share:.0%} of the time]"


@dataclass(frozen=True)
class StepPlan:
    """How one step before a member's model runs, and if not natively, why."""

    name: str  # That of its class.
    # A container is "partly native" if some of its branches run their own code.
    runs: Literal["native", "partly native", "own code"]
    reason: str | None = None
    members: int = 1  # How many members it runs for, once.
    # The next two are measured on the rows that the plan was given, if any.
    handed_back: int = 0  # The rows that its own code also ran on, though it is native.
    share: float | None = None  # Of the whole call's time. A container's is without its branches' own code.
    # For a ColumnTransformer or a FeatureUnion: each branch's name, with its steps.
    branches: tuple[tuple[str, tuple[StepPlan, ...]], ...] = ()

    __module__ = "fastvote"

    @property
    def native(self) -> bool:
        return self.runs == "native"

    def __str__(self) -> str:
        once = f", once for {self.members} members" if self.members > 1 else ""
        lines = [f"{self.name}: {self.runs}{once}{_details(self.reason, self.handed_back, self.share)}"]
        for name, steps in self.branches:
            lines += [
                f"  {name}" if steps else f"  {name}: passthrough",
                *(indent(str(each), "    ") for each in steps),
            ]
        return "\n".join(lines)


@dataclass(frozen=True)
class MemberPlan:
    """How one member's model runs, and if not natively, why."""

    name: str
    runs: Literal["native", "own code", "skipped"]
    reason: str | None = None
    steps: int = 0  # The steps that run before it, with the preprocessor's.
    shared_steps: int = 0  # Those of them that run once for several members.
    # Whether all its code is verified. If not, it gets all of X at once.
    row_by_row: bool = True
    shared: bool = False  # Whether something outside the ensemble may hold it, and so change it.
    step_plans: tuple[StepPlan, ...] = ()
    one_hot: bool = False  # Whether it has no probabilities, so that its label counts as a probability of 1.
    handed_back: int = 0  # As in a `StepPlan`, like the share. Both are without the steps'.
    share: float | None = None
    # How many of the rows that were handed back were refused. The others were too close to call.
    refused: int = 0
    refusal: str | None = None  # What was wrong with the first of them, and in which column.

    __module__ = "fastvote"

    @property
    def native(self) -> bool:
        return self.runs == "native"

    def __str__(self) -> str:
        notes = f"; it refused {self.refused:,} of them, as {self.refusal}" * bool(self.refusal)
        notes += "; it has no probabilities, so its label counts as one-hot" * self.one_hot
        notes += "; it has unverified code, which gets all rows at once" * (
            not self.row_by_row and not self.native
        )
        line = f"{self.name}: {self.runs}{_details(self.reason, self.handed_back, self.share)}{notes}"
        return "\n".join([line, *(indent(f"after {step}", "  ") for step in self.step_plans)])


class PredictionPlan(tuple[MemberPlan, ...]):
    """One `MemberPlan` for each member. It prints the steps that all share, and then each member."""

    __module__ = "fastvote"

    def __repr__(self) -> str:
        voters = [member for member in self if member.runs != "skipped"]
        lines = [
            _for_all(steps, voters)
            for steps in takewhile(_is_common, zip(*(each.step_plans for each in voters)))
        ]
        lines += [str(replace(member, step_plans=member.step_plans[len(lines) :])) for member in self]
        if any(member.native and not member.row_by_row for member in self):
            lines.append("Some steps have unverified code, which gets all rows at once.")
        if shared := ", ".join(member.name for member in self if member.shared):
            lines.append(
                f"Shared, so checked for changes on each call: {shared}. copy.deepcopy makes them private."
            )
        return "\n".join(lines)


def _is_common(steps: Sequence[StepPlan]) -> bool:
    return len(steps) > 1 and all(step.name == steps[0].name and step.members >= len(steps) for step in steps)


def _for_all(steps: Sequence[StepPlan], members: Sequence[MemberPlan]) -> str:
    """One step, as each member runs it."""
    shown = next((step for step in steps if step.runs != "own code"), steps[0])
    others = [
        f"  Its own code also runs for {member.name}, because {step.reason}"
        for member, step in zip(members, steps)
        if step.runs != shown.runs
    ]
    return "\n".join([str(shown), *others])


def plan_of(
    members: Sequence[Member], voters: Sequence[Value], settings: Settings, profile: Profile | None = None
) -> PredictionPlan:
    """`voters` has the value of each member that has weight.

    Without a `profile`, X is taken to suit them all.
    """
    values, reads_chances = iter(voters), settings.classes is not None and settings.rule != "majority"
    return PredictionPlan(
        _member_plan(member, hosts_of([next(values)]), reads_chances, profile)
        if member.weight > 0
        else MemberPlan(member.name, "skipped", "its weight is 0")
        for member in members
    )


def _member_plan(
    member: Member, hosts: list[Host], reads_chances: bool, profile: Profile | None
) -> MemberPlan:
    reasons = {host: why_own_code(host, profile) for host in hosts}
    reason = next(filter(None, reasons.values()), None)
    steps = {
        step: _step_plan(step, host, reasons[host], profile) for host in hosts for step in host.chain()[:-1]
    }
    plan = MemberPlan(
        member.name,
        "own code" if reason else "native",
        reason,
        len(steps),
        sum(step.users > 1 for step in steps),
        all(node.is_known for node in (*steps, *hosts)),
        member.shared or any(step.member.shared for step in steps),
        tuple(steps.values()),
        reads_chances and not hasattr(member.estimator, "predict_proba"),
    )
    if profile is None:
        return plan
    plan = replace(plan, share=sum(map(profile.share, hosts)))
    if reason:
        return plan
    rows, refused = (
        set[int]().union(*(profile.handed_back[host] for host in hosts)),
        max(profile.refused[host] for host in hosts),
    )
    refusal = next(filter(None, map(profile.refusals.get, hosts)), None)
    return replace(plan, handed_back=len(rows), refused=min(refused, len(rows)), refusal=refusal)


def _step_plan(step: Host, model: Host, models_reason: str | None, profile: Profile | None) -> StepPlan:
    reason = step.reason
    if reason is None and (profile is None or (step, model) not in profile.native_steps):
        if profile is not None and step in profile.reasons and not models_reason:
            reason = profile.reasons[step]
        elif models_reason:
            reason = "its model runs its own code"
        elif any(
            later.reason or later.branches for later in model.chain()[model.chain().index(step) + 1 : -1]
        ) or (profile is not None and profile.reasons):
            reason = "a later step runs its own code"
    handed_back = 0 if reason or profile is None else len(profile.handed_back[step])
    ends = step.branches if profile is None else profile.branches.get((step, model), step.branches)
    own = {id(each.member.estimator): each for end in ends for each in end.chain() if each.is_branch}
    plan = _inner_plan(step.member.estimator, own, reason, profile)
    selections = [each for each in own.values() if type(each.member.estimator) is BranchColumns]
    share = None if profile is None else sum(map(profile.share, [step, *selections]))
    return replace(plan, reason=reason, members=step.users, handed_back=handed_back, share=share)


def _inner_plan(
    step: object, hosts: dict[int, Host], outer_reason: str | None, profile: Profile | None
) -> StepPlan:
    """`hosts` has the steps that run apart from their container, by address."""
    host = hosts.get(id(step))
    reason = host.reason if host else None if is_container(step) else why_not_native(step)
    listed = used_branches(step) if is_container(step) else []
    inner = tuple(
        (
            name,
            tuple(
                _inner_plan(leaf, hosts, outer_reason or reason, profile)
                for leaf in ([] if isinstance(own, str) else leaf_steps(own))
            ),
        )
        for name, own, _ in listed
    )
    is_whole = all(plan.native for _, plans in inner for plan in plans)
    return StepPlan(
        type(step).__name__,
        "own code" if outer_reason or reason else "native" if is_whole else "partly native",
        reason,
        share=profile.share(host) if host and profile else None,
        branches=inner,
    )


def why_own_code(host: Host, profile: Profile | None) -> str | None:
    if host.inner_plan is not None:
        return host.inner_plan()[0].reason
    if host.model is None:
        return host.reason
    if profile is not None and (host in profile.native_models or host in profile.reasons):
        return None if host in profile.native_models else profile.reasons[host]
    if (version := with_openmp(host.model.version, None)) is None:
        return "it cannot be checked for changes"
    if profile is not None:
        return "so few rows do not repay checking it for changes"
    try:
        with_openmp(_try_import, host, version)
    except NotNative as why:
        return str(why)
    return None


def _try_import(host: Host, version: Version) -> None:
    assert host.model is not None
    with quietly():
        host.model.imported(version, lambda _: USUAL_FORM).check_on_probes(host.method)
