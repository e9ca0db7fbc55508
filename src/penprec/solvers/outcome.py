"""What every solver is asked for, and what it returns."""

from typing import NamedTuple

from penprec.linalg import Entries


class Target(NamedTuple):
    """Bounds on the optimality residual and on the duality gap of the tangent lasso.

    The gap matters where the precision is huge or runs away, since the residual then is small
    whatever the estimate.
    """

    residual: float
    gap: float


class Outcome(NamedTuple):
    """A precision matrix, with bounds on how far it is from optimal."""

    entries: Entries
    residual: float
    gap: float
    n_iter: int
    converged: bool

    def after(self, earlier_iterations: int) -> "Outcome":
        return Outcome(*self[:3], self.n_iter + earlier_iterations, self.converged)
