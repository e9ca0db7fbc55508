"""What each value of `covariance=` means."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from penprec._utils.validation import (
    check_choice,
    check_finite,
    check_sample_weight,
    describe_columns,
    looks_like_covariance,
)
from penprec.exceptions import warn
from penprec.moments import latent
from penprec.moments.base import Moments
from penprec.moments.coding import check_missing_codes
from penprec.moments.compositions import as_log_ratios
from penprec.moments.missing import em_moments
from penprec.moments.observations import Observations, Weights
from penprec.moments.pearson import complete_moments, paired_count, pairwise_moments, row_weights
from penprec.moments.projection import Projected, project
from penprec.moments.rescaling import Rescaled
from penprec.moments.residuals import residual_moments
from penprec.moments.table import Table, read_with_covariates
from penprec.moments.truncated import truncated_moments

Compute = Callable[[Table, Weights | None, bool], Moments]

_NAN_REMEDY = (
    "Drop or impute the incomplete rows. Or, in PenalisedPrecision and the selectors, pass "
    'covariance="em" or "pairwise"; "polychoric" for ordinal items; or "spearman", "kendall" or '
    '"normal_scores" for ranks.'
)


class Method(NamedTuple):
    """A way to compute moments from a table, positive weights and `assume_centered`."""

    compute: Compute
    allows_nan: bool = True
    uses_ordinal: bool = False
    is_adjusted: bool = True
    #: Whether the matrix is that of latent normal variables, from which covariates are removed.
    is_latent: bool = False
    #: Whether the rows are first turned into log-ratios.
    is_log_ratio: bool = False


@dataclass(frozen=True)
class Unadjusted:
    """A value for `covariance=` that takes each row for one independent Gaussian observation.

    Every pair then has the sample size `n_samples`, as in qgraph, and any weight is a count.

    Parameters
    ----------
    covariance : str or callable, default="empirical"
        The method, as in `Unadjusted("polychoric")`.
    """

    covariance: Any = "empirical"


METHODS = {
    "empirical": Method(complete_moments, allows_nan=False),
    "spearman": Method(latent.spearman_moments, is_latent=True),
    "kendall": Method(latent.kendall_moments, is_latent=True),
    "normal_scores": Method(latent.normal_score_moments, is_latent=True),
    "polychoric": Method(latent.polychoric_moments, uses_ordinal=True, is_latent=True),
    "pairwise": Method(pairwise_moments),
    "em": Method(em_moments),
    "clr": Method(complete_moments, allows_nan=False, is_log_ratio=True),
    "truncated": Method(truncated_moments, is_latent=True),
}


def is_precomputed(covariance: Any) -> bool:
    """Tell whether X is to be read as a covariance matrix."""
    return isinstance(covariance, str) and covariance == "precomputed"


def allows_nan(covariance: Any) -> bool:
    """Tell whether rows may have gaps. A value that names no method allows none."""
    try:
        return find_method(covariance).allows_nan
    except ValueError:
        return False


def check_values(table: Table, allow_nan: bool) -> None:
    """Refuse infinity, and NaN unless it is allowed."""
    check_finite(table.values, "X", table.names, _NAN_REMEDY, allow_nan=allow_nan)


def find_method(covariance: Any) -> Method:
    """Return the method that a value of `covariance=` stands for."""
    if isinstance(covariance, str) and covariance in METHODS:
        return METHODS[covariance]
    if isinstance(covariance, Projected):
        inner = find_method(covariance.covariance)
        return inner._replace(compute=lambda *arguments: project(inner.compute(*arguments)))
    if isinstance(covariance, Rescaled):
        inner = find_method(covariance.covariance)
        return inner._replace(
            compute=lambda *arguments: covariance.apply(inner.compute(*arguments), *arguments),
            is_latent=False,
        )
    if isinstance(covariance, Unadjusted):
        return find_method(covariance.covariance)._replace(is_adjusted=False)
    # A function that wraps one of ours has its module and its name too.
    is_wrapper = hasattr(covariance, "__wrapped__")
    if getattr(covariance, "__module__", None) == "penprec.moments.functions" and not is_wrapper:
        return METHODS[covariance.__name__]
    if callable(covariance):
        return Method(partial(_call, covariance))
    if is_precomputed(covariance):
        raise ValueError(
            'This needs rows of data, which covariance="precomputed" does not have. Pass the '
            "data, and name a method or give a callable."
        )
    options = ", ".join(repr(name) for name in [*METHODS, "precomputed"])
    raise ValueError(f"covariance must be one of {options} or a callable, not {covariance!r}.")


def _takes_counts(method: Method) -> bool:
    """Tell whether the data are so skewed that a lone large value is no sign of a code."""
    return method.is_log_ratio or method.compute is truncated_moments


def with_covariates(X: Any, covariates: Any, covariance: Any) -> Any:
    """Return an estimator's input, with any covariates attached to its rows."""
    if covariates is None:
        return X
    if is_precomputed(covariance):
        raise ValueError('covariates need rows, which covariance="precomputed" does not have.')
    table = read_with_covariates(X, covariates)
    check_values(table, (method := find_method(covariance)).allows_nan)
    if not _takes_counts(method):
        check_missing_codes(table.values, table.names)
    return table


def read_table(X: Any, covariance: Any = "empirical") -> Table:
    """Validate data for a method. Read a table once, and `take` folds or resamples from it.

    Parameters
    ----------
    X : array-like of shape (n, p)
        An array, a list of rows, or a pandas or polars data frame.
    covariance : str or callable, default="empirical"
        The method, which decides whether values may be missing.

    Returns
    -------
    Table
    """
    method = find_method(covariance)
    table = Table.read(X)
    check_values(table, method.allows_nan)
    if table is not X and not _takes_counts(method):
        check_missing_codes(table.values, table.names)
    return table.with_ordinal_found() if method.uses_ordinal and table.ordinal is None else table


def estimate(
    table: Table,
    covariance: Any = "empirical",
    sample_weight: Any = None,
    assume_centered: bool = False,
) -> Moments:
    """Compute the moments of a table.

    Parameters
    ----------
    table : Table
        What `read_table` returned for this method, or rows taken from it.
    covariance : str or callable, default="empirical"
        The method. A callable gets the rows as a float64 array, and `sample_weight=` if there
        are weights. It returns a p × p matrix or a `Moments`.
    sample_weight : array-like of shape (n,), optional
        Whole numbers count copies of a row. Of other weights, only the ratios matter.
    assume_centered : bool, default=False
        Whether the mean is known to be zero. The methods on a latent scale have no use for it.

    Returns
    -------
    Moments
    """
    method = find_method(covariance)
    check_choice("assume_centered", assume_centered, (True, False))
    weights = check_sample_weight(sample_weight, len(table))
    if weights is not None and not weights.all():
        table = replace(table.take(weights > 0), is_part=table.is_part)
        weights = weights[weights > 0]
    if method.allows_nan and len(empty := np.flatnonzero(np.isnan(table.values).all(axis=0))):
        raise ValueError(
            f"X has only missing values in {describe_columns(empty, table.names)}. Drop such "
            "columns."
        )
    read = None if weights is None else Weights.read(weights, always_counts=not method.is_adjusted)
    table = as_log_ratios(table) if method.is_log_ratio else table
    if table.covariates is None:
        moments = method.compute(table, read, assume_centered)
    else:
        moments = residual_moments(method.compute, method.is_latent, table, read, assume_centered)
    if method.is_log_ratio:
        moments = replace(moments, method="clr")
    if method.is_adjusted and not assume_centered:
        return moments
    n_regressors = moments.n_regressors - (assume_centered and moments.margins is None)
    return replace(moments, is_adjusted=method.is_adjusted, n_regressors=n_regressors)


def read_moments(
    X: Any,
    covariance: Any,
    sample_weight: Any = None,
    n_samples: float | None = None,
    assume_centered: bool = False,
) -> Moments:
    """Read an estimator's input: rows of data or, if `covariance` says so, S itself."""
    if is_precomputed(covariance):
        check_choice("assume_centered", assume_centered, (True, False))
        if sample_weight is not None:
            raise ValueError('sample_weight needs data, but covariance is "precomputed".')
        moments = Moments.from_matrix(X, n_samples, "X", copy=True)
        return replace(moments, n_regressors=0) if assume_centered else moments
    table = read_table(X, covariance)
    if n_samples is not None:
        raise ValueError('n_samples goes with covariance="precomputed"; data have their own.')
    if len(table) == 1 and not assume_centered:
        raise ValueError("X has 1 sample, but a covariance needs at least 2 rows.")
    if len(table) > 2 and looks_like_covariance(table.values):
        warn(
            "X is square and symmetric, like a covariance matrix, but it is being read as "
            'one observation a row. If it is a covariance, use covariance="precomputed".'
        )
    return estimate(table, covariance, sample_weight, assume_centered)


def _call(
    function: Callable[..., Any], table: Table, weights: Weights | None, assume_centered: bool
) -> Moments:
    """Run a user's function on a copy of the rows, and add what its answer leaves out."""
    options = {} if weights is None else {"sample_weight": weights.values.copy()}
    answer = function(table.values.copy(), **options)
    moments = Moments.from_matrix(answer, what="The result of the covariance function")
    if moments.n_features != table.n_features:
        raise ValueError(
            f"The covariance function returned a matrix for {moments.n_features} variables, but "
            f"X has {table.n_features}. It gets a variable in each column: for numpy's, pass "
            "rowvar=False."
        )
    values = row_weights(table, weights)
    mean = values @ np.nan_to_num(table.values) / (values @ ~np.isnan(table.values))
    location = np.zeros(table.n_features) if assume_centered else mean
    return replace(
        moments,
        n_samples=moments.n_samples or paired_count(table.values, values),
        location=location if moments.location is None else moments.location,
        names=table.names,
        categories=table.categories,
        method="function",
        observations=moments.observations or Observations(table.values - location, weights),
    )
