"""The stability approach to regularisation selection (StARS).

With θ the share of subsamples in which a pair is an edge, the instability is the mean of 2θ(1 − θ).
The choice is the least alpha that keeps it below a threshold (Liu, Roeder and Wasserman, 2010,
"Stability approach to regularization selection for high dimensional graphical models").
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from penprec._utils.validation import check_number
from penprec.core import Problem, Solution
from penprec.core.terms import UNWEIGHTED
from penprec.exceptions import warn
from penprec.moments import Moments
from penprec.moments.serial import run_length
from penprec.selection.choice import (
    Choice,
    Selection,
    apply_global_test,
    final_fit,
    require_estimate,
)
from penprec.selection.grid import AlphaGrid, GridOptions, require_zeros
from penprec.selection.path import Fit, PathScores, Score, score_paths, tabulate
from penprec.selection.samples import Dataset
from penprec.selection.search import Search, default_jobs
from penprec.solvers.screening import largest_covariance
from penprec.typing import Floats, Indices

#: A graph with more edges than this for each variable is past the entry of the true ones.
EDGES_PER_VARIABLE = 5
#: A correlation this many standard errors from 0 occurs by chance in 2.5% of the pairs, which
#: makes the instability about 0.05.
NOISE_QUANTILE = 2.24
#: The grid's start is raised, until it is stable, to at most this multiple of alpha_max.
HIGHEST_RATIO = 20
#: Subsamples are not enlarged beyond this share of the rows.
LARGEST_SHARE = 0.98
#: The grid's start is raised by this factor at a time.
_RAISE = 1.5
#: A subsample has this many times √n rows, as in the paper, but at most this share of them.
_ROWS_PER_ROOT, _USUAL_SHARE = 10, 0.8
#: The threshold is usually crossed before the share of pairs with an edge is this multiple of it.
_CROSSED = 1.5
#: An instability of 0 is interpolated as the exponential of minus this.
_LOG_RANGE = 20
#: Among thousands of pairs, so many subsamples show where the threshold is crossed.
PILOTS = 4
#: Subsamples with a share f of their rows in common have correlations that differ in proportion to
#: √(1 − f). Empirically, the instability is this multiple of that, times the density of the graph.
_DISAGREEMENT = 2.2
#: However small alpha is, a lasso on m ≪ p rows leaves a variable about 3m neighbours. It passes
#: this multiple of m only when it is all but unpenalised.
_MOST_NEIGHBOURS_PER_ROW = 2.5
#: So many columns usually tell all the rows apart.
_SORT_KEYS = 4


@dataclass(frozen=True, eq=False)
class Subsample:
    """Rows drawn without replacement, as a `Sample` that records each fit's edges."""

    rows: Dataset
    drawn: Indices
    number: int

    @property
    def name(self) -> str:
        return f"subsample {self.number} ({len(self.drawn)} rows)"

    def prepare(self) -> tuple[Fit, Score]:
        weights = None if self.rows.are_counts else self.rows.weights_of(self.drawn)
        moments = self.rows.moments(self.drawn, weights, self.name)
        return self.rows.make_path(moments, self.rows.penalty), _edge_codes


def _edge_codes(solution: Solution) -> Indices:
    """Number each edge by its place in the flattened upper triangle."""
    ends = solution.entries.edges.astype(np.int64)
    return np.minimum(*ends) * solution.entries.size + np.maximum(*ends)


def draw_subsamples(
    rows: Dataset,
    count: int,
    size: float | None,
    generator: np.random.Generator,
    inflation: float = 1.0,
) -> list[Indices]:
    """Draw rows without replacement, where a row of whole weight w stands for w rows.

    A time series, whose dependence inflates variances by `inflation`, is drawn in runs of rows.
    """
    check_number("n_subsamples", count, 2, integer=True)
    # Otherwise the rows are sorted, so that the draws do not depend on their order.
    order = np.arange(len(rows.table)) if inflation > 1 else _row_order(rows.table.values)
    weights = np.ones(len(order)) if rows.weights is None else rows.weights[order]
    ends = np.cumsum(np.rint(weights) if rows.are_counts else weights > 0)
    total = int(ends[-1])
    drawn, length = _subsample_size(size, total, inflation), run_length(inflation, total)

    def places() -> Indices:
        if length == 1:
            return generator.choice(total, drawn, replace=False)
        starts = generator.integers(length) + generator.permutation(np.arange(0, total, length))
        runs = (starts[:, None] + np.arange(length)).ravel()
        return runs[runs < starts.min() + total][:drawn] % total

    return [order[np.searchsorted(ends, np.sort(places()) + 0.5)] for _ in range(count)]


def _row_order(values: Floats) -> Indices:
    """Sort the rows by their last column, with ties broken by the one before, and so on."""
    order = np.lexsort((keys := values[:, -_SORT_KEYS:]).T)
    is_settled = (abs(np.diff(keys[order], axis=0)) > 0).any(axis=1).all()
    return order if is_settled else np.lexsort(values.T)


def _subsample_size(size: float | None, total: int, inflation: float) -> int:
    if size is None:
        size = int(min(_ROWS_PER_ROOT * math.sqrt(total * inflation), _USUAL_SHARE * total))
    else:
        check_number("subsample_size", size, closed="()")
    drawn = int(size * total if 0 < size < 1 else size)
    if not 2 <= drawn < total:
        raise ValueError(
            f"A subsample needs at least 2 rows and fewer than all {total}, but it would have "
            f"{drawn}. Change subsample_size, or give more rows; whole weights are counts."
        )
    return drawn


def _frequencies(paths: Sequence[PathScores], index: int) -> tuple[Indices, Floats]:
    codes = np.concatenate([path.values[index] for path in paths])
    codes, counts = np.unique(codes, return_counts=True)
    return codes, counts / len(paths)


def _noise_instability(density: float, overlap: float) -> float:
    """Return the instability of graphs that link this share of the pairs, all by chance."""
    return min(_DISAGREEMENT * math.sqrt(max(1 - overlap, 0)), 2.0) * density


def _reachable(threshold: float, problem: Problem, size: int, overlap: float) -> float:
    """Return the threshold or, if it is out of reach, the instability of `size` neighbours each."""
    moments, penalty = problem.moments, problem.penalty
    is_bounded = moments.factor is not None and (problem.is_lasso or not penalty.is_convex)
    lower = _noise_instability(size / moments.n_features, overlap)
    is_wide = _MOST_NEIGHBOURS_PER_ROW * size < moments.n_features
    is_beyond = is_bounded and is_wide and _MOST_NEIGHBOURS_PER_ROW * lower < threshold
    return lower if is_beyond else threshold


@dataclass(frozen=True)
class PastThreshold:
    """Stops once the instability has exceeded the threshold for good.

    With few variables, true edges exceed it while they enter, and then it falls again. That is
    ruled out once the graph is dense, or alpha is so small that noise enters.
    """

    grid: AlphaGrid
    threshold: float
    #: The alpha below which pairs without any dependence begin to be selected.
    noise_alpha: float
    n_subsamples: int
    #: The share of the rows that each subsample has, and so has in common with another.
    overlap: float
    #: The instabilities so far, by the number of subsamples and the alpha.
    _known: dict[tuple[int, float], float] = field(default_factory=dict)

    def instability(self, paths: Sequence[PathScores]) -> Floats:
        """Return, at each alpha, the chance that two subsamples disagree about a pair.

        They are drawn with replacement, so an estimate from fewer subsamples has to be scaled up.
        """
        keys = [(len(paths), alpha) for alpha in paths[0].alphas]
        for index, key in enumerate(keys):
            if key not in self._known:
                shares = _frequencies(paths, index)[1]
                self._known[key] = 2 * float(shares @ (1 - shares)) / max(self.grid.n_pairs, 1)
        scale = (1 - 1 / self.n_subsamples) / (1 - 1 / len(paths))
        return scale * np.array([self._known[key] for key in keys])

    def _is_final(self, index: int, n_edges: float) -> bool:
        is_dense = n_edges > EDGES_PER_VARIABLE * self.grid.n_features
        return is_dense or self.grid[index] < self.noise_alpha

    def stable(self, paths: Sequence[PathScores]) -> tuple[Indices, bool]:
        """Return the stable alphas before the threshold is exceeded for good, and whether it is."""
        is_stable = self.instability(paths) <= self.threshold
        n_edges = np.mean([path.n_edges for path in paths], axis=0)
        ends = (k for k in np.flatnonzero(~is_stable).tolist() if self._is_final(k, n_edges[k]))
        end = next(ends, None)
        return np.flatnonzero(is_stable[:end]), end is not None

    def guess(self, paths: Sequence[PathScores]) -> bool:
        """Guess from one subsample. A wrong guess costs only time."""
        grid, count, n_edges = self.grid, len(paths[0]), paths[0].n_edges[-1]
        if count >= grid.planned or not grid.stops_early:
            return count >= grid.planned
        return n_edges >= _CROSSED * self.threshold * grid.n_pairs and self._is_final(
            count - 1, n_edges
        )

    def could_cross(self, paths: Sequence[PathScores]) -> bool:
        """Tell whether a subsample has enough edges, if they were all noise."""
        density = paths[0].n_edges[-1] / max(self.grid.n_pairs, 1)
        return _noise_instability(density, self.overlap) >= self.threshold

    def is_about_to_cross(self, paths: Sequence[PathScores], growth: float) -> bool:
        """Tell whether the instability exceeds the threshold for good if it grows by a factor."""
        n_edges = float(np.mean([path.n_edges[-1] for path in paths]))
        is_final = self._is_final(len(paths[0]) - 1, n_edges)
        return is_final and self.instability(paths)[-1] * growth > self.threshold

    def __call__(self, paths: Sequence[PathScores]) -> bool:
        if len(paths[0]) < self.grid.planned and not self.grid.stops_early:
            return False
        return all(path.n_edges[-1] == self.grid.n_pairs for path in paths) or self.stable(paths)[1]


def _search_crossing(search: Search, stop: PastThreshold) -> list[PathScores]:
    """Find the crossing with a few subsamples, and score all of them just there.

    Return the few subsamples' scores on either side of those alphas.
    """
    pilot = search.pilot(
        PILOTS,
        lambda grid: replace(stop, grid=grid),
        lambda grid: replace(stop, grid=grid).could_cross,
    )
    start, ends, growth = 0, [], 1.0
    if pilot.indices and len(stable := replace(stop, grid=pilot.grid).stable(pilot.paths)[0]):
        bracket = slice(stable[-1], stable[-1] + 2)
        with np.errstate(divide="ignore"):
            heights = np.log(stop.instability(pilot.paths)[bracket]).clip(min=-_LOG_RANGE)
        start = int(np.interp(math.log(stop.threshold), heights, ends := pilot.indices[bracket]))
        growth = math.exp(np.ptp(heights) / max(ends[-1] - ends[0], 1))
    # If the pilots found no estimate before any crossing, the choice is the last alpha with one.
    is_cut_short = pilot.end < search.end
    search.add([0, *range(start, pilot.end if is_cut_short else start + 1)])
    while search.indices:
        stable, has_ended = (rule := replace(stop, grid=search.grid)).stable(search.paths)
        # The choice is the last stable alpha, so every alpha between it and the end is needed.
        before = search.indices[stable[-1]] if len(stable) else 0
        skipped = set(range(before, search.indices[-1])).difference(search.indices)
        # Within the pilots' bracket, their growth predicts the next alpha's instability.
        if ends and ends[0] <= search.indices[-1] < ends[-1]:
            has_ended |= rule.is_about_to_cross(search.paths, growth)
        wanted = [search.indices[-1] + 1] if not has_ended and not rule(search.paths) else []
        if not (search.add(wanted) or search.add(sorted(skipped)[-1:])):
            break
    last = max(search.indices, default=0)
    first = min(search.indices[1:], default=0)
    shown = [k for k, index in enumerate(pilot.indices) if 0 < index < first or index > last]
    return [replace(path.take(shown), failure=None) for path in pilot.paths]


def _noise_alpha(problem: Problem, share: float) -> float:
    """Return the alpha that removes null correlations in a subsample of this share of the rows."""
    moments = problem.moments
    ratio = NOISE_QUANTILE / math.sqrt(share * moments.sizes.range.mean)
    largest = largest_covariance(moments, UNWEIGHTED, 1 / moments.scale)
    return (
        AlphaGrid(problem, GridOptions()).alpha_at(ratio / largest) if ratio < largest else math.inf
    )


def select_stable(
    moments: Moments,
    rows: Dataset,
    draws: list[Indices],
    candidates: GridOptions,
    threshold: float,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[Choice, sparse.csr_array]:
    """Choose the last alpha before the instability exceeds the threshold for good.

    Also return the share of the subsamples that have each edge at that alpha.
    """
    check_number("threshold", threshold, 0, 0.5, closed="()")
    whole, rows = rows.paths(moments)
    require_zeros((problem := whole.problem).penalty, "StARS")
    require_estimate(whole, grid := AlphaGrid(problem, candidates, largest=whole.largest))
    subsamples = [Subsample(rows, drawn, number) for number, drawn in enumerate(draws)]
    noise_alpha = _noise_alpha(problem, share := len(draws[0]) / rows.n_rows)
    n_jobs = default_jobs(rows, grid) if n_jobs is None else n_jobs
    asked = threshold
    if grid.is_searched:
        threshold = _reachable(asked, problem, len(draws[0]), share)
    while True:
        stop, pilots = PastThreshold(grid, threshold, noise_alpha, len(draws), share), []
        if grid.is_searched:
            search = Search(subsamples, grid, moments, n_jobs, progress, "graph")
            pilots = _search_crossing(search, stop)
            paths, stop = search.paths, replace(stop, grid=search.grid)
        else:
            paths = score_paths(subsamples, grid, stop, n_jobs, progress, stop.guess)
        stable = stop.stable(paths)[0] if len(paths[0]) else np.zeros(1, dtype=int)
        if 0 in stable or not grid.is_automatic or grid.ratio(0) > HIGHEST_RATIO:
            break
        # A subsample's strongest pair is often stronger than the whole sample's.
        grid = AlphaGrid(problem, candidates, _RAISE * grid.ratio(0), whole.largest)
    results = _results(paths, problem, stop)
    if threshold < asked and not any(path.failure for path in paths):
        warn(
            f"With {grid.n_features} variables, graphs from {len(draws[0])} rows link too few of "
            f"the pairs to reach an instability of {asked:g}, so the threshold was lowered to "
            f"{threshold:.2g}. For a sparser graph lower it further, or use PenalisedPrecisionIC."
        )
    if not len(stable):
        warn(
            f"No alpha meets the threshold of {threshold:g}: the largest, {grid[0]:.4g}, was "
            f"fitted, and its instability is {results['instability'][0]:.3g}. Pass larger alphas, "
            "or a count."
        )
    selection = _selection(results, int(stable.max(initial=0)), threshold)
    selection = apply_global_test(selection, problem, stop.grid)
    codes, shares = _frequencies(paths, index := selection.index)
    upper = sparse.csr_array((shares, np.divmod(codes, grid.n_features)), (grid.n_features,) * 2)
    if pilots and len(pilots[0]):
        more = _results(pilots, problem, stop)
        order = np.argsort(-np.append(results["alpha"], more["alpha"]))
        results = {key: np.append(values, more[key])[order] for key, values in results.items()}
        shown = _selection(results, int(np.argmax(order == index)), threshold)
        selection = replace(shown, is_noise=selection.is_noise)
    return Choice(selection, final_fit(whole, stop.grid, index), results), upper + upper.T


def _results(paths: Sequence[PathScores], problem: Problem, stop: PastThreshold) -> dict[str, Any]:
    counts = np.full(len(paths[0]), len(paths))
    return tabulate(paths, problem) | {
        "instability": stop.instability(paths),
        "n_subsamples": counts,
    }


def _selection(results: dict[str, Any], index: int, threshold: float) -> Selection:
    curve = results["alpha"], results["instability"], None, "instability", False
    return Selection(*curve, index, results["n_edges"], threshold)
