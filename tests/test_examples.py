"""Every example runs, and shows what it says it shows."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parents[1] / "examples"

CLAIMS = {
    "gene_network": lambda run: run["model"].solution_.converged,
    "pipeline": lambda run: run["search"].best_score_ > 0.9,
}


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda script: script.stem)
def test_the_example_runs(script, tmp_path, monkeypatch, capsys):
    plots = '"--plot"' in script.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *["--plot", "figure.png"] * plots])
    matplotlib.use("agg")
    run = runpy.run_path(str(script), run_name="__main__")
    pyplot.close("all")
    assert capsys.readouterr().out
    assert (tmp_path / "figure.png").exists() == plots
    if script.stem in CLAIMS:
        assert CLAIMS[script.stem](run)


def test_the_gene_network_needs_no_extras():
    code = (
        "import runpy, sys;"
        "sys.modules.update(dict.fromkeys(['pandas', 'matplotlib', 'networkx', 'dask']));"
        "runpy.run_path(sys.argv.pop(), run_name='__main__')"
    )
    command = [sys.executable, "-X", "utf8", "-c", code, FOLDER / "gene_network.py"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stderr
    story = r'does not exist.*singular.*Remedies.*diagonal="auto".*Converged +yes.*g\d+ -- g\d+'
    assert re.search(story, result.stdout, re.DOTALL)
