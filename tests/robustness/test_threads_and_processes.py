"""Threads, child processes and thread limits."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from fastvote import VotingClassifier, combine_proba, select_weights
from fastvote import _fastvote_core as core

X, Y = make_classification(40_000, 8, n_informative=5, n_classes=3, random_state=0)
PROBA = np.random.default_rng(0).dirichlet(np.ones(3), (5, len(X)))

counts_threads = pytest.mark.skipif(
    not Path("/proc/self/task").exists() or joblib.cpu_count() < 2, reason="needs Linux and two cores"
)


def ensemble(*others):
    return VotingClassifier([RandomForestClassifier(10), GaussianNB(), *others], random_state=0)


def fitted(*others):
    return ensemble(*others).fit(X[:200], Y[:200])


def answers(model):
    return model.predict_proba(X), model.predict(X), combine_proba(PROBA, "median"), select_weights(PROBA, Y)


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("others", [[], [KNeighborsClassifier()]], ids=["native", "mixed"])
def test_eight_threads_share_an_ensemble_from_its_first_call(others):
    expected = answers(fitted(*others))
    model, start = fitted(*others), threading.Barrier(8)

    def predict(thread):
        start.wait()
        small = [model.predict(X[row : row + 1])[0] for row in range(thread, 400, 8)]
        assert_array_equal(small, expected[1][thread:400:8])
        assert_same(answers(model), expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(predict, range(8)))


def check_child(model, expected):
    assert_same(answers(model), expected)


def predict_in_child(method, model, expected):
    child = multiprocessing.get_context(method).Process(target=check_child, args=(model, expected))
    child.start()
    child.join(60)
    hung = child.is_alive()
    child.kill()
    assert not hung
    assert child.exitcode == 0


def start_a_child_after_use(method):
    model = fitted(KNeighborsClassifier())
    expected = answers(model)
    predict_in_child(method, model, expected)
    assert_same(answers(model), expected)


@pytest.mark.parametrize(
    "method", sorted({"fork", "forkserver", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_child_process_predicts_after_its_parent_has(run_alone, method):
    run_alone(start_a_child_after_use, method, OMP_NUM_THREADS="2")


def fork_while_predicting():
    model = fitted(KNeighborsClassifier())
    expected, done = answers(model), threading.Event()

    def keep_predicting():
        while not done.is_set():
            answers(model)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_predicting)
        try:
            for _ in range(5):
                predict_in_child("fork", model, expected)
        finally:
            done.set()
        busy.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_prediction_predicts(run_alone):
    run_alone(fork_while_predicting, OMP_NUM_THREADS="2")


class ThreadWitness(GaussianNB):
    """A subclass runs its own code, so it sees which threads predict."""

    def predict_proba(self, X):
        CALLERS.add(threading.get_ident())
        return super().predict_proba(X)


CALLERS = set()


def helper_threads(model):
    """The threads, besides the caller, that have worked for fastvote in this process."""
    model.predict_proba(X)
    combine_proba(PROBA, "median")
    select_weights(PROBA, Y)
    names = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    return sum(name.startswith("fastvote") for name in names) + len(CALLERS - {threading.get_ident()})


def limit_then_release():
    models = [fitted(), fitted(ThreadWitness())]
    with threadpoolctl.threadpool_limits(1):
        assert [helper_threads(model) for model in models] == [0, 0]
    ours = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "fastvote"]
    assert [pool["num_threads"] for pool in ours] == [2]
    assert helper_threads(models[0]) > 0


@counts_threads
def test_threadpoolctl_limits_hold_and_are_lifted(run_alone):
    run_alone(limit_then_release, OMP_NUM_THREADS="2")


def threads_as_score(model, *_):
    return {"allowed": core.thread_count(None), "helpers": helper_threads(model)}


def search_on_two_jobs():
    os.environ.pop("OMP_NUM_THREADS", None)
    grid = {"combination_rule": ["average", "median"]}
    search = GridSearchCV(
        ensemble(ThreadWitness()),
        grid,
        scoring=threads_as_score,
        cv=2,
        n_jobs=2,
        refit=False,
        error_score="raise",
    )
    results = search.fit(X[:200], Y[:200]).cv_results_
    share = joblib.cpu_count() // 2
    assert (results["mean_test_allowed"] == share).all()
    # Each of the two pools, Rust's and Python's, stays within the share; with one core neither is used.
    assert (results["mean_test_helpers"] <= (2 * share if share > 1 else 0)).all()


@counts_threads
def test_grid_search_workers_take_only_their_share_of_the_cores(run_alone):
    run_alone(search_on_two_jobs)


def test_a_cluster_started_later_does_not_take_the_cores_away(monkeypatch):
    def threads():
        return next(
            pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "fastvote"
        )

    before = threads()
    # As Dask's LocalCluster does in the process that starts it.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads() == before


def first_prediction_after_fork():
    import pandas as pd
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier
    from xgboost import XGBClassifier

    frame = pd.DataFrame(X[:5000]).add_prefix("x")
    members = [LGBMClassifier(n_estimators=9, verbose=-1), XGBClassifier(n_estimators=9)]
    members = [
        member.fit(frame, Y[:5000]) for member in (*members, HistGradientBoostingClassifier(max_iter=9))
    ]
    cold, warm = (VotingClassifier.from_fitted(members) for _ in range(2))
    tables = [frame[:1], frame, frame.astype("f4")]
    expected = [np.mean([member.predict_proba(table) for member in members], axis=0) for table in tables]
    warm.predict(frame)

    def child():
        for model in (cold, warm):
            for table, wanted in zip(tables, expected):
                np.testing.assert_allclose(model.predict_proba(table), wanted, atol=1e-6)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_makes_its_first_prediction_with_threaded_boosters(run_alone):
    run_alone(first_prediction_after_fork, OMP_NUM_THREADS="2")


def test_progress_is_shown_under_a_backend_without_generators(capsys):
    with joblib.parallel_config("multiprocessing"):
        model = ensemble().set_params(verbose=True, n_jobs=2).fit(X[:200], Y[:200])
    assert "Fitting: 100%" in capsys.readouterr().err
    assert_array_equal(model.predict(X[:200]), fitted().predict(X[:200]))
