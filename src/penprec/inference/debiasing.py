"""Remove the penalty's bias by one Newton step (Janková and van de Geer, 2015 and 2017).

For any Γ near Θ, the error of Γ + Γᵀ − ΓᵀSΓ is −Θ(S − Σ)Θ, which is asymptotically normal, plus a
remainder quadratic in Γ − Θ. Shrinkage makes that remainder large, so by default each column of Γ
is refitted without a penalty, on the neighbours that the estimator found.
"""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.validation import check_is_fitted

from penprec.exceptions import SuspiciousFitWarning
from penprec.inference.debiased import Debiased
from penprec.inference.intervals import check_estimator
from penprec.linalg import cholesky
from penprec.moments import Moments
from penprec.network import Network
from penprec.typing import Floats, Indices
from penprec.validation import check_choice, describe_columns

# The inverse of a chi-squared variable has a variance from this many degrees of freedom.
_LEAST_FREEDOM = 5
# A residual variance below this, on the correlation scale, counts as zero.
_COLLINEAR = 1e-11
_SPARSER = "Refit with a larger alpha, or choose it with PenalisedPrecisionIC."


def debias(estimator: Any, *, refit: bool = True) -> Debiased:
    """Give every entry of a fitted precision matrix a standard error, zeros included.

    The rows must be independent and near to Gaussian, and each variable must have few neighbours
    beside √n.

    Parameters
    ----------
    estimator : fitted estimator
        Fitted on complete rows with covariance="empirical", or on a precomputed sample covariance
        with `n_samples`.
    refit : bool, default=True
        Whether to start from a regression of each variable on its neighbours in the fitted graph.
        False gives the classical 2Θ − ΘSΘ, whose intervals miss strong edges more often.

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
    errors = np.hypot(_outer_root(spread.diagonal()), spread) / _outer_root(np.sqrt(freedom))
    units = np.outer(moments.scale, moments.scale)
    return Debiased(estimate / units, errors / units, moments.names, freedom)


def _outer_root(values: Floats) -> Floats:
    return np.sqrt(np.outer(values, values))


def _newton_step(columns: sparse.csr_array, correlation: Floats) -> Floats:
    half = columns - columns.T @ (columns.T @ correlation).T / 2
    return half + half.T


def _regressions(correlation: Floats, network: Network, moments: Moments) -> sparse.csr_array:
    """Return the matrix whose column j is that of the inverse of S on j and its neighbours."""
    linked = np.eye(network.size, dtype=bool)
    linked[tuple(network.ends)] = linked[tuple(network.ends[::-1])] = True
    sharing = defaultdict(list)  # A complete graph needs one factorisation, not p.
    for variable, row in enumerate(linked):
        sharing[np.packbits(row).tobytes()].append(variable)
    columns = np.zeros_like(correlation)
    for variables in map(np.array, sharing.values()):
        members = np.flatnonzero(linked[variables[0]])
        inverse = _solve_within(correlation, members, variables, moments)
        columns[np.ix_(members, variables)] = inverse
    return sparse.csr_array(columns)


def _solve_within(
    correlation: Floats, members: Indices, variables: Indices, moments: Moments
) -> Floats:
    factor = cholesky(correlation[np.ix_(members, members)], overwrite=True)
    if factor is None or factor.diagonal().min() ** 2 < max(_COLLINEAR, 16 * moments.rounding):
        raise ValueError(
            f"The neighbourhood made of {describe_columns(members, moments.names)} is linearly "
            "dependent in the data, so its precision has no standard error. Drop any column that "
            "repeats or sums others. If there is none, refit with a larger alpha."
        )
    return linalg.cho_solve((factor, False), (members[:, None] == variables).astype(float))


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
