"""Draws docs/speedup.png from the results that `pytest benches` saved."""

import json
import sys
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from tables import SAVED, speedup


def draw(results):
    speedups = sorted(
        speedup(race, "scikit-learn") for race in results.values() if race.get("group") == "census"
    )
    figure = Figure((7.5, 3.2), layout="constrained")
    ax = figure.subplots()
    ax.bar(range(len(speedups)), [each - 1 for each in speedups], bottom=1, color="#0b6fa4")
    ax.axhline(median(speedups), color="0.3", linestyle=":", linewidth=1)
    ax.annotate(f"median {median(speedups):.0f}x", (0, median(speedups)), (0, 4), textcoords="offset points")
    ax.set_yscale("log")
    ticks = [tick for tick in (1, 3, 10, 30, 100, 300) if tick < 2 * speedups[-1]]
    ax.set_yticks(ticks, [f"{tick}x" for tick in ticks])
    ax.set(xticks=[], xlabel=f"{len(speedups)} ensembles from public code, from least gain to most")
    ax.set_ylabel("Speed over scikit-learn")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    path = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "speedup.png"
    draw(json.loads(SAVED.read_text())).savefig(path, dpi=130)
