"""Helpers for the tests of lazy input."""

import dask
import dask.array as da
import pytest


def forbid_computing():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed before it was asked to"))


def hide_sizes(array, axis):
    return da.compress(da.ones(array.shape[axis], dtype=bool, chunks=(array.chunks[axis],)), array, axis)
