"""Block coordinate ascent on W = Θ⁻¹ for the weighted graphical lasso.

The dual problem maximises log det W within a box around S. One column of it is a lasso with
Gram matrix W: find β such that w = Wβ lies in the box, on its lower face where β > 0 and on its
upper face where β < 0. Then θ_jj = 1 / (w_jj − βᵀw), and the rest of the column is −β·θ_jj.
"""

import numpy as np

from penprec.kernels.compile import helper, kernel
from penprec.kernels.lanes import (
    LANES,
    gather,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    positive_bits,
    store,
    total,
    transpose_tile,
    where_positive,
    zero,
)
from penprec.typing import Floats, Indices

# Rows of `vectors`, one entry a variable. MARGIN is the Schur complement over 1 + ‖β‖²: the
# Rayleigh quotient of W along (−β, 1), whose inverse bounds what the column adds to ‖Θ‖.
SCALE, VARIANCE, SCHUR, MARGIN, FLOOR = range(5)
# Entries of `progress`. CHANGE and FLOORED describe the last whole sweep.
SWEEPS, CHANGE, FLOORED, OVERSHOOT, WORK, PERSIST, STALLS, FORECAST = range(8)
_COLUMN, _LAST_TOTAL, _TOTAL, _WORST, _WORST_STEP, _FLOORED, PROGRESS_SIZE = range(8, 15)
# Why `ascend` returned.
REACHED, OUT_OF_SWEEPS, AT_NOISE, SINGULAR, STRAINED, PAUSED, CROWDED = range(7)
# Rows of the column's scratch space, one entry a member of the working set.
_BETA, _FITTED, _LOW, _HIGH, _FACE, _RESIDUAL, _DIRECTION, _IMAGE = range(8)

MAX_ROUNDS = 50
WORK_PER_CALL = 2e9  # Multiplications before returning to Python, which may then see Ctrl-C.


@helper
def _combine_rows(
    matrix: Floats,
    starts: Indices,
    factors: Floats,
    count: int,
    width: int,
    out: Floats,
) -> None:
    """Set `out` to the sum of the rows at the offsets `starts`, times `factors`."""
    at = 0
    while at + 4 * LANES <= width:
        a = b = c = d = zero(matrix)
        for n in range(count):
            offset, factor = starts[n] + at, factors[n]
            a = a + load(matrix, offset) * factor
            b = b + load(matrix, offset + LANES) * factor
            c = c + load(matrix, offset + 2 * LANES) * factor
            d = d + load(matrix, offset + 3 * LANES) * factor
        store(out, at, a)
        store(out, at + LANES, b)
        store(out, at + 2 * LANES, c)
        store(out, at + 3 * LANES, d)
        at += 4 * LANES
    while at < width:
        a = b = zero(matrix)
        for n in range(0, count - 1, 2):
            a = a + load(matrix, starts[n] + at) * factors[n]
            b = b + load(matrix, starts[n + 1] + at) * factors[n + 1]
        if count & 1:
            a = a + load(matrix, starts[count - 1] + at) * factors[count - 1]
        store(out, at, a + b)
        at += LANES


@helper
def _measure(scratch: Floats, size: int) -> tuple[float, float, float, float]:
    """Store how far each entry of w is from where it belongs, and which β are non-zero.

    Returns the largest such distance, βᵀw, β's product with the distances, and 1 + ‖β‖₁.
    """
    worst = quadratic = slack = length = zero(scratch)
    for at in range(0, size, LANES):
        beta, fitted = load(scratch[_BETA], at), load(scratch[_FITTED], at)
        low, high = load(scratch[_LOW], at), load(scratch[_HIGH], at)
        nearest = minimum(maximum(fitted, low), high)
        residual = where_positive(beta, low, where_positive(beta * -1, high, nearest)) - fitted
        magnitude = maximum(beta, beta * -1)
        store(scratch[_RESIDUAL], at, residual)
        store(scratch[_FACE], at, where_positive(magnitude, 1, 0))
        worst = maximum(worst, maximum(residual, residual * -1))
        quadratic, slack = quadratic + beta * fitted, slack + beta * residual
        length = length + magnitude
    return largest(worst), total(quadratic), total(slack), 1 + total(length)


@helper
def _descend(gram: Floats, scratch: Floats, size: int, tolerance: float) -> bool:
    """Make one pass of coordinate descent over the zeros that violate; say if there were any."""
    beta, fitted, low, high = scratch[_BETA], scratch[_FITTED], scratch[_LOW], scratch[_HIGH]
    moved = False
    for left in range(0, size, LANES):
        residual = load(scratch[_RESIDUAL], left)
        excess = maximum(residual, residual * -1) - tolerance
        bits = positive_bits(where_positive(load(scratch[_FACE], left), 0, excess))
        while bits:
            a, moved = np.uintp(left + lowest_bit(bits)), True
            bits &= bits - 1
            step = beta[a] = (min(max(fitted[a], low[a]), high[a]) - fitted[a]) / gram[a, a]
            for at in range(0, size, LANES):
                store(fitted, at, load(fitted, at) + load(gram[a], at) * step)
    return moved


@helper
def _refine(gram: Floats, starts: Indices, scratch: Floats, size: int, tolerance: float) -> int:
    """Run conjugate gradients on the non-zeros, dropping any that reaches zero.

    Coordinate descent crawls when variables share a strong factor, which costs this method
    one more iteration. Returns the number of iterations.
    """
    beta, fitted, face = scratch[_BETA], scratch[_FITTED], scratch[_FACE]
    residual, direction, image = scratch[_RESIDUAL], scratch[_DIRECTION], scratch[_IMAGE]
    for at in range(0, size, LANES):
        store(residual, at, load(residual, at) * load(face, at))
    previous = np.inf
    for iteration in range(2 * size + 10):
        squares = worst = zero(gram)
        for at in range(0, size, LANES):
            square = load(residual, at) * load(residual, at)
            squares, worst = squares + square, maximum(worst, square)
        if not largest(worst) > tolerance * tolerance:
            return iteration
        norm = total(squares)
        for at in range(0, size, LANES):
            store(direction, at, load(direction, at) * (norm / previous) + load(residual, at))
        previous = norm
        _combine_rows(gram, starts, direction, size, size, image)
        curvature = zero(gram)
        for at in range(0, size, LANES):
            curvature = curvature + load(image, at) * load(direction, at)
        if not total(curvature) > 0:
            return iteration
        step, blocking = norm / total(curvature), -1
        for at in range(0, size, LANES):
            now = load(beta, at)
            crossing = positive_bits((now + load(direction, at) * step) * now * -1)
            while crossing:
                a = at + lowest_bit(crossing)
                crossing &= crossing - 1
                if -beta[a] / direction[a] < step:
                    step, blocking = -beta[a] / direction[a], a
        for at in range(0, size, LANES):
            moved = load(image, at) * step
            store(beta, at, load(beta, at) + load(direction, at) * step)
            store(fitted, at, load(fitted, at) + moved)
            store(residual, at, load(residual, at) - moved * load(face, at))
        if blocking >= 0:
            beta[blocking] = face[blocking] = residual[blocking] = 0
            previous = np.inf
    return 2 * size + 10


@helper
def _keep_largest(keys: Floats, items: Indices, count: int, keep: int) -> None:
    """Move the `keep` items with the largest keys to the front, by quickselect."""
    left, right = 0, count - 1
    while left < right:
        pivot, i, j = keys[keep - 1], left, right
        while i <= j:
            while keys[i] > pivot:
                i += 1
            while keys[j] < pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], items[i], items[j] = keys[j], keys[i], items[j], items[i]
                i, j = i + 1, j - 1
        if j < keep - 1:
            left = i
        if i > keep - 1:
            right = j


@helper
def _find_violators(
    column: Floats,
    S: Floats,
    bounds: Floats,
    scale: Floats,
    j: int,
    limit: int,
    tolerance: float,
    barred: Indices,
    violators: Indices,
    excesses: Floats,
) -> int:
    """List the entries of the new column j, other than the barred, that lie outside the box."""
    stride = S.shape[1]
    above = j * stride if bounds.shape[1] > 1 else 0
    below = above + (bounds.shape[0] - 1) * bounds.shape[1] * stride
    count = 0
    for at in range(0, limit, LANES):
        offset = load(column, at) - load(S, j * stride + at)
        unit = load(scale, at) * scale[j]
        excess = maximum(
            offset - load(bounds, above + at) * unit, offset * -1 - load(bounds, below + at) * unit
        )
        bits = positive_bits(excess - tolerance) & ~barred[at // LANES]
        if bits:
            store(excesses, stride + at, excess)
            while bits:
                i = at + lowest_bit(bits)
                bits &= bits - 1
                violators[count], excesses[count] = i, excesses[stride + i]
                count += i < limit
    return count


@helper
def _admit(
    W: Floats,
    S: Floats,
    bounds: Floats,
    scale: Floats,
    j: int,
    members: Indices,
    known: int,
    size: int,
    gram: Floats,
    scratch: Floats,
    barred: Indices,
) -> None:
    """Extend the Gram matrix and the box from the first `known` members to `size`."""
    panel = j & -LANES
    row = j if bounds.shape[1] > 1 else 0
    # Members past the end get an unbounded box, so that whole vectors can be processed.
    store(scratch[_BETA], size, zero(W))
    store(scratch[_LOW], size, zero(W) - np.inf)
    store(scratch[_HIGH], size, zero(W) + np.inf)
    for a in range(known, size):
        i = np.uintp(members[a])
        barred[i >> 4] |= 1 << (members[a] & 15)
        for late in range(panel, j):  # These columns have been written only as rows so far.
            W[i, np.uintp(late)] = W[np.uintp(late), i]
        unit = scale[i] * scale[j]
        scratch[_HIGH, a] = S[j, i] + bounds[0, row, i] * unit
        scratch[_LOW, a] = S[j, i] - bounds[bounds.shape[0] - 1, row, i] * unit
        if scratch[_HIGH, a] - scratch[_LOW, a] > 1e3:  # A face this far away cannot be reached.
            face = scratch[_LOW, a] if scratch[_BETA, a] > 0 else scratch[_HIGH, a]
            scratch[_BETA, a] *= abs(face) < 100
    stride = gram.shape[1]
    for top in range(known & -LANES, size, LANES):
        for a in range(top, min(top + LANES, size)):
            for left in range(0 if a >= known else top, top + 1, LANES):
                store(gram, a * stride + left, gather(W, members[a] * W.shape[1], members, left))
        for left in range(0, top, LANES):
            transpose_tile(gram, top * stride + left, gram, left * stride + top)


@helper
def _write_column(
    W: Floats, j: int, p: int, column: Floats, limit: int, relaxation: float
) -> float:
    """Move row j of W towards `column`, and return the largest difference between them."""
    stride = W.shape[1]
    column[j] = W[j, j]
    change = zero(W)
    for at in range(0, limit, LANES):
        old = load(W, j * stride + at)
        step = load(column, at) - old
        change = maximum(change, step * step)
        # The round trip flushes subnormal numbers, which some processors are slow on.
        store(W, j * stride + at, (old + step * relaxation + 1e-10) - 1e-10)
    panel = j & -LANES
    for i in range(panel, min(panel + LANES, limit)):
        W[i, j] = W[j, i]
    # Writing columns is slow, so the others wait until a whole tile can be mirrored.
    if j == panel + LANES - 1 or j == p - 1:
        for left in range(0, limit, LANES):
            if left != panel:
                transpose_tile(W, panel * stride + left, W, left * stride + panel)
    return np.sqrt(largest(change))


@helper
def _solve_working_set(
    gram: Floats,
    starts: Indices,
    scratch: Floats,
    size: int,
    variance: float,
    floor: float,
    accuracy: float,
    ceiling: float,
    noise: float,
) -> tuple[float, int]:
    """Solve the lasso on the working set; return the tolerance met and the passes taken."""
    beta, fitted = scratch[_BETA], scratch[_FITTED]
    _combine_rows(gram, starts, beta, size, size, fitted)
    passes, tolerance = 1, 0.0
    for attempt in range(MAX_ROUNDS):
        worst, quadratic, slack, length = _measure(scratch, size)
        # An upper estimate of the Schur complement, the scale on which errors in W matter.
        schur = max(variance - quadratic - 2 * slack, floor)
        scale = min(schur / (length if abs(slack) > 0.1 * schur else 1), ceiling)
        # Repeated attempts near the rounding error only chase it.
        tolerance = max(accuracy * scale, noise * (1 + attempt * attempt / 2))
        if not worst > tolerance:
            break
        if _descend(gram, scratch, size, tolerance):
            _measure(scratch, size)
        passes += 1 + _refine(gram, starts, scratch, size, tolerance / 2)
    return tolerance, passes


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
    for a in range(size):
        i, coefficient = np.uintp(members[a]), np.float64(beta[a])
        quadratic += coefficient * column[i]
        length += coefficient * coefficient
        overlap -= coefficient * W[j, i]
    return quadratic, length, overlap


@helper
def _store_coefficients(
    neighbours: Indices,
    coefficients: Floats,
    j: int,
    members: Indices,
    beta: Floats,
    size: int,
    growing: bool,
) -> None:
    """Keep the non-zeros of β. While W grows, earlier columns get theirs as a first guess."""
    capacity, count = coefficients.shape[1], 0
    for a in range(size):
        neighbours[j, count], coefficients[j, count] = members[a], beta[a]
        count += beta[a] != 0
    neighbours[j, capacity] = count
    for a in range(count if growing else 0):
        i = neighbours[j, a]
        end = neighbours[i, capacity]
        if end < capacity:
            neighbours[i, end], neighbours[i, capacity] = j, end + 1
            coefficients[i, end] = coefficients[j, a]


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
        for j in range(p):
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
) -> int:
    """Sweep until the forecast error is below `goal`, or until sweep number `last_sweep`.

    The first sweep grows W one variable at a time, so it needs no feasible start. Where a
    column's margin would fall below its floor, w_jj is raised instead, which amounts to a
    trust region on Θ. So W is positive definite throughout, whatever S is. A margin below
    `least_margin` is not written, since rounding errors could then hide a loss of definiteness.

    `bounds` holds the half-widths of the box above and below S, or one array for both, with
    one row a variable or one row for all. Entry (i, j) is multiplied by the scales of i and j.
    Row j of `neighbours` and `coefficients` holds the non-zeros of β, and the last entry of
    `neighbours` their number.
    """
    p, capacity = coefficients.shape
    stride = W.shape[1]
    noise = np.finfo(W.dtype).eps
    scale, floor = vectors[SCALE], vectors[FLOOR]
    gram = np.zeros((capacity, capacity + LANES), W.dtype)
    scratch = np.zeros((8, capacity + LANES), W.dtype)
    column, excesses = np.zeros((1, stride), W.dtype)[0], np.zeros((1, 2 * stride), W.dtype)[0]
    indices = np.zeros((5, stride + LANES), np.int64)
    members, violators, barred = indices[0], indices[1], indices[2]
    gram_starts, starts = indices[3], indices[4]
    beta, factors = scratch[_BETA], scratch[_IMAGE]
    for a in range(capacity):
        gram_starts[a] = a * gram.shape[1]

    pause_at = progress[WORK] + WORK_PER_CALL
    while progress[SWEEPS] < last_sweep:
        growing = progress[SWEEPS] == 0
        accuracy = 0.01 * (1 if growing else min(1.0, progress[CHANGE]))
        accuracy *= 0.3 ** min(max(progress[STALLS], 0.0), 12.0)
        # An error that one column can bear must not overwhelm the column with the least margin.
        ceiling = 1.0
        for j in range(0 if growing else p):
            ceiling = min(ceiling, 10 * vectors[MARGIN, j])
        for j in range(int(progress[_COLUMN]), p):
            progress[_COLUMN] = j
            if progress[WORK] > pause_at:
                return PAUSED
            limit, wanted_variance = j if growing else p, vectors[VARIANCE, j]
            for at in range(stride // LANES):
                barred[at] = 0
            barred[j // LANES] = 1 << (j % LANES)
            known, size, count = 0, np.int64(neighbours[j, capacity]), 0
            for a in range(size):
                members[a], beta[a] = neighbours[j, a], coefficients[j, a]
            while True:
                _admit(W, S, bounds, scale, j, members, known, size, gram, scratch, barred)
                tolerance, passes = _solve_working_set(
                    gram, gram_starts, scratch, size, wanted_variance, floor[j],
                    accuracy, ceiling, noise,
                )  # fmt: skip
                count = 0
                for a in range(size):
                    starts[count], factors[count] = members[a] * stride, beta[a]
                    count += beta[a] != 0
                _combine_rows(W, starts, factors, count, limit, column)
                progress[WORK] += passes * size * size + (count + 4) * limit
                found = _find_violators(
                    column, S, bounds, scale, j, limit, tolerance, barred, violators, excesses
                )
                if not found:
                    break
                admitted = min(found, max(12, count))
                if size + admitted > capacity:
                    return CROWDED
                if admitted < found:
                    _keep_largest(excesses, violators, found, admitted)
                for a in range(admitted):
                    members[size + a], beta[size + a] = violators[a], 0
                known, size = size, size + admitted

            quadratic, length, overlap = _column_sums(W, j, column, members, beta, size)
            variance = max(wanted_variance, quadratic + floor[j] * length)
            if not (variance - quadratic) / length > least_margin:
                return SINGULAR
            if growing and variance > 1.1 * wanted_variance and not progress[PERSIST]:
                return STRAINED
            _store_coefficients(neighbours, coefficients, j, members, beta, size, growing)
            schur = variance - quadratic
            vectors[SCHUR, j], vectors[MARGIN, j] = schur, schur / length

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
        _close_sweep(progress, vectors, p, adapt)
        if growing:
            continue
        if at_noise:
            return AT_NOISE
        if progress[FORECAST] <= goal and not progress[FLOORED]:
            return REACHED
    return OUT_OF_SWEEPS
