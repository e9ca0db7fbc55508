"""One pass over a square matrix that finds whether it needs a closer look."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.lanes import LANES, load, magnitude, total, zero
from penprec.kernels.span import span
from penprec.kernels.tiles import transpose_tile
from penprec.typing import Floats

BAND = 8 * LANES


@kernel
def is_plain_covariance(matrix: Floats) -> bool:
    """Whether every entry is finite and equals its mirror image, and no variance is negative."""
    p = len(matrix)
    tiled = p & -LANES
    mirror = np.empty((LANES, LANES))
    # Any difference makes a sum positive, and any entry that is not finite makes it NaN.
    differences, rest = zero(matrix), 0.0
    for band in span(0, tiled, BAND):
        for left in span(band, tiled, LANES):
            for top in span(band, min(band + BAND, left + 1), LANES):
                transpose_tile(matrix, left * p + top, mirror, 0)
                for i in span(0, LANES, 1):
                    difference = load(matrix, (top + i) * p + left) - load(mirror, i * LANES)
                    differences = differences + magnitude(difference)
    for i in span(0, p, 1):
        rest += matrix[i, i] < 0
        for j in span(0, i + 1 if i >= tiled else 0, 1):
            rest += abs(matrix[i, j] - matrix[j, i])
    return total(differences) + rest == 0
