"""Answers JSON records from several threads with a compiled model, and prints how long an answer takes.

Needs pandas and scikit-learn, but only to fit. A web framework would call `answer` with each request.
"""

import argparse
import json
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

import fastvote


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
    ensemble = fastvote.VotingClassifier(members, preprocessor=preprocessor, random_state=0)
    table, left = customers(3000, seed=0)
    fastvote.compile(ensemble.fit(table, left), table).save(path)


def answer(model: fastvote.CompiledModel, request: str) -> str:
    try:
        (probabilities,) = model.predict_proba(json.loads(request))
    except (TypeError, ValueError) as error:
        return json.dumps({"error": str(error)})
    return json.dumps(dict(zip(model.classes_.tolist(), probabilities.tolist())))


def seconds_to_answer(model: fastvote.CompiledModel, request: str) -> float:
    start = time.perf_counter()
    answer(model, request)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=4)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        train(path := Path(directory, "churn.fastvote"))
        model = fastvote.load(path)
    requests = customers(options.requests, seed=1)[0].to_json(orient="records", lines=True).splitlines()
    print(model, model.schema, sep="\n")
    for request in (requests[0], '{"plan": "basic"}'):
        print(f"{request} -> {answer(model, request)}")

    with ThreadPoolExecutor(options.threads) as pool:
        seconds = list(pool.map(partial(seconds_to_answer, model), requests))
    median, tail = 1e6 * np.quantile(seconds, [0.5, 0.99])
    print(f"{len(seconds):,} requests on {options.threads} threads: ", end="")
    print(f"median {median:.0f} µs, 99th percentile {tail:.0f} µs")


if __name__ == "__main__":
    main()
