"""What the running Python makes of each character, as the tables that the extension counts text by."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

_COUNT = sys.maxunicode + 1
# Characters are tried so many at a time, since few of them change.
_CHUNK = 256


def _text_of(points: np.ndarray) -> str:
    return np.ascontiguousarray(points, np.uint32).ravel().view(f"U{points.size}").item()


def texts_data(texts: Iterable[str]) -> dict[str, np.ndarray]:
    """A text with a lone surrogate matches nothing, since a document with one is refused."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "lengths": lengths}


def edges_of(runs: re.Pattern[str]) -> np.ndarray:
    """Where the ranges begin and end of the characters that a pattern repeats."""
    found = runs.finditer(_text_of(np.arange(_COUNT)))
    return np.array([edge for match in found for edge in match.span()], np.int64)


def ranges_of(sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From the sets' edges: where each range begins that no edge cuts, and which of the sets have it."""
    starts = np.setdiff1d(np.concatenate([[0], *sets]), [_COUNT])
    return starts, np.column_stack([edges.searchsorted(starts, "right") % 2 for edges in sets])


@cache
def members(pattern: str) -> dict[str, np.ndarray]:
    """Class 1 for the characters that it matches, and 0 for the rest."""
    starts, classes = ranges_of([edges_of(re.compile(f"{pattern}+"))])
    return {"starts": starts, "classes": classes.ravel()}


@cache
def _replacements(lowercase: bool, accents: str | None) -> dict[str, str]:
    """Both act on one character at a time, but for a final sigma. ASCII is left out."""
    prepare = CountVectorizer(lowercase=lowercase, strip_accents=accents).build_preprocessor()
    everything, found = _text_of(np.arange(_COUNT)), dict[str, str]()
    for start in range(128, _COUNT, _CHUNK):
        chunk = everything[start : start + _CHUNK]
        if chunk.lower() != chunk or (accents and _has_accents(chunk)):
            found |= {
                old: new for old in chunk if (new := prepare(old)) != ("" if accents == "ascii" else old)
            }
    return found


def _has_accents(text: str) -> bool:
    return not unicodedata.is_normalized("NFKD", text) or any(map(unicodedata.combining, text))


@cache
def _casing() -> dict[str, np.ndarray]:
    """Class 1 for the characters that keep a sigma before them from being final; 2 for those passed over."""
    points = np.arange(_COUNT, dtype=np.uint32)
    # These capitals would lengthen the text.
    points[[ord(old) for old, new in _replacements(True, None).items() if len(new) > 1]] = ord("A")

    def keeps_sigma(then: str) -> np.ndarray:
        words = np.tile(
            np.array([*map(ord, f"A\N{GREEK CAPITAL LETTER SIGMA}.{then}")], np.uint32), (_COUNT, 1)
        )
        words[:, 2] = points
        return np.array([_text_of(words).lower()]).view(np.uint32)[1::4] == ord(
            "\N{GREEK SMALL LETTER SIGMA}"
        )

    classes = np.where(keeps_sigma(" "), 1, 2 * keeps_sigma("A"))
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    return {"starts": starts, "classes": classes[starts]}


def letters_data(lowercase: bool, accents: str | None, *, tells_sigmas_apart: bool) -> dict[str, Any]:
    replacements = _replacements(lowercase, accents)
    return {
        "lowercase": lowercase,
        "changed": np.fromiter(map(ord, replacements), np.int64),
        "replacements": texts_data(replacements.values()),
        "drops_others": accents == "ascii",
        "casing": _casing() if lowercase and tells_sigmas_apart else None,
    }
