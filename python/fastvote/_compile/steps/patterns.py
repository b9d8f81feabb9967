"""A `token_pattern` as one for Rust's `regex` crate that means the same.

The two libraries differ on characters, so Python's is asked about those. Each character becomes one byte, its
*class*, which says which of the pattern's sets have it. What is left is order, choice and repetition. Both
take the first way that matches, and agree on these wherever nothing that is repeated can be empty.
"""

import re
import string
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from ..nodes import NotNative, require
from .characters import edges_of, members, ranges_of

# The usual ones need no pattern. By whether they skip a single character.
_RUNS = {
    r"\b\w\w+\b": True,
    r"\b\w{2,}\b": True,
    r"\w{2,}": True,
    r"\b\w+\b": False,
    r"\w+": False,
    r"\w{1,}": False,
}
# To the crate's ASCII `\b`, these bytes are those of words.
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_BOUNDARIES = {"AT_BOUNDARY": r"\b", "AT_NON_BOUNDARY": r"\B"}
_FOREIGN = "its token_pattern has {}, which only Python's own matcher runs"


@lru_cache(32)
def words_data(pattern: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """How the extension finds words, and the characters' classes. Raises NotNative."""
    if (skips_single := _RUNS.get(pattern.removeprefix("(?u)"))) is not None:
        return {"runs": {"skips_single": skips_single}}, members(r"\w")
    try:
        return _translated(pattern)
    except (ImportError, AttributeError, TypeError, ValueError, re.error) as error:
        # Python's parser is private, and may change.
        raise NotNative(f"its token_pattern could not be read: {error}") from None


def _translated(pattern: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    parser, compiler = import_module("re._parser"), import_module("re._compiler")
    tree, sets = parser.parse(pattern), dict[str, np.ndarray]()
    require(tree.getwidth()[0] > 0, _FOREIGN.format("a match that can be empty"))
    require(tree.state.groups <= 2, _FOREIGN.format("several groups"))

    def note(item: tuple[Any, Any]) -> str:
        if repr(item) not in sets:
            repeated = parser.MAX_REPEAT, (1, parser.MAXREPEAT, parser.SubPattern(tree.state, [item]))
            sets[repr(item)] = edges_of(compiler.compile(parser.SubPattern(tree.state, [repeated])))
        return ""

    note(parser.parse(r"\w")[0])
    _written(tree, note)
    starts, within = ranges_of(list(sets.values()))
    kinds, classes = np.unique(within, axis=0, return_inverse=True)
    spare = [sorted({*range(256)} - {*_WORD_BYTES}), list(_WORD_BYTES)]
    require(len(kinds) <= len(_WORD_BYTES), _FOREIGN.format("very many different characters"))
    codes = np.array([spare[is_word].pop() for is_word in kinds[:, 0]])

    def as_bytes(item: tuple[Any, Any]) -> str:
        listed = "".join(rf"\x{code:02x}" for code in codes[kinds[:, list(sets).index(repr(item))] == 1])
        return f"[{listed}]" if listed else r"[^\x00-\xff]"

    return {"pattern": _written(tree, as_bytes)}, {"starts": starts, "classes": codes[classes]}


def _written(tree: Any, of_set: Callable[[tuple[Any, Any]], str], *, repeats: bool = False) -> str:
    parts = []
    for item in tree:
        match str(item[0]), item[1]:
            case (("LITERAL" | "NOT_LITERAL" | "ANY" | "IN"), _):
                parts.append(of_set(item))
            case "AT", place if str(place) in _BOUNDARIES:
                parts.append(_BOUNDARIES[str(place)])
            case "BRANCH", (_, choices):
                parts.append(f"(?:{'|'.join(_written(each, of_set, repeats=repeats) for each in choices)})")
            case "SUBPATTERN", (group, 0, 0, inner) if group is None or not repeats:
                parts.append(f"({'' if group else '?:'}{_written(inner, of_set, repeats=repeats)})")
            case ("MAX_REPEAT" | "MIN_REPEAT") as kind, (least, most, inner) if (
                inner.getwidth()[0] > 0 and most > 0
            ):
                count = f"{{{least},{'' if str(most) == 'MAXREPEAT' else most}}}" + "?" * (
                    kind == "MIN_REPEAT"
                )
                parts.append(f"(?:{_written(inner, of_set, repeats=repeats or most > 1)}){count}")
            case _:
                raise NotNative(_FOREIGN.format("an anchor, a look-around, a reference or a part like those"))
    return "".join(parts)
