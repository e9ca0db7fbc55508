"""Solve independent blocks, and join their results in the data's units."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from penprec.kernels.blocks import place_entries
from penprec.linalg import Entries
from penprec.parallel import run_in_threads
from penprec.solvers.block import Block
from penprec.solvers.outcome import Outcome, Target
from penprec.solvers.splitting import PACK_TO
from penprec.typing import Floats, Indices

BlockSolver = Callable[[Block, float, Target, int, Entries | None], Outcome]

# Threads pay once the blocks besides the largest hold this many matrix entries.
ENTRIES_WORTH_THREADS = 1_000_000
BLOCKS_WORTH_WORKERS = 100
ROUNDING = 2e-15


class Result(NamedTuple):
    """The precision in the data's units, and the covariances on its pattern."""

    outcome: Outcome
    covariances: Floats


def solve_and_join(groups: list[Indices], tasks: Iterator[tuple], rest: Result | None) -> Result:
    """Run each group's task. `rest` is the result for the variables in no group, if any."""
    if len(groups) == 1 and (rest is None or len(groups[0]) == rest.outcome.entries.size):
        return _solve_part(*next(tasks), positions=groups[0])
    entries = sorted(len(group) ** 2 for group in groups if len(group) > 2 * PACK_TO)
    if sum(entries[:-1]) < ENTRIES_WORTH_THREADS and len(groups) < BLOCKS_WORTH_WORKERS:
        parts = [_solve_part(*task) for task in tasks]
    else:
        parts = run_in_threads(_solve_part, tasks)
    if rest is not None:
        parts, groups = [rest, *parts], [np.arange(rest.outcome.entries.size), *groups]
    read = [outcome.entries.with_values(covariances) for outcome, covariances in parts]
    outcome = Outcome.joined([part.outcome for part in parts], groups)
    return Result(outcome, Entries.joined(read, groups).values)


def _solve_part(
    solver: BlockSolver,
    block: Block,
    strictness: float,
    weight: float,
    target: Target,
    *arguments: Any,
    positions: Indices | None = None,
) -> Result:
    (size, pairs, values), residual, gap, n_iter, converged = solver(
        block, weight, target, *arguments
    )
    # Rounding the entries moves their inverse by about this much, so no less can be claimed.
    rounding = ROUNDING * values[values.argmax()]
    residual, converged = max(residual, rounding), converged and rounding <= target.residual
    placed = np.empty(pairs.shape, np.int32), np.empty(len(values)), np.empty(len(values))
    positions = np.arange(size) if positions is None else positions
    place_entries(
        pairs, values, block.source, block.indices, block.normaliser, positions, *placed, size
    )
    outcome = Outcome(Entries(size, *placed[:2]), residual / strictness, gap, n_iter, converged)
    return Result(outcome, placed[2])
