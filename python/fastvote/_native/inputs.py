"""X, or a step's output, in the form that the extension reads. Arrays and plain columns are not copied."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members.rows import is_polars
from .model_graph import InputFormat, Vocabulary
from .nodes import Holds, NotNative, require

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_READABLE = {np.dtype(code) for code in ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")}
# A frame of floats with fewer rows than this is converted whole, which is quicker than column by column.
_FEW_ROWS = 4096

# A column's values, and the number that each stands for if they are the codes of categories.
Column = tuple[np.ndarray, np.ndarray | None]


class Table:
    """One X, converted at most once for all the models that read it alike.

    Raises NotNative for input that only the models' own code can read.
    """

    def __init__(self, X: Any) -> None:
        require(len(getattr(X, "shape", ())) == 2 and X.shape[0], "X is not a table with rows")
        self.X, self.is_sparse, self.is_frame = X, False, False
        self.is_plain = type(X) is np.ndarray and X.flags.aligned
        # The columns that are not numeric.
        self._named: tuple[int, ...] = ()
        self._given: dict[InputFormat, Any] = {}
        # Equal for inputs that a model's own checks treat alike.
        self.schema: Any
        if type(X) in (np.ndarray, np.memmap):
            self.schema, self._dtypes = (X.dtype, X.shape[1]), {X.dtype}
        elif sparse.issparse(X):
            require(X.format == "csr", "X is not in CSR form")
            self.schema, self._dtypes, self.is_sparse = (
                (type(X), X.dtype, X.indices.dtype, X.shape[1]),
                {X.dtype},
                True,
            )
        elif hasattr(X, "iloc") or is_polars(X):
            own = tuple(X.dtypes) if is_polars(X) else tuple(X.dtypes.tolist())
            names = tuple(X.columns) if is_polars(X) else tuple(X.columns.tolist())
            kinds = list(map(_polars_dtype if is_polars(X) else _pandas_dtype, own))
            self.schema, self.is_frame, self._own_dtypes = (type(X), names, own), True, own
            self._named = tuple(position for position, dtype in enumerate(kinds) if dtype is None)
            self._dtypes = {_FLOAT64 if dtype is None else dtype for dtype in kinds}
        else:
            raise NotNative("X is of an unknown type")
        # Whether arithmetic with float32 parameters stays in float32.
        self.is_float32 = True
        require(self._dtypes, "X has no columns")
        for dtype in self._dtypes:
            require(dtype.kind in "biuf" and dtype.itemsize <= 8, "X is not of a usual number type")
            self.is_float32 &= dtype.itemsize <= (4 if dtype.kind == "f" else 2)

    @property
    def needs_copying(self) -> bool:
        """Whether reading all of it at once would take memory in proportion to its size."""
        X = self.X
        if not self.is_frame:
            return not _is_readable(X.data if self.is_sparse else X)
        if is_polars(X):
            plain = not self._named and np.dtype(bool) not in self._dtypes
            return not plain or max(X.n_chunks("all")) > 1 or any(X.null_count().row(0))
        return not all(
            hasattr(own, "categories") or (isinstance(own, np.dtype) and own.kind != "O")
            for own in self._own_dtypes
        )

    def given(self, input_format: InputFormat) -> Any:
        """The table as the extension reads it. Models that read it alike get the same object."""
        if input_format not in self._given:
            self._given[input_format] = self._read(input_format)
        return self._given[input_format]

    def _read(self, input_format: InputFormat) -> Any:
        if self.is_sparse:
            require(input_format.sparse, "X is sparse")
            require(
                input_format.integers_as_float32 is False
                or not self._has_wide_integers
                or self._largest() <= 2**24,
                "X has large integers",
            )
            return self._entries
        require(input_format.dense and self.X.shape[1] <= core.MAX_DENSE_FEATURES, "X is dense")
        if input_format.hashed:
            require(
                self.is_frame and {*self._named} <= {*input_format.hashed}, "X's categories are elsewhere"
            )
            columns = self._columns.copy()
            for position in input_format.hashed:
                columns[position] = self._hashed(position)
            return columns, False
        vocabularies = input_format.vocabularies(self._named) if input_format.vocabularies else {}
        require(len(vocabularies) == len(self._named), "X has columns that are not numeric")
        rounds = input_format.integers_as_float32 is not False and self._has_wide_integers
        if rounds and (input_format.integers_as_float32 is None or is_polars(self.X)):
            # Which of polars' types the library reads through float32 depends on its version.
            require(self._largest() <= 2**24, "X has large integers")
        if not self.is_frame:
            return (self._numbers[0], True) if rounds else self._matrix
        if not vocabularies:
            return self._numbers
        columns = self._columns.copy()
        for position, vocabulary in vocabularies.items():
            columns[position] = self._coded(position, vocabulary, input_format)
        return columns, False

    def is_ordinary(self) -> bool:
        """Whether it has only numbers, all of them finite and within float32's range."""
        # NaN compares as false.
        return not self._named and self._largest(np.maximum, np.minimum) <= float(np.finfo(np.float32).max)

    def _largest(self, larger: np.ufunc = np.fmax, smaller: np.ufunc = np.fmin) -> float:
        """The largest size of any number. By default, NaN does not count."""
        source = self.X.data if self.is_sparse else self._numbers[0]
        arrays = [source] if isinstance(source, np.ndarray) else [column[0] for column in source if column]
        ends = [reduce.reduce(each, axis=None, initial=0) for each in arrays for reduce in (larger, smaller)]
        return float(abs(np.array(ends, np.float64)).max(initial=0))

    @cached_property
    def _matrix(self) -> np.ndarray:
        return _readable(self.X)

    @cached_property
    def _numbers(self) -> tuple[Any, bool]:
        """A matrix, or the columns with None for those that are not numeric."""
        X = self.X
        if not self.is_frame:
            return self._matrix, False
        if not self._named and all(dtype.kind == "f" for dtype in self._dtypes) and X.shape[0] < _FEW_ROWS:
            nullable = not is_polars(X) and not all(isinstance(own, np.dtype) for own in self._own_dtypes)
            dtype = _FLOAT32 if self.is_float32 else _FLOAT64
            return _readable(X.to_numpy(dtype, na_value=np.nan) if nullable else X.to_numpy()), False
        if (
            not self._named
            and len(set(self._own_dtypes)) == 1
            and X.shape[0] < _FEW_ROWS
            and not is_polars(X)
            and isinstance(self._own_dtypes[0], np.dtype)
        ):
            return _readable(X.to_numpy()), False
        return self._columns, False

    @cached_property
    def _columns(self) -> list[Column | None]:
        named = set(self._named)
        return [None if at in named else (_column(each), None) for at, each in enumerate(self._series)]

    @cached_property
    def _series(self) -> list[Any]:
        return self.X.get_columns() if is_polars(self.X) else [series for _, series in self.X.items()]

    @cached_property
    def _entries(self) -> tuple[np.ndarray, ...]:
        return _readable(self.X.data), _readable(self.X.indices), _readable(self.X.indptr)

    @property
    def _has_wide_integers(self) -> bool:
        return any(dtype.kind in "iu" and dtype.itemsize > 2 for dtype in self._dtypes)

    def _hashed(self, position: int) -> Column:
        require(not is_polars(self.X), "X is a polars frame")
        values = self._series[position].array
        codes, names = (
            (values.codes, values.categories) if hasattr(values, "categories") else values.factorize()
        )
        # Python takes True, 1 and 1.0 for one key, and CatBoost does not.
        require({*map(_kind, {*map(type, names.tolist())})} in ({"text"}, {"int"}), "X has other categories")
        require(
            values.dtype.kind != "O" or hasattr(values, "categories") or isinstance(names[0], str),
            "X has numbers as objects",
        )
        return _readable(codes), np.array(core.category_hashes(list(map(str, names.tolist()))), np.float64)

    def _coded(self, position: int, vocabulary: Vocabulary, input_format: InputFormat) -> Column:
        if is_polars(self.X) and input_format.reads_arrow:
            require(type(self._own_dtypes[position]).__name__ == "Enum", "X has other categories")
            coded = self._series[position].rechunk().to_arrow()
            numbers = _numbered(coded.dictionary.to_pylist(), vocabulary, input_format)
            return coded.indices.cast("int64").fill_null(-1).to_numpy(), numbers
        if is_polars(self.X):
            require(input_format.reads_text and {*map(type, vocabulary)} <= {str}, "X is a polars frame")
            from polars import Float64

            column = self._series[position].cast(str)
            return column.replace_strict(vocabulary, default=np.nan, return_dtype=Float64).to_numpy(), None
        values = self._series[position].array
        if not hasattr(values, "categories"):
            require(input_format.reads_text, "X has a column of text")
            codes, uniques = self._series[position].factorize()
            return _readable(codes), _numbered(uniques.tolist(), vocabulary, input_format)
        # The same categories come again and again, in slices of one frame and in a server's requests.
        last = input_format.lookups.get(position)
        if last is None or last[0] is not values.categories:
            numbers = _numbered(values.categories.tolist(), vocabulary, input_format)
            last = input_format.lookups[position] = (values.categories, numbers)
        return _readable(values.codes), last[1]


def holds(given: Any) -> Holds:
    """What the extension is to expect of a table that `Table.given` returned."""
    return "sparse" if type(given) is tuple and len(given) == 3 else "features"


def _numbered(names: list[Any], vocabulary: Vocabulary, input_format: InputFormat) -> np.ndarray:
    # Python takes True, 1 and 1.0 for one key, and each library has its own view of that and of dates.
    kinds = {_kind(kind) for kind in {*map(type, names), *map(type, vocabulary)}}
    require(len(kinds) <= 1 and None not in kinds, "X has categories of another type")
    numbers = np.array([vocabulary.get(name, np.nan) for name in names], np.float64)
    require(not (input_format.refuses_unseen and np.isnan(numbers).any()), "X has an unseen category")
    return numbers


def _kind(cls: type) -> str | None:
    plain = cls in (str, bool, int, float) or (issubclass(cls, np.generic) and cls is not np.timedelta64)
    return (
        {"U": "text", "b": "bool", "i": "int", "u": "int", "f": "float"}.get(np.dtype(cls).kind)
        if plain
        else None
    )


def _is_readable(array: np.ndarray) -> bool:
    return (array.dtype in _READABLE or array.dtype.kind == "b") and array.flags.aligned


def _readable(array: np.ndarray) -> np.ndarray:
    if _is_readable(array):
        return array.view(np.uint8) if array.dtype.kind == "b" else array
    return array.astype(_FLOAT32 if array.dtype.char == "e" else array.dtype.newbyteorder("="))


def _column(series: Any) -> np.ndarray:
    if isinstance(series.dtype, np.dtype):
        return _readable(series.to_numpy())
    if is_polars(series):
        values = series.to_numpy() if series.dtype.is_numeric() else series.cast(float).to_numpy()
    else:
        values = series.to_numpy(np.float64, na_value=np.nan)
    # An integer column with gaps has become float64 by now.
    exact = series.dtype.is_float() if is_polars(series) else series.dtype.kind == "f"
    require(exact or values.dtype.kind != "f" or not (abs(values) >= 2**53).any(), "X has huge integers")
    return _readable(values)


def _pandas_dtype(dtype: Any) -> np.dtype | None:
    if isinstance(dtype, np.dtype):
        return dtype if dtype.kind in "biuf" else None
    require(not hasattr(dtype, "fill_value"), "X has sparse columns")
    return np.dtype(getattr(dtype, "numpy_dtype", dtype)) if dtype.kind in "biuf" else None


_POLARS_DTYPES = {
    name: np.dtype(name.lower())
    for name in [
        "Float32",
        "Float64",
        *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    ]
} | {"Boolean": np.dtype(bool)}


def _polars_dtype(dtype: Any) -> np.dtype | None:
    return _POLARS_DTYPES.get(type(dtype).__name__)
