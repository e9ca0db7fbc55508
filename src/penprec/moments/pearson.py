"""The empirical covariance."""

from typing import Any

import numpy as np

from penprec.moments.base import Moments
from penprec.validation import check_data, check_sample_weight


def empirical(X: Any, *, sample_weight: Any = None, assume_centered: bool = False) -> Moments:
    """Compute the maximum-likelihood covariance, with divisor n.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The data.
    sample_weight : array-like of shape (n,), optional
        Frequency weights: an integer weight is that many copies of the row.
    assume_centered : bool, default=False
        Whether the mean is known to be zero.

    Returns
    -------
    Moments
    """
    data, names = check_data(X)
    weights = check_sample_weight(sample_weight, len(data))
    if weights is not None:
        data, weights = data[weights > 0], weights[weights > 0]
    n_samples = len(data) if weights is None else float(weights.sum())
    location = np.zeros(data.shape[1])
    if assume_centered:
        factor = np.array(data, order="C")
    else:
        # Measured from the first row, a constant column is exactly zero, with no residue.
        factor = np.subtract(data, data[0], order="C")
        shift = factor.sum(axis=0) / n_samples if weights is None else weights @ factor / n_samples
        factor -= shift
        location = data[0] + shift
    factor *= n_samples**-0.5 if weights is None else np.sqrt(weights / n_samples)[:, None]
    return Moments(None, factor, n_samples, location, names)
