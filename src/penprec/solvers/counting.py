"""A coordinate-wise optimum for a penalty that charges a flat amount for each edge."""

import numpy as np
from scipy.linalg import blas

from penprec.linalg import Entries, component_labels, packed_groups
from penprec.solvers.block import Block
from penprec.solvers.newton import newton
from penprec.solvers.outcome import Outcome, Target
from penprec.typing import Floats, Indices

LEAST_GAIN = 1e-10
_PACK_TO = 64
_CANDIDATES_AT_ONCE = 256
_ROUGH = Target(residual=1e-2, gap=np.inf)


def _best_flips(
    precision: Floats, W: Floats, S: Floats, charges: Floats, pairs: Indices
) -> tuple[Floats, Floats]:
    """Return the step and the gain of adding each absent pair, and of removing each present one.

    Moving one pair by δ multiplies det Θ by 1 + 2δw − δ²(w_ii·w_jj − w²).
    """
    i, j = pairs
    theta, w, s, variances = precision[i, j], W[i, j], S[i, j], W[i, i] * W[j, j]
    minor = variances - w * w
    middle = minor + 2 * s * w
    with np.errstate(divide="ignore", invalid="ignore"):  # Steps out of the cone.
        best = 2 * (w - s) / (middle + np.sqrt(minor**2 + 4 * s * s * variances))
        steps = np.where(theta == 0, best, -theta)
        gains = np.log1p(2 * steps * w - steps**2 * minor) - 2 * steps * s
        charge = np.where(theta + (theta == 0) * steps > 0, charges[0, i, j], charges[-1, i, j])
        gains += np.where(theta == 0, -2 * charge, 2 * charge)
    return steps, gains


def _worth_a_look(precision: Floats, W: Floats, S: Floats, charges: Floats) -> Indices:
    """Return the edges, and the pairs that might pay for one.

    As log det is self-concordant, a pair with Newton decrement λ < 1 gains at most λ²/(2 − 2λ).
    """
    charge, scale = charges.min(axis=0), W.diagonal() ** -0.5
    with np.errstate(divide="ignore"):
        least_decrement = 2 / (1 + np.sqrt(1 + 1 / charge))
    decrements = np.abs(W - S) * np.outer(np.sqrt(2) * scale, scale)
    pairs = np.array(np.nonzero((decrements >= least_decrement) | (precision != 0)))
    return pairs[:, pairs[0] > pairs[1]]


def _flip_edges(block: Block, entries: Entries) -> Entries | None:
    """Add and remove edges one at a time, best first, or return None if no flip gains."""
    precision, W, S = entries.to_dense(), entries.inverse(), block.S
    charges = block.widths(float(block.penalty.value(np.ones(1))[0]))
    queue = _worth_a_look(precision, W, S, charges)
    charges = np.broadcast_to(charges, (len(charges), *S.shape))
    gains = _best_flips(precision, W, S, charges, queue)[1]
    gaining = gains > LEAST_GAIN
    if not gaining.any():
        return None
    queue = queue[:, gaining][:, np.argsort(-gains[gaining])]
    while queue.size:
        steps, gains = _best_flips(precision, W, S, charges, queue[:, :_CANDIDATES_AT_ONCE])
        gaining = gains > LEAST_GAIN
        first = gaining.argmax() if gaining.any() else len(gains) - 1
        (i, j), queue = queue[:, first], queue[:, first + 1 :]
        if gaining[first]:
            precision[i, j] = precision[j, i] = precision[i, j] + steps[first]
            rows, swap = W[[i, j]], np.array([[0, 1], [1, 0]]) / steps[first]
            change = np.linalg.solve(swap + rows[:, [i, j]], rows)
            W = blas.dgemm(-1.0, change.T, rows, 1.0, W.T, overwrite_c=True).T
    return Entries.from_dense(precision)


def _refit(block: Block, start: Entries, target: Target, max_steps: int) -> Outcome:
    """Return the best matrix on the graph of `start`, whose components are far cheaper apart."""
    groups = packed_groups(component_labels(start.edges, start.size), _PACK_TO)
    share = target._replace(gap=target.gap / len(groups))
    outcomes = [
        newton(block.restricted(group), part, share, max_steps, grow=False)
        for group, part in zip(groups, start.split(groups), strict=True)
    ]
    return Outcome.joined(outcomes, groups)


def search_edges(block: Block, start: Entries, target: Target, max_steps: int) -> Outcome:
    """Alternate between the best matrix on the graph and single changes to the graph."""
    steps, goal = 0, _ROUGH  # Accuracy is wasted while the graph still changes.
    while True:
        outcome = _refit(block, start, goal, max_steps - steps).after(steps)
        flipped = _flip_edges(block, outcome.entries) if outcome.converged else None
        if flipped is None and goal is target:
            return outcome
        if flipped is None:
            start, steps, goal = outcome.entries, outcome.n_iter, target
        elif outcome.n_iter >= max_steps:
            return outcome._replace(converged=False)
        else:
            start, steps = flipped, outcome.n_iter + 1
