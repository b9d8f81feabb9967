"""Dask input on a cluster of worker processes, beside dask-ml's wrapper around scikit-learn's ensemble."""

import dask.array as da
import numpy as np
import pytest
from dask_ml.wrappers import ParallelPostFit
from distributed import Client, LocalCluster, wait
from harness import Rival, scaled
from workloads import workload


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", ["default", "classic", "trees", "boosters", "regression"])
@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_cluster(race, client, name):
    load = workload(name)
    rows = np.resize(load.X, (scaled(2_000_000), load.X.shape[1]))
    chunks = client.persist(da.from_array(rows, chunks=(scaled(100_000), -1)))
    wait(chunks)

    def job(model):
        return lambda: getattr(model, load.method)(chunks).compute()

    rivals = {"dask-ml": Rival(job(ParallelPostFit(load.theirs)), 5)}
    # XGBoost computes in float32.
    race("Dask", name, job(load.ours()), rivals, tolerance=1e-6 if name == "boosters" else 1e-9)
