"""Columns among predictions that hold something else: ids, the labels themselves, or nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .frames import RowOrder, column_names, columns_of, index_of, kinds_of

# A column that repeats a value among its first so many is no id, which saves reading the rest.
_GLANCE = 1000


def refuse_strays(frame: Any, whose: str) -> None:
    """What one frame shows by itself. Such a column would be taken for a class or for a member."""
    kinds = kinds_of(frame)
    if len(kinds) < 2:
        return
    names = column_names(frame)
    for at, name in enumerate(names):
        if (
            isinstance(name, str)
            and name.partition(": ")[0] in ("", "Unnamed")
            and _is_empty(columns_of(frame)[at])
        ):
            raise ValueError(
                f"{whose} has the empty column {name!r}, as a comma at the end of each line gives. Drop it"
            )
    if not {*kinds} & {*"iuO"}:
        return
    for name, kind, column in zip(names, kinds, columns_of(frame)):
        named = str(name).lower() == "id"
        # A Dask frame's values are not known yet.
        if kind in "iuO" and (named or "f" in kinds) and (_is_lazy(column) or _could_be_ids(column, named)):
            raise _ids(name, whose)


def refuse_common_ids(frames: Sequence[Any], titles: Sequence[str]) -> None:
    """Beside labels, only the other members show which column has the ids: they all have the same."""
    first, *others = frames
    if not others or len(names := column_names(first)) < 2 or _is_lazy(first):
        return
    if not {*kinds_of(first)} & {*"iuO"}:
        return
    alike = [
        name
        for name, kind, column in zip(names, kinds_of(first), columns_of(first))
        if kind in "iuO"
        and all(name in column_names(each) for each in others)
        and _could_be_ids(column, False)
        and all({*each[name].to_list()} == {*column.to_list()} for each in others)
    ]
    # With no other column beside them, they are the predictions: ranks, for example.
    if 0 < len(alike) < len(names):
        raise _ids(alike[0], titles[0])


def refuse_labels(frame: Any, whose: str, labels: np.ndarray, y: Any) -> None:
    """`labels` were read from `y`. A column of them would pass for a perfect member, or for a class."""
    kinds = kinds_of(frame)
    if len(kinds) < 2 or labels.shape not in ((len(frame),), (len(frame), 1)):
        return
    own_names = column_names(y) if labels.ndim == 2 and hasattr(y, "dtypes") else [getattr(y, "name", None)]
    for at, (name, kind) in enumerate(zip(column_names(frame), kinds)):
        if name in own_names or (kind != "f" and "f" in kinds):
            truth = RowOrder(index_of(frame), whose).arranged(labels, index_of(y), "y")
            if columns_of(frame)[at].to_list() == truth.ravel().tolist():
                raise ValueError(
                    f"{whose} has the column {name!r}, which is y itself, not a prediction. "
                    "Drop it. If it is a member that is always right, make it float and name it otherwise"
                )


def _is_lazy(given: Any) -> bool:
    return hasattr(given, "npartitions")


def _is_empty(column: Any) -> bool:
    return not _is_lazy(column) and bool(
        (column.isna() if hasattr(column, "isna") else column.is_null()).all()
    )


def _could_be_ids(column: Any, named: bool) -> bool:
    head = column.head(_GLANCE).to_list()
    if len({*head}) < len(head) or len(column.unique()) < len(column):
        return False
    return named or (len(head) > 1 and not {*head} <= {0, 1})


def _ids(name: object, whose: str) -> ValueError:
    return ValueError(
        f"{whose} has the column {name!r}, which looks like the rows' ids: it would be combined as a "
        f"prediction. Move it out with .set_index({name!r}), or in polars sort by it and drop it. If "
        "it does hold predictions, make it float"
    )
