"""Sample from and condition a Gaussian with a sparse precision, one independent block at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from penprec.linalg import Entries
from penprec.typing import Floats, Indices


def correlation(covariance: Floats) -> Floats:
    """Return a covariance matrix rescaled to a unit diagonal."""
    deviations = np.sqrt(covariance.diagonal())
    scaled = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(scaled, 1)
    return scaled


def partial_correlation(precision: Floats) -> Floats:
    """Return the partial correlations of a dense precision matrix, with a unit diagonal."""
    partial = -correlation(precision)
    np.fill_diagonal(partial, 1)
    return partial


def draw(precision: Entries, n_samples: int, generator: np.random.Generator) -> Floats:
    """Return rows from the zero-mean Gaussian."""
    rows = generator.standard_normal((n_samples, precision.size))
    for variables, factor in _factors(precision):
        rows[:, variables] = solve_triangular(factor, rows[:, variables].T).T
    return rows


def conditional_shift(precision: Entries, given: Indices, centred: Floats, of: Indices) -> Floats:
    """Return how far the means of `of` move, for each row of centred values of `given`."""
    rest, inner = _without(precision, given)
    shift = -(precision.to_sparse()[rest][:, given] @ centred.T)
    for variables, factor in _factors(inner):
        shift[variables] = cho_solve((factor, False), shift[variables])
    return shift[np.searchsorted(rest, of)].T


def conditional_covariance(precision: Entries, given: Indices, of: Indices) -> Floats:
    """Return the covariance of `of` once `given` are known."""
    rest, inner = _without(precision, given)
    places = np.full(len(rest), -1)
    places[np.searchsorted(rest, of)] = np.arange(len(of))
    covariance = np.zeros((len(of), len(of)))
    for variables, factor in _factors(inner):
        wanted = np.flatnonzero(places[variables] >= 0)
        if len(wanted):
            units = np.equal.outer(np.arange(len(variables)), wanted).astype(float)
            root = solve_triangular(factor, units, trans="T")
            covariance[np.ix_(*[places[variables[wanted]]] * 2)] = root.T @ root
    return covariance


def denoise(precision: Entries, variables: Indices, measured: Floats, noise: Floats) -> Floats:
    """Return the means, given rows that measure them with errors of variance `noise`."""
    if not noise.any():
        return measured
    total = conditional_covariance(precision, variables[:0], variables) + np.diag(noise)
    return measured - np.linalg.solve(total, measured.T).T * noise


def _without(precision: Entries, given: Indices) -> tuple[Indices, Entries]:
    """Return the other variables and their submatrix, which is their conditional precision."""
    rest = np.setdiff1d(np.arange(precision.size), given)
    return rest, next(precision.split([rest, given]))


def _factors(precision: Entries) -> Iterator[tuple[Indices, Floats]]:
    for variables, factor in precision.factors():
        if factor is None:
            raise np.linalg.LinAlgError("The precision matrix is singular to working precision.")
        yield variables, factor
