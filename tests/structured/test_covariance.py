"""Models that are linear in the covariance, and logarithmic Voronoi cells.

The numbered examples are from Alexandr and Hoşten, "Logarithmic Voronoi Cells for Gaussian Models".
"""

import networkx as nx
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from penprec import ExistenceError, SuspiciousFitWarning
from penprec.structured import (
    CorrelationModel,
    CovarianceGraphModel,
    DAGModel,
    EquicorrelationModel,
    LinearConcentrationModel,
    LinearCovarianceModel,
    UndirectedGraphModel,
)

seeds = given(st.integers(0, 2**32 - 1))
quick = settings(derandomize=True, deadline=None, max_examples=30)
GIVEN = {"covariance": "precomputed"}
ELLIPTOPE_POINT = np.array([[1, 1 / 2, 1 / 4], [1 / 2, 1, 1 / 3], [1 / 4, 1 / 3, 1]])
TWO_MODES = np.array(
    [[1211 / 4560, -217 / 3420, 1 / 30], [-217 / 3420, 827 / 2565, 1 / 9], [1 / 30, 1 / 9, 1]]
)
ONE_MODE = np.array(
    [[813 / 304, 103 / 76, 1 / 2], [103 / 76, 85 / 57, 1 / 3], [1 / 2, 1 / 3, 1 / 3]]
)


def likelihood(covariance, S):
    S = np.broadcast_to(S, np.shape(covariance))
    return -np.linalg.slogdet(covariance)[1] - np.linalg.solve(covariance, S).trace(0, -1, -2)


def score(covariance, S):
    precision = np.linalg.inv(covariance)
    roots = np.sqrt(np.diag(precision))
    return (precision @ S @ precision - precision) / np.outer(roots, roots)


def rows(rng, n, p):
    return rng.standard_normal((n, p)) @ (np.eye(p) + rng.standard_normal((p, p)) / np.sqrt(3 * p))


def conditional_fitting(S, graph, sweeps=300):
    """Iterative conditional fitting (Chaudhuri, Drton and Richardson), from the diagonal."""
    fit = np.diag(np.diag(S))
    for i in list(range(len(S))) * sweeps:
        rest = np.arange(len(S)) != i
        inverse = np.linalg.inv(fit[np.ix_(rest, rest)])
        pseudo = inverse[graph[i, rest]]
        cross = pseudo @ S[rest, i]
        weights = np.linalg.solve(pseudo @ S[np.ix_(rest, rest)] @ pseudo.T, cross)
        fit[i, graph[i]] = fit[graph[i], i] = weights
        fit[i, i] = S[i, i] - weights @ cross + fit[i, rest] @ inverse @ fit[rest, i]
    return fit


@quick
@seeds
def test_covariance_graphs_solve_their_score_equations(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 8)
    graph = np.triu(rng.random((p, p)) < 0.5, 1)
    graph, S = graph | graph.T, oracles.covariance(rows(rng, p + rng.choice([2, 40]), p))
    fit = CovarianceGraphModel(graph, **GIVEN).fit(S).covariance_
    free = graph | np.eye(p, dtype=bool)
    assert not fit[~free].any()
    assert np.abs(score(fit, S)[free]).max() < 1e-7
    assert likelihood(fit, S) >= likelihood(conditional_fitting(S, graph, 20), S) - 1e-9


@pytest.mark.parametrize("graph", [nx.cycle_graph(90), nx.gnp_random_graph(30, 0.7, seed=0)])
def test_many_parameters(graph):
    X = rows(np.random.default_rng(0), 2 * len(graph), len(graph))
    model = CovarianceGraphModel(graph, n_starts=3).fit(X)
    free = model.adjacency_ | np.eye(len(graph), dtype=bool)
    assert np.abs(score(model.covariance_, oracles.covariance(X))[free]).max() < 1e-7
    assert not model.is_global_


def test_independent_blocks_are_copied_even_if_n_is_below_p():
    X = rows(np.random.default_rng(0), 5, 9)
    model = CovarianceGraphModel([], blocks=np.arange(9).reshape(3, 3)).fit(X)
    assert_allclose(model.covariance_, oracles.covariance(X) * np.kron(np.eye(3), np.ones((3, 3))))
    assert (model.n_iter_, model.is_global_, model.df_) == (1, True, 27)


def test_linked_blocks():
    X = pd.DataFrame(rows(np.random.default_rng(0), 50, 6), columns=list("abcdef"))
    blocks = {"north": ["a", "f"], "centre": ["b"], "south": ["c", "d", "e"]}
    model = CovarianceGraphModel([("north", "centre"), ("centre", "south")], blocks=blocks).fit(X)
    assert not model.to_frame("covariance").loc[blocks["north"], blocks["south"]].any(axis=None)
    assert (model.df_, model.n_iter_, model.is_global_) == (6, 1, True)
    expected = conditional_fitting(oracles.covariance(X.to_numpy()), model.adjacency_)
    assert_allclose(model.covariance_, expected, atol=1e-9)


def test_a_path_has_a_precision_estimate_but_no_covariance_one():
    X = pd.DataFrame(rows(np.random.default_rng(0), 3, 3), columns=list("abc"))
    path = [("a", "b"), ("b", "c")]
    assert UndirectedGraphModel(path).fit(X).is_global_
    with pytest.raises(ExistenceError, match=r"does not exist.*connects columns 'a', 'b' and 'c'"):
        CovarianceGraphModel(path).fit(X)
    S = oracles.covariance(X.to_numpy())
    null = linalg.null_space(S, 1e-12)[:, 0]
    edge = nx.laplacian_matrix(nx.path_graph(3)).toarray() / np.outer(null, null)
    values = [likelihood(edge + size * np.eye(3), S) for size in (1e-4, 1e-6, 1e-8)]
    assert_allclose(np.diff(values), np.log(100), atol=0.01)


def test_a_dependency_that_the_graph_does_not_connect():
    X = rows(np.random.default_rng(0), 200, 5)
    X[:, 4] = X[:, 0]
    model = CovarianceGraphModel(nx.path_graph(5))
    with pytest.raises(ExistenceError, match="could not be proved"):
        model.fit(X)
    model.set_params(existence="local").fit(X)
    assert (model.existence_.verdict, model.is_global_) == ("undetermined", False)
    assert np.abs(score(model.covariance_, oracles.covariance(X))[model.adjacency_]).max() < 1e-7
    assert CovarianceGraphModel([(0, 1), (1, 4)]).fit(X).is_global_


def test_toeplitz_covariance():
    basis = [linalg.toeplitz(row) for row in np.eye(5)]
    X = 1e4 * rows(np.random.default_rng(0), 12, 5)
    model = LinearCovarianceModel(basis).fit(X)
    fit, precision = model.covariance_, model.precision_
    assert_allclose(fit, linalg.toeplitz(model.coefficients_))
    gradient = precision @ oracles.covariance(X) @ precision - precision
    assert_allclose(np.tensordot(basis, gradient) * 1e8, 0, atol=1e-6)


def test_compound_symmetry_is_a_projection_even_if_n_is_below_p():
    X, basis = rows(np.random.default_rng(0), 3, 6), [np.eye(6), np.ones((6, 6))]
    model = LinearCovarianceModel(basis).fit(X)
    assert model.is_global_
    assert_allclose(model.covariance_, LinearConcentrationModel(basis).fit(X).covariance_)
    for singular in (X - X.mean(axis=1, keepdims=True), X[:, [0] * 6]):
        for each in (model, LinearConcentrationModel(basis), EquicorrelationModel()):
            with pytest.raises(ExistenceError, match="does not exist"):
                each.fit(singular)


def test_correlation_models_with_a_singular_s():
    X = rows(np.random.default_rng(0), 50, 2)
    with pytest.raises(ExistenceError, match="does not exist"):
        CorrelationModel().fit(np.column_stack([X, X.sum(axis=1)]))
    # No correlation matrix has this null vector, so the likelihood stays bounded.
    X = np.column_stack([X, 0.3 * X.sum(axis=1)])
    fit = CorrelationModel().fit(X).covariance_
    assert np.abs(np.triu(score(fit, oracles.covariance(X)), 1)).max() < 1e-7


def test_unit_variance_models_warn_of_other_units():
    with pytest.warns(SuspiciousFitWarning, match="column 1. Standardise"):
        EquicorrelationModel().fit(rows(np.random.default_rng(0), 50, 3) * [1, 100, 1])


@quick
@seeds
def test_equicorrelation_beats_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 6)
    S = oracles.correlation(rows(rng, p + 1, p)) * rng.uniform(0.03, 1.5)
    model = EquicorrelationModel(**GIVEN).fit(S)
    grid = np.linspace(-1 / (p - 1), 1, 2000)[1:-1, None, None] * (1 - np.eye(p)) + np.eye(p)
    assert likelihood(model.covariance_, S) >= likelihood(grid, S).max() - 1e-12
    assert model.is_global_
    assert model.voronoi(S).in_cell == "yes"


def test_a_critical_point_below_2s_need_not_be_global():
    slope, S = np.diag([20.0] + [-1.0] * 20), 0.55 * np.eye(21)
    model = LinearCovarianceModel([slope], offset=np.eye(21), **GIVEN)
    membership = model.fit(np.eye(21)).voronoi(S)
    assert (membership.in_spectrahedron, membership.in_cell) == (True, "no")
    assert model.fit(S).solution_.objective >= -10.375
    assert not model.set_params(n_starts=1).fit(S).is_global_


def test_example_12():
    def sample(x, y, z):
        return np.array([[6, 1, x, y], [1, 7, 1, z], [x, 1, 8, 2], [y, z, 2, 9]])

    centre = sample(1 / 7, 1 / 28, 1 / 4)
    model = UndirectedGraphModel(nx.path_graph(4), **GIVEN).fit(sample(2, -3, 1))
    assert_allclose(model.covariance_, centre)
    for point in np.random.default_rng(0).uniform(-8, 8, (40, 3)):
        inside = np.linalg.eigvalsh(sample(*point))[0] > 0
        membership = model.voronoi(sample(*point))
        assert membership.in_spectrahedron == inside
        assert membership.in_cell == ("yes" if inside else "no")
    assert model.voronoi(centre + np.diag([0.01, 0, 0, 0])).in_cell == "no"


def test_example_18():
    def sample(x, y, z):
        return np.array(
            [
                [1, 1 / 2, x, y],
                [1 / 2, 2, z, 2 + z / 2],
                [x, z, 3, 3 / 2 + z],
                [y, 2 + z / 2, 3 / 2 + z, 4 + z],
            ]
        )

    model = DAGModel([(0, 1), (1, 3), (2, 3)], **GIVEN).fit(sample(0.2, 0.3, 0.7))
    assert_allclose(model.covariance_, sample(0, 1 / 2, 0), atol=1e-14)
    assert_allclose(model.residual_variances_, [1, 1.75, 3, 1.25])
    assert_allclose(model.arrows().coefficient, [1 / 2, 1, 1 / 2])
    for point in np.random.default_rng(0).uniform(-1.5, 1.5, (40, 3)):
        inside = np.linalg.eigvalsh(sample(*point))[0] > 0
        assert model.voronoi(sample(*point)).in_cell == ("yes" if inside else "no")
    moved = sample(0, 1 / 2, 0)
    moved[1, 2] = moved[2, 1] = 0.1
    assert not model.voronoi(moved).in_spectrahedron


@pytest.mark.parametrize("random_state", range(10))
def test_example_23_has_a_better_mode(random_state):
    model = CorrelationModel(random_state=random_state, **GIVEN).fit(TWO_MODES)
    assert likelihood(model.covariance_, TWO_MODES) == pytest.approx(-1.24750351572487, abs=1e-12)
    expected = [-0.73841, 0.213623, -0.0580265]
    assert_allclose(model.covariance_[[0, 1, 0], [1, 2, 2]], expected, atol=1e-6)
    assert not model.is_global_


def test_example_23_cells():
    model = CorrelationModel(**GIVEN).fit(ELLIPTOPE_POINT)
    assert model.is_global_
    outside, inside = model.voronoi(TWO_MODES), model.voronoi(ONE_MODE)
    assert (outside.in_spectrahedron, outside.in_cell) == (True, "no")
    assert likelihood(outside.better, TWO_MODES) == pytest.approx(-1.24750351572487)
    assert (inside.in_spectrahedron, inside.in_cell) == (True, "undetermined")
    assert not model.voronoi(np.eye(3)).in_spectrahedron
    assert_allclose(model.fit(ONE_MODE).covariance_, ELLIPTOPE_POINT, atol=1e-7)


@pytest.mark.parametrize("model", [CorrelationModel(**GIVEN), EquicorrelationModel(**GIVEN)])
@pytest.mark.parametrize("c", [-0.8, -0.3, 0.1, 0.5, 0.9])
def test_theorem_24(model, c):
    model.fit([[1, c], [c, 1]])
    least = abs(c) * (abs(c) - 1) / (abs(c) + 1)
    for b in np.sign(c) * np.array([0.6 * least, -1e-6, 0, 1e-6, 0.1, 2]):
        a = (b * c**2 - c**3 + b + c) / (2 * c)
        shift = np.sqrt(a**2 - b**2) / 2
        membership = model.voronoi([[a + shift, b], [b, a - shift]])
        assert membership.in_spectrahedron
        assert membership.in_cell == ("yes" if b * c >= 0 else "no")


@pytest.mark.parametrize("a", [0.2, 0.49, 0.5, 0.51, 3])
def test_theorem_24_at_zero(a):
    membership = CorrelationModel(**GIVEN).fit(np.eye(2)).voronoi(np.diag([a / 2, 3 * a / 2]))
    assert membership.in_spectrahedron
    assert membership.in_cell == ("yes" if a >= 0.5 else "no")


def test_nearly_collinear_variables_converge():
    rng = np.random.default_rng(0)
    X = 0.02 * rng.standard_normal((50, 6)) + rng.standard_normal((50, 1))
    model = CovarianceGraphModel(nx.cycle_graph(6), n_starts=2).fit(X)
    assert np.abs(score(model.covariance_, oracles.covariance(X))[model.adjacency_]).max() < 1e-7


def test_a_local_search_that_runs_away_says_so():
    X = rows(np.random.default_rng(0), 3, 4)
    model = CovarianceGraphModel(nx.complete_graph(4), existence="local", n_starts=2)
    with pytest.warns(ConvergenceWarning, match="running away"):
        model.fit(X)
    assert model.existence_.verdict == "does_not_exist"
    assert np.isfinite(model.score(X))
