"""The array functions, which need only NumPy.

A *stack* is the members' predictions: one array with the members along its first axis, or a list of arrays.
A *rule* reduces a stack to one member's shape, under the members' *weights*.
"""

# A saved member can hold these functions, and the first release pickled them under this path.
from .functions import combine_labels, combine_proba, combine_values

__all__ = ["combine_labels", "combine_proba", "combine_values"]
