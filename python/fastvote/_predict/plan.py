"""What `prediction_plan()` returns."""

from dataclasses import dataclass
from typing import Literal

from .routes import Route


@dataclass(frozen=True)
class MemberPlan:
    """How one member runs, and if not natively, why."""

    name: str
    runs: Literal["native", "own code", "skipped"]
    reason: str | None = None
    steps: int = 0  # The pipeline steps that run before it, in their own code.
    shared_steps: int = 0  # Those of them that run once for several members.

    @classmethod
    def of(cls, route: Route) -> "MemberPlan":
        runs: Literal["native", "own code"] = "native" if route.native else "own code"
        return cls(
            route.final.name,
            runs,
            route.reason,
            len(route.steps),
            sum(bool(step.twins) for step in route.steps),
        )

    @property
    def native(self) -> bool:
        return self.runs == "native"

    def __str__(self) -> str:
        steps = f", after {self.steps} pipeline step{'s' * (self.steps > 1)}" if self.steps else ""
        shared = f" ({self.shared_steps} shared)" if self.shared_steps else ""
        return f"{self.name}: {self.runs}{steps}{shared}" + (
            f", because {self.reason}" if self.reason else ""
        )


class PredictionPlan(tuple[MemberPlan, ...]):
    """One `MemberPlan` for each member. It prints as one line each."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))
