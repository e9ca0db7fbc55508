"""What every solver is asked for, and what it returns."""

import math
from typing import NamedTuple

from penprec.linalg import Entries


class Target(NamedTuple):
    """Bounds on the optimality residual and on the duality gap of the tangent lasso.

    The gap matters where the precision is huge or runs away, since the residual then is small
    whatever the estimate.
    """

    residual: float
    gap: float

    def shortfall(self, outcome: "Outcome") -> float:
        """Return the factor by which the error has yet to fall."""
        return max(outcome.residual / self.residual, math.sqrt(outcome.gap / self.gap))


class Outcome(NamedTuple):
    """A precision matrix, with bounds on how far it is from optimal."""

    entries: Entries
    residual: float
    gap: float
    n_iter: int
    converged: bool

    def after(self, earlier_iterations: int) -> "Outcome":
        return Outcome(*self[:3], self.n_iter + earlier_iterations, self.converged)


def gap_bound(distance: float) -> float:
    """Bound the duality gap, given ‖ΘW − I‖ for a W that meets the optimality conditions."""
    return distance**2 / (2 * (1 - distance)) if distance < 1 else math.inf
