"""Climb the Gaussian likelihood over an affine space of covariance matrices, from many starts."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, eigh
from threadpoolctl import threadpool_limits

from penprec.existence.geometry import geometry_of
from penprec.linalg import cholesky, invert_factor, log_determinant
from penprec.moments import Moments
from penprec.structured.family import Options, saturated_objective
from penprec.structured.spaces import Space, Span
from penprec.typing import Floats
from penprec.validation import as_generator

#: Newton's equations are factorised up to the first size, and up to the second if iteration stalls.
_SMALL, _LARGEST = 150, 3000
_GRADIENT_STEPS = 40
#: The squared Fisher distance, for each parameter, at which a climb has joined a known summit.
_NEAR = 2e-4
#: A variance inflation factor at which a climb is given up, while Σ can still be inverted.
_SINGULAR = 1e12
#: The steps without gain after which the residual is taken to be at its rounding floor.
_PATIENCE = 10
#: The least value of log det ΣS⁻¹ + tr SΣ⁻¹ − p over all Σ that are not below 2S.
CONCAVE_RADIUS = math.log(2) - 0.5


class Point(NamedTuple):
    """A covariance matrix, with its inverse and −log det Σ − tr SΣ⁻¹."""

    coefficients: Floats
    covariance: Floats
    precision: Floats
    objective: float


class Summit(NamedTuple):
    """Where a climb ended."""

    point: Point
    residual: float
    n_iter: int = 0
    converged: bool = True
    is_global: bool = False


def evaluate(space: Space, S: Floats, coefficients: Floats) -> Point | None:
    """Return the point with these coefficients, or None unless it is positive definite."""
    covariance = space.point(coefficients)
    if (factor := cholesky(covariance)) is None:
        return None
    volume, precision = log_determinant(factor), invert_factor(factor)
    return Point(coefficients, covariance, precision, -volume - float(np.vdot(S, precision)))


def score_residual(space: Space, S: Floats, precision: Floats) -> float:
    """Return the largest component of the score ΘSΘ − Θ within the space."""
    return space.residual(precision @ S @ precision - precision, precision)


def best_summit(space: Space, S: Floats, centre: Floats, options: Options) -> Summit:
    """Climb from several starts around `centre`, and stop early if a summit is proved global.

    The likelihood is strictly concave on the convex set Σ ≺ 2S, but that alone makes no critical
    point global. One is if it also beats everything outside the set, which `CONCAVE_RADIUS` bounds.
    """
    saturated = saturated_objective(geometry_of(Moments(S)))
    best = None
    # NumPy and SciPy each have a pool of threads, and short calls that alternate set them fighting.
    with threadpool_limits(1) if 50 < len(S) < 1000 else nullcontext():
        for start in islice(_starts(space, S, centre, options), options.n_starts):
            summit = climb(space, S, start, options, best)
            if summit.converged and saturated - summit.point.objective < CONCAVE_RADIUS:
                return summit._replace(is_global=True)
            if best is None or _beats(summit, best, bounded=saturated < math.inf):
                best = summit
    assert best is not None
    return best


def _beats(new: Summit, old: Summit, bounded: bool) -> bool:
    gain = new.point.objective - old.point.objective
    is_tie = abs(gain) <= 1e-11 * (1 + abs(old.point.objective))
    # Where the likelihood may be unbounded, a climb that has not converged is running away.
    if new.converged != old.converged and (is_tie or not bounded):
        return new.converged
    return gain > 0 and not is_tie


def _starts(space: Space, S: Floats, centre: Floats, options: Options) -> Iterator[Floats]:
    """Yield the member nearest to S, then random ones in opposite pairs, far from the centre."""
    origin = space.point(centre)

    def reach(direction: Floats) -> tuple[float, float]:
        """Return how far the centre can move along a direction and against it."""
        values = eigh(space.direction(direction), origin, eigvals_only=True)
        return 1 / max(-values[0], 1e-3), 1 / max(values[-1], 1e-3)

    towards = space.nearest(S) - centre
    yield centre + min(1.0, 0.9 * reach(towards)[0]) * towards
    generator = as_generator(options.random_state)
    lengths = space.lengths(np.linalg.inv(origin))
    while True:
        direction = generator.standard_normal(space.dimension) / lengths
        forth, back = np.minimum(reach(direction), 3.0) * generator.uniform(0.6, 0.98)
        yield centre + forth * direction
        yield centre - back * direction


def climb(
    space: Space, S: Floats, start: Floats, options: Options, known: Summit | None = None
) -> Summit:
    """Take Newton steps, damped where the likelihood is not concave, up to any `known` summit."""
    point = evaluate(space, S, start)
    assert point is not None
    factorise = isinstance(space, Span) or space.dimension <= _SMALL
    idle = 0
    for n_iter in range(options.max_iter + 1):
        if known is not None and known.converged and _is_just_below(space, point, known.point):
            return known
        precision = point.precision
        gradient = precision @ (S - point.covariance) @ precision
        score, residual = space.adjoint(gradient), space.residual(gradient, precision)
        curvature = precision + gradient + gradient.T
        if factorise:
            step = _factorised_step(space, precision, curvature, score)
        else:
            step, stalled = _iterated_step(space, point, curvature, score, residual)
            factorise = stalled and space.dimension <= _LARGEST
        gain = float(score @ step)
        if max(residual, gain) <= options.tol:
            return Summit(point, residual, n_iter)
        idle += gain <= min(options.tol, 1e-12)
        if n_iter == options.max_iter or idle > _PATIENCE:
            break
        if (higher := _search(space, S, point, step, gain)) is None:
            break
        point = higher
    return Summit(point, residual, n_iter, converged=False)


def _is_just_below(space: Space, point: Point, summit: Point) -> bool:
    near = _NEAR * min(space.dimension, 500)
    if not 0 <= summit.objective - point.objective <= near:
        return False
    gap = point.coefficients - summit.coefficients
    return bool(gap @ space.sandwich(summit.precision, gap, summit.precision) <= near)


def _factorised_step(space: Space, precision: Floats, curvature: Floats, score: Floats) -> Floats:
    observed = space.gram(precision, curvature)
    if (factor := cholesky(observed)) is not None:
        return cho_solve((factor, False), score)
    expected = space.gram(precision, precision)
    for share in (0.1, 0.3, 0.6, 1.0):
        if (factor := cholesky(observed + share * (expected - observed))) is not None:
            return cho_solve((factor, False), score)
    return score / expected.diagonal()


def _iterated_step(
    space: Space, point: Point, curvature: Floats, score: Floats, residual: float
) -> tuple[Floats, bool]:
    """Run conjugate gradients until the curvature fails. Also tell whether they stalled."""
    precision, covariance = point.precision, point.covariance
    squares = space.lengths(np.eye(len(precision))) ** 2

    def precondition(vector: Floats) -> Floats:
        # This inverts the information exactly when every entry is free.
        return space.sandwich(covariance, vector / squares, covariance) / squares

    step, left = np.zeros_like(score), score.copy()
    direction = precondition(left)
    size = first = float(left @ direction)
    for _ in range(_GRADIENT_STEPS if space.dimension <= _LARGEST else 10 * _GRADIENT_STEPS):
        if size <= first * np.clip(residual, 1e-6, 0.1) or residual < 1e-14:
            return step, False
        image = space.sandwich(precision, direction, curvature)
        if (bend := direction @ image) <= 0:
            return (step if step.any() else direction), False
        step += size / bend * direction
        left -= size / bend * image
        smoothed = precondition(left)
        previous, size = size, float(left @ smoothed)
        direction = smoothed + size / previous * direction
    return step, True


def _search(space: Space, S: Floats, point: Point, step: Floats, gain: float) -> Point | None:
    """Halve the step until the objective rises, to within its rounding."""
    rounding = 1e-15 * (abs(point.objective) + np.vdot(np.abs(S), np.abs(point.precision)))
    for length in 0.5 ** np.arange(50):
        trial = evaluate(space, S, point.coefficients + length * step)
        if trial and trial.objective - point.objective >= 1e-4 * length * gain - 4 * rounding:
            inflation = (trial.precision.diagonal() * trial.covariance.diagonal()).max()
            return trial if inflation < _SINGULAR else None
    return None
