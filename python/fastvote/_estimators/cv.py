"""The two voting estimators that choose their own weights and members."""

from typing import Any

from sklearn.utils import Tags

from .._select.tuning import Grid
from .prediction import BaseVotingClassifier, BaseVotingRegressor
from .remedies import with_remedies
from .search import Search
from .voting import VotingClassifier, VotingRegressor


class VotingClassifierCV(BaseVotingClassifier, Search):
    """A `VotingClassifier` whose weights and members are chosen from one out-of-fold pass.

    Parameters
    ----------
    classifiers : list, default=None
        The members to choose from, as in `VotingClassifier`.
    param_grid : dict or list of dicts, default=None
        Values to try for ``member__parameter``. Each member's own grid is scored out of fold, and it keeps
        its best setting. So the cost is the sum of the members' grids, and not their product.
    rules : list of str, default=None
        The rules that compete. None takes "average", and only scores the others.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn. A number gives stratified folds, not shuffled.
    scoring : str or callable, default=None
        A scikit-learn scorer that needs only predictions or probabilities. None is log loss, or
        accuracy where a member has no probabilities.
    n_rounds : int, default=50
        The rounds of the greedy search, which chooses the weights under any score but log loss.
    refit : bool, default=True
        Fit the members that are kept on all the rows. Else each is the average of its splits' models.
    trust_frozen : bool, default=False
        Your word that the frozen members were trained on none of the rows given to `fit`. Without
        it they are refused, since they would be scored on rows that they know.
    tie_break : {"first", "average"}, default="first"
        As in `VotingClassifier`, like the parameters below.
    preprocessor : transformer, default=None
        It is fitted once in each split and once on all the rows, and every member gets its output.
    native : bool, default=True
        Evaluate supported members in Rust.
    batch_size : int, default=None
        Rows in each block of a prediction.
    n_jobs : int, default=None
        How many fits run at once, and the threads for scoring and prediction.
    random_state : int or RandomState, default=None
        Seeds the members that have no seed of their own.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    combination_rule_ : str
        The chosen rule.
    weights_ : ndarray of shape (n_members,)
        The chosen weights, in the order of `classifiers`. They sum to 1.
    temperature_, smoothing_ : float
        The chosen temperature and floor, as in `VotingClassifier`.
    best_estimator_ : VotingClassifier
        The members of non-zero weight, fitted, under the chosen settings.
    preprocessor_ : transformer or None
        The preprocessor, fitted on all the rows. None without `refit`: each split's model has its own.
    oof_predictions_ : dict of ndarray
        Each member's out-of-fold outputs by its name, in the order of X's rows.
    oof_combined_ : ndarray
        The winner's out-of-fold output, in the same order.
    best_params_ : dict
        The setting that each member of `param_grid` keeps.
    cv_results_ : dict of columns
        The score of every member, rule and setting, pooled, in each split and against the winner's.
    best_index_ : int
        The winner's row in `cv_results_`.
    best_score_ : float
        Its score on all held-out rows. It is optimistic, since the same rows chose the winner.
    selection_path_ : SelectionPath
        The rounds of the greedy search.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastvote import VotingClassifierCV
    >>> vote = VotingClassifierCV(["LinearDiscriminantAnalysis", "ZeroRuleClassifier"])
    >>> vote.fit(*load_iris(return_X_y=True)).weights_
    array([1., 0.])
    """

    __module__ = "fastvote"  # The path that pickles store.
    _plain = VotingClassifier

    @with_remedies
    def __init__(
        self,
        classifiers: Any = None,
        *,
        param_grid: Grid | None = None,
        rules: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        n_rounds: int = 50,
        refit: bool = True,
        trust_frozen: bool = False,
        tie_break: str = "first",
        preprocessor: Any = None,
        native: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.classifiers = classifiers
        self.param_grid = param_grid
        self.rules = rules
        self.cv = cv
        self.scoring = scoring
        self.n_rounds = n_rounds
        self.refit = refit
        self.trust_frozen = trust_frozen
        self.tie_break = tie_break
        self.preprocessor = preprocessor
        self.native = native
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


class VotingRegressorCV(BaseVotingRegressor, Search):
    """A `VotingRegressor` whose weights and members are chosen from one out-of-fold pass.

    Parameters
    ----------
    regressors : list, default=None
        The members to choose from, as in `VotingRegressor`.
    param_grid : dict or list of dicts, default=None
        Values to try for ``member__parameter``. Each member's own grid is scored out of fold, and it keeps
        its best setting. So the cost is the sum of the members' grids, and not their product.
    rules : list of str, default=None
        The rules that compete. None takes "average", and only scores the others.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn. A number gives consecutive folds, not shuffled.
    scoring : str or callable, default=None
        A scikit-learn scorer that needs only predictions. None is squared error.
    n_rounds : int, default=50
        The rounds of the greedy weight search.
    refit : bool, default=True
        Fit the members that are kept on all the rows. Else each is the average of its splits' models.
    trust_frozen : bool, default=False
        As in `VotingClassifierCV`, like the parameters below.
    preprocessor : transformer, default=None
        It is fitted once in each split and once on all the rows, and every member gets its output.
    native : bool, default=True
        Evaluate supported members in Rust.
    batch_size : int, default=None
        Rows in each block of a prediction.
    n_jobs : int, default=None
        How many fits run at once, and the threads for scoring and prediction.
    random_state : int or RandomState, default=None
        Seeds the members that have no seed of their own.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    combination_rule_ : str
        The chosen rule.
    weights_ : ndarray of shape (n_members,)
        The chosen weights, in the order of `regressors`. They sum to 1.
    best_estimator_ : VotingRegressor
        The members of non-zero weight, fitted, under the chosen settings.
    preprocessor_ : transformer or None
        The preprocessor, fitted on all the rows. None without `refit`: each split's model has its own.
    oof_predictions_ : dict of ndarray
        Each member's out-of-fold outputs by its name, in the order of X's rows.
    oof_combined_ : ndarray
        The winner's out-of-fold output, in the same order.
    best_params_ : dict
        The setting that each member of `param_grid` keeps.
    cv_results_ : dict of columns
        The score of every member, rule and setting, pooled, in each split and against the winner's.
    best_index_ : int
        The winner's row in `cv_results_`.
    best_score_ : float
        Its score on all held-out rows. It is optimistic, since the same rows chose the winner.
    selection_path_ : SelectionPath
        The rounds of the greedy search.
    """

    __module__ = "fastvote"  # The path that pickles store.
    _plain = VotingRegressor

    @with_remedies
    def __init__(
        self,
        regressors: Any = None,
        *,
        param_grid: Grid | None = None,
        rules: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        n_rounds: int = 50,
        refit: bool = True,
        trust_frozen: bool = False,
        preprocessor: Any = None,
        native: bool = True,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.regressors = regressors
        self.param_grid = param_grid
        self.rules = rules
        self.cv = cv
        self.scoring = scoring
        self.n_rounds = n_rounds
        self.refit = refit
        self.trust_frozen = trust_frozen
        self.preprocessor = preprocessor
        self.native = native
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
