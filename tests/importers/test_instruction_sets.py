"""The kernels of each instruction set in the wheel. One that this processor lacks is reported as skipped.

Other tests loop over the sets that it has, so a skip here says which they have left out too.
"""

import platform

import numpy as np
import pytest
from native_checks import alone
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from step_checks import assert_all_native

from fastvote import _fastvote_core as core
from fastvote import combine_values

BUILT = ["avx512", "avx2", "sse4.2", "sse2"] if platform.machine() in ("x86_64", "AMD64") else ["baseline"]
X = np.random.default_rng(0).normal(size=(1500, 9))
Y = X[:, :3].argmax(axis=1)


@pytest.fixture(params=BUILT)
def instruction_set(request):
    present = core.instruction_sets()
    assert set(present) <= set(BUILT)
    if request.param not in present:
        pytest.skip(f"this processor lacks {request.param}")
    core.force_instruction_set(request.param)
    yield
    core.force_instruction_set(present[0])


@pytest.mark.usefixtures("instruction_set")
def test_native_members_give_their_own_outputs():
    for member in [
        RandomForestClassifier(9),
        HistGradientBoostingClassifier(max_iter=9),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GaussianNB(),
        KNeighborsClassifier(),
    ]:
        ours = alone(member.fit(X[:300], Y[:300]))
        assert_all_native(ours, X, handed_back=15)
        assert_allclose(ours.predict_proba(X), member.predict_proba(X), atol=1e-9)


@pytest.mark.usefixtures("instruction_set")
def test_the_rules_give_what_numpy_gives():
    for rule, own in {"average": np.mean, "median": np.median, "max": np.max, "min": np.min}.items():
        assert_allclose(combine_values(X.T, rule), own(X, axis=1), atol=1e-15)
