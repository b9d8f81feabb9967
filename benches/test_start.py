"""A compiled file beside ONNX Runtime's and OMLE's. It runs in the peers' environment."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from harness import Rival, scaled
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import fastvote

omle_convert = pytest.importorskip("omle_convert")
pytestmark = pytest.mark.filterwarnings("ignore")
THREADS = joblib.cpu_count()
# Each defines `predict`, from the file at `path`.
LOADERS = {
    "fastvote": "import fastvote; predict = fastvote.load(path).predict_proba",
    "ONNX Runtime": (
        "import onnxruntime; options = onnxruntime.SessionOptions()\n"
        f"options.intra_op_num_threads, options.log_severity_level = {THREADS}, 3\n"
        "session = onnxruntime.InferenceSession(path, options, ['CPUExecutionProvider'])\n"
        "predict = lambda X: session.run(['probabilities'], {'X': X.astype('float32')})[0]"
    ),
    "OMLE": f"import omle_runtime; predict = omle_runtime.load(path, n_threads={THREADS}).predict_proba",
}
START = """
import sys, time, numpy
path, start = sys.argv[1], time.perf_counter()
{}
predict(numpy.ones((1, 20)))
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def started(name, path):
    """The least seconds and kilobytes of five new processes."""
    command = [sys.executable, "-c", START.format(LOADERS[name]), path]
    return np.array([subprocess.check_output(command).split() for _ in range(5)], float).min(axis=0)


def test_start_size_and_speed(race, limit, tmp_path):
    import skl2onnx

    X, y = make_classification(3500 + scaled(100_000), 20, n_informative=10, random_state=0)
    members = [
        ("rf", ensemble.RandomForestClassifier(random_state=0)),
        ("gb", ensemble.GradientBoostingClassifier(random_state=0)),
        ("lr", LogisticRegression()),
    ]
    vote = ensemble.VotingClassifier(members, voting="soft", flatten_transform=False).fit(X[:3500], y[:3500])
    paths = dict(zip(LOADERS, (tmp_path / f"model.{end}" for end in ("fastvote", "onnx", "omle"))))
    fastvote.compile(vote, X[:3500]).save(paths["fastvote"])
    onnx = skl2onnx.to_onnx(vote, X[:1].astype(np.float32), options={"zipmap": False})
    paths["ONNX Runtime"].write_bytes(onnx.SerializeToString())
    omle_convert.export_omle(vote, str(paths["OMLE"]), X=X[:100])

    figures, calls = {}, {}
    for name, path in paths.items():
        seconds, kilobytes = started(name, path)
        figures[name] = np.array([1e3 * seconds, kilobytes / 1e3, path.stat().st_size / 1e6])
        print(
            "{}: first answer in {:.1f} ms, at most {:.0f} MB, a file of {:.2f} MB".format(
                name, *figures[name]
            )
        )
        exec(LOADERS[name], scope := {"path": str(path)})
        calls[name] = scope["predict"]
    ratios = figures["ONNX Runtime"] / figures["fastvote"]
    for figure, ratio, least in zip(("first answer", "peak memory", "file"), ratios, (4, 1, 2)):
        limit(f"compiled, {figure}: ONNX Runtime's over fastvote's", ratio, least=least, unit="x")
    ours = calls.pop("fastvote")
    for rows in (X[3500:], X[:1]):
        rivals = {"scikit-learn": Rival(lambda rows=rows: vote.predict_proba(rows))}
        rivals |= {
            name: Rival(lambda own=own, rows=rows: own(rows), tolerance=None) for name, own in calls.items()
        }
        race("compiled file", f"{len(rows):,} rows", lambda rows=rows: ours(rows), rivals)
