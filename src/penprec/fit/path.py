"""Fit one penalty at many strengths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np

from penprec.fit.grid import Grid
from penprec.fit.solution import Solution
from penprec.fit.task import MAX_ITER, Task
from penprec.moments import Moments
from penprec.parallel import with_progress
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.solvers.warm import WarmLasso
from penprec.typing import Floats, Penalise
from penprec.validation import check_number


@dataclass(frozen=True, eq=False, repr=False)
class SolutionPath(Sequence[Solution]):
    """A sequence of `Solution`, from the largest alpha to the smallest.

    Attributes
    ----------
    alphas : ndarray
        The alpha of each solution.
    """

    alphas: Floats
    _solutions: tuple[Solution, ...]

    @property
    def n_edges(self) -> np.ndarray:
        """The number of edges of each solution."""
        return np.array([solution.n_edges for solution in self], dtype=int)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "SolutionPath": ...
    def __getitem__(self, index: int | slice) -> "Solution | SolutionPath":
        if isinstance(index, slice):
            return SolutionPath(self.alphas[index], self._solutions[index])
        return self._solutions[index]

    def __len__(self) -> int:
        return len(self._solutions)

    def __repr__(self) -> str:
        edges = f", {self[0].n_edges} to {self[-1].n_edges} edges" if len(self) else ""
        return f"<SolutionPath: {len(self)} alphas{edges}>"


class Walker:
    """Fits a bound penalty at one alpha after another, each time from what it has learnt."""

    def __init__(self, task: Task, penalty: Penalty, *, follow: bool = False) -> None:
        self.task, self.penalty, self._follow = task, penalty, follow
        self._warm = WarmLasso()
        self._last: Solution | None = None

    def fit(self, alpha: float) -> Solution:
        """Fit, or raise `ExistenceError`. It is for the caller to warn."""
        last = self._last
        is_start = last is not None and (self._follow or last.duality_gap is not None)
        start = last.entries if last is not None and is_start and last.converged else None
        self._last = self.task.fit(self.penalty.with_alpha(float(alpha)), start, self._warm)
        return self._last


def resolve_alphas(
    task: Task, penalty: Penalty, alphas: int | Iterable[float], floor: float | None = None
) -> Floats:
    """Return a user's `alphas` as a decreasing array, making the grid if they are a count."""
    if floor is not None:
        check_number("alpha_min_ratio", floor, 0, 1, closed="()")
    if isinstance(alphas, Integral):
        check_number("alphas", alphas, 1, integer=True)
        return Grid(task, penalty).alphas(int(alphas), floor)
    values = list(alphas) if isinstance(alphas, Iterable) and not isinstance(alphas, str) else []
    if not values:
        raise ValueError(f"alphas must be a count or a non-empty list of numbers, not {alphas!r}.")
    for value in values:
        check_number("Each of alphas", value)
    return np.sort(np.array(values, dtype=float))[::-1]


def solve_path(
    S: Any,
    penalty: Penalty,
    alphas: int | Iterable[float] = 30,
    *,
    alpha_min_ratio: float | None = None,
    max_edges: int | None = None,
    follow: bool = False,
    progress: bool = True,
    diagonal: DiagonalPenalty | Literal["auto"] | None = None,
    penalise: Penalise = "precision",
    standardise: bool = False,
    existence: Literal["require", "local"] = "require",
    general_position: bool = False,
    n_samples: float | None = None,
    tol: float = 1e-4,
    max_iter: int = MAX_ITER,
) -> SolutionPath:
    """Fit a penalty along a decreasing grid of alpha.

    Parameters
    ----------
    S : array-like of shape (p, p), or Moments
        The covariance matrix, with divisor n.
    penalty : Penalty
        The penalty. Its own alpha is ignored.
    alphas : int or sequence of float, default=30
        The values, or how many to place from the empty graph downwards.
    alpha_min_ratio : float, optional
        Where an automatic grid ends: at the alpha that removes this share of the largest
        covariance. By default 0.01, or 0.05 if n ≤ p.
    max_edges : int, optional
        Stop before the first solution with more edges than this.
    follow : bool, default=False
        Whether a non-convex fit starts from the previous solution. By default it starts from
        a lasso fit, as in `solve`, so that it does not depend on the grid. Convex fits always
        start from the previous solution.
    progress : bool, default=True
        Whether to show a progress bar once the work has taken two seconds.
    diagonal, penalise, standardise, existence, general_position, n_samples, tol, max_iter
        As in `solve`.

    Returns
    -------
    SolutionPath

    Examples
    --------
    >>> from penprec import solve_path
    >>> from penprec.penalties import L1
    >>> S = [[1.0, 0.6, 0.2], [0.6, 1.0, 0.3], [0.2, 0.3, 1.0]]
    >>> solve_path(S, L1(), [0.7, 0.4, 0.25]).n_edges.tolist()
    [0, 1, 2]
    """
    if max_edges is not None:
        check_number("max_edges", max_edges, integer=True)
    moments = Moments.from_matrix(S, n_samples)
    task = Task(
        moments, diagonal, penalise, standardise, existence, general_position, tol, max_iter
    )
    penalty = task.bind(penalty)
    grid = resolve_alphas(task, penalty, alphas, alpha_min_ratio)
    walker, solutions = Walker(task, penalty, follow=follow), []
    for alpha in with_progress(grid, "Path", progress):
        solution = walker.fit(alpha)
        if max_edges is not None and solution.n_edges > max_edges:
            break
        task.warn_unless_converged(solution)
        solutions.append(solution)
    return SolutionPath(grid[: len(solutions)], tuple(solutions))
