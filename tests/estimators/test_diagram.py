"""The diagram of a fitted ensemble asks its parts what only fitted ones know."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_html_repr

from fastvote import VotingRegressor, VotingRegressorCV

X = np.random.default_rng(0).random((30, 3))
LOG = FunctionTransformer(np.log1p, feature_names_out="one-to-one")
STEPS = {
    "alone": LOG,
    "pipeline": make_pipeline(LOG, StandardScaler()),
    "union": make_union(LOG, StandardScaler()),
    "columns": make_column_transformer((LOG, [0, 1]), remainder="passthrough"),
}


@pytest.mark.parametrize("kind", [VotingRegressor, VotingRegressorCV])
@pytest.mark.parametrize("in_member", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_names_its_columns_is_drawn(name, in_member, kind):
    first = make_pipeline(STEPS[name], Ridge()) if in_member else Ridge()
    ensemble = kind([first, Ridge(9.0)], preprocessor=None if in_member else STEPS[name])
    for page in (estimator_html_repr(ensemble), estimator_html_repr(ensemble.fit(X, X[:, 0]))):
        assert "FunctionTransformer" in page and "sk-parallel-item" in page
    assert list(LOG.get_feature_names_out(["a"])) == ["a"]
