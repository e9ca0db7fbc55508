"""Dual block coordinate descent on the K matrices W_k = Θ_k⁻¹ at once.

Each step solves one column of every Θ_k, sets that column of W_k to −Vt/τ, and makes its Schur
complement 1/τ. So W_k stays positive definite however inexact the step. The bordering first sweep,
the over-relaxation and the estimate of the error are those of the lasso's sweeps. For one group
this is the graphical lasso's descent (Mazumder and Hastie, 2012, "The graphical lasso: new insights
and alternatives"). Its extension to several is this project's own.
"""

from typing import Any

import numpy as np

from penprec.kernels.compile import helper, integer, kernel
from penprec.kernels.glasso import sweep
from penprec.kernels.glasso.rows import combine_rows, complete_rows
from penprec.kernels.glasso.working_set import drop_zeros, keep_largest
from penprec.kernels.joint.column import CAP, TAU, VARIANCE, Column, add_row, solve_column
from penprec.kernels.joint.fused import A, B, T, fused_prox
from penprec.kernels.joint.weights import (
    ABOVE,
    BELOW,
    COMPLETE,
    COUPLING,
    GRAPH,
    GROUP,
    PairWeights,
    fill_weights,
)
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import (
    LANES,
    gather,
    load,
    lowest_bit,
    maximum,
    minimum,
    positive_bits,
    store,
    zero,
)
from penprec.typing import Floats, Indices, Mask

#: A column is solved to this share of the last sweep's change, or to the first figure in the
#: first sweep. More accuracy would be undone by the columns that follow.
_FIRST_ACCURACY, _ACCURACY_SHARE = 0.03, 0.02
#: The trust region: a diagonal entry grows by at most this factor in the first sweep, and by the
#: second in any other. Where W is not dual feasible, a column need not have a minimum.
_FIRST_GROWTH, _GROWTH = 200.0, 4.0
#: Below this Rayleigh quotient of W, rounding errors could hide a loss of definiteness.
_LEAST_MARGIN = 1e-13
#: A column's change below the first figure is rounding error, and so is a sweep's below the second.
_ROUNDING, _NOISE = 1e-15, 2e-14
#: A proximal step takes about as long for each group as this many multiplications. A quadratic
#: fusion takes the second figure of such steps.
_PROX_WORK, _CURVED_STEPS = 100, 10


@helper
def _extend(
    W: Floats, S: Floats, weights: PairWeights, j: int, members: Indices, size: int, column: Column
) -> None:
    """Load the Gram matrices, the targets and the weights of the members, and form Vt."""
    stride, width = W.shape[2], column.t.shape[1]
    for a in span(0, size, 1):
        fill_weights(weights, j, members[a], len(W), column.rows[a])
    for k in span(0, len(W), 1):
        complete_rows(W[k], members, integer(0), size, j)
        for a in span(size, (size + LANES - 1) & -LANES, 1):
            column.t[k, a] = 0.0
        for at in span(0, size, LANES):
            store(column.s[k], at, gather(S, (k * stride + j) * stride, members, at))
            store(column.fitted[k], at, zero(W))
        for a in span(0, size, 1):
            for at in span(0, size, LANES):
                entries = gather(W, (k * stride + members[a]) * stride, members, at)
                store(column.gram, (k * width + a) * width + at, entries)
            add_row(column, k, a, size, column.t[k, a])


@helper
def _excess(
    new: Floats, S: Floats, w: Floats, weights: PairWeights, j: int, at: int, slack: float
) -> Any:
    """Return, for 16 entries at 0, what is positive unless their gradients are feasible.

    It is exact for a group and for a chain. Other links only widen the chain's feasible set.
    """
    K, stride, bounds = len(w), S.shape[2], weights.bounds
    start, layer = j * stride + at if bounds.shape[1] > 1 else at, bounds.shape[1] * stride
    unit = load(weights.units, at) * weights.units[j]
    above = load(bounds, ABOVE * layer + start) * unit + slack
    below = load(bounds, BELOW * layer + start) * unit + slack
    gamma = load(bounds, COUPLING * layer + start) * unit
    low = high = excess = total = zero(S)
    least, most = zero(S) + np.inf, zero(S) - np.inf
    for k in span(0, K, 1):
        u = (load(new, k * stride + at) - load(S, (k * stride + j) * stride + at)) * w[k]
        if weights.kind == GROUP:
            outside = maximum(maximum(u - above, u * -1 - below), 0)
            excess = excess + outside * outside
            continue
        # The flow that the link to the next group must carry lies between `low` and `high`.
        link = gamma * weights.next_weights[k] if weights.next_weights[k] else zero(S)
        low, high = low + u - above, high + u + below
        excess = maximum(excess, maximum(low - link, high * -1 - link))
        low, high = maximum(low, link * -1), minimum(high, link)
        least, most, total = minimum(least, u), maximum(most, u), total + u
    if weights.kind == COMPLETE:  # Flows in proportion to the differences leave the mean.
        mean = maximum(total - above * K, total * -1 - below * K)
        excess = minimum(excess, maximum(mean, most - least - gamma * K))
    return excess - gamma * gamma if weights.kind == GROUP else excess


@helper
def _is_violator(
    new: Floats, S: Floats, w: Floats, weights: PairWeights, j: int, i: int, column: Column
) -> bool:
    """Tell exactly whether a fused entry at 0 would move."""
    work, row, moves = column.work, column.rows[len(column.rows) - 2], False
    fill_weights(weights, j, i, len(w), row)
    for k in span(0, len(w), 1):
        work[A, k], work[B, k] = 1.0, w[k] * (new[k, i] - S[k, j, i])
    fused_prox(weights.kind, weights.links, row, work, column.marks)
    for k in span(0, len(w), 1):
        moves |= work[T, k] != 0
    return moves


@kernel
def run_sweeps(
    W: Floats,
    S: Floats,
    variances: Floats,
    w: Floats,
    weights: PairWeights,
    theta: Floats,
    active: Mask,
    column: Column,
    progress: Floats,
    is_fused: bool,
    goal: float,
    last_sweep: int,
    adapt: bool,
) -> int:
    """Sweep until the estimated error is below `goal`, and return one of the lasso's statuses.

    `theta[j, i]` holds the K values that column j last gave to entry i, and `active[j]` marks the
    entries that it starts from. `is_fused` says whether the diagonal is.
    """
    K, p, stride, sums = len(W), len(theta), W.shape[2], column.sums
    numbers, indices = np.zeros((2 * K + 3, stride)), np.zeros((4, stride + LANES), np.uint32)
    new, factors, excesses, lanes = numbers[:K], numbers[K:], numbers[2 * K], numbers[2 * K + 1]
    members, support, violators, is_member = indices[0], indices[1], indices[2], indices[3]
    pause_at = progress[sweep.WORK] + sweep.WORK_PER_CALL
    prox_work = _PROX_WORK * (_CURVED_STEPS if weights.is_curved and weights.kind != GROUP else 1)
    while progress[sweep.SWEEPS] < last_sweep:
        bordering = progress[sweep.SWEEPS] == 0
        accuracy = _ACCURACY_SHARE * min(1.0, progress[sweep.CHANGE])
        accuracy = max(_FIRST_ACCURACY if bordering else accuracy, _ROUNDING)
        for j in span(int(progress[sweep.COLUMN]), p, 1):
            progress[sweep.COLUMN] = j
            if progress[sweep.WORK] > pause_at:
                return sweep.PAUSED
            limit, size, largest = j if bordering else p, integer(0), 0.0
            for i in span(0, p, 1):
                is_member[i] = i == j or (active[j, i] and i < limit)
                members[size] = i
                size += is_member[i] and i != j
            if size > column.t.shape[1]:
                return sweep.WORKING_SET_FULL
            for k in span(0, K, 1):
                largest = max(largest, theta[j, j, k])
            for k in span(0, K, 1):
                sums[TAU, k], sums[VARIANCE, k] = theta[j, j, k], variances[k, j]
                growth = _FIRST_GROWTH if bordering else _GROWTH
                sums[CAP, k] = growth * (largest if is_fused else theta[j, j, k])
                for a in span(0, size, 1):
                    column.t[k, a] = theta[j, members[a], k]
            fill_weights(weights, j, j, K, column.rows[len(column.rows) - 1])
            while True:
                _extend(W, S, weights, j, members, size, column)
                passes, slack = solve_column(column, weights, w, size, is_fused, accuracy), np.inf
                for k in span(0, K, 1):
                    count = drop_zeros(members, column.t[k], size, support, factors[k])
                    for a in span(0, count, 1):
                        factors[k, a] /= -sums[TAU, k]
                    first = integer(0)
                    combine_rows(W[k], support, factors[k], first, count, limit, new[k])
                    progress[sweep.WORK] += passes * size * (size + prox_work) + (count + 4) * limit
                    slack = min(slack, accuracy * w[k] / sums[TAU, k])
                found = integer(0)
                for at in span(0, limit, LANES):
                    excess = _excess(new, S, w, weights, j, at, slack)
                    bits = positive_bits(excess)
                    store(lanes, 0, excess)
                    while bits:
                        i, bits = at + lowest_bit(bits), bits & (bits - 1)
                        if i >= limit or is_member[i]:
                            continue
                        is_exact = weights.kind != COMPLETE and weights.kind != GRAPH
                        if is_exact or _is_violator(new, S, w, weights, j, i, column):
                            violators[found], excesses[found] = i, lanes[i - at]
                            found += 1
                if not found:
                    break
                admitted = min(found, max(sweep.FIRST_ADMITTED, size))
                if size + admitted > column.t.shape[1]:
                    return sweep.WORKING_SET_FULL
                if admitted < found:
                    keep_largest(excesses, violators, found, admitted)
                for a in span(0, admitted, 1):
                    members[size + a], is_member[violators[a]] = violators[a], 1
                    for k in span(0, K, 1):
                        column.t[k, size + a] = 0.0
                size += admitted

            relaxation = 1.0 if bordering else 1 + progress[sweep.OVER_RELAXATION]
            for k in span(0, K, 1):
                schur = 1 / sums[TAU, k]
                for a in span(0, size, 1):
                    factors[k, a] = -column.t[k, a] * schur
                quadratic, length, overlap = sweep.column_sums(
                    W[k], j, new[k], members, factors[k], size
                )
                if not schur / length > _LEAST_MARGIN * (quadratic + schur):
                    return sweep.SINGULAR
                new[k, j] = quadratic + schur
                variance_step = new[k, j] - W[k, j, j]
                relaxation = sweep.safe_relaxation(relaxation, schur, overlap, variance_step)
            worst, is_capped = 0.0, False
            for k in span(0, K, 1):
                change = sweep.write_column(W[k], j, p, new[k], limit, relaxation)
                worst = max(worst, change * sums[TAU, k])
                theta[j, j, k], is_capped = sums[TAU, k], is_capped or sums[TAU, k] >= sums[CAP, k]
            sweep.record_column(progress, worst, np.float64(1), is_capped)
            for a in span(0, size, 1):
                i, is_kept = members[a], weights.slots[j, members[a]] >= 0
                for k in span(0, K, 1):
                    theta[j, i, k], is_kept = column.t[k, a], is_kept or column.t[k, a] != 0
                    if bordering:  # The earlier column gets a first guess.
                        theta[i, j, k] = column.t[k, a]
                active[j, i] = is_kept
                active[i, j] |= bordering and is_kept

        sweep.close_sweep(progress, sums, integer(0), adapt)
        if not bordering and progress[sweep.CHANGE] < _NOISE:
            return sweep.PRECISION_LIMIT
        if not (bordering or progress[sweep.FLOORED]) and progress[sweep.ERROR_ESTIMATE] <= goal:
            return sweep.GOAL_MET
    return sweep.OUT_OF_SWEEPS
