"""The lasso of one column, on the members of its working set.

Its Gram matrix is held in strips of 16 columns: entry (a, b) is `gram[b // 16, a, b % 16]`.
"""

from typing import Any

import numpy as np

from penprec.kernels.compile import helper, subroutine
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import (
    LANES,
    load,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    positive_bits,
    store,
    total,
    where_positive,
    zero,
)
from penprec.typing import Floats

# Rows of the column's scratch space, one entry a member of the working set.
BETA, _FITTED, LOW, HIGH, _FACE, _RESIDUAL, _DIRECTION, _IMAGE, SCRATCH_ROWS = range(9)

#: Rounds of coordinate descent and conjugate gradients, after which the next sweep goes on.
MAX_ROUNDS = 50
#: Conjugate gradients get twice the steps of exact arithmetic, and this many for their restarts.
_SPARE_STEPS = 10
#: If the violations move the Schur complement by more than this share, its estimate is unreliable.
_LARGE_SLACK = 0.1


@helper
def _strip_product(gram: Floats, at: int, vector: Floats, size: int) -> Any:
    """Return 16 entries of the Gram matrix times a vector, which is zero past `size`."""
    a = b = c = d = zero(gram)
    for n in span(0, size, 4):
        start = at * gram.shape[1] + n * LANES
        a = a + load(gram, start) * vector[n]
        b = b + load(gram, start + LANES) * vector[n + 1]
        c = c + load(gram, start + 2 * LANES) * vector[n + 2]
        d = d + load(gram, start + 3 * LANES) * vector[n + 3]
    return (a + b) + (c + d)


@helper
def _violation(scratch: Floats, at: int) -> Any:
    """Return how far 16 entries of w are from meeting the optimality conditions."""
    beta, fitted = load(scratch[BETA], at), load(scratch[_FITTED], at)
    low, high = load(scratch[LOW], at), load(scratch[HIGH], at)
    nearest = minimum(maximum(fitted, low), high)
    return where_positive(beta, low, where_positive(beta * -1, high, nearest)) - fitted


@helper
def _coordinate_descent(gram: Floats, scratch: Floats, size: int, tolerance: float) -> None:
    """Make one pass of coordinate descent over the zeros that violate."""
    beta, fitted, low, high = scratch[BETA], scratch[_FITTED], scratch[LOW], scratch[HIGH]
    for left in span(0, size, LANES):
        excess = magnitude(_violation(scratch, left)) - tolerance
        bits = positive_bits(where_positive(magnitude(load(beta, left)), 0, excess))
        while bits:
            lane = lowest_bit(bits)
            a, bits = left + lane, bits & (bits - 1)
            pivot = gram[left >> 4, a, lane]
            step = beta[a] = (min(max(fitted[a], low[a]), high[a]) - fitted[a]) / pivot
            for at in span(0, size, LANES):
                row = load(gram, at * gram.shape[1] + (left + lane) * LANES)
                store(fitted, at, load(fitted, at) + row * step)


@helper
def _line_search(scratch: Floats, size: int, step: float) -> tuple[float, int]:
    """Shorten a step to where a coefficient first reaches zero; return it, and which one or −1."""
    beta, direction, blocking = scratch[BETA], scratch[_DIRECTION], -1
    for at in span(0, size, LANES):
        now = load(beta, at)
        crossing = positive_bits((now + load(direction, at) * step) * now * -1)
        while crossing:
            a = at + lowest_bit(crossing)
            crossing &= crossing - 1
            if -beta[a] / direction[a] < step:
                step, blocking = -beta[a] / direction[a], a
    return step, blocking


@helper
def _drop(gram: Floats, scratch: Floats, size: int, a: int) -> tuple[float, float]:
    """Hold coefficient a at zero. Return the slope and curvature along the rest of the direction.

    That takes one row of the Gram matrix, where a new direction would take them all.
    """
    direction, removed = scratch[_DIRECTION], scratch[_DIRECTION, a]
    scratch[BETA, a] = scratch[_FACE, a] = direction[a] = 0
    slopes = curvatures = zero(gram)
    for at in span(0, size, LANES):
        image = load(scratch[_IMAGE], at) - load(gram, at * gram.shape[1] + a * LANES) * removed
        store(scratch[_IMAGE], at, image)
        slopes = slopes + load(scratch[_RESIDUAL], at) * load(direction, at)
        curvatures = curvatures + image * load(direction, at)
    return total(slopes), total(curvatures)


@helper
def _conjugate_gradients(gram: Floats, scratch: Floats, size: int, tolerance: float) -> int:
    """Run conjugate gradients on the non-zeros, dropping any that reaches zero.

    Coordinate descent is slow when variables share a strong factor, which costs this method
    one more iteration. Returns the number of iterations.
    """
    beta, fitted, face = scratch[BETA], scratch[_FITTED], scratch[_FACE]
    residual, direction, image = scratch[_RESIDUAL], scratch[_DIRECTION], scratch[_IMAGE]
    iterations, afresh = 0, True
    while iterations < 2 * size + _SPARE_STEPS:
        if afresh:
            squares = worst = zero(gram)
            for at in span(0, size, LANES):
                free = where_positive(magnitude(load(beta, at)), 1, 0)
                violation = _violation(scratch, at) * free
                store(face, at, free)
                store(residual, at, violation)
                store(direction, at, violation)
                squares = squares + violation * violation
                worst = maximum(worst, magnitude(violation))
            norm, afresh = total(squares), False
            if not positive_bits(worst - tolerance):
                break
        iterations += 1
        curvatures = zero(gram)
        for at in span(0, size, LANES):
            product = _strip_product(gram, at, direction, size)
            store(image, at, product)
            curvatures = curvatures + product * load(direction, at)
        slope, curvature = norm, total(curvatures)
        if not curvature > 0:
            break
        while slope > 0 and curvature > 0:
            step, blocking = _line_search(scratch, size, slope / curvature)
            squares = worst = zero(gram)
            for at in span(0, size, LANES):
                moved = load(image, at) * step
                violation = load(residual, at) - moved * load(face, at)
                store(beta, at, load(beta, at) + load(direction, at) * step)
                store(fitted, at, load(fitted, at) + moved)
                store(residual, at, violation)
                squares = squares + violation * violation
                worst = maximum(worst, magnitude(violation))
            if blocking < 0:
                break
            # The directions are then no longer conjugate, which an ill-conditioned set needs.
            (slope, curvature), afresh = _drop(gram, scratch, size, blocking), True
        if afresh:
            continue
        if not positive_bits(worst - tolerance):
            break
        previous, norm = norm, total(squares)
        for at in span(0, size, LANES):
            store(direction, at, load(direction, at) * (norm / previous) + load(residual, at))
    return iterations


@subroutine
def solve_working_set(
    gram: Floats,
    scratch: Floats,
    size: int,
    variance: float,
    floor: float,
    accuracy: float,
    ceiling: float,
    epsilon: float,
) -> tuple[float, int]:
    """Solve the lasso on the working set; return the tolerance met and the passes taken."""
    beta, fitted = scratch[BETA], scratch[_FITTED]
    if size <= 1:  # Most columns of a sparse graph, and each at its first visit.
        face = min(max(scratch[LOW, 0], 0.0), scratch[HIGH, 0])
        beta[0] = face / gram[0, 0, 0] if size else 0.0
        return max(accuracy * min(max(variance - beta[0] * face, floor), ceiling), epsilon), 1
    for at in span(0, size, LANES):
        store(fitted, at, _strip_product(gram, at, beta, size))
    passes, tolerance = 1, 0.0
    for attempt in span(0, MAX_ROUNDS, 1):
        worst = quadratics = slacks = lengths = zero(gram)
        for at in span(0, size, LANES):
            violation, now = _violation(scratch, at), load(beta, at)
            worst, lengths = maximum(worst, magnitude(violation)), lengths + magnitude(now)
            quadratics, slacks = quadratics + now * load(fitted, at), slacks + now * violation
        slack = total(slacks)
        # An upper estimate of the Schur complement, the scale on which errors in W matter.
        scale = max(variance - total(quadratics) - 2 * slack, np.float64(floor))
        if abs(slack) > _LARGE_SLACK * scale:
            scale /= 1 + total(lengths)
        # The tolerance grows with each attempt, so that rounding errors cannot prolong the loop.
        tolerance = max(accuracy * min(scale, ceiling), epsilon * (1 + attempt * attempt / 2))
        if not positive_bits(worst - tolerance):
            break
        _coordinate_descent(gram, scratch, size, tolerance)
        passes += 1 + _conjugate_gradients(gram, scratch, size, tolerance / 2)
    return tolerance, passes
