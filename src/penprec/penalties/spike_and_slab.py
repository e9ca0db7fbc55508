"""The spike-and-slab lasso prior."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from penprec.penalties.priors import PriorPenalty
from penprec.penalties.tails import Tails
from penprec.typing import Floats


@dataclass(frozen=True)
class SpikeAndSlab(PriorPenalty):
    """−(1/n) log of a mixture of a narrow and a wide Laplace density, taken as 0 at 0.

    Its strength `alpha` is 1/spike.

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

    spike: float = 0.05
    slab: float = 1.0
    inclusion: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("spike")
        self._check("slab", low=self.spike, closed="[)")
        self._check("inclusion", high=1.0)

    @property
    def alpha(self) -> float:
        """The strength, 1/spike."""
        return 1 / self.spike

    def with_alpha(self, alpha: float) -> Self:
        """Return the same penalty with spike = 1/alpha, and the same ratio of slab to spike."""
        spike = self._scale_for(alpha)
        return replace(self, spike=spike, slab=spike * (self.slab / self.spike))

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
        return x / self.slab + np.log1p(
            lost / (from_slab + from_spike * np.exp(-self._rate_gap * x))
        )

    def log_density(self, x: Floats) -> Floats:
        """Return the log of the mixture's density at x."""
        peak = ((1 - self.inclusion) / self.spike + self.inclusion / self.slab) / 2
        return math.log(peak) - self._rise(np.abs(x))

    def prior_slope(self, x: Floats) -> Floats:
        """Return the slope of −`log_density` at each x ≥ 0."""
        return 1 / self.slab + self._rate_gap * expit(self._spike_log_odds - self._rate_gap * x)

    def value(self, x: Floats) -> Floats:
        return self._per_entry * self._rise(x)

    @property
    def tails(self) -> Tails:
        return Tails(log_rate=math.inf, linear_rate=self._per_entry / self.slab)

    @property
    def is_linear(self) -> bool:
        return self.spike == self.slab
