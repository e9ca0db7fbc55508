"""One pass over a square matrix that finds non-finite and asymmetric entries."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.typing import Floats

TILE = 64


@kernel
def count_mismatches(matrix: Floats) -> int:
    """Count the entries that are not finite or not exactly equal to their mirror image."""
    p = matrix.shape[0]
    count = 0
    for top in range(0, p, TILE):
        for left in range(top, p, TILE):
            width = min(TILE, p - left)
            for i in range(top, min(top + TILE, p)):
                row = matrix[i, left:]
                mirror = matrix[left:]
                for j in range(width):
                    count += row[j] - mirror[j, np.uintp(i)] != 0.0  # So is NaN, from ∞ − ∞.
    return count
