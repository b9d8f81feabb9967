"""`compile`: from a fitted estimator to a model that needs nothing else, and the proof that the two agree."""

from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._arrays.frames import frame_library, is_arrow_column, is_dask, whole_table
from .._members.calling import quietly
from .._members.rows import as_rows, row_count
from .._members.schema import Column, Schema
from .._members.stated import Statements, reads_texts
from .._runtime import labels
from .._runtime.model import CompiledModel
from .._runtime.reading import are_records
from .._runtime.runner import LAYOUTS
from . import samples
from .comparison import Comparison
from .parts import blockers, outline
from .programs import NotCompiled, Programs
from .subjects import Subject, subject_of


def compile(estimator: Any, X: Any = None) -> CompiledModel:
    """A snapshot of a fitted estimator that predicts with only NumPy, and is saved as one safe file.

    Parameters
    ----------
    estimator : fitted estimator
        Any whose parts are all native: one of fastvote's ensembles or of scikit-learn's, a pipeline, a
        search, a calibration, a threshold wrapper, or one model alone.
    X : array, sparse matrix, frame or list of dicts, optional
        Rows as they were at training, or as they will be. The model is compared with the estimator on them,
        and keeps none. It is needed unless the estimator shows the types of its columns.

    Returns
    -------
    CompiledModel

    Raises
    ------
    ValueError
        If any parts are not native, with each one's path and the reason; or if the answers differ.

    Examples
    --------
    >>> import fastvote
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = fastvote.compile(fastvote.VotingClassifier().fit(X, y), X)
    >>> fastvote.load(bytes(model)).predict(X[:2])
    array([0, 0])
    """
    if isinstance(estimator, CompiledModel):
        return estimator
    if is_dask(X):
        raise TypeError("compile needs rows in memory; compute a part of X, and pass that")
    X = X.to_pylist() if is_arrow_column(X) else X
    X = whole_table(X) if X is None or are_records(X) or frame_library(whole_table(X)) else as_rows(X)
    X = np.asarray(X, object) if isinstance(X, list | tuple) and not are_records(X) else X
    if row_count(X) == 0:
        raise ValueError("X has no rows; pass some, or None")
    subject = subject_of(estimator, X)
    programs = Programs(subject)
    try:
        with quietly():
            schema = _add_layouts(programs, subject, X)
    except NotCompiled as why:
        lines = "".join(f"\n- {line}" for line in blockers(estimator, why.reasons))
        advice = "\nPassing some training rows as X may help." if X is None and "first rows" in lines else ""
        advice += "\nRows that are float64 may compile." * ("float32" in lines)
        raise ValueError(
            f"this {type(estimator).__name__} cannot be compiled, as parts are not native:{lines}{advice}"
        ) from None
    columns, classes = subject.columns, subject.labels
    names = (
        columns.names.tolist()
        if columns.names is not None
        else [each.name for each in schema.columns]
        if schema and columns.count is None and schema.columns[0].name
        else None
    )
    tolerance = 1e-6 if programs.is_float32 else 1e-9
    description = {
        "summary": "\n".join(outline(estimator)),
        "features": columns.count or len(schema.columns if schema else ()),
        "feature_names": names,
        "columns": [column.spec() for column in schema.columns] if schema else [],
        "classes": [labels.written(own) for own in classes or ()],
        "absent_is_zero": programs.absent_is_zero,
        "ops": programs.ops,
        "readers": programs.readers,
        "programs": programs.listed,
        "check_rows": [],
        "tolerance": tolerance,
    }
    comparison = Comparison(estimator, subject, CompiledModel(core.write_file(description)), tolerance)
    if X is not None:
        comparison.on_given(X)
    checks = comparison.check_rows(programs.listed, schema)
    if X is None and (programs.merges_gaps or not checks):
        raise ValueError("made-up rows cannot show that the compiled model agrees; pass some rows as X")
    return CompiledModel(core.write_file(description | checks))


def _add_layouts(programs: Programs, subject: Subject, X: Any) -> Schema | None:
    """Adds X's own layout, which must compile, and any other that does. Returns the columns read."""
    columns, readers = subject.columns, [subject.preprocessor] if subject.preprocessor else subject.members
    stated = Statements([each.estimator for each in readers], columns)
    if stated.fault is not None:
        raise ValueError(stated.fault.replace("as X= to from_fitted", "as X"))
    schema, rows = stated.schema, None if X is None else samples.first_rows(X)
    if all(reads_texts(each.estimator) for each in readers) or len(getattr(rows, "shape", ())) == 1:
        programs.add("columns", ["a document"] if rows is None or are_records(rows) else list(rows))
        return Schema([Column(schema.columns[0].name if schema else "", "text")], is_series=True)
    if schema is not None and schema.is_series:
        schema = None
    if schema is None and (columns.count is None or are_records(X)):
        # Nothing says what its input is. A step that reads dicts is the likely reason.
        raise NotCompiled({0: "it does not say what its columns are; pass an array or a frame as X"})
    if schema is not None:
        given = samples.as_records(samples.check_rows(schema.columns), schema) if rows is None else rows
        names = [each.name for each in schema.columns] if columns.names is None else columns.names.tolist()
        programs.add("columns", samples.records_sample(given, schema, names))
        are_numbers = all(
            each.kind in ("number", "boolean") and not each.is_category for each in schema.columns
        )
        if not are_numbers or len(schema.columns) != columns.count:
            return schema
        rows = None if are_records(rows) else rows
    elif (
        rows is not None
        and not sparse.issparse(rows)
        and (objects := np.asarray(rows)).dtype.kind in "OU"
        and any(isinstance(each, str) for each in objects.flat)
    ):
        programs.add("columns", objects.astype(object))
        return Schema(Column(str(at)) for at in range(objects.shape[1]))
    assert columns.count is not None
    if rows is None:
        rows = samples.as_matrix(
            samples.check_rows(columns.count, whole=True), columns.count, "sparse_float64"
        )
    own = "sparse_" * (X is not None and sparse.issparse(X)) + (
        "float32" if getattr(X, "dtype", None) == np.float32 else "float64"
    )
    failure = None
    for layout in dict.fromkeys([own, *LAYOUTS[1:]]):
        try:
            programs.add(layout, samples.matrix_sample(rows, layout))
        except (NotCompiled, ValueError, TypeError) as why:
            failure = failure or why
            if X is not None and not programs.listed:
                raise
    if not programs.listed and failure is not None:
        raise failure
    return schema
