"""Data and priors, checked and bound to each other."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from penprec import penalties
from penprec._utils.validation import check_choice
from penprec.core import Problem
from penprec.core.problem import NO_PENALTY
from penprec.inference.nodewise import Nodewise
from penprec.moments import Moments
from penprec.penalties.priors import Prior, per_entry
from penprec.typing import Floats

#: The spike's scale is this share of a partial correlation's standard error, 1/√n. A narrower
#: one tells edges from zeros no better, and the chains then cross between the two more slowly. The
#: hyperpriors of the Laplace and normal scales reach down to the same size, so noise shrinks to 0.
SPIKE_SHARE = 0.3
NAMED_PRIORS: dict[str, Callable[[float], penalties.Penalty]] = {
    "horseshoe": lambda n: penalties.Horseshoe(1.0),
    "laplace": lambda n: penalties.Laplace(SPIKE_SHARE / n**0.5),
    "normal": lambda n: penalties.Normal(SPIKE_SHARE / n**0.5),
    "spike_and_slab": lambda n: penalties.SpikeAndSlab(min(SPIKE_SHARE / n**0.5, 0.1), 0.5, 0.5),
}
#: Added to the correlations' diagonal, so that duplicate columns get a residual variance.
_RIDGE = 1e-3
#: The rate of the default exponential prior on the diagonal. Its mean of 100 suits all but nearly
#: collinear columns, on the correlation scale.
_AUTO_RATE = 0.01


def auto_diagonal(moments: Moments) -> penalties.GammaDiagonal:
    """Return a weak prior that, with a proper one on the pairs, suits every semidefinite S."""
    return penalties.GammaDiagonal(1.0, _AUTO_RATE, n_samples=moments.sizes.range.mean)


class Model(NamedTuple):
    """The posterior det(Θ)^(dof/2) · exp(−(n/2)(tr(SΘ) + Pen(Θ))), with Pen bound to n.

    The `problem` is that of the posterior mode, for the variables divided by `scale`.
    """

    problem: Problem
    n_samples: float
    dof: float
    hyperprior: bool
    scale: Floats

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
        scale: Floats = np.ones(moments.n_features)
        if standardise:
            scale = moments.scale * (
                _residual_deviations(moments, n_samples) if isinstance(prior, str) else 1.0
            )
        problem = Problem.bind(moments, prior := _exact(_named(prior, n_samples)), _exact(diagonal))
        if problem.auto_diagonal:
            problem = problem._replace(diagonal=auto_diagonal(moments), auto_diagonal=False)
        if hyperprior and not isinstance(
            prior,
            penalties.Laplace | penalties.Normal | penalties.Horseshoe | penalties.SpikeAndSlab,
        ):
            raise ValueError(
                f"hyperprior=True needs Laplace, Normal, Horseshoe or SpikeAndSlab, not {prior!r}."
            )
        moments = moments.divided(scale) if standardise else moments
        return cls(problem._replace(moments=moments), n_samples, dof, hyperprior, scale)

    @property
    def prior(self) -> penalties.Penalty | None:
        """The prior on each pair, or None if it is flat."""
        return None if self.problem.penalty is NO_PENALTY else self.problem.penalty

    def in_log_density(self, amount: Any, *, diagonal: bool) -> Any:
        """Convert a penalty on one entry, or its slope or rate, to that of −log prior."""
        return amount / per_entry(self.n_samples, diagonal=diagonal)


def _residual_deviations(moments: Moments, n_samples: float) -> Floats:
    """Estimate each standardised variable's deviation given the others.

    On that scale Θ has a diagonal near 1 and holds the partial correlations, however strong.
    """
    correlation = moments.standardised().matrix
    np.fill_diagonal(correlation, 1 + max(_RIDGE, 100 * moments.rounding))
    return Nodewise.of(Moments(correlation, None, n_samples)).columns.diagonal() ** -0.5


def _named(prior: Any, n_samples: float) -> Any:
    if isinstance(prior, str):
        check_choice("prior, if it is a name,", prior, NAMED_PRIORS)
        return NAMED_PRIORS[prior](n_samples)
    if isinstance(prior, penalties.AdaptiveL1):
        raise ValueError(
            "AdaptiveL1 takes its weights from the data, so it is not a prior. Use Laplace, with "
            "weights= if you have some from elsewhere."
        )
    if not isinstance(prior, penalties.Penalty | None):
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
    if moments.method not in ("empirical", "precomputed", "function"):
        raise ValueError(
            "Rank, polychoric, pairwise and EM estimates vary more than a Gaussian sample's "
            "covariance, so their posterior would be too narrow. Use the empirical covariance, or "
            "the bootstrap."
        )
    if moments.n_samples is None:
        raise ValueError("A posterior depends on the number of observations. Pass n_samples.")
    n_samples = moments.sizes.range.mean
    dof = n_samples - (0 if assume_centered else moments.n_regressors)
    if dof <= 0:
        raise ValueError(
            f"An unknown mean uses up 1 sample, and there are only {n_samples:g}. If the "
            "mean is 0, pass assume_centered=True."
        )
    return n_samples, dof
