"""The ways of listing members and weights, and the faults that `fit` finds in them."""

import doctest
import sys
import traceback
from inspect import signature

import jsonschema
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Line, Threshold, noisy_plane, three_classes
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

from fastvote import VotingClassifier, VotingRegressor
from fastvote._members.names import valid_names

X, y = three_classes()
ENSEMBLES = {"classifier": VotingClassifier, "regressor": VotingRegressor}


def test_the_first_examples():
    rows = np.array([[1, 2], [2, 3], [3, 1], [4, 3], [5, 2]])
    vote = VotingClassifier(
        classifiers=["NaiveBayesClassifier", "DecisionTreeClassifier"], combination_rule="average"
    )
    assert vote.fit(rows, [0, 0, 1, 1, 1]).predict(rows).tolist() == [0, 0, 1, 1, 1]
    mean = VotingRegressor(regressors=["GradientBoostingRegressor"], combination_rule="average")
    assert_allclose(
        mean.fit(rows, [1.5, 2.3, 3.1, 4.2, 5.0]).predict(rows), [1.5, 2.3, 3.1, 4.2, 5.0], atol=1e-3
    )


@pytest.mark.parametrize("cls", ENSEMBLES.values())
def test_docstring_examples(cls):
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {}, cls.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_names_classes_instances_and_pairs_mix():
    given = LogisticRegression()
    members = ["GaussianNB", GaussianNB, given, ("tree", "DecisionStumpClassifier"), ["off", "drop"]]
    vote = VotingClassifier(members).fit(X, y)
    assert list(vote.named_estimators_) == [
        "gaussiannb-1",
        "gaussiannb-2",
        "logisticregression",
        "tree",
        "off",
    ]
    assert len(vote.estimators_) == 4 and vote.named_estimators_.off == "drop"
    assert vote.named_estimators_.tree.get_depth() == 1
    assert vote.classifiers is members and not hasattr(given, "coef_")


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_every_scikit_learn_class_has_its_name(kind):
    theirs = dict(all_estimators(kind))
    assert set(theirs) <= set(valid_names(kind))
    for name, cls in theirs.items():
        if all(each.default is not each.empty for each in signature(cls).parameters.values()):
            assert type(ENSEMBLES[kind]([("m", name)]).named_estimators.m) is cls


@pytest.mark.parametrize(
    ("name", "built"),
    [
        ("NaiveBayesClassifier", "GaussianNB"),
        ("NaiveBayesMultinomialClassifier", "MultinomialNB"),
        ("CategoricalNBClassifier", "CategoricalNB"),
        ("KNearestNeighborsClassifier", "KNeighborsClassifier"),
        ("KNearestNeighborsRegressor", "KNeighborsRegressor"),
        ("MultilayerPerceptronClassifier", "MLPClassifier"),
        ("MultilayerPerceptronRegressor", "MLPRegressor"),
        ("PerceptronClassifier", "Perceptron"),
        ("ZeroRuleClassifier", "DummyClassifier"),
        ("GaussianProcessesRegressor", "GaussianProcessRegressor"),
        ("BayesianLinearRegressor", "BayesianRidge"),
        ("LightGBMClassifier", "LGBMClassifier"),
        ("LightGBMRegressor", "LGBMRegressor"),
        ("XGBoostClassifier", "XGBClassifier"),
        ("XGBoostRegressor", "XGBRegressor"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_spellings(name, built):
    cls = VotingClassifier if name.endswith("Classifier") else VotingRegressor
    assert type(cls([name]).fit(abs(X[:30]).round(), y[:30]).estimators_[0]).__name__ == built


def test_boosters_by_name_are_quiet_and_write_nothing(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vote = VotingClassifier(["LGBMClassifier", "XGBClassifier", ("cat", "CatBoostClassifier")])
    vote.set_params(cat__iterations=3, lgbmclassifier__n_estimators=3).fit(X, y).predict(X)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_missing_package_is_named(run_alone):
    run_alone(fit_without_lightgbm)


def fit_without_lightgbm():
    sys.modules["lightgbm"] = None
    with pytest.raises(ImportError, match="pip install lightgbm"):
        VotingClassifier(["LightGBMClassifier"]).fit(X, y)


def test_a_name_imports_no_other_module():
    with pytest.raises(ValueError, match="unknown classifier"):
        VotingClassifier(["this.s"]).fit(X, y)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"classifiers": []}, "classifiers is empty"),
        ({"classifiers": "GaussianNB"}, "must be a list"),
        ({"classifiers": ["RandomForrestClassifier"]}, "did you mean 'RandomForestClassifier'"),
        ({"classifiers": ["StackingClassifier"]}, "without arguments; pass an instance"),
        (
            {"classifiers": [GaussianNB(), ("lin", Ridge())]},
            r"'lin' \(Ridge\) should be a classifier.*regressor",
        ),
        ({"classifiers": [LGBMRegressor]}, "LGBMRegressor.*should be a classifier"),
        ({"classifiers": [make_pipeline(StandardScaler(), Ridge())]}, "should be a classifier"),
        ({"classifiers": [KMeans()]}, "it is a clusterer"),
        ({"classifiers": [StandardScaler()]}, "no `predict` method"),
        ({"classifiers": [make_pipeline(StandardScaler())]}, "no `predict` method"),
        ({"classifiers": [None]}, "no `fit` method"),
        ({"classifiers": [(GaussianNB(), "nb")]}, r"must be \(label, member\)"),
        ({"classifiers": [("a", SVC), ("a", SVC)]}, "'a' is used 2 times"),
        ({"classifiers": [("a__b", SVC)]}, "must not contain '__'"),
        ({"classifiers": [("weights", SVC)]}, "parameter of the ensemble"),
        ({"classifiers": [("a", "drop")]}, "All estimators are dropped"),
        ({"classifiers": [("nb", FrozenEstimator(GaussianNB()))]}, "'nb' is not a trained model"),
        ({"combination_rule": "avg"}, "did you mean 'average'"),
        ({"tie_break": "mean"}, "did you mean 'average'"),
        ({"batch_size": 0}, "batch_size"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"native": "no"}, "native"),
        ({"weights": [2, -1]}, "weight"),
        ({"weights": [1, np.nan]}, "weight"),
        ({"weights": [0, 0]}, "weight"),
        ({"weights": [1]}, "weight"),
        ({"weights": {"naivebayesclassifier": 1}}, "no entry for 'decisiontreeclassifier'"),
        ({"weights": {"naivebayes": 1}}, "did you mean 'naivebayesclassifier'"),
        ({"classifiers": [("a", "drop"), SVC], "weights": [1, 0]}, "at least one must vote"),
    ],
)
def test_fit_names_the_fault(params, message):
    with pytest.raises(ValueError, match=message):
        VotingClassifier(**params).fit(X, y)


def test_regression_has_its_own_rules_and_kind():
    with pytest.raises(ValueError, match="unknown regression rule 'product'"):
        VotingRegressor(combination_rule="product").fit(X, y)
    with pytest.raises(ValueError, match="should be a regressor"):
        VotingRegressor(["GaussianNB"]).fit(X, y)


@pytest.mark.parametrize("rule", ["product", "min", "max"])
@pytest.mark.parametrize("member", [SVC(), Threshold(), GridSearchCV(SVC(), {"C": [1]}, cv=2)])
def test_a_member_without_probabilities_is_refused_where_it_would_decide_alone(rule, member):
    vote = VotingClassifier([GaussianNB(), ("hard", member)], rule)
    with pytest.raises(ValueError, match=r"'hard' has no predict_proba.*CalibratedClassifierCV"):
        vote.fit(X, y)
    assert not hasattr(vote, "estimators_")
    assert_array_equal(
        vote.set_params(weights=[1, 0]).fit(X, y).predict(X), GaussianNB().fit(X, y).predict(X)
    )


def test_a_member_without_probabilities_is_one_hot_in_an_average():
    vote = VotingClassifier([GaussianNB(), SVC()]).fit(X, y)
    expected = GaussianNB().fit(X, y).predict_proba(X) + np.eye(3)[SVC().fit(X, y).predict(X)]
    assert_allclose(vote.predict_proba(X), expected / 2, atol=1e-9)


@pytest.mark.parametrize("weights", [np.array([3, 1]), {"b": 1, "a": 3}, pd.Series({"b": 1, "a": 3}), (3, 1)])
def test_weights_in_order_or_by_name(weights):
    vote = VotingRegressor([("a", Line(1)), ("b", Line(5))], weights=weights).fit(X, y)
    assert_allclose(vote.predict(X), 2 * X[:, 0])


def test_a_member_from_outside_scikit_learn_is_copied_not_fitted_in_place():
    given = Threshold(1)
    vote = clone(VotingClassifier([given], "majority")).fit(X, y)
    assert_array_equal(vote.predict(X), np.where(X[:, 1] > X[:, 1].mean(), 2, 0))
    VotingClassifier([given]).fit(X, y)
    assert vars(given) == {"column": 1}


def test_a_member_with_its_own_idea_of_get_params():
    class Homemade(Line):
        def get_params(self):
            return [self.slope]

    assert_allclose(clone(VotingRegressor([Homemade(2)], random_state=0)).fit(X, y).predict(X), 2 * X[:, 0])


def test_catboost_with_categorical_columns():
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "green", "blue"])[y]})
    member = CatBoostClassifier(
        iterations=5, cat_features=["colour"], verbose=False, allow_writing_files=False
    )
    vote = VotingClassifier([member]).fit(frame, y)
    nested = clone(VotingClassifier([make_pipeline(member)])).fit(frame, y)
    assert not member.is_fitted()
    assert_allclose(nested.predict_proba(frame), vote.predict_proba(frame))
    assert_allclose(vote.predict_proba(frame), member.fit(frame, y).predict_proba(frame))


def test_random_state_seeds_only_the_members_without_a_seed():
    members = [
        ("a", RandomForestClassifier(3)),
        ("b", RandomForestClassifier(3)),
        ("piped", make_pipeline(StandardScaler(), DecisionTreeClassifier(splitter="random"))),
        ("own", RandomForestClassifier(3, random_state=7)),
        ("cat", CatBoostClassifier(iterations=2, verbose=False, allow_writing_files=False)),
    ]
    one, same, other = (VotingClassifier(members, random_state=seed).fit(X, y) for seed in (0, 0, 1))
    fresh, _ = three_classes(seed=5)
    assert_array_equal(one.predict_proba(fresh), same.predict_proba(fresh))
    ours, others = one.named_estimators_, other.named_estimators_
    assert len({ours.a.random_state, ours.b.random_state, others.a.random_state}) == 3
    assert ours.cat.random_seed_ != others.cat.random_seed_
    assert ours.own.random_state == 7 and members[0][1].random_state is None
    alone = VotingClassifier(members[1:2], random_state=0).fit(X, y)
    assert alone.estimators_[0].random_state == ours.b.random_state


def test_parallel_fit_equals_serial_fit_and_shows_progress(capsys):
    members = ["RandomForestClassifier", "GaussianNB", Threshold()]
    serial = VotingClassifier(members, random_state=0).fit(X, y)
    assert capsys.readouterr().err == ""
    parallel = VotingClassifier(members, random_state=0, n_jobs=2, verbose=True).fit(X, y)
    assert "3/3" in capsys.readouterr().err
    assert_array_equal(parallel.predict_proba(X), serial.predict_proba(X))


@pytest.mark.parametrize("error", [ZeroDivisionError("no luck"), KeyError("age"), OSError(2, "gone")])
@pytest.mark.parametrize("method", ["fit", "predict"])
def test_a_failure_names_the_member_and_keeps_its_type_and_traceback(error, method):
    def deep_inside(*_):
        raise type(error)(*error.args)

    member = type("Broken", (Line,), {method: deep_inside})(1)
    with pytest.raises(type(error), match="member 'bad' failed") as caught:
        VotingRegressor([Line(1), ("bad", member)]).fit(X, y).predict(X)
    assert "deep_inside" in "".join(traceback.format_tb(caught.tb))


def test_a_failed_fit_leaves_the_ensemble_as_it_was():
    vote = VotingClassifier([DecisionTreeClassifier(), ("lr", LogisticRegression())])
    holed = np.where(X > 2, np.nan, X)[:, :3]
    with pytest.raises(ValueError, match=r"member 'lr' failed.*NaN"):
        vote.fit(holed, y)
    assert vars(vote).keys() == vote.get_params(deep=False).keys()
    with pytest.raises(NotFittedError):
        vote.predict(X)
    before = vote.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="NaN"):
        vote.fit(holed, y + 10)
    assert_array_equal(vote.predict(X), before)


def test_a_member_that_works_in_place_does_not_change_what_the_others_see():
    rows, target = noisy_plane()
    rows, kept = rows + 5, rows + 5
    members = [make_pipeline(StandardScaler(copy=False), Ridge()), LinearRegression(copy_X=False), Ridge()]
    vote = VotingRegressor(members).fit(rows, target)
    expected = [clone(member).fit(kept.copy(), target).predict(kept.copy()) for member in members]
    assert_allclose(vote.predict(rows), np.mean(expected, axis=0))
    assert_array_equal(rows, kept)


@pytest.mark.parametrize(("cls", "author"), [(VotingClassifier, "Kittler"), (VotingRegressor, "Perrone")])
def test_the_estimators_describe_themselves(cls, author):
    schema = cls.get_parameter_schema()
    assert {name: part["default"] for name, part in schema.items()} == cls().get_params(deep=False)
    whole = {"properties": schema}
    jsonschema.validate(cls(["a", ["b", "c"]], "median", weights=[1, 2]).get_params(deep=False), whole)
    for wrong in ({"combination_rule": "avg"}, {"weights": [-1]}, {"n_jobs": 0}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, whole)
    assert ("product" in schema["combination_rule"]["enum"]) == (cls is VotingClassifier)
    assert author in cls.get_references()[0] and "O(L N K)" in cls.get_complexity()
    assert ("multiclass" in cls.get_capabilities()) == (cls is VotingClassifier)
    assert repr(cls(combination_rule="median")) == f"{cls.__name__}(combination_rule='median')"


def test_a_step_whose_seed_has_another_default_is_seeded_too():
    from sklearn.preprocessing import TargetEncoder

    codes = np.random.default_rng(0).integers(9, size=(len(y), 2))
    member = make_pipeline(TargetEncoder(), LogisticRegression())
    first, second = (
        VotingClassifier([member], random_state=0).fit(codes, y).predict_proba(codes) for _ in "12"
    )
    assert_array_equal(first, second)
