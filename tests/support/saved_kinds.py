"""One ensemble of each kind that a user may have saved.

saved_format_N_kinds.pickle holds `with_answers()` as the first release of that format wrote it. Never write
one again. The members are the tests' own, so that the files open under any version of scikit-learn.
"""

import numpy as np
import pandas as pd
from plain_members import Centroids, Plane, noisy_plane, three_classes
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, VotingRegressorCV


class TaggedCentroids(ClassifierMixin, Centroids, BaseEstimator):
    """scikit-learn's own ensembles take only members with tags."""


class TaggedPlane(RegressorMixin, Plane, BaseEstimator):
    pass


class Centring:
    def fit(self, X, y):
        self.mean_ = np.asarray(X, float).mean(axis=0)
        return self

    def transform(self, X):
        return np.asarray(X, float) - self.mean_


def ensembles():
    (X, codes), (rows, values) = three_classes(60), noisy_plane(60)
    words, targets = np.array(["ant", "bee", "crâne"])[codes], np.c_[values, rows[:, 2]]
    pairs = {"a": (0, 1), "b": (1, 2), "c": (0, 2)}

    def each(kind):
        return [(name, kind(columns)) for name, columns in pairs.items()]

    theirs = ensemble.VotingClassifier([*each(TaggedCentroids), ("off", "drop")], voting="soft")
    replaced = VotingClassifier(each(Centroids)).fit(X, words)
    replaced.estimators_[1] = Centroids((2, 3)).fit(X, words)
    return {
        "classifier CV": VotingClassifierCV(each(Centroids), cv=3).fit(X, words),
        "regressor CV": VotingRegressorCV(each(Plane), cv=3).fit(rows, values),
        "from_fitted": VotingClassifier.from_fitted(
            {name: member.fit(X, words) for name, member in each(Centroids)}, "product"
        ),
        "from_fitted regressor": VotingRegressor.from_fitted([m.fit(rows, values) for _, m in each(Plane)]),
        "from_sklearn": VotingClassifier.from_sklearn(theirs.fit(X, words)),
        "from_sklearn regressor": VotingRegressor.from_sklearn(
            ensemble.VotingRegressor(each(TaggedPlane), weights=[1, 2, 3]).fit(rows, values)
        ),
        "dropped after fit": VotingClassifier(each(Centroids), "max").fit(X, words).set_params(b="drop"),
        "replaced after fit": replaced,
        "two labels": VotingClassifier(each(Centroids), "median").fit(X, np.c_[codes, X[:, 3] > 0]),
        "two targets": VotingRegressor(each(Plane), weights=[3, 2, 1]).fit(rows, targets),
        # These are new in format 2.
        "tempered": VotingClassifier(each(Centroids), temperature=0.7, smoothing=0.01).fit(X, words),
        "preprocessor": VotingClassifier(each(Centroids), preprocessor=Centring()).fit(as_frame(X), words),
        "folds": VotingClassifierCV(each(Centroids), cv=3, refit=False).fit(X, words),
        "folds with a preprocessor": VotingRegressorCV(each(Plane), refit=False, preprocessor=Centring()).fit(
            rows, values
        ),
    }


def as_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def answers(model):
    X = three_classes(12, seed=1)[0]
    X = as_frame(X).to_dict("records") if hasattr(model, "feature_names_in_") else X
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    found = {name: getattr(model, name)(X) for name in methods}
    return {name: [each.tolist() for each in value] for name, value in found.items()}


def with_answers():
    """The answers come from a second build, so that each ensemble is saved before its first prediction."""
    return ensembles(), {name: answers(model) for name, model in ensembles().items()}
