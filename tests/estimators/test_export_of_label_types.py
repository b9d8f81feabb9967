"""scikit-learn's hard vote counts integer codes, so labels that only equal those are not enough."""

import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fastvote import VotingClassifier

X, Y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u8", "u1", "?"])
def test_a_majority_is_exported_on_any_type_of_codes(dtype, classes):
    members = [
        make_pipeline(StandardScaler(), LogisticRegression()),
        DecisionTreeClassifier(max_depth=2, random_state=0),
        RidgeClassifier(),
        LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=3, n_jobs=1),
        VotingClassifier([GaussianNB()], "majority"),
    ]
    ours = VotingClassifier(members, "majority").fit(X, (Y % classes).astype(dtype))
    assert_array_equal(ours.to_sklearn().predict(X), ours.predict(X), strict=True)


@pytest.mark.parametrize(
    "member",
    [
        AdaBoostClassifier(n_estimators=3),
        CatBoostClassifier(iterations=3, verbose=0, allow_writing_files=False),
    ],
    ids=["adaboost", "catboost"],
)
def test_a_member_that_would_go_on_predicting_floats_is_named(member):
    ours = VotingClassifier([("odd", member), GaussianNB()], "majority").fit(X, Y % 2 * 1.0)
    with pytest.raises(ValueError, match=r"member 'odd' .* integer codes"):
        ours.to_sklearn()
