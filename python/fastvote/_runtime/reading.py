"""From X as the caller holds it to a table in one of a compiled model's layouts."""

import sys
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, names_of
from .schema import ModelSchema
from .tables import is_sparse, table_of

_MOST_HEADS = 64
# NumPy's letters for the columns that are read where they lie, by the kind in the schema.
_LETTERS = {"text": "UO", "unknown": "UObiuf"}


class Reading:
    """`schema` has those of the `names` that are read. `records` reads dicts, if there are names."""

    def __init__(
        self,
        layouts: Collection[str],
        features: int,
        names: list[str] | None,
        schema: ModelSchema,
        records: core.Schema | None,
        absent_is_zero: bool,
        has_categories: bool,
    ) -> None:
        self._has_categories = has_categories
        self._layouts, self._features, self._names = layouts, features, names
        self._schema, self.records, self._absent_is_zero = schema, records, absent_is_zero
        self._narrow = [column.name for column in schema if column.kind == "float32"]
        # Where the schema's columns are, by a frame's names; and whether they have its types.
        self._positions: dict[Hashable, list[int]] = {}
        self._is_typed: dict[Hashable, bool] = {}

    def table(self, X: Any) -> tuple[str, core.Table]:
        """X has rows, and is an array, a sparse matrix or a frame."""
        if frame_library(X) and self._names is not None:
            return "columns", self._of_frame(X) or self.as_records(X)
        X = X if is_sparse(X) else np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self._features:
            raise ValueError(
                f"X has shape {X.shape}, but the model takes rows of {self._features} features"
                + ". If it is one row, reshape it with X.reshape(1, -1)" * (X.ndim == 1)
            )
        has_numbers, dense = X.dtype.kind in "biuf", {"float64", "float32"} & {*self._layouts}
        if is_sparse(X) and (layout := self._layout("sparse_", X)):
            X = (
                X.tocsr().astype(layout.removeprefix("sparse_"), copy=False)
                if X.dtype.kind == "f"
                else X.tocsr()
            )
            return layout, self._opened(X)
        if not self._absent_is_zero and (is_sparse(X) or not (dense or "columns" in self._layouts)):
            raise ValueError(
                f"the model cannot read {'sparse' if is_sparse(X) else 'dense'} rows, since some of its "
                "parts do not, and to XGBoost an absent entry is not a zero. Pass X as it was when the "
                "model was compiled"
            )
        X = X.toarray() if is_sparse(X) else X
        if "columns" in self._layouts and not (has_numbers and dense):
            return "columns", self._of_array(X)
        try:
            X = X if has_numbers else X.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"X must hold numbers: {error}") from None
        if layout := self._layout("", X):
            return layout, self._opened(X.astype(layout, copy=False) if layout == "float32" else X)
        layout = str(self._layout("sparse_", X))
        rows, columns = np.nonzero(X)
        arrays = (
            X[rows, columns].astype(layout.removeprefix("sparse_")),
            columns,
            rows.searchsorted(np.arange(len(X) + 1)),
        )
        return layout, core.Table.of_sparse(arrays, len(X), None)  # type: ignore[return-value]

    def reads_in_place(self, X: Any) -> bool:
        """Whether `table` makes no copy of X's size. X has rows."""
        if frame_library(X):
            table = None if self._names is None else self._of_frame(X)
            return table is not None and not table.needs_copying
        layout = self._layout("sparse_" if is_sparse(X) else "", X)
        return (
            layout is not None and X.dtype.kind in "biuf" and (layout.endswith("64") or X.dtype == np.float32)
        )

    def as_records(self, X: Any) -> core.Table:
        """A frame or an array, a value at a time: slower, but each is read as its column's type."""
        assert self.records is not None and self._names is not None
        library, used = frame_library(X), [column.name for column in self._schema]
        if library is None:
            return self.records.read([dict(zip(self._names, row)) for row in np.asarray(X).tolist()])
        names = [names_of(X)[at] for at in self._positions_in(X)]
        columns = [X[name].to_pylist() if library == "pyarrow" else X[name].to_list() for name in names]
        return self.records.read([dict(zip(used, row)) for row in zip(*columns)])

    def _layout(self, prefix: str, X: Any) -> str | None:
        wanted = ("float32", "float64") if X.dtype == np.float32 else ("float64", "float32")
        found = next((each for each in wanted if prefix + each in self._layouts), None)
        if found not in (None, wanted[0]):
            raise ValueError(f"some parts of the model are native only for {found}; pass X.astype({found!r})")
        return found and prefix + found

    def _opened(self, X: Any) -> core.Table:
        if (table := table_of(X)) is None:
            raise ValueError(f"X has the type {X.dtype}, which cannot be read")
        return table

    def _of_array(self, X: np.ndarray) -> core.Table:
        if self._names is not None and self._has_categories:
            raise ValueError(
                "the model has columns of categories, and an array does not say whether it holds their "
                "values or their codes. Pass a frame or records"
            )
        if self._names is not None and (
            X.dtype.kind not in "biuf" or self._narrow or any(each.kind == "text" for each in self._schema)
        ):
            return self.as_records(X)
        X = X if X.dtype.kind in "biuf" else X.astype(object)
        places = None if self._names is None else [self._names.index(column.name) for column in self._schema]
        return core.Table.of_columns(list(X.T), len(X), None, places)

    def _positions_in(self, frame: Any) -> list[int]:
        names = tuple(names_of(frame))
        if (positions := self._positions.get(names)) is None:
            # LightGBM writes each space in a name as an underscore.
            found = {str(name).replace(" ", "_"): at for at, name in enumerate(names)} | {
                name: at for at, name in enumerate(names)
            }
            if missing := [column.name for column in self._schema if column.name not in found]:
                raise ValueError(f"X lacks the columns {missing}")
            if twice := [
                column.name
                for column in self._schema
                if len({*names}) < len(names) and names.count(column.name) > 1
            ]:
                raise ValueError(f"X has the columns {twice} more than once")
            positions = [found[column.name] for column in self._schema]
            self._positions = {names: positions} | (
                self._positions if len(self._positions) < _MOST_HEADS else {}
            )
        return positions

    def _of_frame(self, X: Any) -> core.Table | None:
        """None unless its columns can be read where they lie."""
        positions = self._positions_in(X)
        if (table := table_of(X, positions)) is None:
            return None
        if self._narrow and any(
            own.kind == "float32" and kind[1:3] != ("f", 4) for own, kind in zip(self._schema, table.kinds)
        ):
            if any(
                own.kind == "float32" and kind[1] not in "biuf"
                for own, kind in zip(self._schema, table.kinds)
            ):
                return None
            table = table_of(
                _narrowed(
                    X, [names_of(X)[at] for at, own in zip(positions, self._schema) if own.kind == "float32"]
                ),
                positions,
            )
            assert table is not None
        if (is_typed := self._is_typed.get(table.signature)) is None:
            is_typed = all(
                kind[1] in _LETTERS.get(own.kind, "biuf") for kind, own in zip(table.kinds, self._schema)
            )
            self._is_typed = {table.signature: is_typed} | (
                self._is_typed if len(self._is_typed) < _MOST_HEADS else {}
            )
        return table if is_typed else None


def _narrowed(frame: Any, names: list[str]) -> Any:
    library = frame_library(frame)
    if library == "pandas":
        return frame.astype(dict.fromkeys(names, "float32"))
    if library == "polars":
        return frame.cast(dict.fromkeys(names, sys.modules["polars"].Float32))
    for name in names:
        frame = frame.set_column(
            frame.schema.get_field_index(name), name, frame[name].cast("float32", safe=False)
        )
    return frame


def are_records(X: object) -> bool:
    """Whether X is one dict, or a list that starts with one."""
    return isinstance(X, Mapping) or (isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping))
