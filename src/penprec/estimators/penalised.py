"""The penalised estimator at a given penalty."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from penprec._utils.progress import shows_progress
from penprec.api import solve
from penprec.core.problem import MAX_ITER, Diagonal
from penprec.estimators.base import GaussianEstimator
from penprec.penalties import L1, LowRank
from penprec.typing import Penalise


@dataclass(eq=False, repr=False, kw_only=True)
class Penalised(GaussianEstimator):
    """The options that `PenalisedPrecision` shares with the selectors."""

    penalty: Any = field(default=L1(0.01), kw_only=False)
    diagonal: Diagonal = None
    latent: LowRank | None = None
    penalise: Penalise = "precision"
    covariance: Any = "empirical"
    standardise: bool = False
    existence: Literal["require", "local"] = "require"
    general_position: bool = False
    assume_centered: bool = False
    tol: float = 1e-4
    max_iter: int = MAX_ITER


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecision(Penalised):
    """A sparse Gaussian precision matrix, fitted only if the estimate exists.

    Maximises log det Θ − tr(SΘ) − Σ_i diagonal(θ_ii) − Σ_{i≠j} penalty(θ_ij).

    Parameters
    ----------
    penalty : Penalty or None, default=L1(0.01)
        The penalty on each off-diagonal entry. `L1(alpha)` is the graphical lasso.
    diagonal : DiagonalPenalty or "auto", optional
        The penalty on each diagonal entry. "auto" adds a weak one only where the estimate is
        not proved to exist without it.
    latent : LowRank, optional
        Hidden factors: Θ is then a sparse part, which the penalties see, less a low-rank one.
    penalise : {"precision", "partial_correlation"}, default="precision"
        What `penalty` applies to.
    covariance : str or callable, default="empirical"
        How S is computed from X: "empirical"; "pairwise" or "em" for data with gaps; "spearman",
        "kendall", "normal_scores" or "polychoric", which also allow gaps and put the results on a
        latent standard normal scale, as "truncated" does for zero-inflated columns; "clr" for
        compositions; or a function of the rows. "precomputed" takes X for S. See `penprec.moments`.
    standardise : bool, default=False
        Whether to penalise on the correlation scale. Results are in the data's units either way.
    existence : {"require", "local"}, default="require"
        "local" seeks a stationary point even where no maximum is proved to exist.
    general_position : bool, default=False
        Whether the existence check may assume that any rank(S) columns are independent.
    assume_centered : bool, default=False
        Whether the mean is known to be zero.
    tol : float, default=1e-4
        The bound on the largest violation of the optimality conditions, on the correlation scale.
    max_iter : int, default=10000
        The most sweeps and Newton steps.
    warm_start : bool, default=False
        Whether to start from the previous fit, if it has as many variables.

    Attributes
    ----------
    precision_, covariance_, partial_correlation_ : ndarray of shape (p, p)
        The estimate, its inverse and its partial correlations, built on first use.
    sparse_precision_ : scipy.sparse.csr_array
        The estimate, sparse.
    adjacency_, n_edges_ : ndarray of bool of shape (p, p), and int
        The graph, and its number of edges.
    sparse_part_, loadings_, n_factors_ : ndarray of shape (p, p), of shape (p, r), and int
        With hidden factors, `precision_` is `sparse_part_ - loadings_ @ loadings_.T`.
    gaussian_ : Gaussian
        The fitted law, to which the tables, samples and scores are delegated.
    location_ : ndarray of shape (p,)
        The mean, which is 0 on a latent scale.
    existence_ : ExistenceReport
        Why the estimate exists.
    solution_ : Solution
        The estimate with its optimality residual, duality gap and objective.
    n_iter_ : int
        The sweeps and Newton steps taken.

    Examples
    --------
    >>> from penprec import PenalisedPrecision
    >>> from penprec.datasets import make_chain
    >>> from penprec.penalties import MCP
    >>> X = make_chain(500, 10, random_state=0).X
    >>> PenalisedPrecision(MCP(0.2), standardise=True).fit(X).solution_.n_edges
    9
    """

    warm_start: bool = False

    @shows_progress
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        n_samples: float | None = None,
        covariates: Any = None,
    ) -> Self:
        start = vars(self).get("solution_") if self.warm_start else None
        moments = self._begin_fit(self._input(X, covariates), sample_weight, n_samples)
        names = (
            "diagonal",
            "latent",
            "penalise",
            "standardise",
            "existence",
            "general_position",
            "tol",
        )
        options = {name: getattr(self, name) for name in (*names, "max_iter")}
        options["init"] = start if start and start.entries.size == moments.n_features else None
        return self._end_fit(X, moments, solve(moments, self.penalty, **options))

    fit.__doc__ = GaussianEstimator.fit.__doc__
