"""Newton's method on a sparse graph, for when barely enough samples make the sweeps crawl.

The Hessian is then very ill-conditioned, but its inverse is nearly local on the graph. So a sparse
approximation to that inverse's Cholesky factor leaves conjugate gradients only a few steps.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from penprec.existence.geometry import EPSILON
from penprec.kernels.sandwich import add_sparse_product, row_products
from penprec.linalg import Entries
from penprec.typing import Floats, Indices

#: The non-zeros in each row of the preconditioner's factor.
_NEARBY = 24
#: About how many numbers are gathered at a time.
_CHUNK = 2**19
_CG_STEPS = 200
#: Below this squared decrement, whole steps converge quadratically.
_NEAR = 0.05
#: So many such steps that fail to halve the residual mean that only rounding is left.
_PATIENCE = 5


class Climbed(NamedTuple):
    precision: Entries
    objective: float
    residual: float
    n_steps: int
    converged: bool


def maximise_on_pattern(S: Entries, start: Floats, tol: float, max_steps: int) -> Climbed:
    """Maximise log det Θ − tr(SΘ) over the matrices on S's pattern, from a definite start."""
    # Powers of two rescale without rounding, so the residual is that of the matrix returned.
    scale = 2.0 ** -np.round(np.log2(S.diagonal) / 2)
    S, precision = S.scaled(scale), S.with_values(start).scaled(1 / scale)
    nearby, least, n_idle = _nearby_entries(S), np.inf, 0
    for n_steps in range(max_steps + 1):
        covariance = precision.inverse()
        gradient = S.with_values(S.read(covariance) - S.values)
        measured = np.abs(gradient.scaled(S.diagonal**-0.5).values).max()
        # The inverse is off by about the entries' rounding, so no less can be claimed.
        residual = float(max(measured, 4 * EPSILON * (precision.diagonal * S.diagonal).max()))
        step = _newton_step(gradient, covariance, nearby)
        # The squared Newton decrement, which bounds the distance from the maximum once small.
        slope = gradient.inner(step)
        converged = max(residual, abs(slope)) <= tol
        n_idle = n_idle + 1 if slope < _NEAR and residual > least / 2 else 0
        least = min(least, residual)
        if converged or n_idle == _PATIENCE or n_steps == max_steps:
            break
        if (advanced := _line_search(S, precision, step, slope)) is None:
            break
        precision = advanced
    objective = _objective(S, precision) + 2 * float(np.log(scale).sum())
    return Climbed(precision.scaled(scale), objective, residual, n_steps, converged)


def _objective(S: Entries, precision: Entries) -> float:
    return precision.log_determinant() - precision.inner(S.values)


def _line_search(S: Entries, precision: Entries, step: Floats, slope: float) -> Entries | None:
    """Return a better matrix along the step, unless rounding has spoilt the step."""

    def at(length: float) -> Entries:
        return precision.with_values(precision.values + length * step)

    length, value = 1.0, _objective(S, at(1.0))
    if not slope > _NEAR:  # The gain may be too small to measure.
        return at(1.0) if slope > 0 and value > -np.inf else None
    start = _objective(S, precision)
    while not value > start + 0.3 * length * slope:
        if (length := length / 2) < 1e-4:
            return None
        value = _objective(S, at(length))
    # Far from the maximum, Newton's step only doubles entries that must grow much more.
    while length >= 1 and (further := _objective(S, at(1.5 * length))) > value:
        length, value = 1.5 * length, further
    return at(length)


def _newton_step(gradient: Entries, W: Floats, nearby: Indices) -> Floats:
    """Return the D on the pattern for which WDW agrees there with the gradient."""
    factor, doubling = _inverse_factor(gradient, W, nearby), 2 / gradient.counts

    def hessian(whitened: Floats) -> Floats:
        half, image = np.zeros_like(W), np.empty_like(whitened)
        add_sparse_product(gradient.pairs, factor.T @ whitened * doubling, W, half)
        row_products(gradient.pairs, W, np.ascontiguousarray(half.T), image)
        return factor @ image

    operator = LinearOperator(factor.shape, hessian, dtype=float)
    whitened = cg(operator, factor @ gradient.values, rtol=0.03, maxiter=_CG_STEPS)[0]
    return factor.T @ whitened * doubling


def _nearby_entries(pattern: Entries) -> Indices:
    """For each entry, list the nearest earlier ones and then itself. −1 pads a short list."""
    (first, second), count = pattern.pairs, len(pattern.values)
    links = pattern.with_values(np.ones(count, np.float32)).to_sparse()
    walk = links / links.sum(axis=1)[:, None]
    reach = sparse.csr_array(walk @ walk @ walk)
    places = np.argsort(-links.sum(axis=1), kind="stable").argsort()  # Hubs come first.
    rank = np.lexsort(np.sort(places[pattern.pairs], axis=0)).argsort()
    width, lists = min(_NEARBY, count), []
    for own in np.array_split(np.arange(count), 1 + count**2 // _CHUNK):
        visits = (reach[first[own]] + reach[second[own]]).toarray()
        closeness = visits[:, first] * visits[:, second] * (rank < rank[own, None])
        nearest = np.argpartition(-closeness, width - 1)[:, : width - 1]
        nearest[np.take_along_axis(closeness, nearest, 1) == 0] = -1
        lists.append(np.column_stack([nearest, own]))
    return np.vstack(lists)


def _inverse_factor(pattern: Entries, W: Floats, nearby: Indices) -> sparse.csr_array:
    """Return L with LᵀL near the inverse Hessian: row k regresses entry k on its list."""
    count, width = nearby.shape
    identity, rows = np.eye(width), []
    for lists in np.array_split(nearby, 1 + count * width**2 // _CHUNK):
        first, second = pattern.pairs[:, lists, None]
        across = W[first, second.swapaxes(1, 2)]
        blocks = W[first, first.swapaxes(1, 2)] * W[second, second.swapaxes(1, 2)]
        blocks += across * across.swapaxes(1, 2)
        blocks *= 1 + 1e-14 * identity  # Definite in spite of rounding.
        is_used = lists[:, :, None] >= 0
        blocks = np.where(is_used & is_used.swapaxes(1, 2), blocks, identity)
        rows.append(np.linalg.solve(blocks, identity[None, :, -1:])[..., 0])
    weights = np.vstack(rows)
    weights /= np.sqrt(np.abs(weights[:, -1:]))
    layout = weights.ravel(), nearby.ravel() % count, np.arange(count + 1) * width
    return sparse.csr_array(layout, shape=(count, count))
