"""Saved ensembles open in another process, and in later releases."""

import pickle
import pickletools
import warnings
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
import saved_kinds
import saved_tables
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import Line, Threshold, three_classes
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.linear_model import Ridge

from fastvote import VotingClassifier, VotingRegressor
from fastvote._estimators import base

X, y = three_classes()
# Written once by `format_1_ensembles`, with the first release. It must never be written again.
FORMAT_1 = Path(saved_kinds.__file__).with_name("saved_format_1.pickle")
SMALL = pd.DataFrame({"a": [0.0, 0, 2, 2], "b": [0.0, 2, 0, 2]})


def format_1_ensembles():
    members = [("a", Threshold(0)), ("off", "drop"), ("b", Threshold(1))]
    return [
        VotingClassifier(members, "majority", weights=[1, 1, 3]).fit(SMALL, ["no", "no", "no", "yes"]),
        # Labels of this size are coded for the members.
        VotingClassifier(members, weights={"a": 3, "b": 1}).fit(SMALL, [1, 1, 1, 10**30]),
        VotingRegressor([Line(1), Line(2), Line(9)], "median", random_state=0).fit(SMALL, [0, 1, 2, 3]),
    ]


def test_format_1_still_opens():
    words, numbers, median = pickle.loads(FORMAT_1.read_bytes())
    assert words.predict(SMALL).tolist() == ["no", "yes", "no", "yes"]
    assert_allclose(words.predict_proba(SMALL)[:, 1], [0, 0.75, 0.25, 1])
    assert numbers.predict(SMALL).tolist() == [1, 1, 10**30, 10**30]
    assert median.predict(SMALL).tolist() == [0, 0, 4, 4]
    assert words.named_estimators_.b.cut_ == 1 and words.named_estimators_.off == "drop"
    assert words.set_params(b="drop").predict(SMALL).tolist() == ["no", "no", "yes", "yes"]
    with pytest.raises(ValueError, match="same order"):
        median.predict(SMALL[["b", "a"]])


FILES = [(1, "kinds"), (2, "kinds"), (2, "tables"), (3, "kinds"), (3, "tables")]
MAKERS = {"kinds": saved_kinds, "tables": saved_tables}


def saved(format, name):
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(FORMAT_1.with_name(f"saved_format_{format}_{name}.pickle").read_bytes())


@pytest.mark.parametrize(
    ("format", "name", "kind"), [(*file, kind) for file in FILES for kind in saved(*file)[0]]
)
def test_every_kind_in_every_format_gives_the_answers_that_it_gave(format, name, kind):
    models, answers = saved(format, name)
    for model in (models[kind], pickle.loads(pickle.dumps(models[kind]))):
        for method, now in MAKERS[name].answers(model).items():
            for got, expected in zip(now, answers[kind][method], strict=True):
                assert got == (expected if isinstance(got, str) else pytest.approx(np.array(expected), 1e-12))
        assert model.estimators_ == [each for each in model.named_estimators_.values() if each != "drop"]
        assert clone(model).get_params(deep=False).keys() == type(model)().get_params(deep=False).keys()


def test_a_change_to_the_saved_state_needs_a_new_format():
    old, new = saved(base.SAVED_FORMAT, "kinds")[0], saved_kinds.ensembles()
    assert old.keys() == new.keys()
    for kind in new:
        assert old[kind].__getstate__().keys() == new[kind].__getstate__().keys()


def test_a_pickle_names_only_public_classes_and_holds_no_native_form():
    ensembles = format_1_ensembles()
    before = pickle.dumps(ensembles, protocol=2)
    named = {name for code, name, _ in pickletools.genops(before) if code.name == "GLOBAL"}
    assert {name for name in named if name.startswith(("fastvote", "sklearn"))} == {
        f"fastvote {name}" for name in ("VotingClassifier", "VotingRegressor", "EncodedLabels")
    }
    forest = VotingClassifier([RandomForestClassifier(3)]).fit(X, y)
    size = len(pickle.dumps(forest))
    forest.predict(X)
    assert len(pickle.dumps(forest)) == size


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(base, "SAVED_FORMAT", base.SAVED_FORMAT + 1)
        saved = pickle.dumps(VotingClassifier().fit(X, y))
    with pytest.raises(ValueError, match=r"saved in format 4 by a newer fastvote.*Upgrade"):
        pickle.loads(saved)


def test_round_trips_in_a_new_process(tmp_path, run_alone):
    members = [
        RandomForestClassifier(3),
        "LogisticRegression",
        "GaussianNB",
        LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        "XGBClassifier",
    ]
    models = [
        VotingClassifier(members).fit(X, np.array(["a", "b", "c"])[y]),
        VotingClassifier(["HistGradientBoostingClassifier"], weights=np.ones(1)).fit(X, y),
        VotingRegressor.from_fitted([Ridge().fit(X, y), Line(2)]),
    ]
    cases = [(model, model.predict(X), model.transform(X)) for model in models]
    (tmp_path / "pickle").write_bytes(pickle.dumps(cases))
    joblib.dump(cases, tmp_path / "joblib")

    class Local(Line):
        pass

    local = VotingRegressor([Local(3)]).fit(X, y)
    (tmp_path / "cloudpickle").write_bytes(cloudpickle.dumps([*cases, (local, 3 * X[:, 0], 3 * X[:, :1])]))
    run_alone(open_and_compare, str(tmp_path))


def open_and_compare(folder):
    opened = [pickle.loads(Path(folder, name).read_bytes()) for name in ("pickle", "cloudpickle")]
    opened += [joblib.load(Path(folder, "joblib"), mmap_mode=mode) for mode in (None, "r")]
    for cases in opened:
        for model, predicted, outputs in cases:
            assert_array_equal(model.predict(X), predicted)
            assert_array_equal(model.transform(X), outputs)
