"""scikit-learn's graphical lasso interface, on penprec's solver and cross-validation."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from penprec._utils.linalg import cholesky, invert_factor
from penprec._utils.validation import check_choice, check_number
from penprec.api import solve
from penprec.core import Gaussian, Options, Problem, Solution, SparseSymmetric
from penprec.estimators.base import GaussianEstimator
from penprec.exceptions import ExistenceError
from penprec.fitting import PathSolver, fit
from penprec.moments import Moments, estimate, read_table
from penprec.moments.methods import read_moments, with_covariates
from penprec.penalties import L1, Penalty
from penprec.selection.choice import require_estimate
from penprec.selection.cv import Fold, is_past_best_score, make_folds, score_columns
from penprec.selection.grid import AlphaGrid, GridOptions, read_alphas
from penprec.selection.path import PathScores, mean_of, score_paths, tabulate
from penprec.selection.samples import Dataset
from penprec.solvers.block import State
from penprec.typing import Floats

EPS = sys.float_info.epsilon
DEFAULT_TOL = 1e-4
#: Up to so many variables, a fit goes on to this accuracy. `GraphicalLasso` gives the reason.
FEW_VARIABLES, FULL_ACCURACY = 10, 1e-10
#: The first grid spans this ratio, and so does each step below its end.
SPAN = 0.01
#: A grid is cut short only this far below its best alpha, and only on a graph with this share of
#: the pairs and this many edges. A sparser one may have weak edges to come, and costs little.
FAR_BELOW, DENSE_SHARE, DENSE_EDGES = 1.5, 0.2, 300
#: A fold's fit is only scored, and at this tolerance its score is good to about 1e-4.
FOLD_TOL = 1e-3


class BaseGraphicalLasso(GaussianEstimator):
    """What scikit-learn's solver options and convergence attributes mean here."""

    mode: str
    tol: float
    enet_tol: float
    max_iter: int
    verbose: bool | int
    eps: float

    @property
    def costs_(self) -> list[tuple[float, float]]:
        """One pair: the final cost, as scikit-learn defines it, and the duality gap."""
        solution = self._solution
        assert solution.duality_gap is not None
        constant = 2 * self.n_features_in_ * math.log(2 * math.pi)
        return [(constant - solution.objective, solution.duality_gap)]

    def _moments(self, X: Any, sample_weight: Any, n_samples: float | None) -> Moments:
        covariance = getattr(self, "covariance", None)
        check_choice("covariance", covariance, (None, "precomputed"))
        return read_moments(
            X, covariance or "empirical", sample_weight, n_samples, self.assume_centered
        )

    def _check_options(self) -> None:
        check_choice("mode", self.mode, ("cd", "lars"))
        check_number("tol", self.tol, closed="()")
        check_number("enet_tol", self.enet_tol, closed="(]")
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("eps", self.eps, closed="[]")
        if self.verbose not in (True, False):
            check_number("verbose", self.verbose, integer=True)

    def _fit_at(self, X: Any, moments: Moments, alpha: float) -> Self:
        # A sweep does far less than one of scikit-learn's iterations, which solves p lassos in
        # full. Squaring keeps a tiny max_iter a tight limit, and makes 100 the limit of `solve`.
        budget = int(self.max_iter) ** 2
        penalty = L1(finite_alpha(alpha, moments))
        with self._own_remedies():
            solution = solve(moments, penalty, tol=self.tol, max_iter=budget)
        solution, sweeps = self._refine(moments, solution, budget)
        self._end_fit(X, moments, solution)
        self.n_iter_ = math.ceil(math.sqrt(sweeps))
        if self.verbose:
            cost, gap = self.costs_[-1]
            print(f"[graphical_lasso] {sweeps} sweeps, cost {cost:.6e}, dual gap {gap:.3e}")
        return self

    @contextmanager
    def _own_remedies(self) -> Iterator[None]:
        """Reword a refusal, whose remedies name options that this interface does not have."""
        try:
            yield
        except ExistenceError as error:
            own = re.sub(r"`penalty=L1\((?:alpha=)?([^)]*)\)`", r"`alpha=\1`", str(error))
            own = re.sub(r"(?m)^- (?=.*\b(?!alpha)\w+=)", "- With PenalisedPrecision: ", own)
            raise ExistenceError(own, error.report) from None

    def _refine(self, moments: Moments, solution: Solution, budget: int) -> tuple[Solution, int]:
        """Go beyond `tol` where that is wanted and possible. Also return all the sweeps made."""
        goal = self.enet_tol if self.enet_tol < DEFAULT_TOL else math.inf
        if moments.n_features <= FEW_VARIABLES:
            goal = min(goal, FULL_ACCURACY)
        n_sweeps = solution.n_iter
        if not solution.converged or solution.kkt_residual <= goal or n_sweeps >= budget:
            return solution, n_sweeps
        options = Options(min(goal, self.tol), budget - n_sweeps)
        finer = fit(Problem(moments, solution.penalty), options, State(solution.entries))
        return (finer if finer.converged else solution), n_sweeps + finer.n_iter


def finite_alpha(alpha: float, moments: Moments) -> float:
    """Stand in for an infinite alpha, by one that leaves no edge on any subset of the rows."""
    if alpha < math.inf:
        return float(alpha)
    return float(2 * (moments.n_samples or 1) * moments.variances.max())


@dataclass(eq=False, repr=False, kw_only=True)
class GraphicalLasso(BaseGraphicalLasso):
    """The l1-penalised precision matrix, as in `sklearn.covariance.GraphicalLasso`.

    Parameters
    ----------
    alpha : float, default=0.01
        The penalty on each off-diagonal entry.
    mode : {"cd", "lars"}, default="cd"
        Has no effect: the optimum is unique, and one solver finds it.
    covariance : "precomputed", optional
        Whether X is a covariance matrix. By default it is data.
    tol : float, default=1e-4
        The bound on the duality gap, and on the largest violation of the optimality conditions
        on the correlation scale. With up to 10 variables the fit goes on to 1e-10, because there
        scikit-learn ends far inside its tolerance, and results that were stored from it would
        otherwise change in their fifth digit.
    enet_tol : float, default=1e-4
        Below its default, an accuracy to reach after `tol`, if rounding and `max_iter` allow.
    max_iter : int, default=100
        The most iterations, where k iterations are k² sweeps or Newton steps.
    verbose : bool, default=False
        Whether to print the final cost and duality gap.
    eps : float, default=machine epsilon
        Has no effect: it belongs to LARS.
    assume_centered : bool, default=False
        Whether the mean is known to be zero.

    Attributes
    ----------
    precision_, covariance_ : ndarray of shape (p, p)
        The estimate and its inverse.
    location_ : ndarray of shape (p,)
        The mean.
    n_iter_ : int
        The iterations used, in the sense of `max_iter`.
    costs_ : list of (float, float)
        One pair: the final cost and duality gap.
    solution_, existence_, sparse_precision_, partial_correlation_
        As in `PenalisedPrecision`.

    Examples
    --------
    >>> from penprec import GraphicalLasso
    >>> from penprec.datasets import make_chain
    >>> X = make_chain(500, 10, random_state=0).X
    >>> GraphicalLasso(alpha=0.2).fit(X).precision_.shape
    (10, 10)
    """

    alpha: float = field(default=0.01, kw_only=False)
    mode: str = "cd"
    covariance: str | None = None
    tol: float = DEFAULT_TOL
    enet_tol: float = DEFAULT_TOL
    max_iter: int = 100
    verbose: bool | int = False
    eps: float = EPS
    assume_centered: bool = False

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:  # type: ignore[override]
        """Fit the model to data, or with covariance="precomputed" to a covariance matrix.

        Raises
        ------
        ExistenceError
            Unless the estimate is proved to exist. The message gives the cause and remedies.
        """
        moments = self._begin_fit(self._input(X, covariates), None, None)
        self._check_options()
        if not isinstance(self.alpha, Real) and hasattr(self.alpha, "__len__"):
            raise TypeError(
                "alpha must be one number. For one value an edge, use "
                "PenalisedPrecision(L1(1.0, weights=alpha))."
            )
        check_number("alpha", self.alpha, closed="[]")
        return self._fit_at(X, moments, self.alpha)


def graphical_lasso(
    emp_cov: Any,
    alpha: float,
    *,
    mode: str = "cd",
    tol: float = DEFAULT_TOL,
    enet_tol: float = DEFAULT_TOL,
    max_iter: int = 100,
    verbose: bool | int = False,
    return_costs: bool = False,
    eps: float = EPS,
    return_n_iter: bool = False,
) -> tuple[Any, ...]:
    """Fit the graphical lasso to a covariance, as `sklearn.covariance.graphical_lasso` does.

    Parameters
    ----------
    emp_cov : array-like of shape (p, p)
        The covariance matrix.
    alpha, mode, tol, enet_tol, max_iter, verbose, eps
        As in `GraphicalLasso`.
    return_costs, return_n_iter : bool, default=False
        Whether to return `costs` and `n_iter`.

    Returns
    -------
    covariance, precision : ndarray of shape (p, p)
        The inverse of the estimate, and the estimate.
    costs : list of (float, float)
        One pair: the final cost and duality gap. Only with `return_costs`.
    n_iter : int
        The iterations used. Only with `return_n_iter`.

    Examples
    --------
    >>> from penprec import graphical_lasso
    >>> covariance, precision = graphical_lasso([[1.0, 0.6], [0.6, 1.0]], 0.1)
    >>> covariance.round(3)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    check_choice("return_costs", return_costs, (True, False))
    check_choice("return_n_iter", return_n_iter, (True, False))
    model = GraphicalLasso(
        alpha, mode=mode, covariance="precomputed", tol=tol, enet_tol=enet_tol,
        max_iter=max_iter, verbose=verbose, eps=eps,
    ).fit(Moments.from_matrix(emp_cov, what="emp_cov"))  # fmt: skip
    costs = [model.costs_] if return_costs else []
    n_iter = [model.n_iter_] if return_n_iter else []
    return model.covariance_, model.precision_, *costs, *n_iter


@dataclass(eq=False, repr=False, kw_only=True)
class GraphicalLassoCV(BaseGraphicalLasso):
    """The graphical lasso with a cross-validated alpha, as in scikit-learn's class of this name.

    Parameters
    ----------
    alphas : int or array-like, default=4
        The candidates, or how many to place in each refinement of the grid.
    n_refinements : int, default=4
        The number of grids, each around the best alpha so far. Unused if candidates are given.
        A grid ends where the score falls on dense graphs, and its other points refine the choice.
    cv : int, splitter or iterable of (train, test), optional
        The folds. By default, five consecutive blocks of rows.
    tol, enet_tol, max_iter, mode, eps
        As in `GraphicalLasso`. `enet_tol` and `max_iter` concern the final fit. Folds are
        solved to 10 × `tol`, up to 1e-3, but never more tightly than `tol`.
    n_jobs : int, optional
        The number of joblib workers, threads by default. It does not change the result.
    verbose : bool or int, default=False
        Whether to print the best alpha after each refinement, and the final cost.
    assume_centered : bool, default=False
        Whether the mean is known to be zero, in the folds too.

    Attributes
    ----------
    alpha_ : float
        The chosen alpha.
    cv_results_ : dict of ndarray
        "alphas" in decreasing order, with "split0_test_score" and so on, "mean_test_score" and
        "std_test_score". The last entry, for alpha = 0, is for reference and is never chosen.
        Its score is −∞ in a fold that has no unpenalised estimate.
    precision_, covariance_, location_, n_iter_, costs_, solution_
        As in `GraphicalLasso`.

    Examples
    --------
    >>> from penprec import GraphicalLassoCV
    >>> from penprec.datasets import make_chain
    >>> X = make_chain(500, 10, random_state=0).X
    >>> GraphicalLassoCV(alphas=[0.5, 0.02]).fit(X).alpha_
    0.02
    """

    alphas: int | Iterable[float] = 4
    n_refinements: int = 4
    cv: Any = None
    tol: float = DEFAULT_TOL
    enet_tol: float = DEFAULT_TOL
    max_iter: int = 100
    mode: str = "cd"
    n_jobs: int | None = None
    verbose: bool | int = False
    eps: float = EPS
    assume_centered: bool = False

    def fit(self, X: Any, y: Any = None, covariates: Any = None, **params: Any) -> Self:  # type: ignore[override]
        """Choose alpha and fit the model. `y` and `params`, such as `groups`, go to the splitter.

        Raises
        ------
        ExistenceError
            If a column is constant. The message names it.
        """
        self._forget_fit()
        table = read_table(with_covariates(X, covariates, "empirical"))
        moments = self._begin_fit(table, None, None)
        self._check_options()
        check_number("n_refinements", self.n_refinements, 1, integer=True)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).splitter.split
        make_path = partial(_lasso_path, Options(max(self.tol, min(10 * self.tol, FOLD_TOL))))
        fitting = moments.variances, make_path, L1()
        rows = Dataset(table, *fitting, assume_centered=self.assume_centered)
        folds = make_folds(rows, check_cv(self.cv).split(rows.table.values, y, **params))
        with self._own_remedies():
            alphas, scores = self._search(make_path(moments, L1()), folds)
        alpha, scores = float(alphas[_best(scores)]), np.c_[scores, list(map(_unpenalised, folds))]
        self._fit_at(X, moments, alpha)
        self.alpha_ = alpha
        self.cv_results_ = {"alphas": np.append(alphas, 0)} | score_columns(scores)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata given to `fit` to the splitter."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=mapping)

    def _search(self, whole: PathSolver, folds: Sequence[Fold]) -> tuple[Floats, Floats]:
        """Return the decreasing alphas that were tried, and their scores with one row a fold."""
        problem, is_automatic = whole.problem, isinstance(self.alphas, Integral)
        if is_automatic:
            values = AlphaGrid(problem, GridOptions(self.alphas, SPAN)).head()
        else:
            values = _given_alphas(self.alphas)
        centred, size = [_RecentredFold(**vars(fold)) for fold in folds], len(values)
        total = size * self.n_refinements if is_automatic else size
        alphas, scores = np.empty(0), np.empty((len(folds), 0))
        while True:
            finite = [finite_alpha(alpha, problem.moments) for alpha in values]
            grid = AlphaGrid(problem, GridOptions(finite))
            if not len(alphas):
                require_estimate(whole, grid)
            stop = partial(_is_dense_and_falling if is_automatic else is_past_best_score, grid)
            paths = score_paths(centred, grid, stop, self.n_jobs)
            alphas = np.append(alphas, values[: len(tabulate(paths, problem)["alpha"])])
            scores = np.hstack([scores, [path.values for path in paths]])
            order = np.argsort(-alphas, kind="stable")
            alphas, scores = alphas[order], scores[:, order]
            best = alphas[_best(scores)]
            if self.verbose:
                print(f"[GraphicalLassoCV] {len(alphas)} of {total} alphas, best {best:.4g}")
            if len(alphas) == total or not is_automatic:
                return alphas, scores
            values = _grid_around(best, alphas, size, total - len(alphas))


def _lasso_path(options: Options, moments: Moments, penalty: Penalty) -> PathSolver:
    return PathSolver(Problem(moments, penalty), options)


def _is_dense_and_falling(grid: AlphaGrid, paths: Sequence[PathScores]) -> bool:
    """End a grid once the score falls on dense graphs, where fits cost the most."""
    scores = mean_of([path.values for path in paths])
    is_far = grid[int(np.argmax(scores))] >= FAR_BELOW * grid[len(scores) - 1]
    is_dense = mean_of([path.n_edges[-1:] for path in paths])[0] >= max(
        DENSE_SHARE * grid.n_pairs, DENSE_EDGES
    )
    return bool(is_far and is_dense and scores[-1] < scores[-2])


@dataclass(frozen=True, eq=False)
class _RecentredFold(Fold):
    """A fold whose test rows are centred on their own mean, as scikit-learn scores them."""

    def _test_moments(self, train: Moments) -> Moments:
        # One row less its own mean is zero, which would always favour the smallest alpha.
        if self.rows.assume_centered or len(self.test) == 1:
            return super()._test_moments(train)
        return estimate(self.rows.table.take(self.test))


def _given_alphas(alphas: Any) -> Floats:
    is_list = isinstance(alphas, Iterable) and not isinstance(alphas, str)
    for value in (alphas := list(alphas)) if is_list else ():
        # Code written for scikit-learn may match its messages, but its check lets NaN through.
        check_scalar(value, "alphas", Real, min_val=0, include_boundaries="neither")
    return read_alphas(alphas, closed="(]")


def _best(scores: Floats) -> int:
    """Return the last column with the highest mean."""
    return scores.shape[1] - 1 - int(np.argmax(scores.mean(axis=0)[::-1]))


def _grid_around(best: float, tried: Floats, size: int, left: int) -> Floats:
    """Return alphas between the neighbours of the best, or below it if it is the smallest."""
    # A grid of odd size tries its centre again, up to rounding. That is no neighbour.
    above, below = tried[tried > best * (1 + 1e-9)], tried[tried < best * (1 - 1e-9)]
    high = above.min() if len(above) and len(below) else best
    low = below.max() if len(below) else SPAN * best
    count = size if left >= size else left + left % 2
    return np.geomspace(high, low, count + 2)[1:-1][:left]


def _unpenalised(fold: Fold) -> float:
    """Return a fold's score at alpha = 0, or −∞ if it has no estimate there."""
    train = fold.rows.moments(fold.train, None, fold.name)
    if not train.spectrum.definite or (factor := cholesky(train.matrix)) is None:
        return -math.inf
    law = Gaussian(SparseSymmetric.from_dense(invert_factor(factor)), None)
    return law.score_moments(fold.rows.held_out(train, fold.test))
