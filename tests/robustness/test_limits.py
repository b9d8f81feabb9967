"""Running out of memory is an exception, and sizes past the stated limits are refused at once."""

import contextlib
import sys
from functools import partial

import numpy as np
import psutil
import pytest
from native_checks import rows_in_own_code
from numpy.testing import assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from fastvote import VotingClassifier, VotingRegressor, combine_labels, combine_proba, combine_values
from fastvote import _fastvote_core as core
from fastvote._compile.importers.trees import TreeNodes, Trees

needs_rlimit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces an address-space cap")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 4)), np.arange(60) % 3


def calls():
    """Functions of the number of rows. Their input repeats one row, so it takes no memory."""

    def on_members(function, row, rows, **options):
        return function([np.broadcast_to(row, (rows, *np.shape(row)))] * 3, **options)

    def on_table(method, rows):
        return method(np.broadcast_to(X[0], (rows, 4)))

    native = VotingClassifier(random_state=0).fit(X, Y)
    mixed = VotingClassifier(["GaussianNB", "DummyClassifier"]).fit(X, Y)
    regressor = VotingRegressor(["Ridge", "DecisionTreeRegressor"]).fit(X, Y)
    methods = [native.predict, native.predict_proba, native.transform, mixed.predict_proba, regressor.predict]
    return [
        partial(on_members, combine_proba, [0.2, 0.8]),
        partial(on_members, combine_proba, [0.2, 0.8], rule="median", weights=[1, 2.5, 1]),
        partial(on_members, combine_values, 1.5),
        partial(on_members, combine_labels, 7),
        partial(on_members, combine_labels, "seven"),
        *(partial(on_table, method) for method in methods),
    ]


def cap_address_space(megabytes_to_spare):
    import resource

    cap = psutil.Process().memory_info().vms + megabytes_to_spare * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))


def ask_for_too_much():
    expected = [(call, call(100_000)) for call in calls()]
    cap_address_space(500)
    for call, answer in expected:
        with pytest.raises(MemoryError):
            call(2_000_000_000)
        assert_array_equal(call(100_000), answer)


@needs_rlimit
def test_an_output_too_large_for_memory_is_a_memory_error(run_alone):
    run_alone(ask_for_too_much)


def test_too_many_members_are_refused():
    with pytest.raises(ValueError, match="limit of 1000000"):
        combine_proba(np.broadcast_to(0.5, (1_000_001, 10**6, 2)))
    with pytest.raises(ValueError, match="limit of 1000000"):
        combine_labels([np.zeros(1)] * 1_000_001)
    assert_array_equal(combine_proba(np.broadcast_to(0.5, (1_000_000, 1, 2))), [[0.5, 0.5]])


def test_too_many_members_are_refused_before_any_is_built():
    class Unbuilt(DecisionTreeRegressor):
        def __init__(self):
            pytest.fail("a member was built")

    with pytest.raises(ValueError, match="limit of 1000000"):
        VotingRegressor([Unbuilt] * 1_000_001).fit(X, Y)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="limit of 10000000"):
        combine_proba(np.broadcast_to(0.5, (2, 10**6, 10_000_001)))


def test_a_tree_past_the_limit_is_refused():
    nodes = np.zeros(16_000_001, np.int64)
    lists = {"known_categories": [], "missing_within": [], "sparse": False}
    tree = TreeNodes(
        **dict.fromkeys(["feature", "threshold", "left", "right", "missing_left", "values"], nodes)
    ).data()
    with pytest.raises(ValueError, match="limit of 8000000 leaves"):
        core.Op({"trees": vars(Trees([], [0], 1)) | {"trees": [tree], **lists}}, 1)


def test_a_member_with_too_many_features_runs_its_own_code():
    wide = RNG.normal(size=(4, 50_001))
    ensemble = VotingRegressor(["DecisionTreeRegressor"]).fit(wide, Y[:4])
    ensemble.prediction_plan()
    assert rows_in_own_code(ensemble, ensemble.estimators_[0], "predict", wide) == 4
    assert_array_equal(ensemble.predict(wide), ensemble.estimators_[0].predict(wide))


def predict_with_little_to_spare():
    import resource

    rows = RNG.normal(size=(40_000, 4))
    forest = ExtraTreesRegressor(30, random_state=0).fit(rows, RNG.normal(size=len(rows)))
    expected, unlimited = forest.predict(rows), resource.getrlimit(resource.RLIMIT_AS)
    for megabytes in range(10, 400, 26):
        ensemble = VotingRegressor.from_fitted([forest])
        cap_address_space(megabytes)
        with contextlib.suppress(MemoryError):
            ensemble.prediction_plan()
            assert_array_equal(ensemble.predict(rows), expected)
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        assert_array_equal(ensemble.predict(rows), expected)


@pytest.mark.soak
@needs_rlimit
def test_a_forest_too_large_to_import_runs_its_own_code_or_is_a_memory_error(run_alone):
    run_alone(predict_with_little_to_spare)
