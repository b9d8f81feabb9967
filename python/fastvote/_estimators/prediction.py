"""The methods that predict, which differ between classifiers and regressors."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._members.calling import Member
from .._members.columns import count_outputs
from .._members.labels import united_classes
from .._members.targets import clean_sample_weight, clean_targets, per_output
from .base import BaseVoting, members_parameter


class BaseVotingClassifier(ClassifierMixin, BaseVoting):
    _kind = "classifier"
    classifiers = members_parameter("classifiers")
    classes_: Any

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest combined probability.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
            Or records keyed by column name: a list of dicts, or one dict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predictor().predict(X)

    def predict_proba(self, X: Any) -> Any:
        """The combined probabilities, in the order of `classes_`; under ``"majority"``, vote shares.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
            Or records keyed by column name: a list of dicts, or one dict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
        """
        return self._predictor().predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is right, in every output. y may be of any type that `fit` takes."""
        predicted = self.predict(X)
        y, classes = clean_targets(X, y, regression=False)
        if y.shape != predicted.shape:
            raise ValueError(f"y has shape {y.shape}, but the predictions have shape {predicted.shape}")
        for pair in zip(per_output(self.classes_), per_output(classes)):
            # Raises for numbers against strings, which would otherwise score 0.
            united_classes(pair)
        right = (predicted == y).reshape(len(y), -1).all(axis=1)
        return float(np.average(right, weights=clean_sample_weight(sample_weight, len(y))))

    def _column_suffixes(self, member: Member) -> list[str]:
        outputs = per_output(self.classes_)
        if self._rule() == "majority":
            return _output_suffixes(len(outputs))
        if len(outputs) == 1:
            return [str(k) for k in range(len(outputs[0]))]
        return [f"_output{t}_{k}" for t, classes in enumerate(outputs) for k in range(len(classes))]


class BaseVotingRegressor(RegressorMixin, BaseVoting):
    _kind = "regressor"
    regressors = members_parameter("regressors")

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The members' combined prediction.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
            Or records keyed by column name: a list of dicts, or one dict.
        return_std : bool, default=False
            Also return the weighted standard deviation of the members' predictions. It measures
            their disagreement; it is not a prediction interval.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs), or a pair of them
        """
        predictor = self._predictor()
        return predictor.predict_with_std(X) if return_std else predictor.predict(X)

    def _column_suffixes(self, member: Member) -> list[str]:
        return _output_suffixes(self._n_outputs or count_outputs(member.estimator))


def _output_suffixes(n_outputs: int) -> list[str]:
    return [""] if n_outputs == 1 else [f"_output{t}" for t in range(n_outputs)]
