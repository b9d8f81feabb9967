"""Steps that are identical after fitting run once for all members."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier as TheirVotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fastvote import VotingClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
y = (X[:, 0] + rng.normal(size=200) > 0).astype(int)


def assert_is_the_mean(ensemble, X):
    expected = np.mean([member.predict_proba(X) for member in ensemble.estimators_], axis=0)
    assert_allclose(ensemble.predict_proba(X), expected, atol=1e-9)


def shared(ensemble):
    return [member.shared_steps for member in ensemble.prediction_plan()]


def test_a_common_beginning_runs_once(monkeypatch):
    members = [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(), PCA(2), KNeighborsClassifier()),
        make_pipeline(make_pipeline(StandardScaler(), "passthrough", PCA(2)), BernoulliNB()),
    ]
    ensemble = VotingClassifier(members).fit(X, y)
    assert shared(ensemble) == [1, 2, 2]
    assert_is_the_mean(ensemble, X)
    calls, transform = [], StandardScaler.transform
    monkeypatch.setattr(
        StandardScaler, "transform", lambda self, X: calls.append(len(X)) or transform(self, X)
    )
    ensemble.predict_proba(X)
    assert calls == [len(X)]


FRAME = pd.DataFrame({"size": X[:, 0], "colour": rng.choice(["red", "blue", "écru"], len(X))})
TEXTS = [f"{colour} thing number{round(size)}" for size, colour in FRAME.itertuples(index=False)]


@pytest.mark.parametrize(
    ("step", "data"),
    [
        (
            make_column_transformer(
                (OneHotEncoder(), ["colour"]), (FunctionTransformer(np.square), ["size"])
            ),
            FRAME,
        ),
        (TfidfVectorizer(), TEXTS),
    ],
)
def test_real_preprocessing_is_recognised(step, data):
    members = [make_pipeline(step, LogisticRegression()), make_pipeline(step, MultinomialNB())]
    ensemble = VotingClassifier(members).fit(data, y)
    assert shared(ensemble) == [1, 1]
    assert_is_the_mean(ensemble, data)


def test_steps_that_learnt_from_other_rows_are_not_shared():
    members = [make_pipeline(StandardScaler(), LogisticRegression()).fit(X[n:], y[n:]) for n in (0, 1)]
    ensemble = VotingClassifier.from_fitted(members)
    assert shared(ensemble) == [0, 0]
    assert_is_the_mean(ensemble, X)


@pytest.mark.parametrize("member", [0, 1])
def test_refitting_deep_inside_a_shared_step_ends_the_sharing(member):
    step = make_column_transformer((StandardScaler(), [0, 1]))
    ensemble = VotingClassifier(
        [make_pipeline(step, GaussianNB()), make_pipeline(step, LogisticRegression())]
    )
    assert shared(ensemble.fit(X, y)) == [1, 1]
    ensemble.estimators_[member][0].named_transformers_["standardscaler"].fit(X[:, :2] + 5)
    assert_is_the_mean(ensemble, X)
    assert shared(ensemble) == [0, 0]


def test_a_converted_scikit_learn_ensemble_shares_steps_and_runs_natively():
    members = [
        (str(n), make_pipeline(StandardScaler(), last))
        for n, last in enumerate([GaussianNB(), LogisticRegression()])
    ]
    theirs = TheirVotingClassifier(members, voting="soft").fit(X, np.array(["no", "yes"])[y])
    ours = VotingClassifier.from_sklearn(theirs)
    assert [(member.native, member.shared_steps) for member in ours.prediction_plan()] == [(True, 1)] * 2
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


def test_a_step_with_a_function_of_the_users_is_run_for_each_member():
    step = make_column_transformer((FunctionTransformer(lambda X: X**2), [0, 1]))
    ensemble = VotingClassifier(
        [make_pipeline(step, GaussianNB()), make_pipeline(step, LogisticRegression())]
    )
    assert shared(ensemble.fit(X, y)) == [0, 0]
    assert_is_the_mean(ensemble, X)
