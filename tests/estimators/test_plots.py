"""The plots draw the numbers that they are given, with any names and any number of members."""

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from fastvote import VotingClassifier, VotingClassifierCV, diagnose, plotting, select_weights

X, y = load_iris(return_X_y=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def members(count):
    # Between dollar signs, matplotlib would read this as a formula, and fail.
    return [
        (f"_$\\no{n}$", DecisionTreeClassifier(max_depth=2, max_features=1, random_state=n))
        for n in range(count)
    ]


@pytest.fixture(scope="module", params=[3, 30])
def report(request):
    return diagnose(VotingClassifier(members(request.param)).fit(X[::2], y[::2]), X[1::2], y[1::2])


def test_ensemble_error_beside_the_diagonal():
    given = pyplot.subplots()[1]
    assert plotting.plot_ensemble_error(3, ax=given) is given
    curve, diagonal = given.lines
    base = curve.get_xdata()
    np.testing.assert_allclose(curve.get_ydata(), 3 * base**2 - 2 * base**3)
    np.testing.assert_array_equal(diagonal.get_ydata(), base)
    assert (base[0], base[-1], diagonal.get_linestyle()) == (0, 1, "--")
    assert len(given.get_legend().get_texts()) == 2 and given.get_xgridlines()[0].get_visible()


def test_each_score_stands_beside_its_name(report):
    ax = plotting.plot_scores(report)
    ax.figure.canvas.draw()
    names = {tick: label.get_text() for tick, label in zip(ax.get_yticks(), ax.get_yticklabels())}
    drawn = {names[place]: score for points in ax.collections for score, place in points.get_offsets()}
    assert [drawn[name] for name in report.members["name"]] == report.members["score"].tolist()
    assert (drawn["average (in use)"], drawn["oracle"]) == (report.score, report.oracle_score)


@pytest.mark.parametrize("measure", [None, "disagreement"])
def test_the_diversity_matrix(report, measure):
    ax = plotting.plot_diversity(report, measure)
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(
        ax.images[0].get_array(), report.pairs[measure or "probability_correlation"]
    )


def test_the_selection_path_of_an_estimator_or_of_arrays():
    model = VotingClassifierCV(members(4), cv=2, n_rounds=8).fit(X, y)
    path = select_weights([[0, 1, 2], [2, 3, 4]], [1, 2, 3], n_rounds=3, return_path=True)[1]
    for selection, scores, kept in [
        (model, model.selection_path_.scores, model.selection_path_.n_kept),
        (path, [-1, 0, -1 / 9], 2),
    ]:
        ax = plotting.plot_selection_path(selection)
        ax.figure.canvas.draw()
        np.testing.assert_allclose(ax.lines[0].get_ydata(), scores)
        assert ax.lines[1].get_xdata()[0] == kept


def test_what_cannot_be_drawn_is_explained():
    without_y = diagnose(VotingClassifier().fit(X, y), X)
    with pytest.raises(ValueError, match="with y"):
        plotting.plot_scores(without_y)
    with pytest.raises(ValueError, match="Valid: 'disagreement'"):
        plotting.plot_diversity(without_y, "q_statistic")
    with pytest.raises(ValueError, match="fitted CV estimator"):
        plotting.plot_selection_path(VotingClassifierCV())
    with pytest.raises(ValueError, match="fitted CV estimator"):
        plotting.plot_scores(VotingClassifierCV())
    with pytest.raises(ValueError, match="no probabilities"):
        plotting.plot_calibration(without_y)
    assert not pyplot.get_fignums()


def test_the_scores_of_a_cv_estimator_with_their_intervals():
    model = VotingClassifierCV([*members(2), "LinearDiscriminantAnalysis"], cv=2).fit(X, y)
    ax, results = plotting.plot_scores(model), model.cv_results_
    drawn = np.concatenate([points.get_offsets()[:, 0] for points in ax.collections])
    assert sorted(drawn) == sorted(results["pooled_score"])
    assert sum(label.get_text().endswith("(chosen)") for label in ax.get_yticklabels()) == 1
    ends = model.best_score_ + np.array([results["difference_low"][2], results["difference_high"][2]])
    assert any(np.allclose(line.get_xdata(), ends) for line in ax.lines)


def test_a_hopeless_score_and_the_oracle_do_not_squash_the_axis():
    rng = np.random.default_rng(0)
    truth = rng.random(3000) < 0.5
    chances = 1 / (1 + np.exp(0.2 - 0.4 * truth + rng.normal(0, 0.5, (5, 3000))))
    report = diagnose([*chances, rng.integers(2, size=3000) * 1.0], y=truth)
    ax = plotting.plot_scores(report)
    low, high = ax.get_xlim()
    assert report.members["score"].min() < low < report.score < high < report.oracle_score and high - low < 1
    assert {text.get_text()[-1] == "→" for text in ax.texts} == {True, False}


def test_calibration_shows_how_often_probabilities_come_true():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 5, 40_000)
    truth = rng.random(40_000) < chances
    ax = plotting.plot_calibration(diagnose([chances, chances**0.3], y=truth))
    _, member, ensemble = ax.lines
    np.testing.assert_allclose(member.get_ydata(), member.get_xdata(), atol=0.03)
    assert (ensemble.get_ydata() < ensemble.get_xdata()).all() and len(member.get_xdata()) == 12


def test_legends_stay_inside_any_figure(report):
    model = VotingClassifierCV(members(len(report.members["name"])), cv=2).fit(X, y)
    for plot, shown in [
        (plotting.plot_scores, report),
        (plotting.plot_calibration, report),
        (plotting.plot_selection_path, model),
    ]:
        for given in (None, pyplot.subplots()[1]):
            ax = plot(shown, ax=given)
            ax.figure.canvas.draw()
            box = ax.get_legend().get_window_extent()
            assert ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max)
    (band,) = ax.patches
    assert band.get_window_extent().height > 0 and model.selection_path_.noise > 0
