"""What a fitted estimator keeps of its data, and whether standard errors can be had from that."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from penprec.existence.geometry import geometry_of
from penprec.moments import Moments
from penprec.moments.methods import METHODS, find_method, is_precomputed
from penprec.typing import Floats
from penprec.validation import describe_columns

_RESAMPLE = "Use penprec.inference.bootstrap, or refit"
_PLAIN_FIT = f'{_RESAMPLE} on complete rows with covariance="empirical".'
#: A long table with more values than this is not kept whole.
MOST_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Weighted(Moments):
    """Moments that remember the positive weights of their rows."""

    weights: Floats | None = field(default=None, repr=False)


def are_counts(weights: Any) -> bool:
    """Tell whether weights are whole numbers, up to rounding."""
    weights = np.asarray(weights, dtype=float)
    return bool(np.allclose(weights, np.rint(weights), rtol=1e-9, atol=0))


def mark_weights(moments: Moments, sample_weight: Any) -> Moments:
    """Let moments remember the weights that they were computed with."""
    if sample_weight is None:
        return moments
    weights = np.asarray(sample_weight, dtype=float)
    known = {each.name: getattr(moments, each.name) for each in fields(Moments)}
    return Weighted(**known, weights=weights[weights > 0])


class Rows(NamedTuple):
    """Rows of the moments' factor, and how many observations each stands for, if not 1."""

    factor: Floats
    counts: Floats | None

    def thinned(self) -> Self:
        """Return a random part: half of `MOST_VALUES`, or as many rows as there are columns."""
        n, p = self.factor.shape
        count = max(MOST_VALUES // (2 * p), p)
        kept = np.sort(np.random.default_rng(0).choice(n, count, replace=False))
        return type(self)(self.factor[kept], None if self.counts is None else self.counts[kept])

    def standardised(self, scale: Floats, n_samples: float) -> tuple[Floats, Floats]:
        """Return the rows on the correlation scale, and their counts."""
        counts = np.ones(len(self.factor)) if self.counts is None else self.counts
        return self.factor / scale * np.sqrt(n_samples / counts)[:, None], counts


@dataclass(frozen=True, eq=False)
class Source:
    """A sample covariance with any rows behind it, or the `fault` that stops it from being one."""

    moments: Moments | None = None
    rows: Rows | None = None
    fault: str | None = None
    n_means: int = 1
    is_precomputed: bool = False

    @classmethod
    def of(cls, moments: Moments, covariance: Any, assume_centered: bool) -> Self:
        if fault := _find_fault(moments, covariance):
            return cls(fault=fault)
        given, factor, rows = moments.given, moments.factor, None
        if factor is not None:
            rows = Rows(factor, getattr(moments, "weights", None))
            is_long = factor.size > MOST_VALUES and len(factor) > factor.shape[1]
            # Once the fit has formed the matrix, the rows are needed only for fourth moments.
            if is_long and "matrix" in vars(moments):
                given, factor, rows = moments.matrix, None, rows.thinned()
        kept = Moments(given, factor, moments.n_samples, None, moments.names, moments.rounding)
        return cls(kept, rows, None, int(not assume_centered), is_precomputed(covariance))

    def require(self) -> Moments:
        """Return the moments, or say why standard errors cannot be had from them."""
        if self.moments is None:
            raise ValueError(f"De-biased standard errors do not hold for this fit: {self.fault}")
        moments = replace(self.moments)  # A copy, so that the estimator caches nothing more.
        if self.is_precomputed and not geometry_of(moments).semidefinite:
            raise ValueError(
                "The precomputed matrix has a negative eigenvalue, so it is not the sample "
                f"covariance of complete rows, which the standard errors assume. {_PLAIN_FIT}"
            )
        if not moments.all_vary:
            constant = describe_columns(np.flatnonzero(moments.variances == 0), moments.names)
            raise ValueError(
                f"There is no variance in {constant}, so the true precision is infinite there "
                "and has no standard error. Drop such columns and refit."
            )
        return moments


def _find_fault(moments: Moments, covariance: Any) -> str | None:
    if is_precomputed(covariance):
        return _precomputed_fault(moments)
    if covariance is not None and find_method(covariance) is not METHODS["empirical"]:
        used = repr(covariance) if isinstance(covariance, str) else "given by a function"
        return (
            f"they assume the sample covariance of complete rows, but the covariance was {used}, "
            f"which varies differently from sample to sample. {_PLAIN_FIT}"
        )
    if isinstance(moments, Weighted) and not are_counts(moments.weights):
        return (
            "sample_weight is not all whole numbers, so its sum is no count of observations. "
            "Refit with frequency weights, or with none."
        )
    return None


def _precomputed_fault(moments: Moments) -> str | None:
    if moments.n_samples is None:
        return "the sample size is unknown. Refit with fit(S, n_samples=n)."
    is_bare_matrix = moments.factor is None and moments.location is None
    is_plain_rows = moments.factor is not None and len(moments.factor) == moments.n_samples
    if moments.margins is None and (is_bare_matrix or is_plain_rows):
        return None
    return (
        "the precomputed moments come from ranks, ordinal items, weights or rows with gaps, but "
        f"the sample covariance of complete rows is assumed. {_PLAIN_FIT}"
    )
