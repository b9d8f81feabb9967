"""`select_weights`, against a plain greedy loop over scikit-learn's metrics."""

import signal
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from fastvote import _fastvote_core as core
from fastvote import select_weights


def problem(classes, rows=400, members=5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    noise = rng.normal(size=(members, rows, classes)) * rng.uniform(1, 2, (members, 1, 1))
    return softmax(2 * np.eye(classes)[y] + noise, axis=2), y


def regression(shape=(400,), members=5):
    rng = np.random.default_rng(0)
    y = rng.normal(size=shape)
    return np.stack([y + rng.normal(0.1 * member, 1, shape) for member in range(members)]), y


def brier(y, p, sample_weight):
    squares = ((p - np.eye(p.shape[1])[y]) ** 2).sum(axis=1)
    return -np.average(squares, weights=sample_weight) / (2 if p.shape[1] == 2 else 1)


REFERENCES = {
    "neg_log_loss": lambda y, p, **w: -metrics.log_loss(y, p, **w),
    "neg_brier_score": brier,
    "accuracy": lambda y, p, **w: metrics.accuracy_score(y, p.argmax(axis=1), **w),
    "f1_macro": lambda y, p, **w: metrics.f1_score(y, p.argmax(axis=1), average="macro", **w),
    "roc_auc": lambda y, p, **w: metrics.roc_auc_score(y, p[:, 1], **w),
    "average_precision": lambda y, p, **w: metrics.average_precision_score(y, p[:, 1], **w),
    "roc_auc_ovr": partial(metrics.roc_auc_score, multi_class="ovr"),
    "roc_auc_ovr_weighted": partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
    "neg_mean_squared_error": lambda y, p, **w: -metrics.mean_squared_error(y, p, **w),
    "neg_mean_absolute_error": lambda y, p, **w: -metrics.mean_absolute_error(y, p, **w),
    "r2": metrics.r2_score,
}


def assert_follows_the_plain_loop(outputs, y, scoring, sample_weight=None, n_rounds=6):
    added, path = [], []
    for _ in range(n_rounds):
        means = [outputs[[*added, member]].mean(axis=0) for member in range(len(outputs))]
        if outputs.shape[1:] != y.shape:
            means = [mean / mean.sum(axis=1, keepdims=True) for mean in means]
        scores = [REFERENCES[scoring](y, mean, sample_weight=sample_weight) for mean in means]
        added.append(np.argmax(np.round(scores, 12)))
        path.append(scores[added[-1]])
    kept = added[: np.argmax(np.round(path, 12)) + 1]
    weights, found = select_weights(
        outputs, y, scoring=scoring, sample_weight=sample_weight, n_rounds=n_rounds, return_path=True
    )
    np.testing.assert_allclose(found.scores, path, rtol=1e-11)
    assert found.added.tolist() == added
    np.testing.assert_array_equal(weights, np.bincount(kept, minlength=len(outputs)) / len(kept))


@pytest.fixture(params=["unweighted", "weighted"])
def sample_weight(request):
    return None if request.param == "unweighted" else np.random.default_rng(1).integers(0, 4, 400) / 3


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [
        *[(name, k) for name in ("neg_log_loss", "neg_brier_score", "accuracy") for k in (2, 3, 7, 20)],
        ("roc_auc", 2),
        ("roc_auc_ovr", 3),
        ("roc_auc_ovr_weighted", 4),
        ("f1_macro", 3),
        ("average_precision", 2),
    ],
)
def test_classification_scores(scoring, classes, sample_weight):
    assert_follows_the_plain_loop(*problem(classes), scoring, sample_weight)


@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", "neg_mean_absolute_error", "r2"])
@pytest.mark.parametrize("shape", [(400,), (400, 3), (400, 9)])
def test_regression_scores(scoring, shape, sample_weight):
    assert_follows_the_plain_loop(*regression(shape), scoring, sample_weight)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "accuracy", "roc_auc"])
def test_ties_zeros_and_many_blocks(scoring):
    outputs, y = problem(2, rows=40_001, members=3)
    second = np.round(outputs[..., 1] * 4) / 4
    assert_follows_the_plain_loop(np.stack([1 - second, second], axis=2), y, scoring, n_rounds=3)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "roc_auc_ovr", "f1_macro"])
def test_rows_need_not_sum_to_one(scoring):
    outputs, y = problem(3)
    assert_follows_the_plain_loop(outputs * np.random.default_rng(0).uniform(2, 9, (5, 400, 1)), y, scoring)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("classes", [2, 9])
def test_accuracy_stays_exact_once_most_rows_are_settled(classes, order, sample_weight):
    outputs, y = problem(classes)
    for given in (outputs * 7, np.eye(classes)[outputs.argmax(axis=2)], np.eye(classes)[[y, y]]):
        assert_follows_the_plain_loop(np.asarray(given, order=order), y, "accuracy", sample_weight, 25)


def test_a_row_of_zeros_is_uniform():
    zeros, y = np.zeros((1, 4, 4)), [0, 1, 2, 3]
    for scoring, expected in {"neg_log_loss": -np.log(4), "neg_brier_score": -0.75, "accuracy": 0.25}.items():
        assert select_weights(zeros, y, scoring=scoring, return_path=True)[1].scores == pytest.approx(
            expected
        )


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "accuracy", "roc_auc_ovr"])
def test_threads_instruction_sets_and_layouts_change_no_bit(scoring):
    outputs, y = problem(7, rows=12_001, members=3)
    outputs = outputs.astype(np.float32)

    def scores(given, n_jobs=1):
        return select_weights(given, y, scoring=scoring, n_rounds=3, n_jobs=n_jobs, return_path=True)[
            1
        ].scores

    found = [scores(outputs, 3), scores(list(outputs)), scores(np.asfortranarray(outputs))]
    found += [scores(outputs.astype(">f8")), scores([pd.DataFrame(member) for member in outputs])]
    try:
        for name in core.instruction_sets():
            core.force_instruction_set(name)
            found.append(scores(outputs))
    finally:
        core.force_instruction_set(core.instruction_sets()[0])
    assert len({each.tobytes() for each in found}) == 1


def test_the_best_member_stands_alone_when_no_other_helps():
    outputs, y = problem(3)
    outputs[2] = np.eye(3)[y] * 0.97 + 0.01
    before = outputs.copy()
    assert select_weights(outputs, y).tolist() == [0, 0, 1, 0, 0]
    np.testing.assert_array_equal(outputs, before)


def test_columns_are_the_sorted_labels_or_the_given_classes():
    outputs, y = problem(3)
    expected, names = select_weights(outputs, y), np.array(["ant", "bee", "élan"])
    np.testing.assert_array_equal(select_weights(outputs, pd.Series(names[y])), expected)
    np.testing.assert_array_equal(select_weights(outputs, y[:, None] * 10 - 5), expected)
    np.testing.assert_array_equal(select_weights(outputs[..., ::-1], names[y], classes=names[::-1]), expected)


def test_a_class_that_y_lacks_is_never_guessed():
    outputs, y = problem(3)
    expected = select_weights(outputs[:, y != 1], y[y != 1], classes=[0, 1, 2])
    np.testing.assert_array_equal(select_weights(outputs[:, y != 1], y[y != 1]), expected)
    with pytest.raises(ValueError, match=r"3 columns for 2 classes.*`classes`"):
        select_weights(outputs[:, y < 2], y[y < 2] + 1)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc", "average_precision"])
def test_one_probability_a_row_is_the_second_class(scoring):
    outputs, y = problem(2)
    expected = select_weights(outputs, y, scoring=scoring, n_rounds=8)
    np.testing.assert_array_equal(select_weights(outputs[..., 1], y, scoring=scoring, n_rounds=8), expected)


def test_labels_count_as_votes():
    outputs, y = problem(3)
    votes, names = outputs.argmax(axis=2), np.array(["ant", "bee", "cat"])
    expected = select_weights(np.eye(3)[votes], y, scoring="accuracy")
    np.testing.assert_array_equal(select_weights(names[votes], names[y]), expected)
    np.testing.assert_array_equal(select_weights(votes + 1.0, y + 1, scoring="accuracy"), expected)


def test_scorers_see_the_users_labels():
    outputs, y = problem(2)
    scorer = metrics.make_scorer(metrics.f1_score, pos_label="yes")
    found = select_weights(outputs, np.array(["no", "yes"])[y], scoring=scorer, n_rounds=5)
    np.testing.assert_array_equal(found, select_weights(outputs, y, scoring="f1", n_rounds=5))


def test_a_scorer_object_on_one_probability_a_row():
    outputs, y = problem(2)
    found = select_weights(outputs[..., 1], y, scoring=metrics.get_scorer("roc_auc"), n_rounds=5)
    np.testing.assert_array_equal(found, select_weights(outputs, y, scoring="roc_auc", n_rounds=5))


def spoiled(value):
    outputs = problem(3)[0]
    outputs[3, 17, 1] = value
    return outputs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outputs": spoiled(np.nan)}, "member 3 has NaN in row 17"),
        ({"outputs": spoiled(-0.5)}, "member 3 has a negative probability in row 17"),
        ({"outputs": np.empty((0, 400, 3))}, "empty"),
        ({"outputs": np.empty((2, 0, 3)), "y": []}, "empty"),
        ({"y": [0, 1, 2]}, "400 rows"),
        ({"y": np.linspace(0, 1, 400)}, "continuous"),
        ({"y": [None] + [1] * 399}, "missing label"),
        ({"y": np.zeros(400, int), "scoring": "roc_auc_ovr"}, "two classes"),
        ({"outputs": np.ones((2, 400)), "y": np.full(400, np.inf)}, "infinity in row 0"),
        ({"classes": [0, 1, 1]}, "each column once"),
        ({"classes": [0, 1, 5]}, "label 2"),
        ({"scoring": "log_loss"}, "did you mean 'neg_log_loss'"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"scoring": metrics.log_loss}, "make_scorer"),
        ({"scoring": "roc_auc"}, "roc_auc_ovr"),
        ({"sample_weight": [1, 2]}, "400 rows"),
        ({"sample_weight": -np.ones(400)}, "not be negative"),
        ({"sample_weight": np.zeros(400)}, "all zero"),
        ({"n_rounds": 0}, "n_rounds"),
        ({"n_rounds": 2.5}, "n_rounds"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        select_weights(**dict(zip(("outputs", "y"), problem(3))) | arguments)


def interrupt_a_search(scoring):
    outputs, y = problem(2, rows=200_000, members=1)
    sent = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, lambda: (sent.append(time.monotonic()), signal.raise_signal(signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        select_weights([outputs[0]] * 1000, y, scoring=scoring, n_rounds=10_000)
    assert time.monotonic() - sent[0] < 1
    assert select_weights(outputs, y, n_rounds=1).tolist() == [1]


@pytest.mark.parametrize("scoring", ["neg_brier_score", "roc_auc"])
def test_ctrl_c_stops_a_search(run_alone, scoring):
    run_alone(interrupt_a_search, scoring)
