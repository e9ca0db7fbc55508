"""Each call reads the precision matrix, so that nothing lazy escapes the clock."""

import numpy as np

import penprec
from penprec import penalties

TOL = 1e-4


def l1(S, alpha, **_):
    return lambda: penprec.solve(S, penalties.L1(alpha), tol=TOL).precision


def l1_with_covariance(S, alpha, **_):
    def run():
        solution = penprec.solve(S, penalties.L1(alpha), tol=TOL)
        return (solution.precision, solution.covariance)[0]

    return run


def estimator(X, alpha, **_):
    return lambda: penprec.PenalisedPrecision(penalties.L1(alpha), tol=TOL).fit(X).precision_


def concave(S, n, alpha, penalty, gamma, **_):
    penalty = getattr(penalties, penalty)(alpha, gamma=gamma)
    return lambda: penprec.solve(S, penalty, diagonal="auto", n_samples=n, tol=TOL).precision


def partial(S, n, alpha, rate, **_):
    options = {"diagonal": penalties.LogDiagonal(rate), "penalise": "partial_correlation"}
    return lambda: penprec.solve(S, penalties.L1(alpha), n_samples=n, tol=TOL, **options).precision


def _joint_penalties(alpha, gamma, coupling):
    own, coupled = penalties.L1(alpha), penalties.L1(gamma)
    if coupling == "group":
        return {"penalty": own, "coupling": penalties.Group(coupled)}
    diagonal = penalties.LinearDiagonal(alpha) if coupling == "smooth" else None
    fused = penalties.Fused(coupled, "chain", diagonal=coupling == "smooth")
    return {"penalty": own, "coupling": fused, "diagonal": diagonal}


def joint(S, alpha, gamma, coupling, **_):
    options = _joint_penalties(alpha, gamma, coupling)
    return lambda: penprec.solve_joint(S, tol=TOL, **options).precisions


def joint_estimator(X, y, weights, alpha, gamma, coupling, **_):
    options = _joint_penalties(alpha, gamma, coupling) | {"standardise": False, "tol": TOL}
    return lambda: penprec.JointPrecision(**options).fit(X, y, weights).precisions_


def latent(S, alpha, beta, **_):
    def run():
        solution = penprec.solve(S, penalties.L1(alpha), latent=penalties.LowRank(beta), tol=TOL)
        return solution.sparse_part, solution.loadings @ solution.loadings.T

    return run


def latent_estimator(X, alpha, beta, **_):
    def run():
        model = penprec.PenalisedPrecision(penalties.L1(alpha), latent=penalties.LowRank(beta))
        return model.fit(X).sparse_part_, model.loadings_ @ model.loadings_.T

    return run


def path(S, alphas, **_):
    def run():
        solutions = penprec.solve_path(S, penalties.L1(), alphas, tol=TOL, progress=False)
        return [solution.precision for solution in solutions]

    return run


class SparseMatrices:
    """Becomes dense only when the answer is judged."""

    def __init__(self, matrices):
        self.matrices = matrices

    def __array__(self, dtype=None, copy=None):
        return np.array([matrix.toarray() for matrix in self.matrices], dtype)


def sparse_path(S, alphas, **_):
    def run():
        solutions = penprec.solve_path(S, penalties.L1(), alphas, tol=TOL, progress=False)
        return SparseMatrices([solution.sparse_precision for solution in solutions])

    return run


def cv(X, **_):
    def run():
        model = penprec.GraphicalLassoCV().fit(X)
        _ = model.precision_, model.covariance_
        return model.alpha_

    return run
