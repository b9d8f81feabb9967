"""PCA and TruncatedSVD. BLAS sums in an order of its own, so each column gets a bound on its error."""

from typing import Any

import numpy as np

from ..fields import attributes, only
from ..nodes import require
from .sheet import Sheet, computed, is_float32

_ATTRIBUTES = attributes(
    """
    algorithm components_ copy explained_variance_ explained_variance_ratio_ iterated_power mean_ n_components
    n_components_ n_iter n_oversamples n_samples_ noise_variance_ power_iteration_normalizer singular_values_
    svd_solver tol whiten _fit_svd_solver
    """
)
# The bound holds for rows up to this many times as long as is usual. Longer ones go to the own code.
_REACH = 8


def _offset(step: Any) -> float:
    """Roughly the length of the mean row, which TruncatedSVD does not keep."""
    squares, variances = step.singular_values_**2, step.explained_variance_
    # A singular value's square is the rows' count times the sum of a variance and a mean's square.
    rows = np.min(squares[variances > 0] / variances[variances > 0])
    return float(np.sqrt(max(squares.sum() / rows - variances.sum(), 0)))


def import_projection(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    matrix, tape = step.components_, sheet.tape
    require(not is_float32(output) and matrix.dtype == np.float64, "it computes in float32")
    given = sheet.plain(sheet.checked(nan=False, inexact=True))
    x, (outputs, inputs) = given["register"], matrix.shape
    mean, eps = getattr(step, "mean_", np.zeros(inputs)), np.finfo(float).eps
    spread = np.sqrt(step.explained_variance_.sum() / max(step.explained_variance_ratio_.sum(), 0.01))
    usual = spread if hasattr(step, "mean_") else np.hypot(spread, _offset(step))
    longest = 2 ** np.ceil(np.log2(np.linalg.norm(mean) + _REACH * usual))
    require(0 < longest < 1e100, "it was fitted on a constant")
    tape.add("stage", x, c=np.arange(inputs))
    data = {"features": inputs, "width": outputs, "matrix": matrix, "longest": longest}
    tape.add("project", x[0], c=tape.table("projections", data))
    registers = tape.add("component", np.full(outputs, x[0]), c=np.arange(outputs))
    registers = tape.add("shift", registers, c=-(mean[None] @ matrix.T)[0])
    columns = computed(registers, (2 + inputs**0.5) * eps * longest * np.linalg.norm(matrix, axis=1))
    columns["error"] += abs(matrix) @ given["error"]
    if getattr(step, "whiten", False):
        return sheet._replace(sample=output).apply(
            "divide", columns, np.sqrt(step.explained_variance_).clip(eps), False
        )
    return columns
