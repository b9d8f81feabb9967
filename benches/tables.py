"""Saved results, and their Markdown tables."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from harness import SCALE

SAVED = Path(__file__).parents[1] / "build" / ("benchmarks.json" if SCALE == 1 else "benchmarks-smoke.json")


def save(results):
    """Adds to earlier runs' results, so that running a selection does not lose the rest."""
    results = (json.loads(SAVED.read_text()) if SAVED.exists() else {}) | results
    SAVED.parent.mkdir(exist_ok=True)
    SAVED.write_text(json.dumps(results, indent=1))
    SAVED.with_suffix(".md").write_text(markdown(results), encoding="utf-8")


def speedup(race, rival, call="seconds"):
    """`call` is "first" for the first calls of both."""
    return race["rivals"][rival][call] / race[call]


def markdown(results):
    groups, figures = defaultdict(list), []
    for result in results.values():
        (groups[result["group"]] if "rivals" in result else figures).append(result)
    parts = [f"### {group}\n\n{_cases(races)}" for group, races in groups.items()]
    if groups:
        header = ["Group", "Against", "Cases", "Geometric mean", "Worst", "Target", "Result"]
        rows = [row for group, races in groups.items() for row in _targets(group, races)]
        parts.append(f"### Speed-ups and targets\n\n{_table(header, rows)}")
    if figures:
        rows = list(map(_figure, figures))
        parts.append(f"### Limits\n\n{_table(['Figure', 'Measured', 'Target', 'Result'], rows)}")
    return "\n\n".join(parts) + "\n"


def _figure(figure):
    value, most, unit = figure["value"], figure["most"], figure["unit"]
    target = f"at least {figure['least']:.3g}" if most is None else f"at most {most:.3g}"
    met = value >= figure["least"] if most is None else value <= most
    return [figure["case"], f"{value:.3g} {unit}", f"{target} {unit}", _met(met)]


def _cases(races):
    names = list(dict.fromkeys(name for race in races for name in race["rivals"]))
    rows = [
        [race["case"], _cell(race), _first_cell(race), *(_rival_cell(race, name) for name in names)]
        for race in races
    ]
    return _table(["Case", "fastvote", "First call", *names], rows)


def _first_cell(race):
    return f"{_ratio(speedup(race, next(iter(race['rivals'])), 'first'))}: {_duration(race['first'])}"


def _rival_cell(race, name):
    return f"{_ratio(speedup(race, name))}: {_cell(race['rivals'][name])}" if name in race["rivals"] else ""


def _cell(contestant):
    error = contestant["error"]
    return _duration(contestant["seconds"]) + (f" (±{error:.0e})" if error else "")


def _duration(seconds):
    unit, size = ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 0.9995e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def _targets(group, races):
    ratios = defaultdict(list)
    for race in races:
        for name, rival in race["rivals"].items():
            ratios[name, rival["target"], rival["on_mean"]].append(speedup(race, name))
    for (name, target, on_mean), values in ratios.items():
        mean, worst = geometric_mean(values), min(values)
        verdict = ["", ""]
        if target:
            wanted = _ratio(target) if target >= 1 else f"within {1 / target:.3g}x"
            verdict = [wanted + " (mean)" * on_mean, _met((mean if on_mean else worst) >= target)]
        yield [group, name, str(len(values)), _ratio(mean), _ratio(worst), *verdict]


def _ratio(value):
    return f"{value:.3g}x" if value < 100 else f"{value:.0f}x"


def _met(met):
    return "met" if met else "**missed**"


def _table(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
