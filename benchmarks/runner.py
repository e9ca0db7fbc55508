"""Run a suite: every contender on every case, in alternation."""

import math
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import perf_counter

from benchmarks.bridge.worker import PATIENCE, Worker, write_inputs
from benchmarks.model import Case, Contender, Inputs, NoResult, Outcome, Row, Sources, Suite

BATCH = 0.02  # A quicker call is repeated for this many seconds, and its mean time taken.
# Each round starts only if the case has so far taken fewer than this many seconds.
ROUND_DEADLINES = (math.inf, 6.0, 1.2, 1.2, 1.2)
# One call of under a second is at the mercy of page faults, so it gets three rounds regardless.
QUICK, QUICK_ROUNDS = 1.0, 3
CLEARLY_SLOWER = 2.0  # A peer is stopped at this multiple of the fastest peer's time,
SHORTEST_LIMIT = 0.3  # but never within this many seconds.
OUR_LIMIT = 60.0


def first_call(contender: Contender, inputs: Path, p: int) -> str:
    """Time the first call in a new process, with numba's cache empty and then filled."""
    variables, parts = {"NUMBA_CACHE_DIR": f"{inputs}-numba"}, []
    for cache in ("cold", "warm"):
        with closing(Worker(contender, variables=variables)) as worker:
            try:
                start = perf_counter()
                worker.load(inputs)
                ready = perf_counter() - start
                seconds = worker.time(0, PATIENCE)
            except NoResult as reason:
                return f"First call of {contender.name}: {reason.status}. {reason.note}"
        parts.append(f"{seconds:.2f} s with a {cache} cache (after {ready:.2f} s to import)")
    return f"First call of {contender.name}, p = {p}: {', '.join(parts)}."


class Runner:
    """Holds a suite's processes, and remembers which peers were too slow on which cases."""

    def __init__(self, suite: Suite, sources: Sources, scratch: Path) -> None:
        self.suite, self.sources, self.scratch = suite, sources, scratch
        self._warm_up = write_inputs(suite.warm_up.inputs(sources), scratch / "warm-up")
        self._workers = {each.name: Worker(each, self._warm_up) for each in suite.contenders}
        self._stopped_at: dict[tuple[str, str], Case] = {}

    def rows(self) -> Iterator[Row]:
        """Run the cases from the smallest to the largest."""
        for case in sorted(self.suite.cases, key=lambda case: case.p):
            start = perf_counter()
            yield self._run(case)
            print(f"{case.name}: {perf_counter() - start:.1f} s", file=sys.stderr)

    def versions(self) -> list[str]:
        return sorted({worker.version for worker in self._workers.values() if worker.version})

    def first_call(self, contender: Contender) -> str:
        return first_call(contender, self._warm_up, self.suite.warm_up.p)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def _run(self, case: Case) -> Row:
        try:
            inputs = case.inputs(self.sources)
        except NoResult as reason:
            return Row(case, {name: _outcome(reason) for name in self._workers})
        folder = write_inputs(inputs, self.scratch / "case")
        row = Row(case, {name: self._load(name, case, folder) for name in self._workers})
        start = perf_counter()
        for deadline in ROUND_DEADLINES:
            names = _running(row)
            if perf_counter() - start > deadline:
                names = [name for name in names if (row.outcomes[name].seconds or 0) < QUICK]
                if row.rounds >= QUICK_ROUNDS or not names:
                    break
            for name in names:
                self._time(name, row, inputs)
            row.rounds += 1
        for name in _running(row):
            self._measure_memory(name, row)
        return row

    def _load(self, name: str, case: Case, folder: Path) -> Outcome:
        smaller = self._stopped_at.get((name, case.kind))
        if smaller is not None and smaller.p < case.p and name not in self.suite.never_skipped:
            return Outcome("skipped", note=f"stopped on {smaller.name}")
        try:
            self._workers[name].load(folder)
        except NoResult as reason:
            return Outcome(
                "failed" if reason.status == "stopped" else reason.status, None, reason.note
            )
        return Outcome()

    def _time(self, name: str, row: Row, inputs: Inputs) -> None:
        worker, outcome = self._workers[name], row.outcomes[name]
        limit = self._limit(worker.contender, row)
        try:
            seconds = worker.time(BATCH, limit)
            if outcome.seconds is None:
                answer = worker.result(self.scratch)
                outcome.measures = self.suite.assess(worker.contender, inputs, answer)
            outcome.seconds = min(seconds, outcome.seconds or seconds)
        except NoResult as reason:
            row.outcomes[name] = _outcome(reason, limit)
            if reason.status == "stopped" and worker.contender.role == "peer":
                self._stopped_at.setdefault((name, row.case.kind), row.case)

    def _limit(self, contender: Contender, row: Row) -> float:
        """A contender that has finished a case once is not hurried on it again."""
        if contender.role != "peer" or row.outcomes[contender.name].seconds is not None:
            return max(OUR_LIMIT, 2 * self.suite.time_limit)
        limits = [
            max(SHORTEST_LIMIT, CLEARLY_SLOWER * row.outcomes[name].seconds)
            for name in _running(row)
            if self._workers[name].contender.role == "peer" and row.outcomes[name].seconds
        ]
        return min([self.suite.time_limit, *limits])

    def _measure_memory(self, name: str, row: Row) -> None:
        worker = self._workers[name]
        if worker.contender.role == "ours":
            try:
                row.outcomes[name].measures["memory"] = worker.peak_bytes() / (8 * row.case.p**2)
            except NoResult as reason:
                row.outcomes[name] = _outcome(reason, PATIENCE)


def _running(row: Row) -> list[str]:
    return [name for name, outcome in row.outcomes.items() if outcome.status == "ok"]


def _outcome(reason: NoResult, limit: float | None = None) -> Outcome:
    return Outcome(reason.status, limit if reason.status == "stopped" else None, reason.note)
