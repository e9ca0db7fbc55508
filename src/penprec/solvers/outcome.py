"""What every solver is asked for, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from penprec.linalg import Entries
from penprec.typing import Indices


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

    @classmethod
    def joined(cls, parts: Sequence[Self], groups: list[Indices]) -> Self:
        """Return the outcome of independent blocks on these groups of variables."""
        entries, residuals, gaps, n_iters, converged = zip(*parts, strict=True)
        joined = Entries.joined(entries, groups)
        return cls(joined, max(residuals), sum(gaps), max(n_iters), all(converged))

    def after(self, earlier_iterations: int) -> "Outcome":
        return Outcome(*self[:3], self.n_iter + earlier_iterations, self.converged)
