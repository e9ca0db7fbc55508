"""Type aliases shared by every layer."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Indices: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = tuple[str, ...] | None
Penalise: TypeAlias = Literal["precision", "partial_correlation"]
