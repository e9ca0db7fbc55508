"""Coordinate descent on one column of all K precision matrices, on a working set of its entries.

With V the rest of W, t the column and τ its diagonal entry, it minimises
Σ_k w_k (−log τ + s_jj τ + 2 sᵀt + tᵀVt/τ) + 2 Σ_i P(t_i) + P(τ). That is jointly convex, and unlike
in the lasso τ does not cancel. So coordinate descent on t alternates with steps in τ. It is the
step of the method that `sweep` describes and gives the reference for.
"""

import math
from typing import NamedTuple

import numpy as np

from penprec.kernels.compile import helper, subroutine
from penprec.kernels.joint.fused import A, B, T
from penprec.kernels.joint.prox import curved_prox, linear_prox
from penprec.kernels.joint.weights import PairWeights, linear_part
from penprec.kernels.simd.span import span
from penprec.kernels.simd.vector import LANES, load, store, total, zero
from penprec.typing import Floats, Indices

# Rows of `Column.sums`, one entry a group: τ, its upper limit, s_jj, tᵀVt, and w/τ.
TAU, CAP, VARIANCE, QUADRATIC, _GAIN, SUM_ROWS = range(6)
#: Passes of coordinate descent, after which the next sweep goes on.
MAX_PASSES = 100
#: The most Newton steps on a fused diagonal in each pass, and the relative step that ends them.
_DIAGONAL_STEPS, _SMALL_STEP = 20, 0.01


class Column(NamedTuple):
    """The working set's arrays. Each is zero past the set's size, to the end of a vector."""

    #: For each group: the Gram matrix V, and the vectors t, Vt and s.
    gram: Floats
    t: Floats
    fitted: Floats
    s: Floats
    #: Each member's row of weights, and last the diagonal's.
    rows: Floats
    sums: Floats
    order: Indices
    work: Floats
    marks: Indices


@helper
def _dot(first: Floats, second: Floats, size: int) -> float:
    products = zero(first)
    for at in span(0, size, LANES):
        products = products + load(first, at) * load(second, at)
    return total(products)


@helper
def add_row(column: Column, k: int, a: int, size: int, factor: float) -> None:
    """Update Vt for a change of t at member a."""
    width = column.fitted.shape[1]
    for at in span(0, size, LANES):
        moved = load(column.gram, (k * width + a) * width + at) * factor
        store(column.fitted, k * width + at, load(column.fitted, k * width + at) + moved)


@helper
def _descend(column: Column, weights: PairWeights, w: Floats, size: int) -> float:
    """Make one pass over the members, and return the largest change of Wτ."""
    work, sums, t, change = column.work, column.sums, column.t, 0.0
    for k in span(0, len(w), 1):
        sums[_GAIN, k] = w[k] / sums[TAU, k]
    for n in span(0, size, 1):
        a = column.order[n]
        for k in span(0, len(w), 1):
            work[A, k], work[T, k] = sums[_GAIN, k] * column.gram[k, a, a], t[k, a]
            pull = w[k] * column.s[k, a] + sums[_GAIN, k] * column.fitted[k, a]
            work[B, k] = work[A, k] * t[k, a] - pull
        if weights.is_curved:
            curved_prox(weights.kind, weights.links, column.rows[a], work, column.marks)
        else:
            linear_prox(weights.kind, weights.links, column.rows[a], work, column.marks)
        for k in span(0, len(w), 1):
            step = work[T, k] - t[k, a]
            if step:
                t[k, a], change = work[T, k], max(change, abs(step) * column.gram[k, a, a])
                add_row(column, k, a, size, step)
    return change


@subroutine
def _fit_fused_diagonal(column: Column, weights: PairWeights, w: Floats) -> None:
    """Take proximal Newton steps in τ, each shortened so that it at most halves any entry."""
    work, sums, row = column.work, column.sums, column.rows[len(column.rows) - 1]
    for _ in span(0, _DIAGONAL_STEPS, 1):
        for k in span(0, len(w), 1):
            tau, ratio = sums[TAU, k], sums[QUADRATIC, k] / sums[TAU, k]
            work[A, k], work[T, k] = w[k] * (1 + 2 * ratio) / (tau * tau), tau
            work[B, k] = w[k] * ((2 + 3 * ratio) / tau - sums[VARIANCE, k])
        if weights.is_curved:
            curved_prox(weights.kind, weights.links, row, work, column.marks)
        else:
            linear_prox(weights.kind, weights.links, row, work, column.marks)
        fall = step = 0.0
        for k in span(0, len(w), 1):
            work[T, k] = min(work[T, k], sums[CAP, k])
            fall = max(fall, 1 - work[T, k] / sums[TAU, k])
            step = max(step, abs(1 - work[T, k] / sums[TAU, k]))
        for k in span(0, len(w), 1):
            shortened = sums[TAU, k] + (work[T, k] - sums[TAU, k]) / (2 * fall)
            sums[TAU, k] = shortened if fall > 0.5 else work[T, k]
        if step < _SMALL_STEP:
            break


@helper
def _rescale(column: Column, weights: PairWeights, w: Floats, size: int) -> None:
    """Minimise along (ct, cτ), in which alternating between them is slowest."""
    sums, values, rows = column.sums, column.work[T], column.rows
    cost = linear_part(weights.kind, weights.links, rows[len(rows) - 1], sums[TAU])
    for a in span(0, size, 1):
        for k in span(0, len(w), 1):
            values[k] = column.t[k, a]
        cost += 2 * linear_part(weights.kind, weights.links, rows[a], values)
    gain, most = 0.0, np.inf
    for k in span(0, len(w), 1):
        tau, linear = sums[TAU, k], 2 * _dot(column.s[k], column.t[k], size)
        cost += w[k] * (sums[VARIANCE, k] * tau + linear + sums[QUADRATIC, k] / tau)
        gain, most = gain + w[k], min(most, sums[CAP, k] / tau)
    if not cost < np.inf:
        return
    factor = gain / cost if cost * most > gain else most
    for k in span(0, len(w), 1):
        sums[TAU, k] *= factor
        for at in span(0, size, LANES):
            store(column.t[k], at, load(column.t[k], at) * factor)
            store(column.fitted[k], at, load(column.fitted[k], at) * factor)


@helper
def solve_column(
    column: Column, weights: PairWeights, w: Floats, size: int, is_fused: bool, accuracy: float
) -> int:
    """Alternate until no step changes Wτ by more than `accuracy`, and return the passes."""
    sums, order, seed = column.sums, column.order, size
    for count in span(1, MAX_PASSES + 1, 1):
        # A fixed order is slow where the variables share a strong factor. These are the
        # multiplier and the increment of the C standard's example of a random number generator.
        for n in span(0, size, 1):
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = (seed * (n + 1)) >> 31
            order[n] = order[other]
            order[other] = n
        change = _descend(column, weights, w, size)
        for k in span(0, len(w), 1):
            sums[QUADRATIC, k] = max(_dot(column.t[k], column.fitted[k], size), 0.0)
            sums[_GAIN, k], variance = sums[TAU, k], sums[VARIANCE, k]
            if not is_fused:
                root = math.sqrt(1 + 4 * variance * sums[QUADRATIC, k])
                best = (1 + root) / (2 * variance) if variance > 0 else np.inf
                sums[TAU, k] = min(best, sums[CAP, k])
        if is_fused:
            _fit_fused_diagonal(column, weights, w)
        for k in span(0, len(w), 1):
            change = max(change, abs(sums[TAU, k] / sums[_GAIN, k] - 1))
        if change <= accuracy:
            return count
        if not weights.is_curved and count < MAX_PASSES:
            _rescale(column, weights, w, size)
    return MAX_PASSES
