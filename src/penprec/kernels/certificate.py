"""Bounds on the optimality residual and the duality gap that need no factorisation."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.lanes import LANES, largest, load, maximum, store, total, where_positive, zero
from penprec.kernels.sweep import SCALE, SCHUR, VARIANCE
from penprec.typing import Floats, Indices


@kernel
def collect_entries(
    neighbours: Indices, coefficients: Floats, vectors: Floats
) -> tuple[Indices, Floats]:
    """Return the diagonal of Θ and then its lower triangle, as index pairs and values.

    Of the two columns that hold an entry, the later one set the matching entry of W.
    """
    p, capacity = coefficients.shape
    size = p
    for j in range(p):
        for a in range(neighbours[j, capacity]):
            size += neighbours[j, a] < j
    pairs, values = np.empty((2, size), np.int32), np.empty(size)
    at = p
    for j in range(p):
        pairs[0, j] = pairs[1, j] = j
        values[j] = 1.0 / vectors[SCHUR, j]
        for a in range(neighbours[j, capacity]):
            if neighbours[j, a] < j:
                pairs[0, at], pairs[1, at] = j, neighbours[j, a]
                values[at] = -coefficients[j, a] * values[j]
                at += 1
    return pairs, values


@kernel
def certify(
    W: Floats,
    S: Floats,
    bounds: Floats,
    vectors: Floats,
    pairs: Indices,
    values: Floats,
    p: int,
    bend: float,
) -> tuple[float, float, float]:
    """Bound the optimality residual of Θ, and its distance r from the inverse of a dual point.

    W must be positive definite. With R = ΘW − I, Θ⁻¹ − W = −W(I + R)⁻¹R, and ‖R‖ < 1 makes Θ
    positive definite too. Moving each entry of W to where the optimality conditions want it
    gives a dual point W′ with ‖ΘW′ − I‖ ≤ r, and the duality gap is at most r² / (2(1 − r)).
    The third result is the largest of those moves: the residual, if W is Θ's own inverse.
    """
    stride, scale, variances = W.shape[1], vectors[SCALE], vectors[VARIANCE]
    rounding = np.finfo(W.dtype).eps  # Of S and of the bounds, which are stored like W.
    per_row, last = bounds.shape[1] > 1, bounds.shape[0] - 1

    ends = np.zeros(p + 1, np.int64)
    for e in range(p, len(values)):
        ends[pairs[0, e] + 1] += 1
        ends[pairs[1, e] + 1] += 1
    for j in range(p):
        ends[j + 1] += ends[j]
    others, entries = np.empty(ends[p], np.int32), np.empty(ends[p])
    worst = squares = 0.0
    for e in range(len(values)):
        j, i, value = pairs[0, e], pairs[1, e], values[e]
        if e < p:
            wanted = np.float64(variances[j])
        else:
            others[ends[j]], entries[ends[j]] = i, value
            others[ends[i]], entries[ends[i]] = j, value
            ends[j] += 1
            ends[i] += 1
            bound = bounds[0 if value > 0 else last, j if per_row else 0, i]
            unit = np.float64(scale[i]) * scale[j]
            wanted = S[j, i] + bound * unit * (np.sign(value) + bend * value * unit)
        violation = abs(W[j, i] - wanted) + rounding
        worst = max(worst, violation)
        squares += 2 * violation * violation

    column_squares, product = np.zeros(stride), np.zeros(stride)
    is_edge = np.zeros((1, stride), W.dtype)[0]
    longest_row = spectral_norm = 0.0
    for j in range(p):
        first, end = ends[j - 1] if j else 0, ends[j]
        above = j * stride if per_row else 0
        below = above + last * bounds.shape[1] * stride
        row_squares = outside_squares = outside = zero(W)
        variance, W[j, j] = W[j, j], S[j, j]
        for n in range(first, end):  # Edges have been judged above.
            is_edge[others[n]] = 1
        for at in range(0, p, LANES):
            row = load(W, j * stride + at)
            offset, unit = row - load(S, j * stride + at), load(scale, at) * scale[j]
            excess = maximum(
                offset - load(bounds, above + at) * unit,
                offset * -1 - load(bounds, below + at) * unit,
            )
            excess = where_positive(load(is_edge, at), 0, maximum(excess + rounding, 0))
            row_squares, outside_squares = (
                row_squares + row * row,
                outside_squares + excess * excess,
            )
            outside = maximum(outside, excess)
        W[j, j] = variance
        worst, squares = max(worst, largest(outside)), squares + total(outside_squares)
        longest_row = max(longest_row, total(row_squares) + variance * variance - S[j, j] ** 2)

        row_sum = values[j]
        for n in range(first, end):
            row_sum += abs(entries[n])
            is_edge[others[n]] = 0
        spectral_norm = max(spectral_norm, row_sum)

        at, own = 0, zero(values) + values[j]
        while at + 4 * LANES <= p:
            a = b = c = d = zero(values)
            for n in range(first, end):
                start = others[np.uintp(n)] * stride + at
                entry = zero(values) + entries[np.uintp(n)]
                a, b = a + entry * load(W, start), b + entry * load(W, start + LANES)
                c = c + entry * load(W, start + 2 * LANES)
                d = d + entry * load(W, start + 3 * LANES)
            store(product, at, a)
            store(product, at + LANES, b)
            store(product, at + 2 * LANES, c)
            store(product, at + 3 * LANES, d)
            at += 4 * LANES
        while at < p:
            a = zero(values)
            for n in range(first, end):
                entry = zero(values) + entries[np.uintp(n)]
                a = a + entry * load(W, others[np.uintp(n)] * stride + at)
            store(product, at, a)
            at += LANES
        product[j] -= 1.0
        own = zero(values) + values[j]
        for at in range(0, p, LANES):
            a = load(product, at) + own * load(W, j * stride + at)
            store(column_squares, at, load(column_squares, at) + a * a)

    longest_column = norm = 0.0
    for j in range(p):
        longest_column, norm = max(longest_column, column_squares[j]), norm + column_squares[j]
    norm = np.sqrt(norm)
    if not norm < 1:
        return np.inf, np.inf, worst
    residual = worst + np.sqrt(longest_row * longest_column) / (1 - norm)
    return residual, norm + spectral_norm * np.sqrt(squares), worst
