"""Which solver runs on a block, and from where."""

import math
from dataclasses import replace

import numpy as np

from penprec.linalg import Entries, cholesky, invert_factor
from penprec.penalties import CappedL1
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.solvers.ascent import Ascent
from penprec.solvers.block import Block
from penprec.solvers.charges import slope_at_zero
from penprec.solvers.counting import search_edges
from penprec.solvers.newton import exact_residual, newton
from penprec.solvers.outcome import Outcome, Target
from penprec.solvers.reweighting import Reweighting

MAX_LASSO_SWEEPS = 600
MAX_START_SWEEPS = 50
MAX_NEWTON_STEPS = 200


def is_lasso(penalty: Penalty, diagonal: DiagonalPenalty | None, partial: bool) -> bool:
    """Whether the problem is one weighted graphical lasso."""
    return penalty.is_linear and not partial and (diagonal is None or diagonal.is_linear)


def _ascent_at(block: Block, weight: float, start: Entries | None) -> Ascent:
    ascent = Ascent(block, weight)
    if start is not None:
        ascent.start_at(start, start.inverse())
    return ascent


def _finish(block: Block, outcome: Outcome, target: Target, max_iter: int) -> Outcome:
    if outcome.converged:
        return outcome
    # With a huge precision the bound on the residual is far too cautious, but the gap's is not.
    if outcome.gap <= target.gap:
        residual = exact_residual(block, outcome.entries)
        if residual <= target.residual:
            return outcome._replace(residual=residual, converged=True)
    steps = min(max_iter - outcome.n_iter, MAX_NEWTON_STEPS)
    return newton(block, outcome.entries, target, steps).after(outcome.n_iter)


def sweep_lasso(
    block: Block, weight: float, target: Target, max_iter: int, start: Entries | None
) -> Outcome:
    """Run the sweeps alone. If they converge, they have proved that the estimate exists."""
    return _ascent_at(block, weight, start).solve(target, min(max_iter, MAX_LASSO_SWEEPS))


def _reweight(
    block: Block, weight: float, target: Target, max_iter: int, start: Entries | None
) -> Outcome:
    """Follow the penalty from `start`, or else from the lasso with this weight."""
    ascent = _ascent_at(block, weight, start)
    if start is None:
        ascent.run(1e-2, min(max_iter, MAX_START_SWEEPS))
        start = ascent.entries()
        reweighting = Reweighting(ascent, start, weight)
    else:
        reweighting = Reweighting(ascent, start)
    used = ascent.n_sweeps
    start_value = -math.inf if block.penalty.is_convex else block.objective(start)
    outcome = reweighting.solve(target, int(0.9 * max_iter) - used, start, start_value)
    del ascent, reweighting  # Newton's method needs the memory.
    return _finish(block, outcome.after(used), target, max_iter)


def _count_edges(
    block: Block, weight: float, target: Target, max_iter: int, start: Entries | None
) -> Outcome:
    """Search the graphs, from the estimate under a continuous penalty with the same ceiling."""
    used = 0
    if start is None:
        ceiling = float(block.penalty.value(np.ones(1))[0])
        smooth = replace(block, penalty=CappedL1(weight, ceiling / weight))
        start, _, _, used, _ = _reweight(smooth, weight, Target(1e-2, 1.0), max_iter // 2, None)
    return search_edges(block, start, target, max_iter - used).after(used)


def solve_block(
    block: Block, weight: float, target: Target, max_iter: int, start: Entries | None
) -> Outcome:
    """Solve a block whose estimate is known to exist. `weight` is the entry threshold."""
    penalty = block.penalty
    if weight == 0 and penalty.is_linear and block.multipliers.max() < math.inf:
        factor = cholesky(block.S + np.diag(1 - block.variances))
        if factor is not None:
            start = Entries.from_dense(invert_factor(factor))
            return newton(block, start, target, min(max_iter, MAX_NEWTON_STEPS))
    if is_lasso(penalty, block.diagonal, block.partial):
        return _finish(block, sweep_lasso(block, weight, target, max_iter, start), target, max_iter)
    if weight == 0 and not penalty.is_linear:
        start = start or Entries.from_diagonal(np.ones(block.size))
        return newton(block, start, target, min(max_iter, MAX_NEWTON_STEPS))
    if penalty.counts_edges and not penalty.is_linear:
        return _count_edges(block, weight, target, max_iter, start)
    outcome = _reweight(block, weight, target, max_iter, start)
    slope = slope_at_zero(penalty)
    if start is not None or not weight < slope < math.inf:
        return outcome
    sparser = _reweight(block, slope, target, max_iter, None)
    return max(outcome, sparser, key=lambda each: (each.converged, block.objective(each.entries)))
