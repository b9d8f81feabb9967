"""Why an ensemble helps or does not, from one run of each member."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._arrays.choices import check_rule
from .._arrays.functions import combine_values
from .._estimators.base import BaseVoting
from .._members.columns import Columns
from .._members.labels import united_classes
from .._members.preprocessing import transformed
from .._members.records import Records
from .._members.rows import row_count
from .._members.targets import clean_targets
from .._select.answers import Combined, MemberAnswers, ask, stored_answers
from .._select.scoring import Metric, check_scoring
from .._select.stored import read_stored
from . import diversity
from .report import Diagnosis, NamedArrays
from .theory import independent_error


def diagnose(
    ensemble: Any,
    X: Any = None,
    y: Any = None,
    *,
    scoring: Any = None,
    rule: str | None = None,
    weights: Any = None,
    classes: Any = None,
) -> Diagnosis:
    """Report what each voting member and each rule are worth.

    Call it as ``diagnose(ensemble, X, y)``, or on stored predictions as ``diagnose(predictions, y=y)``.

    Parameters
    ----------
    ensemble : fitted voting estimator, or predictions in any form that `select_weights` takes
        Members of weight zero are left out. A classifier must have one output.
    X : array-like, sparse matrix or DataFrame with n_samples rows
        For an estimator: rows that the members were not trained on, if the scores are to mean anything.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        The truth. Without it, the report has what needs none.
    scoring : str or callable, optional
        A scikit-learn scorer that needs only predictions or probabilities. By default log loss;
        accuracy where a member has no probabilities; squared error for regression.
    rule : str, optional
        For predictions: the rule in use. By default "average", or "majority" for labels.
    weights : array-like of shape (n_members,) or dict by name, optional
        For predictions: the members' weights.
    classes : array-like, optional
        For predictions: the label of each column, as in `select_weights`.

    Returns
    -------
    Diagnosis
        Print it, show it in a notebook, or draw it with `fastvote.plotting`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastvote import VotingClassifier, diagnose
    >>> X, y = load_iris(return_X_y=True)
    >>> vote = VotingClassifier(random_state=0).fit(X[::2], y[::2])
    >>> diagnose(vote, X[1::2], y[1::2]).best_member
    'naivebayesclassifier'
    """
    if scoring is not None:
        check_scoring(scoring)
    if isinstance(ensemble, BaseVoting):
        if X is None or rule is not None or weights is not None or classes is not None:
            raise TypeError(
                "an ensemble is diagnosed on X, under its own rule, weights and classes: "
                "diagnose(ensemble, X, y)"
            )
        return _report(*_of_ensemble(ensemble, X, y), scoring)
    if hasattr(ensemble, "fit") or (X is not None and y is not None):
        raise TypeError(
            f"ensemble must be one of fastvote's voting estimators, not {type(ensemble).__name__}; "
            "`from_sklearn` and `from_fitted` make one. Stored predictions take no X"
        )
    y = X if y is None else y
    stored = read_stored(
        ensemble, "predictions", y, scoring=scoring, classes=classes, n_jobs=None, prefers_classes=True
    )
    listed = stored.predictions.weights(weights)
    core.check_weights(listed, len(stored.outputs))
    shares = np.ones(len(stored.outputs)) if listed is None else np.array(listed)
    everyone, kept = stored_answers(stored, None), np.flatnonzero(shares).tolist()
    answers = replace(
        everyone,
        names=tuple(everyone.names[at] for at in kept),
        answers=[everyone.answers[at] for at in kept],
    )
    rule = rule or ("majority" if stored.classes is not None and not stored.has_probabilities else "average")
    check_rule(rule, regression=stored.classes is None)
    if rule not in answers.usable_rules:
        raise ValueError(
            f"the {rule!r} rule does not suit these predictions; they allow {', '.join(answers.usable_rules)}"
        )
    truth = stored.truth if stored.classes is None or stored.truth is None else stored.classes[stored.truth]
    return _report(answers, rule, shares[kept], truth, scoring)


def _of_ensemble(ensemble: BaseVoting, X: Any, y: Any) -> tuple[MemberAnswers, str, np.ndarray, Any]:
    """The members' answers, the rule, the weights and the checked y."""
    members, classes = ensemble._voters(), getattr(ensemble, "classes_", None)
    ensemble._check_settings()
    if isinstance(classes, list):
        raise ValueError(f"diagnose needs a classifier with one output, but this one has {len(classes)}")
    if row_count(X) == 0:
        raise ValueError("X has no rows to diagnose")
    X = ensemble._predictor().conformed(X)
    if y is not None:
        y, seen = clean_targets(X, y, regression=classes is None)
        if isinstance(seen, list):
            raise ValueError(f"y must have one label for each row, not shape {y.shape}")
        if classes is not None and seen is not None:
            # A class that only y has is one that every member gives probability 0.
            classes = united_classes([classes, seen])

    columns: Columns | None = Columns.of(ensemble)
    if (preprocessor := ensemble._preprocessor()) is not None:
        X, columns = transformed(preprocessor.estimator, X.frame() if type(X) is Records else X), None
    rule, weights = ensemble._rule(), np.array([member.weight for member in members], np.float64)
    options: dict[str, Any] = {name: getattr(ensemble, name) for name in ("native", "batch_size", "n_jobs")}
    answers = MemberAnswers(
        tuple(member.name for member in members),
        [ask(member, X, classes, columns=columns, **options) for member in members],
        classes,
        getattr(ensemble, "tie_break", "first"),
        ensemble.n_jobs,
    )
    return answers, rule, weights, y


def _report(answers: MemberAnswers, rule: str, weights: np.ndarray, y: Any, scoring: Any) -> Diagnosis:
    combined = answers.combined(rule, weights)
    table = {
        "name": np.array(answers.names, object),
        "weight": weights,
        "seconds": np.array([answer.seconds for answer in answers.answers]),
    }
    if np.isnan(table["seconds"]).all():
        del table["seconds"]
    if answers.classes is None:
        pairs, rows = {"distance": diversity.distance(answers.outputs)}, _spread(answers, combined, weights)
    else:
        pairs, rows = (
            {"disagreement": diversity.disagreement(answers.votes)},
            _doubt(answers, combined, weights),
        )
    report = Diagnosis(rule, table, pairs, rows)
    return report if y is None else _scored(report, answers, combined, answers.metric(scoring, y))


def _spread(answers: MemberAnswers, combined: Combined, weights: np.ndarray) -> NamedArrays:
    return {"prediction": combined[0], "spread": answers.spread(weights)}


def _doubt(answers: MemberAnswers, combined: Combined, weights: np.ndarray) -> NamedArrays:
    assert answers.classes is not None
    probabilities, labels = combined
    assert labels is not None
    rows, others = np.arange(len(labels)), probabilities.copy()
    others[rows, labels] = 0
    margin = probabilities[rows, labels] - others[rows, others.argmax(axis=1)]
    logs = np.log2(np.maximum(probabilities, np.finfo(np.float64).tiny, out=others), out=others)
    agreeing = answers.votes == labels.astype(answers.votes.dtype)
    return {
        "prediction": answers.classes[labels],
        "agreement": combine_values(agreeing.astype(np.float64), weights=weights, n_jobs=answers.n_jobs),
        "margin": margin,
        "entropy": 0.0 - np.einsum("ij,ij->i", probabilities, logs),
    }


def _scored(report: Diagnosis, answers: MemberAnswers, combined: Combined, metric: Metric) -> Diagnosis:
    weights, rules = report.members["weight"], answers.usable_rules
    singles = np.array([metric.score(answer.output, answer.votes) for answer in answers.answers])
    scores, accuracies = [], []
    for rule in rules:
        tried = combined if rule == report.rule else answers.combined(rule, weights)
        scores.append(metric.score(*tried))
        if answers.classes is not None:
            accuracies.append(replace(metric, scoring="accuracy").score(*tried))
    score = scores[rules.index(report.rule)]
    without = np.full(1, np.nan)
    if len(weights) > 1:
        without = np.array(
            [
                metric.score(*rest)
                for rest in answers.without_each(report.rule, weights, labels=metric.reads_labels)
            ]
        )
    members, by_rule = (
        {**report.members, "score": singles},
        {"rule": np.array(rules), "score": np.array(scores)},
    )
    observed = independent = None
    if answers.classes is None:
        pairs = {"residual_correlation": diversity.residual_correlation(answers.outputs, metric.truth)}
    else:
        wrong = answers.votes != metric.truth
        errors = np.array([np.count_nonzero(row) for row in wrong]) / wrong.shape[1]
        pairs = diversity.shared_errors(wrong)
        members["accuracy"], by_rule["accuracy"] = 1 - errors, np.array(accuracies)
        observed, independent = 1 - accuracies[rules.index("majority")], independent_error(errors, weights)
    best = int(np.nan_to_num(singles, nan=-np.inf).argmax())
    return replace(
        report,
        members=members | {"score_without": without, "contribution": score - without},
        pairs=report.pairs | pairs,
        rules=by_rule,
        scoring=metric.name,
        score=score,
        best_member=answers.names[best],
        best_member_score=float(singles[best]),
        oracle_score=metric.score(*_oracle(answers, metric.truth)),
        observed_error=observed,
        independent_error=independent,
    )


def _oracle(answers: MemberAnswers, truth: np.ndarray) -> Combined:
    """Each row from the member that is nearest the truth there. Its label is right if any member's is."""
    if answers.classes is None:
        best = answers.outputs[0]
        for output in answers.outputs[1:]:
            best = np.where(abs(output - truth) < abs(best - truth), output, best)
        return best, None
    cells = np.arange(len(truth)) * len(answers.classes) + truth
    nearest = np.column_stack([output.take(cells) for output in answers.outputs]).argmax(axis=1)
    best, labels = np.empty_like(answers.outputs[0]), np.empty_like(truth)
    for member, output in enumerate(answers.outputs):
        rows = np.flatnonzero(nearest == member)
        best[rows], labels[rows] = output.take(rows, axis=0), answers.votes[member, rows]
    return best, np.where((answers.votes == truth).any(axis=0), truth, labels)
