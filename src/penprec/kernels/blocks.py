"""Kernels on blocks and sparse patterns: find them, copy them in and out, and multiply on them."""

import math

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.simd.span import span
from penprec.kernels.simd.tiles import prefetch
from penprec.kernels.simd.vector import (
    LANES,
    gather,
    load,
    lowest_bit,
    magnitude,
    positive_bits,
    spread,
    store,
    where_positive,
)
from penprec.typing import Floats, Indices


@kernel
def order_by_component(S: Floats, l1_weights: Floats, scale: Floats) -> tuple[Indices, Indices]:
    """Order the variables breadth first along the pairs whose |s_ij| exceeds their weight.

    That weight is the pair's entry of `l1_weights` times both its scales. The search
    reads S in place, as building the graph would cost more than many solves, and its order
    speeds up the sweeps. Returns the order and the end of each component.
    """
    p, per_pair, last = len(scale), l1_weights.shape[1] > 1, len(l1_weights) - 1
    order, ends = np.empty(p, np.int64), np.empty(p, np.int64)
    unvisited = np.empty(p)  # The scale, or once reached NaN, which fails every comparison.
    for i in span(0, p, 1):
        unvisited[i] = scale[i]
    reached = components = seed = 0
    while reached < p:
        while math.isnan(unvisited[seed]):
            seed += 1
        head, order[reached], unvisited[seed] = reached, seed, np.nan
        reached += 1
        while head < reached < p:
            j = order[head]
            head += 1
            entries, own = S[j], scale[j]
            above, below = l1_weights[0, j * per_pair], l1_weights[last, j * per_pair]
            for left in span(seed, p, LANES):
                hits = (1 << min(p - left, LANES)) - 1
                if left + LANES <= p:
                    entry = load(entries, left)
                    bound = where_positive(entry, spread(below[0]), above[0])
                    if per_pair:
                        bound = where_positive(entry, load(below, left), load(above, left))
                    hits = positive_bits(magnitude(entry) - bound * (load(unvisited, left) * own))
                while hits:
                    i = left + lowest_bit(hits)
                    hits &= hits - 1
                    pair = i * per_pair
                    width = below[pair] if entries[i] > 0 else above[pair]
                    if abs(entries[i]) > width * (unvisited[i] * own):
                        order[reached], unvisited[i] = i, np.nan
                        reached += 1
        ends[components] = reached
        components += 1
    return order, ends[:components]


@kernel
def gather_block(source: Floats, indices: Indices, scale: Floats, target: Floats) -> None:
    """Fill the top left of `target` with a principal submatrix, scaled on both sides."""
    size, p = len(indices), source.shape[1]
    for a in span(0, size, 1):
        start, out = indices[a] * p, a * target.shape[1]
        # Where most of the next row is wanted, fetching it in order beats doing so on demand.
        ahead = indices[min(a + 1, size - 1)] * p if 2 * size > p else start
        for left in span(0, size - LANES + 1, LANES):
            prefetch(source, ahead + left)
            prefetch(source, ahead + left + LANES // 2)
            factors = load(scale, left) * scale[a]
            store(target, out + left, gather(source, start, indices, left) * factors)
        row = source[indices[a]]
        for b in span(size & -LANES, size, 1):
            target[a, b] = row[indices[b]] * (scale[b] * scale[a])


@kernel
def scatter_block(block: Floats, indices: Indices, target: Floats) -> None:
    """Write a principal submatrix."""
    for a in span(0, len(indices), 1):
        row = target[indices[a]]
        for b in span(0, len(indices), 1):
            row[indices[b]] = block[a, b]


@kernel
def scatter_symmetric(pairs: Indices, values: Floats, target: Floats) -> None:
    """Write each value at its pair of indices and at their mirror image."""
    for e in span(0, len(values), 1):
        i, j = pairs[0, e], pairs[1, e]
        target[i, j] = target[j, i] = values[e]


@kernel
def place_entries(
    pairs: Indices,
    values: Floats,
    source: Floats,
    indices: Indices,
    scale: Floats,
    variables: Indices,
    whole_pairs: Indices,
    whole_values: Floats,
    count: int,
) -> tuple[int, float]:
    """Undo `gather_block` for a sparse precision matrix Θ.

    The diagonal goes to its variables' places, and the edges after the first `count` entries.
    Returns the new count, and tr(SΘ) with `source` for S.
    """
    trace = 0.0
    for e in span(0, len(values), 1):
        a, b = pairs[0, e], pairs[1, e]
        at = variables[a] if a == b else count
        count += a != b
        whole_pairs[0, at], whole_pairs[1, at] = variables[a], variables[b]
        whole_values[at] = value = values[e] * scale[a] * scale[b]
        trace += (1 + (a != b)) * value * source[indices[a], indices[b]]
    return count, trace


@kernel
def add_sparse_product(pairs: Indices, values: Floats, A: Floats, out: Floats) -> None:
    """Add D·A to `out`, with D given by one triangle."""
    for e in range(len(values)):
        i, j, value = pairs[0, e], pairs[1, e], values[e]
        for source, target in ((A[j], out[i]), (A[i], out[j])):
            for at in range(len(target)):
                target[at] += value * source[at]
            if i == j:
                break


@kernel
def row_products(pairs: Indices, A: Floats, B: Floats, out: Floats) -> None:
    """Set each entry of `out` to the product of a row of A and a row of B."""
    for e in range(len(out)):
        first, second = A[pairs[0, e]], B[pairs[1, e]]
        product = 0.0
        for at in range(len(first)):
            product += first[at] * second[at]
        out[e] = product
