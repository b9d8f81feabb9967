"""The array functions beside pure NumPy, a fused Numba loop and the memory floor."""

from functools import partial

import numba_rules
import numpy as np
import numpy_rules
import pytest
from harness import Rival, scaled

from fastvote import combine_labels, combine_proba, combine_values

SHAPES = [
    (3, 2_000_000, 2),
    (5, 1_000_000, 3),
    (11, 500_000, 10),
    (25, 20_000, 100),
    (101, 50_000, 4),
    (7, 2000, 1000),
]
DTYPES = ["float64", "float32"]
FEW_CLASSES = [(4, 1_000_000, 2), (9, 700_000, 7), (17, 200_000, 2), (30, 100_000, 5), (48, 150_000, 4)]
# The speed-up over NumPy for each rule.
TARGETS = {"average": 3, "min": 3, "max": 3, "product": 3, "median": 25, "majority": 8}
# How many times the floor a call may take on the mean, by the rule and whether it has weights.
OF_FLOOR = {(rule, False): 1.5 for rule in TARGETS} | {("median", False): 2.5, ("median", True): 2.5}
OF_FLOOR["product", True] = 3
TOLERANCE = {"float64": 1e-9, "float32": 5e-4}


def shape_id(shape):
    return "x".join(map(str, shape))


def probabilities(members, rows, classes, dtype):
    tensor = np.random.default_rng(0).random((members, rows, classes), dtype)
    tensor += 0.01
    tensor /= (tensor @ np.ones(classes, dtype))[..., None]
    return tensor


def weights_for(members):
    return np.random.default_rng(1).uniform(0.5, 2, members)


def both_forms(combine, tensor, *args, **options):
    members = [member.copy() for member in tensor]
    return {
        "tensor": partial(combine, tensor, *args, **options),
        "list": partial(combine, members, *args, **options),
    }


@pytest.fixture(
    scope="module",
    params=[(shape, dtype) for shape in SHAPES for dtype in DTYPES],
    ids=lambda param: f"{shape_id(param[0])}-{param[1]}",
)
def tensor(request):
    (members, rows, classes), dtype = request.param
    return probabilities(members, scaled(rows), classes, dtype)


def race_proba(race, tensor, rule, weights):
    over_numpy, of_floor = TARGETS[rule], OF_FLOOR.get((rule, weights is not None))
    tolerance = TOLERANCE[tensor.dtype.name]
    numba_rules.proba(tensor[:, :1].copy(), rule, weights)  # compiles
    numba_rules.floor(tensor[:, :1].copy())
    rivals = {
        "NumPy": Rival(partial(numpy_rules.proba, tensor, rule, weights), over_numpy, on_mean=True),
        "Numba": Rival(partial(numba_rules.proba, tensor, rule, weights), 1, tolerance=tolerance),
        "floor": Rival(
            partial(numba_rules.floor, tensor), of_floor and 1 / of_floor, on_mean=True, tolerance=None
        ),
    }
    if weights is None:
        group, ours = rule, both_forms(combine_proba, tensor, rule)
    else:
        group, ours = f"{rule}, weighted", partial(combine_proba, tensor, rule, weights=weights)
    race(f"combine_proba {group}", f"{tensor.shape} {tensor.dtype}", ours, rivals, tolerance=tolerance)


@pytest.mark.parametrize("rule", TARGETS)
def test_proba(race, tensor, rule):
    race_proba(race, tensor, rule, None)


# Under min and max a weight only says whether a member counts.
@pytest.mark.parametrize("rule", ["average", "product", "median", "majority"])
def test_weighted_proba(race, tensor, rule):
    race_proba(race, tensor, rule, weights_for(len(tensor)))


@pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weighted"])
@pytest.mark.parametrize("shape", SHAPES + FEW_CLASSES, ids=shape_id)
def test_labels(race, shape, weighted):
    members, rows, classes = shape
    votes = np.random.default_rng(0).integers(classes, size=(members, scaled(rows)))
    weights = weights_for(members) if weighted else None
    race(
        "combine_labels" + ", few classes" * (classes <= 7) + ", weighted" * weighted,
        f"{votes.shape}, {classes} labels",
        both_forms(combine_labels, votes, weights=weights),
        {"NumPy": Rival(partial(numpy_rules.labels, votes, classes, weights), 10, on_mean=True)},
    )


@pytest.mark.parametrize(("dtype", "weighted"), [("float64", False), ("float32", False), ("float64", True)])
@pytest.mark.parametrize("shape", SHAPES, ids=shape_id)
def test_values_median(race, shape, dtype, weighted):
    values = np.random.default_rng(0).standard_normal((shape[0], scaled(shape[1])), dtype)
    weights = weights_for(len(values)) if weighted else None
    race(
        "combine_values median" + ", weighted" * weighted,
        f"{values.shape} {dtype}",
        both_forms(combine_values, values, "median", weights=weights),
        {"NumPy": Rival(partial(numpy_rules.values, values, "median", weights), 25, on_mean=True)},
        tolerance=TOLERANCE[dtype],
    )


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("call", [*TARGETS, "labels", "values"])
def test_small(race, call, rows):
    tensor = probabilities(5, rows, 3, "float64")
    votes, values = tensor.argmax(axis=2), tensor[:, :, 0].copy()
    if call == "labels":
        ours, theirs = partial(combine_labels, votes), partial(numpy_rules.labels, votes, 3)
    elif call == "values":
        ours, theirs = (
            partial(combine_values, values, "median"),
            partial(numpy_rules.values, values, "median"),
        )
    else:
        ours, theirs = partial(combine_proba, tensor, call), partial(numpy_rules.proba, tensor, call)
    race("small arrays", f"{call} {tensor.shape}", ours, {"NumPy": Rival(theirs, 1)})
