"""PolynomialFeatures."""

from typing import Any

import numpy as np

from ... import _fastvote_core as core
from ..fields import attributes, only
from ..nodes import require
from .sheet import Sheet, computed, is_float32

_ATTRIBUTES = attributes(
    "degree include_bias interaction_only n_output_features_ order _max_degree _min_degree _n_out_full"
)


def import_polynomial(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    require(not sheet.is_sparse, "it multiplies sparse columns")
    require(step._n_out_full <= core.MAX_DENSE_FEATURES, "it makes too many features")
    features, float32 = sheet.plain(sheet.checked(nan=False))["register"], is_float32(output)
    settings = (step._min_degree, step._max_degree, step.interaction_only, step.include_bias)
    terms = list(step._combinations(len(features), *settings))
    registers: dict[tuple[int, ...], Any] = {
        (): sheet.tape.add("constant", features[0], c=1)[0],
        **{(at,): own for at, own in enumerate(features)},
    }
    # As in its own code, a term is its first feature times the product of the others.
    for degree in range(2, step._max_degree + 1):
        new = sorted({term[-degree:] for term in terms if len(term) >= degree})
        rest, firsts = [registers[term[1:]] for term in new], features[[term[0] for term in new]]
        registers |= zip(new, sheet.rounded(sheet.tape.add("product", rest, firsts), float32))
    return computed([registers[term] for term in terms])
