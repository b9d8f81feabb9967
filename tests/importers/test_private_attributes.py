"""Where a library has renamed something private that an importer reads, the member's own code answers."""

import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastvote import VotingClassifier
from fastvote._members import registry

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(9, size=(300, 3)), columns=list("abc")).astype({"a": "Int64", "b": float})
Y = (X["a"] + X["b"] + RNG.integers(4, size=300) > 9).to_numpy(int)


class Hidden:
    """An attribute that its library still has, but that fastvote no longer finds."""

    def __init__(self, name, before):
        self.name, self.before = name, before

    def __get__(self, instance, owner):
        if sys._getframe(1).f_globals["__name__"].startswith("fastvote"):
            raise AttributeError(self.name)
        if self.before is not None:
            return self.before.__get__(instance, owner)
        if self.name not in vars(instance):
            raise AttributeError(self.name)
        return vars(instance)[self.name]

    def __set__(self, instance, value):
        vars(instance)[self.name] = value


def scaled():
    return make_pipeline(make_column_transformer((StandardScaler(), ["a", "c"])), LogisticRegression())


def voted():
    return ensemble.VotingClassifier([("a", scaled()), ("b", scaled())], voting="soft", weights=[1, 2])


CASES = {
    "_transformer_to_input_indices": (ColumnTransformer, scaled),
    "_curve_scorer": (TunedThresholdClassifierCV, lambda: TunedThresholdClassifierCV(scaled(), cv=2)),
    "_weights_not_none": (ensemble.VotingClassifier, voted),
    "_fit_X": (KNeighborsClassifier, KNeighborsClassifier),
    "_tree": (KNeighborsClassifier, KNeighborsClassifier),
    "_fit_dtype": (SimpleImputer, lambda: make_pipeline(SimpleImputer(), LogisticRegression())),
    "_object": (CatBoostClassifier, lambda: CatBoostClassifier(5, verbose=0, allow_writing_files=False)),
    "_mask": (pd.arrays.IntegerArray, scaled),
    "_iter_column_arrays": (pd.DataFrame, scaled),
}


@pytest.mark.parametrize("name", CASES)
def test_own_code_runs_where_a_private_attribute_is_gone(name, monkeypatch, request):
    # It would remember the stand-in as a method of the class.
    request.addfinalizer(registry._facts.cache_clear)
    owner, make = CASES[name]
    member = make().fit(X, Y)
    monkeypatch.setattr(owner, name, Hidden(name, getattr(owner, name, None)), raising=False)
    rows = X.iloc[np.arange(6000) % 300]
    for copied in (lambda own: own, deepcopy):
        soft, hard = (
            copied(VotingClassifier.from_fitted([member], rule)) for rule in ("average", "majority")
        )
        assert_allclose(soft.predict_proba(rows), member.predict_proba(rows), atol=1e-9)
        assert_allclose(soft.predict_proba(X.to_dict("records")), member.predict_proba(X), atol=1e-9)
        assert_array_equal(hard.predict(rows), member.predict(rows))
        str(soft.prediction_plan())
