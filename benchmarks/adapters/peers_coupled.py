"""The peers' joint and latent solvers, each stopped by the residual that penprec reports.

It is checked after every tenth of the iterations so far. The limit is twice penprec's, which
makes up for those checks and for the overshoot.
"""

import contextlib
import io

import numpy as np
from gglasso.solver import admm_solver, single_admm_solver
from gglasso.solver.ggl_helper import prox_p, prox_rank_norm

LIMIT, MANY = 2e-4, 100_000


class Stop:
    def __init__(self, residual):
        self.residual, self.count, self.due = residual, 0, 10

    def __call__(self, *iterate):
        self.count += 1
        if self.count < self.due:
            return False
        self.due = 1.1 * self.count
        return self.residual(*iterate) <= LIMIT


def joint_residual(S, alpha, gamma, kind):
    def residual(theta, _=None):
        moved = theta + np.linalg.inv(theta) - S
        moved = (moved + moved.swapaxes(1, 2)) / 2
        return np.abs(prox_p(moved, max(alpha, 1e-300), gamma, kind) - theta).max()

    return residual


def run_admm(module, solve, residual):
    """Keep gglasso's own residuals, by which it tunes its step, but replace their limits."""
    own, stop = module.ADMM_stopping_criterion, Stop(residual)

    def criterion(*state):
        limit = np.inf if stop(state[2], state[3]) else -1.0
        return (*own(*state)[:2], limit, limit)

    module.ADMM_stopping_criterion = criterion
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return solve()[0]
    finally:
        module.ADMM_stopping_criterion = own


def gglasso_joint(S, alpha, gamma, coupling, **_):
    if coupling == "smooth":
        raise NotImplementedError("gglasso does not fuse the diagonal")
    kind, start = {"group": "GGL", "chain": "FGL"}[coupling], np.zeros_like(S) + np.eye(S.shape[1])

    def solve():
        return admm_solver.ADMM_MGL(S, max(alpha, 1e-300), gamma, kind, start, max_iter=MANY)

    return lambda: run_admm(admm_solver, solve, joint_residual(S, alpha, gamma, kind))["Theta"]


def nilearn_joint(S, alpha, gamma, coupling, **_):
    from nilearn.connectome.group_sparse_cov import _group_sparse_covariance

    if alpha or coupling != "group":
        raise NotImplementedError("nilearn has only the group penalty")
    stacked, K, residual = np.asfortranarray(S.T), len(S), joint_residual(S, 0, gamma, "GGL")

    def probe(*state):
        return bool(residual(np.ascontiguousarray(state[6].T)) <= LIMIT) or None

    options = {"max_iter": MANY, "tol": None, "probe_function": probe}
    return lambda: _group_sparse_covariance(stacked, np.ones(K) / K, gamma / K, **options).T


def regain_joint(S, alpha, gamma, coupling, **_):
    from regain.covariance.time_graphical_lasso_ import time_graphical_lasso

    if coupling != "smooth":
        raise NotImplementedError("regain always penalises and fuses the diagonal")
    # It cannot be stopped from outside, so it has its default tolerance.
    return lambda: time_graphical_lasso(S, alpha, beta=gamma, psi="l1", max_iter=MANY)[0]


def gglasso_latent(S, alpha, beta, **_):
    def residual(A, L):
        U = np.linalg.inv(A - L) - S
        U = (U + U.T) / 2
        sparse = np.abs(U - (A + U).clip(-alpha, alpha) * (1 - np.eye(len(S)))).max()
        return sparse if sparse > LIMIT else np.abs(prox_rank_norm(L - U, beta) - L).max()

    def solve():
        options = {"latent": True, "mu1": beta, "max_iter": MANY}
        return single_admm_solver.ADMM_SGL(S, alpha, np.eye(len(S)), **options)

    def run():
        found = run_admm(single_admm_solver, solve, residual)
        return found["Theta"], found["L"]

    return run
