"""Data and priors, checked and bound to each other."""

from typing import Any, NamedTuple, Self

from penprec.existence import bind_penalties
from penprec.moments import Moments
from penprec.penalties import AdaptiveL1, GammaDiagonal, Horseshoe, Laplace, Normal, SpikeAndSlab
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.penalties.priors import Prior, per_entry
from penprec.validation import check_choice

NAMED_PRIORS = {
    "horseshoe": Horseshoe(1.0),
    "laplace": Laplace(1.0),
    "normal": Normal(1.0),
    "spike_and_slab": SpikeAndSlab(0.02, 1.0, 0.5),
}


def auto_diagonal(moments: Moments) -> GammaDiagonal:
    """Return a weak prior that, with a proper one on the pairs, suits every semidefinite S."""
    return GammaDiagonal(1.0, 0.01, n_samples=moments.n_samples)


class Model(NamedTuple):
    """The posterior det(Θ)^(dof/2) · exp(−(n/2)(tr(SΘ) + Pen(Θ))), with Pen bound to n."""

    moments: Moments
    prior: Penalty | None
    diagonal: DiagonalPenalty | None
    n_samples: float
    dof: float
    hyperprior: bool

    @classmethod
    def read(
        cls,
        moments: Moments,
        prior: Any,
        diagonal: Any,
        hyperprior: bool | None,
        standardise: bool,
        assume_centered: bool,
    ) -> Self:
        """Check a user's arguments."""
        check_choice("hyperprior", hyperprior, (None, True, False))
        check_choice("standardise", standardise, (True, False))
        n_samples, dof = _sample_size(moments, assume_centered)
        hyperprior = isinstance(prior, str) if hyperprior is None else bool(hyperprior)
        prior, diagonal = bind_penalties(
            moments, _exact(_named(prior)), _exact(diagonal), "precision"
        )
        if isinstance(diagonal, str):
            diagonal = auto_diagonal(moments)
        if hyperprior and not isinstance(prior, Laplace | Normal | Horseshoe | SpikeAndSlab):
            raise ValueError(
                f"hyperprior=True needs Laplace, Normal, Horseshoe or SpikeAndSlab, not {prior!r}."
            )
        moments = moments.standardised() if standardise else moments
        return cls(moments, prior, diagonal, n_samples, dof, hyperprior)

    def in_log_density(self, amount: Any, *, diagonal: bool) -> Any:
        """Convert a penalty on one entry, or its slope or rate, to that of −log prior."""
        return amount / per_entry(self.n_samples, diagonal=diagonal)


def _named(prior: Any) -> Any:
    if isinstance(prior, str):
        check_choice("prior, if it is a name,", prior, NAMED_PRIORS)
        return NAMED_PRIORS[prior]
    if isinstance(prior, AdaptiveL1):
        raise ValueError(
            "AdaptiveL1 takes its weights from the data, so it is not a prior. Use Laplace, with "
            "weights= if you have some from elsewhere."
        )
    if not isinstance(prior, Penalty | None):
        raise TypeError(
            f'prior must be a name such as "horseshoe", a prior on the pairs such as Laplace(0.2), '
            f"or None for a flat one, not {prior!r}. A prior on the diagonal goes in diagonal=."
        )
    return prior


def _exact(prior: Any) -> Any:
    return prior.exact() if isinstance(prior, Prior) else prior


def _sample_size(moments: Moments, assume_centered: bool) -> tuple[float, float]:
    """Return n and the degrees of freedom: integrating out a flat mean costs one."""
    check_choice("assume_centered", assume_centered, (True, False))
    if moments.margins is not None:
        raise ValueError(
            "Rank and polychoric correlations vary more than a Gaussian sample's covariance, so "
            "their posterior would be too narrow. Use the empirical covariance, or the bootstrap."
        )
    if moments.n_samples is None:
        raise ValueError("A posterior depends on the number of observations. Pass n_samples.")
    n_samples = float(moments.n_samples)
    if n_samples <= 1 and not assume_centered:
        raise ValueError(
            f"An unknown mean uses up 1 sample, and there are only {n_samples:g}. If the rows are "
            "weighted, the weights must be counts. If the mean is 0, pass assume_centered=True."
        )
    return n_samples, n_samples - (not assume_centered)
