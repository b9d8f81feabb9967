"""How a model reads its input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .nodes import require

Vocabulary = dict[Any, float]


@dataclass(eq=False)
class InputFormat:
    """How a model turns input other than a float array into numbers."""

    # From the positions of a frame's non-numeric columns to their vocabularies. May raise NotNative.
    vocabularies: Callable[[tuple[int, ...]], dict[int, Vocabulary]] | None = None
    # Features that its own code takes only by name, with the name of each number.
    names: dict[int, list[Any]] = field(default_factory=dict)
    # Features whose values, text or integers, it reads as CatBoost's hashes of their names.
    hashed: tuple[int, ...] = ()
    refuses_unseen: bool = False  # Else an unseen name is missing.
    reads_text: bool = False  # Whether names need not be in a pandas categorical.
    reads_arrow: bool = False  # Whether it matches polars' categories by name, through Arrow.
    reads_objects: bool = True  # Whether it reads an array of Python's numbers as float64.
    # Whether an integer array is cast to float32. None if its parts differ on that.
    integers_as_float32: bool | None = False
    # Whether its nodes take a sparse X, and a dense one. Its own code gets the other.
    sparse: bool = False
    dense: bool = True
    # Whether its nodes, which take no sparse X, give the same answers for one that has been made dense.
    fills_sparse: bool = False
    # Whether what a sparse row lacks is missing, and not zero. None if its parts differ on that.
    absent_is_missing: bool | None = False
    sparse_nan: bool = False  # Whether a sparse row may store NaN, which then means what it does when dense.


def common_format(formats: list[InputFormat]) -> InputFormat:
    """The input that several models read alike."""
    first = formats[0]
    require(
        all((each.names, each.hashed) == (first.names, first.hashed) for each in formats),
        "its parts read categories differently",
    )

    def vocabularies(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        own, *others = (each.vocabularies(positions) if each.vocabularies else {} for each in formats)
        require(all(other == own for other in others), "its parts read categories differently")
        return own

    def values(name: str) -> set[Any]:
        return {getattr(each, name) for each in formats}

    abilities = ("reads_text", "reads_arrow", "reads_objects", "sparse", "dense", "sparse_nan")
    agreed: dict[str, Any] = {name: all(values(name)) for name in abilities}
    for name in ("integers_as_float32", "absent_is_missing"):
        agreed[name] = getattr(first, name) if len(values(name)) == 1 else None
    return InputFormat(vocabularies, first.names, first.hashed, any(values("refuses_unseen")), **agreed)
