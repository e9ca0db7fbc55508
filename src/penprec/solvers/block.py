"""One independent block of a problem, on the correlation scale, where units do not matter."""

from dataclasses import dataclass

import numpy as np

from penprec.kernels.blocks import gather_block
from penprec.lazy import lazy
from penprec.linalg import Entries
from penprec.solvers.charges import Charges
from penprec.typing import Floats, Indices


@dataclass
class Block(Charges):
    """Penalties with their covariance matrix.

    That is `source` at `indices`, times `normaliser` on both sides, which makes the fitted
    variances about 1. `variables` are their positions in the whole problem. `may_lack_maximum`
    says that the estimate is not yet known to exist.
    """

    source: Floats
    indices: Indices
    normaliser: Floats
    variables: Indices
    may_lack_maximum: bool = False

    @lazy
    def S(self) -> Floats:
        matrix = np.empty((self.size, self.size))
        gather_block(self.source, self.indices, self.normaliser, matrix)
        return matrix

    @lazy
    def variances(self) -> Floats:
        return self.source.diagonal()[self.indices] * self.normaliser**2

    def restricted(self, group: Indices) -> "Block":
        """Return the block on some of its variables."""
        own = self.indices[group], self.normaliser[group], self.variables[group]
        return Block(*self.fields_on(group), self.source, *own)

    def objective(self, entries: Entries) -> float:
        """Return the objective, which is −∞ unless the matrix is positive definite."""
        if not (entries.diagonal > 0).all():
            return -np.inf
        covariances = self.source[tuple(self.indices[entries.pairs])]
        trace = entries.scaled(self.normaliser).inner(covariances)
        return entries.log_determinant() - trace - self.charge(entries)
