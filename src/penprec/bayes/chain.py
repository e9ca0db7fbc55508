"""One Markov chain with its running summaries, advanced in stretches short enough to interrupt.

A draw is one row: the diagonal, then the pairs below it row by row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from penprec.kernels.gibbs import sampler
from penprec.kernels.gibbs.state import SPIKE_AND_SLAB, ChainState, Target
from penprec.kernels.simd.layout import aligned_zeros
from penprec.kernels.simd.vector import LANES
from penprec.typing import Floats, Indices

#: An eigenvalue on the correlation scale that is too small to start from.
_SINGULAR = 1e-10
#: A stretch of a chain takes about this long, so that Ctrl-C and the progress bar respond.
_NANOSECONDS = 2e8
#: The standard deviation of the logarithm of a start's scale. R-hat needs chains that start apart.
_START_SPREAD = 0.3
#: A column's measured nanoseconds, as a cubic in p. They only space the returns to Python.
_COLUMN_COST = 1 / 80, 1, 50, 400


def draw_positions(p: int) -> Indices:
    """Return the row and the column of each element of a draw."""
    return np.hstack([np.diag_indices(p), np.tril_indices(p, -1)])


def unpack(draws: Floats, p: int) -> Floats:
    """Turn the last axis into a symmetric matrix."""
    rows, columns = draw_positions(p)
    matrices = np.empty((*draws.shape[:-1], p, p))
    matrices[..., rows, columns] = matrices[..., columns, rows] = draws
    return matrices


def partial_correlations(draws: Floats, p: int) -> Floats:
    """Turn draws of the precision into draws of the partial correlations, with a unit diagonal."""
    rows, columns = draw_positions(p)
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


def stretches(p: int, n_warmup: int, n_draws: int) -> Iterator[tuple[int, int]]:
    """Cut a run into ranges of columns. Warm-up has the negative numbers."""
    nanoseconds = np.polyval(_COLUMN_COST, p)
    length = max(int(_NANOSECONDS / nanoseconds), 1)
    end = n_draws * p
    return pairwise([*range(-n_warmup * p, 0, length), *range(0, end, length), end])


def _start(target: Target, number: int, rng: np.random.Generator) -> Floats:
    """Return a ridge estimate of a random size.

    Where the data allow, every other chain has no ridge. Chains that mix too slowly on nearly
    collinear variables then stay apart, which shows.
    """
    scatter = target.scatter + np.diag(2 * target.rate)
    scale = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal() / (target.dof + 2), 1.0))
    values, vectors = np.linalg.eigh(scatter / np.outer(scale, scale) / (target.dof + 2))
    crowding = min(len(scale) / target.dof, 1.0)
    needs_ridge = number % 2 or crowding > 0.5 or values[0] < _SINGULAR
    ridge = max(crowding**2, _SINGULAR) * rng.lognormal() if needs_ridge else 0.0
    root = vectors / np.sqrt(np.abs(values) + ridge) / scale[:, None]
    return root @ root.T * rng.lognormal(sigma=_START_SPREAD)


def make_state(target: Target, theta: Floats) -> ChainState:
    """Return the kernel's arrays for a chain at Θ."""
    p = len(theta)
    width = (p // LANES + 1) * LANES
    matrices = aligned_zeros(4, width, width, np.float64)
    state = ChainState(
        theta=matrices[0],
        sigma=matrices[1],
        prior_precision=np.zeros((p, p)),
        local=np.ones(len(target.weights)),
        level=np.array([target.level]),
        work=matrices[2],
        vectors=matrices[3, :5],
    )
    state.theta[:p, :p] = theta
    _require_definite(sampler.invert(state, p))
    return state


def _require_definite(is_definite: bool) -> None:
    if not is_definite:
        raise np.linalg.LinAlgError(
            "The posterior reaches matrices that are singular to working precision. Drop nearly "
            "collinear variables, or use a firmer prior on the diagonal, such as "
            "diagonal=GammaDiagonal(rate=1) with standardise=True."
        )


class Chain:
    """A chain with its running summaries. It writes every `thin`-th draw to `stored`."""

    def __init__(self, target: Target, number: int, seed: int, stored: Floats, thin: int) -> None:
        self.target, self.stored, self.thin = target, stored, thin
        self.p, self.rng = len(target.rate), np.random.default_rng(seed)
        self.state = make_state(target, _start(target, number, self.rng))
        self.precision, self.partial_correlation = Spread(), Spread()

    def advance(self, first: int, last: int) -> None:
        """Draw a range of columns from `stretches`."""
        if first == 0 and self.target.family == SPIKE_AND_SLAB:
            self.state.local[:] = 0.0
        draws = np.empty((last // self.p - first // self.p, self.stored.shape[1]))
        _require_definite(sampler.advance(self.target, self.state, first, last, draws, self.rng))
        if first >= 0 and len(draws):
            self._record(draws)

    def _record(self, draws: Floats) -> None:
        seen = self.precision.count
        kept, at = draws[-seen % self.thin :: self.thin], math.ceil(seen / self.thin)
        self.stored[at : at + len(kept)] = kept
        self.precision += Spread.of(draws[:, :-1])
        self.partial_correlation += Spread.of(partial_correlations(draws[:, :-1], self.p))
