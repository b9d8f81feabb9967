"""Time and memory grow in step with the work, and small calls leak nothing."""

import contextlib
import cProfile
import pstats
import sys
import timeit
import tracemalloc
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier, VotingRegressor, combine_labels, combine_proba, combine_values

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

RNG = np.random.default_rng(0)
MB = 2**20
RULES = ["average", "product", "majority", "median", "max", "min"]
GROWTH = {"members": (10, 1, 1), "rows": (1, 10, 1), "classes": (1, 1, 10)}


def memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def kernel(rule, members, rows, classes):
    return partial(combine_proba, RNG.random((11 * members, 500_000 * rows, 10 * classes), np.float32), rule)


def ensemble(members, rows, classes):
    X, y = make_classification(5000, 30, n_informative=15, n_classes=5 * classes, random_state=0)
    kinds = [LogisticRegression(), RandomForestClassifier(20, max_depth=12), GaussianNB()]
    model = VotingClassifier(kinds * members, random_state=0).fit(X, y)
    model.predict_proba(X[:1])
    return partial(model.predict_proba, RNG.normal(size=(200_000 * rows, 30)))


JOBS = {rule: partial(kernel, rule) for rule in RULES} | {"ensemble": ensemble}


@pytest.mark.soak
@pytest.mark.parametrize("axis", GROWTH)
@pytest.mark.parametrize("name", JOBS)
def test_ten_times_the_work_takes_about_ten_times_as_long(name, axis):
    small, large = (
        min(timeit.repeat(JOBS[name](*size), number=1, repeat=3)) for size in [(1, 1, 1), GROWTH[axis]]
    )
    # Sorting costs more than linear time for each value; quadratic growth would show as 100.
    assert large / small < (40 if (name, axis) == ("median", "members") else 20)


def measure_peak(name, axis):
    job = JOBS[name](*GROWTH[axis])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory("VmRSS")
    output = job()
    extra = memory("VmHWM") - before - output.nbytes
    assert extra < 128 * MB, f"{extra / MB:.0f} MB"


@needs_proc
@pytest.mark.soak
@pytest.mark.parametrize("axis", GROWTH)
@pytest.mark.parametrize("name", JOBS)
def test_ten_times_the_work_needs_little_memory_beside_its_output(run_alone, name, axis):
    run_alone(measure_peak, name, axis, timeout=600)


def repeat_small_calls():
    X, y = make_classification(100, 5, random_state=0)
    classifier = VotingClassifier().fit(X, np.array(["no", "yes"], object)[y])
    regressor = VotingRegressor(["Ridge", "DecisionTreeRegressor"]).fit(X, y)
    row, proba, labels = X[:1], RNG.random((3, 2, 4)), np.array([["a"], ["b"], ["a"]])

    def refused():
        with contextlib.suppress(ValueError):
            combine_proba(-proba)

    calls = {
        "predict": lambda: classifier.predict(row),
        "predict_proba": lambda: classifier.predict_proba(row),
        "regression": lambda: regressor.predict(row),
        "combine_proba": lambda: combine_proba(list(proba), "median", weights=[1, 2, 3]),
        "combine_values": lambda: combine_values(proba),
        "combine_labels": lambda: combine_labels(labels),
        "an error": refused,
    }

    def references():
        return [sys.getrefcount(held) for held in (row, proba, labels, classifier, classifier.classes_)]

    def growth(call):
        before = memory("VmRSS")
        timeit.timeit(call, "gc.enable()", number=100_000)
        return memory("VmRSS") - before

    for name, call in calls.items():
        timeit.timeit(call, "gc.enable()", number=5000)
        counts = references()
        # The smallest allocation, leaked on each call, would come to 1.5 MB in every round. The system's
        # own paging can move the figure in one.
        assert any(growth(call) < MB for _ in range(3)), name
        assert references() == counts, name


@pytest.mark.soak
@needs_proc
def test_100_000_small_calls_leak_nothing(run_alone):
    run_alone(repeat_small_calls)


def many_members(count):
    X, y = make_classification(40, 4, random_state=0)
    members = [make_pipeline(StandardScaler(), GaussianNB()).fit(X + shift, y) for shift in range(20)]
    members = [deepcopy(members[n % 20]) for n in range(count)]
    for shift, member in enumerate(members):
        member[0].mean_ += shift / 1000
    return lambda: VotingClassifier.from_fitted(members).predict_proba(X)


def many_columns(count):
    frame = pd.DataFrame(RNG.integers(0, 3, (20, count), np.int8))
    frame[0] = pd.Categorical(frame[0])
    member = DecisionTreeClassifier(random_state=0).fit(frame, np.arange(20) % 2)
    return lambda: [VotingClassifier.from_fitted([member]).predict(X) for X in (frame, frame.astype(np.int8))]


def calls_made(job):
    profile = cProfile.Profile()
    profile.runcall(job)
    return pstats.Stats(profile).total_calls


def test_the_first_call_grows_in_step_with_the_members():
    assert calls_made(many_members(400)) < 4.5 * calls_made(many_members(100))


@pytest.mark.soak
@pytest.mark.parametrize(("job", "count"), [(many_members, 1000), (many_columns, 5000)])
def test_ten_times_the_members_or_columns_take_about_ten_times_as_long(job, count):
    small, large = (min(timeit.repeat(job(size), number=1, repeat=3)) for size in (count, 10 * count))
    assert large / small < 20


def test_small_trees_over_many_features_are_imported_in_little_memory():
    X = RNG.normal(size=(30, 50_000)).astype(np.float32)
    ensemble = VotingClassifier([RandomForestClassifier(20, max_depth=2)]).fit(X, np.arange(30) % 2)
    tracemalloc.start()
    assert ensemble.prediction_plan()[0].native
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * MB
