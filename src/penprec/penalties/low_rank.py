"""The penalty on the low-rank part of a precision matrix with hidden factors."""

from dataclasses import dataclass

from penprec._utils.validation import check_number
from penprec.penalties.base import Parameters


@dataclass(frozen=True)
class LowRank(Parameters):
    """Hidden factors: Θ = A − L, where the other penalties see A, and L is semidefinite.

    Give either parameter or both. Under `LowRank()`, a selector chooses the rank.

    Parameters
    ----------
    beta : float, optional
        The penalty β · tr L, which is gglasso's `mu1`. With `rank` alone it is 0.05 times the least
        variance, since without any there may be no maximum.
    rank : int, optional
        The most factors. The problem is then not convex.
    """

    beta: float | None = None
    rank: int | None = None

    def __post_init__(self) -> None:
        if self.beta is not None:
            self._check("beta", closed="[)")
        if self.rank is not None:
            check_number("LowRank's rank", self.rank, integer=True)
