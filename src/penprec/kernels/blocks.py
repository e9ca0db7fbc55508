"""Find the independent blocks of a problem, and copy them in and out."""

import numpy as np

from penprec.kernels.compile import kernel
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
    waiting = scale.copy()  # NaN once a variable is reached, which fails every comparison.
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
            for left in range(seed, p, 256):
                entries, unit = S[j, left:], waiting[left:]
                above, below = bounds[0, row, left:], bounds[-1, row, left:]
                width, hits = min(256, p - left), 0
                for i in range(width):
                    bound = below[i] if entries[i] > 0 else above[i]
                    hits += abs(entries[i]) > bound * unit[i] * scale[j]
                for i in range(width if hits else 0):
                    bound = below[i] if entries[i] > 0 else above[i]
                    if abs(entries[i]) > bound * unit[i] * scale[j]:
                        order[reached], unit[i] = left + i, np.nan
                        reached += 1
        if start > block_start and reached - block_start > pack_to:
            ends[blocks] = block_start = start
            blocks += 1
    ends[blocks] = p
    return order, ends[: blocks + 1]


@kernel
def gather_block(source: Floats, indices: Indices, scale: Floats, target: Floats) -> None:
    """Fill the top left of `target` with a principal submatrix, scaled on both sides."""
    for a in range(len(indices)):
        row, out, factor = source[indices[a]], target[a], scale[a]
        for b in range(len(indices)):
            out[b] = row[np.uintp(indices[b])] * (factor * scale[b])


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
