"""Find a positive definite matrix in a box, or a semidefinite direction that rules one out.

The largest least eigenvalue in the box equals the least value of its support function over
semidefinite matrices of trace 1. Douglas–Rachford splitting approaches both at once.
"""

from typing import NamedTuple

import numpy as np

from penprec.existence.box import Box
from penprec.existence.geometry import is_definite
from penprec.typing import Floats


class Separation(NamedTuple):
    """A definite point of the box, or else the direction with the least support that was met."""

    point: Floats | None = None
    direction: Floats | None = None


def _simplex_projection(values: Floats) -> Floats:
    """Project ascending values on the vectors that are non-negative and sum to 1."""
    levels = (values[::-1].cumsum() - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - levels.max(), 0.0)


def _spectral_projection(matrix: Floats) -> Floats:
    """Project on the semidefinite matrices of trace 1."""
    values, vectors = np.linalg.eigh(matrix)
    weights = _simplex_projection(values)
    root = vectors[:, weights > 0] * np.sqrt(weights[weights > 0])
    return root @ root.T


def lifted(matrix: Floats) -> Floats:
    """Make a matrix semidefinite by raising the diagonal of its non-zero rows."""
    rows = np.flatnonzero(matrix.any(axis=0))
    matrix = (matrix + matrix.T) / 2
    matrix[rows, rows] -= np.linalg.eigvalsh(matrix[np.ix_(rows, rows)]).min(initial=0.0)
    return matrix


def separate(box: Box, margin: float, iterations: int) -> Separation:
    """Search until a point is definite, or a direction's support is negative, beyond `margin`."""
    identity = np.eye(len(box.centre))
    for point in (box.towards(identity), box.clip(identity)):
        if is_definite(point.copy(), 2 * margin):
            return Separation(point)
    # `direction` is semidefinite, `sparse` is 0 wherever the box is slack, and the two converge.
    sparse = np.zeros_like(point)
    deficit = max(-np.linalg.eigvalsh(point)[0], margin)
    step = deficit * len(point) / 8
    best, least = None, np.inf
    for iteration in range(iterations):
        direction = _spectral_projection(sparse - point / step)
        moved = point + step * (1.6 * direction - 0.6 * sparse)
        previous, point = point, box.clip(moved)
        before, sparse = sparse, (moved - point) / step
        if iteration % 4:
            continue
        if is_definite(point.copy(), 2 * margin):
            return Separation(point)
        for candidate in (direction, lifted(sparse)):
            if (
                candidate.trace() > 0
                and (value := box.support(candidate) / candidate.trace()) < least
            ):
                best, least = candidate, value
        if least < -2 * margin:
            break
        # The search is fastest when the step keeps these two residuals in proportion. A long
        # step suits a box of even widths; if that has not worked, shorter ones get their turn.
        proportion = min(1.0, 6 / len(point) * (1 + (iteration / 64) ** 2))
        primal = np.linalg.norm(point - previous) / step
        dual = np.linalg.norm(sparse - before) * step / deficit * proportion
        if max(primal, dual) < 1e-14:
            break
        step *= 2.0 if primal > 2 * dual else 0.5 if dual > 2 * primal else 1.0
    return Separation(direction=best)
