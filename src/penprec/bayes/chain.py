"""One Markov chain, advanced in stretches short enough to interrupt."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from penprec.bayes.running import Spread, partial_correlations
from penprec.kernels import gibbs
from penprec.kernels.gibbs_state import SPIKE_AND_SLAB, State, Target
from penprec.kernels.lanes import LANES
from penprec.typing import Floats

_CACHE_LINE = 64
#: An eigenvalue on the correlation scale that is too small to start from.
_SINGULAR = 1e-10


def stretches(p: int, n_warmup: int, n_draws: int) -> Iterator[tuple[int, int]]:
    """Cut a run into ranges of columns that take about 0.2 s. Warm-up has the negative numbers."""
    nanoseconds = 400 + 50 * p + p**2 + p**3 / 80
    length = max(int(2e8 / nanoseconds), 1)
    end = n_draws * p
    return pairwise([*range(-n_warmup * p, 0, length), *range(0, end, length), end])


def _aligned_zeros(rows: int, width: int) -> Floats:
    memory = np.zeros(rows * width + _CACHE_LINE // 8)
    skip = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[skip : skip + rows * width].reshape(rows, width)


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
    return root @ root.T * rng.lognormal(sigma=0.3)


def make_state(target: Target, theta: Floats) -> State:
    """Return the kernel's arrays for a chain at Θ."""
    p = len(theta)
    width = (p // LANES + 1) * LANES
    state = State(
        theta=_aligned_zeros(width, width),
        sigma=_aligned_zeros(width, width),
        tightness=np.zeros((p, p)),
        local=np.ones(len(target.weights)),
        level=np.array([target.level]),
        work=_aligned_zeros(width, width),
        vectors=_aligned_zeros(5, width),
    )
    state.theta[:p, :p] = theta
    _require_definite(gibbs.invert(state, p))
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
        _require_definite(gibbs.advance(self.target, self.state, first, last, draws, self.rng))
        if first >= 0 and len(draws):
            self._record(draws)

    def _record(self, draws: Floats) -> None:
        seen = self.precision.count
        kept, at = draws[-seen % self.thin :: self.thin], math.ceil(seen / self.thin)
        self.stored[at : at + len(kept)] = kept
        self.precision += Spread.of(draws[:, :-1])
        self.partial_correlation += Spread.of(partial_correlations(draws[:, :-1], self.p))
