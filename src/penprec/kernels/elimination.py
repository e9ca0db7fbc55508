"""Sparse Gaussian elimination of a symmetric matrix, and the inverse that follows from it.

Variables of least degree are eliminated first, until the rest is dense enough for LAPACK. The
inverse is then bordered with them in reverse order: if variable j had the pivot d and the
multipliers l, its row of Σ is −lᵀΣ, and Σ_jj = 1/d + lᵀΣl.
"""

import numpy as np

from penprec.kernels.blocks import scatter_block
from penprec.kernels.compile import integer, kernel
from penprec.kernels.glasso.rows import combine_rows, complete_rows, mirror_row
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import count_bits, lowest_bit
from penprec.typing import Floats, Indices

#: Single entries are faster than whole rows up to this many operations for each entry of Σ.
_SCALAR_SHARE = 1.0


@kernel
def eliminate(
    pairs: Indices,
    values: Floats,
    share: float,
    A: Floats,
    order: Indices,
    starts: Indices,
    rows: Indices,
    factors: Floats,
) -> int:
    """Eliminate each variable whose degree is at most `share` of those left, and return how many.

    `A` comes as zeros, and is left with the pivots and the Schur complement in its lower triangle.
    The k-th variable, `order[k]`, has its neighbours in `rows[starts[k]:starts[k + 1]]`, and minus
    their multipliers in `factors`. The result is −1 if a pivot is not positive.
    """
    p, words = len(order), (len(order) + 63) >> 6
    linked, degrees = np.zeros((p + 1, words), np.int64), np.zeros(p, np.int64)
    for e in span(0, len(values), 1):
        i, j = max(pairs[0, e], pairs[1, e]), min(pairs[0, e], pairs[1, e])
        A[i, j] = values[e]
        linked[i, j >> 6] |= 1 << (j & 63)
        linked[j, i >> 6] |= 1 << (i & 63)
        degrees[i] += i != j
        degrees[j] += i != j
    count = end = level = 0
    while level <= share * (p - count) and count < p:
        before = count
        for j in span(0, p, 1):
            if not 0 <= degrees[j] <= min(level, share * (p - count)):
                continue
            if not A[j, j] > 0:
                return -1
            start, degrees[j], order[count] = end, -1, j
            linked[j, j >> 6] ^= 1 << (j & 63)
            for word in span(0, words, 1):
                bits = linked[j, word]
                while bits:
                    i, bits = 64 * word + lowest_bit(bits), bits & (bits - 1)
                    rows[end], factors[end] = i, -A[max(i, j), min(i, j)] / A[j, j]
                    end += 1
            for a in span(start, end, 1):
                row, entry, degree = rows[a], factors[a] * A[j, j], -1
                for b in span(start, a + 1, 1):
                    A[row, rows[b]] -= entry * factors[b]
                linked[row, j >> 6] ^= 1 << (j & 63)
                for word in span(0, words, 1):
                    linked[row, word] |= linked[j, word]
                    degree += count_bits(linked[row, word])
                degrees[row] = degree
            count += 1
            starts[count] = end
        # Growing by an eighth keeps the passes few, and the order nearly that of least degree.
        level += (count == before) * (1 + level // 8)
    return count


@kernel
def border_inverse(
    inverse: Floats, known: int, pivots: Floats, starts: Indices, rows: Indices, factors: Floats
) -> None:
    """Extend the inverse from its first `known` rows. `rows` are positions in it."""
    p = known + len(pivots)
    for j in span(known, p, 1):
        step = p - 1 - j
        first, end = integer(starts[step]), integer(starts[step + 1])
        complete_rows(inverse, rows, first, end, j)
        combine_rows(inverse, rows, factors, first, end, j, inverse[j])
        variance = 1 / pivots[step]
        for a in span(first, end, 1):
            variance += factors[a] * inverse[j, rows[a]]
        inverse[j, j] = variance
        mirror_row(inverse, j, p, j)


@kernel
def border_components(
    A: Floats,
    block: Floats,
    rest: Indices,
    order: Indices,
    starts: Indices,
    rows: Indices,
    factors: Floats,
) -> bool:
    """Do the same in the variables' own order, on just the entries of each one's component.

    `A` has the pivots, and `block` is the inverse on `rest`. If the components are so large
    that whole rows would be faster, nothing is written and the result is false.
    """
    p = len(A)
    # A component is a list that starts at its first variable, and `rest` counts as one.
    lists = np.zeros((3, p), np.int64)
    first, following, sizes = lists[0], lists[1], lists[2]
    for k in span(0, len(rest), 1):
        first[rest[k]], sizes[rest[0]] = rest[0], len(rest)
        following[rest[k]] = rest[k + 1] if k + 1 < len(rest) else -1
    work = 0
    for step in range(len(order) - 1, -1, -1):
        j, degree = order[step], starts[step + 1] - starts[step]
        first[j] = first[rows[starts[step]]] if degree else j
        work += sizes[first[j]] * (degree + 1)
        sizes[first[j]] += 1
    if work > _SCALAR_SHARE * p * p:
        return False
    scatter_block(block, rest, A)
    for step in range(len(order) - 1, -1, -1):
        j = order[step]
        variance, i = 1 / A[j, j], -1 if first[j] == j else first[j]
        while i >= 0:
            entry = 0.0
            for a in span(starts[step], starts[step + 1], 1):
                entry += factors[a] * A[rows[a], i]
            A[i, j] = A[j, i] = entry
            i = following[i]
        for a in span(starts[step], starts[step + 1], 1):
            variance += factors[a] * A[j, rows[a]]
        A[j, j] = variance
        following[j] = -1
        if first[j] != j:
            following[j], following[first[j]] = following[first[j]], j
    return True
