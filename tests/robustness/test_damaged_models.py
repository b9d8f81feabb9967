"""Mutated models give an error or an answer: never a crash, a panic or a hang."""

import copy
import random
import re
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import transformer_checks
from catboost import CatBoostRegressor
from mutations import NUMBERS, mutate
from random_tables import LIBRARIES
from scipy.sparse import csr_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    TargetEncoder,
)
from sklearn.svm import SVC

from fastvote import _fastvote_core as core
from fastvote import combine_labels, combine_proba, combine_values
from fastvote._compile.builder import Builder
from fastvote._compile.formats import InputFormat
from fastvote._compile.importers import lightgbm, xgboost
from fastvote._compile.listing import Listing
from fastvote._compile.nodes import Node, ancestors
from fastvote._compile.operations import aligned, ensemble, vote_data
from fastvote._compile.samples import Sample
from fastvote._compile.tables import USUAL_FORM, open_table
from fastvote._compile.traces import Trace

RNG = np.random.default_rng(0)
X = np.c_[RNG.integers(0, 6, 700), RNG.normal(size=(700, 3))]
Y = (X[:, 0] % 3 + (RNG.random(700) < 0.5) * RNG.integers(1, 3, 700)).astype(int) % 3
ROWS = np.where(RNG.random((70, 4)) < 0.1, RNG.choice([np.nan, np.inf, -1, 1e30, 300], (70, 4)), X[:70])


def lightgbm_model():
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=2, num_leaves=6, min_data_per_group=5, verbose=-1, n_jobs=1)
    return model.fit(X, Y, categorical_feature=[0]).booster_.model_to_string()


def xgboost_model():
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=2, max_depth=3, feature_types=list("cqqq"), enable_categorical=True)
    return bytes(model.fit(X, Y).get_booster().save_raw("ubj"))


def imported(read, *arguments, sparse=False, **options):
    """The model's nodes, each after those that it reads, with a few more on top so that every op has one."""
    builder = Builder(None, 1, form_after=lambda _: USUAL_FORM._replace(prefers_sparse=sparse))
    prediction = read(*arguments, builder, builder.features(builder.X), **options)
    tops = [prediction.outputs]
    if prediction.labels:
        width = prediction.outputs.width + 1
        wider = aligned(prediction, np.arange(1, width), width)
        tops = [
            ensemble(
                "majority",
                [1, 2],
                [wider.labels] * 2 + [wider.outputs] * 2,
                width,
                tie_break="average",
                labels=True,
            )
        ]
    if prediction.labels and width == 3:
        tops.append(Node("threshold", (prediction.outputs,), {"positive": 1, "threshold": 0.4}, "labels", 2))
    return ancestors([*builder.input.checks, *tops])


def imported_steps():
    """Steps of every kind before a linear model, with dense and with sparse output, and on sparse input."""
    branches = [
        (OneHotEncoder(handle_unknown="ignore"), [0]),
        (TargetEncoder(), [0]),
        (Normalizer(), [1, 2]),
        (PCA(), [2, 3]),
    ]
    on_entries = [MaxAbsScaler(), SelectKBest(k=3), Normalizer()]
    found = []
    for steps, rows, dense in [
        ([make_column_transformer(*branches)], X, True),
        ([make_column_transformer(*branches)], X, False),
        ([SimpleImputer(), MinMaxScaler(clip=True), PolynomialFeatures()], X, True),
        (on_entries, csr_matrix(X), False),
    ]:
        make_pipeline(*steps).fit(rows, Y)
        trace = Trace(steps, Sample(rows, open_table(rows)))
        node = trace.feed(InputFormat(sparse=True, dense=dense))
        node = replace(node, inputs=(replace(node.inputs[0], data={}),), built=None)
        data = {"features": node.width, "coefficients": np.ones(node.width), "intercepts": np.zeros(1)}
        data |= {"binarize": None}
        found.append(ancestors([Node("linear", (node,), data, "numbers", 1)]))
    return found


def imported_models():
    models = [
        RandomForestClassifier(2, random_state=0).fit(X, Y),
        RandomForestClassifier(20, max_depth=2, random_state=0).fit(X, Y),
        HistGradientBoostingRegressor(max_iter=3, categorical_features=[0]).fit(X, Y),
        LogisticRegression().fit(X, Y == 0),
        GaussianNB().fit(X, Y),
    ]
    linear, matrix = LogisticRegression(), csr_matrix(X[:90].clip(0))
    others = [
        SVC(probability=True),
        SVC(kernel="poly", break_ties=True),
        KNeighborsClassifier(weights="distance"),
        KNeighborsRegressor(1, p=1),
        MLPClassifier((5,), max_iter=2),
        QuadraticDiscriminantAnalysis(),
        BaggingClassifier(linear, 2, max_features=2),
        AdaBoostRegressor(n_estimators=3),
        CalibratedClassifierCV(linear, method="isotonic", cv=2),
        StackingClassifier([("a", SVC()), ("b", GaussianNB())], cv=2),
    ]
    with warnings.catch_warnings(action="ignore"):
        models += [model.fit(X[:90], Y[:90]) for model in others]
        on_sparse = [model.fit(matrix, Y[:90]) for model in (SVC(), RandomForestClassifier(9))]

    named = pd.DataFrame(X).astype({0: int}).assign(flag=Y == 1).astype({"flag": int}).drop(columns=3)
    models.append(
        CatBoostRegressor(9, depth=2, cat_features=[0, 3], verbose=0, allow_writing_files=False).fit(
            named, X[:, 0] + Y
        )
    )

    def convert(model, builder, x):
        return builder.convert_part(model, x)

    return imported_steps() + [
        imported(convert, model, sparse=any(model is each for each in on_sparse))
        for model in models + on_sparse
    ]


def read_xgboost(saved, builder, x, classifies):
    builder.saved = {id(None): (None, (saved, 0))}
    return xgboost.read_model(None, builder, x, classifies=classifies)


def mutate_bytes(saved, rng):
    at = rng.randrange(len(saved))
    return saved[:at] + rng.choice(
        [bytes([rng.choice([0, 1, 127, 255, *b"[{$#dlL"])]) + saved[at + 1 :]] * 9 + [b""]
    )


def mutate_text(text, rng):
    lines = text.partition("\nend of trees")[0].split("\n")
    at = rng.randrange(len(lines))
    numbers = list(re.finditer(r"-?\d[\d.e+-]*", lines[at]))
    if numbers and rng.random() < 0.8:
        start, end = rng.choice(numbers).span()
        lines[at] = lines[at][:start] + str(rng.choice([*NUMBERS, "", "x", "1 1"])) + lines[at][end:]
    else:
        lines[at:] = rng.choice([[], lines[at + 1 :], [rng.choice(lines), *lines[at + 1 :]]])
    return "\n".join(lines)


def mutate_import(models, rng):
    nodes, copies = rng.choice(models), {}
    damaged = rng.choices(
        nodes, [0 if node.op == "input" else 6 if node.inputs[0].op == "input" else 1 for node in nodes]
    )[0]
    for node in nodes:
        data = mutate(node.data, rng) if node is damaged else node.data
        copies[node] = replace(node, inputs=tuple(copies[each] for each in node.inputs), data=data)
    return [list(copies.values())]


# The sound original, one mutation of it, and the reader that turns it into what the validator takes.
TARGETS = {
    "LightGBM's text": (
        lightgbm_model,
        mutate_text,
        lambda text: imported(lightgbm.read_model, text, classifies=True),
    ),
    "XGBoost's bytes": (
        xgboost_model,
        mutate_bytes,
        lambda saved: imported(read_xgboost, saved, classifies=True),
    ),
    "the validator": (imported_models, mutate_import, lambda one: one[0]),
}


def outcome(read, damaged):
    """A panic is a BaseException, so nothing here catches one."""
    try:
        nodes, listing, places = read(damaged), Listing(1), {}
        features, last = nodes[0].width, nodes[-1]
        sparse = any(node.data.get("sparse") or node.op == "entries" for node in nodes)
        *_, place = (
            listing.add(
                node, lambda _: listing.given(0, "sparse" if sparse else "features", features), places
            )
            for node in nodes
        )
        is_label = last.holds == "labels"
        vote = vote_data(
            "majority" if is_label else "average", [1], last.width, classifies=is_label, tie_break="first"
        )
        model = listing.model([place], vote, [(place, list(range(len(listing.entries))))])
    except MemoryError:
        raise
    except Exception:
        return "refused"
    for rows in (ROWS[:3], ROWS, np.tile(ROWS, (8, 1)), X[:70].astype(np.float32), X[:70].astype(np.int16)):
        try:
            given = np.resize(rows, (len(rows), features))
            model.predict("members", len(rows), [open_table(csr_matrix(given) if sparse else given)])
        except ValueError as error:
            # With a fault, it ran and gave NaN or infinity for some row.
            if not hasattr(error, "fault"):
                return "refused"
    return "answered"


def fuzz(name, rounds):
    make, change, read = TARGETS[name]
    original, outcomes = make(), Counter()
    sets = core.instruction_sets()
    for seed in range(rounds):
        print("seed", seed, flush=True)
        rng, damaged = random.Random(seed), original
        for _ in range(rng.choice([1, 1, 2, 4])):
            damaged = change(damaged, rng) if damaged else damaged
        core.force_instruction_set(sets[seed % len(sets)])
        with np.errstate(all="ignore"):
            outcomes[outcome(read, damaged)] += 1
    # Otherwise the mutations would be too wild to reach the traversals, or too mild to matter.
    assert min(outcomes["answered"], outcomes["refused"]) > rounds / 10, outcomes


@pytest.mark.parametrize("rounds", [1000, pytest.param(100_000, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", TARGETS)
def test_a_mutated_model_is_refused_or_answers(run_alone, name, rounds):
    run_alone(fuzz, name, rounds, timeout=60 + rounds / 50, OMP_NUM_THREADS="1")


@pytest.mark.assertions
@pytest.mark.parametrize("name", TARGETS)
def test_no_debug_assertion_fails_on_a_mutated_model(run_alone, name):
    assert core.HAS_DEBUG_ASSERTIONS
    run_alone(fuzz, name, 500, timeout=280, OMP_NUM_THREADS="1")


def exercise_unsafe_code():
    fuzz("the validator", 400)
    tensor = RNG.random((5, 70, 6))
    for name in core.instruction_sets():
        core.force_instruction_set(name)
        for model in imported_models():
            assert outcome(copy.copy, model) == "answered"
        for members in (tensor, tensor[::-1, ::-2, ::3], list(np.asfortranarray(tensor, np.float32))):
            for rule, of_classes, _ in core.RULES:
                (combine_proba if of_classes else combine_values)(members, rule)
        combine_labels((tensor[:, ::-1, 0] * 3).astype(int).astype(str))
    combine_proba(RNG.random((3, 100_000, 2)), n_jobs=2)
    # Each library's frames, read where they lie.
    for seed in range(len(LIBRARIES)):
        transformer_checks.check(seed)


@pytest.mark.valgrind
def test_memcheck_finds_no_error_in_the_extension(run_alone, tmp_path):
    log = tmp_path / "memcheck.log"
    under = ["valgrind", "--quiet", "--error-limit=no", "--num-callers=4", f"--log-file={log}"]
    run_alone(exercise_unsafe_code, under=under, timeout=3600, PYTHONMALLOC="malloc", OMP_NUM_THREADS="1")
    # Python and the loader have reports of their own.
    reports = re.split(r"^==\d+== $", log.read_text(), flags=re.MULTILINE)
    assert [report for report in reports if "_fastvote_core" in report] == []
