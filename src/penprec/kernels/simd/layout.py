"""Arrays whose rows are padded to whole vectors and aligned with cache lines."""

from typing import Any

import numpy as np

from penprec.kernels.compile import shared
from penprec.kernels.compiler.builtins import CACHE_LINE
from penprec.kernels.simd.vector import LANES
from penprec.typing import Floats


@shared
def row_stride(size: int) -> int:
    """Pad a row to whole vectors, but not to a multiple of 256: those share a few cache sets."""
    padded = (size + LANES - 1) & -LANES
    return padded + LANES * (padded % 256 == 0)


def aligned_zeros(layers: int, rows: int, stride: int, dtype: Any) -> Floats:
    """Return a stack of matrices whose rows start on cache lines."""
    size = layers * rows * stride
    buffer = np.zeros(size + CACHE_LINE, dtype)
    start = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape((layers, rows, stride))
