"""A worker limits its copies of the members to one thread, and changes nothing else about them."""

import dask.array as da
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from fastvote import VotingClassifier

X, Y = make_classification(90, 6, random_state=0)


class ForgetsItsFit(KNeighborsClassifier):
    def set_params(self, **params):
        vars(self).pop("classes_", None)
        return super().set_params(**params)

    def predict_proba(self, X):
        assert self.n_jobs == 1 or len(X) == len(Y)
        return super().predict_proba(X)


def boosted(**settings):
    return XGBClassifier(n_estimators=3, n_jobs=2, **settings)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    "member",
    [
        boosted(eval_metric=["auc", "logloss"]),
        make_pipeline(boosted(eval_metric=["auc", "error"])),
        CalibratedClassifierCV(boosted(eval_metric=["auc", "error"]), cv=2),
        boosted(monotone_constraints=(1, 0, 0, 0, 0, -1), interaction_constraints="[[0, 1], [2, 3, 4, 5]]"),
        LGBMClassifier(n_estimators=3, verbose=-1, metric=["auc", "binary_error"]).set_params(n_jobs=2),
        ForgetsItsFit(n_jobs=2),
    ],
    ids=["metrics", "pipeline", "calibrated", "constraints", "lightgbm", "own set_params"],
)
def test_lazy_answers_are_the_members_own(member, native):
    members = [member.fit(X, Y), LogisticRegression().fit(X, Y)]
    ensemble = VotingClassifier.from_fitted(members).set_params(native=native)
    lazy = ensemble.predict_proba(da.from_array(X, chunks=(30, -1)))
    expected = sum(each.predict_proba(X) for each in members) / 2
    assert_allclose(lazy.compute(scheduler="synchronous"), expected, atol=1e-6)
