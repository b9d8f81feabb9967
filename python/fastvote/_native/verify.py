"""Compares an import with the model's own code."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .. import _fastvote_core as core
from .._members import outputs
from .._members.calling import Member, guard
from .build import Listing
from .inputs import Feed, Table, holds
from .model_graph import ModelGraph
from .nodes import Node
from .operations import vote_data

_ROWS, _MOST_VALUES = 48, 40_000
# A model of more features than this is tried on sparse rows, if it takes those.
_SPARSE_FEATURES = 1000


def probe_rows(graph: ModelGraph, dtype: type) -> tuple[Feed, Any]:
    """Rows made to show a wrong import: as numbers, and as the model's own code takes them."""
    count = min(_ROWS, max(4, _MOST_VALUES // graph.x.width))
    rows: np.ndarray = graph.probes[0](count, np.random.default_rng(0)).astype(dtype, copy=False)
    if not all(check.data.get("accepts_nan", True) for check in graph.checks):
        rows = np.nan_to_num(rows)
    if not graph.input_format.dense or (graph.x.width > _SPARSE_FEATURES and graph.input_format.sparse):
        matrix = sparse.csr_matrix(np.where(abs(rows) > 1e-30, rows, 0))
        return Table(matrix).feed(graph.input_format), matrix
    if not graph.input_format.names and not graph.input_format.hashed:
        return Feed(rows), rows
    named = rows.astype(object)
    for feature, names in graph.input_format.names.items():
        named[:, feature] = [names[int(code)] if code < len(names) else np.nan for code in rows[:, feature]]
    for feature in graph.input_format.hashed:
        named[:, feature] = made_up = [str(row % 7) for row in range(len(rows))]
        rows[:, feature] = core.category_hashes(made_up)
    return Feed(rows), named


def compared(
    graph: ModelGraph, nodes: list[Node], member: Member, classes: list[np.ndarray] | None, feed: Feed, X: Any
) -> tuple[bool, float]:
    """Whether each output's node, reading the feed, has what the model says of X; and the share that is
    doubted.
    """
    with guard(member.estimator):
        answers = outputs.ask(
            member._replace(estimator=graph.reference), X, classes, labels=nodes[0].holds == "labels"
        )
    agrees, doubted = zip(
        *(
            _compared(graph, node, feed, own, classes is None)
            for node, own in zip(nodes, answers, strict=True)
        )
    )
    return all(agrees), max(doubted)


def _compared(
    graph: ModelGraph, node: Node, feed: Feed, own: np.ndarray, regression: bool
) -> tuple[bool, float]:
    is_label = node.holds == "labels"
    native, doubted = run_alone([*graph.checks, node], feed, len(own))
    own = own.reshape(native.shape)
    # Relative to the outputs' spread, so that it means the same in any unit; and a few roundings more.
    tolerance, rounding = (1e-6, 5e-7) if node.float32 else (1e-9, 1e-13)
    spread = np.ptp(own) if regression else float(not is_label)
    close = abs(native - own) <= tolerance * spread + rounding * abs(own)
    close[doubted] = True
    return bool(close.all()), float(doubted.mean())


def run_alone(nodes: list[Node], feed: Feed, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The last node's value, and for each row whether any node doubts it."""
    listing, places, node = Listing(1), dict[Any, int](), nodes[-1]
    *_, place = (
        listing.add(each, partial(listing.fed, 0, holds(feed.given), feed.steps), places) for each in nodes
    )
    is_label = node.holds == "labels"
    vote = vote_data(
        "majority" if is_label else "average", [1], node.width, classifies=is_label, tie_break="first"
    )
    values = np.empty((rows, 1 if is_label else node.width), np.int64 if is_label else np.float64)
    unfinished = listing.program([place], vote, "members").run([feed.given], np.arange(node.width), values)
    return values, np.isin(np.arange(rows), [] if unfinished is None else unfinished[:, 0])
