"""Remove the penalty's bias by one Newton step (Janková and van de Geer, 2015 and 2017).

For any Γ near Θ, the error of Γ + Γᵀ − ΓᵀSΓ is −Θ(S − Σ)Θ, which is asymptotically normal, plus a
remainder quadratic in Γ − Θ. Shrinkage makes that remainder large, so by default each column of Γ
is refitted without a penalty, on the neighbours that the estimator found.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.validation import check_is_fitted

from penprec.exceptions import SuspiciousFitWarning
from penprec.inference.debiased import Debiased
from penprec.inference.intervals import check_estimator
from penprec.inference.sandwich import inflation
from penprec.linalg import cholesky
from penprec.moments import Moments
from penprec.network import Network
from penprec.typing import Floats, Indices
from penprec.validation import check_choice, describe_columns

# The inverse of a chi-squared variable has a variance from this many degrees of freedom.
_LEAST_FREEDOM = 5
# A residual variance below this, on the correlation scale, counts as zero.
_COLLINEAR = 1e-11
# A row that decides a regression by itself has leverage 1 and residual 0.
_MOST_LEVERAGE = 0.99
_SPARSER = "Refit with a larger alpha, or choose it with PenalisedPrecisionIC."


def debias(
    estimator: Any,
    *,
    refit: bool = True,
    variance: Literal["auto", "sandwich", "gaussian"] = "auto",
) -> Debiased:
    """Give every entry of a fitted precision matrix a standard error, zeros included.

    The rows must be independent with finite fourth moments, and each variable must have few
    neighbours beside √n.

    Parameters
    ----------
    estimator : fitted estimator
        Fitted on complete rows with covariance="empirical", or on a precomputed sample covariance
        with `n_samples`.
    refit : bool, default=True
        Whether to start from a regression of each variable on its neighbours in the fitted graph.
        False gives the classical 2Θ − ΘSΘ, whose intervals miss strong edges more often.
    variance : {"auto", "sandwich", "gaussian"}, default="auto"
        "sandwich" widens the Gaussian standard errors as far as the rows' fourth moments call for.
        "auto" is that, unless the fit had only a precomputed matrix.

    Returns
    -------
    Debiased

    Raises
    ------
    ValueError
        If the standard errors do not hold: for rank, polychoric, pairwise, EM or callable
        covariances, weights that are not counts, or an unknown sample size.

    Examples
    --------
    >>> from penprec import PenalisedPrecisionIC
    >>> from penprec.datasets import make_chain
    >>> result = debias(PenalisedPrecisionIC().fit(make_chain(500, 10, random_state=0).X))
    >>> lower, upper = result.confidence_interval(0.95)
    >>> len(result.edges(fdr=0.01))
    9
    """
    check_estimator(estimator, "debias")
    check_is_fitted(estimator)
    check_choice("refit", refit, (True, False))
    source, network = estimator._source, estimator._network
    moments = source.require()
    variance = _choose_variance(variance, source.rows is not None)
    n = moments.n_samples
    freedom = n - source.n_means - network.degrees
    _check_freedom(freedom, network, n)
    correlation = moments.standardised().matrix
    if refit:
        columns = _regressions(correlation, network, moments)
        # Θ_jj is the inverse of a residual variance, whose mean is too large by n / (freedom − 2).
        estimate: Floats = _newton_step(columns, correlation) * _outer_root((freedom - 2) / n)
        spread = estimate
    else:
        columns = estimator.solution_.entries.scaled(moments.scale).to_sparse()
        estimate, spread = _newton_step(columns, correlation), columns.toarray()
        freedom = np.full(network.size, n)
        _check_diagonal(estimate, network)
    fisher_errors = _outer_root(freedom**-0.5)
    errors = np.hypot(_outer_root(spread.diagonal()), spread) * fisher_errors
    if variance == "sandwich":
        rows, counts = source.rows.standardised(moments.scale, n)
        residuals = rows @ columns
        if refit:  # A regression hides its own outliers, so leave each row out of it.
            distances = _distances(rows, correlation, network, moments)
            leverages = (source.n_means + distances - residuals**2 / columns.diagonal()) / n
            residuals /= 1 - np.minimum(leverages, _MOST_LEVERAGE)
        factors = inflation(residuals, counts / counts.sum(), counts.sum())
        errors *= factors.precision
        fisher_errors *= factors.partial_correlation
    units = np.outer(moments.scale, moments.scale)
    return Debiased(
        estimate / units, errors / units, moments.names, freedom, variance, fisher_errors
    )


def _choose_variance(variance: str, has_rows: bool) -> Any:
    check_choice("variance", variance, ("auto", "sandwich", "gaussian"))
    if variance == "sandwich" and not has_rows:
        raise ValueError(
            'variance="sandwich" needs the rows, but the fit had only a precomputed matrix. Refit '
            'on the data, or pass variance="gaussian".'
        )
    return "sandwich" if has_rows and variance != "gaussian" else "gaussian"


def _outer_root(values: Floats) -> Floats:
    return np.sqrt(np.outer(values, values))


def _newton_step(columns: sparse.csr_array, correlation: Floats) -> Floats:
    half = columns - columns.T @ (columns.T @ correlation).T / 2
    return half + half.T


def _regressions(correlation: Floats, network: Network, moments: Moments) -> sparse.csr_array:
    """Return the matrix whose column j is that of the inverse of S on j and its neighbours."""
    columns = np.zeros_like(correlation)
    for variables, members, factor in _neighbourhoods(correlation, network, moments):
        units = (members[:, None] == variables).astype(float)
        columns[np.ix_(members, variables)] = linalg.cho_solve((factor, False), units)
    return sparse.csr_array(columns)


def _distances(rows: Floats, correlation: Floats, network: Network, moments: Moments) -> Floats:
    """Return each row's squared Mahalanobis distance within each variable's neighbourhood."""
    by_variable, distances = np.ascontiguousarray(rows.T), np.empty(rows.shape[::-1])
    for variables, members, factor in _neighbourhoods(correlation, network, moments):
        whitened = np.linalg.inv(factor).T @ by_variable[members]
        distances[variables] = np.einsum("ij,ij->j", whitened, whitened)
    return distances.T


def _neighbourhoods(
    correlation: Floats, network: Network, moments: Moments
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield variables, the closed neighbourhood that they share, and its Cholesky factor."""
    linked = np.eye(network.size, dtype=bool)
    linked[tuple(network.ends)] = linked[tuple(network.ends[::-1])] = True
    sharing = defaultdict(list)  # A complete graph needs one factorisation, not p.
    for variable, row in enumerate(linked):
        sharing[np.packbits(row).tobytes()].append(variable)
    least = max(_COLLINEAR, 16 * moments.rounding)
    for variables in map(np.array, sharing.values()):
        members = np.flatnonzero(linked[variables[0]])
        factor = cholesky(correlation[np.ix_(members, members)], overwrite=True)
        if factor is None or factor.diagonal().min() ** 2 < least:
            raise ValueError(
                f"The neighbourhood made of {describe_columns(members, moments.names)} is linearly "
                "dependent in the data, so its precision has no standard error. Drop any column "
                "that repeats or sums others. If there is none, refit with a larger alpha."
            )
        yield variables, members, factor


def _check_freedom(freedom: Floats, network: Network, n: float) -> None:
    degrees, names = network.degrees, network.names
    if len(short := np.flatnonzero(freedom < _LEAST_FREEDOM)):
        raise ValueError(
            f"With {n:g} samples and up to {degrees.max()} neighbours, fewer than "
            f"{_LEAST_FREEDOM} degrees of freedom are left for a standard error in "
            f"{describe_columns(short, names)}. {_SPARSER if degrees.any() else 'Get more rows.'}"
        )
    # A regression on all the other variables involves no selection, and so no overfitting.
    if len(crowded := np.flatnonzero((degrees > n / 3) & (degrees < network.size - 1))):
        warnings.warn(
            f"The neighbours of {describe_columns(crowded, names)} number over a third of the "
            f"{n:g} samples, so the intervals may cover less often than stated. {_SPARSER}",
            SuspiciousFitWarning,
            stacklevel=3,
        )


def _check_diagonal(estimate: Floats, network: Network) -> None:
    if len(wrong := np.flatnonzero(estimate.diagonal() <= 0)):
        raise ValueError(
            "The fit is too far from the data for one step to correct it: the precision of "
            f"{describe_columns(wrong, network.names)} comes out negative. Use refit=True."
        )
