"""The default selection's held-out losses, beside other ways to choose. Run with `-s` to see the tables."""

from statistics import geometric_mean

import numpy as np
import pytest
import real_sets
from harness import SCALE
from sklearn import metrics

from fastvote import VotingClassifier, VotingClassifierCV, VotingRegressor, VotingRegressorCV, select_weights

pytestmark = pytest.mark.filterwarnings("ignore")
RIVALS = ["Greedy", "Equal vote", "Best member"]
# The data sets, the splits of each, and what differs from the usual five members on unweighted rows.
STUDIES = {
    "20 sets": (real_sets.CLASSIFICATION, 6, {}),
    "26 other sets": (real_sets.OTHER_CLASSIFICATION, 6, {}),
    "regression": (real_sets.REGRESSION, 6, {"regression": True}),
    "sample weights": (real_sets.CLASSIFICATION, 2, {"weighted": True}),
    "15 members": (real_sets.CLASSIFICATION, 2, {"many": True}),
}


def held_out_losses(X, y, seed, *, regression=False, weighted=False, many=False):
    """The default's, and then those of `RIVALS`, which choose from the same out-of-fold outputs."""
    X, X_test, y, y_test = real_sets.split(X, y, seed, regression=regression)
    members, weights, test_weights = real_sets.members(regression=regression, many=many), None, None
    if weighted:
        # Whole numbers, since nearest neighbours take no others.
        weights, test_weights = (
            np.random.default_rng(seed).integers(1, 5, len(each)) for each in (y, y_test)
        )
    plain, searching, method, metric = (
        (VotingRegressor, VotingRegressorCV, "predict", metrics.mean_squared_error)
        if regression
        else (VotingClassifier, VotingClassifierCV, "predict_proba", metrics.log_loss)
    )
    chosen = searching(members, random_state=seed, n_jobs=1).fit(X, y, weights)
    fitted = plain(members, random_state=seed, n_jobs=1).fit(X, y, weights).estimators_
    outputs, held_out = (
        [getattr(each, method)(X_test) for each in fitted],
        [*chosen.oof_predictions_.values()],
    )
    answers = [
        getattr(chosen, method)(X_test),
        np.average(outputs, 0, select_weights(held_out, y, sample_weight=weights, n_jobs=1)).clip(
            *((-np.inf, np.inf) if regression else (0, 1))
        ),
        np.mean(outputs, axis=0),
        outputs[np.argmin([metric(y, each, sample_weight=weights) for each in held_out])],
    ]
    return [metric(y_test, answer, sample_weight=test_weights) for answer in answers]


@pytest.mark.parametrize("study", STUDIES)
def test_held_out_losses(limit, study):
    sets, splits, options = STUDIES[study]
    lines, ratios = [f"| {study} | Rows | Default | {' | '.join(RIVALS)} |", "|---|" + "---:|" * 5], []
    for name, entry in list(real_sets.listed(sets).items())[: None if SCALE >= 1 else 1]:
        X, y = real_sets.load(*entry)
        losses = np.mean([held_out_losses(X, y, seed, **options) for seed in range(splits)], axis=0)
        assert np.isfinite(losses).all()
        lines.append(f"| {name} | {len(X):,} | {' | '.join(f'{loss:.4g}' for loss in losses)} |")
        ratios.append(losses[0] / losses[1:])
    print("\n\n" + "\n".join(lines))
    for rival, own in zip(RIVALS, np.transpose(ratios)):
        case, is_greedy = f"selection, {study}: loss over {rival.lower()}", rival == "Greedy"
        wanted = 0.95 if is_greedy and study == "26 other sets" else 1
        limit(f"{case}, geometric mean", geometric_mean(own), most=wanted, unit="x")
        if not is_greedy:
            limit(f"{case}, worst set", max(own), most=1.05, unit="x")
