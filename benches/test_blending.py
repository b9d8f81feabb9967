"""Blending: the rank and geometric rules, and predictions in the forms that people hold them."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from harness import Rival, scaled
from scipy.stats import gmean, rankdata

from fastvote import combine_proba, combine_values

SHAPES = [(3, 2_000_000), (8, 300_000), (40, 20_000), (5, 1000)]


def scores(members, rows, dtype="float64"):
    return np.random.default_rng(0).random((members, scaled(rows)), dtype)


@pytest.mark.parametrize("kind", ["float64", "float32", "tied", "skewed"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rank(race, shape, kind):
    table = scores(*shape, kind if kind == "float32" else "float64")
    table = {"tied": table.round(2), "skewed": table**20}.get(kind, table)

    def with_scipy():
        return (rankdata(table, axis=1).mean(axis=0) - 0.5) / table.shape[1]

    small = shape[1] <= 1000
    rivals = {"SciPy": Rival(with_scipy, 1 if small else 8, on_mean=True)}
    ours = partial(combine_values, table, "rank")
    race("combine_values rank" + ", small" * small, f"{table.shape} {kind}", ours, rivals, tolerance=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_geometric(race, shape, weighted):
    table = scores(*shape)
    weights = np.linspace(0.5, 2, len(table)) if weighted else None
    theirs = partial(gmean, table, weights=weights[:, None] if weighted else None)
    ours = partial(combine_values, table, "geometric", weights=weights)
    race(
        "combine_values geometric",
        f"{table.shape}{', weighted' * weighted}",
        ours,
        {"SciPy": Rival(theirs, 1)},
    )


@pytest.mark.parametrize("rows", [100, 1_000_000])
@pytest.mark.parametrize("form", ["dict", "pandas", "polars", "binary"])
def test_forms(race, form, rows):
    table = scores(6, rows)
    named = {f"model {at}": member.copy() for at, member in enumerate(table)}
    frame, columns = pd.DataFrame(named), pl.DataFrame(named)
    ours, theirs = {
        "dict": (partial(combine_values, named), lambda: np.mean(list(named.values()), axis=0)),
        "pandas": (partial(combine_values, frame), lambda: frame.to_numpy().mean(axis=1)),
        "polars": (partial(combine_values, columns), lambda: columns.mean_horizontal().to_numpy()),
        "binary": (partial(combine_proba, table), lambda: table.mean(axis=0)),
    }[form]
    race("named predictions", f"{form}, {table.shape[1]:,} rows", ours, {"by hand": Rival(theirs, 1)})


@pytest.mark.parametrize("rows", [100, 1_000_000])
@pytest.mark.parametrize("keys", ["integers", "text"])
def test_alignment(race, keys, rows):
    table, rng = scores(4, rows), np.random.default_rng(1)
    ids = pd.Index(rng.permutation(10 * table.shape[1])[: table.shape[1]], name="id")
    ids = ids.astype(str) if keys == "text" else ids
    given = [pd.Series(member, ids).sample(frac=1, random_state=at) for at, member in enumerate(table)]

    def fresh():
        # An index keeps its hash table, which a script that blends once does not have yet.
        return [each.set_axis(each.index.copy(deep=True)) for each in given]

    def by_reindex():
        first, *others = fresh()
        return np.mean([first, *(each.reindex(first.index) for each in others)], axis=0)

    rivals = {"reindex": Rival(by_reindex, 1)}
    race("aligned by index", f"{keys}, {len(ids):,} rows", lambda: combine_values(fresh()), rivals)
