"""Build the site with `sphinx-build -W docs site`."""

import re
from importlib import import_module
from inspect import isclass, isroutine
from pathlib import Path
from pkgutil import iter_modules

import penprec

project = "penprec"
release = penprec.__version__
html_title = f"penprec {release}"
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

PUBLIC = (
    "penalties",
    "moments",
    "selection",
    "structured",
    "inference",
    "bayes",
    "plotting",
    "datasets",
)


# The order of the manual. Any other page follows these.
ORDER = (
    "choosing", "analyses", "data", "results", "plotting", "uncertainty", "groups", "confounders",
    "selection", "penalties", "existence", "structured", "bayes", "datasets", "from-scikit-learn",
    "from-r", "solver", "adding-a-penalty", "benchmarks", "calibration", "methods", "architecture",
)  # fmt: skip


def list_pages(app, page, source):
    """Fill the index with every page that there is."""
    found = sorted(path.stem for path in Path(app.srcdir).glob("*.md"))
    pages = [name for name in ORDER if name in found]
    pages += [name for name in found if name not in (*ORDER, "index", "api")]
    contents = "\n".join(["```{toctree}", ":maxdepth: 1", "", *pages, "api", "```"])
    source[0] = source[0].replace("<!-- pages -->", contents)


def reference_page(name: str) -> str:
    """List the classes and functions that a module exports, each with a page of its own."""
    module = import_module(name)
    exported = {each: getattr(module, each) for each in module.__all__}
    entries = [f"   {each}" for each, it in exported.items() if isclass(it) or isroutine(it)]
    heading = [name, "=" * len(name), "", f".. automodule:: {name}", ""]
    return "\n".join([*heading, ".. autosummary::", "   :toctree: objects", "", *entries, ""])


def write_reference() -> None:
    folder = Path(__file__).parent / "reference"
    folder.mkdir(exist_ok=True)
    modules = [each.name for each in iter_modules(penprec.__path__) if each.name in PUBLIC]
    for name in ["penprec", *(f"penprec.{each}" for each in modules)]:
        (folder / f"{name}.rst").write_text(reference_page(name), encoding="utf-8")


def skip_foreign(app, what, name, member, skip, options):
    """Leave out what is inherited from other packages, which document it themselves."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = str(getattr(function, "__module__", "")).startswith("penprec")
    return skip or not is_ours


def keep_bars(app, what, name, member, options, lines):
    """Read |x| outside code as an absolute value, not as a substitution."""
    for number, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[number] = re.sub(r"(`+[^`]*`+)|\|", lambda found: found[1] or r"\|", line)


def setup(app):
    write_reference()
    app.connect("source-read", list_pages)
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("autodoc-skip-member", skip_foreign)
