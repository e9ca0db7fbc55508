"""Dual block coordinate descent on W = Θ⁻¹, for the weighted graphical lasso.

The dual problem maximises log det W subject to the dual bounds |w_ij − s_ij| ≤ weight_ij. One
column of it is a lasso with Gram matrix W: find β such that w = Wβ obeys the bounds, and is at the
lower one where β > 0 and at the upper one where β < 0. Then θ_jj = 1 / (w_jj − βᵀw), and the rest
of the column is −β·θ_jj. `solvers.glasso` drives these sweeps, and gives the reference.
"""

import math

import numpy as np

from penprec.kernels.compile import helper, integer, kernel
from penprec.kernels.glasso import working_set
from penprec.kernels.glasso.column import BETA, SCRATCH_ROWS, solve_working_set
from penprec.kernels.glasso.rows import combine_rows, mirror_row, rounding_error
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import LANES, largest, load, magnitude, maximum, store, zero
from penprec.typing import Floats, Indices

# Rows of `vectors`, one entry a variable. MARGIN is the Schur complement over 1 + ‖β‖²: the
# Rayleigh quotient of W along (−β, 1), whose inverse bounds what the column adds to ‖Θ‖.
# FLOOR is the least MARGIN that a column may have, which makes a trust region on Θ.
# DAMPED follows θ_jj at half the pace, so that a quadratic penalty's feedback on it is stable.
SCALE, VARIANCE, DAMPED, SCHUR, MARGIN, FLOOR, VECTOR_ROWS = range(7)
# Entries of `progress`. CHANGE and FLOORED describe the last whole sweep.
SWEEPS, CHANGE, FLOORED, OVER_RELAXATION, WORK, RESTARTED, STALLS, ERROR_ESTIMATE = range(8)
COLUMN, LAST_TOTAL, _TOTAL, _WORST, _WORST_STEP, _FLOORED, PROGRESS_SIZE = range(8, 15)
# Why `run_sweeps` returned.
GOAL_MET, OUT_OF_SWEEPS, PRECISION_LIMIT, SINGULAR, INFEASIBLE_START, PAUSED, WORKING_SET_FULL = (
    range(7)
)

#: Subtracted from each new entry of W after being added, which flushes subnormal numbers.
_FLUSH = 1e-10
#: Each column's lasso is solved to this share of the last sweep's change, which at first is 1.
#: More accuracy would be undone by the columns that follow.
_ACCURACY_SHARE = 0.015
#: The over-relaxation starts at this multiple of the share of variance that neighbours explain.
_FIRST_RELAXATION = 0.45
#: A sweep whose change is above this share of the last one's has stalled.
_STALLED = 0.97
#: The over-relaxation grows by at most the first figure a sweep, up to the second.
_RELAXATION_STEP, _MOST_RELAXATION = 0.25, 0.85
#: A graph with fewer neighbours than this for each variable is nearly a forest, on which the first
#: sweep is exact. Its columns' tolerance is multiplied by the second figure, to keep it that way.
_FOREST_DEGREE, _FOREST_ACCURACY = 2.6, 0.01
WORK_PER_CALL = 2e9  # Multiplications before returning to Python, which may then see Ctrl-C.
FIRST_FLOOR = 0.005  # The least margin that a column may have at first.
FIRST_ADMITTED = 16  # Violators admitted at once. A larger working set may double.
#: The factor by which the over-relaxation falls after a sweep that did not converge.
_BACK_OFF = 0.7
#: Empirically, the error is about the last change × clip(35 · rate², 0.3, 10).
_ERROR_PER_RATE, _LEAST_ERROR, _MOST_ERROR = 35, 0.3, 10.0
#: FLOOR is relaxed to 0.3 × MARGIN once the change is below 0.2, and at every tenth sweep.
FLOOR_SHARE, _SMALL_CHANGE, _LOWER_EVERY = 0.3, 0.2, 10
#: A stall is put down to inexact columns, and so tightens them by this factor.
_TIGHTENING = 0.3
#: A first sweep that must raise a variance by the first factor, or this share of the variances at
#: all, is too far from the feasible set.
_MOST_INFLATION, _MOST_FLOORED = 1.1, 0.25
#: An over-relaxed step must keep this share of the Schur complement, to stay well inside the cone.
_KEPT_SCHUR = 0.25
#: At the best over-relaxation the rate equals the excess. A rate below the excess to this power is
#: too near that for Young's formula, which would overshoot.
_NEAR_BEST = 0.7
#: The rate that is assumed until one is measured, which is usual for sparse graphs; and a cap that
#: keeps an infinite change out of the estimates.
_FIRST_RATE, _LARGEST_CHANGE = 0.2, 1e3
#: Further stalls tighten nothing, as the columns are then solved to float32's rounding.
_MOST_TIGHTENINGS = 12.0
#: The inner tolerance is on a scale of at most this many least margins, or one column's error could
#: make W indefinite through another.
_MARGINS = 10
#: A working set below this size is solved better in proportion: it is cheap, and can save a sweep.
_SMALL_SET = 64
#: Steps of so few epsilons are rounding error. An ill-conditioned W magnifies float32's, which then
#: shows only as more stalls than the second figure.
_ROUNDING_STEPS, _SINGLE_STALLS = 16, 3


@kernel
def start_vectors(vectors: Floats) -> None:
    """Fill `vectors` for a first sweep, on the correlation scale."""
    for row in span(0, VECTOR_ROWS, 1):
        for at in span(0, vectors.shape[1], LANES):
            store(vectors[row], at, zero(vectors) + (1 if row < SCHUR else FIRST_FLOOR))


@helper
def write_column(W: Floats, j: int, p: int, column: Floats, limit: int, relaxation: float) -> float:
    """Move row j of W towards `column`, variance included, and return their largest difference."""
    stride = W.shape[1]
    change = zero(W)
    for at in span(0, max(limit, j + 1), LANES):
        old = load(W, j * stride + at)
        step = load(column, at) - old
        change = maximum(change, magnitude(step))
        # Some processors are slow on subnormal numbers.
        store(W, j * stride + at, (old + step * relaxation + _FLUSH) - _FLUSH)
    mirror_row(W, j, p, limit)
    return largest(change)


@helper
def safe_relaxation(wanted: float, schur: float, overlap: float, variance_step: float) -> float:
    """Return `wanted` if stepping that far provably keeps W definite, and otherwise 1.

    `overlap` is w_jj − βᵀw for the old column w.
    """
    at_least = wanted * (wanted * schur + (1 - wanted) * (2 * overlap + variance_step))
    return wanted if at_least > _KEPT_SCHUR * schur else 1.0


@helper
def column_sums(
    W: Floats, j: int, column: Floats, members: Indices, beta: Floats, size: int
) -> tuple[float, float, float]:
    """Return βᵀw for the new column, 1 + ‖β‖², and w_jj − βᵀw for the old column."""
    quadratic, length, overlap = 0.0, 1.0, np.float64(W[j, j])
    for a in span(0, size, 1):
        i, coefficient = members[a], np.float64(beta[a])
        quadratic += coefficient * column[i]
        length += coefficient * coefficient
        overlap -= coefficient * W[j, i]
    return quadratic, length, overlap


@helper
def record_column(progress: Floats, change: float, schur: float, is_floored: bool) -> None:
    """Count a column's change, relative to its Schur complement, towards that of the sweep."""
    progress[_FLOORED] += is_floored
    progress[_TOTAL] += change / schur
    progress[_WORST] = max(progress[_WORST], change / schur)
    progress[_WORST_STEP] = max(progress[_WORST_STEP], change)


@helper
def _tuned_relaxation(excess: float, rate: float) -> float:
    """Adapt the over-relaxation, 1 + `excess`, to the observed rate by Young's formula."""
    if rate >= 1:
        return _BACK_OFF * excess
    if rate <= excess**_NEAR_BEST:
        return excess
    plain_rate = min((rate + excess) ** 2 / (rate * (1 + excess) ** 2), 1.0)
    return min(2 / (1 + math.sqrt(1 - plain_rate)) - 1, excess + _RELAXATION_STEP, _MOST_RELAXATION)


@helper
def close_sweep(progress: Floats, vectors: Floats, p: int, adapt: bool) -> None:
    """Estimate the error, tune the over-relaxation, and widen p columns' trust regions."""
    change, floored = min(progress[_WORST], _LARGEST_CHANGE), progress[_FLOORED]
    rate = progress[_TOTAL] / progress[LAST_TOTAL] if progress[LAST_TOTAL] else _FIRST_RATE
    # The certificate costs as much as a sweep, so this empirical rule predicts what it would find.
    progress[ERROR_ESTIMATE] = change * min(
        max(_ERROR_PER_RATE * rate * rate, _LEAST_ERROR), _MOST_ERROR
    )
    if adapt and progress[SWEEPS] >= 2:
        if not floored:
            progress[OVER_RELAXATION] = _tuned_relaxation(progress[OVER_RELAXATION], rate)
        progress[STALLS] += rate > _STALLED
    # The trust region is widened only once the sweeps have nearly converged within it.
    if not floored or change < _SMALL_CHANGE or (progress[SWEEPS] + 1) % _LOWER_EVERY == 0:
        for j in span(0, p, 1):
            vectors[FLOOR, j] = min(vectors[FLOOR, j], FLOOR_SHARE * vectors[MARGIN, j])
    progress[SWEEPS] += 1
    progress[CHANGE], progress[FLOORED], progress[LAST_TOTAL] = change, floored, progress[_TOTAL]
    progress[COLUMN] = progress[_TOTAL] = progress[_WORST] = 0
    progress[_WORST_STEP] = progress[_FLOORED] = 0


@kernel
def run_sweeps(
    W: Floats,
    S: Floats,
    bounds: Floats,
    vectors: Floats,
    neighbours: Indices,
    coefficients: Floats,
    progress: Floats,
    goal: float,
    last_sweep: int,
    adapt: bool,
    least_margin: float,
    l2_ratio: float,
) -> int:
    """Sweep until the estimated error is below `goal`, or until sweep number `last_sweep`.

    The first sweep borders W with one variable at a time, so it needs no feasible start. Where a
    column's margin would fall below its floor, w_jj is raised instead, which amounts to a
    trust region on Θ. So W is positive definite throughout, whatever S is. A margin below
    `least_margin` is not written, since rounding errors could then hide a loss of definiteness.

    `bounds` holds the dual bounds above and below S, or one array for both, with
    one row a variable or one row for all. Entry (i, j) is multiplied by the scales of i and j.
    An entry that the penalty sees as x has 1 + `l2_ratio` · x times that weight: the elastic net.
    Row j of `neighbours` and `coefficients` holds the non-zeros of β, and the last entry of
    `neighbours` their number.
    """
    p, capacity = coefficients.shape
    stride = W.shape[1]
    epsilon = rounding_error(W)
    scale, floor = vectors[SCALE], vectors[FLOOR]
    gram = np.zeros((capacity // LANES, capacity, LANES), W.dtype)
    scratch = np.zeros((SCRATCH_ROWS + 1, capacity + LANES), W.dtype)
    wide = np.zeros((2, 2 * stride), W.dtype)
    indices = np.zeros((4, stride + LANES), np.uint32)
    members, support, violators = indices[0], indices[1], indices[2]
    excluded = indices[3, : stride // LANES]  # A bit for j and for each member.
    beta, factors, column, excesses = scratch[BETA], scratch[SCRATCH_ROWS], wide[0], wide[1]

    pause_at = progress[WORK] + WORK_PER_CALL
    while progress[SWEEPS] < last_sweep:
        bordering = progress[SWEEPS] == 0
        accuracy = _ACCURACY_SHARE * (1.0 if bordering else min(1.0, progress[CHANGE]))
        accuracy *= _TIGHTENING ** min(max(progress[STALLS], 0.0), _MOST_TIGHTENINGS)
        ceiling, degrees = 1.0, 0
        for j in span(0, 0 if bordering else p, 1):
            ceiling = min(ceiling, _MARGINS * vectors[MARGIN, j])
            degrees += neighbours[j, capacity]
        for j in span(integer(progress[COLUMN]), p, 1):
            progress[COLUMN] = j
            if progress[WORK] > pause_at:
                return PAUSED
            limit, wanted_variance = j if bordering else p, vectors[VARIANCE, j]
            known, count, ridge = integer(0), integer(0), l2_ratio * vectors[DAMPED, j]
            size = working_set.load_column(neighbours, coefficients, j, members, beta, excluded)
            while True:
                working_set.admit(
                    W, S, bounds, scale, j, members, known, size, gram, scratch, excluded, ridge
                )
                own_accuracy = accuracy * min(1.0, (size + 1) / _SMALL_SET)
                if (size * p if bordering else degrees) < _FOREST_DEGREE * p:
                    own_accuracy *= _FOREST_ACCURACY
                tolerance, passes = solve_working_set(
                    gram, scratch, size, wanted_variance, floor[j], own_accuracy, ceiling, epsilon
                )
                count = working_set.drop_zeros(members, beta, size, support, factors)
                combine_rows(W, support, factors, integer(0), count, limit, column)
                progress[WORK] += passes * size * size + (count + 4) * limit
                admitted = working_set.find_violators(
                    column, S, bounds, scale, j, limit, tolerance, max(FIRST_ADMITTED, count),
                    excluded, violators, excesses,
                )  # fmt: skip
                if not admitted:
                    break
                if size + admitted > capacity:
                    return WORKING_SET_FULL
                for a in span(0, admitted, 1):
                    members[size + a], beta[size + a] = violators[a], 0
                known, size = size, size + admitted

            quadratic, length, overlap = column_sums(W, j, column, support, factors, count)
            variance = max(wanted_variance, quadratic + floor[j] * length)
            if not (variance - quadratic) / length > least_margin:
                return SINGULAR
            is_far = variance > _MOST_INFLATION * wanted_variance
            is_far |= progress[_FLOORED] > _MOST_FLOORED * p
            if bordering and is_far and not progress[RESTARTED]:
                return INFEASIBLE_START
            working_set.store_column(
                neighbours, coefficients, j, support, factors, count, bordering
            )
            schur = variance - quadratic
            vectors[SCHUR, j], vectors[MARGIN, j] = schur, schur / length
            if l2_ratio:
                vectors[DAMPED, j] = math.sqrt(vectors[DAMPED, j] / schur)

            column[j], variance_step = variance, variance - W[j, j]
            wanted = 1.0 if bordering else 1 + progress[OVER_RELAXATION]
            relaxation = safe_relaxation(wanted, schur, overlap, variance_step)
            change = write_column(W, j, p, column, limit, relaxation)
            record_column(progress, change, schur, variance > wanted_variance)

        at_precision_limit = (
            progress[_WORST_STEP] < _ROUNDING_STEPS * epsilon and not progress[_FLOORED]
        )
        at_precision_limit |= W.itemsize == 4 and progress[STALLS] > _SINGLE_STALLS
        close_sweep(progress, vectors, p, adapt)
        if bordering:
            for j in span(0, p if adapt and not progress[FLOORED] else 0, 1):
                explained = 1 - vectors[SCHUR, j] / W[j, j]
                progress[OVER_RELAXATION] += _FIRST_RELAXATION * explained / p
            continue
        if at_precision_limit:
            return PRECISION_LIMIT
        if progress[ERROR_ESTIMATE] <= goal and not progress[FLOORED]:
            return GOAL_MET
    return OUT_OF_SWEEPS
