"""Linear concentration models, and the search for a positive definite member of a span."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, solve_triangular

from penprec.existence.geometry import Geometry, geometry_of, is_definite
from penprec.linalg import Entries, cholesky, log_determinant
from penprec.moments import Moments
from penprec.structured.family import Options, StructuredSolution
from penprec.structured.report import DEFINITE, StructureReport, exists, refusal
from penprec.structured.spaces import Span, least_squares
from penprec.structured.undirected import Concentration
from penprec.typing import Floats
from penprec.validation import describe_columns

#: Newton steps for each search. A run to infinity doubles the iterate with each.
_SEARCH_STEPS = 200
_DUAL = exists(
    "dual_point", "Some positive definite matrix has the same inner products with the basis as S."
)


class _Iterate(NamedTuple):
    coefficients: Floats
    matrix: Floats
    objective: float
    #: The Newton decrement. Its square bounds the distance from the maximum, once it is small.
    decrement: float
    #: The inverse of `matrix`, and its first-order change under the Newton step.
    inverse: Floats
    dual: Floats


def _newton(span: Span, S: Floats, coefficients: Floats) -> Iterator[_Iterate]:
    """Climb log det M − tr(SM) over a span, for as long as rounding allows."""
    identity = np.eye(len(S))
    while (upper := cholesky(matrix := span.point(coefficients))) is not None:
        whiten = solve_triangular(upper, identity)
        basis = (whiten.T @ span.times(whiten)).reshape(span.dimension, -1)
        gradient = identity - upper @ S @ upper.T
        step = least_squares(basis.T, gradient.ravel())
        change = (step @ basis).reshape(S.shape)
        objective = log_determinant(upper) - float(np.vdot(S, matrix))
        decrement = float(np.linalg.norm(change))
        dual = whiten @ (identity - change) @ whiten.T
        yield _Iterate(coefficients, matrix, objective, decrement, whiten @ whiten.T, dual)
        coefficients = coefficients + _step_length(change, decrement) * step


def _step_length(change: Floats, decrement: float) -> float:
    """Search along the Newton step, where the objective is explicit in its eigenvalues."""
    if decrement < 0.25:
        return 1.0
    values = np.linalg.eigvalsh(change)
    lengths = np.geomspace(1 / (1 + decrement), 4, 60)
    lengths = lengths[1 + lengths * values[0] > 0]
    gains = np.log1p(np.outer(lengths, values)).sum(axis=1)
    return float(lengths[np.argmax(gains - lengths * (values.sum() - decrement**2))])


def interior_point(span: Span, diagonal: Floats) -> Floats:
    """Return the coefficients of a positive definite member, near this diagonal if that is easy."""
    scaled = span.scaled(diagonal**-0.5)
    coefficients = scaled.nearest(np.eye(len(diagonal)))
    if is_definite(scaled.point(coefficients), 1e-3):
        return coefficients
    return _search_for_interior(span.scaled(span.natural_scale()))


def _search_for_interior(span: Span) -> Floats:
    """Add a multiple of the identity, and charge for it ever more dearly."""
    identity = np.eye(len(span.offset))
    linear = Span(span.basis, 0 * identity)
    inside = linear.nearest(identity)
    outside = identity - linear.point(inside)
    nearest = span.nearest(identity)
    lift = max(1 - np.linalg.eigvalsh(span.point(nearest))[0], 0.0)
    for coefficients in (nearest, nearest + lift * inside):
        if is_definite(span.point(coefficients), 1e-6):
            return coefficients
    wider = Span(np.concatenate([span.basis, [identity]]), span.offset)
    coefficients = np.append(nearest, lift)
    for price in np.geomspace(1, 1e10, 11):
        charges = identity + price * outside / np.vdot(outside, outside)
        for iterate in islice(_newton(wider, charges, coefficients), _SEARCH_STEPS):
            coefficients = iterate.coefficients
            if is_definite(span.point(coefficients[:-1]), 1e-9 * iterate.matrix.trace()):
                return coefficients[:-1]
            if iterate.decrement < 0.25:
                break
    raise ValueError(
        "No combination of the basis is clearly positive definite, so the model is empty. Add a "
        "matrix that is, such as the identity."
    )


class LinearConcentration(Concentration):
    """The precision is a linear combination of given matrices."""

    precision_space: Span

    def __init__(self, span: Span) -> None:
        self.adjacency, self.precision_space = span.adjacency, span

    def fit(self, moments: Moments, options: Options) -> StructuredSolution:
        geometry = geometry_of(moments)
        span = self.precision_space.scaled(geometry.scale)
        correlation = geometry.block(np.arange(self.size))
        start = interior_point(self.precision_space, geometry.scale**-2)
        if (trace := np.vdot(correlation, span.point(start))) > 0:
            start = start * (self.size / trace)
        report, start = (DEFINITE, start) if geometry.definite else _decide(geometry, span, start)
        report.require()
        for n_iter, last in enumerate(_newton(span, correlation, start)):
            residual = span.residual(last.inverse - correlation, last.inverse)
            converged = max(residual, last.decrement**2) <= options.tol
            if converged or n_iter == options.max_iter:
                break
        return StructuredSolution(
            Entries.from_dense(self.precision_space.point(last.coefficients)),
            report,
            moments.names,
            last.objective - 2 * float(np.log(geometry.scale).sum()),
            residual,
            max(n_iter, 1),
            converged,
            is_global=converged,
            coefficients=last.coefficients,
        )


def _decide(geometry: Geometry, span: Span, start: Floats) -> tuple[StructureReport, Floats]:
    """Follow Newton's method until it gives a dual point, or a ray that the data do not resist."""
    everything = np.arange(geometry.p)
    correlation = geometry.block(everything)
    linear = Span(span.basis / span.lengths(np.eye(geometry.p))[:, None, None], span.offset)
    images = linear.times(correlation).reshape(span.dimension, -1).T
    null = null_space(np.vstack([np.linalg.qr(images, mode="r"), np.zeros(span.dimension)]), 1e-12)
    remedy = "Use a smaller basis, which ties more entries together."
    for iterate in islice(_newton(span, correlation, start), _SEARCH_STEPS):
        # Rounding has moved the dual point off its constraints, so put it back before the check.
        dual = iterate.dual + linear.point(linear.nearest(correlation - iterate.dual))
        if is_definite((dual + dual.T) / 2, geometry.margin):
            return _DUAL, iterate.coefficients
        annihilated = linear.point(null @ (null.T @ linear.nearest(iterate.matrix)))
        for ray in (annihilated, iterate.matrix):
            if _is_free_ray(geometry, correlation, ray):
                moved = np.flatnonzero(ray.diagonal() > 1e-8 * ray.trace())
                reason = (
                    "The likelihood grows without bound along a semidefinite combination of the "
                    f"basis that moves {describe_columns(moved, geometry.names)}."
                )
                return refusal(geometry, moved, "null_ray", reason, remedy), start
    reason = "S is not positive definite, and too near the edge of what this basis allows."
    return refusal(geometry, everything, None, reason, remedy), start


def _is_free_ray(geometry: Geometry, correlation: Floats, ray: Floats) -> bool:
    tolerance = geometry.zero * ray.trace()
    return bool(
        tolerance > 0
        and np.vdot(correlation, ray) <= tolerance
        and is_definite(ray.copy(), -tolerance)
    )
