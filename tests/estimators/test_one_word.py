"""`fastvote.ensemble` is scikit-learn's own voting, but for the time that it takes."""

import gc
import pickle
import subprocess
import sys
import warnings
import weakref
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as theirs
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from step_checks import assert_all_native, counting
from xgboost import XGBClassifier, XGBRegressor

import fastvote
from fastvote import ensemble as ours

pytestmark = pytest.mark.filterwarnings("ignore")
ALL = np.random.default_rng(0).normal(size=(6000, 4)).round(1)
X, WORDS = ALL[:300], np.array(["ash", "elm", "oak"])[(ALL[:300, :3] + ALL[300:600, :3]).argmax(axis=1)]
CLASSIFIERS = [
    LogisticRegression(),
    GaussianNB(),
    DecisionTreeClassifier(random_state=0),
    theirs.RandomForestClassifier(9, random_state=0),
    KNeighborsClassifier(4),
    LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=5),
    NearestCentroid(),
    # It scales X in place, for the members after it too.
    make_pipeline(StandardScaler(copy=False), LogisticRegression()),
]
REGRESSORS = [Ridge(), SVR(), DecisionTreeRegressor(random_state=0), XGBRegressor(n_estimators=5)]
FORMS = [
    np.array,
    lambda own: own.astype(np.float32),
    np.ndarray.tolist,
    lambda own: pd.DataFrame(own).add_prefix("x"),
]


def both(name, members, **params):
    named = [(f"m{at}", each) for at, each in enumerate(members)]
    return [getattr(module, name)(clone(named, safe=False), **params) for module in (ours, theirs)]


def outcome(vote, method, rows):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer = getattr(vote, method)(deepcopy(rows))
        except Exception as error:
            return (type(error), str(error)), None
    # What one library deprecates in another is no word to the user.
    return answer, {str(each.message) for each in caught if each.category is not FutureWarning}


def assert_same(pair, rows):
    for method in ("predict", "predict_proba", "transform"):
        (got, said), (expected, warned) = (outcome(vote, method, rows) for vote in pair)
        assert said == warned
        if warned is None:
            assert got == expected
        elif expected.dtype.kind == "f":
            assert_allclose(got, expected, atol=1e-5, strict=True)
        else:
            assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_random_votes_give_what_scikit_learn_gives(seed):
    rng, classifies = np.random.default_rng(seed), seed % 4 > 0
    pool = CLASSIFIERS if classifies else REGRESSORS
    members = [pool[at] for at in rng.integers(len(pool), size=rng.integers(1, 5))]
    weights = [None, None, [1, 2, 3], [0.1, 0.2, 0.3], [0, 1], [-0.5, 3]][rng.integers(6)]
    members += ["drop"] * (seed % 5 == 0)
    params = {"weights": weights and [weights[-1], *rng.choice(weights, len(members) - 1).tolist()]}
    params |= {"voting": ["hard", "soft"][seed % 2], "flatten_transform": seed % 3 > 0} if classifies else {}
    form, pair = (
        FORMS[rng.integers(4)],
        both("VotingClassifier" if classifies else "VotingRegressor", members, **params),
    )
    for vote in pair:
        vote.fit(form(X.copy()), WORDS if classifies else X[:, 0] * X[:, 1])
    spoilt = np.where(np.arange(len(ALL))[:, None] == 5000, np.inf, ALL)
    for rows in (form(ALL), form(ALL[:1]), ALL, form(spoilt), ALL[:, :3], ALL[:0], [{"x0": 1}]):
        assert_same(pair, rows)


def test_what_scikit_learn_refuses_or_lets_pass_stays_so():
    assert_same(pair := both("VotingClassifier", [SVC(), GaussianNB()], voting="soft"), X)
    assert_same([each.fit(X, WORDS) for each in pair], ALL)
    pair = [each.fit(X, WORDS) for each in both("VotingClassifier", CLASSIFIERS[:3], voting="soft")]
    assert_same(pair, sparse.csr_matrix(ALL))
    for vote in pair:
        vote.estimators_[2].tree_.value[..., 0] += 1
    assert_same(pair, ALL)


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize(("more", "weights"), [([], None), ([NearestCentroid()], None), ([], [3, -1])])
def test_large_batches_run_natively_and_follow_every_edit(voting, more, weights):
    pair = both("VotingClassifier", [CLASSIFIERS[0], CLASSIFIERS[3], *more], voting=voting, weights=weights)
    for edit in [
        lambda vote: vote.fit(X, WORDS),
        lambda vote: vote.estimators_[0].coef_.__imul__(-1),
        lambda vote: vote.named_estimators_["m1"].fit(X, np.arange(300) % 3),
        lambda vote: vote.estimators_.reverse(),
        lambda vote: vote.set_params(weights=[4, 1, 1][: len(vote.estimators)]),
        lambda vote: vote.fit(X, WORDS == "ash"),
    ]:
        for vote in pair:
            edit(vote)
        assert_same(pair, ALL)
        with counting(theirs.RandomForestClassifier, "predict_proba") as own_code:
            pair[0].predict(ALL)
        assert own_code["rows"] < len(ALL) / 5


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_attributes_that_are_set_by_hand_are_read_as_scikit_learn_reads_them(voting):
    pair = both("VotingClassifier", CLASSIFIERS[:3], voting=voting)
    for vote in pair:
        vote.le_ = LabelEncoder().fit(WORDS)
        vote.estimators_ = [each.fit(X, vote.le_.transform(WORDS)) for _, each in vote.estimators]
    assert_same(pair, ALL)
    assert_same([vote.fit(pd.DataFrame(X).add_prefix("x"), WORDS) for vote in pair], pd.DataFrame(ALL))
    for vote in pair:
        vote.le_.classes_ = np.array([10, 20, 30])
    assert_same(pair, ALL)
    assert_same([vote.set_params(weights=["1", "2", "3"]) for vote in pair], ALL)
    pair = both("VotingRegressor", REGRESSORS[:1])
    assert_same([vote.fit(X.astype(np.float32), X[:, 0]) for vote in pair], ALL.astype(np.int8))
    for vote in pair:
        vote.estimators_ = [Ridge().fit(X, X[:, 1])]
        del vote.named_estimators_
    assert_same(pair, ALL)


def test_it_is_pickled_searched_converted_and_freed():
    vote, plain = (each.fit(X, WORDS) for each in both("VotingClassifier", CLASSIFIERS[:3], voting="soft"))
    expected, size = plain.predict_proba(ALL), len(pickle.dumps(vote))
    assert isinstance(vote, theirs.VotingClassifier) and repr(vote) == repr(plain)
    as_member = deepcopy(fastvote.VotingClassifier.from_fitted([vote]))
    for each in (
        vote,
        pickle.loads(pickle.dumps(vote)),
        fastvote.VotingClassifier.from_sklearn(vote),
        as_member,
    ):
        assert_allclose(each.predict_proba(ALL), expected, atol=1e-9)
    assert_all_native(as_member, ALL, handed_back=60)
    assert len(pickle.dumps(vote)) == size
    grid = {"votingclassifier__voting": ["hard", "soft"], "votingclassifier__m0__C": [0.01, 1]}
    searches = [GridSearchCV(make_pipeline(StandardScaler(), each), grid, cv=2) for each in (vote, plain)]
    assert_array_equal(*(each.fit(X, WORDS).cv_results_["mean_test_score"] for each in searches))
    assert vote.set_output(transform="pandas").transform(ALL).shape == (len(ALL), 9)
    member = weakref.ref(vote.estimators_[0])
    del vote, searches, each
    gc.collect()
    assert member() is None


def test_a_subclass_keeps_its_own_methods():
    class Reversed(ours.VotingClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    vote = Reversed([("lr", LogisticRegression())], voting="soft").fit(X, WORDS)
    assert_array_equal(vote.predict(ALL), vote.classes_[2 - vote.estimators_[0].predict(ALL)])


@parametrize_with_checks(
    [
        ours.VotingClassifier(
            [("a", DecisionTreeClassifier(random_state=0)), ("b", LogisticRegression())], voting=voting
        )
        for voting in ("hard", "soft")
    ]
    + [ours.VotingRegressor([("a", DecisionTreeRegressor(random_state=0)), ("b", Ridge())])],
    # scikit-learn's own two classes are excused from the same.
    expected_failed_checks=lambda _: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "as in scikit-learn",
    ),
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_scikit_learns_own_tests_of_voting_pass(tmp_path):
    (tmp_path / "swap.py").write_text(
        "import sklearn.ensemble as theirs, fastvote.ensemble as ours\n"
        "theirs.VotingClassifier, theirs.VotingRegressor = ours.VotingClassifier, ours.VotingRegressor\n"
    )
    tests = ["--pyargs", "sklearn.ensemble.tests.test_voting"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-3000:] + done.stderr[-3000:]
