"""A coordinate-wise optimum for a penalty that charges a flat amount for each edge."""

import numpy as np

from penprec.linalg import Entries
from penprec.solvers.block import Block
from penprec.solvers.newton import newton
from penprec.solvers.outcome import Outcome, Target
from penprec.typing import Floats

LEAST_GAIN = 1e-10


def _best_flips(
    theta: Floats, w: Floats, variances: Floats, s: Floats, charges: Floats
) -> tuple[Floats, Floats]:
    """Return the step and the gain of adding each absent edge, and of removing each present one.

    Moving one pair by δ multiplies det Θ by 1 + 2δw − δ²(w_ii·w_jj − w²).
    """
    minor = variances - w * w
    middle = minor + 2 * s * w
    with np.errstate(divide="ignore", invalid="ignore"):  # The diagonal, and steps out of the cone.
        best = 2 * (w - s) / (middle + np.sqrt(minor**2 + 4 * s * s * variances))
        steps = np.where(theta == 0, best, -theta)
        gains = np.log1p(2 * steps * w - steps**2 * minor) - 2 * steps * s
        charge = np.where(theta + (theta == 0) * steps > 0, charges[0], charges[-1])
        gains += np.where(theta == 0, -2 * charge, 2 * charge)
    return steps, np.nan_to_num(gains, nan=-np.inf)


def _flip_edges(block: Block, entries: Entries) -> Entries | None:
    """Add and remove edges one at a time, best first, or return None if no flip gains."""
    precision, W, S = entries.to_dense(), entries.inverse(), block.S
    charges = block.widths(float(block.penalty.value(np.ones(1))[0]))
    charges = np.broadcast_to(charges, (len(charges), *S.shape))
    gains = _best_flips(precision, W, np.outer(W.diagonal(), W.diagonal()), S, charges)[1]
    candidates = np.argwhere(np.tril(gains > LEAST_GAIN, -1))
    if not len(candidates):
        return None
    for i, j in candidates[np.argsort(-gains[tuple(candidates.T)])]:
        step, gain = _best_flips(
            precision[i, j], W[i, j], W[i, i] * W[j, j], S[i, j], charges[:, i, j]
        )
        if gain > LEAST_GAIN:
            precision[i, j] = precision[j, i] = precision[i, j] + step
            swap = np.array([[0, 1], [1, 0]]) / step
            rows = W[[i, j]]
            W -= rows.T @ np.linalg.solve(swap + rows[:, [i, j]], rows)
    return Entries.from_dense(precision)


def search_edges(block: Block, start: Entries, target: Target, max_steps: int) -> Outcome:
    """Alternate between the best matrix on the graph and single changes to the graph."""
    steps = 0
    while True:
        outcome = newton(block, start, target, max_steps - steps, grow=False).after(steps)
        flipped = _flip_edges(block, outcome.entries) if outcome.converged else None
        if flipped is None:
            return outcome
        if outcome.n_iter >= max_steps:
            return outcome._replace(converged=False)
        start, steps = flipped, outcome.n_iter + 1
