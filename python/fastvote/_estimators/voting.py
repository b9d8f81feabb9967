"""The two voting estimators."""

from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from .ensemble import Ensemble, learns_in_pieces
from .prediction import BaseVotingClassifier, BaseVotingRegressor
from .remedies import with_remedies


class VotingClassifier(BaseVotingClassifier, Ensemble):
    """Combine several classifiers by a fixed rule.

    Parameters
    ----------
    classifiers : list, default=None
        The members. Each is a class name, a class, an instance, or a pair of a label and one of
        those or ``"drop"``. None means ``["NaiveBayesClassifier", "DecisionTreeClassifier"]``.
    combination_rule : {"average", "product", "majority", "median", "max", "min"}, default="average"
        How the members' probabilities, or under ``"majority"`` their labels, are combined.
    weights : array-like of shape (n_members,) or dict by name, default=None
        Weight 2 counts a member twice. A member of weight 0 is fitted, but never run.
    tie_break : {"first", "average"}, default="first"
        Among tied classes, take the first in `classes_`, or that with the highest average probability.
    temperature : float, default=1.0
        After the rule, each probability p becomes proportional to ``(p + smoothing) ** (1 / temperature)``.
        Below 1 it sharpens them, and above 1 it softens them. No label changes.
    smoothing : float, default=0.0
        The floor in that formula, which keeps every probability above zero.
    preprocessor : transformer, default=None
        It is fitted once, and every member gets its output.
    native : bool, default=True
        Evaluate supported members in Rust. `prediction_plan` shows which those are.
    batch_size : int, default=None
        The most rows in a block of a prediction, and your word that every member works row by row.
        None chooses the size, and gives unverified members all of X at once.
    n_jobs : int, default=None
        None fits the members one after another, and predicts on all the cores that the process may
        use. A number has joblib's meaning for both.
    random_state : int or RandomState, default=None
        Seeds the members that have no seed of their own.
    verbose : bool, default=False
        Show a progress bar for fitting and for long predictions.

    Attributes
    ----------
    estimators_ : list
        The fitted members, without those that were dropped at `fit`.
    named_estimators_ : Bunch
        The same by name, with ``"drop"`` for the dropped ones.
    classes_ : ndarray of shape (n_classes,), or a list of one for each output
        The sorted labels of y and of any trained members.
    preprocessor_ : transformer or None
        The fitted preprocessor.
    n_features_in_ : int
        The number of columns of X, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> from fastvote import VotingClassifier
    >>> X = [[1, 2], [2, 3], [3, 1], [4, 3], [5, 2]]
    >>> vote = VotingClassifier(["NaiveBayesClassifier", "DecisionTreeClassifier"])
    >>> vote.fit(X, [0, 0, 1, 1, 1]).predict(X)
    array([0, 0, 1, 1, 1])
    """

    __module__ = "fastvote"  # The path that pickles store.

    @with_remedies
    def __init__(
        self,
        classifiers: Any = None,
        combination_rule: str = "average",
        *,
        weights: Any = None,
        tie_break: str = "first",
        temperature: float = 1.0,
        smoothing: float = 0.0,
        preprocessor: Any = None,
        native: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.classifiers = classifiers
        self.combination_rule = combination_rule
        self.weights = weights
        self.tie_break = tie_break
        self.temperature = temperature
        self.smoothing = smoothing
        self.preprocessor = preprocessor
        self.native = native
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(learns_in_pieces)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Update each member with these rows. Available if all that are not frozen have `partial_fit`.

        The first call needs `classes`, every label that will appear. The rest is as in `fit`.
        """
        return self._partial_fit(X, y, classes, sample_weight, params)


class VotingRegressor(BaseVotingRegressor, Ensemble):
    """Combine several regressors by a fixed rule.

    Parameters
    ----------
    regressors : list, default=None
        The members. Each is a class name, a class, an instance, or a pair of a label and one of
        those or ``"drop"``. None means ``["GradientBoostingRegressor"]``.
    combination_rule : {"average", "median", "max", "min", "geometric"}, default="average"
        How the members' predictions are combined.
    weights : array-like of shape (n_members,) or dict by name, default=None
        Weight 2 counts a member twice. A member of weight 0 is fitted, but never run.
    preprocessor : transformer, default=None
        It is fitted once, and every member gets its output.
    native : bool, default=True
        Evaluate supported members in Rust. `prediction_plan` shows which those are.
    batch_size : int, default=None
        The most rows in a block of a prediction, and your word that every member works row by row.
        None chooses the size, and gives unverified members all of X at once.
    n_jobs : int, default=None
        None fits the members one after another, and predicts on all the cores that the process may
        use. A number has joblib's meaning for both.
    random_state : int or RandomState, default=None
        Seeds the members that have no seed of their own.
    verbose : bool, default=False
        Show a progress bar for fitting and for long predictions.

    Attributes
    ----------
    estimators_ : list
        The fitted members, without those that were dropped at `fit`.
    named_estimators_ : Bunch
        The same by name, with ``"drop"`` for the dropped ones.
    preprocessor_ : transformer or None
        The fitted preprocessor.
    n_features_in_ : int
        The number of columns of X, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> from fastvote import VotingRegressor
    >>> X = [[1, 2], [2, 3], [3, 1], [4, 3], [5, 2]]
    >>> vote = VotingRegressor(["GradientBoostingRegressor"])
    >>> vote.fit(X, [1.5, 2.3, 3.1, 4.2, 5.0]).predict(X).round(1)
    array([1.5, 2.3, 3.1, 4.2, 5. ])
    """

    __module__ = "fastvote"  # The path that pickles store.

    @with_remedies
    def __init__(
        self,
        regressors: Any = None,
        combination_rule: str = "average",
        *,
        weights: Any = None,
        preprocessor: Any = None,
        native: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.regressors = regressors
        self.combination_rule = combination_rule
        self.weights = weights
        self.preprocessor = preprocessor
        self.native = native
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(learns_in_pieces)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Update each member with these rows. Available if all that are not frozen have `partial_fit`."""
        return self._partial_fit(X, y, None, sample_weight, params)
