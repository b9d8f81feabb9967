"""Saved ensembles that know their columns, and the other kinds that `saved_kinds` lacks.

saved_format_N_tables.pickle holds `with_answers()` as the first release of that format wrote it. Never write
one again.
"""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from plain_members import Centroids, three_classes

from fastvote import EncodedLabels, VotingClassifier, VotingClassifierCV


class ByPlan:
    """Each plan's share of the classes. Like a booster, it takes that column only as categories."""

    def plans(self, X):
        assert type(X["plan"].dtype).__name__ in ("CategoricalDtype", "Enum")
        return np.array(X["plan"].to_list())

    def fit(self, X, y):
        self.classes_, plans = np.unique(y), self.plans(X)
        self.shares_ = {str(own): (y[plans == own, None] == self.classes_).mean(axis=0) for own in set(plans)}
        return self

    def predict_proba(self, X):
        return np.array([self.shares_[plan] for plan in self.plans(X)])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Numbers:
    def fit(self, X, y):
        return self

    def transform(self, X):
        return np.column_stack([X["size"], X["visits"]])


class Latest(Centroids):
    def partial_fit(self, X, y, classes):
        return self.fit(X, y)


def table(rows, seed=0):
    X, codes = three_classes(rows, seed)
    plans = pd.Categorical(
        np.array(["pro", "free", "team"])[X[:, :3].argmax(axis=1)], ["team", "free", "pro"]
    )
    return pd.DataFrame({"size": X[:, 0], "visits": (3 * X[:, 1]).astype(int), "plan": plans}), codes


def ensembles():
    frame, codes = table(200)
    words, numbers = np.array(["ant", "bee", "crâne"])[codes], frame[["size", "visits"]]
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "min_data_per_group": 5}
    booster = lightgbm.train(settings, lightgbm.Dataset(frame, codes), 4)
    in_polars = pl.DataFrame(
        frame.to_dict("list"), schema_overrides={"plan": pl.Enum(["team", "free", "pro"])}
    )
    inner = VotingClassifier([ByPlan()], "max")
    return {
        "categories": VotingClassifier([ByPlan()]).fit(frame, words),
        "polars": VotingClassifier([ByPlan()]).fit(in_polars, words),
        "categories CV": VotingClassifierCV([ByPlan()], cv=3).fit(frame, words),
        "raw booster": VotingClassifier.from_fitted([booster]),
        "coded booster": VotingClassifier.from_fitted([EncodedLabels.around(booster, np.unique(words))]),
        "nested": VotingClassifier([inner, VotingClassifier([Centroids()], preprocessor=Numbers())]).fit(
            frame, words
        ),
        "pruned": VotingClassifier([("a", ByPlan()), ("b", ByPlan())], weights=[0, 1])
        .fit(frame, words)
        .pruned(),
        "partial_fit": VotingClassifier([Latest()]).partial_fit(numbers, words, classes=np.unique(words)),
    }


def answers(model):
    records = table(12, seed=1)[0].to_dict("records")
    found = {name: getattr(model, name)(records) for name in ("predict", "predict_proba", "transform")}
    return {name: [each.tolist() for each in value] for name, value in found.items()}


def with_answers():
    """The answers come from a second build, so that each ensemble is saved before its first prediction."""
    return ensembles(), {name: answers(model) for name, model in ensembles().items()}
