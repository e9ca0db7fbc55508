"""What every estimator offers once it holds a Gaussian model."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from penprec.estimators.results import FittedResults
from penprec.exceptions import SuspiciousFitWarning
from penprec.fit import Solution
from penprec.moments import Moments, empirical
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.typing import Floats
from penprec.validation import check_choice, check_data, check_sample_weight


class GaussianEstimator(FittedResults, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """An estimator whose `fit` calls `_begin_fit`, and ends with `_end_fit`."""

    covariance: Any
    assume_centered: bool

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `penalty__alpha` and the like swap in a copy of the frozen penalty."""
        nested: dict[str, dict[str, Any]] = {}
        for key in list(params):
            owner, _, name = key.partition("__")
            value = params.get(owner, getattr(self, owner, None))
            if name and isinstance(value, Penalty | DiagonalPenalty):
                if name not in value.get_params():
                    raise ValueError(
                        f"Invalid parameter {name!r} for {value!r}. "
                        f"Valid parameters are: {list(value.get_params())}."
                    )
                nested.setdefault(owner, {})[name] = params.pop(key)
        for owner, changes in nested.items():
            params[owner] = replace(params.get(owner, getattr(self, owner)), **changes)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "solution_" in vars(self)

    def _begin_fit(self, X: Any, sample_weight: Any, n_samples: float | None) -> Moments:
        """Forget the last fit, so that a failure leaves none, and read the data."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        return self._moments(X, sample_weight, n_samples)

    def _moments(self, X: Any, sample_weight: Any, n_samples: float | None) -> Moments:
        check_choice("covariance", self.covariance, ("empirical", "precomputed"))
        check_choice("assume_centered", self.assume_centered, (True, False))
        if self.covariance == "precomputed":
            if sample_weight is not None:
                raise ValueError('sample_weight needs data, but covariance is "precomputed".')
            return Moments.from_matrix(X, n_samples, "X")
        if n_samples is not None:
            raise ValueError('n_samples goes with covariance="precomputed"; data have their own.')
        moments = empirical(X, sample_weight=sample_weight, assume_centered=self.assume_centered)
        _check_rows(X, moments, self.assume_centered)
        return moments

    def _end_fit(self, X: Any, moments: Moments, solution: Solution) -> Self:
        if moments.names is not None:
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = moments.n_features
        location = moments.location
        self.location_ = np.zeros(moments.n_features) if location is None else location
        self.n_iter_ = solution.n_iter
        self.solution_ = solution
        return self

    def _centred(self, X: Any) -> Floats:
        check_is_fitted(self)
        if np.ndim(X) == 2 and not sparse.issparse(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return check_data(X)[0] - self.location_

    def mahalanobis(self, X: Any) -> Floats:
        """Return each row's squared Mahalanobis distance from `location_`."""
        centred = self._centred(X)
        return np.einsum("ij,ij->i", centred @ self.sparse_precision_, centred)

    def score_samples(self, X: Any) -> Floats:
        """Return each row's Gaussian log density."""
        distances = self.mahalanobis(X)
        constant = self.n_features_in_ * math.log(2 * math.pi)
        return (self.solution_.log_determinant - constant - distances) / 2

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean Gaussian log density of the rows. `y` is ignored."""
        densities = self.score_samples(X)
        weights = check_sample_weight(sample_weight, len(densities))
        return float(np.average(densities, weights=weights))

    def transform(self, X: Any) -> Floats:
        """Whiten the rows, so that data from the fitted model get the identity covariance.

        The root is the symmetric one on the correlation scale, so each output column stays
        closest to its input column, in any units.
        """
        centred = self._centred(X)
        return self.solution_.whiten(centred)


def _check_rows(X: Any, moments: Moments, assume_centered: bool) -> None:
    if len(X if hasattr(X, "__len__") else np.asarray(X)) == 1 and not assume_centered:
        raise ValueError("X has 1 sample, but a covariance needs at least 2 rows.")
    if moments.n_samples == moments.n_features > 2:
        data = check_data(X)[0]
        if len(data) == data.shape[1] and np.allclose(data, data.T, rtol=1e-6, atol=0):
            warnings.warn(
                "X is square and symmetric, like a covariance matrix, but it is being read as "
                'one observation a row. If it is a covariance, use covariance="precomputed".',
                SuspiciousFitWarning,
                stacklevel=5,
            )
