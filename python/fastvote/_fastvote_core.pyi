from collections.abc import Sequence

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
