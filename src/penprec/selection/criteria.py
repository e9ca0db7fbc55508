"""Choose alpha by an information criterion."""

import math

import numpy as np

from penprec.existence.geometry import geometry_of
from penprec.fit import Solution, SolutionPath
from penprec.fit.path import Walker
from penprec.fit.task import Task
from penprec.lazy import lazy
from penprec.linalg import cholesky, log_determinant
from penprec.moments import Moments
from penprec.moments.holdout import LOG_TWO_PI
from penprec.parallel import with_progress
from penprec.penalties.base import Penalty
from penprec.selection.ladder import Candidates, Ladder, require_zeros
from penprec.selection.record import Choice, Selection
from penprec.selection.walk import (
    WHOLE_SAMPLE,
    Trace,
    report_failures,
    report_unconverged,
    tabulate,
)
from penprec.typing import Floats
from penprec.validation import check_choice, check_number

# A walk goes on until the level is this many times below that of the best score.
PAST_OPTIMUM = 2.0
# Edges can leave as alpha falls. A later graph is taken to keep this share of their number.
EDGES_KEPT = 0.8


class Criterion:
    """−2 log-likelihood, plus a cost for each edge."""

    def __init__(self, moments: Moments, name: str, gamma: float) -> None:
        check_choice("criterion", name, ("aic", "bic", "ebic"))
        check_number("gamma", gamma)
        if moments.n_samples is None:
            raise ValueError(f"{name.upper()} needs the sample size: call fit(S, n_samples=n).")
        n, p = moments.n_samples, moments.n_features
        if n <= 1:
            raise ValueError(
                f"{name.upper()} needs more than 1 sample, but there are {n:g}. Weights count as "
                "frequencies: scale sample_weight so that it sums to the sample size."
            )
        self._moments, self._n = moments, n
        extension = 4 * gamma * math.log(p) if name == "ebic" else 0.0
        self.edge_cost = 2.0 if name == "aic" else math.log(n) + extension

    def deviance(self, unpenalised_objective: float) -> float:
        """Return −2 log-likelihood, given log det Θ − tr(SΘ)."""
        return self._n * (self._moments.n_features * LOG_TWO_PI - unpenalised_objective)

    @lazy
    def least_deviance(self) -> float:
        """That of the inverse of S, which no fit improves on. It is −∞ unless S is definite."""
        moments = self._moments
        factor = cholesky(moments.matrix) if geometry_of(moments).definite else None
        if factor is None:
            return -math.inf
        return self.deviance(-log_determinant(factor) - moments.n_features)

    @lazy
    def _stand_in(self) -> Floats | None:
        """The matrix to score against in place of an indefinite S, which has no likelihood.

        Its negative eigenvalues would reward without limit the fits nearest to not existing.
        """
        geometry = geometry_of(self._moments)
        return None if geometry.semidefinite else geometry.projected().matrix

    def __call__(self, solution: Solution) -> float:
        if self._stand_in is None:
            objective = solution.unpenalised_objective
        else:
            entries = solution.entries
            objective = solution.log_determinant - entries.inner(entries.read(self._stand_in))
        return self.deviance(objective) + self.edge_cost * solution.n_edges


def minimise_criterion(
    task: Task,
    penalty: Penalty,
    candidates: Candidates,
    name: str = "ebic",
    gamma: float = 0.5,
    progress: bool = False,
) -> Choice:
    """Walk down one path, and choose the fit with the least AIC, BIC or extended BIC."""
    criterion = Criterion(task.moments, name, gamma)
    walker = Walker(task, task.bind(penalty))
    require_zeros(walker.penalty, name.upper())
    ladder = Ladder(task, walker.penalty, candidates)
    trace, gains = Trace(WHOLE_SAMPLE), []
    for rung in with_progress(range(ladder.limit), "Choosing alpha", progress, ladder.planned):
        trace.step(walker, ladder.alpha(rung), lambda solution: solution)
        if trace.failure:
            break
        gains.append(-criterion(trace.values[-1]))
        if _is_done(gains, trace.n_edges, ladder, criterion, walker.penalty.is_convex):
            break
    report_failures([trace], ladder.alpha)
    report_unconverged([trace], ladder)
    alphas, scores, index = ladder.alphas(len(trace)), -np.array(gains), int(np.argmax(gains))
    ladder.warn_if_last(index)
    results = {**tabulate([trace], alphas), name: scores}
    selection = Selection(alphas, scores, None, name.upper(), False, index, results["n_edges"])
    path = SolutionPath(alphas, tuple(trace.values))
    return Choice(selection, penalty.with_alpha(selection.alpha), path[index], results, path)


def _is_done(
    gains: list[float], n_edges: list[int], ladder: Ladder, criterion: Criterion, is_convex: bool
) -> bool:
    if ladder.is_exhausted(gains):
        return True
    least = criterion.least_deviance
    floor = least + criterion.edge_cost * EDGES_KEPT * n_edges[-1]
    if ladder.stops_early and floor > -max(gains):
        return True
    # The lasso's criterion can fall again as its shrinkage fades, so a bound is preferred.
    if is_convex and least > -math.inf:
        return False
    return ladder.is_past_optimum(gains, n_edges, PAST_OPTIMUM)
