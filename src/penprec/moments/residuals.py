"""The moments that are left once covariates are regressed out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penprec.moments.adjustment import DETERMINED, Regressors, refuse_determined, residual_table
from penprec.moments.base import Moments
from penprec.moments.missing import em_moments
from penprec.moments.observations import Weights
from penprec.moments.pearson import row_weights
from penprec.moments.projection import project
from penprec.moments.table import Table
from penprec.typing import Floats

#: The latent variance that must be left of an ordinal column. Less is mostly error.
_LEAST_LATENT = 0.02


def residual_moments(
    compute: Callable[[Table, Weights | None, bool], Moments],
    is_latent: bool,
    table: Table,
    weights: Weights | None,
    assume_centered: bool,
) -> Moments:
    """Adjust the rows and then apply a method; or for a latent one, adjust its matrix."""
    regressors = Regressors.of(table, row_weights(table, weights), is_latent or not assume_centered)
    if is_latent:
        moments, coefficients = _latent_residuals(compute(table, weights, False), table, regressors)
    else:
        if compute is em_moments and np.isnan(table.values).any():
            # Only a fit of everything at once allows for gaps that depend on the other columns.
            joined = Table(np.hstack([regressors.basis, table.values]), is_part=True)
            q = regressors.basis.shape[1]
            coefficients = em_moments(joined, weights, assume_centered).matrix[:q, q:]
        else:
            coefficients = regressors.regress(table.values)
        residuals = residual_table(table, regressors.basis @ coefficients)
        moments = compute(residuals, weights, assume_centered)
    adjustment = regressors.adjustment(table, coefficients)
    return replace(moments, adjustment=adjustment, n_regressors=1 + regressors.basis.shape[1])


def _latent_residuals(
    moments: Moments, table: Table, regressors: Regressors
) -> tuple[Moments, Floats]:
    """Regress the scores, whose errors are uncorrelated with the covariates."""
    margins, rows = moments.margins, moments.observations
    assert margins is not None and rows is not None
    scores = margins.latent(table.values)
    coefficients = regressors.regress(scores)
    residuals = scores - regressors.basis @ coefficients
    left = moments.variances - (coefficients**2).sum(axis=0)
    least = np.where(margins.noise > 0, _LEAST_LATENT, DETERMINED**0.5)
    refuse_determined(
        table, np.flatnonzero((left < least) & (moments.variances > 0)), in_parts=True
    )
    if moments.factor is not None and len(moments.factor) == len(table) and not margins.noise.any():
        moments = replace(moments, factor=residuals * np.sqrt(regressors.shares)[:, None])
    else:
        adjusted = replace(
            moments, given=moments.matrix - coefficients.T @ coefficients, factor=None
        )
        moments = project(adjusted) if moments.semidefinite else adjusted
    efficiency = rows.efficiency
    if efficiency is not None and margins.noise.any():  # The noise stays, as the variance falls.
        efficiency = np.where(left > 0, left, 1) / (
            np.where(left > 0, left, 1) + 1 / efficiency - 1
        )
    return replace(
        moments, observations=replace(rows, scores=residuals, efficiency=efficiency)
    ), coefficients
