"""What an estimator of one network has: `fit`, and the attributes and methods of its Gaussian."""

import math
from dataclasses import is_dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from penprec._utils.attributes import delegate
from penprec._utils.labels import read_square
from penprec._utils.pickling import Compact
from penprec._utils.progress import shows_progress
from penprec._utils.validation import (
    check_choice,
    check_number,
    describe_columns,
    has_text_columns,
    looks_like_covariance,
)
from penprec.core import Gaussian, Solution
from penprec.estimators.common import Estimator
from penprec.estimators.summary import (
    Summary,
    describe_diagonal,
    describe_ordinal,
    describe_samples,
    rounded_repr,
    summarise,
)
from penprec.moments import Moments, Table, project
from penprec.moments.chunked import Chunked
from penprec.moments.methods import allows_nan, check_values, is_precomputed, read_moments
from penprec.moments.summary import SampleSummary
from penprec.moments.table import is_chunked
from penprec.typing import Floats

#: A correlation matrix this near a semidefinite one is indefinite only by rounding in a file.
_ROUNDED = 1e-5


class GaussianEstimator(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """An estimator whose `_fit` turns moments into a solution."""

    covariance: Any
    assume_centered: bool
    solution_: Solution
    gaussian_: Gaussian
    #: The moments and their rows. A stored model has only their summary.
    _data: Moments | None = None
    _summary: SampleSummary | None = None
    _FITTED: ClassVar[tuple[str, ...]] = "_data", "_summary"

    @shows_progress
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        n_samples: float | None = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n, p)
            The data, in memory or as a Dask array or frame; or with
            covariance="precomputed", the covariance matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n,), optional
            Whole numbers count copies of a row. Of other weights, only the ratios matter.
        n_samples : float, optional
            The number of observations behind a precomputed covariance.
        covariates : array-like of shape (n, q), or names of columns of X, optional
            What to regress out first. A data frame may have categorical columns.

        Returns
        -------
        self

        Raises
        ------
        ExistenceError
            Unless the estimate is proved to exist. The message gives the cause and remedies.
        """
        moments = self._begin_fit(self._input(X, covariates), sample_weight, n_samples)
        return self._end_fit(X, moments, self._fit(moments))

    def _fit(self, moments: Moments) -> Solution:
        raise NotImplementedError

    def _begin_fit(self, X: Any, sample_weight: Any, n_samples: float | None) -> Moments:
        """Read what `_input` returned."""
        if not isinstance(X, Chunked):
            return self._moments(X, sample_weight, n_samples)
        if n_samples is not None:
            raise ValueError('n_samples goes with covariance="precomputed"; data have their own.')
        return X.reduce(self._method, sample_weight).moments(self._method, self.assume_centered)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Floats:
        """Fit the model, and whiten the same rows with the same covariates."""
        return self.fit(X, y, **params).transform(X, params.get("covariates"))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the variables' names, without any columns that are covariates."""
        design = (adjustment := self._gaussian._adjustment) and adjustment.design
        if input_features is not None and design and design.is_in_rows:
            input_features = [each for each in input_features if each not in (design.names or ())]
        return super().get_feature_names_out(input_features)

    def _moments(self, X: Any, sample_weight: Any, n_samples: float | None) -> Moments:
        return read_moments(X, self.covariance, sample_weight, n_samples, self.assume_centered)

    def _end_fit(self, X: Any, moments: Moments, solution: Solution) -> Self:
        if moments.names is not None and has_text_columns(X._meta if is_chunked(X) else X):
            self.feature_names_in_ = np.array(moments.names, dtype=object)
        self.n_features_in_, self.n_iter_ = moments.n_features, solution.n_iter
        self.gaussian_, self._data = solution.gaussian.of_data(moments), moments.kept()
        self.solution_ = solution
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the rows and S, which are kept only so that `debias` needs no more input."""
        state = dict(super().__getstate__())
        if state.get("_data") is not None:
            state |= {"_data": None, "_summary": self._sample_summary()}
        return state

    __copy__ = Compact.__copy__

    @property
    def _gaussian(self) -> Gaussian:
        if "solution_" not in vars(self):
            check_is_fitted(self)
        return self.gaussian_

    precision_ = delegate("_gaussian", Gaussian.precision)
    sparse_precision_ = delegate("_gaussian", Gaussian.sparse_precision)
    covariance_ = delegate("_gaussian", Gaussian.covariance)
    partial_correlation_ = delegate("_gaussian", Gaussian.partial_correlation)
    adjacency_ = delegate("_gaussian", Gaussian.adjacency)
    n_edges_ = delegate("_gaussian", Gaussian.n_edges)
    sparse_part_ = delegate("_gaussian", Gaussian.sparse_part)
    loadings_ = delegate("_gaussian", Gaussian.loadings)
    n_factors_ = delegate("_gaussian", Gaussian.n_factors)
    _network = delegate("_gaussian", Gaussian._network)
    edges = delegate("_gaussian", Gaussian.edges)
    nodes = delegate("_gaussian", Gaussian.nodes)
    communities = delegate("_gaussian", Gaussian.communities)
    to_frame = delegate("_gaussian", Gaussian.to_frame)
    to_networkx = delegate("_gaussian", Gaussian.to_networkx)
    sample = delegate("_gaussian", Gaussian.sample)
    conditional_mean = delegate("_gaussian", Gaussian.conditional_mean)
    conditional_covariance = delegate("_gaussian", Gaussian.conditional_covariance)

    @property
    def location_(self) -> Floats:
        """The mean. A precomputed covariance has none, and gets zeros until one is assigned."""
        return self._gaussian.location

    @location_.setter
    def location_(self, mean: Any) -> None:
        self.gaussian_ = self._gaussian.with_location(mean)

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
            The matrix to compare with. Labelled columns are matched by name.
        norm : {"frobenius", "spectral"}, default="frobenius"
            The norm of the difference.
        scaling : bool, default=True
            Whether to divide the squared norm by p.
        squared : bool, default=True
            Whether to return the squared norm.
        """
        check_choice("norm", norm, ("frobenius", "spectral"))
        law = self._gaussian
        other = read_square(comp_cov, law.entries.size, law.names, "comp_cov")
        error = other - law.covariance
        square = np.linalg.norm(error, "fro" if norm == "frobenius" else 2) ** 2
        square /= len(error) if scaling else 1
        return float(square if squared else math.sqrt(square))

    def _table(self, X: Any, covariates: Any = None) -> Table:
        """Read new rows, with scikit-learn's errors for columns that do not match."""
        table = self._gaussian._aligned(
            X, covariates, partial(validate_data, self, reset=False, skip_check_array=True)
        )
        check_values(table, allows_nan(getattr(self, "covariance", None)))
        return table

    def mahalanobis(self, X: Any, covariates: Any = None) -> Floats:
        """Return each row's squared Mahalanobis distance from `location_`, skipping its gaps."""
        return self._gaussian.mahalanobis(self._table(X, covariates))

    def score_samples(self, X: Any, covariates: Any = None) -> Floats:
        """Return the log density of each row's observed values, or of their normal scores."""
        return self._gaussian.score_samples(self._table(X, covariates))

    def transform(self, X: Any, covariates: Any = None) -> Floats:
        """Whiten the rows, as `Gaussian.transform` does."""
        return self._gaussian.transform(self._table(X, covariates))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> float:
        """Return the mean of `score_samples`. `y` is ignored.

        With covariance="precomputed", a square symmetric X is read as the test rows' covariance.
        """
        if is_chunked(X) and self._gaussian._margins is None and not self._gaussian._is_log_ratio:
            design = (adjustment := self._gaussian._adjustment) and adjustment.design
            names = covariates or (design and design.names)
            X, sample_weight = Chunked(X, names).reduce("empirical", sample_weight)[:2]
            covariates = None
        table, names = self._table(X, covariates), self._gaussian.names
        is_matrix = is_precomputed(getattr(self, "covariance", None))
        if not (is_matrix and looks_like_covariance(Table.read(X).values)):
            return self.gaussian_.score(table, sample_weight)
        if sample_weight is not None:
            raise ValueError("sample_weight needs data, but X is a covariance matrix.")
        moments = Moments.from_matrix(read_square(X, table.n_features, names, "X"), what="X")
        change = (project(moments).matrix - moments.matrix) / np.outer(moments.scale, moments.scale)
        if np.abs(change).max() > _ROUNDED:
            raise ValueError(
                "X is an indefinite covariance matrix, which would reward a huge precision "
                "without bound. Score penprec.moments.project(X).matrix instead."
            )
        return self.gaussian_.score_moments(moments)

    def summary(self, top: int = 5, names: Any = None) -> Summary:
        """Describe the fit and its graph in a few lines.

        Parameters
        ----------
        top : int, default=5
            How many of the strongest edges to list.
        names : sequence of str, optional
            A name for each variable, in place of the data's.

        Returns
        -------
        str
        """
        check_number("top", top, integer=True)
        facts = self._fit_facts() | self._sample_facts()
        return summarise(type(self).__name__, facts, self._network.renamed(names), top)

    def _fit_facts(self) -> dict[str, str]:
        """Return the summary's lines on how the model was fitted."""
        solution, is_auto = self._solution, getattr(self, "diagonal", None) == "auto"
        outcome = "yes" if solution.converged else "NO"
        facts = {
            "Penalty": rounded_repr(solution.penalty),
            "Diagonal": describe_diagonal(solution, is_auto, self._sample_summary().variances),
            "Existence": solution.existence.verdict.replace("_", " "),
            "Converged": f"{outcome} (optimality residual {solution.kkt_residual:.1e})",
        }
        if self.n_factors_:
            facts["Hidden factors"] = f"{self.n_factors_}, by {rounded_repr(solution.latent)}"
        if adjustment := self._gaussian._adjustment:
            columns = range(len(adjustment.design.levels))
            facts["Covariates"] = describe_columns(columns, adjustment.design.names)
        if coupling := getattr(self, "coupling_", None):
            facts["Coupling"] = f"{rounded_repr(coupling)}, with the other groups"
        if selection := getattr(self, "selection_", None):
            count = len(selection.alphas)
            facts["Chosen by"] = f"{selection.label}, of {count} alpha{'s' * (count > 1)}"
        if isinstance(covariance := getattr(self, "covariance", None), str) or is_dataclass(
            covariance
        ):
            facts["Covariance"] = str(covariance)
        return facts

    def _sample_facts(self) -> dict[str, str]:
        facts, margins = {}, self._gaussian._margins
        is_ordinal = margins is not None and (margins.linear.any() or margins.noise.any())
        if margins is not None and is_ordinal and "truncated" not in repr(self._method):
            facts["Ordinal"] = describe_ordinal(margins.noise > 0, self._solution.names)
        if (sample := self._sample_summary()).n_samples is not None:
            facts["Samples"] = describe_samples(sample.n_samples, sample.sizes)
        return facts

    def _sample_summary(self) -> SampleSummary:
        summary = self._summary if self._data is None else SampleSummary.of(self._data)
        assert summary is not None
        return summary
