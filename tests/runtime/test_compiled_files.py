"""Saving and loading a compiled model, and using it from threads, workers and Rust."""

import inspect
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from compiled_kinds import check_stored, description, matrix, records, stored_files
from dask.callbacks import Callback
from instruction_sets import each_instruction_set
from manual_pages import ROOT
from numpy.testing import assert_array_equal

import fastvote
from fastvote import _fastvote_core as core

FILES, X = stored_files(), matrix(500, 2)[0]
DATA = FILES["trees"]


def test_the_stored_files_give_their_answers_under_every_instruction_set():
    for _ in each_instruction_set():
        check_stored()


def test_the_stored_files_have_every_op():
    with pytest.raises(ValueError, match="expected one of") as raised:
        core.Op({"none": {}}, 1)
    every = set(re.findall(r"`(\w+)`", str(raised.value))) - {"none"}
    assert {tag for data in FILES.values() for op in description(data)["ops"] for tag in op} == every


def test_a_path_bytes_and_a_file_object_all_serve(tmp_path):
    model, buffer = fastvote.load(DATA), io.BytesIO()
    model.save(buffer)
    model.save(path := tmp_path / "model")
    assert buffer.getvalue() == path.read_bytes() == model.save() == DATA
    for source in (path, str(path), bytearray(DATA), io.BytesIO(DATA)):
        assert_array_equal(fastvote.load(source).predict(X), model.predict(X))
    assert len(pickle.dumps(model)) < len(DATA) + 200


def test_saving_follows_a_link_and_keeps_the_permissions(tmp_path):
    (real := tmp_path / "real").write_bytes(b"old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    fastvote.load(DATA).save(link)
    assert link.is_symlink() and real.read_bytes() == DATA and real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (path := tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fastvote.load(DATA).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_every_truncation_and_alteration_is_named():
    data = FILES["target"]
    for length in range(9, len(data), 7):
        with pytest.raises(ValueError, match="truncated"):
            fastvote.load(data[:length])
    for at in range(8, len(data), 7):
        with pytest.raises(ValueError, match="altered"):
            fastvote.load(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])


def test_a_foreign_file_or_a_later_format_is_named(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for foreign in (pickle.dumps(Trap()), b'{"a": "json file"}', (2).to_bytes(8, "little") + b"{}"):
        with pytest.raises(ValueError, match="not a compiled fastvote model"):
            fastvote.load(io.BytesIO(foreign))
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="format 2 by a newer fastvote"):
        fastvote.load(DATA.replace(b'"fastvote_format":"1"', b'"fastvote_format":"2"'))


def test_threads_share_a_cold_model_and_workers_get_it_pickled():
    expected, model = fastvote.load(DATA).predict_proba(X), fastvote.load(DATA)
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(np.concatenate(list(pool.map(model.predict_proba, X[:, None]))), expected)
    parts = joblib.Parallel(2)(joblib.delayed(model.predict_proba)(part) for part in np.split(X, 2))
    assert_array_equal(np.concatenate(parts), expected)


def test_dask_collections_stay_lazy():
    frame, started = pd.DataFrame(records(X), np.arange(len(X)) * 2), []
    for name, rows, lazy in [
        ("trees", X, da.from_array(X, (200, 2))),
        ("table", frame, dd.from_pandas(frame, 3)),
    ]:
        model = fastvote.load(FILES[name])
        for method in (model.predict, model.predict_proba):
            with Callback(start=started.append):
                result = method(lazy)
            assert not started
            assert_array_equal(np.asarray(result.compute()), method(rows))
    assert result.columns.tolist() == model.classes_.tolist()
    assert_array_equal(result.compute().index, frame.index)


def with_only_numpy():
    class OnlyNumPy:
        def find_spec(self, name, path, target=None):
            if name.partition(".")[0] not in {
                "numpy",
                "fastvote",
                "compiled_kinds",
                *sys.stdlib_module_names,
            }:
                raise ModuleNotFoundError(name=name)

    import numpy.testing  # noqa: F401 (it reads a module of Python's that is not listed as one)

    sys.meta_path.insert(0, OnlyNumPy())
    import compiled_kinds

    import fastvote

    compiled_kinds.check_stored()
    assert fastvote.combine_values([[1.0], [2.0]]) == 1.5
    for line in ("from fastvote import VotingClassifier", "fastvote.compile", "import fastvote.ensemble"):
        try:
            exec(line)
        except ImportError as error:
            print(error)


def test_with_only_numpy_models_predict_and_the_rest_says_what_to_install():
    program = f"import sys\n{inspect.getsource(with_only_numpy)}\nwith_only_numpy()"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "tests/support", capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.count("pip install fastvote") == 3, done.stderr


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Rust")
@pytest.mark.parametrize("name", ["trees", "text", "counters"])
def test_the_rust_example_gives_pythons_answers(name, tmp_path):
    (model := fastvote.load(FILES[name])).save(path := tmp_path / "model")
    rows = records(X[:50]) if hasattr(model, "feature_names_in_") else X[:50].tolist()
    command = ["cargo", "run", "--quiet", "--locked", "--example", "score", "--", path]
    lines = subprocess.check_output(command, input="\n".join(map(json.dumps, rows)), cwd=ROOT, text=True)
    found = pd.DataFrame(map(json.loads, lines.splitlines()))
    if hasattr(model, "classes_"):
        assert found["label"].tolist() == model.predict(rows).tolist()
        assert found["probabilities"].tolist() == model.predict_proba(rows).tolist()
    else:
        assert found["values"].tolist() == model.predict(rows)[:, None].tolist()
