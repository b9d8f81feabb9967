"""Each way to install runs the README's example in an empty environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from manual_pages import ROOT, python_blocks

pytestmark = pytest.mark.install

PYTHONS = os.environ.get("FASTVOTE_PYTHONS", "").split() or [sys.executable]
SOURCES = {
    "wheel": lambda: ["--only-binary=:all:", *ROOT.glob("dist/fastvote-*.whl")],
    "sdist": lambda: [*ROOT.glob("dist/*.tar.gz")],
    "git": lambda: [f"git+{ROOT.as_uri()}"],
}


@pytest.mark.parametrize("python", PYTHONS)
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


def test_what_the_oldest_libraries_compile_predicts_with_only_the_runtime_wheel(tmp_path):
    def run(python, code):
        start = f"import numpy, compiled_kinds as kinds; kinds.FIXTURE = {str(tmp_path / 'new.npz')!r}"
        subprocess.run([python, "-B", "-c", f"{start}; {code}"], cwd=ROOT / "tests/support", check=True)

    run(os.environ["FASTVOTE_OLDEST"], "numpy.savez(kinds.FIXTURE, **kinds.with_answers())")
    subprocess.run([PYTHONS[-1], "-m", "venv", tmp_path / "env"], check=True)
    pip = [python := tmp_path / "env/bin/python", "-m", "pip"]
    subprocess.run([*pip, "install", "--quiet", *ROOT.glob("dist/fastvote_runtime-*.whl")], check=True)
    installed = subprocess.check_output([*pip, "freeze"], text=True).splitlines()
    assert [re.match(r"[\w-]+", line)[0] for line in installed] == ["fastvote-runtime", "numpy"]
    run(python, "kinds.check_stored()")
