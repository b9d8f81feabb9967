"""Skips a case that an old version of a member's library cannot run, or does not store enough for."""

import sys

import pytest
import sklearn
from packaging.version import Version


def needs(member, **least):
    """As in `needs(member, xgboost="3.1")`. A member of another library needs nothing."""
    library = type(member).__module__.partition(".")[0]
    if library in least and Version(sys.modules[library].__version__) < Version(least[library]):
        pytest.skip(f"needs {library} {least[library]}")


def takes_frames_of(maker):
    """scikit-learn takes pyarrow's tables from version 1.7."""
    return not maker.__module__.startswith("pyarrow") or Version(sklearn.__version__) >= Version("1.7")


def needs_frames_of(maker):
    if not takes_frames_of(maker):
        pytest.skip("needs scikit-learn 1.7")
