"""Any fitted estimator as the members of a vote."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from .._arrays.frames import frame_library, names_of
from .._estimators.base import BaseVoting
from .._members.boosters import is_booster
from .._members.calling import Member
from .._members.columns import Columns, agreed_columns
from .._members.outputs import own_classes
from .._members.registry import exact_class, known, listed
from .._members.trained import check_trained
from .._predict.settings import Settings
from .._runtime.reading import are_records


class Subject(NamedTuple):
    """An estimator that is not one of fastvote's is the one member of a vote."""

    members: list[Member]
    preprocessor: Member | None
    columns: Columns
    # By the name of each method that it has.
    settings: dict[str, Settings]
    # For each output, the label of each of the settings' classes.
    labels: list[np.ndarray] | None


def subject_of(estimator: Any, X: Any) -> Subject:
    rows = X if frame_library(X) and all(isinstance(name, str) for name in names_of(X)) else None
    if isinstance(estimator, BaseVoting) and listed(estimator).wrapper:
        members = [each._replace(shared=False) for each in estimator._voters()]
        preprocessor, columns = estimator._preprocessor(), Columns.of(estimator)
        preprocessor = preprocessor and preprocessor._replace(shared=False)
        own = estimator._settings()._replace(native=True, batch_size=None, verbose=False)
        settings = {"predict": own} | ({"predict_proba": own} if own.classes else {})
        classes = own.classes
    else:
        if is_booster(estimator) or not hasattr(estimator, "predict"):
            raise TypeError(
                f"this takes a fitted estimator, not a {type(estimator).__name__}; "
                "from_fitted makes one of a raw booster"
            )
        check_trained(title := type(estimator).__name__, estimator)
        members, preprocessor, columns = (
            [Member(title, estimator)],
            None,
            agreed_columns(title, {title: estimator}),
        )
        classes = None if is_regressor(estimator) else own_classes(estimator)
        settings = {"predict": Settings(classes, "majority" if classes else "average")}
        settings |= (
            {"predict_proba": Settings(classes, "average")}
            if classes and hasattr(estimator, "predict_proba")
            else {}
        )
        if (voters := _voters(estimator)) is not None:
            (preprocessor, members), codes = voters, classes and [np.arange(len(classes[0]))]
            rule = "average" if "predict_proba" in settings or not classes else "majority"
            settings = dict.fromkeys(settings, Settings(codes, rule))
    readers = [each.estimator for each in ([preprocessor] if preprocessor else members)]
    if rows is not None and not (
        columns.schema and all(each.kind != "unknown" for each in columns.schema.columns)
    ):
        columns = columns.as_in(rows, readers)
    if columns.count is None and X is not None and not are_records(X) and rows is None and len(X.shape) == 2:
        columns = columns._replace(count=X.shape[1])
    return Subject(members, preprocessor, columns, settings, classes)


def _voters(estimator: Any) -> tuple[Member | None, list[Member]] | None:
    """The steps and members of scikit-learn's vote. As a vote of ours, its members are spared rows."""
    is_pipeline = exact_class(estimator) == ("sklearn", "Pipeline") and len(estimator) > 1
    vote = estimator[-1] if is_pipeline else estimator
    if listed(vote).wrapper != "wrappers.import_theirs" or known(vote) is None:
        return None
    weights, classes = vote._weights_not_none or [1] * len(vote.estimators_), getattr(vote, "classes_", None)
    # Fractions may round to a tie in one order of adding them, and not in another.
    are_plain = all(own > 0 and (own % 1 == 0 or getattr(vote, "voting", "") != "hard") for own in weights)
    are_coded = classes is None or all(
        np.array_equal(each.classes_, np.arange(len(classes))) for each in vote.estimators_
    )
    if not are_plain or not are_coded:
        return None
    members = [Member(f"{at}", *own) for at, own in enumerate(zip(vote.estimators_, map(float, weights)))]
    return Member("preprocessor", estimator[:-1]) if is_pipeline else None, members
