"""X as the matrix of numbers that a native member reads."""

from typing import Any

import numpy as np
from scipy import sparse

from .._members.rows import is_polars
from .importers.forms import InputFormat, NotNative, Vocabulary, require

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Table:
    """One X, converted at most once for all the members that read it alike.

    Raises NotNative for input that only the members' own code can read.
    """

    def __init__(self, X: Any) -> None:
        if isinstance(X, (list, tuple)):
            require(len(X) and isinstance(X[0], (list, tuple, np.ndarray)), "X is not a table")
            try:
                X = np.asarray(X)
            except ValueError:
                raise NotNative("X is ragged") from None
        require(len(getattr(X, "shape", ())) == 2 and X.shape[0], "X is not a table with rows")
        self.X = X
        # Equal for inputs that a member's own checks treat alike; None for a plain array.
        self.schema: tuple[Any, ...] | None = None
        self.is_sparse = sparse.issparse(X)
        self._named: list[int] = []  # The columns that are not numeric.
        self._plain: np.ndarray | None = None
        if type(X) in (np.ndarray, np.memmap) or self.is_sparse:
            dtypes = [X.dtype]
            if self.is_sparse:
                require(X.format in ("csr", "csc") and X.has_canonical_format, "X is not in canonical form")
                self.schema = (type(X), X.dtype, X.indices.dtype)
            require(X.dtype.kind in "biuf", "X is not numeric")
        elif hasattr(X, "iloc") or is_polars(X):
            self.schema = (type(X), tuple(X.columns), own := tuple(X.dtypes))
            kinds = list(map(_polars_dtype if is_polars(X) else _pandas_dtype, own))
            self._named = [position for position, dtype in enumerate(kinds) if dtype is None]
            dtypes = list({_FLOAT64 if dtype is None else dtype for dtype in kinds})
        else:
            raise NotNative("X is of an unknown type")
        require(dtypes and all(dtype.itemsize <= 8 for dtype in dtypes), "X is wider than float64")
        self._has_long_integers = any(dtype.kind in "iu" and dtype.itemsize > 2 for dtype in dtypes)
        self._dtypes = dtypes
        # Whether arithmetic with float32 parameters stays in float32.
        self.is_float32 = np.result_type(*dtypes, _FLOAT32) == _FLOAT32

    def matrix(self, input_format: InputFormat) -> np.ndarray:
        vocabularies = input_format.vocabularies(self._named) if input_format.vocabularies else {}
        require(len(vocabularies) == len(self._named), "X has columns that are not numeric")
        if self.is_sparse and input_format.absent != 0:
            return self._densified(input_format.absent)
        plain = self.numbers()
        if input_format.integers_as_float32 and self._has_long_integers and not hasattr(self.X, "iloc"):
            require(not is_polars(self.X) or not exceeds(plain, 2**24), "X has large integers")
            return plain if is_polars(self.X) else plain.astype(np.float32)
        if vocabularies:
            plain = plain.copy(order="F")
            for position, vocabulary in vocabularies.items():
                plain[:, position] = self._numbered(position, vocabulary, input_format)
        return plain

    def numbers(self) -> np.ndarray:
        """The numeric columns, with zeros in place of the others."""
        if self._plain is None:
            X, dtype = self.X, _FLOAT32 if self.is_float32 else _FLOAT64
            if self.is_sparse:
                plain = self._densified(0)
            elif self.schema is None:
                plain = np.require(X, dtype, ["A", "E"])
            else:
                plain = np.require(self._frame_numbers(dtype), dtype, "A")
            # Past this, rounding to float64 and then to float32 can differ from rounding once.
            require(not (self._has_long_integers and exceeds(plain, 2**53 - 1)), "X has huge integers")
            self._plain = plain
        return self._plain

    def _densified(self, absent: float) -> np.ndarray:
        X = self.X
        require(abs(X.data.astype(float, copy=False)).max(initial=0) < 2**53, "X is not finite")
        dense = np.full(X.shape, absent, _FLOAT32 if self.is_float32 else _FLOAT64)
        lines = np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr))
        dense[(lines, X.indices) if X.format == "csr" else (X.indices, lines)] = X.data
        return dense

    def _frame_numbers(self, dtype: np.dtype) -> np.ndarray:
        X, polars = self.X, is_polars(self.X)
        if len(self._dtypes) == 1 and not self._named and (polars or self._dtypes[0].kind == "f"):
            return X.to_numpy() if polars else X.to_numpy(dtype, **_missing_as_nan(X.dtypes))
        plain = np.zeros(X.shape, dtype, order="F")
        for position, column in enumerate(X.get_columns() if polars else (pair[1] for pair in X.items())):
            if position not in self._named:
                options = {} if polars else _missing_as_nan([column.dtype])
                plain[:, position] = column.to_numpy(dtype, **options) if options else column.to_numpy()
        return plain

    def _numbered(self, position: int, vocabulary: Vocabulary, input_format: InputFormat) -> np.ndarray:
        if is_polars(self.X):
            column = self.X.to_series(position)
            require(
                input_format.reads_text and all(type(name) is str for name in vocabulary),
                "X is a polars frame",
            )
            from polars import Float64

            numbers = column.cast(str).replace_strict(vocabulary, default=np.nan, return_dtype=Float64)
            return numbers.to_numpy()
        column = self.X.iloc[:, position]
        if hasattr(column, "cat"):
            codes, names = column.array.codes, column.array.categories
        else:
            require(input_format.reads_text, "X has a column of text")
            codes, names = column.factorize()
        # The last entry is for the code -1, a missing value.
        numbers = np.array([*(vocabulary.get(name, np.nan) for name in names.tolist()), np.nan])
        require(
            not (input_format.refuses_unseen and np.isnan(numbers[:-1]).any()), "X has an unseen category"
        )
        return numbers[codes]

    def irregular_rows(self, accepts_nan: bool) -> np.ndarray:
        """Where there is infinity, a number past float32's range, or an unaccepted NaN."""
        limit = float(np.finfo(np.float32).max)
        values = self.X.data[:, None] if self.is_sparse else self.numbers()
        if not values.size or (-limit <= values.min() and values.max() <= limit):
            return np.empty(0, np.intp)
        found = np.flatnonzero((abs(values) > limit if accepts_nan else ~(abs(values) <= limit)).any(axis=1))
        return self.X.tocoo().row[found] if self.is_sparse else found

    @property
    def is_numeric(self) -> bool:
        return not self._named


def exceeds(values: np.ndarray, limit: float) -> bool:
    """Whether any value but NaN is larger than this in size."""
    largest, least = (reduce.reduce(values, axis=None, initial=0) for reduce in (np.fmax, np.fmin))
    return max(float(largest), -float(least)) > limit


def _pandas_dtype(dtype: Any) -> np.dtype | None:
    require(not hasattr(dtype, "fill_value"), "X has sparse columns")
    if dtype.kind not in "biuf":
        return None
    return np.dtype(getattr(dtype, "numpy_dtype", dtype))


def _missing_as_nan(dtypes: Any) -> dict[str, float]:
    # Asking for it costs a copy, which NumPy's own types do not need.
    return {} if all(isinstance(dtype, np.dtype) for dtype in dtypes) else {"na_value": np.nan}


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
