"""The array functions, which need only NumPy.

A *stack* is the members' predictions: one array with the members along its first axis, or a list of arrays.
A *rule* reduces a stack to one member's shape, under the members' *weights*.
"""

from importlib import import_module


def __getattr__(name: str) -> object:
    """A saved member can hold the array functions, and the first release pickled them under this path."""
    if name in ("combine_labels", "combine_proba", "combine_values"):
        return getattr(import_module(".functions", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
