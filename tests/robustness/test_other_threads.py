"""Predicting while another thread changes the ensemble, after the main thread, and after a `fork`."""

import os
import pickle
import signal
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Centroids, three_classes
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from fastvote import VotingClassifier, VotingClassifierCV

X, Y = three_classes()


def test_a_rule_that_is_set_during_the_first_prediction_holds_for_the_next():
    ours = VotingClassifier(["GaussianNB", "LogisticRegression"]).fit(X, Y)
    read = VotingClassifier._settings

    def overtaken(self):
        settings = read(self)
        ours.set_params(combination_rule="max")
        return settings

    with mock.patch.object(VotingClassifier, "_settings", overtaken):
        ours.predict_proba(X)
    assert_array_equal(ours.predict_proba(X), pickle.loads(pickle.dumps(ours)).predict_proba(X))


@pytest.mark.parametrize("reach", [lambda own: own.classifiers, lambda own: own.classifiers[0]])
def test_a_frozen_member_is_followed_while_its_list_is_held(reach):
    ours = pickle.loads(pickle.dumps(VotingClassifier.from_fitted([LogisticRegression().fit(X, Y)])))
    held = reach(ours)
    ours.predict_proba(X)
    frozen = held[1] if isinstance(held, tuple) else held[0][1]
    frozen.estimator.fit(X, Y[::-1])
    assert_allclose(ours.predict_proba(X), frozen.predict_proba(X))


@pytest.mark.parametrize("held", [lambda own: pd.Series(own, ["a", "b"]), np.array, list, bytearray])
def test_weights_that_are_edited_in_place_are_followed(held):
    members, weights = {"a": GaussianNB().fit(X, Y), "b": LogisticRegression().fit(X, Y)}, held([1, 1])
    weights = np.frombuffer(weights, np.uint8).data if isinstance(weights, bytearray) else weights
    ours = VotingClassifier.from_fitted(members, weights=weights)
    ours.predict_proba(X)
    weights["a" if isinstance(weights, pd.Series) else 0] = 0
    assert_allclose(ours.predict_proba(X), members["b"].predict_proba(X))


class Watched(Centroids):
    """Calls `watch` in the middle of its fit, as another thread might."""

    watch = staticmethod(lambda: None)

    def fit(self, X, y):
        Watched.watch()
        return super().fit(X, y)


@pytest.mark.parametrize("kind", [VotingClassifier, VotingClassifierCV])
def test_an_ensemble_answers_as_before_until_its_refit_is_done(kind):
    ours, seen = kind([Watched(), "GaussianNB"]).fit(X, Y), []
    before = ours.predict(X)
    with mock.patch.object(Watched, "watch", lambda: seen.append(ours.predict(X))):
        ours.fit(X[:, :3], np.array(["a", "b", "c"])[Y])
    assert seen and all(np.array_equal(each, before) for each in seen)
    assert ours.classes_.tolist() == ["a", "b", "c"]


def predict_after_the_main_thread():
    members = [LGBMClassifier(n_estimators=3, verbose=-1), HistGradientBoostingClassifier(max_iter=3), "SVC"]
    ours = VotingClassifier(members).fit(X, Y)

    def late():
        threading.main_thread().join()
        print("rows:", len(ours.predict(np.tile(X, (100, 1)))))

    threading.Thread(target=late).start()


def test_a_thread_may_predict_after_the_script_has_ended(run_alone):
    done = run_alone(predict_after_the_main_thread)
    assert "rows: 15000" in done.stdout, done.stderr


def predict_in_a_child():
    rows, y = load_digits(return_X_y=True)
    members = ["RandomForestClassifier", "LinearDiscriminantAnalysis", "KNeighborsClassifier"]
    cases = [VotingClassifier(members, native=native).fit(rows[:900], y[:900]) for native in (True, False)]
    expected = [ours.predict(rows[900:]) for ours in cases]
    if not (child := os.fork()):
        signal.alarm(30)
        same = [(ours.predict(rows[900:]) == own).all() for ours, own in zip(cases, expected)]
        os._exit(not all(same) or any(len(ours.predict(rows[:5])) != 5 for ours in cases))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_brute_force_neighbours_predict_after_a_fork(run_alone):
    run_alone(predict_in_a_child, OMP_NUM_THREADS="2")
