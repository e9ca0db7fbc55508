"""The estimators that choose the penalty's strength."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.utils import _safe_indexing, indexable

from penprec._utils.progress import shows_progress
from penprec._utils.validation import as_generator, check_choice, check_number, check_sample_weight
from penprec.core import Options, Problem, Solution
from penprec.core.problem import Diagonal
from penprec.estimators.penalised import Penalised, PenalisedPrecision
from penprec.fitting import PathSolver
from penprec.latent.fitting import LatentPath, path_solver
from penprec.moments import Moments, Table, read_table
from penprec.moments.chunked import COUNTED, Chunked, FoldOf
from penprec.moments.methods import is_precomputed
from penprec.penalties import L1, LowRank, Penalty
from penprec.selection.choice import Choice, explain_extremes
from penprec.selection.criteria import Criterion, minimise_criterion
from penprec.selection.cv import cross_validate, fold_numbers, make_folds, split_rows
from penprec.selection.edge_count import match_edges, read_target
from penprec.selection.global_test import finds_dependence
from penprec.selection.grid import GridOptions
from penprec.selection.rank import choose_rank
from penprec.selection.refit import refit_on_graph
from penprec.selection.samples import Dataset, MakePath, with_noise_weights
from penprec.selection.stars import LARGEST_SHARE, draw_subsamples, select_stable
from penprec.typing import Floats, Indices


def _make_path(
    problem: dict[str, Any], options: Options, latent: Any, moments: Moments, penalty: Penalty
) -> PathSolver:
    return path_solver(Problem.bind(moments, penalty, **problem), options, latent)


@dataclass(eq=False, repr=False, kw_only=True)
class Selector(Penalised):
    """An estimator whose `_choose` picks an alpha."""

    penalty: Penalty = field(default=L1(), kw_only=False)
    diagonal: Diagonal = "auto"
    standardise: bool = True
    refit_unpenalised: bool = False

    def _choose(self, whole: PathSolver) -> Choice:
        raise NotImplementedError

    def _fit(self, moments: Moments) -> Solution:
        latent = self._latent_for(moments)
        whole = self._path_maker(latent)(moments, self._weighted_penalty(moments))
        return self._adopt(moments, self._choose(whole), latent)

    def _latent_for(self, moments: Moments) -> LowRank | None:
        """Return `latent`, with its rank chosen by this selector's criterion, or else by EBIC."""
        if not (isinstance(self.latent, LowRank) and self.latent == LowRank()):
            return self.latent
        criterion = Criterion(
            moments, getattr(self, "criterion", "ebic"), getattr(self, "gamma", 0.5), "refit"
        )
        # The lasso serves for any penalty here, since it is quick and each graph is refitted.
        own = self._weighted_penalty(moments)
        penalty = L1(weights=own.weights, positive=own.positive, negative=own.negative)
        return choose_rank(lambda latent: self._path_maker(latent)(moments, penalty), criterion)

    def _path_maker(self, latent: LowRank | None) -> MakePath:
        names = "diagonal", "penalise", "standardise", "general_position"
        return partial(
            _make_path, {name: getattr(self, name) for name in names}, self._options, latent
        )

    @property
    def _options(self) -> Options:
        return Options(self.tol, self.max_iter, self.existence)

    def _weighted_penalty(self, moments: Moments) -> Penalty:
        check_choice("refit_unpenalised", self.refit_unpenalised, (True, False))
        if not isinstance(self.penalty, Penalty):
            raise TypeError(
                f"penalty must be a penalty whose strength can be chosen, such as L1() or MCP(), "
                f"not {self.penalty!r}."
            )
        return with_noise_weights(self.penalty, moments)

    def _estimator(self, **changes: Any) -> PenalisedPrecision:
        options = {each.name: getattr(self, each.name) for each in fields(Penalised)}
        return PenalisedPrecision(**options | changes)

    def _adopt(self, moments: Moments, choice: Choice, latent: LowRank | None) -> Solution:
        """Set the attributes of a choice, and return its final fit."""
        solution, alpha = choice.solution, choice.selection.alpha
        penalty = replace(self._weighted_penalty(moments), **choice.shape or {}).with_alpha(alpha)
        best = self._estimator(penalty=penalty, latent=latent)
        if not isinstance(self, PenalisedPrecisionEdges):
            explain_extremes(choice)
        if self.refit_unpenalised:
            solution = refit_on_graph(moments, self._options, solution)
            best.set_params(
                penalty=solution.penalty, diagonal=None, existence="require", latent=solution.latent
            )
        solution.warn_unless_converged(self._options)
        self.selection_, self.cv_results_ = choice.selection, deepcopy(choice.results)
        self.alpha_, self.alphas_, self.penalty_ = alpha, choice.selection.alphas.copy(), penalty
        self.best_estimator_, self.latent_ = best, latent
        if choice.path is not None:
            self.path_ = choice.path
        return solution

    def _end_fit(self, X: Any, moments: Moments, solution: Solution) -> Self:
        self.best_estimator_._end_fit(X, moments, solution)
        return super()._end_fit(X, moments, solution)


@dataclass(eq=False, repr=False, kw_only=True)
class GridSelector(Selector):
    """A selector that scores a grid of alpha."""

    alphas: int | Iterable[float] = 30
    alpha_min_ratio: float | None = None
    early_stopping: bool = True
    global_test: bool = True
    progress: bool = True

    @property
    def _candidates(self) -> GridOptions:
        return GridOptions(self.alphas, self.alpha_min_ratio, self.early_stopping, self.global_test)

    def _begin_resampling(self, X: Any, sample_weight: Any) -> tuple[Moments, Dataset]:
        """Read what `_input` returned, and keep its rows."""
        if is_precomputed(self.covariance):
            raise ValueError(
                f'{type(self).__name__} resamples rows, which covariance="precomputed" does not '
                "have. Pass the data, or use PenalisedPrecisionIC with n_samples."
            )
        table = read_table(X.X if isinstance(X, Chunked) else X, self.covariance)
        moments = self._moments(table, sample_weight, None)
        weights = check_sample_weight(sample_weight, len(table))
        return moments, self._dataset(moments, table, self.covariance, weights)

    def _dataset(self, moments: Moments, table: Table, covariance: Any, weights: Any) -> Dataset:
        fitting = moments.variances, self._path_maker(None), self._weighted_penalty(moments)
        return Dataset(table, *fitting, covariance, weights, self.assume_centered)


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecisionCV(GridSelector):
    """A sparse precision matrix, with the penalty's strength and shape chosen by cross-validation.

    Moments are computed, and existence is decided, again in each fold. An alpha that has no
    estimate in some fold is no candidate, and a warning names the fold and the remedy.

    Parameters
    ----------
    penalty : Penalty, default=L1()
        The penalty. Its own alpha is ignored.
    alphas : int or sequence of float, default=30
        The candidates, or how many to place from the empty graph downwards. Such a grid is
        extended while its last alpha is the best.
    alpha_min_ratio : float, optional
        Where an automatic grid is planned to end, as in `solve_path`.
    early_stopping : bool, default=True
        Whether to leave out the rest of an automatic grid once the choice is clearly passed. With
        100 variables or more the grid is also searched, and folds are solved more roughly.
    global_test : bool, default=True
        Whether an automatic grid gives the empty graph unless a test of all the correlations
        together finds some dependence, at the 5% level.
    shapes : dict or list of dict, optional
        Values to try for the penalty's other parameters, such as ``{"gamma": [2, 3, 6]}``.
    cv : int, splitter or iterable of (train, test), default=5
        The folds, as in scikit-learn. An integer cuts the rows into about 25 runs and assigns them
        in rotation, which suits sorted files and time series. With `groups`, it is GroupKFold.
    scoring : callable, optional
        ``scoring(estimator, X_test)``, where greater is better. It also gets `y` and
        `sample_weight` and `covariates` for those rows, if `fit` did. By default, the mean
        log-likelihood.
    rule : {"best", "one_se"}, default="best"
        "one_se" takes the largest alpha whose score is within one standard error of the best.
    n_jobs : int, optional
        The number of joblib workers, which are threads by default. With 100 variables or more,
        it defaults to the cores that BLAS may use. It does not change the result.
    progress : bool, default=True
        Whether to show a progress bar once the work has taken two seconds.
    refit_unpenalised : bool, default=False
        Whether to return the maximum-likelihood estimate on the chosen graph.
    diagonal : DiagonalPenalty, "auto" or None, default="auto"
        "auto" adds a weak diagonal penalty to just those fits not proved to exist without it.
    standardise : bool, default=True
        Whether to penalise on the correlation scale. Results are in the data's units either way.
    latent : LowRank, optional
        Hidden factors. Under `LowRank()` their number is chosen too: first, and by the
        EBIC unless the selector has another information criterion.
    penalise, covariance, existence, general_position, assume_centered, tol, max_iter
        As in `PenalisedPrecision`.

    Attributes
    ----------
    alpha_ : float
        The chosen alpha.
    penalty_, latent_ : Penalty, and LowRank or None
        The penalty at that alpha, and the hidden factors' with any chosen rank.
    alphas_ : ndarray
        The candidates that were scored, from the largest to the smallest.
    selection_ : Selection
        The criterion at each of them.
    cv_results_ : dict of ndarray
        Everything measured, with one entry a candidate.
    best_estimator_ : PenalisedPrecision
        The final fit, whose attributes and methods this estimator shares.

    Examples
    --------
    >>> from penprec import PenalisedPrecisionCV
    >>> from penprec.datasets import make_chain
    >>> from penprec.penalties import MCP
    >>> X = make_chain(2000, 10, random_state=0).X
    >>> PenalisedPrecisionCV(MCP(), rule="one_se").fit(X).solution_.n_edges
    9
    """

    shapes: Any = None
    cv: Any = 5
    scoring: Callable[..., float] | None = None
    rule: Literal["best", "one_se"] = "best"
    n_jobs: int | None = None

    @shows_progress
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Choose the penalty and fit the model.

        Parameters
        ----------
        X, sample_weight, covariates
            As in `PenalisedPrecision.fit`.
        y : array-like of shape (n,), optional
            Passed to the splitter and to `scoring`.
        groups : array-like of shape (n,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        if isinstance(data := self._input(X, covariates), Chunked):
            reduced = data.reduce(self.covariance, sample_weight, self._fold_of_chunks(groups))
            moments = reduced.moments(self.covariance, self.assume_centered)
            rows = self._dataset(moments, reduced.table, COUNTED, reduced.weights)
            splits = PredefinedSplit(reduced.folds).split()
        else:
            moments, rows = self._begin_resampling(data, sample_weight)
            splits = self._split(rows.table.values, y, groups)
        rows, scorer = (
            replace(rows, make_path=self._path_maker(latent := self._latent_for(moments))),
            None,
        )
        if self.scoring is not None:
            if not callable(self.scoring):
                raise TypeError(
                    "scoring must be a function of (estimator, X_test), or None for the held-out "
                    f"log-likelihood, not {self.scoring!r}."
                )
            is_apart = rows.table.design is not None and not rows.table.design.is_in_rows
            data, targets, Z = indexable(X, y, covariates if is_apart else None)
            scorer = _Scorer(self.scoring, self._estimator(), data, targets, rows.weights, Z)
        folds = make_folds(rows, splits, scorer)
        # A user's score has its own aims, so the global test does not overrule it.
        candidates = replace(self._candidates, global_test=self.global_test and scorer is None)
        options = self.shapes, self.rule, self.n_jobs, self.progress
        choice = cross_validate(moments, folds, candidates, *options)
        return self._end_fit(X, moments, self._adopt(moments, choice, latent))

    def _fold_of_chunks(self, groups: Any) -> FoldOf:
        is_blocks = type(self.cv) is KFold and not self.cv.shuffle
        if (
            not (is_blocks or isinstance(self.cv, Integral | None))
            or self.scoring
            or groups is not None
        ):
            raise ValueError(
                "`scoring`, `groups` and most splitters need all the rows at once, but X is a Dask "
                "collection. Pass an integer or an unshuffled KFold as cv, or pass X.compute()."
            )
        n_folds = self.cv.n_splits if is_blocks else 5 if self.cv is None else self.cv
        check_number("cv", n_folds, 2, integer=True)
        return partial(fold_numbers, n_folds=n_folds, in_blocks=is_blocks)

    def _split(self, data: Floats, y: Any, groups: Any) -> Iterable[tuple[Any, Any]]:
        return split_rows(self.cv, data, y, groups)


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Hands a fold's solution to a user's function as a fitted estimator."""

    scoring: Callable[..., float]
    template: PenalisedPrecision
    X: Any
    y: Any
    weights: Floats | None
    covariates: Any

    def __call__(self, moments: Moments, test: Indices, solution: Solution) -> float:
        X = _safe_indexing(self.X, test)
        estimator = clone(self.template).set_params(
            penalty=solution.penalty, latent=solution.latent
        )
        targets = () if self.y is None else (_safe_indexing(self.y, test),)
        options = {} if self.weights is None else {"sample_weight": self.weights[test]}
        if self.covariates is not None:
            options["covariates"] = _safe_indexing(self.covariates, test)
        return self.scoring(estimator._end_fit(X, moments, solution), X, *targets, **options)


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecisionIC(GridSelector):
    """A sparse precision matrix, with the penalty's strength chosen by AIC, BIC or EBIC.

    Each is −2 log-likelihood plus 2 or log n for each variance and each edge. The EBIC adds
    4γ log p for each edge.

    Parameters
    ----------
    criterion : {"ebic", "bic", "aic"}, default="ebic"
        What to minimise.
    gamma : float, default=0.5
        The γ of the extended BIC. Larger is sparser, and 0 gives the BIC.
    likelihood : {"auto", "refit", "penalised"}, default="auto"
        Whether a graph is scored by its own maximum likelihood, as Foygel and Drton define the
        EBIC, or by that of its penalised fit, as qgraph does. "auto" refits for the EBIC, unless
        n ≥ 10p and every effective sample size is near n.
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
    path_ : SolutionPath
        The fit at each of `alphas_`.

    Examples
    --------
    >>> from penprec import PenalisedPrecisionIC
    >>> from penprec.datasets import make_chain
    >>> from penprec.penalties import MCP
    >>> X = make_chain(500, 10, random_state=0).X
    >>> PenalisedPrecisionIC(MCP()).fit(X).solution_.n_edges
    9
    """

    alphas: int | Iterable[float] = 100
    criterion: Literal["ebic", "bic", "aic"] = "ebic"
    gamma: float = 0.5
    likelihood: Literal["auto", "refit", "penalised"] = "auto"

    def _choose(self, whole: PathSolver) -> Choice:
        # Shrinkage of the edges would be taken up by the factors, so their fits are scored
        # refitted.
        is_latent = isinstance(whole, LatentPath) and self.likelihood == "auto"
        likelihood = "refit" if is_latent else self.likelihood
        criterion = Criterion(whole.problem.moments, self.criterion, self.gamma, likelihood)
        options = self.progress, not self._is_resample
        return minimise_criterion(whole, self._candidates, criterion, *options)


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecisionStARS(GridSelector):
    """A sparse precision matrix, with the least penalty at which subsamples agree on the graph.

    This is the stability approach to regularisation selection of Liu, Roeder and Wasserman (2010).
    Moments are computed, and existence is decided, again in each subsample.

    Parameters
    ----------
    threshold : float, default=0.05
        The largest instability allowed: the chance that two subsamples disagree about a pair.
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


@dataclass(eq=False, repr=False, kw_only=True)
class PenalisedPrecisionEdges(Selector):
    """A sparse precision matrix with a given number of edges.

    Where no alpha is found to give that number, it warns and fits the nearest.

    Parameters
    ----------
    n_edges : int or float, optional
        The number of edges or, as a float, their share of all pairs. By default, as many as there
        are variables.
    penalty, refit_unpenalised, diagonal, standardise, latent
        As in `PenalisedPrecisionCV`.
    penalise, covariance, existence, general_position, assume_centered, tol, max_iter
        As in `PenalisedPrecision`.

    Attributes
    ----------
    alpha_, penalty_, alphas_, selection_, cv_results_, best_estimator_
        As in `PenalisedPrecisionCV`.
    path_ : SolutionPath
        The fit at each of `alphas_`.

    Examples
    --------
    >>> from penprec import PenalisedPrecisionEdges
    >>> from penprec.datasets import make_chain
    >>> from penprec.penalties import MCP
    >>> X = make_chain(500, 10, random_state=0).X
    >>> PenalisedPrecisionEdges(MCP(), n_edges=12).fit(X).solution_.n_edges
    12
    """

    n_edges: float | None = None

    def _choose(self, whole: PathSolver) -> Choice:
        return match_edges(whole, read_target(self.n_edges, whole.problem.moments.n_features))
