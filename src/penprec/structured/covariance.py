"""Gaussian models whose covariance matrix ranges over an affine space."""

from dataclasses import replace

import numpy as np

from penprec.existence.geometry import Geometry, geometry_of
from penprec.graphs import components
from penprec.linalg import Entries
from penprec.moments import Moments
from penprec.structured import covariance_existence as existence
from penprec.structured.climbing import Point, Summit, best_summit, climb, evaluate, score_residual
from penprec.structured.concentration import interior_point
from penprec.structured.family import Family, Options, StructuredSolution, disconnected
from penprec.structured.regressions import regress
from penprec.structured.report import StructureReport, constant_refusal
from penprec.structured.spaces import Pattern, Space, Span
from penprec.typing import Floats, Indices, Mask


class Covariance(Family):
    """A model that is linear in the covariance, whose likelihood can have several modes."""

    has_one_mode = False
    covariance_space: Space

    @property
    def n_parameters(self) -> int:
        return self.covariance_space.dimension

    def residual(self, solution: StructuredSolution, S: Floats) -> float:
        return score_residual(self.covariance_space, S, solution.precision)

    def separates(self, first: Indices, second: Indices, given: Indices) -> bool:
        involved = np.isin(np.arange(self.size), np.concatenate([first, second, given]))
        return disconnected(self.adjacency, first, second, involved)

    def covariance_support(self) -> Mask:
        return self.adjacency


class CovariancePattern(Covariance):
    """The covariance is 0 off a graph. Each connected component is a problem of its own."""

    covariance_space: Pattern

    def __init__(self, pattern: Pattern) -> None:
        self.adjacency, self.covariance_space = pattern.adjacency, pattern

    def fit(self, moments: Moments, options: Options) -> StructuredSolution:
        geometry, pattern = geometry_of(moments), self.covariance_space
        if not pattern.unit_diagonal and (constant := constant_refusal(geometry)):
            constant.require()
        parts = components(self.adjacency)
        report = existence.decide_pattern(geometry, pattern, parts)
        _require(report, options)
        covariance, precision = np.zeros((2, self.size, self.size))
        scale = np.ones(self.size) if pattern.unit_diagonal else geometry.scale
        summits = []
        for variables in parts:
            block, units = np.ix_(variables, variables), np.outer(*[scale[variables]] * 2)
            own = replace(pattern, adjacency=self.adjacency[block])
            summit = _fit_component(own, moments.matrix[block] / units, moments, options)
            covariance[block] = summit.point.covariance * units
            precision[block] = summit.point.precision / units
            summits.append(summit)
        objective = sum(each.point.objective for each in summits) - 2 * np.log(scale).sum()
        whole = Summit(
            Point(np.empty(0), covariance, precision, float(objective)),
            max(each.residual for each in summits),
            max(each.n_iter for each in summits),
            all(each.converged for each in summits),
            all(each.is_global for each in summits),
        )
        return _solution(whole, report, moments)


def _fit_component(pattern: Pattern, S: Floats, moments: Moments, options: Options) -> Summit:
    if len(S) == 1:
        identity = np.ones((1, 1))
        return Summit(Point(np.empty(0), identity, identity, -S.item()), 0.0, is_global=True)
    part = Moments(S, rounding=geometry_of(moments).rounding)
    if pattern.unit_diagonal:
        if len(S) == 2 and existence.equicorrelation_is_bounded(S, geometry_of(part).margin):
            return _best_root(pattern, S, options)
    elif (arrows := existence.equivalent_dag(pattern.adjacency)) is not None and (
        existence.decide_by_regressions(geometry_of(part), np.arange(len(S)), arrows) is None
    ):
        precision = regress(part, arrows, existence.refuse_family).precision()
        return _exact(pattern, S, pattern.nearest(precision.inverse()))
    return best_summit(pattern, S, pattern.nearest(np.eye(len(S))), options)


class LinearCovariance(Covariance):
    """The covariance is an offset plus a linear combination of given matrices."""

    covariance_space: Span

    def __init__(self, span: Span) -> None:
        self.adjacency, self.covariance_space = span.adjacency, span

    def fit(self, moments: Moments, options: Options) -> StructuredSolution:
        span, S = self.covariance_space, moments.matrix
        centre = interior_point(span, moments.scale**2)
        projection = span.nearest(S) if existence.is_closed_under_inversion(span) else None
        report = existence.decide_span(geometry_of(moments), span, projection)
        if projection is not None:
            report.require()  # There is no other critical point.
            summit = _exact(span, S, projection)
        else:
            _require(report, options)
            if not span.offset.any():
                ratio = np.trace(np.linalg.solve(span.point(centre), S)) / self.size
                centre = centre * ratio if ratio > 0 else centre
            summit = best_summit(span, S, centre, options)
        return _solution(summit, report, moments)


class Equicorrelation(LinearCovariance):
    """The variances are 1, and all the correlations are equal."""

    def __init__(self, size: int) -> None:
        super().__init__(Span(1 - np.eye(size)[None], np.eye(size)))

    def fit(self, moments: Moments, options: Options) -> StructuredSolution:
        geometry: Geometry = geometry_of(moments)
        report = existence.decide_equicorrelation(geometry, np.arange(self.size))
        report.require()
        return _solution(
            _best_root(self.covariance_space, moments.matrix, options), report, moments
        )


def _best_root(space: Space, S: Floats, options: Options) -> Summit:
    """Compare every critical point of an equicorrelation model: the roots of a cubic."""
    m = len(S)
    a = S.trace() / m
    b = (S.sum() - S.trace()) / (m * (m - 1))
    roots = np.roots([m - 1, (m - 2) * (a - 1) - (m - 1) * b, 2 * a - 1, -b]).real
    roots = np.clip(roots, (1e-14 - 1) / (m - 1), 1 - 1e-14)
    eigenvalues = np.stack([1 + (m - 1) * roots, 1 - roots], axis=1)
    losses = (np.log(eigenvalues) + existence.mean_squares(S) / eigenvalues) @ [1, m - 1]
    summit = climb(space, S, roots[[losses.argmin()]], options)
    return summit._replace(is_global=summit.converged)


def _exact(space: Space, S: Floats, coefficients: Floats) -> Summit:
    point = evaluate(space, S, coefficients)
    if point is None:
        raise np.linalg.LinAlgError("The fitted covariance is singular to working precision.")
    return Summit(point, score_residual(space, S, point.precision), is_global=True)


def _require(report: StructureReport, options: Options) -> None:
    if options.existence == "require":
        report.require()


def _solution(summit: Summit, report: StructureReport, moments: Moments) -> StructuredSolution:
    point = summit.point
    return StructuredSolution(
        Entries.from_dense(point.precision),
        report,
        moments.names,
        point.objective,
        summit.residual,
        max(summit.n_iter, 1),
        summit.converged,
        summit.is_global,
        point.coefficients,
        point.covariance,
    )
