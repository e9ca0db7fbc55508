"""Correlations of the normal variables that lie behind ranks and ordinal answers."""

import math

import numpy as np

from penprec._utils.progress import report_progress
from penprec._utils.validation import describe_columns
from penprec.kernels.moments.kendall import kendall_row
from penprec.kernels.moments.polychoric import polychoric_row, polyserial
from penprec.moments.base import Moments
from penprec.moments.margins import Levels, Margins, normal_quantile
from penprec.moments.observations import Observations, Weights
from penprec.moments.pearson import finish_correlation, pairwise_correlation, row_weights, with_gaps
from penprec.moments.table import Table
from penprec.typing import Floats, Mask

#: A pair's table has the square of this many cells, each with its own integrals.
_MOST_CATEGORIES = 200
#: The search for a polyserial correlation starts within this, as the likelihood is steep near ±1.
_LARGEST_GUESS = 0.95


def normal_score_moments(table: Table, weights: Weights | None, _: bool) -> Moments:
    """Return the correlations of the ranks' normal quantiles."""
    levels = Levels.find(table.values, row_weights(table, weights))
    return _correlate_scores(table, weights, levels, _rank_margins(levels), "normal_scores")


def spearman_moments(table: Table, weights: Weights | None, _: bool) -> Moments:
    """Return 2 sin(πρ/6) for Spearman's ρ."""
    levels = Levels.find(table.values, row_weights(table, weights))
    # Where ρ is 0 its variance is 1/n, and the transformation's slope is π/3.
    rows = rank_observations(levels, weights, np.full(table.n_features, 3 / math.pi))
    rho = pairwise_correlation(rows.scores, rows.row_weights.values)
    matrix = 2 * np.sin(math.pi / 6 * rho)
    return from_matrix(matrix, table, rows, _rank_margins(levels), "spearman")


def kendall_moments(table: Table, weights: Weights | None, _: bool) -> Moments:
    """Return sin(πτ/2) for Kendall's tau-b."""
    values = row_weights(table, weights)
    levels = Levels.find(table.values, values)
    sizes = levels.sizes
    # Where τ is 0, n times its variance is the product over the two columns of 2 var(h) / (the
    # share of untied pairs), with h = 2 · midrank − 1. The transformation's slope is π/2.
    untied = 1 - levels.average(levels.shares)
    spread = levels.average((2 * levels.midranks - 1) ** 2)
    efficiency = np.divide(untied, math.pi * spread, out=np.ones(len(sizes)), where=sizes > 1)
    rows = rank_observations(levels, weights, efficiency)
    matrix = np.sin(math.pi / 2 * kendall_tau(levels, values))
    return from_matrix(matrix, table, rows, _rank_margins(levels), "kendall")


def kendall_tau(levels: Levels, values: Floats) -> Floats:
    """Return the matrix of tau-b, for rows with these weights."""
    sizes, shares = levels.sizes, values / values.sum()
    tau = np.zeros((len(sizes), len(sizes)))
    for column, codes in enumerate(levels.codes):
        report_progress("correlating column {} of {}", column, len(sizes))
        order = np.argsort(codes)[np.count_nonzero(codes < 0) :]
        kendall_row(levels.codes, sizes, column, order, shares[order], tau[column])
    return tau + tau.T


def rank_observations(levels: Levels, weights: Weights | None, efficiency: Floats) -> Observations:
    return Observations(levels.spread(levels.standardised(levels.midranks)), weights, efficiency)


def polychoric_moments(table: Table, weights: Weights | None, _: bool) -> Moments:
    """Return polychoric, polyserial or Pearson correlations, as each pair of columns requires."""
    assert table.ordinal is not None
    values = np.array(row_weights(table, weights))
    levels = Levels.find(table.values, values)
    ordinal = table.ordinal & (levels.sizes > 1)
    if len(long := np.flatnonzero(ordinal & (levels.sizes > _MOST_CATEGORIES))):
        raise ValueError(
            f"X has more than {_MOST_CATEGORIES} categories in "
            f"{describe_columns(long, table.names)}. Merge some, or pass them as numbers."
        )
    thresholds, margins = _thresholds(levels), _mixed_margins(levels, ordinal)
    if not ordinal.any():
        return _correlate_scores(table, weights, levels, margins, "polychoric")
    # Where ρ is 0, an item's efficiency is the share of the latent variance that it keeps.
    scores = levels.spread(levels.standardised(margins.scores))
    rows = Observations(scores, weights, 1 / (1 + margins.noise))
    matrix: Floats = np.zeros((table.n_features, table.n_features))
    if not ordinal.all():
        matrix = _mixed_correlations(levels, thresholds, margins, scores, values)
    items = np.flatnonzero(ordinal)
    for count, item in enumerate(items.tolist()):
        report_progress("correlating item {} of {}", count, len(items))
        earlier, row = items[:count], matrix[item]
        polychoric_row(levels.codes, levels.starts, thresholds, values, item, earlier, row)
        matrix[earlier, item] = row[earlier]
    return from_matrix(matrix, table, rows, margins, "polychoric")


def _mixed_correlations(
    levels: Levels, thresholds: Floats, margins: Margins, scores: Floats, weights: Floats
) -> Floats:
    """Return a matrix that is right wherever a column of the pair is continuous."""
    matrix, shares = pairwise_correlation(scores, weights), weights / weights.sum()
    columns = np.ascontiguousarray(scores.T)
    continuous = np.flatnonzero(margins.linear & (levels.sizes > 1))
    for item in np.flatnonzero(~margins.linear):
        bounds = np.append(thresholds[levels.starts[item] : levels.starts[item + 1]], np.inf)
        guesses = np.clip(
            matrix[item] * math.sqrt(1 + margins.noise[item]), -_LARGEST_GUESS, _LARGEST_GUESS
        )
        for other in continuous[~np.isnan(guesses[continuous])]:
            rho = polyserial(levels.codes[item], bounds, columns[other], shares, guesses[other])
            matrix[item, other] = matrix[other, item] = rho
    return matrix


def _rank_margins(levels: Levels) -> Margins:
    p, scores = len(levels.codes), levels.normal_scores()
    return Margins(
        levels.starts, levels.values, scores, levels.shares, np.zeros(p), np.zeros(p, bool)
    )


def _thresholds(levels: Levels) -> Floats:
    thresholds = normal_quantile(levels.below)
    thresholds[levels.starts[:-1]] = -np.inf
    return thresholds


def level_means(levels: Levels) -> Floats:
    """Return the mean of the latent normal variable within each level."""
    thresholds = _thresholds(levels)
    density = np.exp(-(thresholds**2) / 2) / math.sqrt(2 * math.pi)
    ceilings = np.where(np.isinf(np.roll(thresholds, -1)), np.inf, np.roll(thresholds, -1))
    return np.clip((density - np.roll(density, -1)) / levels.shares, thresholds, ceilings)


def _mixed_margins(levels: Levels, ordinal: Mask) -> Margins:
    """Standardise continuous columns, and score each ordinal level by its latent mean.

    Dividing those means by their variance makes the score the latent variable plus an error that
    is uncorrelated with it.
    """
    sizes, values = levels.sizes, levels.values
    low, high = values[levels.starts[:-1]], values[levels.starts[1:] - 1]
    places = (values - np.repeat(low, sizes)) / np.repeat(high - low + (sizes == 1), sizes)
    means = level_means(levels)
    reliability = np.where(ordinal, levels.average(means**2), 1.0)
    scores = np.where(
        np.repeat(ordinal, sizes),
        means / np.repeat(reliability, sizes),
        levels.standardised(places),
    )
    return Margins(levels.starts, values, scores, levels.shares, 1 / reliability - 1, ~ordinal)


def _correlate_scores(
    table: Table, weights: Weights | None, levels: Levels, margins: Margins, method: str
) -> Moments:
    rows = Observations(levels.spread(margins.scores), weights)
    scores, values = rows.scores, rows.row_weights.values
    if np.isnan(scores).any():
        return from_matrix(pairwise_correlation(scores, values), table, rows, margins, method)
    factor = np.multiply(scores, np.sqrt(values / values.sum())[:, None], order="C")
    return with_gaps(None, factor, np.zeros(table.n_features), table, rows, method, margins)


def from_matrix(
    matrix: Floats, table: Table, rows: Observations, margins: Margins, method: str
) -> Moments:
    matrix = finish_correlation(matrix, np.diff(margins.starts) > 1, table)
    return with_gaps(matrix, None, np.zeros(table.n_features), table, rows, method, margins)
