"""Search a grid for the alphas that decide a choice, instead of scoring them all.

Every few alphas are scored until the choice is passed, and then those beside the choice. Which
alphas those are depends on the scores alone, and never on how the work is shared out.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from joblib import effective_n_jobs

from penprec._utils.memory import available_memory
from penprec._utils.parallel import allowed_workers, parallel_map
from penprec._utils.progress import with_progress
from penprec.fitting import PathSolver
from penprec.moments import Moments
from penprec.selection.grid import MANY_VARIABLES, AlphaGrid
from penprec.selection.path import Fit, PathScores, Sample, Score, Stop, score_paths
from penprec.selection.samples import Dataset

#: The first pass takes the longest steps that divide the entry threshold by at most this factor:
#: if n > p, and otherwise, where a step too far costs more.
LONGEST_STEPS = 1.65, 1.4
#: A fit that is only scored needs a residual no smaller than this share of a correlation's
#: standard error: under a convex penalty, and otherwise, where the scores of the stationary points
#: themselves differ by more.
ERROR_SHARES = 0.05, 0.5
#: The bytes that may hold the samples' moments from one pass to the next.
KEPT_BYTES = 2**29
#: A worker's peak memory for each entry of the largest block, with the moments of its sample.
_WORKER_BYTES = 80


def default_jobs(rows: Dataset, grid: AlphaGrid) -> int | None:
    """Return as many workers as the cores and the memory allow, if threads pay and are safe."""
    if grid.n_features < MANY_VARIABLES or callable(rows.covariance):
        return None
    each = _WORKER_BYTES * (grid.size_limit or grid.n_features) ** 2 + 4 * rows.table.values.nbytes
    return min(effective_n_jobs(allowed_workers()), max(available_memory() // each, 1))


@dataclass(eq=False)
class _RoughSample:
    """A sample that is fitted only as accurately as its scores need."""

    sample: Sample
    tol: float
    size_limit: int | None
    keeps_moments: bool
    _kept: tuple[Fit, Score] | None = None

    @property
    def name(self) -> str:
        return self.sample.name

    def prepare(self) -> tuple[Fit, Score]:
        path, score = prepared = self._kept or self.sample.prepare()
        self._kept = prepared if self.keeps_moments else None
        assert isinstance(path, PathSolver)
        # No estimate is kept, since a worker in another process could not keep it too.
        options = replace(path.options, tol=max(path.options.tol, self.tol))
        return path.restarted(options, self.size_limit), score


class Search:
    """The samples' scores at some of a grid's `indices`, which are kept in order."""

    def __init__(
        self,
        samples: Sequence[Sample],
        grid: AlphaGrid,
        whole: Moments,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        n, p = whole.n_samples or 1, whole.n_features
        rows = n if whole.factor is None else len(whole.factor)
        size = 8 * p * (3 * rows + (0 if whole.is_too_wide else 3 * p))
        tol = ERROR_SHARES[not grid.penalty.is_convex] / math.sqrt(n)
        rough = tol, grid.size_limit, size * len(samples) <= KEPT_BYTES
        self._samples = [_RoughSample(sample, *rough) for sample in samples]
        self._grid, self._n_jobs, self._progress = grid, n_jobs, progress
        self._stride = max(grid.steps_in(LONGEST_STEPS[n <= p]) - 1, 1)
        self._start = monotonic()
        self.indices: list[int] = []
        self.paths = [PathScores(sample.name) for sample in samples]
        #: The first index that is beyond the grid, or at which some sample has no estimate.
        self.end = grid.limit

    @property
    def grid(self) -> AlphaGrid:
        """The alphas that were scored, followed by the rest of the grid."""
        rest = range(max(self.indices, default=-1) + 1, self._grid.limit)
        return self._grid.part([*self.indices, *rest])

    def first(self, count: int) -> "Search":
        """Return a search, not yet begun, on the first few samples."""
        search = copy(self)
        search._samples = self._samples[:count]
        search.paths = [PathScores(sample.name) for sample in search._samples]
        return search

    def scan(self, stop: Callable[[AlphaGrid], Stop], guess: Callable[[AlphaGrid], Stop]) -> None:
        """Make the first pass, with rules as for `score_paths` on the grid of that pass."""
        indices = range(0, self.end, self._stride)
        grid = self._grid.part(indices)
        options = self._n_jobs, self._progress, guess(grid)
        self.paths = score_paths(self._samples, grid, stop(grid), *options, more=1)
        self.indices = list(indices[: len(self.paths[0])])
        if any(path.failure for path in self.paths):
            self.end = indices[len(self.indices)]

    def add(self, wanted: Iterable[int]) -> bool:
        """Score those of these indices that are new and in range. Tell whether there were any."""
        new = sorted(index for index in set(wanted) - set(self.indices) if 0 <= index < self.end)
        if not new:
            return False
        tasks = [(sample, [self._grid[index] for index in new]) for sample in self._samples]
        done = parallel_map(_score, tasks, self._n_jobs, batch_size=1)
        added = list(with_progress(done, "Choosing alpha", self._progress, len(tasks), self._start))
        if (common := min(map(len, added))) < len(new):
            self.end = new[common]
            for path, more in zip(self.paths, added, strict=True):
                path.failure = more.head(common).failure
        joined = self.indices + new
        steps = [k for k in np.argsort(joined).tolist() if joined[k] < self.end]
        self.paths = [path.take(steps, more) for path, more in zip(self.paths, added, strict=True)]
        self.indices = [joined[k] for k in steps]
        return True


def _score(sample: Sample, alphas: list[float]) -> PathScores:
    return PathScores(sample.name).extend(*sample.prepare(), alphas)
