"""A tour of fastvote on scikit-learn's digits and diabetes data. Run it with `make demo`."""

import time

import numpy as np
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastvote
from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, combine_proba, diagnose

ROWS = 1_000_000
CLASSIFIERS = [
    ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))),
    ("forest", ensemble.RandomForestClassifier(50)),
    ("bayes", "NaiveBayesClassifier"),
]
REGRESSORS = [
    ("ridge", Ridge(0.1)),
    ("forest", ensemble.RandomForestRegressor(50)),
    ("boosting", "GradientBoostingRegressor"),
]


def compare_rules(title, voter, X, y):
    """Prints held-out scores. The members are fitted once, and every rule shares them."""
    print(f"\n{title}")
    members = list(voter.named_estimators_.items())
    for name, member in members:
        print(f"  member  {name:10}{member.score(X, y):.3f}")
    for rule in voter.get_parameter_schema()["combination_rule"]["enum"]:
        print(f"  rule    {rule:10}{voter.from_fitted(members, rule).score(X, y):.3f}")


def timed(label, call, *args):
    start = time.perf_counter()
    answer = call(*args)
    print(f"  {label:48}{time.perf_counter() - start:7.3f} s")
    return answer


def predict_many(voter, X):
    print(f"\nClass probabilities for {ROWS:,} rows")
    X = np.resize(X, (ROWS, X.shape[1]))
    ours = timed("fastvote, from the features", voter.predict_proba, X)
    outputs = timed(
        "the members' own code", lambda: [member.predict_proba(X) for member in voter.estimators_]
    )
    theirs = timed("averaging their outputs with NumPy", np.mean, outputs, 0)
    timed("averaging their outputs with combine_proba", combine_proba, outputs)
    print(f"  largest difference: {np.abs(ours - theirs).max():.0e}")


def deploy(voter, X):
    print("\nCompiling to one file, which loads with only NumPy")
    data = timed("compile", fastvote.compile, voter, X).save()
    model = timed("load", fastvote.load, data)
    print(
        f"{model}\n  largest difference: {np.abs(model.predict_proba(X) - voter.predict_proba(X)).max():.0e}"
    )


def select_and_diagnose(X_train, X_test, y_train, y_test):
    print("\nChoosing the weights on out-of-fold predictions")
    chosen = VotingClassifierCV(CLASSIFIERS, random_state=0).fit(X_train, y_train)
    weights = ", ".join(f"{name} {weight:.2f}" for (name, _), weight in zip(CLASSIFIERS, chosen.weights_))
    print(f"  weights {weights}; temperature {chosen.temperature_:.2f}")
    print(f"  held-out accuracy {chosen.score(X_test, y_test):.3f}")
    print(f"\nDiagnosis on the held-out rows\n{diagnose(chosen, X_test, y_test)}")


def main():
    digits = train_test_split(*load_digits(return_X_y=True), random_state=0)
    X_train, X_test, y_train, y_test = digits
    classifier = VotingClassifier(CLASSIFIERS, random_state=0).fit(X_train, y_train)
    compare_rules("Digits: held-out accuracy", classifier, X_test, y_test)

    X_train, X_test, y_train, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    regressor = VotingRegressor(REGRESSORS, random_state=0).fit(X_train, y_train)
    compare_rules("Diabetes: held-out R2", regressor, X_test, y_test)

    predict_many(classifier, digits[1])
    deploy(classifier, digits[1])
    select_and_diagnose(*digits)


if __name__ == "__main__":
    main()
