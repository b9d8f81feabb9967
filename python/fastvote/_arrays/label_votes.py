"""Brings labels of any type into a form that the extension can vote on, and back."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .stacks import Stack, counted_only, is_missing

_USUAL = np.dtype(np.int64)


def vote(stack: Stack, weights: list[float] | None, n_jobs: int | None) -> np.ndarray:
    if isinstance(stack, np.ndarray) and stack.dtype is _USUAL and stack.flags.aligned:
        return core.vote(stack, weights, n_jobs)
    core.check_weights(weights, len(stack))
    counted = [weight > 0 for weight in weights] if weights else [True] * len(stack)
    stack = counted_only(stack, weights)
    dtype = _common_type(stack)
    if dtype.kind not in "biufUSmM" or dtype.char == "g":
        return _vote_on_objects(stack, counted, weights, n_jobs).astype(dtype, copy=False)
    if dtype.kind in "mM":
        for index, member in enumerate(stack):
            if counted[index] and (missing := np.isnat(member)).any():
                raise _missing(index, int(missing.argmax()))
    plain = _as_plain(stack, dtype) if isinstance(stack, np.ndarray) else [_as_plain(m, dtype) for m in stack]
    if dtype.kind in "US" and any(map(_has_padding, stack, plain)):
        refuse_padded_twins(
            {
                label
                for member, counts in zip(stack, counted)
                if counts
                for label in np.unique(member).tolist()
            }
        )
    winners = core.vote(plain, weights, n_jobs)
    return winners.astype(dtype, copy=False) if dtype.kind == "f" else winners.view(dtype).reshape(-1)


def _has_padding(labels: np.ndarray, characters: np.ndarray) -> bool:
    """Whether any label may begin or end with a space. Most have none anywhere, which is quick to see."""
    # They are unsigned, so this finds the codes 9 to 13: tabs and line ends.
    if not ((characters == ord(" ")) | (characters - 9 <= 4)).any():
        return False
    return bool((np.strings.str_len(np.strings.strip(labels)) != np.strings.str_len(labels)).any())


def refuse_padded_twins(labels: Iterable[object]) -> None:
    """`" a"`, from a file with a space after its commas, would vote against `"a"`."""
    seen: dict[object, object] = {}
    for label in sorted((each for each in labels if isinstance(each, str | bytes)), key=repr):
        if (twin := seen.setdefault(label.strip(), label)) != label:
            raise ValueError(
                f"the labels {twin!r} and {label!r} differ only in the space around them. Strip it, or read "
                "the file with skipinitialspace=True"
            )


def _common_type(stack: Stack) -> np.dtype:
    dtypes = {stack.dtype} if isinstance(stack, np.ndarray) else {member.dtype for member in stack}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        return np.dtype(object)
    common = np.result_type(*dtypes)
    # As floats, large integers that differ could become one label.
    if (
        common.kind == "f"
        and kinds & set("iu")
        and any(abs(m.astype(float)).max(initial=0) >= 2**53 for m in stack)
    ):
        return np.dtype(object)
    return common


def _as_plain(labels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if labels.dtype != dtype or not labels.flags.aligned:
        labels = labels.astype(dtype)
    if dtype.kind in "US":
        return labels[..., None].view(np.uint32 if dtype.kind == "U" else np.uint8)
    if dtype.kind in "bmM":
        return labels.view(f"i{dtype.itemsize}")
    return labels.astype(np.float32) if dtype.char == "e" else labels


def _vote_on_objects(
    stack: Stack, counted: list[bool], weights: list[float] | None, n_jobs: int | None
) -> Any:
    codes = np.zeros((len(stack), len(stack[0])), np.int64)
    seen: dict[Any, int] = defaultdict(count().__next__)
    for index in np.flatnonzero(counted):
        codes[index] = np.fromiter(map(seen.__getitem__, stack[index].tolist()), np.int64, codes.shape[1])
    labels = np.fromiter(seen, object, len(seen))
    for code, label in enumerate(labels):
        if is_missing(label):
            raise _missing(*np.argwhere((codes == code) & np.array(counted)[:, None])[0])
    refuse_padded_twins(seen)
    try:
        order = np.argsort(labels)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"labels of type {kinds} cannot be ordered; convert them to one type") from None
    return labels[order][core.vote(np.argsort(order)[codes], weights, n_jobs)]


def _missing(member: int, row: int) -> ValueError:
    error = ValueError(f"member {member} has a missing label in row {row}")
    error.fault = (member, row, "a missing label")  # type: ignore[attr-defined]
    return error
