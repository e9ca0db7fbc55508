import pickle

import cvxpy as cp
import latent_oracles
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import penprec
from penprec import (
    ExistenceError,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionEdges,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    plotting,
    solve,
    solve_path,
)
from penprec.inference import bootstrap, debias
from penprec.latent import solver
from penprec.penalties import L1, MCP, SCAD, LowRank, Ridge

J, CHAIN = np.ones((2, 2)), np.eye(30, k=1) + np.eye(30, k=-1)


def confounded(count, n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(30), np.linalg.inv(np.eye(30) - 0.35 * CHAIN), n)
    return X + rng.normal(size=(n, count)) @ rng.normal(0, 0.8, (count, 30))


def report_on(*problem, **options):
    try:
        return solve(*problem, **options).existence
    except ExistenceError as error:
        return error.report


UNATTAINED = np.linalg.inv([[2, -0.5, -0.5], [-0.5, 1, 0], [-0.5, 0, 1]])
INDEFINITE = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


@pytest.mark.parametrize(
    ("S", "penalty", "latent", "verdict"),
    [
        (np.diag([1.0, 0]), L1(0.1), LowRank(0.2), "does_not_exist"),
        (J, L1(0.1), LowRank(0.1), "exists"),
        (J, MCP(0.1), LowRank(0.2), "does_not_exist"),
        (J, L1(0.1), LowRank(0.0, 1), "does_not_exist"),
        (J, L1(0.1), LowRank(0.2, 1), "exists"),
        (UNATTAINED, L1(0.1), LowRank(0.0, 1), "undetermined"),
        (UNATTAINED, L1(0.1), LowRank(0.0), "exists"),
        (J, None, LowRank(0.2), "does_not_exist"),
        # The least eigenvalue is −0.8, and the dual point can raise it by at most 2 · min(α, β).
        (INDEFINITE, L1(0.6), LowRank(0.45), "exists"),
        (INDEFINITE, L1(0.6), LowRank(0.35), "does_not_exist"),
        (INDEFINITE, L1(0.35), LowRank(0.6), "does_not_exist"),
    ],
)
def test_known_verdicts(S, penalty, latent, verdict):
    report = report_on(S, penalty, latent=latent)
    assert report.verdict == verdict and report.verify() == (verdict != "undetermined")


def test_the_objective_where_the_split_is_not_unique():
    assert solve(J, L1(0.1), latent=LowRank(0.1)).objective == pytest.approx(-0.33927, abs=1e-4)


@pytest.mark.parametrize("steps", [solver.MAX_STEPS, 1], ids=["sweeps", "admm"])
@pytest.mark.parametrize(("n", "alpha", "beta"), [(100, 0.1, 0.3), (6, 0.3, 0.8), (100, 0.3, 0.1)])
def test_optima_agree_with_a_conic_solver(n, alpha, beta, steps, monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", steps)
    S = np.cov(confounded(2, n)[:, :8].T)
    A, L = cp.Variable((8, 8), symmetric=True), cp.Variable((8, 8), PSD=True)
    cost = alpha * cp.sum(cp.abs(cp.multiply(1 - np.eye(8), A))) + beta * cp.trace(L)
    best = cp.Problem(cp.Maximize(cp.log_det(A - L) - cp.trace(S @ (A - L)) - cost)).solve(
        "CLARABEL"
    )
    found = solve(S, L1(alpha), latent=LowRank(beta), tol=1e-7)
    assert found.n_factors and found.objective == pytest.approx(best, abs=2e-6)
    np.testing.assert_allclose(found.precision, A.value - L.value, atol=2e-3)
    rough = solve(S, L1(alpha), latent=LowRank(beta), tol=0.1)
    assert -1e-7 <= found.objective - rough.objective <= rough.duality_gap + 1e-9


@pytest.mark.parametrize("penalty", [L1(0.05), MCP(0.1), SCAD(0.1)], ids=repr)
@pytest.mark.parametrize("latent", [LowRank(0.5), LowRank(rank=2), LowRank(0.2, 1)], ids=repr)
def test_fits_are_stationary_in_any_units(penalty, latent):
    S, units = np.corrcoef(confounded(2).T), np.outer(*[np.geomspace(1e-5, 1e5, 30)] * 2)
    found = solve(S, penalty, latent=latent, tol=1e-6)
    assert latent_oracles.residual(S, found) <= 1e-6 and 0 < found.n_factors <= (latent.rank or 30)
    scaled = solve(S * units, penalty, latent=latent, standardise=True, tol=1e-6)
    np.testing.assert_allclose(scaled.precision * units, found.precision, atol=2e-3)


def test_a_path_starts_empty_and_a_large_beta_gives_the_lasso():
    S = np.corrcoef(confounded(2).T)
    path = solve_path(S, L1(), 6, latent=LowRank(rank=2), alpha_min_ratio=0.3)
    assert path.n_edges[0] == 0 < path.n_edges[1] and all(each.n_factors == 2 for each in path)
    plain, found = solve(S, L1(0.1), tol=1e-8), solve(S, L1(0.1), latent=LowRank(50.0), tol=1e-8)
    np.testing.assert_allclose(found.precision, plain.precision, atol=1e-6)


def test_the_graph_is_the_sparse_part_and_the_law_is_the_whole(tmp_path):
    X = pd.DataFrame(confounded(2), columns=[f"v{k}" for k in range(30)])
    model = PenalisedPrecision(MCP(0.1), latent=LowRank(rank=2), standardise=True).fit(X)
    model.save(tmp_path / "model")
    for each in model, penprec.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        whole = each.sparse_part_ - each.loadings_ @ each.loadings_.T
        np.testing.assert_allclose(each.covariance_, np.linalg.inv(whole), atol=1e-9)
        assert each.score(X) == pytest.approx(
            stats.multivariate_normal(X.mean(), each.covariance_).logpdf(X).mean()
        )
        assert (
            len(each.edges())
            == each.n_edges_
            == np.count_nonzero(np.triu(each.partial_correlation_, 1))
            < 40
        )
        assert (
            each.to_frame("loadings").index.equals(X.columns) and "Hidden factors" in each.summary()
        )
    assert plotting.plot_loadings(model).images[0].get_array().shape == (2, 30)
    assert (
        len(plotting.plot_network(model.solution_).collections[0].get_segments()) == model.n_edges_
    )
    pyplot.close("all")
    with pytest.raises(ValueError, match="hidden factors"):
        debias(model)
    assert "lower" not in bootstrap(model, X, 2).edges()


@pytest.mark.parametrize(
    "selector",
    [
        PenalisedPrecisionIC(alphas=30),
        PenalisedPrecisionIC(alphas=20, refit_unpenalised=True),
        PenalisedPrecisionCV(MCP(), alphas=10, cv=3),
        PenalisedPrecisionStARS(threshold=0.02, n_subsamples=5, alphas=10, random_state=0),
        PenalisedPrecisionEdges(n_edges=29),
    ],
    ids=lambda each: type(each).__name__,
)
def test_selectors_find_the_factors_and_the_graph(selector):
    model = selector.set_params(latent=LowRank()).fit(confounded(2))
    assert model.n_factors_ == model.latent_.rank == 2 and (model.adjacency_ != CHAIN).sum() <= 30
    X = confounded(0)
    assert model.fit(X).n_factors_ == 0
    np.testing.assert_array_equal(model.precision_, model.set_params(latent=None).fit(X).precision_)


@pytest.mark.parametrize(
    ("penalty", "latent", "error", "message"),
    [
        (L1(), LowRank(), ValueError, "beta or rank"),
        (L1(), 2, TypeError, "LowRank"),
        (Ridge(), LowRank(1), ValueError, "concave"),
    ],
)
def test_bad_input_is_named(penalty, latent, error, message):
    with pytest.raises(error, match=message):
        solve(np.eye(3), penalty, latent=latent)


def test_a_short_stress_run_has_no_fault():
    assert list(map(latent_oracles.outcome, range(25))).count("converged") > 15
