"""A compiled model: the public class, and saving and loading it."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from .._arrays.frames import is_dask
from .labels import side_by_side
from .runner import Runner
from .schema import ModelSchema, SchemaColumn

type File = str | os.PathLike[str] | IO[bytes]


class CompiledModel:
    """A fitted estimator as one immutable native model. `fastvote.compile` and `fastvote.load` give it.

    Any number of threads may use it, and it pickles as the bytes of its file.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of one for each output
        A classifier's labels.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns of X, if they had any.
    n_features_in_ : int
        Their number.
    schema : tuple
        The ``name``, ``kind`` and ``categories`` of each column that it reads. It prints as a table.
    """

    __module__ = "fastvote"
    __slots__ = ("__weakref__", "_runner")
    _runner: Runner

    def __init__(self, data: bytes, n_jobs: int | None = None) -> None:
        object.__setattr__(self, "_runner", Runner(data, n_jobs))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a compiled model cannot be changed; change the estimator, and compile it again")

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        if not (classes := [each.copy() for each in self._runner.classes]):
            raise AttributeError("a regressor has no classes")
        return classes[0] if len(classes) == 1 else classes

    @property
    def n_features_in_(self) -> int:
        return self._runner.features

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._runner.names is None:
            raise AttributeError("its features have no names")
        return np.array(self._runner.names, object)

    @property
    def schema(self) -> ModelSchema:
        names = self._runner.names or (f"x{at}" for at in range(self._runner.features))
        return self._runner.schema or ModelSchema(SchemaColumn(name, "number") for name in names)

    def predict(self, X: Any) -> Any:
        """The label or the value of each row.

        Parameters
        ----------
        X : array, sparse matrix, frame, Arrow table or batch, dict, or list of dicts
            A Dask array or frame gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        runner = self._runner
        if (found := runner.at_once("predict", X)) is not None:
            return found
        if is_dask(X):
            return self._lazily("predict", X)
        outputs = runner.answer("predict", X)
        return (
            outputs[0]
            if runner.writes_labels or not runner.classes
            else side_by_side(runner.classes, outputs)
        )

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        """``predict_proba(X)`` gives the probabilities in the order of `classes_`, if it has any."""
        if not self._runner.has_probabilities:
            raise AttributeError("the estimator that was compiled has no predict_proba")
        return self._predict_proba

    def _predict_proba(self, X: Any) -> Any:
        if (found := self._runner.at_once("predict_proba", X)) is not None:
            return found
        if is_dask(X):
            return self._lazily("predict_proba", X)
        outputs = self._runner.answer("predict_proba", X)
        return outputs[0] if len(outputs) == 1 else outputs

    def _lazily(self, method: str, X: Any) -> Any:
        import dask

        from .._arrays.lazy import map_rows

        # A task of its own, so that a worker loads it once. Dask already runs one task a core.
        model = dask.delayed(load, pure=True)(bytes(self), n_jobs=1)
        empties = getattr(self, method)(np.empty((0, self.n_features_in_)))
        results = []
        for output, empty in enumerate(empties) if isinstance(empties, list) else [(None, empties)]:
            predict = partial(_predict_block, method, output)
            if hasattr(X, "chunks"):
                results.append(map_rows(predict, [X], empty, model))
                continue
            names = self._runner.classes[output or 0].tolist() if method == "predict_proba" else None
            meta = _as_pandas(empty, X._meta.index, names)
            results.append(X.map_partitions(partial(_predict_partition, predict, names), model, meta=meta))
        return results if isinstance(empties, list) else results[0]

    def save(self, file: File | None = None) -> bytes | None:
        """Write it to a path or to a binary file object. Without either, return its bytes.

        A path gets the whole file or, if saving fails, keeps what it had.
        """
        if file is None:
            return bytes(self)
        if isinstance(file, str | bytes | os.PathLike):
            _replace(os.path.realpath(os.fsdecode(file)), bytes(self))
        else:
            file.write(bytes(self))
        return None

    def __bytes__(self) -> bytes:
        return self._runner.data

    def __reduce__(self) -> tuple[object, ...]:
        return CompiledModel, (bytes(self), self._runner.n_jobs)

    def __repr__(self) -> str:
        runner = self._runner
        classes = " and ".join(str(len(each)) for each in runner.classes)
        facts = [
            f"{runner.features:,} features",
            f"{classes} classes" if classes else "regression",
            f"{len(runner.data):,} bytes",
        ]
        # The summary comes from the file, and must not redraw the terminal.
        summary = "".join(char if char.isprintable() or char == "\n" else "?" for char in runner.summary)
        return f"CompiledModel: {', '.join(facts)}\n{summary}"


def load(file: File | bytes, *, n_jobs: int | None = None) -> CompiledModel:
    """Open what `CompiledModel.save` wrote. It needs only NumPy, and runs no code from the file.

    Parameters
    ----------
    file : path, binary file object or bytes
    n_jobs : int, default=None
        The threads to predict on. None is every core that the process may use.

    Raises
    ------
    ValueError
        If the file is truncated, altered or of another kind, or is in a later format.
    """
    if isinstance(file, bytes | bytearray | memoryview):
        return CompiledModel(bytes(file), n_jobs)
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return load(opened, n_jobs=n_jobs)
    head = file.read(9)
    if not isinstance(head, bytes):
        raise TypeError("the file must be opened in binary mode, as with open(path, 'rb')")
    # A file of another kind may be huge, and its ninth byte is enough to refuse it.
    return CompiledModel(head + file.read() if head[8:] == b"{" else head, n_jobs)


def _replace(path: str, data: bytes) -> None:
    temporary = os.path.join(os.path.dirname(path), f".fastvote-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(temporary, os.stat(path).st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise


def _predict_block(method: str, output: int | None, rows: Any, model: CompiledModel) -> np.ndarray:
    result = getattr(model, method)(rows)
    return result if output is None else result[output]


def _predict_partition(
    predict: Callable[..., np.ndarray], names: list[object] | None, rows: Any, model: CompiledModel
) -> Any:
    return _as_pandas(predict(rows, model), rows.index, names)


def _as_pandas(values: np.ndarray, index: Any, names: list[object] | None) -> Any:
    import pandas as pd

    return (
        pd.Series(values, index, name="prediction")
        if values.ndim == 1
        else pd.DataFrame(values, index, names)
    )
