"""Summaries of draws whose size does not depend on how many there are.

A draw is one row: the diagonal, then the pairs below it row by row.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from penprec.typing import Floats, Indices


def positions(p: int) -> Indices:
    """Return the row and the column of each element of a draw."""
    return np.hstack([np.diag_indices(p), np.tril_indices(p, -1)])


def unpack(draws: Floats, p: int) -> Floats:
    """Turn the last axis into a symmetric matrix."""
    rows, columns = positions(p)
    matrices = np.empty((*draws.shape[:-1], p, p))
    matrices[..., rows, columns] = matrices[..., columns, rows] = draws
    return matrices


def partial_correlations(draws: Floats, p: int) -> Floats:
    """Turn draws of the precision into draws of the partial correlations, with a unit diagonal."""
    rows, columns = positions(p)
    inverse_roots = draws[..., :p] ** -0.5
    partial = draws * (-inverse_roots).take(rows, axis=-1)
    partial *= inverse_roots.take(columns, axis=-1)
    partial[..., :p] = 1.0
    return partial


@dataclass(frozen=True)
class Spread:
    """A count, a mean, and a sum of squared deviations. Adding two pools them."""

    count: int = 0
    mean: Any = 0.0
    squares: Any = 0.0

    @classmethod
    def of(cls, draws: Floats) -> Self:
        mean = draws.mean(axis=0)
        centred = draws - mean
        return cls(len(draws), mean, np.einsum("ij,ij->j", centred, centred))

    def __add__(self, other: Self) -> Self:
        count = self.count + other.count
        step, share = other.mean - self.mean, other.count / count
        squares = self.squares + other.squares + step**2 * (self.count * share)
        return type(self)(count, self.mean + step * share, squares)

    @property
    def variance(self) -> Floats:
        return self.squares / max(self.count - 1, 1)
