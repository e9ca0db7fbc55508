"""Second moments of rows that a fit has not seen."""

from typing import Any

import numpy as np

from penprec._utils.validation import check_sample_weight
from penprec.moments.adjustment import Adjustment
from penprec.moments.base import Moments
from penprec.moments.compositions import log_ratios
from penprec.moments.margins import Margins
from penprec.moments.methods import read_table
from penprec.moments.projection import semidefinite_root
from penprec.moments.table import Table
from penprec.typing import Floats


def held_out(
    train_moments: Moments, test_table: Any, covariance: Any, sample_weight: Any = None
) -> Moments:
    """Return the second moments T of test rows, on the scale of the training moments.

    The held-out likelihood of a precision Θ is then log det Θ − tr(TΘ). The rows are centred, or
    mapped to the latent scale, as the training rows were, so one row is enough. With gaps or
    ordinal answers, products are averaged pair by pair and the result is projected on the
    semidefinite matrices of the same trace, so that no Θ gains from a negative variance.

    Parameters
    ----------
    train_moments : Moments
        What `estimate` returned for the training rows.
    test_table : Table
        The test rows, with the same columns.
    covariance : str or callable
        The method that gave `train_moments`.
    sample_weight : array-like of shape (n,), optional
        Frequency weights on the test rows.

    Returns
    -------
    Moments
        Always semidefinite, and held as a `factor`.
    """
    table = read_table(test_table, covariance)
    weights = check_sample_weight(sample_weight, len(table))
    weights = np.ones(len(table)) if weights is None else weights
    margins, total = train_moments.margins, float(weights.sum())
    rows = deviations_from(train_moments, table)
    noise = np.zeros(table.n_features) if margins is None else margins.noise
    rows, weights = rows[weights > 0], weights[weights > 0]
    if noise.any() or np.isnan(rows).any():
        products = _mean_products(
            rows / train_moments.scale, weights, noise / train_moments.scale**2
        )
        factor = semidefinite_root(products, keep_trace=True) * train_moments.scale
    else:
        factor = np.multiply(rows, np.sqrt(weights / total)[:, None], order="C")
    return Moments(None, factor, total, train_moments.location, table.names)


def deviations(
    table: Table,
    location: Floats | None,
    margins: Margins | None,
    adjustment: Adjustment | None,
    is_log_ratio: bool,
) -> Floats:
    """Return new rows as deviations from a fit's mean, on that fit's scale."""
    rows = log_ratios(table) if is_log_ratio else table.values
    rows = (
        rows - (0.0 if location is None else location) if margins is None else margins.latent(rows)
    )
    return rows if adjustment is None else rows - adjustment.shift(table)


def deviations_from(moments: Moments, table: Table) -> Floats:
    """Return the `deviations` from the mean of these moments."""
    return deviations(
        table, moments.location, moments.margins, moments.adjustment, moments.method == "clr"
    )


def _mean_products(rows: Floats, weights: Floats, noise: Floats) -> Floats:
    """Average each product where it is seen. Where it never is, assume independence."""
    root = np.sqrt(weights)[:, None]
    present, filled = ~np.isnan(rows) * root, np.nan_to_num(rows) * root
    counts = present.T @ present
    products = np.divide(filled.T @ filled, counts, out=np.diag(1 + noise), where=counts > 0)
    # The errors in ordinal scores add to their squares, but hardly to their products.
    np.fill_diagonal(products, products.diagonal() / (1 + noise))
    return products
