"""The categories of a scikit-learn model that has an OrdinalEncoder of its own."""

from typing import Any

import numpy as np

from ..formats import InputFormat, Vocabulary
from ..nodes import require


def read_encoder(encoder: Any, is_categorical: Any) -> tuple[dict[int, list[float]], InputFormat]:
    """For each categorical feature, the number that stands for each code; and how input becomes those."""
    named: dict[int, list[Any]] = {}
    vocabularies: dict[int, Vocabulary] = {}
    pairs = (
        () if is_categorical is None else zip(np.flatnonzero(is_categorical).tolist(), encoder.categories_)
    )
    for feature, categories in pairs:
        listed = [category for category in categories.tolist() if category == category]
        require(None not in listed, "None is one of its categories")
        if categories.dtype.kind not in "biuf":
            require(categories.dtype.kind in "OU", "its categories are dates or durations")
            named[feature] = listed
        require(feature in named or all(abs(own) < 2**53 for own in listed), "its categories are huge")
        vocabularies[feature] = dict(
            zip(listed, map(float, range(len(listed)) if feature in named else listed))
        )

    def by_position(positions: tuple[int, ...]) -> dict[int, Vocabulary]:
        require(set(named) <= set(positions) <= set(vocabularies), "its categorical columns differ")
        return {position: vocabularies[position] for position in positions}

    known = {feature: list(vocabulary.values()) for feature, vocabulary in vocabularies.items()}
    return known, InputFormat(by_position, named, reads_text=True)


def listed_in(words: np.ndarray, numbers: list[float]) -> list[float]:
    """The numbers whose codes have their bits set."""
    codes = np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
    return [numbers[code] for code in codes.tolist() if code < len(numbers)]
