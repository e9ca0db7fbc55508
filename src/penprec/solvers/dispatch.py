"""Choose the solver for a problem, and run it on each independent block."""

import math
from collections.abc import Callable
from itertools import repeat

import numpy as np

from penprec._utils.parallel import allowed_workers, parallel_map
from penprec.core import Problem, Result, SparseSymmetric
from penprec.core.problem import RoughFor
from penprec.core.terms import multiplier_layers
from penprec.kernels.blocks import order_by_component, place_entries
from penprec.kernels.glasso.components import FLOAT32_LIMIT, solve_components
from penprec.penalties.threshold import slope_at_zero
from penprec.solvers.block import Block, State, Tolerance
from penprec.solvers.glasso import glasso, glasso_trial, variables_key
from penprec.solvers.l0 import l0
from penprec.solvers.lla import lla
from penprec.solvers.orthant_newton import smooth_newton
from penprec.solvers.ridge import ridge
from penprec.solvers.screening import PACK_TO, check_fits_in_memory, pack_components, screen
from penprec.typing import Indices

#: A solver takes a block, a tolerance, the most iterations and a state, all on the block's scale.
#: It certifies its own result, which `orthant_newton` can do in 0 steps, and names itself in
#: `Result.methods`.
Solver = Callable[[Block, Tolerance, int, State], Result]

#: Threads pay if the blocks besides the largest hold 10⁶ entries, or there are 100 blocks.
ENTRIES_WORTH_THREADS, BLOCKS_WORTH_THREADS = 1_000_000, 100
#: Components up to this size are solved in one compiled call. It has no warm start, so on a path
#: the limit is lower.
SMALL, SMALL_ON_A_PATH = 128, 32
#: On a path, a block with this share of the variables takes in the rest, so that it stops changing.
DOMINANT_SHARE = 0.8
#: The residual is reported as at least this times the largest entry of Θ, to cover its rounding.
ROUNDING = 2e-15
#: A rough fit's tolerance is at most this share of the entry threshold, or it would stop before
#: the penalty had acted.
_SHARE_OF_THRESHOLD = 0.2
#: Below this tolerance float32 would certify only the best-conditioned components.
_LEAST_SINGLE_TOL = 10 * FLOAT32_LIMIT


def choose_solver(problem: Problem) -> Solver:
    """Return the first solver that applies, from what the penalties declare.

    `l0`             a constant for each edge: L0
    `ridge`          an unweighted quadratic without a kink: Ridge, Normal
    `smooth_newton`  anything else without a kink: no penalty, Bridge with q > 1
    `glasso`         linear, or quadratic with a kink: L1, MTP2, ElasticNet
    `lla`            the rest: MCP, SCAD, Log, a non-linear diagonal, and partial correlations
    """
    penalty = problem.penalty
    if penalty.counts_edges and not penalty.is_linear:
        return l0
    slope, signs_are_alike = slope_at_zero(penalty), penalty.positive == penalty.negative
    # A forbidden edge or sign is a kink too, of infinite slope.
    if not slope and multiplier_layers(penalty).max() < math.inf:
        is_ridge = problem.is_quadratic and not penalty.is_linear
        return ridge if is_ridge and penalty.weights is None and signs_are_alike else smooth_newton
    if problem.is_lasso or (problem.is_quadratic and slope and signs_are_alike):
        return glasso
    return lla


def solve_blocks(
    problem: Problem,
    solver: Solver,
    tol: float,
    max_iter: int,
    state: State,
    rough_for: RoughFor = None,
) -> Result:
    """Screen a problem, solve its blocks, and join their results in the data's units."""
    whole, size_limit = Block.of(problem), state.size_limit
    if not problem.is_lasso or solver not in (glasso, glasso_trial):
        solved: list[Result] = []
        groups, state = screen(problem, whole, state.start), State(state.start)
    else:
        state = state if state.descents is None else State(None, state.descents)
        solved, groups = _screen_lasso(problem, whole, tol, max_iter, state, rough_for)
    if not groups:
        return solved[0]
    # A sweep's change is relative to residual variances. With so few rows those shrink with alpha.
    has_few_rows = 2 * (problem.moments.n_samples or math.inf) < whole.size
    if rough_for and whole.threshold > 0 and not (has_few_rows and problem.is_lasso):
        tol = min(tol, _SHARE_OF_THRESHOLD * whole.threshold * whole.typical_unit)
    check_fits_in_memory(problem, whole, groups, size_limit)
    start, ratio, is_alone = state.start, whole.variance_ratio, len(groups[0]) == whole.size
    starts = repeat(None) if start is None else start.scaled(1 / whole.normaliser).split(groups)

    def task(group: Indices, own_start: SparseSymmetric | None) -> tuple:
        gap = tol * len(group) / whole.size if problem.is_convex else math.sqrt(tol)
        tolerance, own = Tolerance(tol * ratio, gap, rough_for), State(own_start, state.descents)
        return solver, whole.restricted(group), tolerance, max_iter, own, ratio, is_alone

    tasks = map(task, groups, starts, strict=False)
    if is_alone:
        return _solve_block(*next(tasks))
    sizes = sorted(len(group) ** 2 for group in groups if len(group) > 2 * PACK_TO)
    if sum(sizes[:-1]) < ENTRIES_WORTH_THREADS and len(groups) < BLOCKS_WORTH_THREADS:
        results = [_solve_block(*each) for each in tasks]
    else:
        results = list(parallel_map(_solve_block, tasks, allowed_workers()))
    return Result.joined(solved + results, [whole.variables] * len(solved) + groups)


def _screen_lasso(
    problem: Problem, whole: Block, tol: float, max_iter: int, state: State, rough_for: RoughFor
) -> tuple[list[Result], list[Indices]]:
    """Return the result on the small components, if `glasso`'s kernel took them, and the blocks."""
    descents, ratio, solved = state.descents, whole.variance_ratio, []
    if descents and len(known := next(iter(descents.values())).block.variables) == whole.size:
        return [], [known]
    suits_float32 = whole.threshold > 0 and tol * ratio > _LEAST_SINGLE_TOL
    # The kernel gives no log determinant, which a rough likelihood needs of every block.
    suits_kernel = state.start is None and rough_for != "likelihood"
    if not suits_kernel or problem.moments.is_too_wide or not suits_float32:
        groups = screen(problem, whole, state.start)
    else:
        S, weights = problem.moments.matrix, whole.l1_weights(whole.threshold)
        order, ends = order_by_component(S, weights, problem.penalty_scale)
        small, share = (SMALL, 1.0) if descents is None else (SMALL_ON_A_PATH, DOMINANT_SHARE)
        # The kernel takes a second to compile, and has nothing to do if one block takes all.
        if not _has_component(ends, max(share * whole.size, small + 1)):
            pairs, values, residual, gap, n_iter, trace, order, ends = solve_components(
                S, order, ends, weights, problem.penalty_scale, whole.normaliser, tol * ratio, tol,
                max_iter, small,
            )  # fmt: skip
            precision = SparseSymmetric(whole.size, pairs, values)
            residual = max(residual, ROUNDING) / ratio
            solved = [Result(precision, residual, gap, n_iter, True, ("glasso",), trace)]
        groups = pack_components(order, ends) if len(ends) else []
    if descents is None or not groups:
        return solved, groups
    if whole.size > max(map(len, groups)) >= DOMINANT_SHARE * whole.size:
        grouped = np.concatenate(groups)
        solved, groups = [], [np.concatenate([grouped, np.setdiff1d(whole.variables, grouped)])]
    # A known block keeps the order of its variables, and the state of one that is gone is dropped.
    by_key = {variables_key(group): group for group in groups}
    for key in descents.keys() - by_key.keys():
        del descents[key]
    return solved, list(
        (by_key | {key: each.block.variables for key, each in descents.items()}).values()
    )


def _has_component(ends: Indices, size: float) -> bool:
    """Tell whether a component has at least this size. Their number often rules that out."""
    return size + len(ends) - 1 <= int(ends[-1]) and np.diff(ends, prepend=0).max() >= size


def _solve_block(
    solver: Solver,
    block: Block,
    tolerance: Tolerance,
    max_iter: int,
    state: State,
    variance_ratio: float,
    is_alone: bool,
) -> Result:
    """Solve a block in the data's units. One that is alone is put in the data's order too."""
    result = solver(block, tolerance, max_iter, state)
    size, pairs, values = result.precision
    placed = SparseSymmetric(size, np.empty(pairs.shape, np.int32), np.empty(len(values)))
    order = block.variables if is_alone else np.arange(size)
    origin = *block.source, block.normaliser, order
    _, trace = place_entries(pairs, values, *origin, *placed[1:], size)
    rounding = ROUNDING * values[values.argmax()]
    converged = result.converged and rounding <= tolerance.residual
    residual = max(result.residual, rounding) / variance_ratio
    log_det = result.log_determinant
    if tolerance.rough_for == "likelihood":
        own = result.precision.log_determinant() if log_det is None else log_det
        log_det = own + 2 * float(np.log(block.normaliser).sum())
    return Result(
        placed, residual, result.gap, result.n_iter, converged, result.methods, trace, log_det
    )
