"""Run the SIMD kernels beside plain NumPy. `test_bounds.py` runs this with bounds checks on."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from penprec import solve_joint
from penprec._utils.elimination import Elimination
from penprec.api import solve
from penprec.bayes.sampling import sample_posterior
from penprec.core import Problem, SparseSymmetric
from penprec.kernels.blocks import gather_block, order_by_component
from penprec.kernels.compile import kernel
from penprec.kernels.gibbs import dense
from penprec.kernels.simd import vector
from penprec.kernels.symmetry import is_plain_covariance
from penprec.moments import Moments, estimate, read_table
from penprec.penalties import L1, Fused, Group
from penprec.solvers.block import Block, Tolerance
from penprec.solvers.dual_descent import DualDescent

#: Around the widths of a vector, of a group of four, and of the first capacity.
SIZES = 1, 2, 15, 16, 17, 33, 64, 70, 110


def covariance(p):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(2 * p + 3, p)) + 0.5 * rng.normal(size=(2 * p + 3, 1))
    return np.atleast_2d(np.corrcoef(X.T))


def plain_glasso(S, upper, lower):
    """Proximal gradient ascent, with a step that is safe for the smallest eigenvalue."""
    precision = np.eye(len(S))
    for _ in range(3000):
        step = np.linalg.eigvalsh(precision)[0] ** 2 / 2
        moved = precision + step * (np.linalg.inv(precision) - S)
        moved -= np.clip(moved, -step * lower, step * upper)
        if np.abs(moved - precision).max() < 1e-7 * step:
            return moved
        precision = moved
    raise AssertionError("The reference did not converge.")


def check_sweeps(p, is_weighted):
    S, rng = covariance(p), np.random.default_rng(0)
    weights = rng.uniform(0.5, 1, (p, p)) if is_weighted else np.full((p, p), 0.5)
    weights = (weights + weights.T) * (1 - np.eye(p))
    penalty = L1(0.25, weights=weights, positive=2) if is_weighted else L1(0.25)
    block = Block.of(Problem(Moments(S), penalty))
    result = DualDescent(block, 0.25).solve(Tolerance(1e-4, 1e-4), 100)
    expected = plain_glasso(S, 0.25 * weights * penalty.positive, 0.25 * weights)
    assert result.converged
    np.testing.assert_allclose(result.precision.to_dense(), expected, atol=5e-4)


def check_a_growing_working_set():
    S = covariance(110)
    descent = DualDescent(Block.of(Problem(Moments(S), L1(1e-4))), 1e-4)
    precision = descent.solve(Tolerance(1e-2, 1), 100).precision.to_dense()
    assert descent.coefficients.shape[1] > 96
    assert np.abs(np.linalg.inv(precision) - S).max() < 1e-2


def check_dense_kernels(p):
    S, rng = covariance(p), np.random.default_rng(0)
    indices, scale, target = rng.permutation(p), rng.uniform(1, 2, p), np.empty((p, p))
    gather_block(S, indices, scale, target)
    np.testing.assert_allclose(target, S[np.ix_(indices, indices)] * np.outer(scale, scale))
    order, ends = order_by_component(S, np.full((1, 1, 1), 0.45), np.ones(p))
    labels = connected_components(np.abs(S) > 0.45)[1]
    assert len(ends) == labels.max() + 1 == 1 + np.count_nonzero(np.diff(labels[order]))
    work = np.zeros(((p // 16 + 1) * 16,) * 2)
    work[:p, :p] = S
    assert dense.factorise(work, p)
    np.testing.assert_allclose(np.triu(work[:p, :p]), np.linalg.cholesky(S).T, atol=1e-12)
    right, solution = np.pad(scale, (0, len(work) - p)), np.empty(len(work))
    dense.back_substitute(work, p, right, solution)
    np.testing.assert_allclose(solution[:p], np.linalg.solve(np.linalg.cholesky(S).T, scale))
    for lags in [1, 2], [7]:  # One component is inverted by rows, and seven entry by entry.
        band = 3 * np.eye(p) - sum(np.eye(p, k=lag) + np.eye(p, k=-lag) for lag in lags) / 2
        inverse = Elimination(*SparseSymmetric.from_dense(band), 0.2).inverse()
        np.testing.assert_allclose(inverse, np.linalg.inv(band), atol=1e-12)
    assert is_plain_covariance(S)
    S[-1, 0] += 1e-9
    assert p == 1 or not is_plain_covariance(S)


def check_moments_with_gaps():
    """A gap has a negative code, which must never serve as an index."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4)) + rng.normal(size=(3000, 1))
    X[:, :3] = np.digitize(X[:, :3], [-1, 0, 1])
    X[rng.random(X.shape) < 0.1] = np.nan
    for method in "polychoric", "kendall":
        found = estimate(read_table(X, method), method).matrix
        np.testing.assert_allclose(found, (1 + np.eye(4)) / 2, atol=0.1)


def check_joint_sweeps(p):
    """Equal groups have the lasso's solution, to whose weight a group penalty adds 1/√K."""
    S = covariance(p)
    for coupling, alpha in (Group(L1(0.2)), 0.15), (Fused(L1(0.1)), 0.25):
        found = solve_joint([S] * 4, L1(alpha), coupling).precisions
        np.testing.assert_allclose(found, [solve(S, L1(0.25)).precision] * 4, atol=1e-3)


@kernel
def sum_from(array, offset):
    return vector.total(vector.load(array, offset))


@kernel
def entry(matrix, row, column):
    return matrix[row][column]


def check_that_an_overrun_is_caught():
    assert entry(np.eye(3), 2, 2) == 1
    for place in (3, 0), (0, 3), (1, -1), (-1, 0):
        np.testing.assert_raises(IndexError, entry, np.eye(3), *place)
    assert sum_from(np.ones(20), 4) == 16
    for offset in 5, -1:
        np.testing.assert_raises(IndexError, sum_from, np.ones(20), offset)


if __name__ == "__main__":
    check_that_an_overrun_is_caught()
    for size in SIZES:
        check_dense_kernels(size)
        check_sweeps(size, is_weighted=False)
        check_sweeps(size, is_weighted=True)
        # The public calls reach the kernel for small components, and the sampler's.
        whole = solve(covariance(size), L1(0.25)).precision
        np.testing.assert_allclose(
            whole, plain_glasso(covariance(size), *[0.25 - np.eye(size) / 4] * 2), atol=5e-4
        )
    check_a_growing_working_set()
    check_moments_with_gaps()
    for size in 2, 17, 70:
        check_joint_sweeps(size)
    for size in 3, 15, 16:
        mean = sample_posterior(
            covariance(size), None, n_samples=10**6, n_draws=20, n_warmup=20, random_state=0
        ).mean()
        np.testing.assert_allclose(mean, np.linalg.inv(covariance(size)), atol=0.01)
