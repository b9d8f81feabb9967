"""How an ensemble is set to predict."""

from typing import NamedTuple

import numpy as np

from .._compile.operations import UNTEMPERED, Temper


class Settings(NamedTuple):
    # The classes of each output; None in regression.
    classes: list[np.ndarray] | None
    rule: str
    tie_break: str = "first"
    native: bool = True
    batch_size: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    temper: Temper = UNTEMPERED
