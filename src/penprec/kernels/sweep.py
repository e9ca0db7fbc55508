"""Block coordinate ascent on W = Θ⁻¹ for the weighted graphical lasso.

The dual problem maximises log det W within a box around S. One column of it is a lasso with
Gram matrix W: find β such that w = Wβ lies in the box, on its lower face where β > 0 and on its
upper face where β < 0. Then θ_jj = 1 / (w_jj − βᵀw), and the rest of the column is −β·θ_jj.
"""

import numpy as np

from penprec.kernels.column import BETA, SCRATCH_ROWS, solve_working_set
from penprec.kernels.compile import helper, integer, kernel
from penprec.kernels.lanes import LANES, largest, load, magnitude, maximum, store, zero
from penprec.kernels.rows import aligned_zeros, combine_rows
from penprec.kernels.span import span
from penprec.kernels.tiles import transpose_tile
from penprec.kernels.working_set import (
    admit,
    drop_zeros,
    find_violators,
    keep_largest,
    recall,
    remember,
)
from penprec.typing import Floats, Indices

# Rows of `vectors`, one entry a variable. MARGIN is the Schur complement over 1 + ‖β‖²: the
# Rayleigh quotient of W along (−β, 1), whose inverse bounds what the column adds to ‖Θ‖.
# DAMPED follows θ_jj at half the pace, so that a quadratic penalty's feedback on it is stable.
SCALE, VARIANCE, DAMPED, SCHUR, MARGIN, FLOOR, VECTOR_ROWS = range(7)
# Entries of `progress`. CHANGE and FLOORED describe the last whole sweep.
SWEEPS, CHANGE, FLOORED, OVERSHOOT, WORK, PERSIST, STALLS, FORECAST = range(8)
_COLUMN, _LAST_TOTAL, _TOTAL, _WORST, _WORST_STEP, _FLOORED, PROGRESS_SIZE = range(8, 15)
# Why `ascend` returned.
REACHED, OUT_OF_SWEEPS, AT_NOISE, SINGULAR, STRAINED, PAUSED, CROWDED = range(7)

WORK_PER_CALL = 2e9  # Multiplications before returning to Python, which may then see Ctrl-C.
FIRST_FLOOR = 0.005
FIRST_ADMITTED = 24  # Violators admitted at once. A larger working set may double.


@kernel
def start_vectors(vectors: Floats) -> None:
    """Fill `vectors` for a first sweep, on the correlation scale."""
    for row in span(0, VECTOR_ROWS, 1):
        for at in span(0, vectors.shape[1], LANES):
            store(vectors[row], at, zero(vectors) + (1 if row < SCHUR else FIRST_FLOOR))


@helper
def _write_column(
    W: Floats, j: int, p: int, column: Floats, limit: int, relaxation: float
) -> float:
    """Move row j of W towards `column`, and return the largest difference between them."""
    stride = W.shape[1]
    column[j] = W[j, j]
    change = zero(W)
    for at in span(0, limit, LANES):
        old = load(W, j * stride + at)
        step = load(column, at) - old
        change = maximum(change, magnitude(step))
        # The round trip flushes subnormal numbers, which some processors are slow on.
        store(W, j * stride + at, (old + step * relaxation + 1e-10) - 1e-10)
    panel = j & -LANES
    for i in span(panel, min(panel + LANES, limit), 1):
        W[i, j] = W[j, i]
    # Writing columns is slow, so the others wait until a whole tile can be mirrored.
    if j == panel + LANES - 1 or j == p - 1:
        for left in span(0, limit, LANES):
            if left != panel:
                transpose_tile(W, panel * stride + left, W, left * stride + panel)
    return largest(change)


@helper
def _safe_relaxation(wanted: float, schur: float, overlap: float, variance_step: float) -> float:
    """Return `wanted` if stepping that far provably keeps W definite, and otherwise 1.

    `overlap` is w_jj − βᵀw for the old column w.
    """
    at_least = wanted * (wanted * schur + (1 - wanted) * (2 * overlap + variance_step))
    return wanted if at_least > 0.25 * schur else 1.0


@helper
def _column_sums(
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
def _tuned_overshoot(overshoot: float, rate: float) -> float:
    """Adapt the over-relaxation, 1 + `overshoot`, to the observed rate by Young's formula."""
    if rate >= 1:
        return 0.7 * overshoot
    if rate <= overshoot**0.7:  # Near the best value the rate equals the overshoot.
        return overshoot
    plain_rate = min((rate + overshoot) ** 2 / (rate * (1 + overshoot) ** 2), 1.0)
    return min(2 / (1 + np.sqrt(1 - plain_rate)) - 1, overshoot + 0.25, 0.85)


@helper
def _close_sweep(progress: Floats, vectors: Floats, p: int, adapt: bool) -> None:
    change, floored = min(progress[_WORST], 1e3), progress[_FLOORED]
    rate = progress[_TOTAL] / progress[_LAST_TOTAL] if progress[_LAST_TOTAL] else 0.2
    # What the certificate would find, as a rule of thumb: it costs as much as a sweep to ask.
    progress[FORECAST] = change * min(max(35 * rate * rate, 0.3), 10.0)
    if adapt and progress[SWEEPS] >= 2:
        if not floored:
            progress[OVERSHOOT] = _tuned_overshoot(progress[OVERSHOOT], rate)
        progress[STALLS] += rate > 0.97
    # Floors that bind are lowered only once the sweeps have nearly caught up with them.
    if not floored or change < 0.2 or progress[SWEEPS] % 10 == 9:
        for j in span(0, p, 1):
            vectors[FLOOR, j] = min(vectors[FLOOR, j], 0.3 * vectors[MARGIN, j])
    progress[SWEEPS] += 1
    progress[CHANGE], progress[FLOORED], progress[_LAST_TOTAL] = change, floored, progress[_TOTAL]
    progress[_COLUMN] = progress[_TOTAL] = progress[_WORST] = 0
    progress[_WORST_STEP] = progress[_FLOORED] = 0


@kernel
def ascend(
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
    bend: float,
) -> int:
    """Sweep until the forecast error is below `goal`, or until sweep number `last_sweep`.

    The first sweep grows W one variable at a time, so it needs no feasible start. Where a
    column's margin would fall below its floor, w_jj is raised instead, which amounts to a
    trust region on Θ. So W is positive definite throughout, whatever S is. A margin below
    `least_margin` is not written, since rounding errors could then hide a loss of definiteness.

    `bounds` holds the half-widths of the box above and below S, or one array for both, with
    one row a variable or one row for all. Entry (i, j) is multiplied by the scales of i and j.
    An entry that the penalty sees as x has 1 + `bend` · x times that weight: the elastic net.
    Row j of `neighbours` and `coefficients` holds the non-zeros of β, and the last entry of
    `neighbours` their number.
    """
    p, capacity = coefficients.shape
    stride = W.shape[1]
    noise = float(np.finfo(W.dtype).eps)
    scale, floor = vectors[SCALE], vectors[FLOOR]
    gram = aligned_zeros(capacity // LANES, capacity, LANES, W.dtype)
    scratch = aligned_zeros(1, SCRATCH_ROWS + 1, capacity + LANES, W.dtype)[0]
    wide = aligned_zeros(1, 2, 2 * stride, W.dtype)[0]
    indices = np.zeros((4, stride + LANES), np.uint32)
    members, support, violators = indices[0], indices[1], indices[2]
    barred = indices[3, : stride // LANES]  # A bit for j and for each member.
    beta, factors, column, excesses = scratch[BETA], scratch[SCRATCH_ROWS], wide[0], wide[1]

    pause_at = progress[WORK] + WORK_PER_CALL
    while progress[SWEEPS] < last_sweep:
        growing = progress[SWEEPS] == 0
        accuracy = 0.03 if growing else 0.015 * min(1.0, progress[CHANGE])
        accuracy *= 0.3 ** min(max(progress[STALLS], 0.0), 12.0)
        # An error that one column can bear must not overwhelm the column with the least margin.
        ceiling, degrees = 1.0, 0
        for j in span(0, 0 if growing else p, 1):
            ceiling = min(ceiling, 10 * vectors[MARGIN, j])
            degrees += neighbours[j, capacity]
        for j in span(int(progress[_COLUMN]), p, 1):
            progress[_COLUMN] = j
            if progress[WORK] > pause_at:
                return PAUSED
            limit, wanted_variance = j if growing else p, vectors[VARIANCE, j]
            known, count, ridge = integer(0), integer(0), bend * vectors[DAMPED, j]
            size = recall(neighbours, coefficients, j, members, beta, barred)
            while True:
                admit(W, S, bounds, scale, j, members, known, size, gram, scratch, barred, ridge)
                # A small set is solved well at little cost, which can save a sweep.
                own_accuracy = accuracy * min(1.0, (size + 1) / 64)
                # The first sweep is exact on a forest, and nearly so near one: keep it that way.
                own_accuracy *= 0.01 if (size * p if growing else degrees) < 2.6 * p else 1.0
                tolerance, passes = solve_working_set(
                    gram, scratch, size, wanted_variance, floor[j], own_accuracy, ceiling, noise
                )
                count = drop_zeros(members, beta, size, support, factors)
                combine_rows(W, support, factors, integer(0), count, integer(0), limit, column)
                progress[WORK] += passes * size * size + (count + 4) * limit
                found = find_violators(
                    column, S, bounds, scale, j, limit, tolerance, barred, violators, excesses
                )
                if not found:
                    break
                admitted = min(found, max(FIRST_ADMITTED, count))
                if size + admitted > capacity:
                    return CROWDED
                if admitted < found:
                    keep_largest(excesses, violators, found, admitted)
                for a in span(0, admitted, 1):
                    members[size + a], beta[size + a] = violators[a], 0
                known, size = size, size + admitted

            quadratic, length, overlap = _column_sums(W, j, column, support, factors, count)
            variance = max(wanted_variance, quadratic + floor[j] * length)
            if not (variance - quadratic) / length > least_margin:
                return SINGULAR
            if growing and variance > 1.1 * wanted_variance and not progress[PERSIST]:
                return STRAINED
            remember(neighbours, coefficients, j, support, factors, count, growing)
            schur = variance - quadratic
            vectors[SCHUR, j], vectors[MARGIN, j] = schur, schur / length
            if bend:
                vectors[DAMPED, j] = np.sqrt(vectors[DAMPED, j] / schur)

            variance_step = variance - W[j, j]
            wanted = 1.0 if growing else 1 + progress[OVERSHOOT]
            relaxation = _safe_relaxation(wanted, schur, overlap, variance_step)
            change = max(_write_column(W, j, p, column, limit, relaxation), abs(variance_step))
            W[j, j] += relaxation * variance_step
            progress[_FLOORED] += variance > wanted_variance
            progress[_TOTAL] += change / schur
            progress[_WORST] = max(progress[_WORST], change / schur)
            progress[_WORST_STEP] = max(progress[_WORST_STEP], change)

        at_noise = progress[_WORST_STEP] < 16 * noise and not progress[_FLOORED]
        # An ill-conditioned W magnifies float32's rounding, which then shows only as stalls.
        at_noise |= noise > 1e-10 and progress[STALLS] > 3
        _close_sweep(progress, vectors, p, adapt)
        if growing:
            continue
        if at_noise:
            return AT_NOISE
        if progress[FORECAST] <= goal and not progress[FLOORED]:
            return REACHED
    return OUT_OF_SWEEPS
