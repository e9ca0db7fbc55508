"""Gaussian rows with gaps: conditional means, and the EM algorithm."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from penprec._utils.progress import report_progress
from penprec.exceptions import warn
from penprec.moments import pearson
from penprec.moments.base import Moments
from penprec.moments.observations import Observations, Weights
from penprec.moments.projection import semidefinite_root
from penprec.moments.table import Table
from penprec.typing import Floats, Indices, Mask

#: EM stops once no correlation or standardised mean moves by more than this.
_TOLERANCE = 1e-8
#: EM converges linearly, and needs this many steps only if a column is nearly all missing.
MAX_EM_STEPS = 2000
#: With fewer rows than columns the residual variances, and so the ridge, would fall to 0.
_LEAST_RESIDUAL = 0.02
#: Entries of conditional covariances that are held at once.
_BATCH = 1 << 21


class Filled(NamedTuple):
    """Rows with each gap replaced by its conditional mean."""

    rows: Floats
    #: For each row, the log determinant of its gaps' conditional covariance.
    log_determinants: Floats
    #: The weighted sum of those covariances, as a p × p matrix.
    uncertainty: Floats


def fill(centred: Floats, precision: Floats, weights: Floats | None = None) -> Filled:
    """Condition each row's NaN entries on its others, under a normal law with mean zero."""
    missing = np.isnan(centred)
    rows = np.where(missing, 0.0, centred)
    pulls = rows @ precision
    unit = precision.diagonal() ** -0.5
    log_determinants, uncertainty = np.zeros(len(rows)), np.zeros(precision.size)
    for batch, gaps in _batches(missing):
        cells = gaps[:, :, None] * len(precision) + gaps[:, None, :]
        units = unit[gaps][:, :, None] * unit[gaps][:, None, :]
        covariances = np.linalg.inv(precision.take(cells) * units) * units
        where = batch[:, None], gaps
        rows[where] = -np.einsum("rij,rj->ri", covariances, pulls[where])
        if weights is None:
            log_determinants[batch] = np.linalg.slogdet(covariances)[1]
        else:
            covariances *= weights[batch, None, None]
            np.add.at(uncertainty, cells.ravel(), covariances.ravel())
    return Filled(rows, log_determinants, uncertainty.reshape(precision.shape))


def _batches(missing: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Yield rows with equally many gaps, and the columns of those gaps."""
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows, step = np.flatnonzero(counts == count), max(1, _BATCH // count**2)
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            yield batch, np.nonzero(missing[batch])[1].reshape(len(batch), count)


def em_moments(table: Table, weights: Weights | None, assume_centered: bool) -> Moments:
    """Return the expected covariance of the completed data, at the fixed point of EM."""
    present = ~np.isnan(table.values)
    if present.all():
        return pearson.complete_moments(table, weights, assume_centered)
    pearson.warn_of_unknown_pairs(
        present.T.astype(np.float32) @ present == 0,
        table,
        "do not occur in the same row",
        "is only what the other columns imply",
    )
    values = pearson.row_weights(table, weights)
    standard, location, deviations = pearson.standard_columns(table, values, assume_centered)
    factor = np.zeros((1, table.n_features))
    if len(varying := np.flatnonzero(deviations)):
        mean, root = _iterate(standard[:, varying], values, assume_centered)
        location[varying] += mean * deviations[varying]
        factor = np.zeros((len(root), table.n_features))
        factor[:, varying] = root * deviations[varying]
    return pearson.with_gaps(None, factor, location, table, Observations(standard, weights), "em")


def _iterate(standard: Floats, weights: Floats, assume_centered: bool) -> tuple[Floats, Floats]:
    """Return the mean of standardised data, and a factor of their covariance."""
    gaps = np.isnan(standard).sum(axis=1)
    p = standard.shape[1]
    weights = np.where(gaps < p, weights, 0.0)  # An empty row says nothing, and only slows EM.
    shares = weights / weights.sum()
    complete, partial = standard[gaps == 0], standard[gaps > 0]
    # The complete rows never change, so they are summed once.
    fixed_sum = shares[gaps == 0] @ complete
    fixed_products = (complete.T * shares[gaps == 0]) @ complete
    partial_shares = shares[gaps > 0]
    shrinkage = 0.0 if _spans(complete, assume_centered) else 2 * p / (p + 4 * weights.sum())
    mean, model = np.zeros(p), np.eye(p)
    for _ in range(MAX_EM_STEPS):
        precision = np.linalg.inv(model)
        filled = fill(partial - mean, precision, partial_shares)
        rows, previous_mean, previous = filled.rows + mean, mean, model
        if not assume_centered:
            mean = fixed_sum + partial_shares @ rows
        products = fixed_products + (rows.T * partial_shares) @ rows + filled.uncertainty
        model = products - np.outer(mean, mean)
        if shrinkage:
            # A ridge in proportion to the residual variances leaves strong correlations intact.
            ridge = shrinkage * np.maximum(1 / precision.diagonal(), _LEAST_RESIDUAL)
            kept = np.sqrt(model.diagonal() / (model.diagonal() + ridge))
            model = (model + np.diag(ridge)) * np.outer(kept, kept)
        change = max(np.abs(model - previous).max(), np.abs(mean - previous_mean).max())
        report_progress("EM, change {:.0e}", change)
        if change < _TOLERANCE:
            break
    else:
        warn(
            f"EM still moved a correlation by {change:.1g} after {MAX_EM_STEPS} iterations. "
            'Drop the columns that are mostly missing, or use covariance="pairwise".',
            ConvergenceWarning,
        )
    centred = np.vstack([complete, rows]) - mean
    centred *= np.sqrt(np.concatenate([shares[gaps == 0], partial_shares]))[:, None]
    return mean, np.vstack([centred, semidefinite_root(filled.uncertainty)])


def _spans(complete: Floats, assume_centered: bool) -> bool:
    """Whether the complete rows have a definite covariance, which bounds the likelihood."""
    if len(complete) < complete.shape[1]:
        return False
    centred = complete if assume_centered else complete - complete[0]
    return bool(np.linalg.eigvalsh(centred.T @ centred / len(centred))[0] > 1e-10)
