"""Code that fastvote has not verified is called as scikit-learn would call it, and harms no other member."""

import io
import threading

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_votes import assert_votes_plainly, mean_of
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_classification(20_000, 6, n_informative=4, random_state=0)


def fitted(*models, X=X, y=y):
    return [model.fit(X[:600].copy(), y[:600]) for model in models]


def tree():
    return DecisionTreeClassifier(max_depth=6, random_state=0)


def doubled_in_place(X):
    if sparse.issparse(X):
        X.data *= 2
    elif hasattr(X, "iloc"):
        X.iloc[:, 0] *= 2
    elif isinstance(X, list):
        for row in X:
            row[0] *= 2
    else:
        X *= 2
    return X


def test_a_step_that_edits_a_shared_steps_output_gets_its_own_copy():
    rows, labels = load_breast_cancer(return_X_y=True)
    members = [
        make_pipeline(SimpleImputer(), FunctionTransformer(doubled_in_place), tree()).fit(rows, labels),
        make_pipeline(SimpleImputer(), tree()).fit(rows, labels),
    ]
    assert_votes_plainly(members, rows)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix, np.ndarray.tolist])
def test_a_first_step_that_edits_its_input_is_applied_once_and_seen_by_nobody(form):
    members = fitted(
        tree(), make_pipeline(FunctionTransformer(doubled_in_place), tree()), LogisticRegression()
    )
    given = form(X[:9000])
    assert_votes_plainly(members, given)
    assert_array_equal(given.toarray() if sparse.issparse(given) else given, X[:9000])


@pytest.mark.parametrize("form", [list, lambda rows: pd.Series(rows, dtype=object)])
def test_a_step_that_edits_lists_of_words_is_seen_by_nobody(form):
    def shout(documents):
        for words in documents:
            words[0] = "LOUD"
        return documents

    def documents():
        return form([[f"w{label}", f"v{row % 3}"] for row, label in enumerate(y[:200])])

    first = make_pipeline(FunctionTransformer(shout), CountVectorizer(analyzer=list), MultinomialNB())
    second = make_pipeline(CountVectorizer(analyzer=list), MultinomialNB())
    expected = np.mean([m.fit(documents(), y[:200]).predict_proba(documents()) for m in (first, second)], 0)
    assert_allclose(
        VotingClassifier([first, second]).fit(documents(), y[:200]).predict_proba(documents()), expected
    )


def test_a_step_that_edits_its_input_does_not_change_what_the_others_are_fitted_on():
    rows = X[:600].copy()
    members = [make_pipeline(FunctionTransformer(doubled_in_place), tree()), GaussianNB()]
    ensemble = VotingClassifier(members).fit(rows, y[:600])
    assert_array_equal(rows, X[:600])
    assert_array_equal(ensemble.estimators_[1].theta_, fitted(GaussianNB())[0].theta_)


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(lambda d: d - d.mean()),
        FunctionTransformer(lambda d: d.mask(d > 3.5).fillna(d.median())),
        NMF(3, solver="mu", random_state=0),
    ],
    ids=["centred", "filled", "NMF"],
)
def test_a_step_that_looks_across_rows_gets_them_all(step):
    # Later rows drift, so that a batch's statistics are not those of the whole.
    frame = pd.DataFrame(abs(X) + np.linspace(0, 1, len(X))[:, None])
    members = fitted(make_pipeline(step, tree()), SVC(probability=True, random_state=0), X=frame)
    assert_votes_plainly(members, frame)
    assert VotingClassifier.from_fitted(members).prediction_plan()[0].native


class Lagging(ClassifierMixin, BaseEstimator):
    """Reads the row before, and notes each call."""

    def fit(self, X, y):
        self.classes_, self.calls = np.unique(y), []
        return self

    def predict_proba(self, X):
        self.calls.append((len(X), threading.get_ident(), sklearn.get_config()["working_memory"]))
        return np.eye(2)[(np.roll(X[:, 0], 1) > 0).astype(int)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def test_a_member_that_reads_the_row_before_is_never_given_scattered_rows():
    assert_votes_plainly(fitted(tree(), GaussianNB(), Lagging()), X)


@pytest.mark.parametrize("rule", ["average", "majority"])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform"])
def test_an_unknown_member_is_called_once_in_the_callers_thread_and_configuration(rule, method):
    members = fitted(tree(), KNeighborsClassifier(), Lagging())
    with sklearn.config_context(working_memory=77):
        getattr(VotingClassifier.from_fitted(members, rule, weights=[5, 1, 1]), method)(X)
    assert members[2].calls == [(len(X), threading.get_ident(), 77)]


def test_files_are_read_once():
    def files():
        return [io.StringIO(f"word{label} other{row % 5}") for row, label in enumerate(y[:6000])]

    member = make_pipeline(CountVectorizer(input="file"), MultinomialNB()).fit(files(), y[:6000])
    assert_array_equal(VotingClassifier.from_fitted([member]).predict(files()), member.predict(files()))


class Noise(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return X + np.random.default_rng().normal(size=X.shape)


def test_steps_that_draw_fresh_noise_are_not_taken_for_one():
    ensemble = VotingClassifier.from_fitted([make_pipeline(Noise().fit(X), *fitted(GaussianNB()))] * 5)
    assert len(np.unique(ensemble.transform(X[:50])[:, ::2], axis=1).T) == 5


class Forgetful(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.shift_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.shift_

    def __getstate__(self):
        return {}


def test_steps_that_pickle_alike_are_not_taken_for_one():
    members = [make_pipeline(Forgetful(), GaussianNB()).fit(X[:600] + shift, y[:600]) for shift in (0, 2)]
    assert_votes_plainly(members, X[:500])


def test_neighbours_with_a_metric_that_keeps_a_buffer_stay_on_one_thread():
    metric = {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.pinv(np.cov(X.T))}}
    assert_votes_plainly(fitted(KNeighborsClassifier(**metric)), X[:5000], n_jobs=2)


def test_neighbours_that_break_ties_by_the_size_of_the_batch_get_all_rows():
    binary = np.random.default_rng(0).integers(2, size=(10_000, 20)).astype(float)
    members = [KNeighborsClassifier().fit(binary[:5000], y[:5000]), *fitted(GaussianNB(), tree(), X=binary)]
    assert_votes_plainly(members, binary[5000:])
    assert_votes_plainly(members[:1], binary[5000:])


@pytest.mark.parametrize("scheduler", [None, "threads", "processes"])
def test_threads_and_tasks_keep_the_callers_configuration(scheduler):
    frame = pd.DataFrame({"x": X[:5000, 0], "kind": pd.Categorical(10 * y[:5000] + (X[:5000, 1] > 0) + 5)})
    frame["code"] = frame["kind"].astype(int)
    with sklearn.config_context(transform_output="pandas"):
        steps = make_column_transformer((StandardScaler(), ["x"]), ("passthrough", ["kind"]))
        coded = make_column_transformer((OrdinalEncoder(), ["code"]), (StandardScaler(), ["x"]))
        members = [
            make_pipeline(steps, LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)).fit(frame, y[:5000]),
            make_pipeline(coded, KNeighborsClassifier()).fit(frame, y[:5000]),
        ]
        expected, ensemble = mean_of(members, frame), VotingClassifier.from_fitted(members)
        result = ensemble.predict_proba(dd.from_pandas(frame, npartitions=2) if scheduler else frame)
    assert_allclose(result.compute(scheduler=scheduler) if scheduler else result, expected, atol=1e-9)


class OnDisk(ClassifierMixin, BaseEstimator):
    """Pickles as the path of its file."""

    def __init__(self, path):
        self.path = path

    def fit(self, X, y):
        joblib.dump(GaussianNB().fit(X, y), self.path)
        self.__setstate__({"path": self.path})
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def __getstate__(self):
        return {"path": self.path}

    def __setstate__(self, state):
        self.path, self.model_ = state["path"], joblib.load(state["path"])
        self.classes_ = self.model_.classes_


def test_workers_do_not_answer_from_an_earlier_model_that_pickled_alike(tmp_path):
    member, chunks = OnDisk(tmp_path / "model").fit(X, y), da.from_array(X[:500], chunks=(200, -1))
    kept = VotingClassifier.from_fitted([member])
    for labels in (y, 1 - y, y):
        member.fit(X, labels)
        for ensemble in (kept, VotingClassifier.from_fitted([member])):
            assert_array_equal(ensemble.predict(chunks).compute(), member.predict(X[:500]))
