"""Cross-validation and grid search, where each fitted ensemble predicts once, on few rows."""

from functools import partial

import pytest
from census import data, member
from harness import Rival, scaled
from sklearn import ensemble
from sklearn.model_selection import GridSearchCV, cross_val_score
from workloads import named

from fastvote import VotingClassifier

MEMBERS = {
    "quick": "LogisticRegression + GaussianNB + DecisionTreeClassifier(random_state=0)",
    "usual": "RandomForestClassifier(n_estimators=30, random_state=0) + KNeighborsClassifier",
    "boosters": "XGBClassifier(n_estimators=30) + LGBMClassifier",
}


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("name", MEMBERS)
def test_searches(race, name, rows):
    X, y = (each[: scaled(rows, 100)] for each in data("table", 2)[:2])
    members = named(map(member, MEMBERS[name].split(" + ")))
    ours, theirs = VotingClassifier(members), ensemble.VotingClassifier(members, voting="soft")

    def search(vote):
        return (
            GridSearchCV(vote, {"weights": [None, [*range(1, len(members) + 1)]]}, cv=3).fit(X, y).best_score_
        )

    for call, run in {"cross_val_score": partial(cross_val_score, X=X, y=y), "GridSearchCV": search}.items():
        rivals = {"scikit-learn": Rival(partial(run, theirs), 1 / 1.15 if rows < 1000 else 1)}
        race(call, f"{name}, {len(y):,} rows", partial(run, ours), rivals, rounds=3)
