"""A whole problem: scale it, split it into blocks, solve them and join the results."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import psutil

from penprec.kernels.blocks import place_entries
from penprec.linalg import Entries
from penprec.moments import Moments
from penprec.parallel import run_in_threads
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.solvers.block import Block
from penprec.solvers.charges import Charges, slope_at_zero
from penprec.solvers.outcome import Outcome, Target
from penprec.solvers.splitting import (
    PACK_TO,
    joined_by,
    split_data,
    split_matrix,
    splits_from_data,
    strongest_links,
)
from penprec.solvers.strategy import is_lasso
from penprec.solvers.threshold import alpha_at_threshold, entry_threshold
from penprec.typing import Floats, Indices

BlockSolver = Callable[[Block, float, Target, int, Entries | None], Outcome]

# Threads pay once the blocks besides the largest hold this many matrix entries.
ENTRIES_WORTH_THREADS = 1_000_000
BLOCKS_WORTH_WORKERS = 100
ALWAYS_FITS = 2000  # Variables, for which it is not worth asking how much memory is free.
ROUNDING = 2e-15
_ALIKE = np.ones((1, 1, 1))


def available_memory() -> int:
    return psutil.virtual_memory().available


class Result(NamedTuple):
    """The precision in the data's units, and the covariances on its pattern."""

    outcome: Outcome
    covariances: Floats


@dataclass
class Problem:
    """Moments and bound penalties. With `standardise`, these see the correlation scale."""

    moments: Moments
    penalty: Penalty
    diagonal: DiagonalPenalty | None
    partial: bool = False
    standardise: bool = False

    def __post_init__(self) -> None:
        moments, penalty = self.moments, self.penalty
        if self.partial:  # A flat charge is the same on either scale, and so is no charge at all.
            is_free = penalty.is_linear and slope_at_zero(penalty) == 0
            self.partial = not (penalty.counts_edges or is_free)
        self.deviations = (
            moments.scale if self.standardise else _ALIKE[0, 0].repeat(len(moments.scale))
        )
        self.normaliser: Floats = np.reciprocal(moments.scale)
        self.strictness = 1.0
        if self.diagonal is not None:
            fitted = self._fitted_variances(self.diagonal)
            self.normaliser = fitted**-0.5
            # The tolerance is on the scale of the sample variances, as far as rounding allows.
            shares = (moments.variances / fitted)[moments.variances > 0]
            self.strictness = max(shares.min(initial=1.0), 1e-4)
        self.units = self.deviations * self.normaliser
        self.multipliers: Floats = _ALIKE
        if penalty.weights is not None or not penalty.positive == penalty.negative == 1:
            positive, negative = penalty.multipliers()
            same = positive is negative
            self.multipliers = positive[None] if same else np.stack([positive, negative])

    def _fitted_variances(self, diagonal: DiagonalPenalty) -> Floats:
        """Return the variances of the fit with no edges: exact for a linear penalty, else rough."""
        variances, squares = self.moments.variances, self.deviations**2

        def wanted(fitted: Floats) -> Floats:
            return variances + diagonal.derivative(squares / fitted) * squares

        start = self.moments.scale**2
        fitted = wanted(start)
        if (fitted > 0).all() and (
            diagonal.is_linear or abs(wanted(fitted) / fitted - 1).max() < 0.1
        ):
            return fitted
        fitted = start
        for factor in 10 ** (32 / 2 ** np.arange(12)):  # Bisection on the logarithm.
            fitted = fitted * np.where(wanted(fitted) > fitted, factor, 1 / factor)
        # Without a root there is no maximum, and any scale will do.
        return np.where(abs(np.log10(fitted / start)) < 60, fitted, start)

    @property
    def is_convex(self) -> bool:
        diagonal_is_convex = self.diagonal is None or self.diagonal.is_convex
        return self.penalty.is_convex and diagonal_is_convex and not self.partial

    @property
    def typical_unit(self) -> float:
        """The size, as the penalty sees it, of a typical entry of 1 on the correlation scale."""
        if self.partial or self.penalty.is_convex:
            return 1.0
        return float(np.exp(2 * np.log(self.units).mean()))

    def block(self, variables: Indices) -> Block:
        source, indices = self.moments.factor, variables
        if source is not None and splits_from_data(self.moments):
            columns = source.take(variables, axis=1)
            source, indices = columns.T @ columns, np.arange(len(variables))
        else:
            source = self.moments.matrix
        multipliers = self.multipliers
        if multipliers.shape[1] > 1:
            multipliers = multipliers[:, variables[:, None], variables]
        return Block(
            self.units.take(variables), self.penalty, multipliers,
            self.diagonal and self.diagonal.take(variables), self.partial,
            source, indices, self.normaliser.take(variables), variables,
        )  # fmt: skip

    def charges(self) -> Charges:
        """Return the penalties on a precision matrix in the data's units."""
        return Charges(self.deviations, self.penalty, self.multipliers, self.diagonal, self.partial)

    def split(self, weight: float, start: Entries | None = None) -> list[Indices]:
        """Return the independent blocks at an entry threshold."""
        moments, p = self.moments, self.moments.n_features
        limit = p if p <= ALWAYS_FITS else math.isqrt(available_memory() // self._bytes_per_entry)
        if self.partial:  # The threshold of a pair depends on the estimate.
            groups: list[Indices] = [np.arange(p)]
        elif splits_from_data(moments):
            groups = split_data(moments, self.multipliers, weight, self.deviations, limit)
        else:
            groups = split_matrix(moments, self.multipliers, weight, self.deviations)
        if start is not None and not self.is_convex:
            groups = joined_by(groups, start)
        if p > limit and (largest := max(map(len, groups))) > limit:
            raise MemoryError(self._too_large(largest, limit))
        return groups

    @property
    def _bytes_per_entry(self) -> int:
        return 32 if is_lasso(self.penalty, self.diagonal, self.partial) else 48

    def _too_large(self, size: int, limit: int) -> str:
        gibibytes = self._bytes_per_entry / 2**30
        message = (
            f"At least {size} variables are connected and must be solved together, which needs "
            f"{size**2 * gibibytes:.1f} GiB or more; {limit**2 * gibibytes:.1f} GiB are free, "
            f"enough for {limit}. "
        )
        if not self.partial and self.multipliers.min() > 0:
            links = np.sort(strongest_links(self.moments, self.multipliers, 1 / self.deviations))
            # A margin for the slack of the split, and for memory that is taken meanwhile.
            weight = 1.001 * links[-int(0.95 * limit) - 1]
            alpha = alpha_at_threshold(self.penalty, weight, self.typical_unit)
            if alpha is not None:
                return message + f"Use alpha={1.005 * alpha:.3g} or more, or fewer variables."
        return message + "Use fewer variables."

    def solve(
        self,
        solver: BlockSolver,
        tol: float,
        max_iter: int,
        start: Entries | None = None,
        regroup: Callable[[list[Indices]], list[Indices]] = list,
    ) -> Result:
        """Run a solver on each block. `start` is a precision matrix in the data's units."""
        weight = entry_threshold(self.penalty, self.typical_unit)
        groups = regroup(self.split(weight, start))
        starts = repeat(None) if start is None else start.scaled(1 / self.normaliser).split(groups)
        convex = self.is_convex

        def task(variables: Indices, own_start: Entries | None) -> tuple:
            gap = tol * len(variables) / len(self.units) if convex else math.sqrt(tol)
            target = Target(tol * self.strictness, gap)
            return solver, self.block(variables), weight, target, max_iter, own_start

        tasks = map(task, groups, starts)
        if len(groups) == 1:
            result = _solve_part(*next(tasks), is_whole=True)
        else:
            result = _join(_solve_parts(groups, tasks), np.concatenate(groups))
        if self.strictness == 1:
            return result
        residual = result.outcome.residual / self.strictness
        return result._replace(outcome=result.outcome._replace(residual=residual))


def _solve_part(
    solver: BlockSolver,
    block: Block,
    weight: float,
    target: Target,
    *arguments: Any,
    is_whole: bool = False,
) -> Result:
    (size, pairs, values), residual, gap, n_iter, converged = solver(
        block, weight, target, *arguments
    )
    # Rounding the entries moves their inverse by about this much, so no less can be claimed.
    rounding = ROUNDING * values[values.argmax()]
    residual, converged = max(residual, rounding), converged and rounding <= target.residual
    pairs, values, covariances = place_entries(
        pairs, values, block.source, block.indices, block.normaliser, block.variables, is_whole
    )
    entries = Entries(size, pairs, values)
    return Result(Outcome(entries, residual, gap, n_iter, converged), covariances)


def _solve_parts(groups: list[Indices], tasks: Iterator[tuple]) -> list[Result]:
    entries = sorted(len(group) ** 2 for group in groups if len(group) > 2 * PACK_TO)
    if sum(entries[:-1]) < ENTRIES_WORTH_THREADS and len(groups) < BLOCKS_WORTH_WORKERS:
        return [_solve_part(*task) for task in tasks]
    return run_in_threads(_solve_part, tasks)


def _join(parts: list[Result], variables: Indices) -> Result:
    outcomes = [part.outcome for part in parts]
    pairs = np.hstack([outcome.entries.pairs for outcome in outcomes])
    on_diagonal = pairs[0] == pairs[1]
    order = np.concatenate(
        [np.flatnonzero(on_diagonal)[np.argsort(variables)], np.flatnonzero(~on_diagonal)]
    )
    values = np.concatenate([outcome.entries.values for outcome in outcomes])
    joined = Outcome(
        Entries(len(variables), pairs.take(order, axis=1), values[order]),
        max(outcome.residual for outcome in outcomes),
        sum(outcome.gap for outcome in outcomes),
        max(outcome.n_iter for outcome in outcomes),
        all(outcome.converged for outcome in outcomes),
    )
    return Result(joined, np.concatenate([part.covariances for part in parts])[order])
