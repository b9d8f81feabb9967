"""Nodes' data as a file holds it: only what prediction reads, in the smallest types that lose nothing."""

from typing import Any

import numpy as np

from .. import _fastvote_core as core

_TREE_TYPES = ("i8", "f8", "i8", "i8", "u1")
_INTEGERS = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "i4")]


class Packer:
    """Equal arrays become one object, and so one tensor."""

    def __init__(self) -> None:
        self._arrays: dict[bytes, np.ndarray] = {}

    def op(self, tag: str, data: dict[str, Any]) -> dict[str, Any]:
        if tag == "trees":
            data = _forest(data)
        elif tag == "tree_median":
            data = data | {"forest": _forest(data["forest"])}
        return self.packed({tag: data})

    def packed(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self.packed(own) for key, own in data.items()}
        if isinstance(data, list | tuple):
            return [self.packed(own) for own in data]
        if not isinstance(data, np.ndarray):
            return data.item() if isinstance(data, np.generic) else data
        narrow = _narrowed(np.ascontiguousarray(data))
        return self._arrays.setdefault(core.digest(narrow)[0], narrow)


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "b" or not array.size:
        return array.astype(np.uint8)
    # Bytes are compared, since a NaN's bits and the sign of a zero have their meanings.
    with np.errstate(all="ignore"):
        for dtype in (*_INTEGERS, np.dtype(np.float32)):
            if dtype.itemsize < array.itemsize and (dtype.kind != "f" or array.dtype.kind == "f"):
                narrow = array.astype(dtype)
                if narrow.astype(array.dtype).tobytes() == array.tobytes() and (
                    dtype.kind == "f" or (narrow == array).all()
                ):
                    return narrow
    return array


def _fields(tree: dict[str, Any]) -> list[np.ndarray]:
    if (records := tree["fields"].get("records")) is None:
        return tree["fields"]["arrays"]
    words, size = records["words"], records["size"]
    return [
        np.ndarray(words.nbytes // size, dtype, words, start, (size,))
        for dtype, start in zip(_TREE_TYPES, records["starts"])
    ]


def _forest(data: dict[str, Any]) -> dict[str, Any]:
    """All its trees end to end, with a split's fields only for splits, and values only for leaves."""
    trees = data["trees"]
    listed = [_fields(tree) for tree in trees]
    fields = [np.concatenate(each) for each in zip(*listed)]
    counts, is_split = [len(own[2]) for own in listed], fields[2] >= 0
    splits = [own[is_split] for own in fields]
    if data["float32_input"]:
        # A float32 is at most a threshold just when it is at most the float32 at or below that.
        with np.errstate(over="ignore"):
            near = splits[1].astype(np.float32)
        splits[1] = np.where(near > splits[1], np.nextafter(near, np.float32(-np.inf)), near)
    values = np.concatenate([np.reshape(tree["values"], (count, -1)) for tree, count in zip(trees, counts)])
    starts = np.cumsum([0, *counts]).tolist()
    categories = [
        own | {"at": own["at"] + start}
        for tree, start in zip(trees, starts)
        for own in tree.get("categories", ())
    ]
    sizes = [tree.get("trees") or ([count], [0]) for tree, count in zip(trees, counts)]
    nodes = {
        "fields": {"packed": {"is_split": is_split, "splits": splits}},
        "values": values[~is_split],
        "categories": categories,
        "trees": [np.concatenate(each) for each in zip(*sizes)],
    }
    return data | {"trees": [nodes]}
