"""X, or a step's output, as the extension holds it, and as a model's own code sees it. Nothing is copied."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._arrays.frames import frame_library
from .._members.records import Records
from .._runtime.tables import table_of
from .formats import InputFormat
from .nodes import require
from .tape import Tape, sort_of, vocabulary_data

_FLOAT64 = np.dtype(np.float64)


class ColumnKind(NamedTuple):
    """How a frame's column is held. The extension's `Kind` lists the values of each field."""

    storage: str
    letter: str
    size: int
    mark: str = " "

    @property
    def has_categories(self) -> bool:
        return self.storage == "coded" or self.mark in "de"

    @property
    def dtype(self) -> np.dtype | None:
        """None unless it holds plain numbers."""
        is_plain = self.letter in "biuf" and not self.has_categories
        return np.dtype(f"{self.letter}{self.size}") if is_plain else None


OBJECTS = ColumnKind("plain", "O", 8)


class Form(NamedTuple):
    """What a model's own code sees of a table, apart from its values."""

    # "array", "sparse", "objects", "documents", or a frame's library.
    container: str
    width: int
    # Of its numbers. Any other column counts as float64.
    dtypes: frozenset[np.dtype]
    # For a frame, those of its columns.
    kinds: tuple[ColumnKind, ...] = ()
    # Whether a model that takes sparse rows will get them: it is sparse, or has a wide one-hot code.
    prefers_sparse: bool = False
    # After a step that is not exact: how far each feature may be from what the steps' own code gives.
    errors: tuple[float, ...] = ()
    # Those of these features that are exact wherever they are 0.
    exact_zeros: tuple[int, ...] = ()

    @property
    def matrix_width(self) -> int | None:
        """None if it is read a column at a time."""
        return self.width if self.container in ("array", "sparse") else None

    @property
    def is_frame(self) -> bool:
        return self.container in ("pandas", "polars", "pyarrow")

    @property
    def is_float32(self) -> bool:
        """Whether arithmetic with float32 parameters stays in float32."""
        return all(dtype.itemsize <= (4 if dtype.kind == "f" else 2) for dtype in self.dtypes)

    @property
    def has_wide_integers(self) -> bool:
        return any(dtype.kind in "iu" and dtype.itemsize > 2 for dtype in self.dtypes)

    def categories(self, input_format: InputFormat) -> dict[int, tuple[dict[str, Any], float]]:
        """For each column that the model reads by name: its vocabulary, and the number for a gap."""
        require(self.container != "objects" or input_format.reads_objects, "X is an array of objects")
        require(
            self.is_frame or not (input_format.names or input_format.hashed), "it reads categories by name"
        )
        named = tuple(at for at, kind in enumerate(self.kinds) if kind.dtype is None)
        require(all(self.kinds[at].letter in "biufOU" for at in named), "X has a column of another type")
        if input_format.hashed:
            require(self.container == "pandas", f"X is a {self.container} frame")
            require({*named} <= {*input_format.hashed}, "X's categories are elsewhere")
            hashes = vocabulary_data({}, core.REFUSED, core.REFUSED, hashes=True)
            return dict.fromkeys(input_format.hashed, (hashes, core.REFUSED))
        vocabularies = input_format.vocabularies(named) if input_format.vocabularies else {}
        require(len(vocabularies) == len(named), "X has columns that are not numeric")
        found = {}
        for position, vocabulary in vocabularies.items():
            kind, sorts = self.kinds[position], {*map(sort_of, {*map(type, vocabulary)})}
            # Python takes True, 1 and 1.0 for one key, and each library has its own view of that and of
            # dates.
            require(len(sorts) <= 1 and None not in sorts, "its categories are of several types, or dates")
            enum = self.container == "polars" and kind.mark == "e" and input_format.reads_arrow
            require(kind.storage == "coded" or enum or input_format.reads_text, "X has a column of text")
            strict = input_format.refuses_unseen
            options = {"only": next(iter(sorts), None), "judges_all": strict}
            data = vocabulary_data(vocabulary, core.REFUSED if strict else math.nan, math.nan, **options)
            found[position] = data, core.REFUSED if self.has_odd_gaps(kind) else math.nan
        return found

    def has_odd_gaps(self, kind: ColumnKind) -> bool:
        """Whether NumPy gets neither NaN nor None for a gap: pandas' NA, or some category of pyarrow's."""
        return kind.dtype is None and (
            kind.storage == "arrow with NA" or (self.container == "pyarrow" and kind.has_categories)
        )

    def cast_integers(self, tape: Tape, registers: np.ndarray, input_format: InputFormat) -> np.ndarray:
        """The features as a model reads them that casts an array of integers to float32."""
        casts = input_format.integers_as_float32
        if casts is False or (casts and self.container == "pandas"):
            return registers
        # Where it is not sure to cast them, large ones are refused. Small ones are the same either way.
        if self.is_frame and tape.reads_columns:
            tape.integer_limit = 2.0**24 + 1
        elif self.has_wide_integers and casts and self.container == "array":
            return tape.add("round", registers)
        elif self.has_wide_integers:
            tape.add(
                "within", registers[[kind.letter in "iu" for kind in self.kinds] or slice(None)], c=2**24
            )
        return registers


def open_table(X: Any) -> core.Table | None:
    """None for input that only the members' own code can read."""
    return X.table if type(X) is Records else table_of(X)


def form_of(X: Any) -> Form:
    """For an array, a sparse matrix or a frame. Raises NotNative if the extension cannot read it."""
    table = open_table(X)
    require(table, "it is not given a table of numbers, text or categories")
    assert table is not None
    if library := frame_library(X):
        kinds = tuple(map(ColumnKind._make, table.kinds))
        dtypes = frozenset(_FLOAT64 if kind.dtype is None else kind.dtype for kind in set(kinds))
        return Form(library, len(kinds), dtypes, kinds)
    if len(getattr(X, "shape", [0])) == 1:
        return Form("documents", 1, frozenset(), tuple(map(ColumnKind._make, table.kinds)))
    if sparse.issparse(X):
        return Form("sparse", X.shape[1], frozenset([X.dtype]), prefers_sparse=True)
    if X.dtype.kind == "O":
        return Form("objects", X.shape[1], frozenset([_FLOAT64]))
    return Form("array", X.shape[1], frozenset([X.dtype]))


# What a plan assumes where it is given no rows.
USUAL_FORM = Form("array", 0, frozenset([_FLOAT64]))
