"""The lasso of one column, on the members of its working set."""

import numpy as np

from penprec.kernels.compile import helper
from penprec.kernels.lanes import (
    LANES,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    positive_bits,
    store,
    total,
    where_positive,
    zero,
)
from penprec.typing import Floats, Indices

# Rows of the column's scratch space, one entry a member of the working set.
BETA, _FITTED, LOW, HIGH, _FACE, _RESIDUAL, _DIRECTION, IMAGE = range(8)

MAX_ROUNDS = 50


@helper
def combine_rows(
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
        beta, fitted = load(scratch[BETA], at), load(scratch[_FITTED], at)
        low, high = load(scratch[LOW], at), load(scratch[HIGH], at)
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
    beta, fitted, low, high = scratch[BETA], scratch[_FITTED], scratch[LOW], scratch[HIGH]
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
    beta, fitted, face = scratch[BETA], scratch[_FITTED], scratch[_FACE]
    residual, direction, image = scratch[_RESIDUAL], scratch[_DIRECTION], scratch[IMAGE]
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
        combine_rows(gram, starts, direction, size, size, image)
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
def solve_working_set(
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
    beta, fitted = scratch[BETA], scratch[_FITTED]
    combine_rows(gram, starts, beta, size, size, fitted)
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
