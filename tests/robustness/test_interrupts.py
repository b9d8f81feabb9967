"""Ctrl-C stops work that would take minutes, and everything still works afterwards."""

import signal
import threading
import time
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC

from fastvote import VotingClassifier, combine_labels, combine_proba, explain, select_weights

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2000, 20)), RNG.integers(0, 2, 2000)


def repeated(row, count):
    return np.broadcast_to(row, (count, *row.shape))


def probabilities():
    member = RNG.random((500_000, 4))
    return lambda size: combine_proba([member[:size]] * 100_000, "median")


def labels():
    member = RNG.integers(0, 1000, 2_000_000)
    return lambda size: combine_labels([member[:size]] * 100_000)


def prediction(members, rule):
    model = VotingClassifier(members, rule, random_state=0).fit(X, Y)
    return lambda size: model.predict(repeated(X[0], size))


def weight_search():
    outputs, y = RNG.dirichlet(np.ones(2), (20, 200_000)), RNG.integers(0, 2, 200_000)
    return lambda size: select_weights(outputs, y, n_rounds=min(size, 100_000))


def long_document(shorter, **options):
    model = VotingClassifier([MultinomialNB()], preprocessor=CountVectorizer(**options)).fit(
        ["ab" * 40, "cd" * 40], [0, 1]
    )
    return lambda size: model.predict(["ab" * (size // shorter)])


def explanation():
    model = VotingClassifier([RandomForestClassifier(20)], random_state=0).fit(X, Y)
    return lambda size: explain(model, X[:size], X, tolerance=1e-3 if size > 3 else 1, verbose=False).values


JOBS = {
    "an explanation": explanation,
    "one long document": partial(long_document, 4, analyzer="char", ngram_range=(1, 60)),
    "a pattern that reads far ahead": partial(long_document, 400, token_pattern=r"\w+@\w+|\w"),
    "probabilities": probabilities,
    "labels": labels,
    "native members": partial(prediction, [RandomForestClassifier(100), GaussianNB()], "median"),
    "a member's own code": partial(prediction, [SVC()], "majority"),
    "weight search": weight_search,
}


def interrupt(name, seconds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job = JOBS[name]()
    before = job(3)
    # Counted from when the signal is due, so that holding the GIL against the timer counts too.
    due = time.monotonic() + 1
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        job(200_000_000)
    late = time.monotonic() - due
    assert late < seconds, f"returned {late:.1f} s after the signal"
    assert_array_equal(job(3), before)


@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_stops_the_job(run_alone, name):
    run_alone(interrupt, name, 15, timeout=60)


@pytest.mark.soak
@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_returns_within_a_second(run_alone, name):
    run_alone(interrupt, name, 1, timeout=60)
