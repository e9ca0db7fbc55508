"""Decide whether every set of columns has more rate than linear dependencies.

For a ridge δ ≥ 0, the shares qᵢ = δᵢ[(S + diag δ)⁻¹]ᵢᵢ sum over any set to at least its nullity.
So a ridge that brings each share below its variable's rate settles all sets at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular

from penprec.existence.geometry import Geometry
from penprec.existence.rates import LOWER, MARGIN, Rates
from penprec.typing import Floats, Indices


class Outcome(NamedTuple):
    """A ridge that proves the inequalities, or a set that seems to break one, or neither."""

    ridge: Floats | None = None
    crowded: Indices | None = None


def effective_rates(
    geometry: Geometry, rates: Rates, core: Indices, neighbours: int | None = None
) -> Floats:
    """Add to each diagonal rate half the rates of the cheapest edges that could span the variable.

    `neighbours` overrides the proved number of such edges.
    """
    diagonal = rates.diagonal_log(LOWER)[core]
    pairs = rates.pair_log(LOWER).between(core, core).smaller
    if not ((pairs > 0) & (pairs < math.inf)).any():
        return diagonal
    needed = geometry.spanning_numbers[core] if neighbours is None else neighbours
    needed = np.minimum(needed, len(core)) * (geometry.variances[core] > 0)
    if pairs.size == 1:
        return diagonal + needed * pairs.item() / 2
    depth = max(needed.max(), 1)
    pairs = np.where(np.eye(len(core), dtype=bool), math.inf, pairs)
    totals = np.sort(np.partition(pairs, depth - 1)[:, :depth]).cumsum(axis=1)
    return diagonal + np.where(needed > 0, totals[np.arange(len(core)), needed - 1] / 2, 0.0)


def _eliminated(geometry: Geometry, exact: Indices, rest: Indices) -> tuple[Floats, float]:
    """Project out the columns that get no ridge, and return the shift that covers rounding.

    The shift is infinite if those columns are dependent.
    """
    factor, margin = geometry.factor[:, rest], geometry.margin
    if not len(exact):
        return factor, margin
    if not geometry.independent(exact):
        return factor, math.inf
    span, singular, _ = np.linalg.svd(geometry.factor[:, exact], full_matrices=False)
    if singular.min() ** 2 <= margin:
        return factor, math.inf
    inside = span.T @ factor
    # Lowering their block by the margin lowers the Schur complement by at most this much more.
    leak = (inside**2).sum(axis=1) @ (margin / (singular**2 - margin))
    return factor - span @ inside, margin + float(leak)


def nullity_shares(geometry: Geometry, variables: Indices, ridge: Floats) -> Floats:
    """Bound the shares from above, for every matrix within the margin of S."""
    ridged = ridge != 0
    factor, shift = _eliminated(geometry, variables[~ridged], variables[ridged])
    if shift == math.inf or not (ridge[ridged] > shift).all():
        return np.full(len(ridge), math.inf)
    lowered = ridge[ridged] - shift
    stacked = np.vstack([(factor / np.sqrt(lowered)).T, np.eye(len(factor))])
    leverages = (qr(stacked, mode="economic")[0][: len(lowered)] ** 2).sum(axis=1)
    shares = np.zeros(len(ridge))
    shares[ridged] = (1 - leverages) * ridge[ridged] / lowered
    return shares


def _quick_shares(factor: Floats, ridge: Floats, shift: float) -> Floats:
    """Compute the shares through the normal equations, which is accurate enough to search with."""
    scaled = factor / np.sqrt(ridge - shift)
    root = cholesky(scaled @ scaled.T + np.eye(len(factor)), lower=True, check_finite=False)
    whitened = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False) @ scaled
    return (1 - np.einsum("ij,ij->j", whitened, whitened)) * ridge / (ridge - shift)


def _most_crowded(geometry: Geometry, order: Indices, rates: Floats) -> Indices | None:
    """Return the prefix of `order` whose nullity most exceeds its rates, if any reaches them."""
    span = np.empty((geometry.rank, len(geometry.factor)))
    dependent, rank = np.ones(len(order), dtype=bool), 0
    for position, variable in enumerate(order):
        if rank == len(span):
            break
        column = geometry.factor[:, variable]
        for _ in range(2):
            column = column - (span[:rank] @ column) @ span[:rank]
        if (square := column @ column) > geometry.margin:
            span[rank] = column / math.sqrt(square)
            dependent[position], rank = False, rank + 1
    nullity = dependent.cumsum()
    excess = np.where(nullity > 0, nullity - rates.cumsum() * (1 - MARGIN), -1.0)
    return np.sort(order[: excess.argmax() + 1]) if excess.max() >= 0 else None


def _odds(share: Floats) -> Floats:
    share = np.clip(share, 1e-12, 1 - 1e-12)
    return share / (1 - share)


def scale(geometry: Geometry, core: Indices, rates: Floats, iterations: int) -> Outcome:
    """Search for a ridge on `core` that brings each share below its rate."""
    weak = rates <= 1 + MARGIN  # A variable adds at most 1 to the nullity of a set.
    exact, ridged = core[rates == 0], weak & (rates > 0)
    factor, shift = _eliminated(geometry, exact, core[ridged])
    if shift == math.inf:
        return Outcome(crowded=exact)
    ridge = np.zeros(len(core))
    if not ridged.any():
        return Outcome(ridge)
    variables, rates = core[ridged], rates[ridged]
    floor = max(min(1e4 * shift, 1e-3), 100 * shift)
    trial = np.full(len(variables), max(1.0, floor))
    for iteration in range(1, iterations + 1):
        shares = _quick_shares(factor, trial, shift)
        if (shares < rates * (1 - 2 * MARGIN)).all():
            ridge[ridged] = trial
            return Outcome(ridge)
        # A rate near 1 has huge odds, which would throw the first steps, so it is eased in.
        target = _odds(np.minimum(rates, 1 - 1 / ((2 * geometry.p + 2) * iteration)))
        trial *= 0.9 * np.sqrt(target / _odds(shares))
        trial = np.minimum(trial * max(1.0, floor / trial.min()), 1e12)
        if iteration in (1, 2, 4, 8) or iteration % 16 == 0:
            # Crowded sets keep large shares, so their ridges shrink fastest.
            order = np.argsort(trial)
            crowded = _most_crowded(
                geometry,
                np.concatenate([exact, variables[order]]),
                np.concatenate([np.zeros(len(exact)), rates[order]]),
            )
            if crowded is not None:
                return Outcome(crowded=crowded)
    return Outcome()
