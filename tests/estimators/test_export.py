"""`to_sklearn` gives scikit-learn's own ensemble, which other tools take."""

import pickletools
from pickle import dumps

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from plain_members import noisy_plane, three_classes
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators
from xgboost import XGBClassifier

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, VotingRegressorCV
from fastvote._estimators import export

pytestmark = pytest.mark.filterwarnings("ignore")
X, codes = three_classes()
ROWS = three_classes(400, seed=1)[0]
LABELS = {"codes": codes, "words": np.array(["ant", "bee", "crâne"])[codes], "from one": codes + 1}
WORDS = LABELS["words"]
FRAME = pd.DataFrame(X).add_prefix("x").assign(town=np.resize(["Åre", "Bern", "Cork"], len(X)))
SIMPLE = [LogisticRegression(), ensemble.RandomForestClassifier(5, random_state=0), GaussianNB()]


def encoder():
    return make_column_transformer((StandardScaler(), list(FRAME)[:-1]), (OneHotEncoder(), ["town"]))


def assert_same(ours, theirs, rows=ROWS):
    named = {name for code, name, _ in pickletools.genops(dumps(theirs, 2)) if code.name == "GLOBAL"}
    assert not [name for name in named if name.startswith("fastvote")]
    if not hasattr(ours, "classes_"):
        return assert_allclose(theirs.predict(rows), ours.predict(rows), atol=1e-9)
    assert_array_equal(theirs.predict(rows), ours.predict(rows))
    if hasattr(theirs, "predict_proba"):
        assert_allclose(theirs.predict_proba(rows), ours.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("rule", ["average", "majority"])
def test_classifiers_predict_the_same(rule, labels):
    members = [
        *SIMPLE,
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3)),
        GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=2),
        VotingClassifier(SIMPLE[::2]),
        ("off", "drop"),
        ("idle", "NearestCentroid"),
    ]
    ours = VotingClassifier(members, rule, weights=[1, 2, 1.5, 1, 1, 2, 1, 0]).fit(X, LABELS[labels])
    before = ours.predict_proba(ROWS)
    theirs = ours.to_sklearn()
    assert type(theirs) is ensemble.VotingClassifier and len(theirs.estimators_) == 6
    assert_same(ours, theirs)
    assert not any(member.shared for member in ours.prediction_plan())
    assert_allclose(ours.predict_proba(ROWS), before, atol=1e-6)
    assert_same(VotingClassifier.from_sklearn(theirs), theirs)
    assert clone(theirs).fit(X, LABELS[labels]).score(X, LABELS[labels]) > 0.6


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", [name for _, name in export._HOLDERS_OF_LABELS])
def test_each_class_that_is_put_on_codes_votes_as_before(name, classes):
    special = {
        "LGBMClassifier": LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
        "VotingClassifier": ensemble.VotingClassifier([("a", GaussianNB())]),
    }
    member = special[name] if name in special else dict(all_estimators("classifier"))[name]()
    quick = {"max_iter": 20, "n_estimators": 5, "reg_param": 0.1}
    member.set_params(**{key: value for key, value in quick.items() if key in member.get_params()})
    rows = np.clip(abs(X).round(), 0, 2)
    y = np.array(["ant", "bee", "crâne"])[np.minimum(rows[:, 0].astype(int), classes - 1)]
    for rule in ["majority", "average"][: 1 + hasattr(member, "predict_proba")]:
        ours = VotingClassifier([member], rule, random_state=0).fit(rows, y)
        assert len(set(ours.predict(rows))) > 1 or name == "MLPClassifier"
        assert_same(ours, ours.to_sklearn(), rows)
        assert set(ours.to_sklearn().estimators_[0].predict(rows)) <= {0, 1, 2}


def test_fractional_weights_tie_as_they_do_here():
    ours = VotingClassifier(SIMPLE, "majority", weights=[0.1, 0.3, 0.2]).fit(X, WORDS)
    theirs = ours.to_sklearn()
    assert_same(ours, theirs)
    assert (theirs.set_params(weights=[0.1, 0.3, 0.2]).predict(ROWS) != ours.predict(ROWS)).any()


@pytest.mark.parametrize("refit", [True, False])
def test_searches_and_preprocessors(refit):
    members = [Ridge(), DecisionTreeRegressor(max_depth=3)]
    ours = VotingRegressorCV(members, preprocessor=encoder(), refit=refit, cv=3).fit(FRAME, X[:, 0] ** 2)
    assert isinstance(ours.to_sklearn(), Pipeline if refit else ensemble.VotingRegressor)
    assert_same(ours, ours.to_sklearn(), FRAME)
    ours = VotingClassifierCV(SIMPLE, preprocessor=encoder(), refit=refit, cv=3).fit(FRAME, WORDS)
    labels = ours.predict(FRAME)
    with pytest.raises(ValueError, match=r"temperature=.*best_estimator_"):
        ours.to_sklearn()
    plain = ours.best_estimator_.set_params(temperature=1, smoothing=0)
    assert_same(plain, plain.to_sklearn(), FRAME)
    assert_array_equal(plain.predict(FRAME), labels)


def test_trained_members_are_copied_and_stay_frozen():
    trained = [clone(member).fit(X, WORDS) for member in SIMPLE]
    ours = VotingClassifier.from_fitted(trained)
    theirs = ours.to_sklearn()
    assert_same(ours, theirs)
    assert all(list(member.classes_) == ["ant", "bee", "crâne"] for member in trained)
    assert_same(ours, clone(theirs).fit(X[::3], WORDS[::3]))


def refusals():
    named, fit = FRAME.iloc[:, :-1], lambda *given, **more: VotingClassifier(*given, **more).fit(X, WORDS)
    cat = CatBoostClassifier(iterations=2, verbose=False, allow_writing_files=False)
    return {
        "combination_rule='median'": lambda: fit(SIMPLE, "median"),
        "tie_break='average'": lambda: fit(SIMPLE, "majority", tie_break="average"),
        "temperature=2": lambda: fit(SIMPLE, temperature=2),
        "smoothing=0.1": lambda: fit(SIMPLE, smoothing=0.1),
        "'svc' has no predict_proba": lambda: fit(["SVC"]),
        "'dummyclassifier' predicts labels": lambda: fit(["DummyClassifier"], "majority"),
        "a column of labels": lambda: VotingClassifier([cat], "majority").fit(X, codes),
        "only one output": lambda: VotingRegressor([Ridge()]).fit(X, X[:, :2]),
        "one output": lambda: VotingRegressor.from_fitted([Ridge().fit(X, X[:, :2])]),
        "classes_ of member 'two'": lambda: VotingClassifier.from_fitted(
            {"all": GaussianNB().fit(X, codes), "two": GaussianNB().fit(X, codes % 2)}
        ),
        "other columns": lambda: VotingRegressor.from_fitted(
            [Ridge().fit(named, codes), Ridge().fit(named.iloc[:, 1:], codes)]
        ),
    }


@pytest.mark.parametrize("words", refusals())
def test_what_is_in_the_way_is_named(words):
    with pytest.raises(ValueError, match=f"scikit-learn cannot express this ensemble: .*{words}"):
        refusals()[words]().to_sklearn()


def test_an_unfitted_ensemble_says_so():
    with pytest.raises(NotFittedError):
        VotingClassifier().to_sklearn()


def run_in_onnx(model, inputs, **options):
    # Its import fails on a scikit-learn that is newer than it is.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    converted = skl2onnx.to_onnx(model, inputs[:1], **options).SerializeToString()
    feed = (
        {name: inputs[[name]].to_numpy() for name in inputs} if hasattr(inputs, "columns") else {"X": inputs}
    )
    return runtime.InferenceSession(converted, providers=["CPUExecutionProvider"]).run(None, feed)


@pytest.mark.parametrize("rule", ["average", "majority"])
def test_a_classifier_with_a_preprocessor_runs_in_onnx_runtime(rule):
    frame = FRAME.astype(dict.fromkeys(list(FRAME)[:-1], np.float32) | {"town": object})
    ours = VotingClassifier(SIMPLE, rule, weights=[4, 2, 3], preprocessor=encoder()).fit(frame, WORDS)
    labels, probabilities = run_in_onnx(ours.to_sklearn(), frame, options={"zipmap": False})
    assert_array_equal(labels, ours.predict(frame))
    assert_allclose(probabilities, ours.predict_proba(frame), atol=1e-5)


def test_a_regressor_runs_in_onnx_runtime():
    rows, values = noisy_plane()
    rows = rows.astype(np.float32)
    ours = VotingRegressor([Ridge(), DecisionTreeRegressor(max_depth=3)], weights=[1, 3]).fit(rows, values)
    assert_allclose(run_in_onnx(ours.to_sklearn(), rows)[0].ravel(), ours.predict(rows), atol=1e-4)


def to_save():
    plain = VotingClassifier(SIMPLE, weights=[1, 2, 3], preprocessor=encoder()).fit(FRAME, WORDS)
    return {
        "exported": plain.to_sklearn,
        "plain": lambda: plain,
        "search": lambda: VotingClassifierCV(SIMPLE, preprocessor=encoder(), cv=2).fit(FRAME, WORDS),
    }


@pytest.mark.parametrize("kind", ["exported", "plain", "search"])
def test_a_round_trip_through_skops(kind):
    skops, model = pytest.importorskip("skops.io"), to_save()[kind]()
    saved = skops.dumps(model)
    untrusted = skops.get_untrusted_types(data=saved)
    assert any(name.startswith("fastvote") for name in untrusted) == (kind != "exported")
    assert_allclose(skops.loads(saved, untrusted).predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-9)


@pytest.mark.parametrize("kind", ["exported", "plain"])
def test_a_round_trip_through_mlflow(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow, model, path = pytest.importorskip("mlflow"), to_save()[kind](), str(tmp_path / "model")
    mlflow.sklearn.save_model(model, path, serialization_format="cloudpickle", pip_requirements=[])
    assert_allclose(
        mlflow.sklearn.load_model(path).predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-9
    )
    assert_array_equal(mlflow.pyfunc.load_model(path).predict(FRAME), model.predict(FRAME))
