"""A member may refer to itself, through its parameters or through what it has learnt."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastvote import VotingClassifier, VotingClassifierCV

X, CODES = make_classification(80, 5, random_state=0)
LABELS = np.array(["no", "yes"])[CODES]


class Registry(list):
    """Copies of a member share it, as in scikit-learn's tests of metadata routing."""

    def __deepcopy__(self, memo):
        return self


class Plain(ClassifierMixin, BaseEstimator):
    def __init__(self, peers=None):
        self.peers = peers

    def fit(self, X, y, note=None):
        self.model_, self.note_ = GaussianNB().fit(X, y), note
        self.classes_ = self.model_.classes_
        self.tie()
        return self

    def tie(self):
        pass

    def predict(self, X):
        return self.model_.predict(X)

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


class Registers(Plain):
    def tie(self):
        self.peers.append(self)


class WinsItsOwnSearch(Plain):
    def tie(self):
        self.best_estimator_ = self


class WinsInAPipeline(Plain):
    def tie(self):
        self.best_estimator_ = make_pipeline(self)


def among_its_peers():
    member = Plain({})
    member.peers["all"] = [member]
    return member


def with_an_endless_list():
    member = Plain([])
    member.peers.append(member.peers)
    return member


MEMBERS = {
    "shared registry": lambda: Registers(Registry()),
    "own list": lambda: Registers([]),
    "in a pipeline": lambda: make_pipeline(StandardScaler(with_std=False), Registers([])),
    "own winner": WinsItsOwnSearch,
    "winner's last step": WinsInAPipeline,
    "before fit": among_its_peers,
    "endless list": with_an_endless_list,
}


@pytest.mark.parametrize("y", [CODES, LABELS], ids=["codes", "text"])
@pytest.mark.parametrize("name", MEMBERS)
def test_it_fits_and_predicts(name, y):
    make, expected = MEMBERS[name], GaussianNB().fit(X, y)
    fitted = VotingClassifier([("one", make())], random_state=0).fit(X, y)
    ensembles = [
        fitted,
        pickle.loads(pickle.dumps(fitted)),
        VotingClassifier.from_fitted([make().fit(X, y)]),
        VotingClassifierCV([("one", make()), ("other", GaussianNB())], cv=2).fit(X, y),
    ]
    for ensemble in ensembles:
        assert_array_equal(ensemble.predict(X), expected.predict(X))
    assert_allclose(fitted.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_metadata_reaches_members_that_register_themselves():
    registries = [Registry(), Registry()]
    with config_context(enable_metadata_routing=True):
        members = [Registers(each).set_fit_request(note=True) for each in registries]
        VotingClassifier(members).fit(X, LABELS, note="a")
    assert [[member.note_ for member in each] for each in registries] == [["a"], ["a"]]
