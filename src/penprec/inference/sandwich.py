"""How far the rows' own fourth moments raise each variance above its Gaussian value.

The error of entry (i, j) is, to first order, the mean of u_i u_j over the rows, where u_j is the
residual of variable j. The sandwich variance is that of this product. Taken entry by entry it is
so noisy that small Gaussian samples get false discoveries, so its ratios are pooled.
"""

from typing import NamedTuple

import numpy as np

from penprec.typing import Floats

#: On Gaussian rows, n times the variance of a ratio, for a pair and for a diagonal entry.
_PAIR_NOISE, _DIAGONAL_NOISE = 4.0, 6.0
#: Pooling lowers no ratio by more than this many of those standard deviations.
_MOST_POOLED = 3.0
#: Where 1 − r² is below this, rounding swamps the variance of a partial correlation.
_COLLINEAR = 1e-5


class Inflation(NamedTuple):
    """The factors, at least 1, on the Gaussian standard errors."""

    precision: Floats
    partial_correlation: Floats


def inflation(residuals: Floats, shares: Floats, n: float) -> Inflation:
    """Return the factors from n observations' residuals. Each row stands for its share of them."""
    scaled = residuals / np.sqrt(shares @ residuals**2)
    squares, weighted = scaled**2, scaled * shares[:, None]
    r, fourth = weighted.T @ scaled, (weighted * scaled).T @ squares
    precision = (fourth - r**2) / (1 + r**2)
    # A correlation's error is the mean of u_i u_j − r (u_i² + u_j²) / 2.
    own = r**2 / 4 * fourth.diagonal()[:, None] - r * ((weighted * squares).T @ scaled)
    variance, room = fourth * (1 + r**2 / 2) + own + own.T, 1 - r**2
    partial = np.divide(variance, room**2, out=precision.copy(), where=room > _COLLINEAR)
    return Inflation(_factors(precision, n), _factors(partial, n))


def _factors(ratios: Floats, n: float) -> Floats:
    pooled = np.diag(_pooled(ratios.diagonal(), _DIAGONAL_NOISE / n))
    if len(ratios) > 1:
        pairs = np.triu_indices(len(ratios), 1)
        pooled[pairs] = pooled[pairs[::-1]] = _pooled(ratios[pairs], _PAIR_NOISE / n)
    return np.sqrt(np.maximum(pooled, 1.0))


def _pooled(ratios: Floats, noise: float) -> Floats:
    """Shrink ratios to their mean, and that to 1, by the share of each spread that is noise."""
    mean = ratios.mean()
    level = 1 + (mean - 1) * _signal_share((mean - 1) ** 2, noise / len(ratios))
    shrunk = level + (ratios - mean) * _signal_share(ratios.var(), noise)
    return np.maximum(shrunk, ratios - _MOST_POOLED * np.sqrt(noise))


def _signal_share(square: float, noise: float) -> float:
    return 1 - noise / max(square, noise)
