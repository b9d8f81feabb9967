"""Draws docs/speedup.png from the results that `pytest benches` saved."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from tables import SAVED


def draw(results):
    races = [race for race in results.values() if race.get("group", "").startswith("workload ")]
    figure = Figure((7.5, 1.2 + 0.62 * len(races)), layout="constrained")
    ax, legend = figure.subplots(), {}
    for row, race in enumerate(races):
        times = {name: rival["seconds"] for name, rival in race["rivals"].items()}
        baseline = times.pop("scikit-learn")
        bars = [("fastvote", "#0b6fa4", race["seconds"], "")]
        if times:
            peer = min(times, key=times.get)
            bars.append(("fastest peer", "#b8bcc2", times[peer], f"  {peer}"))
        for slot, (label, color, seconds, note) in enumerate(bars):
            legend[label] = ax.barh(
                row + 0.38 * (slot - (len(bars) - 1) / 2), baseline / seconds, 0.36, color=color
            )
            ax.bar_label(legend[label], [f"{baseline / seconds:.1f}x{note}"], padding=3, fontsize=9)
    legend["scikit-learn"] = ax.axvline(1, color="0.3", linestyle=":", linewidth=1, zorder=0)
    ax.set_yticks(range(len(races)), [race["case"] for race in races])
    ax.set_xlabel("Prediction speed, as a multiple of scikit-learn's (higher is better)")
    ax.invert_yaxis()
    ax.margins(x=0.15)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    path = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "speedup.png"
    draw(json.loads(SAVED.read_text())).savefig(path, dpi=130)
