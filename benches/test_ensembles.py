"""Whole ensembles beside scikit-learn, ONNX Runtime and oneDAL, on the same fitted members."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import peers
import pytest
from harness import Rival, own_code, scaled, timed
from peak_memory import memory_above_output
from sklearn.base import clone
from workloads import MEMBERS, data, workload

from fastvote import VotingClassifier

# The speed-up over scikit-learn, and over every peer.
TARGETS = {
    "default": (10, 2.5),
    "classic": (8, 4),
    "trees": (12, 8),
    "boosters": (12, 2.5),
    "regression": (8, 4),
    "opaque": (5, None),
    "flights": (1, None),
}
WITH_PEERS = [name for name, (_, over_peers) in TARGETS.items() if over_peers]
# The peers compute in float32, so some rows reach other leaves.
PEER_TOLERANCE = 0.1


def race_workload(race, group, name, X, over_sklearn, over_peers, case=None):
    load = workload(name)
    rivals = own_code(getattr(load.theirs, load.method), X, over_sklearn)
    if threaded := peers.with_threaded_forests(load.theirs):
        rivals["threaded forests"] = Rival(partial(getattr(threaded, load.method), X), over_peers)
    if name in WITH_PEERS:
        rivals["ONNX Runtime"] = Rival(
            partial(peers.onnx_runtime(name), X), over_peers, tolerance=PEER_TOLERANCE
        )
    if name == "boosters" and find_spec("daal4py"):
        rivals["oneDAL"] = Rival(peers.onedal(load.theirs, X), over_peers, tolerance=PEER_TOLERANCE)
    ours = partial(getattr(load.ours(), load.method), X)
    # XGBoost computes in float32.
    race(group, case or name, ours, rivals, tolerance=1e-6 if name in ("boosters", "flights") else 1e-9)


@pytest.mark.parametrize("name", TARGETS)
def test_workload(race, name):
    race_workload(race, f"workload {name}", name, workload(name).X, *TARGETS[name])


@pytest.mark.parametrize("name", WITH_PEERS)
def test_one_row(race, name):
    race_workload(race, "one row", name, workload(name).X[:1], None, 2)


@pytest.mark.parametrize(
    ("name", "rows"),
    [(name, rows) for name in TARGETS for rows in (100, 10_000)]
    + [("default", 1_000_000), ("classic", 1_000_000)],
)
def test_batch(race, name, rows):
    X = workload(name).X
    X = X[: scaled(rows)] if scaled(rows) <= len(X) else np.resize(X, (scaled(rows), X.shape[1]))
    race_workload(race, "batches", name, X, 1, 1, f"{name}, {len(X):,} rows")


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("rows", [1, 100, 3000, None])
def test_shared_members(race, name, rows):
    load = workload(name)
    private, shared = (
        partial(getattr(each, load.method), load.X[:rows]) for each in (load.ours(), load.shared())
    )
    theirs = own_code(getattr(load.theirs, load.method), load.X[:rows], 1)
    rival = theirs if rows else {"private members": Rival(private, 1 / 1.15)}
    size = f"{rows:,} rows" if rows else "all rows"
    race(f"shared members, {'small' if rows else 'large'}", f"{name}, {size}", shared, rival, tolerance=1e-6)


@pytest.mark.parametrize("name", TARGETS)
def test_preparation(limit, name):
    load = workload(name)
    ours, building = timed(load.shared)
    share = (building + timed(ours.prediction_plan)[1]) / load.fit_seconds
    limit(f"preparing members over fitting them, {name}", 100 * share, most=10, unit="%")


@pytest.mark.parametrize("name", ["default", "opaque"])
def test_fit(race, name):
    X, y, _ = data(name)
    members = Rival(lambda: [clone(member).fit(X, y) for member in MEMBERS[name]], 1 / 1.05, tolerance=None)
    ours = partial(VotingClassifier(MEMBERS[name]).fit, X, y)
    race("fit", name, ours, {"the members alone": members}, tolerance=None, rounds=2)


@pytest.mark.parametrize("native", [True, False], ids=["native", "own code"])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_memory(limit, method, native):
    rows = scaled(20_000_000)
    # In a new process, which has no freed memory to reuse.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        growth = pool.submit(memory_above_output, method, native, rows).result()
    limit(
        f"memory above input and output, {method}, {rows:,} rows, native={native}",
        growth / 1e6,
        most=128,
        unit="MB",
    )
