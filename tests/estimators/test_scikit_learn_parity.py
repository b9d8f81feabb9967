"""The estimators beside scikit-learn's voting estimators, and inside its tools."""

from contextlib import ExitStack
from copy import deepcopy
from importlib.metadata import version
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Threshold, noisy_plane, three_classes
from sklearn import ensemble as theirs
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import estimator_checks, estimator_html_repr, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from step_checks import assert_all_native
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor

X, CODES = three_classes()
X = pd.DataFrame(X, columns=list("abcd"))
y = np.array(["ant", "bee", "cat"])[CODES]
RULES = {"soft": "average", "hard": "majority"}


def trees(cls):
    return [(f"tree{seed}", cls(max_depth=3, random_state=seed)) for seed in (0, 1)]


def classifiers():
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    return [
        ("lr", LogisticRegression()),
        ("off", "drop"),
        ("nb", GaussianNB()),
        ("tree", tree),
        ("knn", KNeighborsClassifier()),
    ]


def rules(cls):
    # scikit-learn's checks use negative targets, which have no geometric mean.
    return [rule for rule in cls.get_parameter_schema()["combination_rule"]["enum"] if rule != "geometric"]


CHECKED = (
    [VotingClassifier(trees(DecisionTreeClassifier), rule) for rule in rules(VotingClassifier)]
    + [VotingRegressor(trees(DecisionTreeRegressor), rule) for rule in rules(VotingRegressor)]
    + [VotingClassifier(), VotingClassifier(["GaussianNB"]), VotingRegressor(["LinearRegression"])]
)


@parametrize_with_checks(CHECKED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("vote", CHECKED, ids=str)
def test_the_estimator_checks_reach_native_code(vote):
    """Their data is as small as this, and each check predicts only once or twice."""
    rows, method = X[:20].to_numpy(), "predict_proba" if is_classifier(vote) else "predict"
    vote = clone(vote).fit(rows, CODES[:20])
    kinds = {type(member) for member in deepcopy(vote).estimators_}
    getattr(vote, method)(rows[:1])
    with ExitStack() as patches:
        for kind in kinds:
            for name in {"predict", method}:
                patches.enter_context(mock.patch.object(kind, name, side_effect=AssertionError))
        assert len(getattr(vote, method)(rows)) == 20


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "vote", [VotingClassifier(trees(DecisionTreeClassifier)), VotingRegressor(trees(DecisionTreeRegressor))]
)
def test_checks_of_names_and_output_containers(vote, check):
    getattr(estimator_checks, check)(type(vote).__name__, vote)


def assert_same_outputs(ours, reference, rows):
    assert_all_native(ours, rows, handed_back=len(rows) // 20)
    assert_array_equal(ours.get_feature_names_out(), reference.get_feature_names_out())
    assert_allclose(ours.transform(rows), reference.transform(rows), atol=1e-9)
    if is_regressor(ours):
        assert_allclose(ours.predict(rows), reference.predict(rows), atol=1e-9)
    else:
        assert_array_equal(ours.predict(rows), reference.predict(rows))
    if hasattr(reference, "predict_proba"):
        assert_allclose(ours.predict_proba(rows), reference.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("voting", RULES)
@pytest.mark.parametrize("weights", [None, [2, 9, 1, 0.5, 3]])
def test_classifiers_agree(voting, weights):
    reference = theirs.VotingClassifier(classifiers(), voting=voting, weights=weights)
    ours = VotingClassifier(classifiers(), RULES[voting], weights=weights)
    assert_allclose(ours.fit_transform(X, y), reference.fit_transform(X, y), atol=1e-9)
    converted = VotingClassifier.from_sklearn(reference)
    for each in (
        ours,
        converted,
        clone(converted).fit(X, y),
        VotingClassifier.from_sklearn(clone(reference)).fit(X, y),
    ):
        assert_same_outputs(each, reference, X)
        assert_array_equal(each.feature_names_in_, reference.feature_names_in_)
        assert set(each.named_estimators_.lr.predict(X)) == set(y)


@pytest.mark.parametrize("weights", [None, [2, 9, 1]])
def test_regressors_agree(weights):
    rows, target = noisy_plane()
    members = [("ridge", Ridge()), ("off", "drop"), ("knn", KNeighborsRegressor())]
    reference = theirs.VotingRegressor(members, weights=weights).fit(rows, target)
    for ours in (
        VotingRegressor(members, weights=weights).fit(rows, target),
        VotingRegressor.from_sklearn(reference),
    ):
        assert_same_outputs(ours, reference, rows)


def test_from_sklearn_does_not_refit_and_keeps_the_output_container():
    members = [("rf", theirs.RandomForestClassifier(3)), ("xgb", XGBClassifier(n_estimators=2))]
    members.append(("frozen", FrozenEstimator(GaussianNB().fit(X, y))))
    reference = theirs.VotingClassifier(members, voting="soft").set_output(transform="pandas").fit(X, y)
    converted = VotingClassifier.from_sklearn(reference)
    pd.testing.assert_frame_equal(converted.transform(X), reference.transform(X), atol=1e-6)
    with pytest.raises(TypeError, match=r"expected sklearn\.ensemble\.VotingRegressor"):
        VotingRegressor.from_sklearn(reference)


def test_nested_parameters_are_those_of_scikit_learn():
    def of_members(vote):
        own = vote.get_params(deep=False)
        return {key: value for key, value in vote.get_params().items() if key not in own}

    members = classifiers()
    assert of_members(VotingClassifier(members)) == of_members(theirs.VotingClassifier(members))


@pytest.mark.parametrize("member", ["LogisticRegression", LogisticRegression, LogisticRegression()])
def test_nested_parameters_of_a_member_by_name_class_or_instance(member):
    given = [member, "GaussianNB"]
    vote = clone(VotingClassifier(given))
    assert vote.get_params()["logisticregression__tol"] == 1e-4
    vote.set_params(logisticregression__C=0.01, gaussiannb=SVC, gaussiannb__C=7).fit(X, y)
    assert [each.C for each in vote.estimators_] == [0.01, 7]
    assert list(vote.named_estimators_) == ["logisticregression", "gaussiannb"]
    with pytest.raises(ValueError, match="did you mean 'gaussiannb'"):
        vote.set_params(gaussian__C=1)


def test_default_members_have_nested_parameters_and_stay_unshared():
    assert (
        VotingClassifier()
        .set_params(decisiontreeclassifier__max_depth=1)
        .fit(X, y)
        .estimators_[1]
        .get_depth()
        == 1
    )
    assert VotingClassifier().get_params()["decisiontreeclassifier__max_depth"] is None


# scikit-learn 1.6.0 does not yet tag the estimators that take sparse input.
TAGS_SPARSE = version("scikit-learn") != "1.6.0"


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (["DecisionTreeClassifier", ("nb", "drop")], (True, TAGS_SPARSE, False, True)),
        (["DecisionTreeClassifier", "GaussianNB"], (False, False, False, False)),
        (["DecisionTreeClassifier", "MultinomialNB"], (False, TAGS_SPARSE, True, False)),
        (["DecisionTreeClassifier", Threshold], (False, False, False, False)),
    ],
)
def test_tags_follow_from_the_members(members, expected):
    tags = get_tags(VotingClassifier(members))
    given = tags.input_tags
    assert (given.allow_nan, given.sparse, given.positive_only, tags.target_tags.multi_output) == expected
    assert is_classifier(VotingClassifier(members)) and is_regressor(VotingRegressor())


def test_a_precomputed_kernel_is_split_both_ways():
    kernel, member = X.to_numpy() @ X.to_numpy().T, SVC(kernel="precomputed")
    assert_array_equal(
        cross_val_score(VotingClassifier([member]), kernel, y), cross_val_score(member, kernel, y)
    )


@pytest.mark.parametrize("fit", [False, True])
def test_the_diagram_draws_the_members_and_keeps_labels_as_text(fit):
    vote = VotingClassifier([("<b>bayes", "NaiveBayesClassifier"), Threshold(), ("off", "drop")])
    page = estimator_html_repr(vote.fit(X, y) if fit else vote)
    assert page.count('class="sk-parallel-item"') == 3
    assert "GaussianNB" in page and "&lt;b&gt;bayes" in page and "<b>bayes" not in page


@pytest.mark.parametrize(
    "wrap",
    [
        lambda vote: CalibratedClassifierCV(vote, cv=2),
        lambda vote: TunedThresholdClassifierCV(vote, cv=2),
        lambda vote: GridSearchCV(
            vote, {"lr__C": [0.01, 1], "nb": ["drop", GaussianNB()]}, cv=2, scoring="roc_auc"
        ),
        lambda vote: make_pipeline(StandardScaler(), vote),
        lambda vote: make_pipeline(vote, LogisticRegression()),
        lambda vote: theirs.StackingClassifier([("vote", vote)], cv=2),
        lambda vote: theirs.VotingClassifier([("vote", vote), ("nb", GaussianNB())], voting="soft"),
        lambda vote: VotingClassifier([vote, GaussianNB()]),
    ],
)
def test_inside_other_estimators(wrap):
    binary = np.where(CODES > 0, "yes", "no")
    ours = wrap(VotingClassifier(classifiers())).fit(X, binary)
    reference = wrap(theirs.VotingClassifier(classifiers(), voting="soft")).fit(X, binary)
    assert_array_equal(ours.predict(X), reference.predict(X))
    assert_allclose(ours.predict_proba(X), reference.predict_proba(X), atol=1e-6)
