"""The page on existence is current, and its example runs."""

import runpy
from pathlib import Path

import matplotlib

ROOT = Path(__file__).parents[2]


def test_the_tables_match_the_penalties():
    generator = runpy.run_path(str(ROOT / "docs" / "existence_table.py"))
    page = generator["PAGE"].read_text(encoding="utf-8")
    assert page == generator["current_page"](), "Run python docs/existence_table.py"


def test_the_example_explains_the_refusal_and_saves_its_figure(tmp_path, capsys):
    matplotlib.use("agg")
    runpy.run_path(str(ROOT / "examples" / "existence.py"))["main"](tmp_path / "existence.png")
    assert "columns 0 and 1 are proportional" in capsys.readouterr().out
    assert (tmp_path / "existence.png").stat().st_size > 10_000
