"""The proximal operator of the joint penalty: at one entry, and over whole matrices.

At one entry it minimises Σ_k (a_k t_k²/2 − b_k t_k) + P(t). Under the group lasso with equal a_k,
that soft-thresholds each value and then shrinks their norm (Danaher, Wang and Witten, 2014, "The
joint graphical lasso for inverse covariance estimation across multiple classes"). With unequal a_k,
Newton's method finds the norm. Fusions are left to `fused`.
"""

import math

import numpy as np

from penprec.kernels.compile import helper, kernel, shared, subroutine
from penprec.kernels.joint import fused
from penprec.kernels.joint.fused import (
    BOUND,
    GIVEN_A,
    GIVEN_B,
    GRADIENT,
    GUESS,
    LAST,
    A,
    B,
    T,
    fused_prox,
)
from penprec.kernels.joint.weights import (
    ABOVE,
    BELOW,
    GRAPH,
    GROUP,
    PairWeights,
    fill_weights,
    linear_part,
    quadratic_part,
)
from penprec.kernels.simd.span import span
from penprec.typing import Floats, Indices

#: Newton's method converges quadratically, so a relative step this small leaves only rounding.
_LAST_STEP, _MOST_STEPS = 1e-6, 50
#: A quadratic fusion is majorised until the relative change is this small, or this many times.
_SETTLED, _MOST_MAJORISATIONS = 1e-12, 100


@shared
def work_arrays(K: int, kind: int) -> tuple[Floats, Indices]:
    """Return the scratch space of `prox`."""
    rows = fused.WORK_ROWS + 2 * K * (kind == GRAPH)
    return np.zeros((rows, K)), np.zeros((fused.MARK_ROWS, K + 1), np.int64)


@helper
def _group_prox(row: Floats, work: Floats) -> None:
    """Soft-threshold b to v. Then t = vr / (ar + γ), where r = ‖t‖ makes Σ v²/(ar + γ)² = 1."""
    K = work.shape[1]
    gamma, squares, weighted = row[3 * K], 0.0, 0.0
    for k in span(0, K, 1):
        work[B, k] = v = work[B, k] - min(max(work[B, k], -row[K + k]), row[k])
        squares, weighted = squares + v * v, weighted + v * v * work[A, k]
    norm = (math.sqrt(squares) - gamma) * squares / weighted if squares > gamma * gamma else 0.0
    for _ in span(0, _MOST_STEPS if norm > 0 and gamma else 0, 1):
        total = slope = 0.0
        for k in span(0, K, 1):
            inverse = 1 / (work[A, k] * norm + gamma)
            term = (work[B, k] * inverse) ** 2
            total, slope = total + term, slope + term * inverse * work[A, k]
        # Newton's step, on total^(−1/2), which is concave.
        step = (math.sqrt(total) - 1) * total / slope
        norm = max(norm + step, 0.0)
        if abs(step) <= _LAST_STEP * norm:
            break
    for k in span(0, K, 1):
        work[T, k] = work[B, k] * norm / (work[A, k] * norm + gamma) if norm > 0 else 0.0


@helper
def linear_prox(kind: int, links: Indices, row: Floats, work: Floats, marks: Indices) -> None:
    """Write to T the minimiser of Σ (A t²/2 − B t) plus the penalty without its quadratic."""
    if kind == GROUP:
        _group_prox(row, work)
    else:
        fused_prox(kind, links, row, work, marks)


@helper
def _shift_together(row: Floats, work: Floats) -> None:
    """Minimise along a common shift, which a strong fusion slows most. No sign may change."""
    K = work.shape[1]
    pull, curvature, low, high = 0.0, 0.0, -np.inf, np.inf
    for k in span(0, K, 1):
        t, own = work[T, k], work[GIVEN_A, k] + row[2 * K + k]
        if not t and row[k] + row[K + k]:
            return
        pull += work[GIVEN_B, k] - own * t - (row[k] if t > 0 else -row[K + k])
        curvature += own
        if row[k] + row[K + k]:
            low, high = (max(low, -t), high) if t > 0 else (low, min(high, -t))
    for k in span(0, K, 1):
        work[T, k] += min(max(pull / curvature, low), high)


@subroutine
def curved_prox(kind: int, links: Indices, row: Floats, work: Floats, marks: Indices) -> None:
    """Minimise with the quadratic too, by accelerated proximal gradients from the guess in T."""
    K, age = work.shape[1], 0
    for k in span(0, K, 1):
        work[GIVEN_A, k], work[GIVEN_B, k] = work[A, k], work[B, k]
        work[GUESS, k] = work[LAST, k] = work[T, k]
    for _ in span(0, 1 if kind == GROUP else _MOST_MAJORISATIONS, 1):
        quadratic_part(kind, links, row, work[GUESS], work[GRADIENT], work[BOUND])
        for k in span(0, K, 1):
            work[A, k] = work[GIVEN_A, k] + work[BOUND, k]
            work[B, k] = work[GIVEN_B, k] + work[BOUND, k] * work[GUESS, k] - work[GRADIENT, k]
        linear_prox(kind, links, row, work, marks)
        if kind != GROUP:
            _shift_together(row, work)
        change = size = descent = 0.0
        for k in span(0, K, 1):
            step = work[T, k] - work[GUESS, k]
            change, size = max(change, abs(step)), max(size, abs(work[T, k]))
            descent += work[A, k] * step * (work[T, k] - work[LAST, k])
        if change <= _SETTLED * size:
            break
        age = age + 1 if descent > 0 else 0  # The momentum restarts once it opposes the step.
        for k in span(0, K, 1):
            work[GUESS, k] = work[T, k] + age / (age + 3) * (work[T, k] - work[LAST, k])
            work[LAST, k] = work[T, k]


@helper
def _stays_at_zero(V: Floats, factor: float, weights: PairWeights, j: int, i: int) -> bool:
    """Tell, as is true of most pairs, that the l1 terms alone outweigh an unlisted pair's pull."""
    row, unit = j if weights.bounds.shape[1] > 1 else 0, weights.units[i] * weights.units[j]
    high = low = 0.0
    for k in span(0, len(V), 1):
        high, low = max(high, V[k, j, i]), min(low, V[k, j, i])
    is_below = factor * high <= weights.bounds[ABOVE, row, i] * unit
    is_above = -factor * low <= weights.bounds[BELOW, row, i] * unit
    return is_below & is_above & (weights.slots[j, i] < 0)


@kernel
def prox_pairs(V: Floats, weights: PairWeights, rho: float) -> None:
    """Replace the K matrices V by the minimiser of ρ‖Θ − V‖²/2 plus the penalty."""
    K, p, kind = len(V), V.shape[1], weights.kind
    (work, marks), row = work_arrays(K, kind), np.empty(weights.table.shape[1])
    for j in span(0, p, 1):
        for i in span(0, j + 1, 1):
            if _stays_at_zero(V, rho, weights, j, i):
                for k in span(0, K, 1):
                    V[k, j, i] = V[k, i, j] = 0.0
                continue
            fill_weights(weights, j, i, K, row)
            for k in span(0, K, 1):
                work[A, k], work[B, k], work[T, k] = rho, rho * V[k, j, i], V[k, j, i]
            if weights.is_curved:
                curved_prox(kind, weights.links, row, work, marks)
            else:
                linear_prox(kind, weights.links, row, work, marks)
            for k in span(0, K, 1):
                V[k, j, i] = V[k, i, j] = work[T, k]


@kernel
def project_gradient(U: Floats, theta: Floats, weights: PairWeights) -> tuple[float, float]:
    """Replace the likelihood's gradient u by the dual feasible z = θ + u − prox(θ + u).

    Only the lower triangles are read and written. Returns the residual, max |u − z|, and the
    penalty's part of the duality gap, P(Θ) − ⟨Z, Θ⟩.
    """
    K, p, kind = len(U), U.shape[1], weights.kind
    (work, marks), row = work_arrays(K, kind), np.empty(weights.table.shape[1])
    residual = slack = 0.0
    for j in span(0, p, 1):
        for i in span(0, j + 1, 1):
            is_zero = True
            for k in span(0, K, 1):
                is_zero &= theta[j, i, k] == 0
            if is_zero and _stays_at_zero(U, np.float64(1), weights, j, i):
                continue
            fill_weights(weights, j, i, K, row)
            t = theta[j, i]
            if weights.is_curved:
                quadratic_part(kind, weights.links, row, t, work[GRADIENT], work[BOUND])
            for k in span(0, K, 1):
                work[A, k], work[B, k] = 1.0, t[k] + U[k, j, i] - work[GRADIENT, k]
            linear_prox(kind, weights.links, row, work, marks)
            own = 0.0 if is_zero else linear_part(kind, weights.links, row, t)
            for k in span(0, K, 1):
                residual = max(residual, abs(work[T, k] - t[k]))
                U[k, j, i] -= work[T, k] - t[k]
                own -= (U[k, j, i] - work[GRADIENT, k]) * t[k]
            slack += own if i == j else 2 * own
    return residual, slack
