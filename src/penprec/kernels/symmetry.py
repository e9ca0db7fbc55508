"""One pass over a square matrix that finds non-finite and asymmetric entries."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.lanes import LANES, load, maximum, total, zero
from penprec.kernels.tiles import transpose_tile
from penprec.typing import Floats

BAND = 4 * LANES


@kernel
def is_symmetric(matrix: Floats) -> bool:
    """Whether every entry is finite and exactly equal to its mirror image."""
    p = len(matrix)
    tiled = p & -LANES
    mirror = np.empty((LANES, LANES))
    # Any difference makes a sum positive, and any entry that is not finite makes it NaN.
    differences, rest = zero(matrix), 0.0
    for band in range(0, tiled, BAND):
        for left in range(band, tiled, LANES):
            for top in range(band, min(band + BAND, left + 1), LANES):
                transpose_tile(matrix, left * p + top, mirror, 0)
                for i in range(LANES):
                    difference = load(matrix, (top + i) * p + left) - load(mirror, i * LANES)
                    differences = differences + maximum(difference, difference * -1)
    for i in range(tiled, p):
        for j in range(i + 1):
            rest += abs(matrix[i, j] - matrix[j, i])
    return total(differences) + rest == 0
