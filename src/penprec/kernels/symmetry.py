"""One pass over a square matrix that checks it for symmetry and finite entries."""

import math

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.simd.span import span
from penprec.kernels.simd.tiles import prefetch, transpose_tile
from penprec.kernels.simd.vector import LANES, load, magnitude, maximum, total, zero
from penprec.typing import Floats

#: The rows that are compared with their columns at a time, so that both stay in the cache.
BAND = 8 * LANES
#: On the correlation scale. np.corrcoef's triangles differ by less, and no result is as precise.
ROUNDING = 1e-15


@kernel
def is_plain_covariance(matrix: Floats) -> bool:
    """Whether every entry is finite and matches its mirror image, and no variance is negative."""
    p = len(matrix)
    tiled = p & -LANES
    mirror, deviations = np.empty((LANES, LANES)), np.empty(p)
    for i in span(0, p, 1):
        deviations[i] = math.sqrt(matrix[i, i])
    # A mismatch makes a sum positive, and any other fault makes it NaN.
    excesses, rest = zero(matrix), 0.0
    for band in span(0, tiled, BAND):
        for left in span(band, tiled, LANES):
            slack = load(deviations, left) * ROUNDING
            for top in span(band, min(band + BAND, left + 1), LANES):
                transpose_tile(matrix, left * p + top, mirror, 0)
                for i in span(top, top + LANES, 1):
                    # A band has more rows than the processor can fetch ahead along by itself.
                    prefetch(matrix, i * p + left + 2 * LANES)
                    prefetch(matrix, i * p + left + 2 * LANES + LANES // 2)
                    difference = load(matrix, i * p + left) - load(mirror, (i - top) * LANES)
                    excess = magnitude(difference) - slack * deviations[i]
                    excesses = excesses + maximum(zero(matrix), excess)
    for i in span(tiled, p, 1):
        for j in span(0, i + 1, 1):
            difference = abs(matrix[i, j] - matrix[j, i])
            rest += not difference <= ROUNDING * deviations[i] * deviations[j]
    return total(excesses) + rest == 0
