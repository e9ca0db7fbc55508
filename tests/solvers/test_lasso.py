"""Convex fits against independent solvers and the optimality conditions."""

import pickle
import weakref
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from sklearn.covariance import graphical_lasso
from sklearn.exceptions import ConvergenceWarning

from penprec import ExistenceError, datasets, solve
from penprec._utils.validation import check_covariance
from penprec.core import Problem
from penprec.kernels.glasso import sweep
from penprec.moments import Moments
from penprec.penalties import L1, MCP, MTP2, AdaptiveL1, Bridge, ElasticNet, LinearDiagonal, Ridge
from penprec.solvers.block import Block
from penprec.solvers.dual_descent import DualDescent


def factor_correlation(n, p, seed=0):
    return oracles.correlation(datasets.make_factor(n, p, n_factors=2, random_state=seed).X)


def assert_optimal(S, solution, tol=1e-4):
    residual = oracles.residual(S, solution.precision, solution.penalty, solution.diagonal)
    assert solution.converged
    oracle_rounding = 1e-15 * np.linalg.cond(solution.precision)
    assert residual <= min(solution.kkt_residual + oracle_rounding, tol)
    assert solution.kkt_residual <= tol
    assert 0 <= solution.duality_gap <= tol


@pytest.mark.parametrize("alpha", [0.02, 0.1, 0.4])
def test_agrees_with_scikit_learn(alpha):
    S = oracles.covariance(datasets.make_random(100, 30, random_state=1).X)
    expected = graphical_lasso(S, alpha, tol=1e-11, enet_tol=1e-12, max_iter=2000)[1]
    solution = solve(S, L1(alpha), tol=1e-10)
    np.testing.assert_allclose(solution.precision, expected, atol=1e-8)
    np.testing.assert_array_equal(solution.precision != 0, expected != 0)


LAG = np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
OFF = 1.0 * (LAG > 0)


def size(theta):
    return cp.abs(cp.multiply(OFF, theta))


CONVEX = {
    "lasso": (L1(0.1), None, lambda T: (0.1 * cp.sum(size(T)), [])),
    "diagonal": (
        L1(0.1),
        LinearDiagonal(0.2),
        lambda T: (0.1 * cp.sum(size(T)) + 0.2 * cp.trace(T), []),
    ),
    "weights": (
        L1(0.1, weights=np.where(LAG == 3, np.inf, LAG - 1.0)),
        None,
        lambda T: (0.1 * cp.sum(cp.multiply(OFF * (LAG - 1), size(T))), [T[LAG == 3] == 0]),
    ),
    "signs": (
        L1(0.1, positive=3, negative=0.5),
        None,
        lambda T: (cp.sum(cp.multiply(OFF, 0.3 * cp.pos(T) + 0.05 * cp.neg(T))), []),
    ),
    "mtp2": (MTP2(), None, lambda T: (0, [T[LAG > 0] <= 0])),
    "ridge": (Ridge(0.2), None, lambda T: (0.1 * cp.sum_squares(cp.multiply(OFF, T)), [])),
    "elastic net": (
        ElasticNet(0.2, 0.5),
        None,
        lambda T: (0.1 * cp.sum(size(T)) + 0.05 * cp.sum_squares(cp.multiply(OFF, T)), []),
    ),
    "bridge": (Bridge(0.1, 1.5), None, lambda T: (0.1 * cp.sum(size(T) ** 1.5), [])),
}


@pytest.mark.parametrize("n", [6, 40])
@pytest.mark.parametrize("name", CONVEX)
def test_agrees_with_a_convex_solver(name, n):
    penalty, diagonal, pose = CONVEX[name]
    S = oracles.covariance(datasets.make_random(n, 8, random_state=2).X * np.linspace(1, 2, 8))
    theta = cp.Variable((8, 8), symmetric=True)
    charge, constraints = pose(theta)
    objective = cp.Maximize(cp.log_det(theta) - cp.trace(S @ theta) - charge)
    best = cp.Problem(objective, constraints).solve(cp.CLARABEL)
    solution = solve(S, penalty, diagonal=diagonal, tol=1e-7)
    assert_optimal(S, solution, 1e-7)
    assert solution.objective == pytest.approx(best, abs=1e-5)
    np.testing.assert_allclose(solution.precision, theta.value, atol=2e-3 * theta.value.max())


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-4])
@pytest.mark.parametrize("penalty", [L1(0.05), ElasticNet(0.1)], ids=repr)
def test_the_gap_bounds_the_distance_from_the_maximum(penalty, tol):
    S = factor_correlation(30, 40)
    best, rough = solve(S, penalty, tol=1e-10), solve(S, penalty, tol=tol)
    assert rough.objective == pytest.approx(oracles.objective(S, rough.precision, penalty))
    assert best.objective - rough.objective <= rough.duality_gap + 1e-12
    assert_optimal(S, rough, tol)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alpha", [1e-2, 1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize(("n", "p"), [(2, 20), (5, 50), (20, 60)])
def test_few_samples_and_a_tiny_alpha(n, p, alpha, seed):
    S = factor_correlation(n, p, seed)
    assert_optimal(S, solve(S, L1(alpha)))


@pytest.mark.parametrize("seed", range(3))
def test_triplicated_and_collinear_columns(seed):
    X = datasets.make_chain(100, 10, random_state=seed).X
    S = oracles.correlation(np.c_[X, X[:, :3], X[:, :3], X[:, 0] + X[:, 5]])
    assert_optimal(S, solve(S, L1(0.01)))


@pytest.mark.parametrize("p", [1, 2, 15, 16, 17, 64, 65, 129, 256, 300])
def test_every_size_around_the_vector_width(p):
    S = oracles.correlation(np.random.default_rng(p).standard_normal((2 * p + 2, p)))
    solution = solve(S, L1(0.02))
    assert_optimal(S, solution)
    np.testing.assert_allclose(solution.covariance @ solution.precision, np.eye(p), atol=1e-12)
    np.testing.assert_array_equal(solution.sparse_precision.toarray(), solution.precision)


@pytest.mark.parametrize("alpha", [3e-4, 1e-4])
def test_sweeps_that_stall_in_float32_go_on_in_float64(alpha, monkeypatch):
    monkeypatch.setattr("penprec.solvers.dual_descent.ADMM_WORK", (np.inf, np.inf))
    X = datasets.load_khan().X
    S = oracles.correlation(X[:, np.sort(np.argsort(X.var(axis=0))[-500:])[:100]])
    solution = solve(S, L1(alpha))
    assert_optimal(S, solution)
    assert solution.n_iter < 100


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("diagonal", [None, LinearDiagonal(0.1)])
@pytest.mark.parametrize("tol", [1e-3, 1e-4, 1e-8])
def test_lone_small_large_and_nearly_singular_components_together(weighted, diagonal, tol):
    rng = np.random.default_rng(0)
    twins = np.full((3, 3), 1e4) + 1e-2 * np.eye(3)  # Beyond float32 at this alpha.
    parts = [factor_correlation(60, p, p) for p in (1, 1, 2, 7, 33, 128, 129, 200)]
    S = block_diag(*parts, twins)
    order = rng.permutation(len(S))
    S, weights = S[np.ix_(order, order)], rng.choice([0.25, 1, 2, np.inf], S.shape)
    penalty = L1(0.1, weights=np.minimum(weights, weights.T), negative=2) if weighted else L1(0.1)
    solution = solve(S, penalty, diagonal=diagonal, tol=tol)
    assert_optimal(S, solution, tol)
    expected = oracles.objective(S, solution.precision, solution.penalty, solution.diagonal)
    assert solution.objective == pytest.approx(expected, abs=1e-6)


def test_shuffled_components_are_solved_apart():
    order = np.random.default_rng(0).permutation(600)
    parts = [datasets.make_chain(400, p, random_state=p).X for p in (200, 150, 100, 90, 50, 10)]
    S = oracles.correlation(np.hstack(parts)[:, order])
    solution = solve(S, L1(0.28))
    assert_optimal(S, solution)
    assert solution.log_determinant == pytest.approx(np.linalg.slogdet(solution.precision)[1])
    np.testing.assert_allclose(solution.covariance, np.linalg.inv(solution.precision), atol=1e-12)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(2, 25), st.floats(-3, 0))
def test_units_and_order_do_not_matter(seed, n, p, log_alpha):
    rng = np.random.default_rng(seed)
    S, penalty = oracles.correlation(rng.standard_normal((n, p))), L1(10**log_alpha * 0.9)
    units, order = np.outer(*[10 ** rng.uniform(-8, 8, p)] * 2), rng.permutation(p)
    expected = solve(S, penalty, tol=1e-9).precision[np.ix_(order, order)]
    found = solve((S * units)[np.ix_(order, order)], penalty, standardise=True, tol=1e-9)
    found = found.precision * units[np.ix_(order, order)]
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize("unit", [1e-140, 1e-40, 1e-19, 1e19, 1e40, 1e140])
def test_units_beyond_the_range_of_float32(unit):
    S = factor_correlation(30, 12)
    found = solve(S * unit, L1(0.1 * unit)).precision * unit
    assert oracles.residual(S, found, L1(0.1)) <= 1e-4
    weights = np.full((12, 12), 1 / unit)
    assert oracles.residual(S, solve(S, L1(0.1 * unit, weights=weights)).precision, L1(0.1)) <= 1e-4


@pytest.mark.parametrize("penalty", [Ridge(0.1), Ridge(1e-3), ElasticNet(0.1, 0.1)], ids=repr)
def test_dense_convex_fits_on_genes(penalty):
    S = oracles.correlation(datasets.load_khan().X[:, :280].astype(float))
    assert_optimal(S, solve(S, penalty))


@pytest.mark.parametrize("diagonal", [None, LinearDiagonal(0.3)], ids=repr)
@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("alpha", [1e-3, 1, 100])
def test_a_plain_ridge_needs_no_dense_newton_step(alpha, standardise, diagonal):
    R, units = factor_correlation(20, 40), np.outer(*[np.geomspace(0.2, 5, 40)] * 2)
    penalty = Ridge(alpha, positive=2, negative=2)
    solution = solve(R * units, penalty, diagonal=diagonal, standardise=standardise, tol=1e-7)
    S, scale = (R, units) if standardise else (R * units, 1)
    precision = solution.precision * scale
    assert solution.converged and solution.n_iter == 0
    assert oracles.residual(S, precision, penalty, diagonal) <= 1e-7


@pytest.mark.parametrize("spread", [1e2, 1e4, 1e6])
def test_a_ridge_in_units_too_uneven_for_eigenvalues(spread):
    S = factor_correlation(30, 12) * np.outer(*[np.geomspace(1 / spread, spread, 12)] * 2)
    assert_optimal(S, solve(S, Ridge(0.1)))


@pytest.mark.parametrize("unit", [1e-8, 1e-4, 1e4, 1e8])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_quadratic_penalties_in_any_units(l1_ratio, unit):
    S = factor_correlation(30, 12) * unit
    assert_optimal(S, solve(S, ElasticNet(0.1 * unit if l1_ratio else 0.1, l1_ratio)))


def test_no_penalty_gives_the_inverse():
    S = factor_correlation(100, 12)
    for penalty in (None, L1(0)):
        np.testing.assert_allclose(solve(S, penalty).precision, np.linalg.inv(S), atol=1e-9)


INDEFINITE = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])


@pytest.mark.parametrize("penalty", [L1(0.45), L1(0.4001), Ridge(0.1), ElasticNet(0.1)], ids=repr)
def test_an_indefinite_matrix_is_fitted_where_the_estimate_exists(penalty):
    solution = solve(INDEFINITE, penalty)
    assert_optimal(INDEFINITE, solution)
    assert solution.existence.verify()


@pytest.mark.parametrize("existence", ["require", "local"])
@pytest.mark.parametrize("alpha", [0.1, 0.3999, 0.4])
def test_the_sweeps_never_vouch_for_an_unbounded_problem(alpha, existence):
    if alpha == 0.4 and existence == "local":  # A tie, which is undetermined.
        with pytest.warns(ConvergenceWarning, match="running away"):
            assert not solve(INDEFINITE, L1(alpha), existence=existence).converged
    else:
        with pytest.raises(ExistenceError):
            solve(INDEFINITE, L1(alpha), existence=existence)


def test_sweeps_far_from_any_maximum_give_way_to_the_existence_check(monkeypatch):
    noise = np.triu(np.random.default_rng(0).uniform(-0.5, 0.5, (200, 200)), 1)
    statuses, run_sweeps = [], sweep.run_sweeps
    spy = SimpleNamespace(**vars(sweep))
    spy.run_sweeps = lambda *arguments: statuses.append(run_sweeps(*arguments)) or statuses[-1]
    monkeypatch.setattr("penprec.solvers.dual_descent.sweep", spy)
    with pytest.raises(ExistenceError, match="indefinite"):
        solve(np.eye(200) + noise + noise.T, L1(0.03))
    assert statuses.count(sweep.PAUSED) == 1


def test_the_adaptive_lasso_is_the_lasso_weighted_by_its_pilot():
    S = factor_correlation(100, 12)
    with np.errstate(divide="ignore"):
        weights = 1 / np.abs(solve(S, L1(0.05), tol=1e-9).precision)
    found = solve(S, AdaptiveL1(0.01, pilot=L1(0.05)), tol=1e-9).precision
    assert oracles.residual(S, found, L1(0.01, weights=weights)) < 1e-7


def test_a_start_at_the_answer_saves_sweeps():
    S = factor_correlation(30, 40)
    cold, answer = solve(S, L1(0.1)), solve(S, L1(0.1), tol=1e-8)
    for init in (answer, answer.precision, answer.sparse_precision):
        warm = solve(S, L1(0.1), init=init)
        assert_optimal(S, warm)
        assert warm.n_iter < cold.n_iter / 2
    assert_optimal(S, solve(S, L1(0.1), init=1e3 * np.eye(40)))


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_running_out_of_iterations_is_reported(max_iter):
    S = factor_correlation(30, 40)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        solution = solve(S, L1(0.02), max_iter=max_iter)
    assert not solution.converged
    assert 1e-4 < oracles.residual(S, solution.precision, L1(0.02)) <= solution.kkt_residual + 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol must lie"),
        ({"max_iter": 1.5}, "max_iter must be an integer"),
        ({"existence": "maybe"}, "existence must be one of"),
        ({"init": np.eye(3)}, "init has 3 variables"),
        ({"init": [[1, 2], [2, 1]]}, "init is not positive definite"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        solve(np.eye(2), L1(0.1), **options)


@pytest.mark.parametrize("p", [5, 16, 45, 150])
def test_triangles_may_differ_by_rounding_but_no_more(p):
    rng = np.random.default_rng(p)
    S = np.corrcoef(rng.standard_normal((p, 200))) * np.outer(*[10 ** rng.uniform(-8, 8, p)] * 2)
    assert (S != S.T).any()
    assert np.shares_memory(check_covariance(S)[0], S)
    assert np.shares_memory(check_covariance(S.T)[0], S)
    assert_optimal(S, solve(S, L1(0.05, weights=np.sqrt(np.outer(S.diagonal(), S.diagonal())))))
    for i, j in rng.integers(p, size=(30, 2)):
        for value in (np.nan, np.inf, S[i, j] - 2 * np.sqrt(S[i, i] * S[j, j])):
            wrong = S.copy()
            wrong[i, j] = value
            with pytest.raises(ValueError, match=r"NaN|infinity|not symmetric|negative variance"):
                solve(wrong, L1(0.1))


@pytest.mark.parametrize("penalty", [L1(0.1), MCP(0.2)], ids=repr)
def test_the_input_is_not_changed_and_only_verify_reads_it_again(penalty):
    S = factor_correlation(30, 10)
    original, expected = S.copy(), solve(S, penalty).objective
    solution, reference = solve(S, penalty), weakref.ref(S)
    np.testing.assert_array_equal(S, original)
    stored = pickle.loads(pickle.dumps(solution))
    S[:] = 1 - 2 * np.tri(10, k=-1) - 2 * np.tri(10, k=-1).T
    assert solution.objective == stored.objective == expected
    assert not solution.existence.verify()
    del S, solution
    assert reference() is None


@pytest.mark.parametrize("seed", [2, 7])
def test_a_first_sweep_that_floors_most_columns_restarts(seed):
    S = np.corrcoef(np.random.default_rng(seed).normal(size=(20, 60)).T)
    assert_optimal(S, fit := solve(S, L1(1e-7)))
    assert fit.method == "glasso"


def test_averaging_the_columns_lowers_the_residual_under_strong_factors():
    S = np.corrcoef(datasets.load_khan().X[:20, :400].T)
    descent = DualDescent(Block.of(Problem(Moments(S), L1(0.05))), 0.05)
    descent.run(0.0, 30)
    later = descent.precision()
    errors = [
        abs(each.inverse().diagonal() - 1).max() for each in (later, descent._averaged(later))
    ]
    assert errors[1] < errors[0] / 2
