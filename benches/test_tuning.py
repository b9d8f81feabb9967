"""`param_grid` beside a grid search over scikit-learn's vote. Run with `-s` to see each data set."""

from statistics import geometric_mean

import pytest
import real_sets
from harness import SCALE, timed
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from fastvote import VotingClassifierCV

pytestmark = pytest.mark.filterwarnings("ignore")
MEMBERS = [
    ("lr", LogisticRegression(max_iter=1000)),
    ("rf", ensemble.RandomForestClassifier(random_state=0)),
    ("knn", KNeighborsClassifier()),
]
GRID = {"lr__C": [0.1, 1, 10], "rf__max_depth": [4, 8, None], "knn__n_neighbors": [5, 15, 45]}


def test_a_grid_of_three_by_three_by_three(limit):
    """On every third data set, since the rival takes over a minute for each."""
    speeds, losses = [], []
    for name, entry in list(real_sets.listed(real_sets.CLASSIFICATION).items())[
        : None if SCALE >= 1 else 1 : 3
    ]:
        X, X_test, y, y_test = real_sets.split(*real_sets.load(*entry), 0, regression=False)
        searches = [
            GridSearchCV(ensemble.VotingClassifier(MEMBERS, voting="soft"), GRID, scoring="neg_log_loss"),
            VotingClassifierCV(MEMBERS, param_grid=GRID),
        ]
        theirs, ours = (timed(lambda each=each, X=X, y=y: each.fit(X, y))[1] for each in searches)
        their_loss, our_loss = (log_loss(y_test, each.predict_proba(X_test)) for each in searches)
        speeds.append(theirs / ours)
        losses.append(our_loss / their_loss)
        print(f"{name}: {speeds[-1]:.1f} times as fast, with {losses[-1]:.3f} of the loss")
    limit("param_grid: speed-up over GridSearchCV, geometric mean", geometric_mean(speeds), least=6, unit="x")
    limit(
        "param_grid: held-out log loss over its, geometric mean", geometric_mean(losses), most=0.9, unit="x"
    )
