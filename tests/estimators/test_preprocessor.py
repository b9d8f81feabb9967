"""`preprocessor=`, against a pipeline in front of scikit-learn's own ensemble."""

import copy
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from random_tables import NUMBERS, TEXTS, random_frame
from sklearn import ensemble as theirs
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import estimator_html_repr
from step_checks import assert_all_native, counting

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, VotingRegressorCV, diagnose

RNG = np.random.default_rng(0)
FRAME = random_frame(RNG, 300, gaps=True)
VALUES = (FRAME["plan"] == "pro") + FRAME["visits"] / 3 + RNG.normal(size=300) / 3
Y = np.where(VALUES > 1.3, "yes", "no")
CLEAN = FRAME[["income", "visits"]].to_numpy()
CLASSIFIERS = [
    ("linear", LogisticRegression()),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
]
REGRESSORS = [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]


def transformer():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return ColumnTransformer(
        [("numbers", numbers, NUMBERS), ("texts", OneHotEncoder(sparse_output=False), TEXTS)]
    )


def their_pipeline():
    return make_pipeline(transformer(), theirs.VotingClassifier(CLASSIFIERS, voting="soft"))


def fitted(**params):
    return VotingClassifier(copy.deepcopy(CLASSIFIERS), preprocessor=transformer(), **params).fit(FRAME, Y)


EXPECTED = their_pipeline().fit(FRAME, Y).predict_proba(FRAME)


def test_it_is_fitted_once_and_compiled_with_the_members():
    with counting(ColumnTransformer, "fit_transform") as counts:
        ours = fitted()
    assert counts["calls"] == 1 and not hasattr(ours.preprocessor, "transformers_")
    assert_all_native(ours, FRAME)
    assert {step.members for member in ours.prediction_plan() for step in member.step_plans} == {2}
    with counting(ColumnTransformer) as counts:
        assert_allclose(ours.predict_proba(FRAME), EXPECTED, atol=1e-9)
    assert not counts
    assert list(ours.feature_names_in_) == list(FRAME) and ours.estimators_[0].n_features_in_ > 8
    assert_allclose(ours.predict_proba(FRAME[[*TEXTS, *NUMBERS]].assign(id=1)), EXPECTED, atol=1e-9)
    assert VotingClassifier().fit(CLEAN, Y).preprocessor_ is None


def test_a_regressor_has_one_too():
    expected = (
        make_pipeline(transformer(), theirs.VotingRegressor(REGRESSORS)).fit(FRAME, VALUES).predict(FRAME)
    )
    assert_allclose(
        VotingRegressor(REGRESSORS, preprocessor=transformer()).fit(FRAME, VALUES).predict(FRAME), expected
    )


@pytest.mark.parametrize(
    ("searching", "members", "y"),
    [(VotingClassifierCV, CLASSIFIERS, Y), (VotingRegressorCV, REGRESSORS, VALUES)],
)
def test_the_cv_forms_fit_it_once_in_each_split_on_its_training_rows(searching, members, y):
    with counting(ColumnTransformer, "fit_transform") as counts:
        ours = searching(members, preprocessor=transformer(), cv=3).fit(FRAME, y)
    assert counts == {"calls": 4, "rows": 3 * 200 + 300}
    inside = searching([(name, make_pipeline(transformer(), each)) for name, each in members], cv=3).fit(
        FRAME, y
    )
    assert_allclose(ours.cv_results_["pooled_score"], inside.cv_results_["pooled_score"])
    assert_array_equal(ours.predict(FRAME), inside.predict(FRAME))
    assert ours.preprocessor_ is ours.best_estimator_.preprocessor_


def test_members_are_fitted_on_what_fit_transform_gives():
    ours = VotingClassifier([LogisticRegression()], preprocessor=TargetEncoder(), random_state=0)
    ids = np.arange(300)[:, None]
    assert abs(ours.fit(ids, Y).estimators_[0].coef_[0, 0]) < 1
    assert_array_equal(
        clone(ours).fit(FRAME[TEXTS], Y).predict_proba(FRAME[TEXTS]),
        ours.fit(FRAME[TEXTS], Y).predict_proba(FRAME[TEXTS]),
    )


def test_it_is_a_nested_parameter():
    ours = fitted()
    assert ours.get_params()["preprocessor__numbers__simpleimputer__strategy"] == "mean"
    ours.predict(FRAME)
    ours.set_params(preprocessor__numbers__simpleimputer__strategy="median")
    with pytest.raises(NotFittedError, match="preprocessor was changed"):
        ours.predict(FRAME)
    assert ours.fit(FRAME, Y).preprocessor_.transformers_[0][1][0].strategy == "median"
    with pytest.raises(NotFittedError, match="preprocessor was changed"):
        ours.set_params(preprocessor=None).predict(FRAME)
    grid = {"preprocessor": [SelectKBest(k=1), "passthrough"]}
    assert np.isfinite(
        GridSearchCV(VotingClassifier(), grid, cv=2).fit(CLEAN, Y).cv_results_["mean_test_score"]
    ).all()


def test_it_shows_in_the_diagram():
    html = estimator_html_repr(fitted())
    assert all(
        name in html
        for name in ("preprocessor: ColumnTransformer", "OneHotEncoder", "DecisionTreeClassifier")
    )


@pytest.mark.parametrize("bad", [StandardScaler, [StandardScaler()], "scale", LogisticRegression()])
def test_what_is_no_transformer_is_refused(bad):
    with pytest.raises(ValueError, match="preprocessor must be None or an object with `fit` and `transform`"):
        VotingClassifier(preprocessor=bad).fit(CLEAN, Y)


def test_an_edit_of_the_fitted_one_is_seen_and_a_copy_is_private():
    ours = fitted()
    assert_all_native(ours, FRAME)
    ours.preprocessor_.transformers_[0][1][1].mean_[2] += 2
    expected = np.mean(
        [each.predict_proba(ours.preprocessor_.transform(FRAME)) for each in copy.deepcopy(ours).estimators_],
        axis=0,
    )
    assert not np.allclose(expected, EXPECTED)
    for each, shared in [
        (ours, True),
        (copy.copy(ours), True),
        (pickle.loads(pickle.dumps(ours)), False),
        (ours.pruned(), False),
    ]:
        assert each.prediction_plan()[0].shared == shared
        assert_allclose(each.predict_proba(FRAME), expected, atol=1e-9)


class EditsItsInput(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, shift=0):
        self.shift_ = shift
        return self

    def transform(self, X):
        X -= X.mean(axis=0) + self.shift_
        return X


def test_an_unknown_one_gets_its_own_copy_of_all_the_rows_and_its_fit_arguments():
    X = np.tile(CLEAN, (30, 1)) + np.arange(9000)[:, None]
    before, y = X.copy(), np.tile(Y, 30)
    ours = VotingClassifier(preprocessor=EditsItsInput(), random_state=0).fit(X, y, preprocessor__shift=2)
    with counting(EditsItsInput) as counts:
        result = ours.predict_proba(X)
    assert counts == {"calls": 1, "rows": 9000} and ours.preprocessor_.shift_ == 2
    assert_array_equal(X, before)
    assert_allclose(
        result,
        np.mean([each.predict_proba(X - X.mean(axis=0) - 2) for each in ours.estimators_], axis=0),
        atol=1e-9,
    )


def test_weights_reach_it_only_when_they_are_routed():
    weights = RNG.random(300)
    ours = VotingClassifier([GaussianNB()], preprocessor=StandardScaler())
    assert_allclose(ours.fit(CLEAN, Y, weights).preprocessor_.mean_, CLEAN.mean(axis=0))
    with sklearn.config_context(enable_metadata_routing=True):
        asks = [each.set_fit_request(sample_weight=True) for each in (GaussianNB(), StandardScaler())]
        ours = VotingClassifier(asks[:1], preprocessor=asks[1]).fit(CLEAN, Y, weights)
    assert_allclose(ours.preprocessor_.mean_, np.average(CLEAN, axis=0, weights=weights))


def test_partial_fit_updates_one_that_can_learn_and_keeps_a_frozen_one():
    assert not hasattr(VotingClassifier([GaussianNB()], preprocessor=SimpleImputer()), "partial_fit")
    for given, rows in [(MinMaxScaler(), 300), (FrozenEstimator(MinMaxScaler().fit(CLEAN[:9])), 9)]:
        ours = VotingClassifier([GaussianNB()], preprocessor=given)
        ours.partial_fit(CLEAN[:100], Y[:100], ["no", "yes"]).partial_fit(CLEAN[100:], Y[100:])
        assert ours.preprocessor_.n_samples_seen_ == rows and ours.estimators_[0].theta_.max() < 2


def test_from_fitted_takes_a_fitted_one():
    pipeline = their_pipeline().fit(FRAME, Y == "yes")
    ours = VotingClassifier.from_fitted(pipeline[-1].estimators_, preprocessor=pipeline[0])
    for each in (ours, clone(ours).fit(FRAME[:50], (Y == "yes")[:50] * 1)):
        assert_allclose(each.predict_proba(FRAME), EXPECTED, atol=1e-9)
    with pytest.raises(NotFittedError, match="preprocessor"):
        VotingClassifier.from_fitted(pipeline[-1].estimators_, preprocessor=transformer())


def test_from_sklearn_converts_a_whole_pipeline():
    pipeline = their_pipeline()
    assert_allclose(
        VotingClassifier.from_sklearn(pipeline).fit(FRAME, Y).predict_proba(FRAME), EXPECTED, atol=1e-9
    )
    nested = make_pipeline(
        transformer(), "passthrough", make_pipeline(MinMaxScaler(), clone(pipeline[-1]))
    ).fit(FRAME, Y)
    ours = VotingClassifier.from_sklearn(nested)
    assert_all_native(ours, FRAME)
    assert_allclose(ours.predict_proba(FRAME), nested.predict_proba(FRAME), atol=1e-9)
    assert_array_equal(ours.predict(FRAME.iloc[0].to_dict()), nested.predict(FRAME[:1]))
    with pytest.raises(ValueError, match="'randomundersampler' resamples"):
        VotingClassifier.from_sklearn(with_samplers(RandomUnderSampler(), pipeline[-1]))


def test_dask_diagnose_and_an_outer_ensemble_go_through_it():
    ours = fitted()
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(FRAME, npartitions=2)
    assert_allclose(
        ours.predict_proba(lazy).compute(scheduler="sync"),
        EXPECTED,
        atol=1e-9,
    )
    assert diagnose(ours, FRAME, Y, scoring="accuracy").score == pytest.approx(ours.score(FRAME, Y))
    outer = VotingClassifier([ours]).fit(FRAME, Y)
    assert_all_native(outer, FRAME)
    assert_allclose(outer.predict_proba(FRAME), EXPECTED, atol=1e-9)
