"""An ensemble's members as nodes, for as long as they stay as they are."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._members.calling import Member
from .._members.columns import Columns
from .._members.registry import CLASSES
from .builder import Builder, Classes
from .models import NativeModel, WatchedStep
from .nodes import Prediction, importer

# By estimator and classes. They outlive any one graph, so that a change of one member imports no other again.
Models = dict[Hashable, NativeModel]
# A shared step that takes longer to compare is compared only for a batch that repays it.
_SLOW_SECONDS = 1e-4

# Loaded now, so that a first prediction does not wait for them.
for _row in set(CLASSES.values()):
    if _name := _row.model or _row.wrapper or _row.step:
        importer("steps" if _row.step else "importers", _name)


class Graph:
    """`predictor_of` makes what predicts with one regressor on its own. See `Builder` for the rest."""

    def __init__(
        self,
        members: Sequence[Member],
        preprocessor: Member | None,
        classes: Classes,
        columns: Columns | None,
        earlier: Models,
        *,
        native: bool,
        n_jobs: int | None,
        predictor_of: Callable[[Member], Any],
        stands_alone: bool = False,
    ) -> None:
        self.models: Models = {}

        def model_of(member: Member, own: Classes) -> NativeModel:
            key = (id(member.estimator), member.shared, *(tuple(each.tolist()) for each in own or ()))
            return self.models.setdefault(
                key, earlier.get(key) or NativeModel(member, own, n_jobs, stands_alone)
            )

        builder = Builder(classes, n_jobs, native=native, model_of=model_of, predictor_of=predictor_of)
        x = self.X = builder.X
        if preprocessor is not None:
            builder.member = preprocessor
            x, columns = builder.transform(preprocessor.estimator, x), None
            for host in x.chain():
                host.users = len(members)
        builder.merges_steps = len(members) > 1
        self.predictions: list[Prediction] = []
        for member in members:
            builder.member = member
            self.predictions.append(builder.convert_member(member.estimator, columns, x))
        self.readings = builder.readings
        merged = Counter(host for host, _ in {(host, id(step.estimator)) for host, step, _ in builder.steps})
        for host, step, state in builder.steps:
            # A step that runs its own code for only one member needs no comparing.
            if not step.shared or (host.reason and host.users == 1):
                continue
            if state.seconds > _SLOW_SECONDS and merged[host] == 1 and not host.branches:
                host.watched = None if host.reason else WatchedStep(step.estimator, state)
            else:
                self.readings.note_state(step.estimator, state)
