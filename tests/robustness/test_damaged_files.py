"""A compiled file that is damaged, and has a valid checksum again, gives a ValueError or an answer."""

import hashlib
import json
import pickle
import random
import re
import sys
import time
from collections import Counter

import numpy as np
import pytest
from compiled_kinds import description, matrix, records, stored_files
from mutations import mutate
from scipy import sparse

import fastvote
from fastvote import _fastvote_core as core

X = matrix(70, 3)[0]
INPUTS = [X[:1], X, X.astype(np.float32), sparse.csr_matrix(X), records(X)]


def opened(data):
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length]), description(data), bytearray(data[8 + length :])


def sealed(header, model, tensors):
    """As docs/deploying.md has it, with none of fastvote's code."""
    metadata = header["__metadata__"] | {"checksum": "0" * 64, "model": json.dumps(model)}
    text = json.dumps(header | {"__metadata__": metadata}, separators=(",", ":")).encode()
    data = len(text).to_bytes(8, "little") + text + tensors
    return data.replace(
        b'"checksum":"' + b"0" * 64, b'"checksum":"' + hashlib.sha256(data).hexdigest().encode()
    )


def damaged(data, rng):
    header, model, tensors = opened(data)
    if rng.random() < 0.8:
        # They would show most damage, so they are the first thing that a forger removes.
        model["check_rows"], model["programs"] = [], [own | {"answers": None} for own in model["programs"]]
    for _ in range(rng.choice([1, 1, 2, 4])):
        roll, name = rng.random(), rng.choice([key for key in header if key.isdigit()])
        start, end = opened(data)[0][name]["data_offsets"]
        if roll < 0.4 and end > start:
            tensors[rng.randrange(start, end)] = rng.choice([0, 1, 2, 3, 127, 128, 255, rng.randrange(256)])
        elif roll < 0.45:
            header[name] = header[name] | rng.choice(
                [{"shape": [1, *header[name]["shape"]]}, {"dtype": "I8"}]
            )
        elif roll < 0.9:
            key = rng.choice(
                [key for key in ("ops", "ops", "ops", "readers", "programs") if model.get(key)] or [*model]
            )
            model[key] = mutate(model[key], rng)
        else:
            model = mutate(model, rng)
    return sealed(header, model, tensors)


def outcome(data):
    """A panic is a BaseException, so nothing here catches one."""
    try:
        model, answered = fastvote.load(data, n_jobs=1), False
    except ValueError:
        return "refused"
    assert repr(model) and pickle.dumps(model) and (model.n_features_in_ > 1000 or repr(model.schema))
    for rows in INPUTS:
        for method in ("predict", "predict_proba")[: 1 + hasattr(model, "predict_proba")]:
            try:
                answered |= getattr(model, method)(rows) is not None
            except ValueError, TypeError:
                continue
    return "answered" if answered else "refused"


def fuzz(rounds, capped=True):
    files, outcomes, sets = list(stored_files().values()), Counter(), core.instruction_sets()
    if capped and sys.platform == "linux":
        import resource

        import psutil

        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
    for seed in range(rounds):
        print("seed", seed, flush=True)
        rng, start = random.Random(seed), time.process_time()
        core.force_instruction_set(sets[seed % len(sets)])
        outcomes[outcome(damaged(rng.choice(files), rng))] += 1
        assert not capped or time.process_time() - start < 10
    # Otherwise the damage would be too wild to reach the ops, or too mild to matter.
    assert min(outcomes["answered"], outcomes["refused"]) > rounds / 10, outcomes


def test_a_file_sealed_as_the_manual_says_opens():
    assert {outcome(sealed(*opened(data))) for data in stored_files().values()} == {"answered"}


def test_wrong_answers_to_the_check_rows_are_noticed():
    for data in stored_files().values():
        header, model, tensors = opened(data)
        model["programs"][0]["answers"][0] += 0.01
        with pytest.raises(ValueError, match="check rows do not get their answers"):
            fastvote.load(sealed(header, model, tensors))


def test_a_small_file_cannot_ask_for_much_by_repeating_a_tensor():
    header, model, tensors = opened(stored_files()["trees"])
    model["programs"][0]["nodes"] += [{"op": [len(model["ops"]), [0]]}] * 100
    model["ops"].append({"map": {"function": "exp", "width": 2**20}})
    with pytest.raises(ValueError, match="too large for a file of its size"):
        fastvote.load(sealed(header, model, tensors))


@pytest.mark.parametrize("rounds", [800, pytest.param(60_000, marks=pytest.mark.soak)])
def test_a_damaged_file_is_refused_or_answers(run_alone, rounds):
    run_alone(fuzz, rounds, timeout=60 + rounds / 25, OMP_NUM_THREADS="1")


@pytest.mark.assertions
def test_no_debug_assertion_fails_on_a_damaged_file(run_alone):
    assert core.HAS_DEBUG_ASSERTIONS
    run_alone(fuzz, 400, timeout=280, OMP_NUM_THREADS="1")


@pytest.mark.valgrind
def test_memcheck_finds_no_error_in_the_loader(run_alone, tmp_path):
    log = tmp_path / "memcheck.log"
    under = ["valgrind", "--quiet", "--error-limit=no", "--num-callers=4", f"--log-file={log}"]
    run_alone(fuzz, 400, False, under=under, timeout=3600, PYTHONMALLOC="malloc", OMP_NUM_THREADS="1")
    reports = re.split(r"^==\d+== $", log.read_text(), flags=re.MULTILINE)
    assert [report for report in reports if "_fastvote_core" in report] == []
