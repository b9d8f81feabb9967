"""Kernel machines on unscaled data hand back only the rows that rounding could really move."""

import warnings

import numpy as np
import pytest
from instruction_sets import each_instruction_set
from native_checks import alone
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.svm import SVC, SVR

RNG = np.random.default_rng(0)
PLAIN, Y = make_classification(400, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)
DATA = {
    "cancer": load_breast_cancer(return_X_y=True),
    "scales": (PLAIN * np.logspace(-2, 4, 8), Y),
    "incomes": (np.column_stack([RNG.lognormal(10, 1.5, 400), PLAIN]), Y),
    "times": (np.column_stack([RNG.uniform(1.6e9, 1.7e9, 400), PLAIN]), Y),
    "skewed": (np.exp(PLAIN), Y),
    "shifted": (PLAIN * 10 + 100, Y),
}
KERNELS = {
    "square": {"kernel": "poly", "degree": 2, "gamma": "auto"},
    "fifth power": {"kernel": "poly", "degree": 5, "coef0": 1},
    "constant": {"kernel": "poly", "degree": 0},
    "sigmoid": {"kernel": "sigmoid", "gamma": "auto"},
}


def handed_back(model, X, y):
    """The share of the rows, once the outputs are found to be the model's own."""
    with warnings.catch_warnings(action="ignore"):
        ensemble = alone(model.fit(X, y))
    method = "predict_proba" if isinstance(model, SVC) else "predict"
    ensemble.prediction_plan()
    for _ in each_instruction_set():
        assert_allclose(getattr(ensemble, method)(X), getattr(model, method)(X), rtol=1e-9, atol=1e-9)
    (plan,) = ensemble.prediction_plan(X)
    assert plan.native
    return plan.handed_back / len(y)


def classifier(kernel):
    return SVC(probability=True, random_state=0, max_iter=3000, **KERNELS[kernel])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("data", "kernel"),
    [
        ("cancer", "square"),
        ("scales", "square"),
        ("skewed", "square"),
        ("incomes", "fifth power"),
        ("scales", "sigmoid"),
        ("incomes", "sigmoid"),
        ("times", "sigmoid"),
        ("scales", "constant"),
    ],
)
def test_probabilities_stay_native(data, kernel, form):
    X, y = DATA[data]
    assert handed_back(classifier(kernel), form(X), y) <= 0.05


@pytest.mark.parametrize("data", ["cancer", "scales", "incomes", "times"])
def test_a_saturated_sigmoid_has_nothing_to_doubt(data):
    assert handed_back(SVR(**KERNELS["sigmoid"]), *DATA[data]) <= 0.05


@pytest.mark.parametrize("model", [classifier("square"), SVR(max_iter=3000, **KERNELS["square"])])
def test_sums_that_cancel_still_get_the_models_own_answers(model):
    handed_back(model, *DATA["shifted"])
