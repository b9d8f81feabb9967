"""A step's input or output, column by column, as registers of a tape."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ... import _fastvote_core as core
from ..._arrays.frames import frame_library, names_of
from ..nodes import NOT_EXACT, require
from ..tables import OBJECTS, ColumnKind
from ..tape import Tape, vocabulary_data

# What a gap in a column is by the time that it reaches a step. NA is pandas', which some steps make NaN.
NAN, NONE, NA, REFUSED = range(4)
# In a fill or a mapping: the own code refuses this value, or might.
REFUSE = object()
# A one-hot code is made of registers of its own only up to this width.
MOST_PLAIN = 2000

COLUMN = np.dtype(
    [
        # A *raw* column is still the table's at position `source`, and has no register yet. Else this is -1.
        ("source", np.int64),
        # The table's column whose number type it still has in the own code. Else -1.
        ("origin", np.int64),
        ("gap", np.int8),
        # For a raw one, what imputers have replaced: pairs of a value and its fill. None if nothing.
        ("fills", object),
        ("register", np.int64),
        # In a one-hot code, it is `on` where its register holds `category`, and else zero. Others have -1.
        ("category", np.int64),
        ("on", np.float64),
        # How far it may be from what the steps' own code gives.
        ("error", np.float64),
        # Whether it is exact all the same wherever it is 0.
        ("exact_zero", np.bool_),
        # In place of a register: which of the tape's sparse `blocks` has it, and where. Else -1.
        ("block", np.int64),
        ("place", np.int64),
    ]
)


def computed(registers: Any, error: Any = 0.0) -> np.ndarray:
    columns = np.zeros(len(registers), COLUMN)
    columns["source"], columns["origin"], columns["fills"], columns["category"] = -1, -1, None, -1
    columns["register"], columns["error"], columns["block"] = registers, error, -1
    return columns


def raw(gaps: Any) -> np.ndarray:
    """All of a table's columns."""
    columns = computed(np.zeros(len(gaps), np.int64))
    columns["source"] = columns["origin"] = np.arange(len(gaps))
    columns["gap"] = gaps
    return columns


def hot_data(columns: np.ndarray) -> dict[str, np.ndarray]:
    """What a node needs beside their registers."""
    return {"categories": columns["category"].copy(), "values": columns["on"].copy()}


def plain_value(value: Any) -> Any:
    """One that can be a key: every NaN is the same object."""
    value = value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufU" else value
    return math.nan if isinstance(value, float) and math.isnan(value) else value


def for_arrays(step: Any, **settings: Any) -> Any:
    """A twin of a step that takes and gives arrays, to ask what it makes of some values."""
    twin = copy(step)
    vars(twin).pop("feature_names_in_", None)
    vars(twin).update(settings, _sklearn_output_config={"transform": "default"})
    return twin


def dtype_of(values: Any) -> np.dtype:
    return (
        values.dtype
        if isinstance(values, np.ndarray) or sparse.issparse(values)
        else np.asarray(values).dtype
    )


def is_float32(values: Any) -> bool:
    """Which of the two float types a step has computed in."""
    require((dtype := dtype_of(values)) in (np.float32, np.float64), f"it computes in {dtype}")
    return dtype == np.float32


class Sheet(NamedTuple):
    """`sample` is what the own code has here for a few rows. It shows the container and the number type."""

    tape: Tape
    # Those of the table's columns; empty for an array of numbers.
    kinds: tuple[ColumnKind, ...]
    columns: np.ndarray
    sample: Any

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.sample)

    @property
    def has_blocks(self) -> bool:
        return bool((self.columns["block"] >= 0).any())

    @property
    def is_frame(self) -> bool:
        return frame_library(self.sample) is not None

    def positions(self, names: Iterable[object]) -> list[int]:
        """Those of a frame's columns."""
        found = {name: at for at, name in enumerate(names_of(self.sample))}
        require(len(found) == len(self.columns), "X has two columns of one name")
        return [found[name] for name in names]

    def depends_on_integers(self, columns: np.ndarray) -> None:
        """Notes that the own code treats these columns differently where all of them are integers."""
        if self.kinds and (origins := columns["origin"][columns["origin"] >= 0].tolist()):
            self.tape.integer_sets.add(tuple(origins))

    def kind(self, column: np.void) -> ColumnKind | None:
        """That of a frame's raw column."""
        if column["source"] < 0 or not self.kinds:
            return None
        kind = self.kinds[column["source"]]
        require(kind.letter in "biufOU", "X has a column that is neither text nor numbers")
        require(kind.mark != "g", "X has small integers or booleans with gaps")
        return kind

    def numbers(self, columns: np.ndarray | None = None, *, inexact: bool = False) -> np.ndarray:
        """A copy of the columns, by default all, with the raw ones read as numbers."""
        columns = (self.columns if columns is None else columns).copy()
        require(inexact or not columns["error"].any(), NOT_EXACT)
        at = np.flatnonzero(columns["source"] >= 0)
        # Only a Python object can be a number where the others are text.
        for position in at if self.kinds else ():
            require((self.kind(columns[position]) or OBJECTS).letter != "U", "X has text for a number")
        refused = columns["gap"][at] == REFUSED
        filled = np.flatnonzero(columns["fills"][at] != None)  # noqa: E711
        # As a number, None would be taken for the NaN that is filled.
        refused[filled] |= columns["gap"][at[filled]] == NONE
        columns["register"][at] = self.tape.numbers(columns["source"][at], refused)
        for position in at[filled]:
            for old, new in columns["fills"][position]:
                columns["register"][position] = self.filled(columns["register"][position], old, new)
        columns["source"], columns["fills"] = -1, None
        return columns

    def filled(self, register: int, old: Any, new: Any) -> int:
        """A register of numbers after an imputer of objects. A row is doubted if its fill is no number."""
        if not isinstance(old, (int, float)):
            return register
        if isinstance(new, (int, float)):
            return self.tape.add("replace", register, c=old, d=new)[0]
        self.tape.add("within", self.tape.add("equals", register, c=old), c=0)
        return register

    def checked(self, *, nan: bool, inexact: bool = False) -> np.ndarray:
        """`numbers`, for a step that refuses infinity, and perhaps NaN."""
        columns = self.numbers(inexact=inexact)
        registers = columns["register"][columns["category"] < 0]
        self.tape.add("within", registers, c=np.finfo(np.float64).max)
        if not nan:
            self.tape.add("present", registers)
        return columns

    def plain(self, columns: np.ndarray) -> np.ndarray:
        """Numbers, with a register for each column of a one-hot code too."""
        hot, columns = columns["category"] >= 0, columns.copy()
        require(not self.is_sparse or hot.sum() <= MOST_PLAIN, "it would make a wide one-hot code dense")
        registers, scaled = (
            self.tape.add("equals", columns["register"][hot], c=columns["category"][hot]),
            columns["on"][hot] != 1,
        )
        registers[scaled] = self.tape.add("scale", registers[scaled], c=columns["on"][hot][scaled])
        columns["register"][hot], columns["category"] = registers, -1
        return columns

    def rounded(self, registers: np.ndarray, float32: bool) -> np.ndarray:
        return self.tape.add("round", registers) if float32 else registers

    def apply(self, action: str, columns: np.ndarray, constants: Any, float32: bool) -> np.ndarray:
        """Numbers after "shift", "scale" or "divide". A one-hot code stays one where its zeros stay zero."""
        constants = np.broadcast_to(np.asarray(constants, np.float64), len(columns))
        keeps_zeros = action != "shift" and bool(np.isfinite(constants).all() and constants.all())
        require(keeps_zeros or not self.is_sparse, "it scales by zero or NaN")
        columns = columns.copy() if keeps_zeros else self.plain(columns)
        columns["origin"] = -1
        columns["exact_zero"] &= keeps_zeros | (constants == 0)
        hot, blurred = columns["category"] >= 0, columns["error"] > 0
        require(not (float32 and blurred.any()), NOT_EXACT)
        columns["register"][~hot] = self.rounded(
            self.tape.add(action, columns["register"][~hot], c=constants[~hot]), float32
        )
        operation = np.divide if action == "divide" else np.multiply
        columns["on"][hot] = operation(columns["on"][hot], constants[hot]).astype(
            np.float32 if float32 else float
        )
        # Twice the error covers this step's rounding, which is far smaller.
        errors, sizes = 2 * columns["error"][blurred], abs(constants[blurred])
        columns["error"][blurred] = (
            errors + sizes * np.finfo(float).eps if action == "shift" else operation(errors, sizes)
        )
        return columns

    def encoded(
        self, position: int, numbers: Mapping[Any, float], unknown: float, *, any_sort: bool = False
    ) -> int:
        """The register with the number for each of a column's values. `numbers` may have NaN and None."""
        column = self.columns[position]
        if column["source"] < 0:
            column = self.plain(self.numbers(self.columns[position : position + 1]))[0]
        fills, kind = column["fills"] or (), self.kind(column)

        def number(value: Any) -> float:
            for old, new in fills:
                value = new if value is old or value == old else value
            return core.REFUSED if value is REFUSE else numbers.get(value, unknown)

        names = [name for name in (*numbers, *(old for old, _ in fills)) if name is not None and name == name]
        # Against categories of text, the own code fails on numbers unless they come as objects.
        only = (
            None
            if any_sort or any(isinstance(name, (int, float)) and name == name for name in numbers)
            else "text"
        )
        data = vocabulary_data({name: number(name) for name in names}, unknown, number(math.nan), only=only)
        if kind is not None:
            gap = NAN if column["gap"] == NA and kind.storage == "masked" else column["gap"]
            null = number(math.nan) if gap == NAN else number(None) if gap == NONE else core.REFUSED
            return self.tape.named(int(column["source"]), data, null)
        register = column["register"] if column["source"] < 0 else ~column["source"]
        return self.tape.add("code", register, c=self.tape.table("vocabularies", data))[0]
