"""The examples in the README, the manual and the docstrings run."""

import doctest
import pkgutil
import re
import sys
from importlib import import_module
from types import ModuleType

import pytest
import sklearn
from manual_pages import ROOT, python_blocks

import fastvote

PAGES = [ROOT / "README.md", *filter(python_blocks, sorted(ROOT.glob("docs/*.md")))]
# By name as well as by module, since a public name's `__module__` hides it from the search of its own module.
OWNERS = [import_module(module.name) for module in pkgutil.walk_packages(fastvote.__path__, "fastvote.")]
OWNERS += [getattr(fastvote, name) for name in fastvote.__all__ if name != "__version__"]
DOCSTRINGS = [
    docstring
    for owner in OWNERS
    for docstring in doctest.DocTestFinder().find(
        owner, module=None if isinstance(owner, ModuleType) else False, globs={}
    )
    if docstring.examples
]


def test_the_estimators_examples_are_among_those_that_run():
    assert {"VotingClassifier", "VotingRegressor", "VotingClassifierCV", "diagnose"} <= {
        each.name for each in DOCSTRINGS
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    blocks = python_blocks(page)
    assert blocks
    monkeypatch.chdir(tmp_path)
    # As in a script, so that a class which a page defines can be pickled.
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    with sklearn.config_context():
        for block in blocks:
            exec(compile(block, page, "exec"), vars(script))


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_a_docstring_prints_what_it_shows(docstring):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(docstring).failed == 0


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r":: fastvote\.(\w+)", (ROOT / "docs/api.md").read_text())
    assert set(listed) == {*fastvote.__all__, "plotting", "ensemble"} - {"__version__"}
