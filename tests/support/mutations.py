"""Random damage to a model's data."""

import copy

import numpy as np

from fastvote._compile.importers.trees import TreeNodes

INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 5, 8, 255, 256, 65_536, 2**31 - 1, 2**32, 2**63 - 1]
NUMBERS = [*INTEGERS, 0.5, -1e308, 1e308, 5e-324, float("inf"), float("nan")]


def mutate(value, rng):
    """A copy with one thing changed, at any depth. Only the path to it is copied."""
    if isinstance(value, TreeNodes):
        changed = copy.copy(value)
        vars(changed).update(mutate(vars(value), rng))
        return changed
    if isinstance(value, (dict, list)) and value:
        changed = copy.copy(value)
        keys = list(value) if isinstance(value, dict) else range(len(value))
        # Most of a model is in its trees.
        key = rng.choices(keys, [20 if key in ("trees",) else 1 for key in keys])[0]
        if rng.random() > 0.1:
            changed[key] = mutate(value[key], rng)
        elif isinstance(key, int) and isinstance(value, dict):
            changed[rng.choice(INTEGERS)] = changed.pop(key)
        else:
            del changed[key]
        return changed
    if isinstance(value, np.ndarray) and value.size:
        if rng.random() < 0.15:
            return rng.choice([value[:0], value[1:], np.concatenate([value, value]), value[::-1].copy()])
        changed = value.copy()
        new = rng.choice([*(NUMBERS if value.dtype.kind == "f" else INTEGERS), rng.randrange(value.size)])
        changed.flat[rng.randrange(value.size)] = np.array(new).astype(value.dtype)
        return changed
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return str(rng.choice([*NUMBERS, "softmax", "logistic", "exp", "identity"]))
    return rng.choice(INTEGERS if isinstance(value, int) else NUMBERS)
