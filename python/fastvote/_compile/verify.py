"""Compares an import with the model's own code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members import outputs
from .._members.calling import Member, guard
from .._members.registry import listed
from .features import Features
from .listing import Listing
from .nodes import Node, Prediction, Value
from .operations import vote_data
from .tables import open_table
from .tape import Feed

_ROWS, _MOST_VALUES = 48, 40_000
# A model of more features than this is tried on sparse rows, if it takes those.
_SPARSE_FEATURES = 1000
# From each input node to how the table becomes its value.
Feeds = Callable[[Node], Node]
# For each output: a model's own probabilities or values, and perhaps its labels.
Answers = list[tuple[np.ndarray, ...]]


def probe_rows(features: Features) -> tuple[Any, Any]:
    """Rows made to show a wrong import: as numbers, and as the model's own code takes them."""
    width, input_format = features.node.width, features.format
    count, dtype = (
        min(_ROWS, max(4, _MOST_VALUES // width)),
        "f4" if features.asked.get("is_float32") else "f8",
    )
    rows = features.probes[0](count, np.random.default_rng(0)).astype(dtype, copy=False)
    # They hold on to the model's arrays.
    features.probes.clear()
    if not all(check.data.get("accepts_nan", True) for check in features.checks):
        rows = np.nan_to_num(rows)
    if not input_format.dense or (width > _SPARSE_FEATURES and input_format.sparse):
        matrix = sparse.csr_matrix(np.where(abs(rows) > 1e-30, rows, 0))
        return matrix, matrix
    if not input_format.names and not input_format.hashed:
        return rows, rows
    named = rows.astype(object)
    for feature, names in input_format.names.items():
        named[:, feature] = [names[int(code)] if code < len(names) else np.nan for code in rows[:, feature]]
    for feature in input_format.hashed:
        named[:, feature] = made_up = [str(row % 7) for row in range(len(rows))]
        rows[:, feature] = core.category_hashes(made_up)
    return rows, named


def own_answers(
    model: object, reference: object, X: object, classes: list[np.ndarray] | None, labels: bool
) -> Answers:
    """`reference` computes them for the model. Labels never come without the outputs, which show more."""
    member = Member("", reference)
    with guard(model):
        found = outputs.ask(member, X, classes, labels=False)
        if not labels:
            return [(each,) for each in found]
        if listed(model).predicts_largest or not hasattr(reference, "predict_proba"):
            return [(each, each.argmax(axis=1)) for each in found]
        return list(zip(found, outputs.ask(member, X, classes, labels=True)))


def compared(
    checks: Sequence[Node],
    predictions: Sequence[Prediction],
    answers: Answers,
    feeds: Feeds,
    table: core.Table,
) -> tuple[bool, np.ndarray]:
    """Whether the nodes give these answers on the table; and which rows the last of them doubts."""
    agrees = True
    for prediction, own in zip(predictions, answers, strict=True):
        for node, expected in zip(prediction, own):
            assert isinstance(node, Node)
            native, doubted = run_alone([*checks, node], feeds, table)
            expected = expected.reshape(native.shape)
            # Relative to the outputs' spread, to mean the same in any unit; and a few roundings more.
            tolerance, rounding = (1e-6, 5e-7) if node.float32 else (1e-9, 1e-13)
            spread = np.ptp(expected) if prediction.labels is None else float(node.holds != "labels")
            close = abs(native - expected) <= tolerance * spread + rounding * abs(expected)
            agrees &= bool(close[~doubted].all())
    return agrees, doubted


def run_alone(nodes: Sequence[Node], feeds: Feeds, table: core.Table) -> tuple[np.ndarray, np.ndarray]:
    """The last node's value, and for each row whether any node doubts it."""
    listing, places, is_label = Listing(1), dict[Value, int](), nodes[-1].holds == "labels"
    tables: dict[Any, core.Table | None] = {None: table}

    def position(feed: Feed) -> int:
        if feed.source not in tables:
            tables[feed.source] = open_table(feed.source.value)
        return list(tables).index(feed.source)

    *_, place = (listing.add(each, lambda x: listing.fed(feeds(x), position)[-1], places) for each in nodes)
    vote = vote_data("majority" if is_label else "average", [1], nodes[-1].width, classifies=is_label)
    model = listing.model([place], vote, [(place, list(range(len(listing.entries))))])
    values, _, doubts = model.predict("members", table.rows, list(tables.values()))
    doubted = np.zeros(table.rows, bool)
    for own in doubts:
        doubted[own.rows] = True
    return values, doubted
