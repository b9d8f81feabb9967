"""CountVectorizer and TfidfVectorizer. The extension counts the terms as it reads the documents."""

import codecs
from typing import Any

import numpy as np

from ... import _fastvote_core as core
from ..fields import attributes, only
from ..nodes import NotNative, require
from ..tape import Feed
from .blocks import block_columns, with_actions
from .characters import letters_data, members, texts_data
from .entries import weighing
from .patterns import words_data
from .sheet import Sheet

_ATTRIBUTES = attributes(
    """
    analyzer binary decode_error dtype encoding fixed_vocabulary_ input lowercase max_df max_features min_df
    ngram_range norm preprocessor smooth_idf stop_words strip_accents sublinear_tf token_pattern tokenizer
    use_idf vocabulary vocabulary_ _stop_words_id _tfidf
    """
)
_SIGMAS = "\N{GREEK SMALL LETTER SIGMA}\N{GREEK SMALL LETTER FINAL SIGMA}"


def why_not_counted(step: Any) -> str | None:
    try:
        least, most = step.ngram_range
        require(
            1 <= least <= most <= core.LONGEST_GRAM,
            f"its ngram_range is not within 1 and {core.LONGEST_GRAM}",
        )
        if step.analyzer == "word":
            require(isinstance(step.token_pattern, str), "it has no token_pattern")
            words_data(step.token_pattern)
    except NotNative as why:
        return str(why)
    return None


def _counter_data(step: Any) -> dict[str, Any]:
    terms, places = list(step.vocabulary_), np.fromiter(step.vocabulary_.values(), np.int64)
    require(np.array_equal(np.sort(places), np.arange(len(terms))), "its vocabulary has gaps")
    analyser, classes = step.analyzer, members(r"\s") if step.analyzer != "word" else {}
    stop_words = sorted(step.get_stop_words() or ()) if analyser == "word" else []
    require(all(isinstance(each, str) for each in (*terms, *stop_words)), "some of its terms are not text")
    if analyser == "word":
        words, classes = words_data(step.token_pattern)
        analyser = {"word": {"words": words, "stop_words": texts_data(stop_words) if stop_words else None}}
    # Finding out when a sigma is final takes a while, and matters only to a model that has met one.
    known, places_of_sigmas = (
        "".join((*terms, *stop_words)),
        classes["starts"].searchsorted([*map(ord, _SIGMAS)], "right"),
    )
    tells = any(each in known for each in _SIGMAS) or bool(np.ptp(places_of_sigmas))
    return {
        "letters": letters_data(bool(step.lowercase), step.strip_accents or None, tells_sigmas_apart=tells),
        "classes": classes,
        "analyser": analyser,
        "sizes": tuple(step.ngram_range),
        "terms": texts_data(map(terms.__getitem__, places.argsort().tolist())),
        "reads_bytes": codecs.lookup(step.encoding).name == "utf-8",
        "binary": bool(step.binary),
    }


def import_vectoriser(step: Any, sheet: Sheet, output: Any) -> np.ndarray:
    only(vars(step), _ATTRIBUTES)
    require(len(getattr(sheet.sample, "shape", [0])) == 1, "it is given a table, and not one column of text")
    kind = sheet.kind(sheet.columns[0])
    require(kind and kind.letter in "OU" and not kind.has_categories, "it is not given plain text")
    require(np.dtype(step.dtype).itemsize >= 4 or step.binary, "its counts can overflow")
    counter = _counter_data(step) | {"position": int(sheet.columns[0]["source"])}
    data = {"features": [], "integer_limit": 0.0, "text": counter}
    counts = Feed.reading("sparse", len(step.vocabulary_), data, sheet.tape.source).node()
    if "_tfidf" in vars(step):
        counts = with_actions(counts, weighing(step._tfidf, output))
    elif output.dtype == np.float32:
        counts = with_actions(counts, [], limit=2**24)
    return block_columns(sheet.tape, counts)
