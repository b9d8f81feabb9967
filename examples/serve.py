"""Answers JSON records from several threads with a saved ensemble, and prints how long an answer takes.

Needs pandas, but only to fit. A web framework would call `answer` with the body of each request.
"""

import argparse
import json
import pickle
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastvote import VotingClassifier


def customers(count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Made-up subscribers, some of unknown age, and whether each left."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "family", "business"], count),
            "city": rng.choice(["Århus", "Lyon", "Porto", "Łódź"], count),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.integers(18, 90, count)),
            "complaints": rng.poisson(1, count),
        }
    )
    unrest = table["complaints"] + (table["plan"] == "basic") + rng.normal(size=count)
    return table, np.where(unrest > 2, "leaves", "stays")


def train(path: Path) -> None:
    preprocessor = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "complaints"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["plan", "city"]),
    )
    members = ["LogisticRegression", "RandomForestClassifier", "HistGradientBoostingClassifier"]
    ensemble = VotingClassifier(members, preprocessor=preprocessor, random_state=0)
    path.write_bytes(pickle.dumps(ensemble.fit(*customers(3000, seed=0))))


def answer(ensemble: VotingClassifier, request: str) -> str:
    try:
        (probabilities,) = ensemble.predict_proba(json.loads(request))
    except (TypeError, ValueError) as error:
        return json.dumps({"error": str(error)})
    return json.dumps(dict(zip(ensemble.classes_.tolist(), probabilities.tolist())))


def seconds_to_answer(ensemble: VotingClassifier, request: str) -> float:
    start = time.perf_counter()
    answer(ensemble, request)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=4)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        train(path := Path(directory, "churn.pickle"))
        ensemble = pickle.loads(path.read_bytes())
    requests = customers(options.requests, seed=1)[0].to_json(orient="records", lines=True).splitlines()
    # This prepares every step and member, so that the first request is as quick as the rest.
    print(ensemble.prediction_plan(json.loads(requests[0])))
    for request in (requests[0], '{"plan": "basic"}'):
        print(f"{request} -> {answer(ensemble, request)}")

    with ThreadPoolExecutor(options.threads) as pool:
        seconds = list(pool.map(partial(seconds_to_answer, ensemble), requests))
    median, tail = 1e6 * np.quantile(seconds, [0.5, 0.99])
    print(f"{len(seconds):,} requests on {options.threads} threads: ", end="")
    print(f"median {median:.0f} µs, 99th percentile {tail:.0f} µs")


if __name__ == "__main__":
    main()
