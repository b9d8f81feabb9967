"""Compiled models beside the ensembles that they were compiled from."""

from functools import partial

import census
import pytest
from harness import Rival, largest_error

import fastvote

pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_census_compiles(race, limit):
    compiled = 0
    for number, row in enumerate(census.ROWS):
        work = census.case(number)
        try:
            model = fastvote.load(bytes(fastvote.compile(work.theirs, work.X[:200])))
        except ValueError as error:
            print(number, error)
            continue
        ours, estimator = getattr(model, work.method), getattr(work.ours(), work.method)
        tolerance = 1e-5 if "XGB" in row["members"] else 1e-9
        compiled += largest_error(ours(work.X), estimator(work.X)) <= tolerance
        for group, X in (("compiled, batches", work.X), ("compiled, one row", work.X[:1])):
            rivals = {"the estimator": Rival(partial(estimator, X), 1, on_mean=True)}
            race(group, f"{number} {row['members']}"[:90], partial(ours, X), rivals, tolerance=None)
    limit("census, compiled with the same answers", 100 * compiled / len(census.ROWS), least=97, unit="%")
