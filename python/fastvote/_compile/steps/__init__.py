"""The importers of steps. The registry names the one for each class.

Steps are *traced*: their own code runs on a few rows, and beside it each importer adds its instructions to a
tape. So containers and number types are seen, and never worked out. An importer is a function
`(step, sheet, output) -> columns`, where `output` is what the step's own code made of the sheet's sample.
"""

from typing import Any

from ..._members.registry import known, leaf_steps, listed, parts_run_by
from ..nodes import NotNative, importer, require
from .entries import import_on_entries
from .functions import is_inexact_function, is_native_function
from .sheet import Sheet
from .sources import OwnOutput, own_sheet
from .text import why_not_counted


def why_not_native(step: Any) -> str | None:
    """None if the step has a native form, for some input at least."""
    for leaf in leaf_steps(step):
        name, row = type(leaf).__name__, listed(leaf)
        if row.step is None:
            return f"{name} has no native form"
        if row.step == "functions.import_function" and not is_native_function(leaf.func):
            return f"its function {getattr(leaf.func, '__name__', 'object')} has no native form"
        # A selector's own estimator has done its work by now.
        inner = parts_run_by(leaf) if row.step.startswith("containers") else ()
        if reason := next(filter(None, map(why_not_native, inner)), None):
            return reason
        if known(leaf) is None:
            return f"{name} has no native form with these options"
        if row.step == "text.import_vectoriser" and (reason := why_not_counted(leaf)):
            return reason
    return None


def is_inexact(step: Any) -> bool:
    """Whether its native form may differ from its own code in the last bits."""
    name = listed(step).step or ""
    if name == "functions.import_function":
        return is_inexact_function(step.func)
    return name.endswith(("import_power", "import_projection", "import_quantiles"))


def traced(step: Any, sheet: Sheet) -> Sheet:
    """A native step's output. Raises NotNative, or what its own code raises for the sample."""
    for leaf in leaf_steps(step):
        try:
            sheet = own_sheet(leaf, sheet.tape) if type(leaf) is OwnOutput else _after(leaf, sheet)
        except NotNative as why:
            why.step = leaf if why.step is None else why.step
            raise
    return sheet


def _after(step: Any, sheet: Sheet) -> Sheet:
    output, name = step.transform(sheet.sample), str(listed(step).step)
    if name == "functions.import_function" and step.func is None and not step.validate:
        return sheet._replace(sample=output)
    is_on_entries = sheet.has_blocks and not name.startswith("containers")
    columns = (import_on_entries if is_on_entries else importer("steps", name))(step, sheet, output)
    require(len(columns), "it gives no columns")
    require(output.shape[1:] == (len(columns),), "it gives other columns than expected")
    return sheet._replace(columns=columns, sample=output)
