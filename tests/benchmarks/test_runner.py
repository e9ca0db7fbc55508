import csv
import math
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import report, runner, suites
from benchmarks.__main__ import main
from benchmarks.bridge.worker import Worker, write_inputs
from benchmarks.environments import CURRENT, Environment, R
from benchmarks.model import Case, Contender, Outcome, Row, Sources, Suite
from benchmarks.problems import case, stored
from benchmarks.summary import ratio, summarise

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the bridge needs POSIX alarms")

ADAPTERS = """
import os, signal, time
import numpy as np

def good(p):
    print("a solver's own output", end="")
    return lambda: np.ones((3, p, p))[0]

def raises(p):
    return lambda: 1 / (p != 100) * np.ones((p, p))

def lacks(p):
    raise NotImplementedError("no such feature")

def crashes(p):
    return lambda: os._exit(3) if p == 100 else np.ones((p, p))

def slow(p):
    return lambda: time.sleep(50) if p == 100 else np.ones((p, p))

def deaf(p):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    return slow(p)
"""


def toy_case(kind, p):
    return Case(f"{kind}-{p}", kind, p, lambda sources: {"p": p})


def total(contender, inputs, answer):
    return {"total": answer.sum()}


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    adapter = folder / "adapter.py"
    adapter.write_text(ADAPTERS)
    contenders = [Contender("ours", CURRENT, "numpy", adapter, "good", "ours")]
    contenders += [
        Contender(name, CURRENT, "numpy", adapter, name)
        for name in ("good", "raises", "lacks", "crashes", "slow", "deaf")
    ]
    contenders += [
        Contender("no package", CURRENT, "a-missing-package", adapter),
        Contender("no interpreter", Environment(folder / "bin/python"), "numpy", adapter),
    ]
    cases = [toy_case("a", 200), toy_case("a", 100), toy_case("b", 200)]
    cases.append(case("stocks", "b", stored("stocks"), 452, 0.1))
    suite = Suite("Toys.", cases, contenders, toy_case("a", 1), total)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "ROUND_DEADLINES", (math.inf, math.inf))
        with closing(runner.Runner(suite, Sources(), folder)) as running:
            return suite, list(running.rows())


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("good", "ok ok ok skipped"),
        ("raises", "failed ok ok skipped"),
        ("lacks", "skipped skipped skipped skipped"),
        ("crashes", "failed ok ok skipped"),
        ("slow", "stopped skipped ok skipped"),
        ("deaf", "stopped skipped ok skipped"),
        ("no package", "skipped skipped skipped skipped"),
        ("no interpreter", "skipped skipped skipped skipped"),
    ],
)
def test_every_fate_is_reported_and_the_run_goes_on(toy_run, name, statuses):
    assert [row.outcomes[name].status for row in toy_run[1]] == statuses.split()


def test_the_answer_and_its_memory_are_measured(toy_run):
    measures = toy_run[1][1].outcomes["ours"].measures
    assert measures == {"total": 200**2, "memory": pytest.approx(3, abs=0.05)}


def test_the_reports_hold_every_outcome(toy_run, tmp_path):
    report.write_markdown(tmp_path / "toy.md", *toy_run, [], report.describe_machine())
    text = (tmp_path / "toy.md").read_text(encoding="utf-8")
    for expected in ("> 0.3 s", "ZeroDivisionError", "exit code 3", "no stocks.npz", "BLAS"):
        assert expected in text
    report.write_csv(tmp_path / "toy.csv", *toy_run)
    records = list(csv.DictReader((tmp_path / "toy.csv").read_text().splitlines()))
    assert len(records) == 4 * 9
    assert float(records[0]["total"]) == 100**2
    report.write_figure(tmp_path / "toy.png", *toy_run)
    assert (tmp_path / "toy.png").read_bytes().startswith(b"\x89PNG")


def l1_row(p, **outcomes):
    others = {each.name: Outcome("skipped") for each in suites.load("l1").contenders}
    return Row(toy_case("a", p), {**others, "forming S": Outcome(seconds=1), **outcomes})


def test_ratios_use_the_fastest_peer_and_add_the_forming_of_s():
    suite = suites.load("l1")
    solve, estimator = suite.contenders[:2]
    row = l1_row(
        500,
        solve=Outcome(seconds=2),
        estimator=Outcome(seconds=3),
        glassoFast=Outcome(seconds=10),
        pyhuge=Outcome(seconds=8),
        glasso=Outcome("stopped", 16),
    )
    assert ratio(suite, row, solve) == (4, False)
    assert ratio(suite, row, estimator) == (3, False)
    row = l1_row(500, solve=Outcome(seconds=2), glasso=Outcome("stopped", 16))
    assert str(ratio(suite, row, solve)) == "> 8.00"


def test_the_summary_keeps_to_its_band_and_names_lost_cases():
    suite = replace(suites.load("l1"), bands=[(400, math.inf)])
    rows = [
        l1_row(p, solve=Outcome(seconds=1), pyhuge=Outcome(seconds=seconds))
        for p, seconds in [(100, 1), (400, 2), (500, 8)]
    ]
    rows.append(l1_row(600, solve=Outcome("failed"), pyhuge=Outcome(seconds=1)))
    line = summarise(suite, rows)[0]
    for expected in ("2 of 3", "4.00 as a geometric", "minimum 2.00 (a-400)", "answer on a-600"):
        assert expected in line


@pytest.mark.skipif(not R.interpreter.exists(), reason="the R peers are not set up")
def test_r_sees_arrays_as_python_does(tmp_path):
    adapter = tmp_path / "adapter.R"
    adapter.write_text("prepare <- function(X, k, word) function() X[, 1:k] * nchar(word)\n")
    X = np.arange(12.0).reshape(3, 4)
    with closing(Worker(Contender("R", R, "ggm", adapter))) as worker:
        worker.load(write_inputs({"X": X, "k": 2, "word": "three"}, tmp_path))
        worker.time(0, 30)
        assert_array_equal(worker.result(tmp_path), 5 * X[:, :2])


@pytest.mark.parametrize("option", ["--cases", "--peers", "--data"])
def test_a_mistyped_option_is_refused(option, capsys):
    with pytest.raises(SystemExit):
        main([option, "mistyped", "--list"])
    assert "mistyped" in capsys.readouterr().err
