"""The fixtures that record results, and the closing tables. A missed target is reported, never a failure."""

import pytest
import tables
from harness import run_race

RESULTS = {}


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.benchmark_quiet = True


@pytest.fixture
def race(benchmark):
    def run(group, case, ours, rivals, *, tolerance=1e-9, rounds=None):
        """Times the call `ours`, or a dict of its variants, beside a dict of `Rival`s.

        The first rival's answer is the reference; `tolerance=None` where answers are not comparable.
        """
        ours = (
            {f"{case}, {label}": call for label, call in ours.items()}
            if isinstance(ours, dict)
            else {case: ours}
        )
        timed = run_race(benchmark, ours, rivals, tolerance, rounds)
        against = {
            name: timed[name] | {"target": rival.target, "on_mean": rival.on_mean}
            for name, rival in rivals.items()
        }
        benchmark.extra_info.update(against)
        for label in ours:
            RESULTS[f"{group}: {label}"] = {"group": group, "case": label, **timed[label], "rivals": against}
        return timed

    return run


@pytest.fixture
def limit():
    def record(case, value, *, unit, most=None, least=None):
        """Records a figure that has a ceiling, such as memory, or a floor."""
        RESULTS[case] = {"case": case, "value": value, "most": most, "least": least, "unit": unit}

    return record


def pytest_terminal_summary(terminalreporter):
    if RESULTS:
        tables.save(RESULTS)
        terminalreporter.section("rival's time over fastvote's: its time (± its largest error)")
        terminalreporter.write(tables.markdown(RESULTS))
        terminalreporter.write_line(f"\nSaved in {tables.SAVED.with_suffix('.md')}")
