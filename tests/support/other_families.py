"""The native classes beyond trees and plain linear models, each with the options to draw from."""

from itertools import pairwise

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.ensemble import BalancedRandomForestClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import calibration, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

KERNELS = {
    "kernel": ["rbf", "rbf", "linear", "poly", "sigmoid"],
    "gamma": ["scale", 0.03],
    "degree": [1, 2, 3],
    "coef0": [0, 0.5],
}
VOTES = KERNELS | {"probability": [True, True, False], "break_ties": [False, True]}
NEAREST = {
    "n_neighbors": [1, 4, 5, 30],
    "weights": ["uniform", "distance"],
    "p": [1, 2],
    "algorithm": ["brute", "kd_tree", "ball_tree"],
}
NETWORK = {
    "hidden_layer_sizes": [(), (7,), (33, 1, 5)],
    "activation": ["relu", "tanh", "logistic", "identity"],
    "max_iter": [30],
    "learning_rate_init": [0.05],
}
CATBOOST = {
    "iterations": [1, 9],
    "depth": [1, 4, 9],
    "grow_policy": ["SymmetricTree", "SymmetricTree", "Lossguide"],
    "verbose": [0],
    "allow_writing_files": [False],
    "thread_count": [1],
}
BAGS = {"n_estimators": [1, 3, 7], "max_features": [1.0, 0.6], "bootstrap_features": [False, True]}
INTERCEPT = {"fit_intercept": [True, False]}
LOGISTIC, RIDGE, BAYES = linear_model.LogisticRegression(), linear_model.Ridge(), naive_bayes.GaussianNB()
FOREST, EXTREME = (
    ensemble.RandomForestClassifier(7, min_samples_leaf=3),
    XGBClassifier(n_estimators=5, n_jobs=1),
)
LIGHT = {"n_estimators": 5, "verbose": -1, "n_jobs": 1}
CLASSIFIERS = [
    LOGISTIC,
    BAYES,
    FOREST,
    EXTREME,
    svm.SVC(),
    svm.LinearSVC(),
    LGBMClassifier(**LIGHT),
    QuadraticDiscriminantAnalysis(reg_param=0.1),
    ensemble.GradientBoostingClassifier(n_estimators=4),
]
REGRESSORS = [
    RIDGE,
    svm.SVR(),
    DecisionTreeRegressor(max_depth=4),
    LGBMRegressor(**LIGHT),
    XGBRegressor(n_estimators=5, n_jobs=1),
]
METHODS = ["sigmoid", "isotonic", *["temperature"] * hasattr(calibration, "_TemperatureScaling")]


def pairs(members):
    return [[("one", one), ("other", other)] for one, other in pairwise(members)]


FAMILIES = {
    svm.SVC: VOTES | {"C": [0.1, 1, 30], "class_weight": [None, "balanced"]},
    svm.NuSVC: VOTES | {"nu": [0.7]},
    svm.SVR: KERNELS | {"C": [0.1, 30]},
    svm.NuSVR: KERNELS,
    neighbors.KNeighborsClassifier: NEAREST,
    neighbors.KNeighborsRegressor: NEAREST,
    neural_network.MLPClassifier: NETWORK,
    neural_network.MLPRegressor: NETWORK,
    CatBoostClassifier: CATBOOST,
    CatBoostRegressor: CATBOOST | {"loss_function": ["RMSE", "MAE", "Poisson"]},
    ensemble.AdaBoostClassifier: {
        "n_estimators": [1, 12],
        "estimator": [None, DecisionTreeClassifier(max_depth=3), BAYES],
    },
    ensemble.AdaBoostRegressor: {
        "n_estimators": [1, 12],
        "estimator": [None, RIDGE],
        "loss": ["linear", "square"],
    },
    ensemble.BaggingClassifier: BAGS | {"estimator": [None, None, LOGISTIC, BAYES]},
    ensemble.BaggingRegressor: BAGS | {"estimator": [None, *REGRESSORS]},
    CalibratedClassifierCV: {
        "estimator": CLASSIFIERS,
        "method": METHODS,
        "ensemble": [True, False],
        "cv": [2],
    },
    OneVsRestClassifier: {"estimator": CLASSIFIERS},
    MultiOutputRegressor: {"estimator": REGRESSORS},
    ensemble.StackingClassifier: {"estimators": pairs(CLASSIFIERS), "passthrough": [False, True], "cv": [2]},
    ensemble.StackingRegressor: {"estimators": pairs(REGRESSORS), "passthrough": [False, True], "cv": [2]},
    svm.LinearSVC: INTERCEPT | {"multi_class": ["ovr", "crammer_singer"]},
    linear_model.SGDClassifier: INTERCEPT
    | {"loss": ["hinge", "log_loss", "modified_huber"], "alpha": [1e-3, 0.1]},
    linear_model.RidgeClassifier: INTERCEPT,
    linear_model.RidgeClassifierCV: INTERCEPT,
    linear_model.Perceptron: INTERCEPT,
    naive_bayes.BernoulliNB: {"binarize": [0.0, 0.75, None], "fit_prior": [True, False]},
    naive_bayes.ComplementNB: {"norm": [False, True]},
    QuadraticDiscriminantAnalysis: {"reg_param": [0, 0.3]},
    BalancedRandomForestClassifier: {"n_estimators": [1, 5], "max_depth": [2, None]},
}


def drawn(cls, seed):
    """A fitted model with random options, and rows to predict."""
    rng = np.random.default_rng(seed)
    options = {name: values[rng.integers(len(values))] for name, values in FAMILIES[cls].items()}
    model, features = cls(**options), rng.choice([2, 5, 19])
    X = rng.normal(size=(400, features))
    values = X[:, 0] + X[:, -1] ** 2 / 2 + rng.normal(0, 0.4, 400)
    if is_classifier(model) or cls is CatBoostClassifier:
        y = np.digitize(values, np.quantile(values, np.linspace(0, 1, rng.choice([2, 3, 5]) + 1)[1:-1]))
    else:
        y = np.column_stack([values, X[:, 0]]) if cls is MultiOutputRegressor else values - values.min()
    if cls is naive_bayes.ComplementNB or options.get("binarize", 0) is None:
        X = (X > 0) * 1.0 if cls is naive_bayes.BernoulliNB else abs(X)
    np.random.seed(seed)  # noqa: NPY002 (models without a seed draw from it)
    return model.fit(X[:250], y[:250]), X[250:]
