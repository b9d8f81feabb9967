"""Pictures of why an ensemble helps or does not. They need matplotlib: ``pip install "fastvote[plot]"``."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays.choices import unknown
from ._diagnose.theory import ensemble_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._diagnose.report import Diagnosis

__all__ = ["plot_diversity", "plot_ensemble_error", "plot_scores", "plot_selection_path"]

_LONGEST_NAME = 28


def plot_ensemble_error(n_classifier: int = 11, *, ax: "Axes | None" = None) -> "Axes":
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


def plot_scores(diagnosis: "Diagnosis", *, ax: "Axes | None" = None) -> "Axes":
    """Draw each member's score against each rule's, and the oracle's.

    Parameters
    ----------
    diagnosis : Diagnosis
        What `fastvote.diagnose` returned when given y.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    members, rules = diagnosis.members, diagnosis.rules
    if rules is None or diagnosis.best_member_score is None:
        raise ValueError("there are no scores to draw; call diagnose(ensemble, X, y) with y")
    rule_names = [f"{rule} (in use)" if rule == diagnosis.rule else rule for rule in rules["rule"]]
    groups = [
        ("Oracle", "*", "C2", ["oracle"], np.array([diagnosis.oracle_score])),
        ("Rules", "D", "C1", rule_names, rules["score"]),
        ("Members", "o", "C0", _short(members["name"]), members["score"]),
    ]
    ax = _axes(ax, 7, 1.9 + 0.22 * (len(rule_names) + len(members["name"])))
    ticks, labels, top = [], [], 0.0
    for label, marker, color, names, scores in groups:
        order, places = np.argsort(-scores, kind="stable"), top + np.arange(len(names))
        ax.scatter(scores[order], places, marker=marker, color=color, label=label, zorder=3)
        ticks += places.tolist()
        labels += [names[index] for index in order]
        top += len(names) + 0.6
    ax.axvline(diagnosis.best_member_score, color="C0", linestyle="--", linewidth=1, label="Best member")
    ax.set_yticks(ticks, labels, parse_math=False)
    ax.set(xlabel=f"{diagnosis.scoring} (higher is better)", ylim=(ticks[-1] + 0.8, -0.8))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, columnspacing=1)
    ax.grid(alpha=0.3)
    return ax


def plot_diversity(diagnosis: "Diagnosis", measure: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw one measure for every pair of members, as a matrix.

    Parameters
    ----------
    diagnosis : Diagnosis
        What `fastvote.diagnose` returned.
    measure : str, optional
        A key of ``diagnosis.pairs``. By default the correlation of errors; without y, disagreement
        or distance.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    measure = list(diagnosis.pairs)[-1] if measure is None else measure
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


def plot_selection_path(selection: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the score after each round of the greedy search, and the member that it added.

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
    handles = [ax.axvline(path.n_kept, color="black", linestyle="--", linewidth=1)]
    labels = [f"Kept: {path.n_kept} of {len(rounds)} rounds"]
    for place, member in enumerate(chosen):
        own = path.added == member
        style: dict[str, Any] = {"color": f"C{place % 10}", "marker": "osD^v"[place // 10 % 5]}
        handles += ax.plot(rounds[own], path.scores[own], linestyle="", markersize=5, **style)
        labels.append(f"{names[member]}: {weights[member]:.2f}")
    legend = ax.legend(
        handles,
        labels,
        title="Member added: weight",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + len(labels) // 20,
        fontsize="small",
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="Round", ylabel=f"{path.scoring} (higher is better)")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    return ax


def _axes(ax: "Axes | None", width: float, height: float) -> "Axes":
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
