"""Sparse values among a sheet's columns: a vectoriser's counts, or a sparse table. Each is a *block*."""

from typing import Any

import numpy as np

from ... import _fastvote_core as core
from ..nodes import Node, require
from ..tape import Tape, joined
from .sheet import computed, hot_data

# An instruction that reads this is refused when it is built, since a block's column has no register.
_NO_REGISTER = 2**40


def block_columns(tape: Tape, block: Node) -> np.ndarray:
    columns = computed(np.full(block.width, _NO_REGISTER))
    columns["block"], columns["place"] = len(tape.blocks), np.arange(block.width)
    tape.blocks.append(block)
    return columns


def with_actions(x: Node, actions: list[dict[str, Any]], limit: float | None = None) -> Node:
    """Sparse rows after some of the `entries` op's actions. A row with a value past `limit` is refused."""
    if not actions and limit is None:
        return x
    width = x.width
    for each in actions:
        width = len(each["action"]["select"]) if "select" in each["action"] else width
    if x.op == "entries" and x.data["limit"] is None:
        return Node(
            "entries",
            x.inputs,
            x.data | {"steps": x.data["steps"] + actions, "limit": limit},
            "sparse",
            width,
        )
    return Node("entries", (x,), {"features": x.width, "steps": actions, "limit": limit}, "sparse", width)


def _runs(columns: np.ndarray) -> list[np.ndarray]:
    """Views of them. Each has the ascending columns of one block, or has none of any."""
    falls = (np.diff(columns["place"]) <= 0) & (columns["block"][1:] >= 0)
    return np.split(columns, np.flatnonzero((np.diff(columns["block"]) != 0) | falls) + 1)


def as_sparse(tape: Tape, columns: np.ndarray) -> Node:
    """Numbers, some of them in blocks, as sparse rows."""
    parts = []
    for run in _runs(columns):
        if run["block"][0] < 0:
            parts.append(tape.value(run["register"], "sparse", **hot_data(run)))
            continue
        block, select = tape.blocks[run["block"][0]], {"action": {"select": run["place"].copy()}}
        parts.append(with_actions(block, [select] * (len(run) < block.width)))
    return joined(parts)


def as_registers(tape: Tape, columns: np.ndarray) -> np.ndarray:
    """A copy of the columns, with those in blocks made dense."""
    columns = columns.copy()
    require(len(columns) <= core.MAX_DENSE_FEATURES, "it makes a very wide table dense")
    for run in _runs(columns):
        if run["block"][0] >= 0:
            run["register"] = tape.adopted(picked_features(tape.blocks[run["block"][0]], run["place"].copy()))
            run["block"] = -1
    return columns


def picked_features(x: Node, positions: np.ndarray) -> Node:
    return Node("pick", (x,), {"features": x.width, "picked": positions}, "features", len(positions))
