"""The working set of a column: its last non-zeros, and the entries that violate the bounds."""

import numpy as np

from penprec.kernels.compile import helper, integer, subroutine
from penprec.kernels.glasso.column import BETA, HIGH, LOW
from penprec.kernels.glasso.rows import bound_violation, complete_rows
from penprec.kernels.simd.span import span
from penprec.kernels.simd.tiles import QUAD, gather_rows
from penprec.kernels.simd.vector import LANES, load, lowest_bit, positive_bits, store, zero
from penprec.typing import Floats, Indices

#: W is on the correlation scale, so no entry reaches a bound this far off, and its β must be 0.
_OUT_OF_REACH = 100
#: A list of violators is cut to the wanted length once it is this many times as long. Entries
#: that violate less than all those kept are then skipped.
_SHORTLIST = 3


@helper
def load_column(
    neighbours: Indices,
    coefficients: Floats,
    j: int,
    members: Indices,
    beta: Floats,
    excluded: Indices,
) -> int:
    """Start the working set from the last non-zeros of column j, and return their number."""
    for at in span(0, len(excluded), 1):
        excluded[at] = 0
    excluded[j // LANES] = 1 << (j % LANES)
    size = integer(neighbours[j, coefficients.shape[1]])
    for at in span(0, size, LANES):
        store(members, at, load(neighbours[j], at))
        store(beta, at, load(coefficients[j], at))
    return size


@helper
def drop_zeros(members: Indices, beta: Floats, size: int, support: Indices, factors: Floats) -> int:
    """Copy the members that have a coefficient, with it, and return their number."""
    count = 0
    for a in span(0, size, 1):
        support[count], factors[count] = members[a], beta[a]
        count += beta[a] != 0
    return count


@helper
def store_column(
    neighbours: Indices,
    coefficients: Floats,
    j: int,
    support: Indices,
    factors: Floats,
    count: int,
    bordering: bool,
) -> None:
    """Keep the non-zeros of β. While W grows, earlier columns get theirs as a first guess."""
    capacity = coefficients.shape[1]
    for at in span(0, count, LANES):
        store(neighbours[j], at, load(support, at))
        store(coefficients[j], at, load(factors, at))
    neighbours[j, capacity] = count
    for a in span(0, count if bordering else 0, 1):
        i = support[a]
        end = neighbours[i, capacity]
        if end < capacity:
            neighbours[i, end], neighbours[i, capacity] = j, end + 1
            coefficients[i, end] = factors[a]


@subroutine
def keep_largest(keys: Floats, items: Indices, count: int, keep: int) -> None:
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
def find_violators(
    column: Floats,
    S: Floats,
    bounds: Floats,
    scale: Floats,
    j: int,
    limit: int,
    tolerance: float,
    most: int,
    excluded: Indices,
    violators: Indices,
    excesses: Floats,
) -> int:
    """List at most `most` entries of column j, other than the excluded, that violate the most."""
    stride = S.shape[1]
    count = 0
    for at in span(0, limit, LANES):
        excess = bound_violation(load(column, at), S, bounds, scale, j, at)
        bits = positive_bits(excess - tolerance) & ~excluded[at >> 4]
        if bits:
            store(excesses, stride + at, excess)
            while bits:
                i = at + lowest_bit(bits)
                bits &= bits - 1
                violators[count] = i
                excesses[count] = excesses[stride + i]
                count += i < limit
            if count > _SHORTLIST * most:
                keep_largest(excesses, violators, count, most)
                count, tolerance = most, excesses[most - 1]
    if count > most:
        keep_largest(excesses, violators, count, most)
    return min(count, most)


@subroutine
def admit(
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
    excluded: Indices,
    ridge: float,
) -> None:
    """Extend the Gram matrix and the bounds from the first `known` members to `size`.

    A quadratic penalty adds `ridge` times each member's weight and scale to the diagonal.
    """
    row, last = j if bounds.shape[1] > 1 else 0, bounds.shape[0] - 1
    # Members past the end get infinite bounds, so that whole vectors can be processed.
    store(scratch[BETA], size, zero(W))
    store(scratch[LOW], size, zero(W) - np.inf)
    store(scratch[HIGH], size, zero(W) + np.inf)
    for a in span(known, size, 1):
        i = members[a]
        excluded[i >> 4] |= 1 << (i & 15)
        unit = scale[i] * scale[j]
        low, high = S[j, i] - bounds[last, row, i] * unit, S[j, i] + bounds[0, row, i] * unit
        scratch[LOW, a], scratch[HIGH, a] = low, high
        if high - low > 10 * _OUT_OF_REACH:
            scratch[BETA, a] *= abs(low if scratch[BETA, a] > 0 else high) < _OUT_OF_REACH
    complete_rows(W, members, known, size, j)
    for top in span(known & -QUAD, size, QUAD):
        gather_rows(W, members, top, gram)
    for a in span(known & -QUAD, size if ridge else 0, 1):
        i = members[a]
        gram[a >> 4, a, a & 15] += (
            ridge * bounds[0, row, i] * (np.float64(scale[i]) * scale[j]) ** 2
        )
