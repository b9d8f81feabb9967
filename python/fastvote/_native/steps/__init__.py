"""The importers of steps, by the exact class that each is for.

Steps are *traced*: their own code runs on a few rows, and beside it each importer adds its instructions to a
tape. So containers and number types are seen, and never worked out. An importer is a function
`(step, sheet, output) -> columns`, where `output` is what the step's own code made of the sheet's sample.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._members.known import PLAIN_WRAPPERS, exact_class, known
from ..._members.libraries import ClassKey
from ..._members.records import RecordFormat, Records
from ..._members.wrappers import opened
from ..nodes import Node, NotNative, require
from ..tape import Tape
from . import containers, encoders, imputer, normalizer, polynomial, projections, scalers, selectors
from .sheet import NAN, Sheet, hot_data, raw

_FAMILIES = [encoders, imputer, normalizer, polynomial, projections, scalers, selectors]
_LEAVES: dict[ClassKey | None, Callable[[Any, Sheet, Any], np.ndarray]] = {
    ("sklearn", name): importer for family in _FAMILIES for name, importer in family.IMPORTERS.items()
}


def _in_order(step: Any) -> list[Any] | None:
    """The transformers of a pipeline; None for any other step."""
    if exact_class(step) in PLAIN_WRAPPERS and (inside := opened(step)) is not None:
        return [each for each in (*inside.steps, inside.inner) if not isinstance(each, str | None)]
    return None


def why_not_native(step: Any) -> str | None:
    """None if the step has a native form, for some input at least."""
    key = exact_class(step)
    inner = containers.branches(step) if key in containers.CLASSES else _in_order(step)
    if inner is not None:
        return next(filter(None, map(why_not_native, inner)), None)
    if key not in _LEAVES or (key == ("sklearn", "FunctionTransformer") and step.func is not None):
        return f"{type(step).__name__} has no native form"
    return None


def traced(step: Any, sheet: Sheet) -> Sheet:
    """The step's output. Raises NotNative, or whatever its own code raises for the sample."""
    if (inner := _in_order(step)) is not None:
        for each in inner:
            sheet = traced(each, sheet)
        return sheet
    if reason := why_not_native(step):
        raise NotNative(reason)
    output, key = step.transform(sheet.sample), exact_class(step)
    if key in containers.CLASSES:
        columns = containers.side_by_side(step, sheet, output, traced)
    else:
        columns = _LEAVES[key](step, sheet, output)
    require(len(columns), "it gives no columns")
    require(output.shape[1:] == (len(columns),), "it gives other columns than expected")
    return sheet._replace(columns=columns, sample=output)


def on_features(steps: Sequence[Any], x: Node) -> Node:
    """The node for steps inside a model, which read its features.

    No real rows are at hand, so some are made up.
    """
    sample: Any = np.random.default_rng(0).random((3, x.width))
    if names := tuple(getattr(steps[0], "feature_names_in_", ())):
        sample = Records([dict(zip(names, row)) for row in sample.tolist()], RecordFormat(names)).frame()
    sheet = Sheet(Tape(x.width), (), raw([NAN] * x.width), sample)
    for step in steps:
        require(known(step), f"it has a {type(step).__name__} inside")
        sheet = traced(step, sheet)
    require(
        not sheet.is_sparse and np.asarray(sheet.sample).dtype == np.float64, "its steps do not give float64"
    )
    require(not sheet.tape.depends_on_layout, "its steps depend on how X is laid out")
    columns = sheet.numbers()
    return sheet.tape.node(x, columns["register"], "features", **hot_data(columns))
