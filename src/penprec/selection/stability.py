"""Choose alpha by the stability of the graph over subsamples (Liu, Roeder and Wasserman, 2010)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from penprec.fit import Solution
from penprec.fit.path import Walker
from penprec.moments import Moments
from penprec.penalties.base import Penalty
from penprec.selection.ladder import Candidates, Ladder, require_zeros
from penprec.selection.record import Choice, Selection
from penprec.selection.samples import MakeTask, Rows, as_on_whole, walker_on
from penprec.selection.walk import (
    Measure,
    Trace,
    report_failures,
    report_unconverged,
    require_estimate,
    tabulate,
    walk_samples,
)
from penprec.typing import Floats, Indices
from penprec.validation import check_number


@dataclass(frozen=True, eq=False)
class Subsample:
    """Rows drawn without replacement, as a `Sample` that records each fit's edges."""

    rows: Rows
    drawn: Indices
    number: int
    make_task: MakeTask
    penalty: Penalty

    @property
    def name(self) -> str:
        return f"subsample {self.number} ({len(self.drawn)} rows)"

    def prepare(self) -> tuple[Walker, Measure]:
        moments = self.rows.moments(self.drawn, None, self.name)
        return walker_on(moments, self.make_task, self.penalty), _edge_codes


def _edge_codes(solution: Solution) -> Indices:
    """Number each edge by its place in the flattened upper triangle."""
    ends = solution.entries.edges.astype(np.int64)
    return np.minimum(*ends) * solution.entries.size + np.maximum(*ends)


def draw_subsamples(
    rows: Rows, count: int, size: float | None, generator: np.random.Generator
) -> list[Indices]:
    """Draw rows without replacement, where a row of weight w stands for w rows."""
    check_number("n_subsamples", count, 2, integer=True)
    # Sorted, so that the draws do not depend on the order of the rows.
    order = np.lexsort(rows.table.values.T)
    ends = np.cumsum(np.ones(len(order)) if rows.weights is None else rows.weights[order])
    total = round(ends[-1])
    drawn = _subsample_size(size, total)
    places = (np.sort(generator.choice(total, drawn, replace=False)) for _ in range(count))
    return [order[np.searchsorted(ends, (each + 0.5) * ends[-1] / total)] for each in places]


def _subsample_size(size: float | None, total: int) -> int:
    if size is None:
        size = int(min(10 * math.sqrt(total), 0.8 * total))
    else:
        check_number("subsample_size", size, closed="()")
    drawn = int(size * total if 0 < size < 1 else size)
    if not 2 <= drawn < total:
        raise ValueError(
            f"A subsample needs at least 2 rows and fewer than all {total}, but it would have "
            f"{drawn}. Change subsample_size, or give more rows; weights count as frequencies."
        )
    return drawn


def _frequencies(traces: Sequence[Trace], rung: int) -> tuple[Indices, Floats]:
    codes = np.concatenate([trace.values[rung] for trace in traces])
    codes, counts = np.unique(codes, return_counts=True)
    return codes, counts / len(traces)


def _instability(traces: Sequence[Trace], n_pairs: int) -> Floats:
    """Return, at each rung, the chance that two subsamples disagree about a pair."""
    shares = (_frequencies(traces, rung)[1] for rung in range(len(traces[0])))
    return np.array([2 * share @ (1 - share) / max(n_pairs, 1) for share in shares])


@dataclass(frozen=True)
class PastThreshold:
    """Stops once the instability has exceeded the threshold, after which nothing can be chosen."""

    ladder: Ladder
    threshold: float

    def alone(self, trace: Trace) -> bool:
        ladder = self.ladder
        if len(trace) >= ladder.planned or not ladder.stops_early:
            return len(trace) >= ladder.planned
        # The threshold is usually crossed before the graph is this dense.
        return trace.n_edges[-1] >= 1.5 * self.threshold * ladder.n_pairs

    def together(self, traces: Sequence[Trace]) -> bool:
        ladder = self.ladder
        if len(traces[0]) < ladder.planned and not ladder.stops_early:
            return False
        is_complete = all(trace.n_edges[-1] == ladder.n_pairs for trace in traces)
        return is_complete or _instability(traces, ladder.n_pairs).max() > self.threshold


def select_stable(
    moments: Moments,
    subsamples: Sequence[Subsample],
    candidates: Candidates,
    threshold: float,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[Choice, sparse.csr_array]:
    """Choose the last alpha before the instability first exceeds the threshold.

    Also return the share of the subsamples that have each edge at that alpha.
    """
    check_number("threshold", threshold, 0, 0.5, closed="()")
    penalty = subsamples[0].penalty
    walker = walker_on(moments, subsamples[0].make_task, penalty)
    require_zeros(walker.penalty, "StARS")
    ladder = Ladder(walker.task, walker.penalty, candidates)
    require_estimate(walker, ladder)
    subsamples = [replace(each, penalty=as_on_whole(penalty, moments)) for each in subsamples]
    traces = walk_samples(subsamples, ladder, PastThreshold(ladder, threshold), n_jobs, progress)
    report_failures(traces, ladder.alpha)
    report_unconverged(traces, ladder)
    alphas, scores = ladder.alphas(len(traces[0])), _instability(traces, ladder.n_pairs)
    index = max(int(np.sum(np.maximum.accumulate(scores) <= threshold)) - 1, 0)
    ladder.warn_if_last(index)
    results = {**tabulate(traces, alphas), "instability": scores}
    selection = Selection(
        alphas, scores, None, "instability", False, index, results["n_edges"], threshold
    )
    codes, shares = _frequencies(traces, selection.index)
    size = moments.n_features
    upper = sparse.csr_array((shares, np.divmod(codes, size)), shape=(size, size))
    solution = ladder.final_fit(walker, index)
    return Choice(
        selection, penalty.with_alpha(selection.alpha), solution, results
    ), upper + upper.T
