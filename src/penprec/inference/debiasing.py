"""Standard errors for every entry of a precision matrix."""

from typing import Any, Literal

from sklearn.utils.validation import check_is_fitted

from penprec._utils.validation import check_choice
from penprec.inference.debiased import (
    Debiased,
    check_estimator,
    refuse_hidden_factors,
    require_memory,
)
from penprec.inference.nodewise import Nodewise
from penprec.moments import Moments
from penprec.moments.methods import is_precomputed, with_covariates

_PLAIN_FIT = (
    'Use penprec.inference.bootstrap, or refit on complete rows with covariance="empirical".'
)


def debias(
    estimator: Any,
    X: Any = None,
    *,
    sample_weight: Any = None,
    covariates: Any = None,
    refit: bool = True,
    variance: Literal["auto", "sandwich", "gaussian"] = "auto",
) -> Debiased:
    """Give every entry of a fitted precision matrix a standard error, zeros included.

    The rows must have finite fourth moments. Unless there are four for each variable, each
    variable must also have few neighbours beside √n. Survey weights and serial dependence are
    allowed for.

    Parameters
    ----------
    estimator : fitted estimator
        Fitted on complete rows with covariance="empirical", or on a precomputed sample covariance
        with `n_samples`.
    X, sample_weight, covariates : array-like, optional
        What the estimator was fitted on. Only one that was pickled or loaded needs them.
    refit : bool, default=True
        Whether to start from a regression of each variable on its neighbours, which are chosen
        afresh. False gives the classical 2Θ − ΘSΘ, whose intervals keep part of the shrinkage.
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
        covariances, hidden factors, or an unknown sample size.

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
    require_memory(estimator.n_features_in_, "debias")
    refuse_hidden_factors(estimator)
    moments = _fitted_moments(
        estimator,
        X if X is None else with_covariates(X, covariates, estimator._method),
        sample_weight,
    )
    _check_method(moments)
    check_choice("variance", variance, ("auto", "sandwich", "gaussian"))
    if variance == "sandwich" and moments.observations is None:
        raise ValueError(
            'variance="sandwich" needs the rows, but the fit had only a precomputed matrix. Refit '
            'on the data, or pass variance="gaussian".'
        )
    variance = "gaussian" if moments.observations is None or variance == "gaussian" else "sandwich"
    if refit:
        nodewise = Nodewise.of(moments)
    else:
        precision = estimator.solution_.entries.scaled(moments.scale)
        nodewise = Nodewise.of_fit(moments, precision.to_sparse())
    return nodewise.debiased(variance, nodewise.sandwich() if variance == "sandwich" else None)


def _fitted_moments(estimator: Any, X: Any, sample_weight: Any) -> Moments:
    """Return a copy of the moments that were fitted, so that the estimator caches nothing more."""
    if X is None:
        if estimator._data is None:
            raise ValueError(
                "A model that was pickled or loaded holds neither its rows nor S. Pass what it was "
                "fitted on: debias(model, X)."
            )
        return estimator._data.kept()
    summary = estimator._sample_summary()
    has_rows = not is_precomputed(getattr(estimator, "covariance", None))
    moments = estimator._moments(X, sample_weight, None if has_rows else summary.n_samples)
    if not summary.matches(moments):
        raise ValueError(
            "X is not what the model was fitted on. Pass the same rows and columns, in the same "
            "order, with the same sample_weight and covariates."
        )
    return moments


def _check_method(moments: Moments) -> None:
    if moments.method not in ("precomputed", "empirical"):
        used = "given by a function" if moments.method == "function" else repr(moments.method)
        fault = (
            f"they assume the sample covariance of complete rows, but the covariance was {used}, "
            f"which varies differently from sample to sample. {_PLAIN_FIT}"
        )
    elif moments.n_samples is None:
        fault = "the sample size is unknown. Refit with fit(S, n_samples=n)."
    elif not (moments.method == "empirical" or moments.spectrum.semidefinite):
        fault = (
            "the precomputed matrix has a negative eigenvalue, so it is not the sample covariance "
            f"of complete rows. {_PLAIN_FIT}"
        )
    else:
        return
    raise ValueError(f"De-biased standard errors do not hold for this fit: {fault}")
