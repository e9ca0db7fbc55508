"""The second moments that a fit works from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from penprec.lazy import lazy
from penprec.moments.frames import Categories
from penprec.moments.margins import Margins
from penprec.typing import Floats, Names
from penprec.validation import check_covariance, check_number


@dataclass(frozen=True, eq=False)
class Moments:
    """A covariance matrix, with what is known about where it came from.

    Parameters
    ----------
    given : ndarray of shape (p, p), optional
        The matrix itself, symmetric to rounding. Give this or `factor`.
    factor : ndarray of shape (n, p), optional
        Centred and scaled data F, standing for the matrix FᵀF. A constant column is exactly 0.
    n_samples : float, optional
        The effective number of observations.
    location : ndarray of shape (p,), optional
        The means.
    names : tuple of str, optional
        The variables' names.
    rounding : float
        The relative error with which the entries arrived, if above that of float64.
    categories : dict
        The labels of each ordered categorical column, by the column's position.
    margins : Margins, optional
        The map from the data to the latent normal scale, if the matrix is on that scale.
    """

    given: Floats | None = field(default=None, repr=False)
    factor: Floats | None = field(default=None, repr=False)
    n_samples: float | None = None
    location: Floats | None = field(default=None, repr=False)
    names: Names = None
    rounding: float = 0.0
    categories: Categories = field(default_factory=dict, repr=False)
    margins: Margins | None = field(default=None, repr=False)

    @classmethod
    def from_matrix(
        cls, S: Any, n_samples: float | None = None, what: str = "S", *, copy: bool = False
    ) -> Self:
        """Validate a user's covariance matrix. A `Moments` passes through.

        With `copy`, the result shares no memory with S, so that later changes to S are harmless.
        """
        if n_samples is not None:
            check_number("n_samples", n_samples, closed="()")
        if isinstance(S, cls):
            return S if n_samples is None else replace(S, n_samples=n_samples)
        matrix, names = check_covariance(S, what)
        if matrix is S and not copy:
            return cls(matrix, None, n_samples)
        original = np.asarray(S)
        if copy and np.may_share_memory(matrix, original):
            matrix = matrix.copy()
        dtype = original.dtype
        rounding = float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 0.0
        return cls(matrix, None, n_samples, None, names, rounding)

    @lazy
    def matrix(self) -> Floats:
        """The p × p matrix, formed on first use."""
        if unscaled := vars(self).pop("_unscaled", None):
            return unscaled._correlation()
        if self.factor is not None:
            return self.factor.T @ self.factor
        assert self.given is not None
        return np.ascontiguousarray(self.given, float)  # Kernels index it by offset.

    @lazy
    def variances(self) -> Floats:
        """The diagonal of the matrix."""
        if self.factor is not None:
            return np.einsum("ij,ij->j", self.factor, self.factor)
        return self.matrix.diagonal().copy()

    @property
    def n_features(self) -> int:
        """The number of variables."""
        return len(self.variances)

    @property
    def semidefinite(self) -> bool:
        """Whether the matrix is positive semidefinite by construction."""
        return self.factor is not None

    @lazy
    def all_vary(self) -> bool:
        """Whether no column is constant."""
        return np.count_nonzero(self.variances) == len(self.variances)

    @lazy
    def scale(self) -> Floats:
        """The standard deviations, with 1 for a constant column."""
        return np.sqrt(self.variances if self.all_vary else self.variances + (self.variances == 0))

    def standardised(self) -> Self:
        """Return the moments on the correlation scale. A constant column keeps variance 0."""
        if self.factor is None:
            return replace(self, given=self._correlation(), location=None)
        standard = replace(self, factor=self.factor / self.scale, location=None)
        vars(standard)["_unscaled"] = self  # So that the two share one product of the data.
        return standard

    def _correlation(self) -> Floats:
        correlation = np.outer(self.scale, self.scale)
        np.divide(self.matrix, correlation, out=correlation)
        np.fill_diagonal(correlation, self.variances > 0)
        return correlation
