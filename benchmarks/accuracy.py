"""Run each method once on each simulated data set, and report the means of its measures."""

import csv
import runpy
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from benchmarks import report
from benchmarks.bridge.worker import Worker, write_inputs
from benchmarks.model import Case, Contender, NoResult, Outcome, Sources, Suite

#: For each kind of case, the arguments after X of each call to our adapter.
Methods = Mapping[str, Sequence[tuple[str, ...]]]
Record = tuple[Case, str, Outcome]


def run(
    methods: Methods, peer_kinds: Sequence[str], suite: Suite, sources: Sources, output: Path
) -> bool:
    """Write the suite's report and its CSV file. Return whether penprec always answered."""
    ours, *peers = suite.contenders
    records = list(_run_ours(ours, methods, suite, sources))
    answered = all(outcome.status == "ok" for _, _, outcome in records)
    setting = [*report.describe_machine(), f"Seed {sources.seed}"]
    shared = replace(suite, cases=[case for case in suite.cases if case.kind in peer_kinds])
    for peer in peers:
        records += _run_peer(peer, shared, sources, setting)
    _write_csv(output / "statistical.csv", records)
    sections = []
    for kind in dict.fromkeys(case.kind for case in suite.cases):
        sections += [f"## {kind}", _table([each for each in records if each[0].kind == kind])]
    report.write_page(output / "statistical.md", suite, sections, setting)
    return answered


def _run_ours(
    ours: Contender, methods: Methods, suite: Suite, sources: Sources
) -> Iterator[Record]:
    prepare = runpy.run_path(str(ours.path))[ours.function]
    for case in suite.cases:
        inputs = case.inputs(sources)
        print(case.name, file=sys.stderr)
        for method in methods[case.kind]:
            name, start = ", ".join(part for part in method if part != "precision"), process_time()
            try:
                with warnings.catch_warnings(action="ignore"):
                    answer = prepare(inputs["X"], *method)()
                seconds = process_time() - start
                yield case, name, Outcome("ok", seconds, "", suite.assess(ours, inputs, answer))
            except (ValueError, NoResult) as error:
                yield case, name, Outcome("failed", note=str(error))


def _run_peer(
    peer: Contender, suite: Suite, sources: Sources, setting: list[str]
) -> Iterator[Record]:
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        warm_up = write_inputs(suite.warm_up.inputs(sources), scratch / "warm-up")
        with closing(Worker(peer, warm_up)) as worker:
            for case in suite.cases:
                inputs = case.inputs(sources)
                try:
                    worker.load(write_inputs({"X": inputs["X"]}, scratch / "case"))
                    seconds = worker.time(0, suite.time_limit)
                    measures = suite.assess(peer, inputs, worker.result(scratch))
                    yield case, peer.name, Outcome("ok", seconds, "", measures)
                except NoResult as reason:
                    yield case, peer.name, Outcome(reason.status, note=reason.note)
            if worker.version and worker.version not in setting:
                setting.append(worker.version)


def _measures(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for _, _, outcome in records for name in outcome.measures))


def _table(records: Sequence[Record]) -> str:
    measures, methods = _measures(records), defaultdict(list)
    for _, name, outcome in records:
        methods[name].append(outcome)
    body = []
    for name, outcomes in methods.items():
        done = [outcome.measures for outcome in outcomes if outcome.status == "ok"]
        means = [f"{np.mean([each[key] for each in done]):.2f}" if done else "" for key in measures]
        body.append([name, f"{len(done)} of {len(outcomes)}", *means])
    return report.table(["Method", "Answered", *measures], body)


def _write_csv(path: Path, records: Sequence[Record]) -> None:
    measures = _measures(records)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["case", "method", "status", "seconds", *measures, "note"])
        for case, name, outcome in records:
            values = [outcome.seconds, *map(outcome.measures.get, measures)]
            cells = ["" if value is None else f"{value:.5g}" for value in values]
            writer.writerow([case.name, name, outcome.status, *cells, outcome.note])
