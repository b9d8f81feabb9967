import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture
def run_alone():
    """Calls a test module's function in a new interpreter, so that a crash or a hang fails only one test."""

    def run(function, *arguments, under=(), timeout=180, **environment):
        call = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
        paths = [str(Path(__file__).with_name("support")), *filter(None, [os.environ.get("PYTHONPATH")])]
        done = subprocess.run(
            [*under, sys.executable, "-X", "faulthandler", "-c", call],
            cwd=Path(sys.modules[function.__module__].__file__).parent,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-8000:]
        return done

    return run
