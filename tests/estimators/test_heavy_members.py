"""Members from libraries that are too large to install for every run."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble as theirs
from sklearn.datasets import make_classification

from fastvote import VotingClassifier

pytestmark = [pytest.mark.soak, pytest.mark.filterwarnings("ignore")]


def network(width):
    import torch
    from skorch import NeuralNetClassifier

    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(6, width), torch.nn.Softmax(dim=1))
    return NeuralNetClassifier(module, max_epochs=5, lr=0.5, train_split=None, verbose=0)


X, CODES = make_classification(200, 6, random_state=0)
X = X.astype(np.float32)


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [0, 1], [-1, 1]])
def test_a_skorch_network_takes_any_labels(labels):
    y = np.array(labels)[CODES]
    expected = theirs.VotingClassifier([("net", network(2))], voting="soft").fit(X, y)
    ours = VotingClassifier([("net", network(2))]).fit(X, y)
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert (ours.predict(X) == expected.predict(X)).all()


def test_a_skorch_network_that_does_not_know_its_labels_is_named():
    with pytest.raises(Exception, match=r"member.*'net'"):
        VotingClassifier.from_fitted({"net": network(2).initialize()})


def test_sktime_takes_longer_series_and_long_tables():
    from sktime.classification.feature_based import SummaryClassifier

    rng, y = np.random.default_rng(0), np.array(["low", "high"] * 15)

    def series(length):
        return rng.normal(size=(30, 2, length)) + 3 * (y == "high")[:, None, None]

    def long_table(cube):
        index = pd.MultiIndex.from_product([range(len(cube)), range(cube.shape[2])], names=["case", "time"])
        return pd.DataFrame(cube.transpose(0, 2, 1).reshape(-1, 2), index, ["a", "b"])

    for form in (np.asarray, long_table):
        ours = VotingClassifier([SummaryClassifier(random_state=0)]).fit(form(series(20)), y)
        assert (ours.predict(form(series(35))) == y).all()
