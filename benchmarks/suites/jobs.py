"""Whole choices of alpha, in units of one glassoFast fit."""

import math
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks import report
from benchmarks.bridge.worker import Worker, write_inputs
from benchmarks.environments import CURRENT, PYTHON, R_GLASSOFAST
from benchmarks.model import Contender, Inputs, NoResult, Sources, Suite
from benchmarks.problems import case, khan, simulated, stored
from benchmarks.runner import first_call

OURS = Contender("penprec", CURRENT, "penprec", "jobs.py", "penprec_job", "ours")
UNIT = Contender("glassoFast", R_GLASSOFAST, "glassoFast", "glassofast.R", role="reference")
RIVALS = {
    "CV L1": Contender("sklearn", CURRENT, "scikit-learn", "jobs.py", "sklearn_cv"),
    "StARS L1": Contender("pyhuge", PYTHON, "pyhuge", "jobs.py", "huge_stars"),
}
JOBS = ["CV L1", "StARS L1", "CV MCP", "CV SCAD", "CV Log"]
CORES = {"One core": 1, "All cores": os.cpu_count() or 1}
OUR_LIMIT = 120.0

CASES = [
    case("khan", "real", khan, 400),
    case("stocks", "real", stored("stocks"), 300),
    case("alon", "real", stored("alon"), 500),
    case("riboflavin", "real", stored("riboflavin"), 600),
    case("grid", "simulated", simulated("grid", 250), 400),
    case("factor", "simulated", simulated("factor", 150), 500),
    case("scale_free", "simulated", simulated("scale_free", 300), 800),
]
#: They need different kernels: for a small problem, for one that splits, and for a dense one.
FIRST_CALLS = [
    case("chain", "simulated", simulated("chain", 200), 20),
    case("hub", "simulated", simulated("hub", 300), 150),
    case("khan", "real", khan, 300),
]


def measure(worker: Worker, inputs: Inputs, scratch: Path, limit: float) -> float:
    """Return the seconds of a call: the better of two, if it is quick."""
    worker.load(write_inputs(inputs, scratch / "case"))
    seconds = worker.time(0, limit)
    return seconds if seconds > 1 else min(seconds, worker.time(0, limit))


def time_job(
    job: str, suite: Suite, sources: Sources, workers: dict[str, Worker], scratch: Path
) -> tuple[str, str, bool]:
    """Return a job's summary and its table, and whether penprec always answered."""
    rival, body, units, answered = workers.get(job), [], [], True
    for each in suite.cases:
        print(job, each.name, file=sys.stderr)
        try:
            inputs = each.inputs(sources) | {"job": job}
            seconds = [
                measure(workers["ours"], inputs | {"cores": cores}, scratch, OUR_LIMIT)
                for cores in CORES.values()
            ]
            alpha = float(workers["ours"].result(scratch)[0])
            unit = measure(workers["unit"], inputs | {"alpha": alpha}, scratch, OUR_LIMIT)
        except NoResult as reason:
            answered &= reason.status == "skipped"
            body.append([each.name, f"{reason.status} {reason.note}"])
            continue
        try:
            theirs = f"{measure(rival, inputs, scratch, suite.time_limit):.3g}" if rival else ""
        except NoResult as reason:
            theirs = f"> {suite.time_limit:g}" if reason.status == "stopped" else reason.status
        units.append([own / unit for own in seconds])
        figures = [alpha, unit, *seconds, *units[-1]]
        body.append([each.name, *(f"{figure:.3g}" for figure in figures), theirs])
    header = ["Case", "Alpha", "Unit, s", *(f"{name}, s" for name in CORES)]
    header += [*(f"{name}, units" for name in CORES), f"{rival.contender.name}, s" if rival else ""]
    means = [geometric_mean(column) for column in zip(*units, strict=True)] or [math.nan] * 2
    summary = f"{job}: {means[0]:.2g} units on one core and {means[1]:.2g} on all"
    return summary, report.table(header, body), answered


def run(suite: Suite, sources: Sources, output: Path) -> bool:
    with TemporaryDirectory() as folder, ExitStack() as stack:
        scratch = Path(folder)
        inputs = suite.warm_up.inputs(sources) | {"job": "CV MCP", "cores": 2}
        warm_up = write_inputs(inputs, scratch / "warm-up")
        contenders = {"ours": OURS, "unit": UNIT} | RIVALS
        workers = {
            name: stack.enter_context(closing(Worker(each, warm_up)))
            for name, each in contenders.items()
            if each in suite.contenders
        }
        results = {job: time_job(job, suite, sources, workers, scratch) for job in JOBS}
        summaries = [summary for summary, _, _ in results.values()]
        for each in FIRST_CALLS if suite.times_first_call else ():
            inputs = each.inputs(sources) | {"job": "CV L1", "cores": CORES["All cores"]}
            written = write_inputs(inputs, scratch / each.name)
            summaries.append(f"CV L1 on {each.name}. {first_call(OURS, written, each.p)}")
    sections = [report.bullets(summaries)]
    sections += [f"## {job}\n\n{table}" for job, (_, table, _) in results.items()]
    setting = [*report.describe_machine(), f"Seed {sources.seed}"]
    report.write_page(output / "jobs.md", suite, sections, setting)
    return all(answered for _, _, answered in results.values())


SUITE = Suite(
    "Selectors with their defaults, from the data to the final fit. The unit is one cold "
    "glassoFast lasso on the whole sample, at the alpha that was chosen, and the summary gives "
    "geometric means. Beside them are scikit-learn's `GraphicalLassoCV(enet_tol=1e-8)` and "
    "pyhuge's StARS with its default 10 alphas.",
    CASES,
    [OURS, UNIT, *RIVALS.values()],
    warm_up=case("chain", "simulated", simulated("chain", 200), 30, 0.2),
    assess=lambda contender, inputs, answer: {},  # `run` does its own judging.
    time_limit=8.0,
    times_first_call=True,
    run=run,
)
