"""Compares an import with the model's own code."""

from typing import Any

import numpy as np
from scipy import sparse

from .._members import outputs
from .._members.calling import Member, guard
from .build import Listing
from .inputs import Table, holds
from .model_graph import ModelGraph
from .nodes import Node
from .operations import vote_data

_ROWS, _MOST_VALUES = 96, 40_000
# A model of more features than this is tried on sparse rows, if it takes those.
_SPARSE_FEATURES = 1000


def probe_rows(graph: ModelGraph, dtype: type) -> tuple[Any, Any]:
    """Rows made to show a wrong import: as numbers, and as the model's own code takes them."""
    count = min(_ROWS, max(4, _MOST_VALUES // graph.x.width))
    rows: np.ndarray = graph.probes[0](count, np.random.default_rng(0)).astype(dtype, copy=False)
    if not graph.input_format.dense or (graph.x.width > _SPARSE_FEATURES and graph.input_format.sparse):
        matrix = sparse.csr_matrix(np.nan_to_num(rows))
        return Table(matrix).given(graph.input_format), matrix
    if not graph.input_format.names:
        return rows, rows
    named = rows.astype(object)
    for feature, names in graph.input_format.names.items():
        named[:, feature] = [names[int(code)] if code < len(names) else np.nan for code in rows[:, feature]]
    return rows, named


def compared(
    graph: ModelGraph, node: Node, member: Member, classes: np.ndarray | None, given: Any, X: Any
) -> tuple[bool, float]:
    """Whether a node, reading `given`, has what the member's own code says of X; and the share that it
    doubts.
    """
    listing, places, is_label = Listing(1), dict[Any, int](), node.holds == "labels"
    *_, place = (
        listing.add(each, lambda _: listing.given(0, holds(given), graph.x.width), places)
        for each in (*graph.checks, node)
    )
    vote = vote_data(
        "majority" if is_label else "average", [1], node.width, classifies=is_label, tie_break="first"
    )
    native = np.empty((X.shape[0], 1 if is_label else node.width), np.int64 if is_label else np.float64)
    doubted = listing.program([place], vote, "members").run([given], np.arange(node.width), native)
    with guard(member.estimator):
        own = outputs.ask(member, X, None if classes is None else [classes], labels=is_label)[0].reshape(
            native.shape
        )
    # Relative to the outputs' spread, so that it means the same in any unit; and a few roundings more.
    tolerance, rounding = (1e-6, 5e-7) if node.float32 else (1e-9, 1e-13)
    spread = 0.0 if is_label else 1.0 if classes is not None else np.ptp(own)
    close = abs(native - own) <= tolerance * spread + rounding * abs(own)
    if doubted is not None:
        close[doubted[:, 0]] = True
    return bool(close.all()), 0.0 if doubted is None else len(doubted) / len(close)
