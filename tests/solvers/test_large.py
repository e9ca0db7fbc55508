"""The route for many variables, run here on few by lowering its limits."""

import re
import tracemalloc

import joblib
import numpy as np
import oracles
import pytest
from distributed import Client, LocalCluster

from penprec import PenalisedPrecision, datasets, load, moments, solve, solve_path
from penprec.penalties import L1, MCP, AdaptiveL1
from penprec.solvers import dispatch, screening, wide


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr("penprec.moments.base.LARGEST_MATRIX", 100)
    monkeypatch.setattr(wide, "TILE", 128)
    monkeypatch.setattr(screening, "FITS_ANYWHERE", 100)
    monkeypatch.setattr(dispatch, "BLOCKS_WORTH_THREADS", 2)


def modules(n, count, size=30):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.standard_normal((n, count)), size, axis=1)
    X += rng.standard_normal(X.shape)
    return rng.permutation(X, axis=1) * rng.uniform(0.8, 1.2, count * size)


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("signs", [{}, {"negative": 0.9, "positive": np.inf}])
def test_tiles_give_the_answer_of_the_whole_matrix(standardise, signs):
    X = modules(200, 15)
    data, penalty = moments.empirical(X), L1(0.4 if standardise else 0.9, **signs)
    found = solve(data, penalty, standardise=standardise, tol=1e-8)
    assert "matrix" not in vars(data)
    expected = solve(oracles.covariance(X), penalty, standardise=standardise, tol=1e-8)
    assert found.n_edges > 1000
    np.testing.assert_allclose(found.precision, expected.precision, atol=1e-7)


@pytest.mark.parametrize("penalty", [L1(0.45), MCP(0.45)], ids=repr)
def test_no_square_matrix_is_formed(penalty):
    X, model = modules(150, 100), PenalisedPrecision(penalty, diagonal="auto", standardise=True)
    model.fit(X[:, :300])  # Compiles.
    tracemalloc.start()
    model.fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 8 * 3000**2


def test_dask_workers_give_the_same_answer():
    X, model = modules(200, 15), PenalisedPrecision(L1(0.4), standardise=True)
    expected = model.fit(X).precision_
    cluster = LocalCluster(n_workers=2, processes=False, dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        found = model.fit(X).precision_
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 1
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("read", [moments.empirical, oracles.covariance])
@pytest.mark.parametrize("family", [L1, MCP])
def test_a_block_too_large_is_refused_with_an_alpha_that_fits(monkeypatch, family, read):
    monkeypatch.setattr(screening, "available_memory", lambda: 48 * 200**2)
    data, options = read(modules(60, 15)), {"standardise": True, "diagonal": "auto"}
    with pytest.raises(MemoryError, match=r"At least \d+ variables .* GiB") as refusal:
        solve(data, family(0.1), **options)
    alpha = float(re.search(r"alpha=([\d.]+)", str(refusal.value))[1])
    assert solve(data, family(alpha), **options).n_edges > 0


def test_the_alpha_that_fits_is_found_from_a_sample(monkeypatch):
    monkeypatch.setattr(screening, "available_memory", lambda: 32 * 1000**2)
    data = moments.empirical(modules(30, 1, size=3000))
    with pytest.raises(MemoryError) as refusal:
        solve(data, L1(0.1), standardise=True)
    alpha = float(re.search(r"alpha=([\d.]+)", str(refusal.value))[1])
    linked = (abs(oracles.correlation(data.factor) - np.eye(3000)) > alpha).any(axis=0)
    assert 500 < linked.sum() < 1000


@pytest.mark.parametrize(("penalty", "diagonal"), [(L1(0.1), None), (MCP(0.3), "auto")], ids=repr)
def test_peak_memory_is_within_six_matrices(monkeypatch, penalty, diagonal):
    monkeypatch.undo()
    X = datasets.load_khan().X[:, :600]
    model = PenalisedPrecision(penalty, diagonal=diagonal, standardise=True).fit(X)
    tracemalloc.start()
    assert model.fit(X).precision_.shape == model.covariance_.shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 8 * 600**2


@pytest.mark.parametrize("standardise", [True, False])
def test_one_pass_over_the_tiles_serves_the_sparse_part_of_a_path(standardise, monkeypatch):
    X, scans, scan = modules(60, 100, size=4), [], wide.WideCorrelations._scan
    monkeypatch.setattr(
        wide.WideCorrelations, "_scan", lambda *given: scans.append(1) or scan(*given)
    )
    alphas = np.array([0.65, 0.55, 0.45]) * (1 if standardise else 2.5)
    found = solve_path(moments.empirical(X), L1(), alphas, standardise=standardise, tol=1e-8)
    assert len(scans) == 1
    expected = solve_path(oracles.covariance(X), L1(), alphas, standardise=standardise, tol=1e-8)
    assert found[-1].n_edges > 100
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one.precision, other.precision, atol=1e-7)


@pytest.mark.parametrize("signs", [{}, {"negative": 0.9, "positive": np.inf}])
def test_listed_adaptive_weights_give_the_dense_answer(signs, tmp_path):
    X, penalty = modules(200, 15), AdaptiveL1(0.02, pilot=L1(0.3), **signs)
    model = PenalisedPrecision(penalty, standardise=True, tol=1e-8).fit(X)
    expected = solve(oracles.covariance(X), penalty, standardise=True, tol=1e-8)
    assert model.solution_.penalty.weights is None and 100 < model.n_edges_ == expected.n_edges
    np.testing.assert_allclose(model.precision_, expected.precision, atol=1e-6)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").solution_.objective == pytest.approx(expected.objective)


def test_an_adaptive_path_of_wide_data_starts_at_its_first_edge(monkeypatch):
    monkeypatch.setattr("penprec.fitting._LARGEST_PILOT", 140)
    data = moments.empirical(modules(200, 3, size=150))
    path = solve_path(data, AdaptiveL1(), 5, alpha_min_ratio=0.8, standardise=True)
    assert path.n_edges[0] == 0 < path.n_edges[1] and "matrix" not in vars(data)
