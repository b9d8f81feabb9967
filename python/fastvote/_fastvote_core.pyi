from collections.abc import Callable, Sequence

import numpy as np

__version__: str
RULES: list[tuple[str, bool]]
MAX_MEMBERS: int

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

class Model:
    def __init__(
        self, form: object, behaviour: object, features: int, columns: list[int], width: int
    ) -> None: ...
    @property
    def cost(self) -> float: ...

class Engine:
    def __init__(
        self, rule: str, weights: list[float], width: int, classify: bool, remaining: float, first_wins: bool
    ) -> None: ...
    def run(
        self,
        request: str,
        models: Sequence[Model | None],
        inputs: Sequence[np.ndarray],
        out: Sequence[np.ndarray],
        n_jobs: int | None,
    ) -> tuple[np.ndarray, list[int]] | None: ...

class Watch:
    def __init__(self, root: dict) -> None: ...
    def contents(self, container: list | dict) -> None: ...
    def entry(self, dict: dict, key: object) -> None: ...
    def array(self, array: np.ndarray) -> None: ...
    def result(self, function: Callable[[], object]) -> None: ...
    def unchanged(self, root: dict) -> bool: ...
