"""Every snippet in the manual and every example in a docstring runs as it stands."""

import doctest
import re
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import matplotlib
import pytest
from matplotlib import pyplot

import penprec

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def code_of(page):
    """Return a page's Python blocks, each on its own line number for the sake of tracebacks."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if code_of(page)]
MODULES = [import_module(each.name) for each in walk_packages(penprec.__path__, "penprec.")]
DOCSTRINGS = [
    docstring
    for module in [penprec, *MODULES]
    for docstring in doctest.DocTestFinder().find(module)
    if docstring.examples
]


@pytest.fixture(autouse=True)
def scratch_folder_and_no_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page):
    exec(compile(code_of(page), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_the_docstring_holds(docstring):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(docstring).failed
