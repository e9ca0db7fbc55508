"""The result of a fit."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from penprec.existence import ExistenceReport
from penprec.lazy import lazy
from penprec.linalg import Entries
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.solvers.charges import Charges
from penprec.solvers.problem import Result
from penprec.typing import Floats, Indices, Names


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """An estimate of the precision matrix, in the data's units, with its certificates.

    It is stored sparsely. Dense matrices and whatever needs a factorisation are computed on
    first use, block by block.

    Attributes
    ----------
    existence : ExistenceReport
        Whether a maximum exists, and why.
    names : tuple of str or None
        The variables' names.
    n_samples : float or None
        The effective number of observations, if known.
    """

    _result: Result
    _charges: Charges
    _is_convex: bool
    existence: ExistenceReport
    names: Names = None
    n_samples: float | None = None

    @property
    def entries(self) -> Entries:
        """The diagonal, and each edge once."""
        return self._result.outcome.entries

    @property
    def penalty(self) -> Penalty:
        """The off-diagonal penalty that was fitted."""
        return self._charges.penalty

    @property
    def diagonal(self) -> DiagonalPenalty | None:
        """The diagonal penalty that was fitted, with "auto" resolved."""
        return self._charges.diagonal

    @property
    def converged(self) -> bool:
        """Whether the residual and the gap were proved to meet `tol`."""
        return bool(self._result.outcome.converged)

    @property
    def kkt_residual(self) -> float:
        """An upper bound on the largest violation of the optimality conditions.

        It is on the correlation scale, and holds for the exact inverse of `precision`.
        """
        return float(self._result.outcome.residual)

    @property
    def duality_gap(self) -> float | None:
        """An upper bound on the maximum less `objective`; None unless the problem is convex."""
        return float(self._result.outcome.gap) if self._is_convex else None

    @property
    def n_iter(self) -> int:
        """The sweeps and Newton steps taken on the slowest block."""
        return self._result.outcome.n_iter

    @property
    def n_edges(self) -> int:
        """The number of non-zero pairs."""
        return len(self.entries.edge_values)

    @lazy
    def precision(self) -> Floats:
        """The precision matrix, dense."""
        return self.entries.to_dense()

    @lazy
    def sparse_precision(self) -> sparse.csr_array:
        """The precision matrix, sparse."""
        return self.entries.to_sparse()

    @lazy
    def covariance(self) -> Floats:
        """The inverse of `precision`."""
        return self.entries.inverse()

    @lazy
    def partial_correlation(self) -> Floats:
        """The partial correlations −θ_ij / √(θ_ii θ_jj), with 1 on the diagonal."""
        scaled = self.entries.scaled(self.entries.diagonal**-0.5)
        values = np.concatenate([np.ones(scaled.size), -scaled.edge_values])
        return scaled.with_values(values).to_dense()

    @lazy
    def log_determinant(self) -> float:
        """log det Θ."""
        return self.entries.log_determinant()

    @property
    def unpenalised_objective(self) -> float:
        """log det Θ − tr(SΘ)."""
        return self.log_determinant - self.entries.inner(self._result.covariances)

    @property
    def objective(self) -> float:
        """log det Θ − tr(SΘ) − Pen(Θ), where a zero entry is charged nothing."""
        return self.unpenalised_objective - self._charges.charge(self.entries)

    @lazy
    def _whitening(self) -> list[tuple[Indices, Floats]]:
        roots = []
        for variables, part in self.entries.blocks():
            deviations = np.sqrt(part.inverse().diagonal())
            eigenvalues, vectors = np.linalg.eigh(part.scaled(deviations).to_dense())
            root = (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T
            roots.append((variables, root / deviations[:, None]))
        return roots

    def whiten(self, centred: Floats) -> Floats:
        """Decorrelate centred rows, by the symmetric root on the correlation scale."""
        white = np.empty_like(centred)
        for variables, root in self._whitening:
            white[:, variables] = centred[:, variables] @ root
        return white

    def __repr__(self) -> str:
        return (
            f"<Solution: {self.entries.size} variables, {self.n_edges} edges, "
            f"{'converged' if self.converged else 'not converged'}, "
            f"residual {self.kkt_residual:.1e}>"
        )
