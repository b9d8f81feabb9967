"""Each way to install runs the README's example in an empty environment outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from manual_pages import ROOT, python_blocks

pytestmark = pytest.mark.install

SOURCES = {
    "wheel": lambda: ["--only-binary=:all:", *ROOT.glob("dist/*.whl")],
    "sdist": lambda: [*ROOT.glob("dist/*.tar.gz")],
    "git": lambda: [f"git+{ROOT.as_uri()}"],
}


@pytest.mark.parametrize("python", os.environ.get("FASTVOTE_PYTHONS", "").split() or [sys.executable])
@pytest.mark.parametrize("source", SOURCES)
def test_the_readme_example_runs(source, python, tmp_path):
    scripts = tmp_path / "env/bin"
    without_rust = os.environ | {"PATH": str(scripts), "PYTHONPATH": ""}
    subprocess.run([python, "-m", "venv", scripts.parent], check=True)
    subprocess.run(
        [scripts / "python", "-m", "pip", "install", "--quiet", *SOURCES[source]()],
        cwd=tmp_path,
        env=without_rust if source == "wheel" else None,
        check=True,
    )
    example = python_blocks(ROOT / "README.md")[0]
    assert "fastvote" in example
    subprocess.run([scripts / "python", "-c", example], cwd=tmp_path, env=without_rust, check=True)
    shutil.rmtree(scripts.parent)
