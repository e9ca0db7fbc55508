"""The diagonal penalty that `diagonal="auto"` adds."""

import math

from penprec.existence.geometry import Geometry
from penprec.existence.problem import Problem
from penprec.existence.rates import Rates
from penprec.penalties import Log1pDiagonal
from penprec.penalties.base import DiagonalPenalty


def auto_onset(geometry: Geometry) -> float:
    """Return τ: the penalty sets in once a variable's residual variance is 1/τ of its variance."""
    n_samples = geometry.rank + 1 if geometry.n_samples is None else geometry.n_samples
    return math.sqrt(n_samples)


def auto_diagonal(geometry: Geometry) -> DiagonalPenalty:
    """Return log(1 + θᵢᵢ·sᵢᵢ/τ), which does not depend on the units."""
    return geometry.remember(
        "auto", lambda: Log1pDiagonal(1.0, scale=auto_onset(geometry) / geometry.variances)
    )


def auto_suffices(problem: Problem, bare: Rates | None = None) -> bool:
    """Tell whether adding that penalty is certain to give a maximum.

    `bare` are the problem's rates without a diagonal penalty, if they are at hand.
    """
    bare = bare or problem._replace(diagonal=None).rates()
    return not bare.irregularity and problem.geometry.all_vary and not problem.indefinite
