"""The linear algebra of a sparse graph: symmetric matrices D on it with FD = 0, or stresses.

If the graph has no stress then S has a completion. If it has a semidefinite one, S has none.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from penprec.typing import Floats, Mask


class Framework:
    """The map from P to the entries of FᵀP + PᵀF on the diagonal and on a graph."""

    def __init__(self, factor: Floats, edges: Mask) -> None:
        self.rank, self.p = factor.shape
        self.rows, self.columns = np.nonzero(np.triu(edges) | np.eye(self.p, dtype=bool))
        # An entry off the diagonal stands for two, so that vectors have their matrices' norm.
        self.weights = np.where(self.rows == self.columns, 1.0, np.sqrt(2))
        ends = np.column_stack([self.rows, self.columns])
        values = factor.T[ends[:, ::-1]] * self.weights[:, None, None]
        places = ends[:, :, None] * self.rank + np.arange(self.rank)
        starts = np.arange(len(ends) + 1) * 2 * self.rank
        self.operator = sparse.csr_array(
            (values.ravel(), places.ravel(), starts), shape=(len(ends), self.p * self.rank)
        )

    def split(self, target: Floats, tolerance: float, iterations: int) -> tuple[Floats, Floats]:
        """Write a matrix's entries on the graph as FᵀP + PᵀF plus a stress. Return both."""
        entries = target[self.rows, self.columns] * self.weights
        shift = lsqr(
            self.operator, entries, atol=tolerance, btol=tolerance, conlim=0, iter_lim=iterations
        )[0]
        stress = np.zeros((self.p, self.p))
        rest = (entries - self.operator @ shift) / self.weights
        stress[self.rows, self.columns] = stress[self.columns, self.rows] = rest
        return shift.reshape(self.p, self.rank).T, stress
