"""Correlations of the normal variables that lie behind ranks and ordinal answers."""

import math

import numpy as np

from penprec.kernels.kendall import kendall_row
from penprec.kernels.polychoric import polychoric_row, polyserial
from penprec.moments.base import Moments
from penprec.moments.margins import Levels, Margins, normal_quantile
from penprec.moments.pearson import (
    finish_correlation,
    paired_count,
    pairwise_correlation,
    row_weights,
)
from penprec.moments.table import Table
from penprec.typing import Floats, Mask
from penprec.validation import describe_columns

#: A pair's table has the square of this many cells, each with its own integrals.
_MOST_CATEGORIES = 200


def normal_score_moments(table: Table, weights: Floats | None, _: bool) -> Moments:
    """Return the correlations of the ranks' normal quantiles."""
    weights = row_weights(table, weights)
    levels = Levels.find(table.values, weights)
    return _correlate_scores(table, weights, levels, _rank_margins(levels))


def spearman_moments(table: Table, weights: Floats | None, _: bool) -> Moments:
    """Return 2 sin(πρ/6) for Spearman's ρ."""
    weights = row_weights(table, weights)
    levels = Levels.find(table.values, weights)
    rho = pairwise_correlation(levels.spread(levels.standardised(levels.midranks)), weights)
    return _from_matrix(2 * np.sin(math.pi / 6 * rho), table, weights, _rank_margins(levels))


def kendall_moments(table: Table, weights: Floats | None, _: bool) -> Moments:
    """Return sin(πτ/2) for Kendall's tau-b."""
    weights = row_weights(table, weights)
    levels = Levels.find(table.values, weights)
    sizes, shares = levels.sizes, weights / weights.sum()
    tau = np.zeros((table.n_features, table.n_features))
    for column, codes in enumerate(levels.codes):
        order = np.argsort(codes)[np.count_nonzero(codes < 0) :]
        kendall_row(levels.codes, sizes, column, order, shares[order], tau[column])
    return _from_matrix(np.sin(math.pi / 2 * (tau + tau.T)), table, weights, _rank_margins(levels))


def polychoric_moments(table: Table, weights: Floats | None, _: bool) -> Moments:
    """Return polychoric, polyserial or Pearson correlations, as each pair of columns requires."""
    assert table.ordinal is not None
    weights = row_weights(table, weights)
    levels = Levels.find(table.values, weights)
    ordinal = table.ordinal & (levels.sizes > 1)
    if len(long := np.flatnonzero(ordinal & (levels.sizes > _MOST_CATEGORIES))):
        raise ValueError(
            f"X has more than {_MOST_CATEGORIES} categories in "
            f"{describe_columns(long, table.names)}. Merge some, or pass them as numbers."
        )
    thresholds = normal_quantile(levels.below)
    thresholds[levels.starts[:-1]] = -np.inf
    margins = _mixed_margins(levels, thresholds, ordinal)
    if not ordinal.any():
        return _correlate_scores(table, weights, levels, margins)
    matrix: Floats = np.zeros((table.n_features, table.n_features))
    if not ordinal.all():
        matrix = _mixed_correlations(levels, thresholds, margins, weights)
    items, weights = np.flatnonzero(ordinal), np.array(weights)
    for count, item in enumerate(items.tolist()):
        earlier, row = items[:count], matrix[item]
        polychoric_row(levels.codes, levels.starts, thresholds, weights, item, earlier, row)
        matrix[earlier, item] = row[earlier]
    return _from_matrix(matrix, table, weights, margins)


def _mixed_correlations(
    levels: Levels, thresholds: Floats, margins: Margins, weights: Floats
) -> Floats:
    """Return a matrix that is right wherever a column of the pair is continuous."""
    scores = levels.spread(levels.standardised(margins.scores))
    matrix, shares = pairwise_correlation(scores, weights), weights / weights.sum()
    columns = np.ascontiguousarray(scores.T)
    continuous = np.flatnonzero(margins.linear & (levels.sizes > 1))
    for item in np.flatnonzero(~margins.linear):
        bounds = np.append(thresholds[levels.starts[item] : levels.starts[item + 1]], np.inf)
        guesses = np.clip(matrix[item] * math.sqrt(1 + margins.noise[item]), -0.95, 0.95)
        for other in continuous[~np.isnan(guesses[continuous])]:
            rho = polyserial(levels.codes[item], bounds, columns[other], shares, guesses[other])
            matrix[item, other] = matrix[other, item] = rho
    return matrix


def _rank_margins(levels: Levels) -> Margins:
    p = len(levels.codes)
    scores = levels.normal_scores()
    return Margins(levels.starts, levels.values, scores, np.zeros(p), np.zeros(p, bool))


def _mixed_margins(levels: Levels, thresholds: Floats, ordinal: Mask) -> Margins:
    """Standardise continuous columns, and score each ordinal level by its latent mean.

    Dividing those means by their variance makes the score the latent variable plus an error that
    is uncorrelated with it.
    """
    sizes, values = levels.sizes, levels.values
    low, high = values[levels.starts[:-1]], values[levels.starts[1:] - 1]
    places = (values - np.repeat(low, sizes)) / np.repeat(high - low + (sizes == 1), sizes)
    density = np.exp(-(thresholds**2) / 2) / math.sqrt(2 * math.pi)
    ceilings = np.where(np.isinf(np.roll(thresholds, -1)), np.inf, np.roll(thresholds, -1))
    means = np.clip((density - np.roll(density, -1)) / levels.shares, thresholds, ceilings)
    reliability = np.where(ordinal, levels.average(means**2), 1.0)
    scores = np.where(
        np.repeat(ordinal, sizes),
        means / np.repeat(reliability, sizes),
        levels.standardised(places),
    )
    return Margins(levels.starts, values, scores, 1 / reliability - 1, ~ordinal)


def _correlate_scores(table: Table, weights: Floats, levels: Levels, margins: Margins) -> Moments:
    scores = levels.spread(margins.scores)
    if np.isnan(scores).any():
        return _from_matrix(pairwise_correlation(scores, weights), table, weights, margins)
    factor = np.multiply(scores, np.sqrt(weights / weights.sum())[:, None], order="C")
    return _latent(None, factor, table, weights, margins)


def _from_matrix(matrix: Floats, table: Table, weights: Floats, margins: Margins) -> Moments:
    matrix = finish_correlation(matrix, np.diff(margins.starts) > 1, table.names)
    return _latent(matrix, None, table, weights, margins)


def _latent(
    matrix: Floats | None, factor: Floats | None, table: Table, weights: Floats, margins: Margins
) -> Moments:
    n_samples, location = paired_count(table.values, weights), np.zeros(table.n_features)
    return Moments(matrix, factor, n_samples, location, table.names, 0.0, table.categories, margins)
