"""A real cluster of worker processes, on loopback."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, get_client
from manual_pages import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

from fastvote import VotingClassifier, VotingClassifierCV, combine_proba

X, Y = make_classification(60_000, 8, n_informative=5, n_classes=3, random_state=0)
CHUNKS = da.from_array(X, chunks=(5000, -1))


@pytest.fixture(scope="module")
def client():
    # Dask sets OMP_NUM_THREADS=1 in the workers that it starts. Other launchers do not, so undo it.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        env={"OMP_NUM_THREADS": "2"},
    )
    with cluster, Client(cluster) as client:
        yield client


def witness(log):
    """A member that notes where it is fitted, unpickled and run. Local, so it travels by value."""

    class Witness(GaussianNB):
        def note(self, event):
            with log.open("a") as file:
                file.write(f"{event} {os.getpid()}\n")

        def __setstate__(self, state):
            self.note("load")
            vars(self).update(state)

        def fit(self, X, y):
            self.note("fit")
            return super().fit(X, y)

        def predict_proba(self, X):
            self.note("predict")
            time.sleep(0.1)
            return super().predict_proba(X)

    return Witness()


def processes(log, event):
    return [int(pid) for pid in re.findall(rf"{event} (\d+)\n", log.read_text())]


def fitted(*others):
    members = [RandomForestClassifier(10), GaussianNB(), *others]
    return VotingClassifier(members, random_state=0).fit(X[:300], Y[:300])


def test_frames_and_the_array_functions_run_on_the_cluster(client):
    ensemble = fitted()
    table = dd.from_pandas(pd.DataFrame(X), npartitions=5)
    assert_array_equal(ensemble.predict(table).compute(), ensemble.predict(X))
    members = [ensemble.predict_proba(rows) for rows in (CHUNKS, -CHUNKS)]
    expected = combine_proba([ensemble.predict_proba(rows) for rows in (X, -X)], "product")
    assert_array_equal(combine_proba(members, "product").compute(), expected)


@pytest.mark.parametrize("scheduler", [None, "threads"], ids=["cluster", "threads"])
@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_each_process_loads_the_model_once(client, tmp_path, scheduler):
    log = tmp_path / "log"
    ensemble = fitted(witness(log))
    lazy = [ensemble.predict_proba(CHUNKS), ensemble.transform(CHUNKS)]
    log.write_text("")
    for result in lazy:
        result.compute(scheduler=scheduler)
    workers = client.run(os.getpid).values() if scheduler is None else [os.getpid()]
    assert set(processes(log, "predict")) == set(workers)
    assert sorted(processes(log, "load")) == sorted(workers)


@pytest.mark.skipif(sys.platform != "linux" or joblib.cpu_count() < 2, reason="needs Linux and two cores")
def test_workers_start_no_threads_beside_dasks(client):
    def our_threads():
        return sum(name.read_text().startswith("fastvote") for name in Path("/proc/self/task").glob("*/comm"))

    lazy = fitted().set_params(n_jobs=-1).predict_proba(CHUNKS.rechunk((30_000, -1)))
    combine_proba([lazy] * 20, "median").compute()
    assert sum(client.run(our_threads).values()) == 0
    combine_proba([lazy] * 20, "median", n_jobs=2).compute()
    assert sum(client.run(our_threads).values()) > 0


@pytest.mark.parametrize("kind", [VotingClassifier, VotingClassifierCV])
def test_fitting_spreads_over_the_cluster(client, tmp_path, kind):
    log = tmp_path / "log"
    members = [("forest", RandomForestClassifier(10)), ("first", witness(log)), ("second", witness(log))]
    # joblib opens a client on each worker, and distributed's handshake can fail when two connect at once.
    for worker in client.nthreads():
        client.submit(lambda: get_client().id, workers=[worker], pure=False).result(timeout=60)
    with joblib.parallel_config("dask"):
        spread = kind(members, n_jobs=-1, random_state=0).fit(X[:300], Y[:300])
    fitters = set(processes(log, "fit"))
    assert fitters and fitters <= set(client.run(os.getpid).values())
    local = kind(members, random_state=0).fit(X[:300], Y[:300])
    assert_allclose(spread.predict_proba(X[:100]), local.predict_proba(X[:100]), atol=1e-12)


def test_a_killed_worker_does_not_change_the_result(client, tmp_path):
    log = tmp_path / "log"
    ensemble = fitted(witness(log))
    expected = ensemble.predict_proba(X)
    lazy = ensemble.predict_proba(CHUNKS.rechunk((1500, -1)))
    workers = set(client.run(os.getpid).values())
    log.write_text("")

    job, deadline = client.compute(lazy), time.monotonic() + 60
    while len(busy := processes(log, "predict")) < 4:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert busy[0] in workers
    assert not job.done()
    psutil.Process(busy[0]).kill()

    assert_allclose(job.result(timeout=120), expected, rtol=0, atol=1e-12)
    # The dead worker's chunks were computed again.
    assert len(processes(log, "predict")) > lazy.numblocks[0]
    client.wait_for_workers(2, timeout=60)


def run_the_example(*arguments):
    example = ROOT / "examples/score_parquet.py"
    done = subprocess.run([sys.executable, example, *arguments], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert "Restarting" not in done.stderr
    return map(float, re.findall(r"[\d.]+", done.stdout))


def test_the_parquet_example_scores_every_row():
    _, _, rows, accuracy = run_the_example("--files", "3")
    assert rows == 150_000
    assert accuracy > 0.9


@pytest.mark.soak
def test_the_parquet_example_scores_more_than_the_workers_can_hold():
    data, memory, rows, accuracy = run_the_example()
    assert data > memory
    assert rows == 5_000_000
    assert accuracy > 0.9
