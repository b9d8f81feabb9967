"""Random ColumnTransformers over random frames give scikit-learn's bits, or its refusal."""

import warnings

import pytest
from transformer_checks import check


@pytest.mark.parametrize("seed", range(48))
def test_random_transformers_give_the_same_bits(seed):
    with warnings.catch_warnings(action="ignore"):
        check(seed)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(48, 2000))
def test_many_random_transformers_give_the_same_bits(seed):
    with warnings.catch_warnings(action="ignore"):
        check(seed)
