from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

__version__: str
RULES: list[tuple[str, bool, bool]]
MAX_MEMBERS: int
LONGEST_GRAM: int
MAX_DENSE_FEATURES: int
INSTRUCTIONS: list[str]
REFUSED: float
HAS_DEBUG_ASSERTIONS: bool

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
def fingerprint(value: object, held: list[Any] | None = None) -> bytes: ...
def write_file(description: Mapping[str, object]) -> bytes: ...

class Op:
    def __init__(self, spec: Mapping[str, object], n_jobs: int | None) -> None: ...
    @property
    def cost(self) -> float: ...

class Reader:
    def __init__(self, spec: Mapping[str, object]) -> None: ...

class Table:
    rows: int
    signature: Hashable
    kinds: list[tuple[str, str, int, str]]
    needs_copying: bool
    @staticmethod
    def of_documents(documents: list[Any]) -> Table | None: ...
    @staticmethod
    def of_array(array: np.ndarray) -> Table | None: ...
    @staticmethod
    def of_sparse(arrays: Sequence[np.ndarray], rows: int, signature: object) -> Table | None: ...
    @staticmethod
    def of_columns(
        columns: object, rows: int, label: object, positions: Sequence[int] | None = None
    ) -> Table: ...
    def witnesses(self) -> list[int]: ...
    def take(self, rows: Sequence[int]) -> Table: ...
    def values(self) -> list[tuple[str | None, list[Any]]]: ...

class Schema:
    def __init__(self, columns: Sequence[Mapping[str, object]], advice: str) -> None: ...
    def read(self, given: object) -> Table: ...

class Doubts:
    part: int
    rows: np.ndarray
    refused: int
    refusal: tuple[int, str, tuple[int, int] | None] | None

class Model:
    spared: int
    def __init__(
        self,
        entries: Sequence[tuple[Op, list[int]] | tuple[str, int, int, Reader | None]],
        parts: Sequence[tuple[int, list[int]]],
        voters: Sequence[int],
        vote: Mapping[str, object],
        classes: np.ndarray | None = None,
        most_block_rows: int | None = None,
        n_jobs: int | None = None,
    ) -> None: ...
    def predict(
        self,
        request: str,
        rows: int,
        values: Sequence[Table | np.ndarray | None],
        answers: Sequence[tuple[np.ndarray, np.ndarray] | None] | None = None,
        times: list[int] | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None, list[Doubts]]: ...
    def empty(self, request: str) -> np.ndarray: ...

class Condition:
    def __init__(
        self, table: Table, depends_on_layout: bool, integer_sets: Sequence[Sequence[int]]
    ) -> None: ...
    def holds(self, table: Table) -> bool: ...

class Direct:
    def set(self, schema: Schema | None, entries: Sequence[tuple[Condition, Model, object]]) -> None: ...
    def predict(
        self, request: str, x: object
    ) -> tuple[np.ndarray, np.ndarray | None, tuple[list[Doubts], Any, Table | None] | None] | None: ...

class File:
    def __init__(self, data: bytes, n_jobs: int | None) -> None: ...
    def about(self) -> str: ...
    def schema(self) -> Schema | None: ...
    def has(self, layout: str, method: str) -> bool: ...
    def model(self, layout: str, method: str, output: int, classes: np.ndarray | None) -> Model: ...

class Sampler:
    def __init__(
        self,
        codes: np.ndarray,
        ends: np.ndarray,
        backgrounds: int,
        tolerance: float,
        most_mixes: int,
        seed: int,
    ) -> None: ...
    def next_mixes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
    def add(self, outputs: np.ndarray) -> None: ...
    def results(self) -> tuple[np.ndarray, np.ndarray, int]: ...

class Mixer:
    columns: list[int]
    def __init__(self, model: Model, rows: Table, columns: Sequence[int]) -> None: ...
    def predict(
        self, explained: np.ndarray, background: np.ndarray, taken: np.ndarray
    ) -> tuple[np.ndarray, list[int]]: ...
