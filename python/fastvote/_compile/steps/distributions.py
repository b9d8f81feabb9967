"""PowerTransformer, QuantileTransformer and KBinsDiscretizer. See `functions` for the bounds on errors."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from ..fields import attributes, only
from ..nodes import require
from .functions import inexact
from .scalers import import_standard
from .sheet import Sheet, computed, is_float32

_POWER = attributes("copy lambdas_ method standardize _scaler")
_QUANTILE = attributes(
    "copy ignore_implicit_zeros n_quantiles n_quantiles_ output_distribution quantiles_ references_ subsample"
)
_BINS = attributes("bin_edges_ dtype encode n_bins n_bins_ quantile_method strategy subsample _encoder")
# A power's bound holds for so many standard deviations or, where those are not known, up to this size.
_DEVIATIONS, _USUAL_SIZE = 32, 4096.0
# With a normal output, scikit-learn takes a value this near an end for the end, and a share this near 0 or 1.
_MARGIN = 1e-7
# Within so many deviations, a share's rounding moves the normal output by less than this.
_NORMAL_SIZE, _NORMAL_ERROR = 4, 4e-12


def _registers(sheet: Sheet, output: Any) -> np.ndarray:
    require(not sheet.is_sparse, "it has no native form for a sparse X")
    require(not is_float32(output), "it computes in float32")
    return sheet.plain(sheet.checked(nan=True))["register"]


def import_power(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _POWER)
    results = sheet.tape.add(step.method.replace("-", "_"), _registers(sheet, output), c=step.lambdas_)
    sizes = abs(step._scaler.mean_) + _DEVIATIONS * step._scaler.scale_ if step.standardize else _USUAL_SIZE
    require(np.isfinite(sizes + step.lambdas_).all(), "it was fitted on a column without values")
    # The exponential magnifies the logarithm's rounding by the size of its argument.
    columns = inexact(sheet, results, sizes, 7 + 3 * np.log1p((2 + abs(step.lambdas_)) * sizes))
    if not step.standardize:
        return columns
    return import_standard(step._scaler, sheet._replace(columns=columns, sample=output), output)


def import_quantiles(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _QUANTILE)
    tape, is_normal = sheet.tape, step.output_distribution == "normal"
    require((np.diff(step.quantiles_, axis=0) >= 0).all(), "its quantiles are not in order")
    lists = [tape.table("lists", np.concatenate([own, step.references_])) for own in step.quantiles_.T]
    shares = tape.add("share", _registers(sheet, output), c=lists, d=_MARGIN * is_normal)
    if not is_normal:
        return inexact(sheet, shares, 1, 2)
    deviations, least = (
        tape.add("apply", shares, c=tape.table("functions", "probit")),
        _MARGIN - np.spacing(1),
    )
    # The ends are infinite, and then exactly the limits.
    tape.add("near", tape.add("replace", tape.add("absolute", deviations), c=np.inf, d=0), c=_NORMAL_SIZE)
    return computed(tape.add("clip", deviations, c=ndtri(least), d=ndtri(1 - least)), _NORMAL_ERROR)


def import_bins(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _BINS)
    x = sheet.rounded(sheet.plain(sheet.checked(nan=False))["register"], is_float32(output))
    lists = [sheet.tape.table("lists", np.append(edges[1:-1], np.inf)) for edges in step.bin_edges_]
    bins = sheet.tape.add("rank", x, c=lists)
    if step.encode == "ordinal":
        return computed(bins)
    columns = computed(np.repeat(bins, step.n_bins_))
    columns["category"], columns["on"] = np.concatenate([*map(np.arange, step.n_bins_)]), 1
    return columns
