"""Wang's block Gibbs sampler in plain numpy, and penprec's, on the same models.

Both return the draws of a few hundred evenly spaced entries, with the diagonal first.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from penprec.bayes import sample_posterior

RATE, SPIKE, SLAB = 0.01, 0.02, 1.0


def watched(draws):
    rows, columns = np.tril_indices(draws.shape[-1], -1)
    first = np.flatnonzero(rows == columns + 1)
    others = np.flatnonzero(rows > columns + 1)[::25]
    pairs = np.r_[first, others]
    return np.hstack([np.einsum("dii->di", draws), draws[:, rows[pairs], columns[pairs]]])


def prepare(S, n, prior, warmup, draws, **_):
    size = {"n_warmup": warmup, "n_draws": draws, "n_chains": 1, "progress": False}
    return lambda: watched(
        sample_posterior(S, prior, n_samples=n, random_state=0, **size).draws()[0]
    )


def laplace(entries, rng):
    """Wang (2012), with an exponential hyperprior on the rate."""
    while True:
        rate = rng.gamma(1 + len(entries)) / (1 + np.abs(entries).sum())
        yield rng.wald(rate / np.abs(entries), rate**2)


def horseshoe(entries, rng):
    """Li, Craig and Bhadra (2019)."""
    local, overall, count = np.ones(len(entries)), 1.0, len(entries)
    while True:
        latent = rng.exponential(size=count) / (1 + local)
        local = rng.exponential(size=count) / (latent + overall * entries**2 / 2)
        rate = rng.exponential() / (1 + overall) + local @ entries**2 / 2
        overall = rng.gamma((count + 1) / 2) / rate
        yield local * overall


def spike_and_slab(entries, rng):
    """Wang (2015), with Laplace components and a uniform hyperprior on the inclusion."""
    inclusion = 0.5
    while True:
        odds = inclusion / (1 - inclusion) * SPIKE / SLAB
        chance = expit(np.log(odds) + (1 / SPIKE - 1 / SLAB) * np.abs(entries))
        is_slab = rng.random(len(entries)) < chance
        inclusion = rng.beta(1 + is_slab.sum(), 1 + (~is_slab).sum())
        rate = np.where(is_slab, 1 / SLAB, 1 / SPIKE)
        yield rng.wald(rate / np.abs(entries), rate**2)


def sweep(theta, sigma, scatter, dof, tightness, rng):
    for j in range(len(theta)):
        rest = np.delete(np.arange(len(theta)), j)
        block, column = np.ix_(rest, rest), sigma[rest, j]
        inverse = sigma[block] - np.outer(column, column / sigma[j, j])
        rate = scatter[j, j] + 2 * RATE
        root = np.linalg.cholesky(rate * inverse + np.diag(tightness[rest, j]))
        white = solve_triangular(root, -scatter[rest, j], lower=True, check_finite=False)
        white += rng.standard_normal(len(rest))
        beta = solve_triangular(root.T, white, check_finite=False)
        gamma, solved = rng.gamma(dof / 2 + 1, 2 / rate), inverse @ beta
        theta[rest, j] = theta[j, rest] = beta
        theta[j, j] = gamma + beta @ solved
        sigma[block] = inverse + np.outer(solved, solved / gamma)
        sigma[rest, j] = sigma[j, rest] = -solved / gamma
        sigma[j, j] = 1 / gamma


def prepare_numpy(S, n, prior, warmup, draws, **_):
    scales = {each.__name__: each for each in (laplace, horseshoe, spike_and_slab)}[prior]

    def call():
        rng, pairs = np.random.default_rng(0), np.tril_indices(len(S), -1)
        sigma = S + 0.25 * np.eye(len(S))
        theta, tightness, kept = np.linalg.inv(sigma), np.zeros_like(S), []
        entries = theta[pairs]  # Updated in place, for the generator to read.
        updates = scales(entries, rng)
        for _ in range(warmup + draws):
            tightness[pairs] = tightness[pairs[::-1]] = next(updates)
            sweep(theta, sigma, n * S, n - 1, tightness, rng)
            entries[:] = theta[pairs]
            kept.append(theta.copy())
        return watched(np.array(kept[warmup:]))

    return call
