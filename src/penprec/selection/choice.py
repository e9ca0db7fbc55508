"""What every selector returns, and the checks before and after its choice."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from penprec.core import Problem, Solution, SolutionPath
from penprec.exceptions import warn
from penprec.existence import resolve_existence
from penprec.fitting import PathSolver
from penprec.selection.global_test import finds_dependence
from penprec.selection.grid import DEFAULT_RATIOS, AlphaGrid, gives_zeros
from penprec.typing import Floats

_TO_DENSER = {
    "EBIC": 'a smaller gamma, likelihood="refit", a concave penalty such as Log(), ',
    "BIC": 'criterion="aic", a concave penalty such as Log(), ',
    "instability": "a larger threshold or subsample_size, ",
}
#: For a tiny alpha, `tol` is multiplied by alpha's ratio and by each of these in turn, so
#: that the fit keeps the last one that rounding allows.
_FINER = 1.0, 0.01


@dataclass(frozen=True, eq=False)
class Selection:
    """The curve from which alpha was chosen.

    Attributes
    ----------
    alphas : ndarray
        The candidates that were scored, from the largest to the smallest.
    scores : ndarray
        The criterion at each, averaged over any folds.
    standard_errors : ndarray or None
        The standard error of each score, where there are several folds.
    label : str
        The name of the criterion.
    greater_is_better : bool
        The criterion's direction.
    index : int
        The position of the chosen candidate.
    n_edges : ndarray
        The edges at each candidate, averaged over any folds or subsamples.
    threshold : float or None
        The level that the scores were held against, if the rule has one.
    is_noise : bool
        Whether the best candidate was passed over for the first, because the data as a whole show
        no significant dependence.
    """

    alphas: Floats
    scores: Floats
    standard_errors: Floats | None
    label: str
    greater_is_better: bool
    index: int
    n_edges: np.ndarray
    threshold: float | None = None
    is_noise: bool = False

    @property
    def alpha(self) -> float:
        """The chosen alpha."""
        return float(self.alphas[self.index])

    def __repr__(self) -> str:
        return f"<Selection: alpha={self.alpha:.4g} of {len(self.alphas)}, by {self.label}>"


class Choice(NamedTuple):
    """A selection, with the fit to all the data at its alpha.

    `results` has one array for each thing measured, with one entry a candidate.
    """

    selection: Selection
    solution: Solution
    results: dict[str, Any]
    path: SolutionPath | None = None
    #: The penalty's other parameters, if those were chosen too.
    shape: dict[str, Any] | None = None


def require_estimate(whole: PathSolver, grid: AlphaGrid) -> None:
    """Raise if the whole sample has no estimate at the largest alpha, so that no fold is blamed."""
    if whole.options.existence == "require":
        resolve_existence(whole.problem.with_alpha(grid[0]))[1].require()


def apply_global_test(selection: Selection, problem: Problem, grid: AlphaGrid) -> Selection:
    """Choose an automatic grid's first alpha if the data are noise. Warn if its last is chosen."""
    is_tested = grid.options.global_test and selection.index and gives_zeros(problem.penalty)
    if grid.is_automatic and is_tested and not finds_dependence(problem.moments):
        return replace(selection, index=0, is_noise=True)
    if grid.is_automatic and selection.index == grid.limit - 1:
        warn(
            f"The choice fell on alpha={selection.alpha:.3g}, below which the grid is not "
            "extended. Look for repeated rows, and for columns that others determine; or pass "
            "smaller values as `alphas`."
        )
    return selection


def final_fit(whole: PathSolver, grid: AlphaGrid, index: int) -> Solution:
    """Fit the chosen alpha. Far below the planned grid, tighten `tol` so that alpha dwarfs it."""
    solution, options = whole(grid[index]), whole.options
    is_tiny = index >= grid.planned and grid.ratio(index) < min(DEFAULT_RATIOS)
    for share in _FINER if is_tiny and solution.converged else ():
        finer = replace(options, tol=options.tol * grid.ratio(index) * share)
        again = whole.fit(whole.problem.with_alpha(grid[index]), finer, solution.entries)
        if not again.converged:
            break
        solution = again
    return solution


def explain_extremes(choice: Choice) -> None:
    """Warn if the chosen graph has no edge, or every edge although some could be removed."""
    selection, solution = choice.selection, choice.solution
    size = solution.entries.size
    if size == 1 or len(selection.alphas) == 1:
        return
    if not solution.n_edges:
        kind, reason = "empty", _why_empty(selection)
    elif size > 2 and solution.n_edges == math.comb(size, 2) and gives_zeros(solution.penalty):
        kind, reason = "complete", _why_complete(selection)
    else:
        return
    warn(
        f"The graph chosen by {selection.label}, at alpha={selection.alpha:.4g}, is {kind}. "
        f"{reason}"
    )


def _why_empty(selection: Selection) -> str:
    if selection.is_noise:
        return (
            "A test of all the correlations together finds no dependence at the 5% level, so any "
            "edge may be noise. Pass global_test=False to keep the best-scoring graph regardless."
        )
    if not selection.n_edges.any():
        return (
            "No candidate had an edge: the alphas are too large, or the variables uncorrelated. "
            "Leave `alphas` as a count, so that the grid follows the data."
        )
    return (
        "No candidate with edges scored better, which does not show that the variables are "
        "independent. For a denser graph use "
        f"{_TO_DENSER.get(selection.label, '')}more data or PenalisedPrecisionEdges."
    )


def _why_complete(selection: Selection) -> str:
    if selection.n_edges.min() == selection.n_edges.max():
        return (
            "Every candidate had every edge: the alphas are too small, or the weights free all "
            "pairs. Leave `alphas` as a count, so that the grid follows the data."
        )
    return (
        "The criterion preferred it to every sparser candidate, as happens with many samples, "
        "few variables or a common factor. For a sparser graph use PenalisedPrecisionIC(Log()) "
        "or PenalisedPrecisionEdges."
    )
