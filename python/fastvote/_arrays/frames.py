"""What frames and series of predictions say about their rows and columns, and how they are matched up."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_BY_POSITION = "To match rows by position, pass .to_numpy() or .reset_index(drop=True)"
_FRAMES = {("polars", "DataFrame"): "polars", ("pyarrow", "Table"): "pyarrow"}


def is_dask(given: Any) -> bool:
    # xarray's objects have `__dask_graph__` too, whatever they hold.
    return hasattr(type(given), "__dask_graph__") and hasattr(given, "npartitions")


def is_frame(given: Any) -> bool:
    return hasattr(type(given), "columns") and hasattr(given, "dtypes")


def column_names(frame: Any) -> list[Any]:
    return frame.columns.tolist() if hasattr(frame.columns, "tolist") else list(frame.columns)


def _class_of(X: object) -> tuple[str, str]:
    return str(type(X).__module__).partition(".")[0], type(X).__name__


def frame_library(X: Any) -> str | None:
    """The library whose frame X is, if any."""
    if hasattr(type(X), "iloc"):
        return "pandas" if X.ndim == 2 and not hasattr(type(X), "npartitions") else None
    return _FRAMES.get(_class_of(X))


def is_arrow_column(X: object) -> bool:
    return _class_of(X)[0] == "pyarrow" and _class_of(X)[1].endswith("Array")


def names_of(frame: Any) -> list[Any]:
    return frame.schema.names if frame_library(frame) == "pyarrow" else column_names(frame)


def whole_table(X: Any) -> Any:
    """pyarrow's record batch as a table. Anything else is as it was."""
    return sys.modules["pyarrow"].Table.from_batches([X]) if _class_of(X) == ("pyarrow", "RecordBatch") else X


def columns_of(frame: Any) -> list[Any]:
    if hasattr(frame, "get_columns"):
        return frame.get_columns()
    return [frame.iloc[:, at] for at in range(len(frame.columns))]


def float_columns(frame: Any) -> list[np.ndarray] | None:
    """Those of a small pandas frame of floats, where a copy is quicker than a Series for each."""
    if index_of(frame) is None or frame.size > 50_000:
        return None
    types = {*frame.dtypes.tolist()}
    return list(frame.to_numpy().T) if len(types) == 1 and str(*types) in ("float64", "float32") else None


def index_of(given: Any) -> Any:
    """A pandas object's index; else None."""
    return given.index if hasattr(type(given), "iloc") and not hasattr(given, "npartitions") else None


def _kind(dtype: Any) -> str:
    """NumPy's letter for a type of pandas' or polars'."""
    if hasattr(dtype, "is_float"):
        if dtype.is_numeric():
            return "i" if dtype.is_integer() else "f"
        return "b" if str(dtype) == "Boolean" else "O"
    return "O" if dtype.kind in "OUT" else dtype.kind


def kinds_of(frame: Any) -> list[str]:
    return [_kind(dtype) for dtype in frame.dtypes]


def aligned_columns(frames: Sequence[Any], arrays: list[Any], titles: Sequence[str]) -> list[Any] | None:
    """Puts frames with the same column names in one order, in `arrays`. Returns the first frame's names.

    Frames with no name in common are matched by position.
    """
    orders: list[tuple[str, list[Any]]] = []
    for at, frame in enumerate(frames):
        if not is_frame(frame) or arrays[at].ndim < 2:
            continue
        own = column_names(frame)
        if any(own == order for _, order in orders):
            continue
        texts = list(map(str, own))
        title, order = next((each for each in orders if {*texts} & {*map(str, each[1])}), (None, own))
        if title is None:
            orders.append((titles[at], own))
        elif sorted(texts) == sorted(map(str, order)) and len({*texts}) == len(texts):
            places = {text: place for place, text in enumerate(texts)}
            arrays[at] = arrays[at][:, [places[str(name)] for name in order]]
        else:
            raise ValueError(
                f"{titles[at]} has the columns {own}, but {title} has {order}. "
                + _out_of_place(frame, frames[titles.index(title)])
            )
    return orders[0][1] if orders else None


def _out_of_place(one: Any, other: Any) -> str:
    """What to do about two frames whose columns overlap in part."""
    first, second = (
        {str(name): kind for name, kind in zip(column_names(own), kinds_of(own))} for own in (one, other)
    )
    if not_floats := [name for name, kind in (first | second).items() if kind != "f"]:
        return f"{not_floats} look out of place, as they are not floats. Keep only the predictions"
    if first.keys() - second.keys() and second.keys() - first.keys():
        common, rest = sorted(first.keys() & second.keys()), sorted(first.keys() ^ second.keys())
        return (
            f"Either {common} are out of place, and only {rest} are predictions; or each lacks a class, and "
            "needs a column of zeros for it"
        )
    odd = sorted(first.keys() ^ second.keys())
    return f"{odd} look out of place. If they are classes, add zeros for a class that a member does not know"


def _counts_rows(index: Any) -> bool:
    """Whether it is the index that pandas gives by default, which identifies nothing."""
    plain = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    return bool(
        plain
        and index.is_monotonic_increasing
        and index.is_unique
        and (index[0], index[-1]) == (0, len(index) - 1)
    )


def _places(keys: Any, index: Any) -> np.ndarray:
    """Where each key is in the index; -1 where it is not, and for all if the index repeats a key."""
    rows = len(index)
    if rows > 1000 and getattr(index.dtype, "storage", None) == "pyarrow" and keys.dtype == index.dtype:
        # A lookup would make a Python string of every key, and this does not.
        codes = index.append(keys).factorize(use_na_sentinel=False)[0]
        return np.where((codes[rows:] < rows) & (codes[rows - 1] == rows - 1), codes[rows:], -1)
    return index.get_indexer(keys) if index.is_unique else np.full(rows, -1)


class RowOrder:
    """The order of the rows in the first of several pandas objects, into which the others are put."""

    def __init__(self, index: Any = None, whose: str = "") -> None:
        # The first default index and the first of any other sort, each beside its owner.
        self._firsts: dict[bool, tuple[Any, str]] = {}
        if index is not None and len(index):
            self._firsts[_counts_rows(index)] = (index, whose)

    def arranged(self, values: np.ndarray, index: Any, whose: str) -> np.ndarray:
        """`values` have this index, or None."""
        if (
            index is None
            or not len(index)
            or any(len(first) != len(index) for first, _ in self._firsts.values())
        ):
            return values
        if any(index is first for first, _ in self._firsts.values()):
            return values
        counts = _counts_rows(index)
        if counts not in self._firsts:
            self._firsts[counts] = (index, whose)
            if len(self._firsts) == 2:
                self._refuse_shuffled_rows()
            return values
        first, title = self._firsts[counts]
        if counts or first.equals(index):
            return values
        if None in first.names or first.names != index.names:
            raise ValueError(
                f"{whose} and {title} have different indexes. To match rows by key, give both indexes the "
                f"same name, as .set_index('id') does. {_BY_POSITION}"
            )
        places = _places(index, first)
        # One place more takes the keys that the first lacks.
        arranged, filled = (
            np.empty((len(places) + 1, *values.shape[1:]), values.dtype),
            np.zeros(len(places) + 1, bool),
        )
        arranged[places], filled[places] = values, True
        if not filled[:-1].all():
            key = first[[first.duplicated().argmax() if not first.is_unique else filled.argmin()]].tolist()[0]
            fault = (
                f"{title} has the key {key!r} twice"
                if not first.is_unique
                else f"{whose} lacks the key {key!r} of {title}"
            )
            raise ValueError(
                f"rows are matched by their index, but {fault}. Each needs the same keys, once. "
                f"{_BY_POSITION}"
            )
        return arranged[:-1]

    def _refuse_shuffled_rows(self) -> None:
        (counted, one), (other, another) = self._firsts[True], self._firsts[False]
        is_shuffle = (
            other.dtype.kind in "iuf"
            and (other.min(), other.max()) == (0, len(other) - 1)
            and other.is_unique
        )
        if is_shuffle and not other.equals(counted):
            raise ValueError(
                f"{another} has the rows 0 to {len(other) - 1} of {one} in another order. To match them by "
                f"key, call .sort_index() on it. {_BY_POSITION}"
            )
