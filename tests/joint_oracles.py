"""Independent checks of joint estimates, and the stress run: `python tests/joint_oracles.py N`."""

import itertools
import sys
import time
import warnings
from collections import Counter

import numpy as np

from penprec import ExistenceError, solve_joint
from penprec import penalties as P


def links_of(coupling, K):
    if not isinstance(coupling, P.Fused):
        return []
    if isinstance(coupling.links, str):
        every = (
            itertools.combinations
            if coupling.links == "all"
            else lambda k, _: itertools.pairwise(k)
        )
        return [(a, b, 1.0) for a, b in every(range(K), 2)]
    return [(*link, 1.0)[:3] for link in coupling.links]


def conic_problem(S, w, penalty, coupling, diagonal=None, *, is_homogeneous=False):
    """Return the convex problem's variables and its cost, without the log determinants."""
    import cvxpy as cp

    p = len(S[0])
    thetas, off = (
        [cp.Variable((p, p), PSD=is_homogeneous, symmetric=not is_homogeneous) for _ in S],
        1 - np.eye(p),
    )

    def charge(each, sizes, mask):
        slope = each.derivative(np.zeros(1))[0]
        terms = slope * sizes + (each.quadratic / 2 * cp.square(sizes) if each.quadratic else 0)
        return cp.sum(cp.multiply(mask.ravel(), terms))

    def flat(matrix):
        return cp.vec(matrix, order="C")

    own, coupled = (
        off * (1 if each.weights is None else each.weights) for each in (penalty, coupling.penalty)
    )
    cost = sum(
        a * cp.trace(s @ t) + charge(penalty, cp.abs(flat(t)), own)
        for a, s, t in zip(w, S, thetas, strict=True)
    )
    if diagonal is not None:
        cost += diagonal.alpha * sum(map(cp.trace, thetas))
    if isinstance(coupling, P.Group):
        cost += charge(
            coupling.penalty, cp.norm(cp.vstack(list(map(flat, thetas))), axis=0), coupled
        )
    for a, b, weight in links_of(coupling, len(S)):
        mask = weight * (coupled + coupling.diagonal * np.eye(p))
        cost += charge(coupling.penalty, cp.abs(flat(thetas[a] - thetas[b])), mask)
    return thetas, cost


def slopes_of(penalty, sizes):
    if penalty.counts_edges:
        return np.where(sizes > 0, 0.0, np.inf)
    with np.errstate(all="ignore"):
        return penalty.derivative(sizes.ravel()).reshape(sizes.shape)


def times(weight, slopes):
    with np.errstate(invalid="ignore"):
        return np.where(np.isin(weight, (0, np.inf)), weight, weight * slopes)


def residual(S, solution):
    """Return the largest proximal gradient. A fused prox is found by dual coordinate descent."""
    S, w, theta = np.array(S), solution.weights, solution.precisions
    penalty, coupling, (K, p, _) = solution.penalty, solution.coupling, theta.shape
    pooled = np.average([s.diagonal() for s in S], axis=0, weights=w)
    units = 1 / np.sqrt(np.outer(pooled, pooled))
    gradient = w[:, None, None] * (np.linalg.inv(theta / units) - S * units)
    links = links_of(coupling, K)
    if solution.diagonal is not None:
        shares = w if isinstance(solution.diagonal, P.Log1pDiagonal) else np.ones(K)
        for k in range(K):
            gradient[k] -= np.diag(
                shares[k] * solution.diagonal.derivative(theta[k].diagonal()) / pooled
            )
    t, v, off = theta, theta / units + gradient, 1 - np.eye(p)
    own, tied = (
        off if each.weights is None else each.weights for each in (penalty, coupling.penalty)
    )
    bound = times(own, slopes_of(penalty, abs(t))) * units
    if isinstance(coupling, P.Group):
        prox = v - v.clip(-bound, bound)
        gamma = times(tied, slopes_of(coupling.penalty, np.linalg.norm(t, axis=0))) * units
        prox *= np.maximum(1 - gamma / (np.linalg.norm(prox, axis=0) + 1e-200), 0)
        return abs(prox - t / units).max()
    tied, prox = tied + coupling.diagonal * np.eye(p), v.copy()
    limits = [
        times(c * tied, slopes_of(coupling.penalty, abs(t[a] - t[b]))) * units for a, b, c in links
    ]
    flows, z = np.zeros((len(links), p, p)), np.zeros_like(v)
    for _ in range(5000):
        before, free = flows.copy(), prox + z
        z = free.clip(-bound, bound)
        prox = free - z
        for flow, limit, (a, b, _) in zip(flows, limits, links, strict=True):
            step = (flow + (prox[a] - prox[b]) / 2).clip(-limit, limit) - flow
            flow += step
            prox[a] -= step
            prox[b] += step
        if abs(flows - before).max() < 1e-13:
            break
    return abs(prox - t / units).max()


FAMILIES = (
    *[P.L1] * 6, P.MCP, P.MCP, P.SCAD, P.Log, P.ElasticNet, P.Ridge, P.Bridge, P.L0, P.Atan,
    P.CappedL1, lambda alpha, **options: P.Bridge(alpha, 1.5, **options),
)  # fmt: skip


def draw(seed):
    """Return a problem with singular groups, constant or repeated columns, and wild scales."""
    rng = np.random.default_rng(seed)
    K, p = rng.choice([2, 2, 3, 4, 7]), rng.choice([2, 3, 5, 10, 20])
    sizes, mixing = (
        rng.choice([1, 3, p + 1, 5 * p], K),
        np.eye(p) + rng.choice([0, 0.3, 3]) * rng.normal(size=(p, 1)),
    )
    spread = rng.choice([0, 0, 1])
    scale = 10 ** rng.uniform(-3, 3) * 10 ** rng.uniform(-spread, spread, p)
    S = []
    for n in sizes:
        X = rng.normal(size=(n, p)) @ mixing * 10 ** rng.uniform(-0.5, 0.5)
        X[:, 0] = rng.choice([X[:, 0], X[:, 1], 0 * X[:, 0]], p=[0.85, 0.1, 0.05])
        S.append((X * scale).T @ (X * scale) / n)
    typical = np.median(np.mean(S, axis=0).diagonal())

    def penalty():
        family, options = FAMILIES[rng.integers(len(FAMILIES))], {}
        if rng.random() < 0.15:
            weights = np.triu(rng.choice([0, 0.5, 1, 3, np.inf], (p, p)), 1)
            options["weights"] = weights + weights.T
        unit = typical if family in (P.L1, P.MCP, P.SCAD, P.CappedL1) else 1.0
        return family(unit * 10 ** rng.uniform(-2.5, 0) * (rng.random() > 0.1), **options)

    ring = [(k, (k + 1) % int(K), rng.uniform(0.2, 2)) for k in range(K if K > 2 else 1)]
    links = ["all", "chain", ring][rng.integers(3)]
    coupling = (
        P.Group(penalty())
        if rng.random() < 0.4
        else P.Fused(penalty(), links, bool(rng.random() < 0.7))
    )
    diagonal = [None, "auto", "auto", P.LinearDiagonal(0.05 * typical)][rng.integers(4)]
    return S, penalty(), coupling, {"n_samples": sizes, "diagonal": diagonal}


def outcome(seed):
    """Fit one problem, and raise if its result is wrong."""
    S, penalty, coupling, options = draw(seed)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            solution = solve_joint(S, penalty, coupling, **options)
        except ExistenceError as error:
            assert error.report.verify() == (error.report.verdict == "does_not_exist")
            return str(error.report.verdict)
    assert solution.existence.verify()
    assert [each.category.__name__ for each in seen] == ["ConvergenceWarning"] * (
        not solution.converged
    ), seen[0]
    if not solution.converged:
        return "not converged"
    rounding = 1e-13 * max(
        np.linalg.cond(each / np.sqrt(np.outer(each.diagonal(), each.diagonal())))
        for each in solution.precisions
    )
    assert (found := residual(S, solution)) <= 1.001e-4 + rounding, found
    return "converged"


def run_stress(outcome, draw):
    """Run as many problems as the first argument says, from the seed that the second gives."""
    counts, first = Counter(), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for number in range(first, first + int(sys.argv[1])):
        start = time.perf_counter()
        try:
            result = outcome(number)
        except Exception as fault:
            result = f"FAULT {fault!r:.150}"
        counts[result] += 1
        if (seconds := time.perf_counter() - start) > 5 or result[0] in "Fn":
            print(number, result, f"{seconds:.1f} s", *map(repr, draw(number)[1:3]), flush=True)
    print(dict(counts))


if __name__ == "__main__":
    run_stress(outcome, draw)
