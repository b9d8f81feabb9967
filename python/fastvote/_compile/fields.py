"""Keeps an importer from reading a model that has something it does not know of."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from .nodes import NotNative

# The oldest versions whose models are verified. `make oldest` tests them.
OLDEST = {"LightGBM": "4.0.0", "XGBoost": "2.1.4", "CatBoost": "1.2"}
_EVERY_ESTIMATOR = """
    classes_ feature_names_in_ n_features_in_ n_jobs random_state verbose warm_start
    _metadata_request _skl_callbacks _sklearn_output_config _sklearn_version
"""


def names(*lists: str) -> frozenset[str]:
    return frozenset(" ".join(lists).split())


def attributes(*lists: str) -> frozenset[str]:
    """The names of an estimator's parameters and fitted attributes, with those that any can have."""
    return names(_EVERY_ESTIMATOR, *lists)


def only(found: Iterable[Any], known: frozenset[str]) -> None:
    """A new parameter, attribute or key may change what the model predicts."""
    if not known.issuperset(found):
        raise NotNative(f"its {min(map(str, set(found) - known))!r} is unknown to this release")


def require_version(library: str) -> None:
    installed = sys.modules[library.lower()].__version__
    own, oldest = ([*map(int, re.findall(r"\d+", each))] for each in (installed, OLDEST[library]))
    if own < oldest:
        raise NotNative(f"{library} {installed} is too old: it runs natively from version {OLDEST[library]}")
