"""The lasso weights at which pairs stop being linked: covariances over their multipliers."""

from collections.abc import Iterator

import numpy as np

from penprec.moments import Moments
from penprec.solvers.splitting import splits_from_data
from penprec.typing import Floats, Indices

STRIP = 256


def _strongest_by_strip(
    moments: Moments, multipliers: Floats, scale: Floats, variables: Indices, *, onwards: bool
) -> Iterator[Floats]:
    """Yield each variable's strongest link; with `onwards`, only among later variables."""
    columns = None
    if moments.factor is not None and splits_from_data(moments):
        columns = moments.factor * scale
    for top in range(0, len(variables), STRIP):
        rows = variables[top : top + STRIP]
        left = rows[0] if onwards else 0
        if columns is None:
            strip = moments.matrix[rows, left:] * scale[rows, None] * scale[left:]
        else:
            strip = columns[:, rows].T @ columns[:, left:]
        strip[np.arange(len(rows)), rows - left] = 0
        if multipliers.size > 1 or multipliers.item() != 1:
            layers = multipliers[:, rows, left:] if multipliers.shape[1] > 1 else multipliers
            divisors = np.where(strip > 0, layers[-1], layers[0])
            strip /= np.where(divisors > 0, divisors, np.inf)
        yield np.abs(strip, out=strip).max(axis=1)


def strongest_links(
    moments: Moments, multipliers: Floats, scale: Floats, variables: Indices
) -> Floats:
    """Return the weight at which each of `variables` loses its last penalised edge.

    Covariances are multiplied by `scale` on both sides.
    """
    strips = _strongest_by_strip(moments, multipliers, scale, variables, onwards=False)
    return np.concatenate(list(strips))


def strongest_link(moments: Moments, multipliers: Floats, scale: Floats) -> float:
    """Return the largest of all `strongest_links`, from one triangle."""
    everything = np.arange(moments.n_features)
    strips = _strongest_by_strip(moments, multipliers, scale, everything, onwards=True)
    return max(float(strip.max()) for strip in strips)
