"""Small members that owe nothing to scikit-learn, and the data that the estimators' tests share.

The saved fixtures hold `Threshold`, `Line`, `Centroids` and `Plane`: keep their names and attributes.
"""

import numpy as np


def three_classes(rows=150, seed=0):
    """X and the codes 0, 1, 2 of classes that overlap, so that members disagree."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(rows) % 3)
    return rng.normal(size=(rows, 4)) + 1.5 * np.eye(3, 4)[codes], codes


def noisy_plane(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X @ [3, -2, 1, 0] + rng.normal(size=rows)


class Threshold:
    """Says its last class where a column is above its mean, and else its first."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_, self.cut_ = np.unique(y), float(np.asarray(X)[:, self.column].mean())

    def predict(self, X):
        return np.where(np.asarray(X)[:, self.column] > self.cut_, self.classes_[-1], self.classes_[0])


class Line:
    """A multiple of the first column."""

    def __init__(self, slope):
        self.slope = slope

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.slope * np.asarray(X)[:, 0]


class Scripted:
    """A trained classifier that answers row i of X from place X[i, 0] of its script."""

    def __init__(self, classes, labels=None, proba=None):
        self.classes_ = np.array(classes)
        if proba is not None:
            self.proba = np.array(proba)
            self.predict_proba = lambda X: self.proba[np.asarray(X, int)[:, 0]]
        self.labels = np.array(labels) if labels is not None else self.classes_[self.proba.argmax(axis=-1)]

    def predict(self, X):
        return self.labels[np.asarray(X, int)[:, 0]]


def places(count):
    """The X that takes a `Scripted` member through its script."""
    return np.arange(count, dtype=float)[:, None]


class Centroids:
    """The nearest class mean, for each output. Its probabilities fall with the distance."""

    def __init__(self, columns=(0, 1)):
        self.columns = columns

    def fit(self, X, y):
        X, targets = np.asarray(X)[:, self.columns], np.asarray(y).reshape(len(X), -1).T
        classes = [np.unique(target) for target in targets]
        self.means_ = [np.array([X[t == c].mean(axis=0) for c in own]) for t, own in zip(targets, classes)]
        self.classes_ = classes if len(classes) > 1 else classes[0]
        return self

    def predict_proba(self, X):
        X = np.asarray(X)[:, None, self.columns]
        near = [1 / (1 + ((X - means) ** 2).sum(axis=2)) for means in self.means_]
        shares = [each / each.sum(axis=1, keepdims=True) for each in near]
        return shares if len(shares) > 1 else shares[0]

    def predict(self, X):
        shares = self.predict_proba(X)
        if isinstance(shares, list):
            return np.column_stack([own[each.argmax(axis=1)] for own, each in zip(self.classes_, shares)])
        return self.classes_[shares.argmax(axis=1)]


class Plane:
    """Least squares on some columns, for one target or several."""

    def __init__(self, columns=(0, 1)):
        self.columns = columns

    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(np.asarray(X)[:, self.columns], y, rcond=None)[0]
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.columns] @ self.slopes_
