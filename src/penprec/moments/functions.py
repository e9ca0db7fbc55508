"""Each method as a function of the data."""

from typing import Any

from penprec.moments.base import Moments
from penprec.moments.methods import estimate, read_table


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
        Semidefinite. The p × p matrix is formed only if it is asked for.
    """
    return estimate(read_table(X), "empirical", sample_weight, assume_centered)
