from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

__version__: str
RULES: list[tuple[str, bool, bool]]
MAX_MEMBERS: int
MAX_DENSE_FEATURES: int
INSTRUCTIONS: list[str]
REFUSED: float

_Stack = np.ndarray | list[np.ndarray]

def instruction_sets() -> list[str]: ...
def force_instruction_set(name: str) -> None: ...
def thread_count(n_jobs: int | None) -> int: ...
def check_weights(weights: Sequence[float] | None, members: int) -> None: ...
def combine(
    members: _Stack,
    rule: str,
    weights: list[float] | None,
    normalize: bool | None,
    omit: bool,
    n_jobs: int | None,
) -> np.ndarray: ...
def vote(members: _Stack, weights: list[float] | None, n_jobs: int | None) -> np.ndarray: ...
def against_rest(members: _Stack, classes: np.ndarray, n_jobs: int | None) -> np.ndarray: ...
def total_losses(
    members: _Stack,
    chosen: tuple[np.ndarray, int] | None,
    truth: np.ndarray,
    sample_weight: np.ndarray | None,
    loss: str,
    classes: int,
    n_jobs: int | None,
) -> list[float]: ...
def total_mistakes(
    members: _Stack,
    chosen: tuple[np.ndarray, int] | None,
    truth: np.ndarray,
    sample_weight: np.ndarray | None,
    reach: float,
    n_jobs: int | None,
) -> list[float]: ...
def ordered_pairs(
    members: _Stack,
    chosen: tuple[np.ndarray, int] | None,
    truth: np.ndarray,
    sample_weight: np.ndarray | None,
    positive: int,
    n_jobs: int | None,
) -> list[float]: ...
def row_losses(
    members: _Stack, truth: np.ndarray, loss: str, classes: int, n_jobs: int | None
) -> np.ndarray: ...
def blend_loss(
    members: _Stack,
    weights: np.ndarray,
    temper: tuple[float, float],
    truth: np.ndarray,
    sample_weight: np.ndarray | None,
    n_jobs: int | None,
) -> list[float]: ...
def read_ubjson(data: bytes, by_column: str, /) -> Any: ...
def read_sections(
    text: str, start: str, wanted: list[str], n_jobs: int | None, /
) -> tuple[list[tuple[np.ndarray, np.ndarray]], set[str]]: ...
def category_hashes(names: Sequence[str]) -> list[float]: ...
def digest(
    value: object,
    describe: Callable[[Any], object] | None = None,
    held: list[Any] | None = None,
    readers: dict[type, Any] | None = None,
    n_jobs: int | None = 1,
) -> tuple[bytes, int]: ...

class Op:
    def __init__(self, tag: str, data: object, n_jobs: int | None) -> None: ...
    @property
    def cost(self) -> float: ...

class Program:
    def __init__(
        self,
        nodes: Sequence[tuple[Op, list[int]] | tuple[str, int]],
        voters: Sequence[int],
        vote: object,
        request: str,
        most_block_rows: int | None,
        n_jobs: int | None,
    ) -> None: ...
    def run(
        self,
        given: Sequence[object],
        classes: np.ndarray | None,
        first: np.ndarray,
        second: np.ndarray | None = None,
        *,
        times: list[int] | None = None,
    ) -> np.ndarray | None: ...
    @property
    def spared(self) -> int: ...

class Frame:
    rows: int
    kinds: bytes
    row_major: bool
    def __init__(self, columns: object, rows: int) -> None: ...
    @staticmethod
    def of_records(records: object, names: tuple[str, ...]) -> Frame: ...

class Reader:
    def __init__(self, inputs: object) -> None: ...

class Shortcut:
    def __init__(
        self,
        program: Program,
        classes: np.ndarray | None,
        input: np.ndarray | tuple[str, ...] | bytes,
        readers: Sequence[Reader],
        output: np.ndarray,
    ) -> None: ...
    def run(self, x: object) -> np.ndarray | None: ...
