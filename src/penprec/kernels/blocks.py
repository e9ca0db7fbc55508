"""Find the independent blocks of a problem, and copy them in and out."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.lanes import (
    LANES,
    gather,
    load,
    lowest_bit,
    maximum,
    positive_bits,
    store,
    where_positive,
)
from penprec.typing import Floats, Indices


@kernel
def order_by_component(
    S: Floats, bounds: Floats, scale: Floats, pack_to: int
) -> tuple[Indices, Indices]:
    """Order the variables breadth first along the pairs whose box excludes zero.

    The search reads S in place, as building the graph would cost more than many solves, and its
    order speeds up the sweeps. Returns the order and the end of each block. Small components
    share a block of up to `pack_to` variables.
    """
    p = len(scale)
    order, ends = np.empty(p, np.int64), np.empty(p, np.int64)
    waiting = np.empty(p)  # The scale, or once reached NaN, which fails every comparison.
    for i in range(p):
        waiting[i] = scale[i]
    reached = blocks = seed = block_start = 0
    while reached < p:
        while np.isnan(waiting[seed]):
            seed += 1
        start = head = reached
        order[reached], waiting[seed] = seed, np.nan
        reached += 1
        while head < reached < p:
            j = order[head]
            head += 1
            row = j if bounds.shape[1] > 1 else 0
            entries, above, below = S[j], bounds[0, row], bounds[-1, row]
            for left in range(seed, p, LANES):
                hits = (1 << min(p - left, LANES)) - 1
                if left + LANES <= p:
                    entry, unit = load(entries, left), load(waiting, left) * scale[j]
                    bound = where_positive(entry, load(below, left), load(above, left))
                    hits = positive_bits(maximum(entry, entry * -1) - bound * unit)
                while hits:
                    i = left + lowest_bit(hits)
                    hits &= hits - 1
                    bound_i = below[i] if entries[i] > 0 else above[i]
                    if abs(entries[i]) > bound_i * waiting[i] * scale[j]:
                        order[reached], waiting[i] = i, np.nan
                        reached += 1
        if start > block_start and reached - block_start > pack_to:
            ends[blocks] = block_start = start
            blocks += 1
    ends[blocks] = p
    return order, ends[: blocks + 1]


@kernel
def gather_block(source: Floats, indices: Indices, scale: Floats, target: Floats) -> None:
    """Fill the top left of `target` with a principal submatrix, scaled on both sides."""
    size = len(indices)
    for a in range(size):
        start, out = indices[a] * source.shape[1], a * target.shape[1]
        for left in range(0, size - LANES + 1, LANES):
            factors = load(scale, left) * scale[a]
            store(target, out + left, gather(source, start, indices, left) * factors)
        for b in range(size & -LANES, size):
            target[a, b] = source[indices[a], indices[b]] * (scale[b] * scale[a])


@kernel
def scatter_symmetric(pairs: Indices, values: Floats, target: Floats) -> None:
    """Write each value at its pair of indices and at their mirror image."""
    for e in range(len(values)):
        target[pairs[0, e], pairs[1, e]] = target[pairs[1, e], pairs[0, e]] = values[e]


@kernel
def place_entries(
    pairs: Indices,
    values: Floats,
    source: Floats,
    indices: Indices,
    scale: Floats,
    variables: Indices,
    is_whole: bool,
) -> tuple[Indices, Floats, Floats]:
    """Undo `gather_block` for a sparse matrix, and read `source` on its pattern.

    If the block is the whole matrix, its diagonal is put back in order.
    """
    placed = np.empty((2, len(values)), np.int32)
    scaled, read = np.empty(len(values)), np.empty(len(values))
    for e in range(len(values)):
        a, b = pairs[0, e], pairs[1, e]
        at = variables[a] if is_whole and a == b else e
        placed[0, at], placed[1, at] = variables[a], variables[b]
        scaled[at], read[at] = values[e] * scale[a] * scale[b], source[indices[a], indices[b]]
    return placed, scaled, read
