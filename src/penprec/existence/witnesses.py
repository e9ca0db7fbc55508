"""Propose linear dependencies that the penalties may fail to pay for."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr, solve_triangular

from penprec.existence.geometry import Geometry
from penprec.existence.obstructions import NullRay
from penprec.existence.rates import UPPER, Rates
from penprec.typing import Floats, Indices, Mask

#: Coefficients below this, on the correlation scale, are taken for rounding residue.
_NEGLIGIBLE = 5e-8
#: How many single dependencies, and how many cliques, are tried.
_SINGLES, _CLIQUES = 32, 256


def _ray(geometry: Geometry, basis: Indices, dependent: Indices, weights: Floats) -> NullRay:
    """Build a ray from coefficients on the correlation scale."""
    weights = np.where(np.abs(weights) > _NEGLIGIBLE, weights, 0.0)
    used = weights.any(axis=1)
    units = geometry.scale[dependent] / geometry.scale[basis[used], None]
    return NullRay(basis[used], dependent, weights[used] * units)


def constant_ray(constants: Indices) -> NullRay:
    """Return the ray that grows the diagonal entries of constant columns."""
    return NullRay(np.empty(0, dtype=int), constants, np.empty((0, len(constants))))


def all_dependencies(geometry: Geometry, variables: Indices) -> NullRay:
    """Express as many of the variables as possible in the others."""
    upper, pivots = qr(geometry.factor[:, variables], mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(upper.diagonal() ** 2 > geometry.slack)
    weights = -solve_triangular(upper[:rank, :rank], upper[:rank, rank:], check_finite=False)
    return _ray(geometry, variables[pivots[:rank]], variables[pivots[rank:]], weights)


def _least_direction(geometry: Geometry, variables: Indices) -> NullRay:
    """Return the flattest direction, which survives the rounding that spoils exact relations."""
    vector = np.linalg.eigh(geometry.block(variables))[1][:, 0]
    pivot = np.arange(len(vector)) == np.abs(vector).argmax()
    weights = vector[~pivot, None] / vector[pivot]
    return _ray(geometry, variables[~pivot], variables[pivot], weights)


def dependencies(geometry: Geometry, rates: Rates, variables: Indices) -> Iterator[NullRay]:
    """Yield all the dependencies among some variables together, then the cheapest ones alone."""
    whole = all_dependencies(geometry, variables)
    yield whole
    basis, dependent, coefficients = whole.basis, whole.dependent, whole.coefficients
    diagonal = rates.diagonal_log(UPPER)
    edges = rates.pair_log(UPPER).between(basis, dependent).charge(coefficients)
    costs = np.where(coefficients != 0, diagonal[basis, None] + edges, 0.0).sum(axis=0)
    costs += diagonal[dependent]
    if (cheap := costs < 1).any() and len(dependent) > 1:
        for column in np.argsort(costs)[: min(_SINGLES, cheap.sum())]:
            yield NullRay(basis, dependent[[column]], coefficients[:, [column]])
    if geometry.rounding or not len(dependent):
        yield _least_direction(geometry, variables[: 2 * len(geometry.factor) + 8])


def proportional_columns(geometry: Geometry, rates: Rates) -> Iterator[NullRay]:
    """Yield all groups of proportional columns together, then each group and its cheapest pair."""
    groups = geometry.proportional
    if len(groups) > 1:
        yield _multiples(geometry, groups)
    diagonal = rates.diagonal_log(UPPER)
    for group in groups:
        yield _multiples(geometry, [group])
        if len(group) > 2:
            signs = geometry.block(group[:1], group).ravel()
            costs = rates.pair_log(UPPER).between(group, group).charge(-np.outer(signs, signs))
            costs += diagonal[group] + diagonal[group, None]
            np.fill_diagonal(costs, math.inf)
            if costs.min() < 1:
                yield _multiples(geometry, [group[list(divmod(costs.argmin(), len(group)))]])


def _multiples(geometry: Geometry, groups: list[Indices]) -> NullRay:
    basis = np.array([group[0] for group in groups])
    dependent = np.concatenate([group[1:] for group in groups])
    owners = np.repeat(basis, [len(group) - 1 for group in groups])
    weights = -geometry.block(basis, dependent) * (basis[:, None] == owners)
    return _ray(geometry, basis, dependent, weights)


def first_columns(geometry: Geometry, variables: Indices) -> Iterator[NullRay]:
    """Yield a dependency among the first columns: any that outnumber the rank have one."""
    if len(variables) > len(geometry.factor) + 1:
        yield all_dependencies(geometry, variables[: len(geometry.factor) + 1])


def singular_cliques(geometry: Geometry, variables: Indices, edges: Mask) -> Iterator[Indices]:
    """Grow cliques greedily from the best connected variables, and yield the dependent ones."""
    seen = set()
    for seed in np.argsort(-edges.sum(axis=1), kind="stable")[:_CLIQUES]:
        clique, common = [seed], np.flatnonzero(edges[seed])
        among = edges[common][:, common]
        links, open_ = among.sum(axis=1), np.ones(len(common), dtype=bool)
        while open_.any() and len(clique) <= len(geometry.factor):
            best = np.where(open_, links, -1).argmax()
            clique.append(common[best])
            links -= among[open_ & ~among[best]].sum(axis=0)
            open_ &= among[best]
        members = variables[np.sort(clique)]
        if members.tobytes() not in seen:
            seen.add(members.tobytes())
            if not geometry.independent(members):
                yield members
