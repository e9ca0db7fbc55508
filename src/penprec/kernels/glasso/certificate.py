"""Bounds on the optimality residual and the duality gap that need no factorisation."""

import math

import numpy as np

from penprec.kernels.compile import helper, integer, kernel, shared
from penprec.kernels.glasso.rows import bound_violation, combine_rows, rounding_error
from penprec.kernels.glasso.sweep import SCALE, SCHUR, VARIANCE
from penprec.kernels.simd.span import span
from penprec.kernels.simd.tiles import transpose_tile
from penprec.kernels.simd.vector import (
    LANES,
    largest,
    load,
    lowest_bit,
    maximum,
    positive_bits,
    store,
    total,
    where_positive,
    zero,
)
from penprec.typing import Floats, Indices

#: The entries of W in one cache block of the product ΘW.
CACHED_ENTRIES = 100_000
#: The sweeps' estimate of their error is usually two or three times the residual.
FIRST_GOAL = 2.0
#: A new goal aims 10% below the predicted one, so that a second check is seldom needed.
_SAFETY = 0.9
#: A goal falls by at most this factor at once, since a bound may be infinite.
_MOST_TIGHTENING = 1e3
#: A column's errors are computed if their bound exceeds this share of the tolerance. On real data
#: it is 5 to 50 times too large, so they are not if it is far beyond the tolerance, or large.
_COMPUTED_SHARE, _HOPELESS, _LARGEST_COMPUTED = 0.8, 200, 0.05


@shared
def gap_bound(distance: float) -> float:
    """Bound the duality gap, given ‖ΘW − I‖ for a W that meets the optimality conditions."""
    return distance * distance / (2 * (1 - distance)) if distance < 1 else np.inf


@shared
def next_goal(estimate: float, residual: float, gap: float, target: tuple[float, float]) -> float:
    """Return the error estimate at which bounds in proportion to it would meet the target."""
    return (
        _SAFETY
        * estimate
        / min(max(residual / target[0], math.sqrt(gap / target[1])), _MOST_TIGHTENING)
    )


@kernel
def collect_entries(
    neighbours: Indices, coefficients: Floats, vectors: Floats
) -> tuple[Indices, Floats]:
    """Return the diagonal of Θ and then its lower triangle, as index pairs and values.

    Of the two columns that hold an entry, the later one set the matching entry of W.
    """
    p, capacity = coefficients.shape
    size = p
    for j in span(0, p, 1):
        for a in span(0, neighbours[j, capacity], 1):
            size += neighbours[j, a] < j
    pairs, values = np.empty((2, size), np.int32), np.empty(size)
    at = p
    for j in span(0, p, 1):
        pairs[0, j] = pairs[1, j] = j
        values[j] = 1.0 / vectors[SCHUR, j]
        for a in span(0, neighbours[j, capacity], 1):
            if neighbours[j, a] < j:
                pairs[0, at], pairs[1, at] = j, neighbours[j, a]
                values[at] = -coefficients[j, a] * values[j]
                at += 1
    return pairs, values


@helper
def _sort_into_rows(
    pairs: Indices, values: Floats, p: int, starts: Indices, others: Indices, entries: Floats
) -> None:
    """List both triangles by row: row j lies between `starts[j]` and the next."""
    for e in span(0, len(values), 1):
        starts[pairs[0, e]] += 1
        starts[pairs[1, e]] += e >= p
    for j in span(1, p + 1, 1):
        starts[j] += starts[j - 1]
    for e in span(0, len(values), 1):
        j, i = pairs[0, e], pairs[1, e]
        starts[j] -= 1
        starts[i] -= e >= p
        others[starts[j]], entries[starts[j]] = i, values[e]
        others[starts[i]], entries[starts[i]] = j, values[e]


@helper
def _largest_error(
    W: Floats, S: Floats, bounds: Floats, scale: Floats, j: int, p: int, R: Floats, margin: float
) -> float:
    """Return the largest |(WR)_ij| over the i ≤ j within `margin` of a dual bound, and i = j.

    `R` is column j. An error below the margin cannot make any other entry violate its bounds.
    """
    stride, error = W.shape[1], 0.0
    for left in span(0, j + 1, LANES):
        excess = bound_violation(load(W, j * stride + left), S, bounds, scale, j, left)
        bits = positive_bits(excess + margin)
        if j - left < LANES:
            bits = bits & ((1 << (j - left)) - 1) | 1 << (j - left)
        while bits:
            start, bits, products = (left + lowest_bit(bits)) * stride, bits & (bits - 1), zero(W)
            for at in span(0, p, LANES):
                products = products + load(W, start + at) * load(R, at)
            error = max(error, abs(np.float64(total(products))))
    return error


@kernel
def certify(
    W: Floats,
    S: Floats,
    bounds: Floats,
    vectors: Floats,
    pairs: Indices,
    values: Floats,
    p: int,
    l2_ratio: float,
    tol: float,
) -> tuple[float, float, float]:
    """Bound the optimality residual of Θ, and its duality gap.

    W must be positive definite. With R = ΘW − I, Θ⁻¹ − W = −W(I + R)⁻¹R, and ‖R‖ < 1 makes Θ
    positive definite too. Moving each entry of W to where the optimality conditions want it
    gives a dual point W′, and ‖ΘW′ − I‖ bounds the gap.
    Cauchy–Schwarz bounds a column of WR. Where that exceeds `tol`, its entries are computed.
    The third result is the largest of those moves: the residual, if W is Θ's own inverse.
    """
    stride, scale, count = W.shape[1], vectors[SCALE], 2 * len(values)
    rounding = rounding_error(W)  # Of S and of the bounds, which are stored like W.
    per_row, last = bounds.shape[1] > 1, bounds.shape[0] - 1
    indices, numbers = np.zeros((2, count), np.uint32), np.zeros(count + 2 * stride)
    starts, others, entries = indices[0], indices[1], numbers[2 * stride :]
    product, column_squares = numbers[:stride], numbers[stride:]
    _sort_into_rows(pairs, values, p, starts, others, entries)

    worst = squares = 0.0
    for e in span(0, len(values), 1):
        j, i, value = pairs[0, e], pairs[1, e], values[e]
        wanted = np.float64(vectors[VARIANCE, j])
        if e >= p:
            bound = bounds[0 if value > 0 else last, j * per_row, i]
            unit = np.float64(scale[i]) * scale[j]
            wanted = S[j, i] + bound * unit * (np.sign(value) + l2_ratio * value * unit)
        violation = abs(W[j, i] - wanted) + rounding
        worst, squares = max(worst, violation), squares + 2 * violation * violation

    is_edge = np.zeros(stride, W.dtype)
    longest_row = spectral_norm = 0.0
    outside = zero(W)
    for row in span(0, p, 1):
        row_sum, row_squares, outside_squares = 0.0, zero(W), zero(W)
        for n in span(starts[row], starts[row + 1], 1):
            is_edge[others[n]], row_sum = 1, row_sum + abs(entries[n])
        for at in span(0, p, LANES):
            w = load(W, row * stride + at)
            excess = maximum(bound_violation(w, S, bounds, scale, row, at) + rounding, 0)
            excess = where_positive(load(is_edge, at), 0, excess)
            row_squares, outside_squares = row_squares + w * w, outside_squares + excess * excess
            outside = maximum(outside, excess)
            store(is_edge, at, zero(W))
        squares += total(outside_squares)
        longest_row = max(longest_row, np.float64(total(row_squares)))
        spectral_norm = max(spectral_norm, row_sum)
    worst = max(worst, np.float64(largest(outside)))

    width = min(max(CACHED_ENTRIES // p & -2 * LANES, 2 * LANES), stride)
    block, errors = np.empty((p, width), W.dtype), np.zeros((stride, width), W.dtype)
    strip = np.zeros((LANES, stride), W.dtype)
    cautious = first_order = norm = 0.0
    for left in span(0, p, width):
        right = min(left + width, p)
        for row in span(0, p, 1):  # A copy takes few pages and cache sets, unlike the columns of W.
            for at in span(left, right, LANES):
                store(block, row * width + at - left, load(W, row * stride + at))
        for row in span(0, p, 1):
            first, end = integer(starts[row]), integer(starts[row + 1])
            combine_rows(block, others, entries, first, end, right - left, product)
            if left <= row < right:
                product[row - left] -= 1.0
            for at in span(left, right, LANES):
                error = load(product, at - left)
                store(column_squares, at, load(column_squares, at) + error * error)
                store(errors, row * width + at - left, error)
        loaded = -1
        for j in span(left, right, 1):
            own = math.sqrt(longest_row * column_squares[j])
            cautious, norm = max(cautious, own), norm + column_squares[j]
            if _COMPUTED_SHARE * tol < worst + own < min(_HOPELESS * tol, _LARGEST_COMPUTED):
                for top in span(0, 0 if loaded == j & -LANES else p, LANES):
                    transpose_tile(errors, top * width + (j & -LANES) - left, strip, top)
                loaded, margin = j & -LANES, 2 * (own + worst)
                own = _largest_error(W, S, bounds, scale, j, p, strip[j - loaded], margin)
            first_order = max(first_order, own)

    norm = math.sqrt(norm)
    if not norm < 1:
        return np.inf, np.inf, worst
    # From a norm of 1/2 on, an entry's error could exceed the margin.
    first_order = min(first_order + p * rounding * cautious, cautious) if norm < 0.5 else cautious
    residual = worst + first_order + cautious * norm / (1 - norm)
    return residual, gap_bound(norm + spectral_norm * math.sqrt(squares)), worst
