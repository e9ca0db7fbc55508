"""The horseshoe prior."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import exp1

from penprec.penalties.base import parameter
from penprec.penalties.priors import PriorPenalty
from penprec.penalties.tails import Tails
from penprec.typing import Floats

#: From this z on, so many terms of the continued fraction reach double precision.
_LARGE_Z, _TERMS = 40.0, 8
#: A difference of two energies cancels below this relative step, where the midpoint rule is
#: accurate.
_TINY_STEP = 2e-5


@dataclass(frozen=True)
class Horseshoe(PriorPenalty):
    """The graphical horseshoe: −(1/n) log of the horseshoe density at x + shift·τ.

    Its strength `alpha` is 1/τ.

    Parameters
    ----------
    tau : float, default=0.2
        The global scale τ. Smaller is sparser.
    shift : float, default=0.1
        Keeps the penalty away from the density's pole at 0, in units of τ. With a shift of 0 no
        posterior mode exists, and a fit needs ``existence="local"``.
    n_samples : float, optional
        The sample size n. By default, that of the data fitted.
    weights, positive, negative
        See `Penalty`.
    """

    tau: float = parameter(0.2)
    shift: float = parameter(0.1, closed="[)")

    _SCALE = "tau"

    def exact(self) -> Self:
        """Return the prior without the shift, which only the search for a mode needs."""
        return replace(super().exact(), shift=0.0)

    def log_density(self, x: Floats) -> Floats:
        """Return the log of the horseshoe density at x, without the shift."""
        return -_energy(x / self.tau) - math.log(self.tau * math.sqrt(2 * math.pi**3))

    def prior_slope(self, x: Floats) -> Floats:
        return _slope(x / self.tau) / self.tau

    def value(self, x: Floats) -> Floats:
        if self.shift == 0:
            return -self._per_entry * self.log_density(x)
        step = x / self.tau
        tiny = step < _TINY_STEP * self.shift
        rise = np.where(
            tiny,
            step * _slope(self.shift + step * tiny / 2) if np.any(step * tiny) else 0.0,
            _energy(self.shift + step) - _energy(self.shift),
        )
        return self._per_entry * rise

    def derivative(self, x: Floats) -> Floats:
        return self._per_entry * self.prior_slope(x + self.shift * self.tau)

    @property
    def tails(self) -> Tails:
        shifted = self.shift > 0
        return Tails(
            log_rate=2 * self._per_entry, pole=not shifted, finite=shifted, bounded_below=shifted
        )


def _excess(z: Floats | float) -> Floats:
    """Return 1/(e^z·E₁(z)) − z, which rises from 0 to 1, without overflow or cancellation."""
    z = np.asarray(z)
    small = np.minimum(z, _LARGE_Z)
    excess = np.asarray(np.exp(-small) / exp1(small) - small)
    is_large = z > _LARGE_Z
    if is_large.any():
        large = z[is_large]
        fraction = np.zeros_like(large)
        for k in range(_TERMS, 0, -1):
            fraction = k * k / (large + (2 * k + 1) - fraction)
        excess[is_large] = 1 - fraction
    return excess


def _energy(u: Floats | float) -> Floats:
    """Return −log(e^z·E₁(z)) at z = u²/2: −log density at τ = 1, up to a constant."""
    z = u * u / 2
    with np.errstate(divide="ignore"):
        return np.log(z + _excess(z))


def _slope(u: Floats) -> Floats:
    """Return the derivative of `_energy`."""
    excess = _excess(u * u / 2)
    return np.divide(2 * excess, u, out=np.full(excess.shape, math.inf), where=excess != 0)
