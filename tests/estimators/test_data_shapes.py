"""X of any kind, targets with several outputs, and what else the ensemble tells about its members."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Line, noisy_plane, three_classes
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingRegressor

X, y = three_classes()
FRAME = pd.DataFrame(X, columns=list("abcd"))
MIXED = FRAME.assign(colour=np.where(X[:, 0] > 0, "red", "blue"))
TEXTS = [" ".join(f"w{round(value)}x{i}" for i, value in enumerate(abs(row))) for row in X]
TOKENS = [text.split()[: 1 + row % 4] for row, text in enumerate(TEXTS)]
ENCODED = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough"), GaussianNB()
)
LABEL_SETS = (X[:, :3] > 0.5).astype(int)


def polars_numbers(frame):
    return frame.with_columns(pl.col("colour").str.len_chars()).to_numpy()


def tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


@pytest.mark.parametrize(
    ("rows", "member"),
    [
        (MIXED, ENCODED),
        (pl.from_pandas(MIXED), make_pipeline(FunctionTransformer(polars_numbers), GaussianNB())),
        (MIXED.astype({"colour": "category"}), LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)),
        (sparse.csr_matrix(abs(X)), MultinomialNB()),
        (sparse.coo_array(abs(X)), LogisticRegression()),
        (TEXTS, make_pipeline(CountVectorizer(), MultinomialNB())),
        (pd.Series(TEXTS), make_pipeline(CountVectorizer(), MultinomialNB())),
        (TOKENS, make_pipeline(CountVectorizer(analyzer=list), MultinomialNB())),
        (X.tolist(), GaussianNB()),
        (X @ X.T, SVC(kernel="precomputed")),
    ],
    ids=["pandas", "polars", "categories", "csr", "coo", "texts", "series", "tokens", "lists", "kernel"],
)
@pytest.mark.parametrize("batch_size", [None, 37])
def test_x_reaches_the_members_as_given(rows, member, batch_size):
    vote = VotingClassifier([member], batch_size=batch_size).fit(rows, y)
    assert_array_equal(vote.predict(rows), clone(member).fit(rows, y).predict(rows))


@pytest.mark.parametrize("index", [np.random.default_rng(0).permutation(len(X)), np.arange(len(X)) // 7])
def test_rows_are_matched_by_position_not_by_index(index):
    vote = VotingClassifier([tree(), SVC()], batch_size=16)
    odd = clone(vote).fit(FRAME.set_axis(index), pd.Series(y, index=index[::-1]))
    assert_array_equal(odd.predict_proba(FRAME.set_axis(index)), vote.fit(FRAME, y).predict_proba(FRAME))


@pytest.mark.parametrize("member", [Line(1), Ridge(), LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1)])
@pytest.mark.parametrize("method", ["predict", "transform"])
def test_other_columns_get_scikit_learns_error(member, method):
    vote = VotingRegressor([member]).fit(FRAME, y)
    assert vote.n_features_in_ == 4 and vote.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="must be in the same order as they were in fit"):
        getattr(vote, method)(FRAME[list("bacd")])
    assert not hasattr(vote.fit(X, y), "feature_names_in_")
    with pytest.raises(ValueError, match="X has 3 features, but VotingRegressor is expecting 4"):
        getattr(vote, method)(X[:, :3])


@pytest.mark.parametrize("cls", [VotingClassifier, VotingRegressor])
@pytest.mark.parametrize(
    ("rows", "target", "message"),
    [
        (X[:0], y[:0], "no rows"),
        (X, y[1:], "X has 150 rows and y has 149"),
        (X, None, "y is None"),
        (X, np.zeros((150, 2, 2)), "y must have shape"),
        (X[:3], pd.Series([1, None, 2], dtype="Int64"), "missing.*row 1"),
        (X[:3], [1, pd.NA, 2], "missing.*row 1"),
    ],
)
def test_faulty_training_data(cls, rows, target, message):
    with pytest.raises(ValueError, match=message):
        cls().fit(rows, target)


def test_a_majority_has_vote_shares_that_agree_with_predict():
    vote = VotingClassifier([tree(), SVC(), GaussianNB(), KNeighborsClassifier()], "majority").fit(X, y > 0)
    share = np.mean([member.predict(X) for member in vote.estimators_], axis=0)
    assert_array_equal(vote.predict_proba(X), np.c_[1 - share, share])
    assert_array_equal(vote.predict(X), share > 0.5)
    assert get_scorer("roc_auc")(vote, X, y > 0) == roc_auc_score(y > 0, share)


@pytest.mark.parametrize(
    ("rule", "combine"), [("average", np.mean), ("median", np.median), ("min", np.min), ("max", np.max)]
)
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_regression_and_its_spread_output_by_output(rule, combine, n_outputs):
    rows, target = noisy_plane()
    target = np.c_[target, -target, target**2][:, :n_outputs].squeeze()
    members = [Ridge(), KNeighborsRegressor(), DecisionTreeRegressor(max_depth=2, random_state=0)]
    vote = VotingRegressor(members, rule, weights=[2, 1, 1]).fit(rows, target)
    each = [clone(member).fit(rows, target).predict(rows) for member in members]
    predicted, spread = vote.predict(rows, return_std=True)
    assert_allclose(predicted, combine([each[0], *each], axis=0))
    assert_allclose(spread, np.std([each[0], *each], axis=0))
    for ensemble in (vote, VotingRegressor.from_fitted(vote.estimators_)):
        assert_allclose(ensemble.set_output(transform="pandas").transform(rows), np.column_stack(each))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, pd.DataFrame, lambda Y: Y.astype(bool)])
def test_multilabel_members_with_either_shape_of_probabilities(convert):
    listing = [tree(), MultiOutputClassifier(GaussianNB())]
    matrix = [
        MLPClassifier(4, max_iter=20, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
        ClassifierChain(GaussianNB(), order=[2, 0, 1]),
        XGBClassifier(n_estimators=3),
    ]
    vote = VotingClassifier(listing + matrix).fit(X, convert(LABEL_SETS))
    trained = [clone(member).fit(X, LABEL_SETS) for member in listing + matrix]
    present = [np.array(member.predict_proba(X))[..., 1].T for member in trained[:2]]
    present = np.mean(present + [member.predict_proba(X) for member in trained[2:]], axis=0)
    for ensemble in (vote, VotingClassifier.from_fitted(trained[::-1])):
        assert_allclose(ensemble.predict_proba(X), np.stack([1 - present.T, present.T], axis=-1), atol=1e-6)
        assert_array_equal(ensemble.predict(X), present > 0.5)
        votes = np.sum([member.predict(X) for member in trained], axis=0)
        assert_array_equal(ensemble.set_params(combination_rule="majority").predict(X), votes > 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "member",
    [
        MLPClassifier(4, max_iter=20),
        RidgeClassifier(),
        make_pipeline(StandardScaler(), OneVsRestClassifier(GaussianNB())),
        XGBClassifier(n_estimators=3),
        CatBoostClassifier(
            iterations=3, loss_function="MultiLogloss", verbose=False, allow_writing_files=False
        ),
    ],
)
def test_a_trained_multilabel_member_is_not_taken_for_a_multiclass_one(member):
    trained = clone(member).fit(X, LABEL_SETS)
    assert_array_equal(VotingClassifier.from_fitted([trained]).predict(X), trained.predict(X))


@pytest.mark.parametrize("rule", ["average", "majority", "product"])
def test_each_output_has_its_own_classes(rule):
    Y = np.c_[np.array(["a", "b", "c"])[y], np.where(X[:, 3] > 0, "up", "down")]
    members = [MultiOutputClassifier(GaussianNB()), KNeighborsClassifier()]
    vote = VotingClassifier(members, rule).fit(X, Y)
    for output, column in enumerate(Y.T):
        single = VotingClassifier([GaussianNB(), KNeighborsClassifier()], rule).fit(X, column)
        assert_array_equal(vote.classes_[output], single.classes_)
        assert_array_equal(vote.predict(X)[:, output], single.predict(X))
        assert_allclose(vote.predict_proba(X)[output], single.predict_proba(X), atol=1e-9)
    assert vote.score(X, Y) == (vote.predict(X) == Y).all(axis=1).mean()
    first = vote.set_output(transform="pandas").transform(X).filter(like="kneighborsclassifier_output0")
    neighbours = KNeighborsClassifier().fit(X, y)
    assert_allclose(
        first, neighbours.predict(X)[:, None] if rule == "majority" else neighbours.predict_proba(X)
    )


def test_feature_importances_are_the_weighted_mean_of_normalised_ones():
    members = [
        RandomForestClassifier(3),
        LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=3),
        CatBoostClassifier(iterations=3, verbose=False, allow_writing_files=False),
        make_pipeline(StandardScaler(), tree()),
        GaussianNB(),
    ]
    vote = VotingClassifier(members, weights=[1, 2, 3, 4, 5, 0]).fit(FRAME, y + 1)
    raw = [each.feature_importances_ for each in (*vote.estimators_[:4], vote.estimators_[4][-1])]
    expected = sum(weight * each / each.sum() for weight, each in enumerate(raw, start=1)) / 15
    assert_allclose(vote.feature_importances_, expected, atol=1e-7)


@pytest.mark.parametrize("other", [GaussianNB(), make_pipeline(PCA(4), tree())])
def test_no_feature_importances_unless_all_have_them_over_the_same_columns(other):
    vote = VotingClassifier([tree(), ("other", other)])
    assert not hasattr(vote, "feature_importances_")
    with pytest.raises(AttributeError, match="'other' has no feature_importances_"):
        _ = vote.fit(X, y).feature_importances_
