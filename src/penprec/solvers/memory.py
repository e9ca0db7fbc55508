"""Refuse a problem whose largest block cannot fit in memory."""

import math
from typing import TYPE_CHECKING

import numpy as np
import psutil

from penprec.solvers.splitting import strongest_links
from penprec.solvers.threshold import alpha_at_threshold
from penprec.typing import Indices

if TYPE_CHECKING:
    from penprec.solvers.problem import Problem

ALWAYS_FITS = 2000  # Variables, for which it is not worth asking how much memory is free.


def available_memory() -> int:
    return psutil.virtual_memory().available


def _bytes_per_entry(problem: "Problem") -> int:
    return 32 if problem.is_lasso else 48


def largest_block(problem: "Problem") -> int:
    """Return how many variables can be solved together."""
    p = problem.moments.n_features
    return p if p <= ALWAYS_FITS else math.isqrt(available_memory() // _bytes_per_entry(problem))


def check_fits_in_memory(problem: "Problem", groups: list[Indices]) -> None:
    size, limit = max(map(len, groups)), largest_block(problem)
    if size <= limit:
        return
    gibibytes = _bytes_per_entry(problem) / 2**30
    alpha = _alpha_that_fits(problem, limit)
    remedy = "Use" if alpha is None else f"Use alpha={1.005 * alpha:.3g} or more, or"
    raise MemoryError(
        f"At least {size} variables are connected and must be solved together, which needs "
        f"{size**2 * gibibytes:.1f} GiB or more; {limit**2 * gibibytes:.1f} GiB are free, "
        f"enough for {limit}. {remedy} fewer variables."
    )


def _alpha_that_fits(problem: "Problem", limit: int) -> float | None:
    if problem.partial or not problem.multipliers.min() > 0:
        return None
    links = np.sort(strongest_links(problem.moments, problem.multipliers, 1 / problem.deviations))
    # A margin for the slack of the split, and for memory that is taken meanwhile.
    weight = 1.001 * links[-int(0.95 * limit) - 1]
    return alpha_at_threshold(problem.penalty, weight, problem.typical_unit)
