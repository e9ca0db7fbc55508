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
        Whole numbers count copies of a row. Of other weights, only the ratios matter.
    assume_centered : bool, default=False
        Whether the mean is known to be zero.

    Returns
    -------
    Moments
        Semidefinite. The p × p matrix is formed only if it is asked for.
    """
    return estimate(read_table(X), "empirical", sample_weight, assume_centered)


def spearman(X: Any, *, sample_weight: Any = None) -> Moments:
    """Estimate a Gaussian copula's correlations as 2 sin(πρ/6), from Spearman's ρ.

    Ties get their average rank. Each column is ranked once, and each pair uses the rows it shares.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        A correlation matrix on the latent normal scale. It may be indefinite.
    """
    return estimate(read_table(X, "spearman"), "spearman", sample_weight)


def kendall(X: Any, *, sample_weight: Any = None) -> Moments:
    """Estimate a Gaussian copula's correlations as sin(πτ/2), from Kendall's tau-b.

    Each pair uses the rows it shares, and takes time n log n.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        A correlation matrix on the latent normal scale. It may be indefinite.

    Examples
    --------
    >>> from penprec.moments import kendall
    >>> float(kendall([[1, 10], [2, 1000], [3, 100]]).matrix[0, 1].round(6))
    0.5
    """
    return estimate(read_table(X, "kendall"), "kendall", sample_weight)


def normal_scores(X: Any, *, sample_weight: Any = None) -> Moments:
    """Correlate the normal quantiles Φ⁻¹((rank − ½) / n) of each column.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        A correlation matrix on the latent normal scale. Semidefinite if no value is missing.
    """
    return estimate(read_table(X, "normal_scores"), "normal_scores", sample_weight)


def polychoric(X: Any, *, sample_weight: Any = None) -> Moments:
    """Estimate the correlations of the normal variables behind ordinal answers.

    A column is ordinal if it is an ordered categorical, or has at most 7 values. Two
    ordinal columns get the polychoric correlation, an ordinal and a continuous one the polyserial,
    and two continuous ones Pearson's. Thresholds come from each column alone, and each correlation
    then maximises the likelihood of the rows that its pair shares.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        A correlation matrix on the latent normal scale. It may be indefinite.
    """
    return estimate(read_table(X, "polychoric"), "polychoric", sample_weight)


def pairwise(X: Any, *, sample_weight: Any = None, assume_centered: bool = False) -> Moments:
    """Compute each correlation from the rows that its pair shares, and scale it to a covariance.

    Each mean and variance uses all of its column's values. Without gaps, this is `empirical`.

    Parameters
    ----------
    X, sample_weight, assume_centered
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        In the data's units. It may be indefinite.
    """
    return estimate(read_table(X, "pairwise"), "pairwise", sample_weight, assume_centered)


def em(X: Any, *, sample_weight: Any = None, assume_centered: bool = False) -> Moments:
    """Estimate a normal mean and covariance from data with values missing at random, by EM.

    If the complete rows have a definite covariance, this is the maximum-likelihood estimate.
    Otherwise, as when n < p, the likelihood may have no maximum, and the model that fills the gaps
    has a ridge of 2p / (p + 4n) times each residual variance. The result is the expected covariance
    of the filled data, itself not shrunk. Without gaps, this is `empirical`.

    Parameters
    ----------
    X, sample_weight, assume_centered
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        In the data's units, and semidefinite.
    """
    return estimate(read_table(X, "em"), "em", sample_weight, assume_centered)


def clr(X: Any, *, sample_weight: Any = None) -> Moments:
    """Compute the covariance of the centred log-ratios of counts or shares.

    A row of counts gets 1 added, as in SpiecEasi. Any other row that has a zero gets its smallest
    positive part added.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`. No value may be negative.

    Returns
    -------
    Moments
        Semidefinite and always singular, since each row's log-ratios add up to 0.
    """
    return estimate(read_table(X, "clr"), "clr", sample_weight)


def truncated(X: Any, *, sample_weight: Any = None) -> Moments:
    """Estimate the correlations of the normal variables behind zero-inflated columns.

    This is the rank-based estimate for a truncated Gaussian copula, which SPRING uses. Without
    zeros it is `kendall`.

    Parameters
    ----------
    X, sample_weight
        As in `empirical`, but X may have NaN for a missing value.

    Returns
    -------
    Moments
        A correlation matrix on the latent normal scale. It may be indefinite.
    """
    return estimate(read_table(X, "truncated"), "truncated", sample_weight)
