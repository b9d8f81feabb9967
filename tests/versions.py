"""Skips a case that an old version of a member's library cannot run, or does not store enough for."""

import sys

import pytest
from packaging.version import Version


def needs(member, **least):
    """As in `needs(member, xgboost="3.1")`. A member of another library needs nothing."""
    library = type(member).__module__.partition(".")[0]
    if library in least and Version(sys.modules[library].__version__) < Version(least[library]):
        pytest.skip(f"needs {library} {least[library]}")
