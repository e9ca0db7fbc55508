"""Checks of latent estimates, and the stress run: `python tests/latent_oracles.py N`."""

import warnings

import numpy as np
from joint_oracles import run_stress, slopes_of, times

from penprec import ExistenceError, solve
from penprec import penalties as P


def residual(S, solution):
    """Return the largest violation of the conditions on A and on L, on the correlation scale."""
    units = 1 / np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    A, penalty, (beta, rank) = (
        solution.sparse_part,
        solution.penalty,
        solution.latent.get_params().values(),
    )
    U = np.linalg.inv(solution.precision / units) - S * units
    if solution.diagonal is not None:
        U -= np.diag(solution.diagonal.derivative(A.diagonal()) / S.diagonal())
    weights = 1 - np.eye(len(S)) if penalty.weights is None else penalty.weights
    bound = times(weights, slopes_of(penalty, abs(A))) * units
    worst = abs(U - np.where(A == 0, U.clip(-bound, bound), np.where(A > 0, bound, -bound))).max()
    slack, basis = (
        U + np.diag(beta / S.diagonal()),
        np.linalg.qr(solution.loadings * S.diagonal()[:, None] ** 0.5)[0],
    )
    least = 0 if solution.n_factors == rank else np.linalg.eigvalsh(slack)[0]
    return max(worst, abs(slack @ basis @ basis.T).max(), -least)


def draw(seed):
    """Return a problem with few rows, repeated or constant columns, and wild units."""
    rng = np.random.default_rng(seed)
    p = rng.choice([2, 3, 5, 10, 25, 60])
    n, count = rng.choice([3, p // 2 + 2, p + 2, 10 * p]), rng.integers(4)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, count)) @ rng.normal(
        0, rng.choice([0.5, 3]), (count, p)
    )
    X[:, 1:] += rng.choice([0, 0.7]) * X[:, :-1]
    X[:, 0] = rng.choice([X[:, 0], X[:, 1], 0 * X[:, 0]], p=[0.87, 0.1, 0.03])
    spread = rng.choice([0, 0, 0.7])
    S = np.cov((X * 10 ** rng.uniform(-4, 4) * 10 ** rng.uniform(-spread, spread, p)).T)
    unit, options = np.median(S.diagonal()), {}
    if rng.random() < 0.15:
        weights = np.triu(rng.choice([0, 0.5, 1, 3, np.inf], (p, p)), 1)
        options["weights"] = weights + weights.T
    family = [P.L1, P.L1, P.L1, P.L1, P.MCP, P.SCAD, P.Log, P.Atan, P.Bridge][rng.integers(9)]
    penalty = family(
        10 ** rng.uniform(-2.3, 0) * (unit if family in (P.L1, P.MCP, P.SCAD) else 0.2), **options
    )
    beta, rank = unit * 10 ** rng.uniform(-1.5, 1), int(rng.integers(1, 4))
    latent = [P.LowRank(beta), P.LowRank(beta), P.LowRank(rank=rank), P.LowRank(beta, rank)][
        rng.integers(4)
    ]
    diagonal = [None, "auto", "auto", P.LinearDiagonal(0.05 * unit)][rng.integers(4)]
    return S, penalty, latent, {"n_samples": n, "diagonal": diagonal}


def outcome(seed):
    """Fit one problem, and raise if its result is wrong."""
    S, penalty, latent, options = draw(seed)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            solution = solve(S, penalty, latent=latent, **options)
        except ExistenceError as error:
            assert error.report.verify() == (error.report.verdict == "does_not_exist")
            return str(error.report.verdict)
    kinds = [
        each.category.__name__ for each in seen if each.category.__name__ != "SuspiciousFitWarning"
    ]
    assert solution.existence.verify() and kinds == ["ConvergenceWarning"] * (
        not solution.converged
    ), kinds
    if not solution.converged:
        return "not converged"
    if S.diagonal().all():
        rounding = 1e-13 * np.linalg.cond(
            solution.precision * np.sqrt(np.outer(S.diagonal(), S.diagonal()))
        )
        assert (found := residual(S, solution)) <= 1.001e-4 + rounding, found
    return "converged"


if __name__ == "__main__":
    run_stress(outcome, draw)
