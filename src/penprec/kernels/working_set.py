"""Find the entries of a column that violate the box, and admit them to its working set."""

import numpy as np

from penprec.kernels.column import BETA, HIGH, LOW
from penprec.kernels.compile import helper
from penprec.kernels.lanes import (
    LANES,
    gather,
    load,
    lowest_bit,
    maximum,
    positive_bits,
    store,
    transpose_tile,
    zero,
)
from penprec.typing import Floats, Indices


@helper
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
    barred: Indices,
    ridge: float,
) -> None:
    """Extend the Gram matrix and the box from the first `known` members to `size`.

    A quadratic penalty adds `ridge` times each member's weight and scale to the diagonal.
    """
    panel = j & -LANES
    row = j if bounds.shape[1] > 1 else 0
    # Members past the end get an unbounded box, so that whole vectors can be processed.
    store(scratch[BETA], size, zero(W))
    store(scratch[LOW], size, zero(W) - np.inf)
    store(scratch[HIGH], size, zero(W) + np.inf)
    for a in range(known, size):
        i = np.uintp(members[a])
        barred[i >> 4] |= 1 << (members[a] & 15)
        for late in range(panel, j):  # These columns have been written only as rows so far.
            W[i, np.uintp(late)] = W[np.uintp(late), i]
        unit = scale[i] * scale[j]
        scratch[HIGH, a] = S[j, i] + bounds[0, row, i] * unit
        scratch[LOW, a] = S[j, i] - bounds[bounds.shape[0] - 1, row, i] * unit
        if scratch[HIGH, a] - scratch[LOW, a] > 1e3:  # A face this far away cannot be reached.
            face = scratch[LOW, a] if scratch[BETA, a] > 0 else scratch[HIGH, a]
            scratch[BETA, a] *= abs(face) < 100
    stride = gram.shape[1]
    for top in range(known & -LANES, size, LANES):
        for a in range(top, min(top + LANES, size)):
            for left in range(0 if a >= known else top, top + 1, LANES):
                store(gram, a * stride + left, gather(W, members[a] * W.shape[1], members, left))
            if ridge:
                i = members[a]
                gram[a, a] += ridge * bounds[0, row, i] * (np.float64(scale[i]) * scale[j]) ** 2
        for left in range(0, top, LANES):
            transpose_tile(gram, top * stride + left, gram, left * stride + top)
