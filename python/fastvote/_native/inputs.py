"""X, or a step's output, in the form that the extension reads. Arrays and frames are not copied."""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members.records import Records
from .._members.rows import frame_library, take_rows
from .formats import InputFormat, Kind
from .frames import OBJECTS, ColumnKind, column_kinds, is_readable, open_frame, readable
from .nodes import Holds, Node, NotNative, require
from .tape import Recipe, Tape, sort_of, vocabulary_data

_FLOAT64 = np.dtype(np.float64)
_MOST_RECIPES = 64
# The rows on which native nodes are compared with the own code that they stand for.
SAMPLE_ROWS = 16


class Feed(NamedTuple):
    """What a program is given for a model, and the node between that and the model's own, if any."""

    given: Any
    steps: Node | None = None


class Form(NamedTuple):
    """What a model's own code sees of a table, apart from its values."""

    # "array", "sparse", "objects", "records", or a frame's library.
    container: str
    width: int
    # Of its numbers. Any other column counts as float64.
    dtypes: frozenset[np.dtype]
    # For a frame, those of its columns.
    kinds: tuple[ColumnKind, ...] = ()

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
        if (
            input_format.integers_as_float32 is False
            or not self.has_wide_integers
            or self.container == "pandas"
        ):
            return registers
        if input_format.integers_as_float32 and self.container == "array":
            return tape.add("round", registers)
        # Which of the others it reads through float32 depends on its version, and small ones are the same.
        whole = [kind.letter in "iu" for kind in self.kinds] or slice(None)
        tape.add("within", registers[whole], c=2**24)
        return registers


class Table:
    """One X, converted at most once for all the models that read it alike.

    Raises NotNative for input that only the models' own code can read.
    """

    def __init__(self, X: Any) -> None:
        require(len(getattr(X, "shape", ())) == 2 and all(X.shape), "X is not a table with rows and columns")
        self.X, self.rows, self.frame = X, X.shape[0], None
        self.is_plain = type(X) is np.ndarray and X.flags.aligned
        self._given: dict[Hashable, Any] = {}
        # Equal for inputs that a model's own checks treat alike.
        self.schema: Any
        if type(X) in (np.ndarray, np.memmap):
            self.schema = (X.dtype, X.shape[1])
            if X.dtype.kind == "O":
                self.frame = core.Frame(list(np.asarray(X).T), self.rows)
        elif type(X) is Records:
            self.frame, self.schema = X.opened(), X.schema()
        elif sparse.issparse(X):
            require(X.format == "csr", "X is not in CSR form")
            self.schema = (type(X), X.dtype, X.indices.dtype, X.shape[1])
        elif frame_library(X):
            self.frame, self.head = open_frame(X)
            self.schema = (self.head, self.frame.kinds)
        else:
            raise NotNative("X is of an unknown type")
        if self.frame is None:
            require(X.dtype.kind in "biuf" and X.dtype.itemsize <= 8, "X is not of a usual number type")

    @cached_property
    def form(self) -> Form:
        X, width = self.X, self.X.shape[1]
        if self.frame is None:
            return Form("sparse" if sparse.issparse(X) else "array", width, frozenset([X.dtype]))
        if not (library := frame_library(X)):
            return Form("records" if type(X) is Records else "objects", width, frozenset([_FLOAT64]))
        kinds = column_kinds(self.frame.kinds)
        dtypes = frozenset(_FLOAT64 if kind.dtype is None else kind.dtype for kind in set(kinds))
        return Form(library, width, dtypes, kinds)

    @property
    def kind(self) -> Kind:
        return Kind(self.form.is_float32, self.form.container == "sparse")

    @property
    def needs_copying(self) -> bool:
        """Whether reading all of it at once would take memory in proportion to its size."""
        if self.frame is None:
            return not is_readable(self.X.data if sparse.issparse(self.X) else self.X)
        return not self.form.is_frame or OBJECTS in self.form.kinds or len(self.head) > 2  # type: ignore[arg-type]

    def sample(self) -> "tuple[Table, Any]":
        """Its first rows: as a table, and as a model's own code gets them."""
        table = Table(take_rows(self.X, slice(SAMPLE_ROWS)))
        return table, table.X

    def feed(self, input_format: InputFormat) -> Feed:
        """The table as the extension reads it. Models that read it alike are given the same object."""
        if self.form.container == "sparse":
            require(input_format.sparse, "X is sparse")
            casts = input_format.integers_as_float32 is not False and self.form.has_wide_integers
            require(not casts or _largest(self.X.data) <= 2**24, "X has large integers")
            return self.fed(Recipe())
        return self.fed(recipe_for(self, input_format))

    def fed(self, recipe: Recipe) -> Feed:
        if recipe.key not in self._given:
            X, given = self.X, None
            if recipe.reader is None:
                given = (
                    tuple(map(readable, (X.data, X.indices, X.indptr))) if sparse.issparse(X) else readable(X)
                )
            # Another thread may be doing the same for another model.
            self._given.setdefault(recipe.key, (self.frame, recipe.reader) if given is None else given)
        return Feed(self._given[recipe.key], recipe.steps)

    def new_tape(self) -> Tape:
        return Tape(self.form.width if self.frame is None else None)

    def recipe(self, input_format: InputFormat) -> Recipe:
        form, tape = self.form, self.new_tape()
        require(input_format.dense, "X is dense")
        require(form.container != "records", "X is records")
        categories, registers = form.categories(input_format), ~np.arange(form.width)
        for position in range(form.width if self.frame else 0):
            tape.named(position, *categories.get(position, (None, math.nan if form.kinds else core.REFUSED)))
        return tape.recipe(form.cast_integers(tape, registers, input_format), "features")


def recipe_for(table: Any, input_format: InputFormat) -> Recipe:
    """The table's `recipe`, which the model keeps for others with the same schema."""
    recipes = input_format.recipes
    if (recipe := recipes.get(table.schema)) is None:
        if len(recipes) >= _MOST_RECIPES:
            recipes.clear()
        recipe = recipes[table.schema] = table.recipe(input_format)
    return recipe


def holds(given: Any) -> Holds:
    """What the extension is to expect of a feed's `given`."""
    return "sparse" if type(given) is tuple and len(given) == 3 else "features"


def _largest(numbers: np.ndarray) -> float:
    return float(abs(np.array([numbers.min(initial=0), numbers.max(initial=0)], np.float64)).max())
