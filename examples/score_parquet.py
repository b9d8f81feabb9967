"""Scores a Parquet data set that is larger than the workers' memory, Parquet to Parquet.

Needs the `dask` extra. By default it writes 1.5 GB of rows to a temporary directory, and scores them on two
workers that may hold 600 MB each.
"""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from fastvote import VotingClassifier

FEATURES = [f"sensor_{number}" for number in range(30)]
ROWS_PER_FILE = 50_000


def readings(part: int) -> pd.DataFrame:
    values = np.random.default_rng(part).normal(size=(ROWS_PER_FILE, len(FEATURES)))
    table = pd.DataFrame(values, columns=FEATURES, index=part * ROWS_PER_FILE + np.arange(ROWS_PER_FILE))
    table["state"] = np.where(values[:, 0] + values[:, 1] * values[:, 2] > 0.5, "worn", "sound")
    return table


def score(ensemble: VotingClassifier, source: Path, target: Path) -> None:
    table = dd.read_parquet(source)
    wear = ensemble.predict_proba(table[FEATURES])["worn"]
    table[["state"]].assign(wear=wear).to_parquet(target)


def megabytes(directory: Path) -> float:
    return sum(file.stat().st_size for file in directory.iterdir()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100, help="input files of about 15 MB each")
    files = parser.parse_args().files

    training = readings(files).head(5000)
    members = ["HistGradientBoostingClassifier", "DecisionTreeClassifier", "LogisticRegression"]
    ensemble = VotingClassifier(members, random_state=0).fit(training[FEATURES], training["state"])

    workers, limit = 2, 600
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=f"{limit} MB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster), tempfile.TemporaryDirectory() as directory:
        source, target = Path(directory, "readings"), Path(directory, "scores")
        dd.from_map(readings, range(files)).to_parquet(source)
        print(f"{megabytes(source):.0f} MB of input; {workers * limit} MB of memory on the workers")

        score(ensemble, source, target)

        scores = dd.read_parquet(target)
        accuracy = ((scores["wear"] > 0.5) == (scores["state"] == "worn")).mean().compute()
        print(f"{len(scores)} rows scored; accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
