"""The estimator that chooses the penalty's strength by the stability of its graph."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from penprec._utils.progress import shows_progress
from penprec._utils.validation import as_generator
from penprec.estimators.selectors import GridSelector
from penprec.selection.global_test import finds_dependence
from penprec.selection.stars import LARGEST_SHARE, draw_subsamples, select_stable
from penprec.typing import Floats


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecisionStARS(GridSelector):
    """A sparse precision matrix, with the least penalty at which subsamples agree on the graph.

    This is the stability approach to regularisation selection of Liu, Roeder and Wasserman (2010).
    Moments are computed, and existence is decided, again in each subsample.

    Parameters
    ----------
    threshold : float, default=0.05
        The largest instability allowed: the chance that two subsamples disagree about a pair.
        With too few rows for any graph to reach it, it is lowered, with a warning.
    n_subsamples : int, default=20
        How many subsamples to draw, each without replacement.
    subsample_size : int or float, optional
        The rows in each or, below 1, their share. By default the lesser of 10√n and 0.8n, and
        more if correlated variables would otherwise get no edge.
    random_state : int, Generator or RandomState, optional
        Seeds the subsamples.
    n_jobs : int, optional
        The number of joblib workers, which are threads by default. With 100 variables or more,
        it defaults to the cores that BLAS may use. It does not change the result.
    penalty, alphas, alpha_min_ratio, early_stopping, global_test, progress
        As in `PenalisedPrecisionCV`.
    refit_unpenalised, diagonal, standardise, latent
        As in `PenalisedPrecisionCV`.
    penalise, covariance, existence, general_position, assume_centered, tol, max_iter
        As in `PenalisedPrecision`.

    Attributes
    ----------
    alpha_, penalty_, alphas_, selection_, cv_results_, best_estimator_
        As in `PenalisedPrecisionCV`.
    edge_frequencies_ : scipy.sparse.csr_array of shape (p, p)
        The share of the subsamples that have each edge at `alpha_`.

    Examples
    --------
    >>> from penprec import PenalisedPrecisionStARS
    >>> from penprec.datasets import make_chain
    >>> from penprec.penalties import MCP
    >>> X = make_chain(500, 30, random_state=0).X
    >>> PenalisedPrecisionStARS(MCP(), threshold=0.03, random_state=0).fit(X).solution_.n_edges
    29
    """

    threshold: float = 0.05
    n_subsamples: int = 20
    subsample_size: float | None = None
    random_state: Any = None
    n_jobs: int | None = None

    @shows_progress
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, covariates: Any = None) -> Self:  # type: ignore[override]
        """Choose alpha and fit the model.

        Parameters
        ----------
        X : array-like of shape (n, p)
            The data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n,), optional
            A row of whole weight w can be drawn w times. Other weights stay with their rows.
        covariates : array-like of shape (n, q), or names of columns of X, optional
            What to regress out first. A data frame may have categorical columns.

        Returns
        -------
        self
        """
        moments, rows = self._begin_resampling(self._input(X, covariates), sample_weight)
        rows = replace(rows, make_path=self._path_maker(latent := self._latent_for(moments)))
        random = as_generator(self.random_state)
        inflation, size = float(np.mean(moments.sizes.inflation)), self.subsample_size
        options = self._candidates, self.threshold, self.n_jobs, self.progress
        while True:
            draws = draw_subsamples(rows, self.n_subsamples, size, random, inflation)
            choice, frequencies = select_stable(moments, rows, draws, *options)
            # With few variables, one true edge in some of the subsamples can break the threshold.
            size = (3 * rows.n_rows + len(draws[0])) // 4
            is_default = self.subsample_size is None and isinstance(self.alphas, Integral)
            can_grow = is_default and size <= LARGEST_SHARE * rows.n_rows - 1
            if choice.solution.n_edges or not (can_grow and finds_dependence(moments)):
                break
        solution, self.edge_frequencies_ = self._adopt(moments, choice, latent), frequencies
        return self._end_fit(X, moments, solution)

    def edges(self) -> Any:
        """Return the edges, each with its `inclusion_frequency` among the subsamples."""
        return self._network.edge_table(**self._frequencies())

    def to_networkx(self, communities: Any = None) -> Any:
        """Return the graph as `Gaussian.to_networkx` does, with each `inclusion_frequency`."""
        return self._network.to_networkx(
            self._gaussian._node_columns(communities), self._frequencies()
        )

    def _frequencies(self) -> dict[str, Floats]:
        ends = self._network.ends
        return {
            "inclusion_frequency": self.edge_frequencies_[tuple(ends)] if ends.size else np.empty(0)
        }
