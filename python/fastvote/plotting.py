"""Pictures of why an ensemble helps or does not. They need matplotlib: ``pip install "fastvote[plot]"``."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arrays.choices import unknown
from ._diagnose.theory import ensemble_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._diagnose.report import Diagnosis

__all__ = ["plot_calibration", "plot_diversity", "plot_ensemble_error", "plot_scores", "plot_selection_path"]

_LONGEST_NAME = 28
# The legend of a selection path names at most this many members.
_MOST_NAMED = 14


def plot_ensemble_error(n_classifier: int = 11, *, ax: Axes | None = None) -> Axes:
    """Draw the error of a majority of independent classifiers against the error of one.

    Parameters
    ----------
    n_classifier : int
        How many classifiers vote.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    base = np.linspace(0, 1, 1001)
    ensemble = ensemble_error(n_classifier, base)
    ax = _axes(ax, 6.4, 4.8)
    ax.plot(base, ensemble, linewidth=2, label=f"Ensemble error (majority of {n_classifier})")
    ax.plot(base, base, linestyle="--", linewidth=2, label="Base error")
    ax.set(xlabel="Base error", ylabel="Base or ensemble error", xlim=(0, 1), ylim=(-0.02, 1.02))
    ax.legend(loc="upper left")
    ax.grid(alpha=0.4)
    return ax


class _Group(NamedTuple):
    """Scores that are drawn alike.

    `table` has their `difference_low` and `difference_high`, if they have those.
    """

    label: str
    marker: str
    color: str
    names: list[str]
    scores: np.ndarray
    table: dict[str, np.ndarray]


def plot_scores(diagnosis: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each member's score against each rule's, with paired 95% intervals.

    An interval that crosses the dashed line shows no clear difference from it. A score far from the others is
    written at the edge.

    Parameters
    ----------
    diagnosis : Diagnosis, VotingClassifierCV or VotingRegressorCV
        What `fastvote.diagnose` returned when given y, or a fitted estimator for its `cv_results_`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    groups, (line, reference), own, scoring = (_of_search if hasattr(diagnosis, "fit") else _of_diagnosis)(
        diagnosis
    )
    count = sum(len(group.names) for group in groups)
    ax = _axes(ax, 7, 1.7 + 0.24 * count)
    low, high = _range(groups, reference, own)
    ticks, labels, top = [], [], 0.0
    for label, marker, color, names, scores, table in groups:
        order, places = np.argsort(-scores, kind="stable"), top + np.arange(len(names))
        ax.scatter(scores[order], places, marker=marker, color=color, label=label, zorder=3)
        for index, place in zip(order, places):
            if not low <= scores[index] <= high:
                _at_the_edge(ax, scores[index], place, color, right=scores[index] > high)
            elif table:
                ends = reference + np.array([table["difference_low"][index], table["difference_high"][index]])
                ax.plot(ends.clip(low, high), [place, place], color=color, linewidth=1.5, alpha=0.6)
        ticks += places.tolist()
        labels += [names[index] for index in order]
        top += len(names) + 0.6
    ax.axvline(reference, color="0.3", linestyle="--", linewidth=1, label=line)
    ax.set_yticks(ticks, labels, parse_math=False)
    # The room above the first score is for the legend.
    ax.set(
        xlabel=f"{scoring} (higher is better)", xlim=(low, high), ylim=(ticks[-1] + 0.8, -1.9 - 0.05 * count)
    )
    ax.legend(
        loc="upper center", ncols=4, fontsize="small", framealpha=1, columnspacing=0.8, handletextpad=0.3
    )
    ax.locator_params(axis="x", nbins=6)
    ax.grid(alpha=0.3)
    return ax


def _of_diagnosis(diagnosis: Diagnosis) -> tuple[list[_Group], tuple[str, float], float, Any]:
    members, rules = diagnosis.members, diagnosis.rules
    if rules is None or diagnosis.best_member_score is None or diagnosis.score is None:
        raise ValueError("there are no scores to draw; call diagnose(ensemble, X, y) with y")
    rule_names = [f"{rule} (in use)" if rule == diagnosis.rule else rule for rule in rules["rule"]]
    groups = [
        _Group("Oracle", "*", "C2", ["oracle"], np.array([diagnosis.oracle_score]), {}),
        _Group("Rules", "D", "C1", rule_names, rules["score"], _intervals(rules)),
        _Group("Members", "o", "C0", _short(members["name"]), members["score"], _intervals(members)),
    ]
    return groups, ("Best member", diagnosis.best_member_score), diagnosis.score, diagnosis.scoring


def _of_search(search: Any) -> tuple[list[_Group], tuple[str, float], float, Any]:
    if not hasattr(search, "best_index_") or not hasattr(search, "selection_path_"):
        raise ValueError("plot_scores needs a fitted CV estimator, or what diagnose(ensemble, X, y) returns")
    results, groups = search.cv_results_, []
    names = np.array(_short(results["name"]), object)
    names[search.best_index_] += " (chosen)"
    for kind, style in {
        "selected": ("Selected", "D", "C1"),
        "equal": ("Equal", "s", "C4"),
        "member": ("Members", "o", "C0"),
    }.items():
        own = results["kind"] == kind
        table = {name: column[own] for name, column in _intervals(results).items()}
        groups.append(_Group(*style, names[own].tolist(), results["pooled_score"][own], table))
    return groups, ("Chosen", search.best_score_), search.best_score_, search.selection_path_.scoring


def _intervals(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Empty for a result that was saved without them."""
    return {name: column for name, column in table.items() if name.startswith("difference_")}


def _range(groups: list[_Group], reference: float, own: float) -> tuple[float, float]:
    """Wide enough for the better half of the scores with their intervals, and for others that are near."""
    scores = np.concatenate([group.scores for group in groups if group.label != "Oracle"])
    if not len(finite := scores[np.isfinite(scores)]):
        return 0, 1
    ends = [[*finite[finite >= np.median(finite)], reference, own]]
    for group in groups:
        ends += [reference + column[group.scores >= np.median(finite)] for column in group.table.values()]
    core = np.concatenate(ends)
    low, high = (end(core[np.isfinite(core)]) for end in (np.min, np.max))
    everything, width = np.concatenate([group.scores for group in groups]), high - low or abs(high) / 10 or 1
    near = everything[(everything >= low - width) & (everything <= high + width / 2)]
    low, high = min(low, near.min()), max(high, near.max())
    return low - 0.06 * (high - low or width), high + 0.06 * (high - low or width)


def _at_the_edge(ax: Axes, score: float, place: float, color: str, *, right: bool) -> None:
    text = "no score" if np.isnan(score) else f"{score:.3g} →" if right else f"← {score:.3g}"
    where: dict[str, Any] = {
        "transform": ax.get_yaxis_transform(),
        "ha": "right" if right else "left",
        "va": "center",
    }
    style: dict[str, Any] = {"color": color, "fontsize": "small", "bbox": {"color": "white", "pad": 1}}
    ax.text(0.99 if right else 0.01, place, text, **where | style)


def plot_calibration(diagnosis: Diagnosis, *, ax: Axes | None = None) -> Axes:
    """Draw how often each probability came true, for the ensemble and for its best member.

    Of two classes it is the second's probability, and else that of each row's most probable class. The bars
    are 95% intervals.

    Parameters
    ----------
    diagnosis : Diagnosis
        What `fastvote.diagnose` returned for a classifier when given y.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if getattr(diagnosis, "calibration", None) is None:
        raise ValueError("there are no probabilities to draw; pass what diagnose(classifier, X, y) returns")
    ax = _axes(ax, 5.6, 5.4)
    ax.plot([0, 1], [0, 1], color="0.3", linestyle="--", linewidth=1, label="Calibrated")
    curves: list[tuple[str, Any, str]] = [
        (f"Best member, {_short([diagnosis.best_member or ''])[0]}", diagnosis.best_member_calibration, "C0"),
        ("Ensemble", diagnosis.calibration, "C1"),
    ]
    for label, curve, color in curves:
        chances, seen, rows = curve["probability"], curve["frequency"], curve["rows"]
        # Wilson's interval, which stays sound at frequencies of 0 and 1.
        pull = 1.96**2 / rows
        middle, half = (
            (seen + pull / 2) / (1 + pull),
            np.sqrt(pull * (seen * (1 - seen) + pull / 4)) / (1 + pull),
        )
        ax.vlines(chances, middle - half, middle + half, color=color, alpha=0.4)
        ax.plot(chances, seen, marker="o", markersize=4, color=color, label=label)
    drawn = np.concatenate([curve[name] for _, curve, _ in curves for name in ("probability", "frequency")])
    margin = 0.06 * np.ptp(drawn) + 0.005
    ends = drawn.min() - margin, drawn.max() + margin
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", xlim=ends, ylim=ends)
    for text in ax.legend(loc="best", fontsize="small").get_texts():
        text.set_parse_math(False)
    ax.grid(alpha=0.3)
    return ax


def plot_diversity(diagnosis: Diagnosis, measure: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one measure for every pair of members, as a matrix.

    Parameters
    ----------
    diagnosis : Diagnosis
        What `fastvote.diagnose` returned.
    measure : str, optional
        A key of ``diagnosis.pairs``. By default the correlation of probabilities, or else of errors;
        failing those, disagreement or distance.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if measure is None:
        measure = (
            "probability_correlation"
            if "probability_correlation" in diagnosis.pairs
            else list(diagnosis.pairs)[-1]
        )
    if measure not in diagnosis.pairs:
        raise unknown("measure", measure, diagnosis.pairs)
    matrix, names = diagnosis.pairs[measure], _short(diagnosis.members["name"])
    side = min(4.4 + 0.16 * len(names), 20)
    ax = _axes(ax, side + 1, side)
    signed = measure.endswith(("correlation", "statistic"))
    top = 1 if signed else matrix.max() or 1
    image = ax.imshow(matrix, cmap="RdBu_r" if signed else "Blues", vmin=-1 if signed else 0, vmax=top)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    if len(names) <= 10:
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if abs(value) > 0.6 * top else "black"
            text = f"{value:.2f}" if signed else f"{value:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")
    ax.figure.colorbar(image, ax=ax, label=measure.replace("_", " ").capitalize(), shrink=0.8)
    return ax


def plot_selection_path(selection: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score after each round of the greedy search, and the member that it added.

    Scores within the shaded band are within noise of the best.

    Parameters
    ----------
    selection : VotingClassifierCV, VotingRegressorCV or SelectionPath
        A fitted estimator, or the path from ``select_weights(..., return_path=True)``.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    path = getattr(selection, "selection_path_", selection)
    if not hasattr(path, "n_kept"):
        raise ValueError(
            "selection must be a fitted CV estimator, or the path from select_weights(..., return_path=True)"
        )
    ax = _axes(ax, 8.5, 4.8)
    rounds = np.arange(1, len(path.scores) + 1)
    ax.plot(rounds, path.scores, color="0.6", zorder=1)
    chosen = list(dict.fromkeys(path.added.tolist()))
    names, weights = _short(path.names), path.weights
    handles: list[Any] = [ax.axvline(path.n_kept, color="black", linestyle="--", linewidth=1)]
    labels = [f"Kept: {path.n_kept} of {len(rounds)} rounds"]
    if np.isfinite(path.noise):
        best = path.scores[path.n_kept - 1]
        handles.append(ax.axhspan(best - path.noise, best + path.noise, color="0.9", zorder=0))
        labels.append("Within noise of the best")
    for place, member in enumerate(sorted(chosen, key=lambda member: -weights[member])):
        own = path.added == member
        style: dict[str, Any] = {"color": f"C{place % 10}", "marker": "osD^v"[place // 10 % 5]}
        drawn = ax.plot(rounds[own], path.scores[own], linestyle="", markersize=5, **style)
        if place < _MOST_NAMED:
            handles += drawn
            labels.append(f"{names[member]}: {weights[member]:.2f}")
    # The room below the path is for the legend.
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - (top - bottom) * (0.12 + 0.045 * len(labels)), top)
    title = "Member added: its weight in this search"
    legend = ax.legend(
        handles, labels, title=title, loc="lower right", ncols=2, fontsize="small", title_fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="Round", ylabel=f"{path.scoring} (higher is better)")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    return ax


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('plots need matplotlib: pip install "fastvote[plot]"') from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _short(names: Iterable[str]) -> list[str]:
    """Long names lose their middle, since it is often the end that tells two apart."""
    return [name if len(name) <= _LONGEST_NAME else f"{name[:17]}…{name[-10:]}" for name in names]
