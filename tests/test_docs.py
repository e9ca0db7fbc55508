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


def check_the_analyses(model, held, brain, taxa, truth, **_):
    assert set(model.edges().iloc[0][["source", "target"]]) == {"PID", "selfLR"}
    assert held.std().idxmin() == "penprec"
    assert any(edge.source[1:] == edge.target[1:] for edge in brain.edges()[:3].itertuples())
    found = taxa.adjacency_
    assert 2 * (found & truth.adjacency).sum() > 0.8 * (found.sum() + truth.adjacency.sum())


def check_the_groups(result, **_):
    assert result.edges(fdr=0.05)[["source", "target"]].to_numpy().tolist() == [[0, 1]]


def check_the_confounders(X, known, hidden, **_):
    def f1(model):
        return 2 * model.adjacency_.diagonal(1).sum() / (model.n_edges_ + 29)

    assert hidden.n_factors_ == 1
    assert min(f1(known), f1(hidden)) > 0.75 > 2 * f1(penprec.PenalisedPrecisionIC().fit(X))


CLAIMS = {
    "analyses": check_the_analyses,
    "groups": check_the_groups,
    "confounders": check_the_confounders,
}


@pytest.fixture(autouse=True)
def scratch_folder_and_no_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page):
    exec(compile(code_of(page), page, "exec"), names := {"__name__": "__main__"})
    for image in re.findall(r"images/(\w+\.png)", page.read_text(encoding="utf-8")):
        assert Path(image).exists() and (ROOT / "docs" / "images" / image).exists()
    if page.stem in CLAIMS:
        CLAIMS[page.stem](**names)


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_the_docstring_holds(docstring):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(docstring).failed
