"""Draw from the posterior of a precision matrix."""

import math
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from penprec._utils.parallel import one_blas_thread, parallel_map
from penprec._utils.progress import with_progress
from penprec._utils.validation import as_generator, check_choice, check_number, describe_columns
from penprec.bayes.chain import Chain, Spread, draw_positions, stretches
from penprec.bayes.model import Model
from penprec.bayes.posterior import Posterior
from penprec.bayes.propriety import judge
from penprec.bayes.target import make_target
from penprec.exceptions import warn
from penprec.kernels.gibbs.state import SPIKE_AND_SLAB
from penprec.moments import Moments
from penprec.penalties import DiagonalPenalty, Penalty

#: A draw costs O(p⁴), so that beyond this a run would take days.
MAX_VARIABLES = 1000
#: By default the stored draws take this much memory, unless fewer than so many would fit.
_STORED_BYTES, _FEWEST_STORED = 2**28, 200
#: Chains of at least this many draws are compared, and this is how far they may differ.
_FEWEST_COMPARED, _LARGEST_RHAT = 100, 1.2
#: The most by which two chains' inclusion probabilities may differ.
_LARGEST_DISAGREEMENT = 0.6


def sample_posterior(
    S: Any,
    prior: Penalty | str | None = "horseshoe",
    *,
    diagonal: DiagonalPenalty | Literal["auto"] | None = "auto",
    n_samples: float | None = None,
    hyperprior: bool | None = None,
    standardise: bool = True,
    assume_centered: bool = False,
    n_draws: int = 1000,
    n_warmup: int = 500,
    n_chains: int = 4,
    max_stored: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Posterior:
    """Sample the posterior of a Gaussian precision matrix, if it is proved to be proper.

    Parameters
    ----------
    S : array-like of shape (p, p), or Moments
        The covariance matrix, with divisor n. For data, pass ``penprec.moments.empirical(X)``.
    prior : {"horseshoe", "laplace", "spike_and_slab", "normal"}, Penalty or None
        The prior on each pair: a name, whose level of shrinkage is learnt from the data; a
        `Horseshoe`, `Laplace`, `SpikeAndSlab`, `Normal`, `L1` or `Ridge`; or None for a flat one.
    diagonal : DiagonalPenalty, "auto" or None, default="auto"
        The prior on each diagonal entry, or None for a flat one. "auto" is exponential with mean
        100, which makes the posterior proper also for n < p.
    n_samples : float, optional
        The number of observations. Required unless S is a `Moments`.
    hyperprior : bool, optional
        Whether the prior's `tau`, `scale` or `inclusion` is only the centre of a hyperprior. By
        default, it is if the prior is given by name.
    standardise : bool, default=True
        Whether the priors apply on the correlation scale or, if given by name, on that of the
        partial correlations. Results are in the units of S.
    assume_centered : bool, default=False
        Whether the mean is known. If not, it is integrated out, which costs a degree of freedom.
    n_draws, n_warmup : int, default=1000 and 500
        The sweeps of each chain that count, and those discarded before them.
    n_chains : int, default=4
        The number of chains.
    max_stored : int, optional
        The most draws to store for intervals and ArviZ, evenly spaced, over all chains. By
        default, those that fit in 256 MiB, and at least 200. Other summaries use every draw.
    random_state : int, Generator or RandomState, optional
        The source of randomness. Results do not depend on `n_jobs`.
    n_jobs : int, optional
        The number of threads. -1 uses every core.
    progress : bool, default=True
        Whether to show a progress bar on runs of over two seconds.

    Returns
    -------
    Posterior

    Raises
    ------
    ProprietyError
        Unless the posterior is proved to be proper. The message gives the cause and a remedy.

    Examples
    --------
    >>> posterior = sample_posterior([[1.0, 0.6], [0.6, 1.0]], n_samples=500, random_state=0)
    >>> lower, upper = posterior.credible_interval(0.95, "partial_correlation")
    >>> print(f"{lower[0, 1]:.1f} to {upper[0, 1]:.2f}")
    0.5 to 0.65
    """
    moments = Moments.from_matrix(S, n_samples)
    check_choice("progress", progress, (True, False))
    shape, thin = _storage(moments.n_features, n_draws, n_warmup, n_chains, max_stored)
    model = Model.read(moments, prior, diagonal, hyperprior, standardise, assume_centered)
    propriety = judge(model)
    propriety.require()
    target, stored = make_target(model), np.empty(shape)
    seeds = as_generator(random_state).integers(2**63, size=n_chains)
    with one_blas_thread():
        chains = [Chain(target, k, seeds[k], stored[k], thin) for k in range(n_chains)]
        plan = list(stretches(moments.n_features, n_warmup, n_draws))
        for stretch in with_progress(plan, "Sampling", progress):
            tasks = [(chain, *stretch) for chain in chains]
            list(parallel_map(Chain.advance, tasks, n_jobs, require="sharedmem"))
    has_slab = target.family == SPIKE_AND_SLAB
    return Posterior(
        propriety=propriety,
        prior=model.prior,
        diagonal=model.problem.diagonal,
        names=moments.names,
        n_samples=model.n_samples,
        n_draws=n_draws,
        thin=thin,
        levels=stored[..., -1] if model.hyperprior else None,
        has_mixed=_check_mixing(chains, moments),
        _scale=model.scale,
        _stored=stored[..., :-1],
        _precision=sum((chain.precision for chain in chains), Spread()),
        _partial_correlation=sum((chain.partial_correlation for chain in chains), Spread()),
        _slab=np.mean([each.state.local for each in chains], 0) / n_draws if has_slab else None,
    )


def _storage(
    p: int, n_draws: int, n_warmup: int, n_chains: int, max_stored: int | None
) -> tuple[tuple[int, int, int], int]:
    """Check the size of a run. Return the shape of its stored draws, and their spacing."""
    check_number("n_draws", n_draws, 1, integer=True)
    check_number("n_warmup", n_warmup, integer=True)
    check_number("n_chains", n_chains, 1, integer=True)
    if p > MAX_VARIABLES:
        raise ValueError(
            f"The sampler takes at most {MAX_VARIABLES:,} variables, as a draw costs O(p⁴), but "
            f"there are {p:,}. Choose fewer, or use a penalised estimate."
        )
    width = p * (p + 1) // 2 + 1
    if max_stored is None:
        max_stored = max(_STORED_BYTES // (8 * width), _FEWEST_STORED, n_chains)
    check_number("max_stored, which counts all chains,", max_stored, n_chains, integer=True)
    thin = math.ceil(n_draws / (max_stored // n_chains))
    return (n_chains, math.ceil(n_draws / thin), width), thin


def _check_mixing(chains: list[Chain], moments: Moments) -> bool:
    """Compare the chains by Gelman and Rubin's ratio, on every entry. ArviZ does the rest."""
    if len(chains) < 2 or (count := chains[0].precision.count) < _FEWEST_COMPARED:
        return False
    p, is_apart = moments.n_features, np.zeros(len(chains[0].precision.mean), bool)
    for name in "precision", "partial_correlation":
        spreads = [getattr(chain, name) for chain in chains]
        between = np.var([each.mean for each in spreads], axis=0, ddof=1)
        within = np.mean([each.variance for each in spreads], axis=0)
        is_apart |= within + between > _LARGEST_RHAT**2 * within
    if chains[0].target.family == SPIKE_AND_SLAB:
        chances = np.array([chain.state.local for chain in chains]) / count
        is_apart |= np.append(np.zeros(p), np.ptp(chances, axis=0)) > _LARGEST_DISAGREEMENT
    if len(apart := np.unique(draw_positions(p)[:, is_apart])):
        warn(
            f"The chains disagree about {describe_columns(apart, moments.names)}: R-hat is above "
            f"{_LARGEST_RHAT}, or they differ on an edge. Raise n_warmup and n_draws, widen a "
            "narrow spike, or drop nearly collinear variables.",
            ConvergenceWarning,
        )
    return not len(apart)
