"""Priors, which are penalties too, and the one conversion between the two."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from penprec._utils.validation import check_number
from penprec.penalties.base import DiagonalPenalty, Formula, Penalty, parameter
from penprec.penalties.tails import Tails
from penprec.typing import Floats, Names


def per_entry(n_samples: float, *, diagonal: bool) -> float:
    """Return the factor from a prior's −log density to the penalty on one entry."""
    # The objective is 2/n times the log posterior, and it counts each pair twice.
    return (2 if diagonal else 1) / n_samples


@dataclass(frozen=True)
class Prior(Formula):
    """A penalty whose optimum is the posterior mode under a prior on each entry.

    Parameters
    ----------
    n_samples : float, optional
        The sample size that the prior is weighed against. By default, that of the data fitted.
    """

    n_samples: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_samples is not None:
            self._check("n_samples")

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """Return the log of the prior's density at x, normalised if it can be."""

    @abstractmethod
    def prior_slope(self, x: Floats) -> Floats:
        """Return the slope of −`log_density` at each x ≥ 0."""

    def derivative(self, x: Floats) -> Floats:
        return self._per_entry * self.prior_slope(x)

    @property
    def _per_entry(self) -> float:
        """The factor from −log density to the penalty on one entry."""
        if self.n_samples is None:
            raise ValueError(
                f"{type(self).__name__} is a prior, so its strength depends on the sample size, "
                "which is unknown here. Pass n_samples."
            )
        return per_entry(self.n_samples, diagonal=isinstance(self, DiagonalPenalty))

    def exact(self) -> Self:
        """Return the prior whose penalty, once bound to any data, is that of `log_density`."""
        return replace(self, n_samples=None)

    def _with_sample_size(self, n_samples: float | None) -> Self:
        bound = self if self.n_samples is not None else replace(self, n_samples=n_samples)
        bound._per_entry  # noqa: B018 (fail before any work is done)
        return bound


@dataclass(frozen=True)
class PriorPenalty(Prior, Penalty):
    """A prior on each off-diagonal entry, whose strength `alpha` is the inverse of a scale."""

    #: The name of that scale.
    _SCALE: ClassVar[str] = "scale"

    @property
    def alpha(self) -> float:
        """The strength: the inverse of `scale`, `tau` or `spike`."""
        return 1 / getattr(self, self._SCALE)

    def with_alpha(self, alpha: float) -> Self:
        """Return the same penalty with that scale at 1/alpha."""
        check_number(f"{type(self).__name__}'s alpha, an inverse scale,", alpha, closed="()")
        return replace(self, **self._rescaled(1 / float(alpha)))

    def bind(self, n_features: int, n_samples: float | None, names: Names) -> Self:
        """Return the penalty for one data set, with its sample size and aligned weights."""
        return Penalty.bind(self._with_sample_size(n_samples), n_features, n_samples, names)

    def _rescaled(self, scale: float) -> dict[str, Any]:
        return {self._SCALE: scale}


@dataclass(frozen=True)
class DiagonalPrior(Prior, DiagonalPenalty):
    """A prior on each diagonal entry."""

    def bind(self, n_features: int, n_samples: float | None, names: Names) -> Self:
        """Return the penalty for one data set, with its sample size and aligned vectors."""
        return DiagonalPenalty.bind(self._with_sample_size(n_samples), n_features, n_samples, names)


@dataclass(frozen=True)
class Laplace(PriorPenalty):
    """The prior of the Bayesian graphical lasso. As a penalty it is ``L1(1 / (n * scale))``.

    Parameters
    ----------
    scale : float, default=0.2
        The mean of |θ_ij|. Smaller is sparser.
    n_samples : float, optional
        The sample size n. By default, that of the data fitted.
    weights, positive, negative
        See `Penalty`.
    """

    scale: float = parameter(0.2)

    def log_density(self, x: Floats) -> Floats:
        """Return the log of the Laplace density at x."""
        return -np.abs(x) / self.scale - math.log(2 * self.scale)

    def prior_slope(self, x: Floats) -> Floats:
        return np.full(np.shape(x), 1 / self.scale)

    def value(self, x: Floats) -> Floats:
        return self._per_entry / self.scale * x

    @property
    def tails(self) -> Tails:
        return Tails(log_rate=math.inf, linear_rate=self._per_entry / self.scale)

    @property
    def is_linear(self) -> bool:
        return True


@dataclass(frozen=True)
class Normal(PriorPenalty):
    """A centred normal prior. As a penalty it is ``Ridge(1 / (n * scale**2))``.

    Parameters
    ----------
    scale : float, default=0.2
        The standard deviation.
    n_samples : float, optional
        The sample size n. By default, that of the data fitted.
    weights, positive, negative
        See `Penalty`.
    """

    scale: float = parameter(0.2)

    def log_density(self, x: Floats) -> Floats:
        """Return the log of the normal density at x."""
        return -((x / self.scale) ** 2) / 2 - math.log(self.scale * math.sqrt(2 * math.pi))

    def prior_slope(self, x: Floats) -> Floats:
        return x / self.scale**2

    def value(self, x: Floats) -> Floats:
        return self._per_entry * (x / self.scale) ** 2 / 2

    @property
    def tails(self) -> Tails:
        return Tails(log_rate=math.inf, linear_rate=math.inf)

    @property
    def quadratic(self) -> float:
        return self._per_entry / self.scale**2


@dataclass(frozen=True)
class SpikeAndSlab(PriorPenalty):
    """−(1/n) log of a mixture of a narrow and a wide Laplace density, taken as 0 at 0.

    Its strength `alpha` is 1/spike, and `with_alpha` keeps the ratio of slab to spike.

    Parameters
    ----------
    spike : float, default=0.05
        The scale of the narrow density. Smaller is sparser.
    slab : float, default=1.0
        The scale of the wide density, at least `spike`.
    inclusion : float, default=0.5
        The prior probability of the slab, strictly between 0 and 1.
    n_samples : float, optional
        The sample size n. By default, that of the data fitted.
    weights, positive, negative
        See `Penalty`.
    """

    spike: float = parameter(0.05)
    slab: float = 1.0
    inclusion: float = parameter(0.5, high=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("slab", low=self.spike, closed="[)")

    _SCALE = "spike"

    def _rescaled(self, scale: float) -> dict[str, Any]:
        return {"spike": scale, "slab": scale * (self.slab / self.spike)}

    @property
    def _spike_log_odds(self) -> float:
        """The log odds that an entry of 0 came from the spike."""
        return math.log(self.slab / self.spike) - logit(self.inclusion)

    @property
    def _rate_gap(self) -> float:
        return 1 / self.spike - 1 / self.slab

    def _rise(self, x: Floats) -> Floats:
        """Return log density(0) − log density(x), accurately however small it is."""
        from_spike, from_slab = expit(self._spike_log_odds), expit(-self._spike_log_odds)
        lost = -from_spike * np.expm1(-self._rate_gap * x)
        left = from_slab + from_spike * np.exp(-self._rate_gap * x)
        return x / self.slab + np.log1p(lost / left)

    def log_density(self, x: Floats) -> Floats:
        """Return the log of the mixture's density at x."""
        peak = ((1 - self.inclusion) / self.spike + self.inclusion / self.slab) / 2
        return math.log(peak) - self._rise(np.abs(x))

    def prior_slope(self, x: Floats) -> Floats:
        return 1 / self.slab + self._rate_gap * expit(self._spike_log_odds - self._rate_gap * x)

    def value(self, x: Floats) -> Floats:
        return self._per_entry * self._rise(x)

    @property
    def tails(self) -> Tails:
        return Tails(log_rate=math.inf, linear_rate=self._per_entry / self.slab)

    @property
    def is_linear(self) -> bool:
        return self.spike == self.slab
