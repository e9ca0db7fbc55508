"""What makes a penalty of a prior density."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

from penprec.penalties.base import DiagonalPenalty, Penalty, _Parameters
from penprec.typing import Floats, Names
from penprec.validation import check_number


@dataclass(frozen=True)
class Prior(_Parameters):
    """A penalty whose optimum is the posterior mode under a prior on each entry.

    Parameters
    ----------
    n_samples : float, optional
        The sample size that the prior is weighed against. By default, that of the data fitted.
    """

    n_samples: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.n_samples is not None:
            self._check("n_samples")

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """Return the log of the prior's normalised density at x."""

    @abstractmethod
    def prior_slope(self, x: Floats) -> Floats:
        """Return the slope of −`log_density` at each x ≥ 0."""

    @property
    def _per_entry(self) -> float:
        """The factor from −log density to the penalty on one entry."""
        if self.n_samples is None:
            raise ValueError(
                f"{type(self).__name__} is a prior, so its strength depends on the sample size, "
                "which is unknown here. Pass n_samples."
            )
        # The objective is 2/n times the log posterior, and it counts each pair twice.
        return (2 if isinstance(self, DiagonalPenalty) else 1) / self.n_samples

    def _with_sample_size(self, n_samples: float | None) -> Self:
        bound = self if self.n_samples is not None else replace(self, n_samples=n_samples)
        bound._per_entry  # noqa: B018 (fail before any work is done)
        return bound


@dataclass(frozen=True)
class PriorPenalty(Prior, Penalty):
    """A prior on each off-diagonal entry, whose strength `alpha` is the inverse of a scale."""

    def __post_init__(self) -> None:
        Prior.__post_init__(self)
        Penalty.__post_init__(self)

    def bind(self, n_features: int, n_samples: float | None, names: Names) -> Self:
        """Return the penalty for one data set, with its sample size and aligned weights."""
        return Penalty.bind(self._with_sample_size(n_samples), n_features, n_samples, names)

    def _scale_for(self, alpha: float) -> float:
        check_number(f"{type(self).__name__}'s alpha, an inverse scale,", alpha, closed="()")
        return 1 / float(alpha)
