"""The ways to read a fitted model."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from penprec.existence import ExistenceReport
from penprec.fit import Solution
from penprec.typing import Floats
from penprec.validation import check_choice


class FittedResults:
    """Views of `solution_` and `location_`."""

    solution_: Solution
    location_: Floats

    @property
    def _solution(self) -> Solution:
        if "solution_" not in vars(self):
            check_is_fitted(self)
        return self.solution_

    @property
    def precision_(self) -> Floats:
        """The precision matrix."""
        return self._solution.precision

    @property
    def sparse_precision_(self) -> sparse.csr_array:
        """The precision matrix, sparse."""
        return self._solution.sparse_precision

    @property
    def covariance_(self) -> Floats:
        """The inverse of `precision_`, computed on first use."""
        return self._solution.covariance

    @property
    def partial_correlation_(self) -> Floats:
        """The partial correlations, with 1 on the diagonal."""
        return self._solution.partial_correlation

    @property
    def existence_(self) -> ExistenceReport:
        """Why the estimate exists."""
        return self._solution.existence

    def get_precision(self) -> Floats:
        """Return the precision matrix."""
        return self.precision_

    def error_norm(
        self, comp_cov: Any, norm: str = "frobenius", scaling: bool = True, squared: bool = True
    ) -> float:
        """Return the distance of `covariance_` from another matrix, as scikit-learn does.

        Parameters
        ----------
        comp_cov : array-like of shape (p, p)
            The matrix to compare with.
        norm : {"frobenius", "spectral"}, default="frobenius"
            The norm of the difference.
        scaling : bool, default=True
            Whether to divide the squared norm by p.
        squared : bool, default=True
            Whether to return the squared norm.
        """
        check_choice("norm", norm, ("frobenius", "spectral"))
        error = np.asarray(comp_cov) - self.covariance_
        square = np.linalg.norm(error, "fro" if norm == "frobenius" else 2) ** 2
        square /= len(error) if scaling else 1
        return float(square if squared else math.sqrt(square))
