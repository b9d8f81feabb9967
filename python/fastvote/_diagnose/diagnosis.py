"""Why an ensemble helps or does not, from one run of each member."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _fastvote_core as core
from .._arrays.choices import check_rule
from .._arrays.functions import combine_values
from .._compile.operations import UNTEMPERED, Temper
from .._estimators.base import BaseVoting
from .._members.columns import Columns
from .._members.labels import united_classes
from .._members.preprocessing import transformed
from .._members.records import Records
from .._members.rows import row_count
from .._members.targets import clean_targets
from .._select.answers import MemberAnswers, ask, stored_answers
from .._select.intervals import Pairing, Scored, as_columns
from .._select.scoring import Combined, Metric, check_scoring, unscorable
from .._select.stored import read_stored
from . import diversity
from .calibration import calibration
from .rare import ranking_columns, rare_rows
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
        A scikit-learn scorer that needs only predictions or probabilities. By default a CV
        estimator's own, and else log loss; accuracy where a member has no probabilities; squared error
        for regression.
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
        scoring = getattr(ensemble, "scoring", None) if scoring is None else scoring
        return _report(*_of_ensemble(ensemble, X, y), scoring, ensemble._temper())
    if hasattr(ensemble, "fit") or (X is not None and y is not None):
        raise TypeError(
            f"ensemble must be one of fastvote's voting estimators, as in `from fastvote import "
            f"VotingClassifier`, not {type(ensemble).__module__}.{type(ensemble).__name__}; their "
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
    report = _report(answers, rule, shares[kept], truth, scoring, UNTEMPERED)
    return (
        report
        if stored.rows is None
        else replace(report, rows={"row": np.flatnonzero(stored.rows)} | report.rows)
    )


def _of_ensemble(ensemble: BaseVoting, X: Any, y: Any) -> tuple[MemberAnswers, str, np.ndarray, Any]:
    """The members' answers, the rule, the weights and the checked y."""
    # Before the members are listed, or it would find them held here and make them shared.
    predictor = ensemble._predictor()
    members, classes = ensemble._voters(), getattr(ensemble, "classes_", None)
    if isinstance(classes, list):
        raise ValueError(f"diagnose needs a classifier with one output, but this one has {len(classes)}")
    if row_count(X) == 0:
        raise ValueError("X has no rows to diagnose")
    X = predictor.conformed(X)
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


def _report(
    answers: MemberAnswers, rule: str, weights: np.ndarray, y: Any, scoring: Any, temper: Temper
) -> Diagnosis:
    combined = answers.combined(rule, weights, temper)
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
        if any(answer.has_probabilities for answer in answers.answers):
            pairs["probability_correlation"] = diversity.probability_correlation(answers.outputs)
    report = Diagnosis(rule, table, pairs, rows)
    return report if y is None else _scored(report, answers, combined, answers.metric(scoring, y), temper)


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


def _scored(
    report: Diagnosis, answers: MemberAnswers, combined: Combined, metric: Metric, temper: Temper
) -> Diagnosis:
    weights, rules, pairing = report.members["weight"], answers.usable_rules, Pairing(metric)
    singles = [pairing.scored((answer.output, answer.votes)) for answer in answers.answers]
    scores = np.array([each.score for each in singles])
    if np.isnan(scores).all():
        try:
            metric.score(answers.outputs[0], answers.answers[0].votes)
        except ValueError as error:
            raise unscorable(answers.names, error) from error
    best = int(np.nan_to_num(scores, nan=-np.inf).argmax())
    own, by_rule, accuracies = pairing.scored(combined), [], []
    rare = rare_rows(answers, metric.truth)
    rankings: list[tuple[float, float]] = []
    for rule in rules:
        tried = combined if rule == report.rule else answers.combined(rule, weights, temper)
        scored = own if rule == report.rule else pairing.scored(tried)
        by_rule.append((scored.score, pairing.difference(scored, singles[best])))
        if answers.classes is not None:
            accuracies.append(replace(metric, scoring="accuracy").score(*tried))
        if rare is not None:
            rankings.append(rare.ranking(tried[0]))
    rests = answers.without_each(report.rule, weights, temper, labels=metric.reads_labels)
    each_rest = map(pairing.scored, rests) if len(weights) > 1 else [Scored(np.nan, None)]
    without, contributions = zip(*((rest.score, pairing.difference(own, rest)) for rest in each_rest))
    members = {**report.members, "score": scores}
    rule_scores, differences = map(list, zip(*by_rule))
    table = {"rule": np.array(rules), "score": np.array(rule_scores)}
    more: dict[str, Any] = {}
    if answers.classes is None:
        pairs = {"residual_correlation": diversity.residual_correlation(answers.outputs, metric.truth)}
    else:
        wrong = answers.votes != metric.truth
        errors = np.array([np.count_nonzero(row) for row in wrong]) / wrong.shape[1]
        pairs = diversity.shared_errors(wrong)
        if rare is not None and "probability_correlation" in report.pairs:
            members |= ranking_columns([rare.ranking(output) for output in answers.outputs])
            table |= ranking_columns(rankings)
        members["accuracy"], table["accuracy"] = 1 - errors, np.array(accuracies)
        more = {
            "common_class": rare and (answers.classes.tolist()[rare.common], rare.share),
            "observed_error": 1 - accuracies[rules.index("majority")],
            "independent_error": independent_error(errors, weights),
            "calibration": calibration(combined[0], metric.truth),
            "best_member_calibration": calibration(answers.outputs[best], metric.truth),
        }
    members |= as_columns([pairing.difference(each, singles[best]) for each in singles])
    members |= {"score_without": np.array(without), **as_columns(list(contributions), "contribution")}
    members["verdict"] = np.array([each.verdict("helps", "hurts") for each in contributions], object)
    table |= {
        **as_columns(differences),
        "verdict": np.array([each.verdict() for each in differences], object),
    }
    gain = differences[rules.index(report.rule)]
    return replace(
        report,
        members=members,
        pairs=report.pairs | pairs,
        rules=table,
        scoring=metric.name,
        score=own.score,
        best_member=answers.names[best],
        best_member_score=float(scores[best]),
        oracle_score=metric.score_or_nan(*_oracle(answers, metric.truth)),
        interval=(gain.low, gain.high),
        verdict=gain.verdict(),
        **more,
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
