"""Undirected graphs, linear concentration models and DAGs, against their defining equations."""

import cvxpy as cp
import networkx as nx
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from penprec import ExistenceError, PenalisedPrecision, SuspiciousFitWarning
from penprec.penalties import L1
from penprec.structured import (
    CovarianceGraphModel,
    DAGModel,
    LinearConcentrationModel,
    LinearCovarianceModel,
    UndirectedGraphModel,
)

seeds = given(st.integers(0, 2**32 - 1))
quick = settings(derandomize=True, deadline=None, max_examples=60)


def random_graph(rng, p):
    upper = np.triu(rng.random((p, p)) < rng.uniform(0.1, 0.9), 1)
    return upper | upper.T


def rows(rng, n, p):
    return rng.standard_normal((n, p)) @ (np.eye(p) + rng.standard_normal((p, p)) / 3)


def basis_of(adjacency):
    units = np.eye(len(adjacency))
    pairs = np.argwhere(np.triu(adjacency + units))
    return [np.outer(units[i], units[j]) + np.outer(units[j], units[i]) for i, j in pairs]


def verdict(model, X):
    try:
        return model.fit(X).existence_.verdict
    except ExistenceError as error:
        return error.report.verdict


def assert_completes(model, S, tolerance=1e-7):
    free = model.adjacency_ | np.eye(len(S), dtype=bool)
    assert not model.precision_[~free].any()
    assert np.linalg.eigvalsh(model.precision_)[0] > 0
    error = (np.linalg.inv(model.precision_) - S) / np.sqrt(np.outer(np.diag(S), np.diag(S)))
    assert np.abs(error[free]).max() < tolerance


@quick
@seeds
def test_undirected_fits_match_s_on_the_graph(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 10)
    graph, X = random_graph(rng, p), rows(rng, 30, p)
    model = UndirectedGraphModel(graph).fit(X)
    assert_completes(model, oracles.covariance(X))
    assert model.is_chordal_ == nx.is_chordal(nx.from_numpy_array(graph))
    general = LinearConcentrationModel(basis_of(graph)).fit(X)
    assert_completes(general, oracles.covariance(X))
    assert general.deviance_ == pytest.approx(model.deviance_, abs=1e-6)


@pytest.mark.parametrize("graph", [nx.path_graph(400), nx.cycle_graph(400)])
def test_far_fewer_samples_than_variables(graph):
    X = np.random.default_rng(0).standard_normal((6, 400))
    model = UndirectedGraphModel(graph).fit(X)
    assert_completes(model, oracles.covariance(X))
    assert model.deviance_ == np.inf
    assert np.isfinite(model.bic_)


@pytest.mark.parametrize("graph", [nx.cycle_graph(4), nx.Graph({0: [1], 2: [3]})])
def test_bases_in_wild_units(graph):
    X = rows(np.random.default_rng(0), 30, 4)
    basis, units = basis_of(nx.to_numpy_array(graph, range(4))), np.array([1e-8, 1, 1e8, 1e3])
    for general, special in (
        (LinearConcentrationModel, UndirectedGraphModel),
        (LinearCovarianceModel, CovarianceGraphModel),
    ):
        fit = general(basis).fit(X * units).covariance_ / np.outer(units, units)
        assert_allclose(fit, special(graph).fit(X).covariance_, atol=1e-6)


def completion_margin(S, basis):
    """The largest least eigenvalue of a matrix with S's inner products with the basis."""
    W = cp.Variable(S.shape, symmetric=True)
    constraints = [cp.trace((W - S) @ each) == 0 for each in basis]
    return cp.Problem(cp.Maximize(cp.lambda_min(W)), constraints).solve(cp.CLARABEL)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_existence_against_semidefinite_programming():
    rng, seen = np.random.default_rng(0), []
    for trial in range(60):
        graph = random_graph(rng, 6) if trial % 2 else nx.to_numpy_array(nx.cycle_graph(4)) > 0
        X = rows(rng, rng.integers(3, 6) if trial % 2 else 3, len(graph))
        margin = completion_margin(oracles.correlation(X), basis_of(graph))
        if 1e-7 < margin < 1e-4:
            continue
        seen.append("exists" if margin > 1e-4 else "does_not_exist")
        assert verdict(UndirectedGraphModel(graph), X) == seen[-1]
        assert verdict(LinearConcentrationModel(basis_of(graph)), X) == seen[-1]
    assert min(seen.count("exists"), seen.count("does_not_exist")) > 10


@pytest.mark.parametrize("extra", [[], [("c", "d"), ("d", "e"), ("e", "f"), ("f", "c")]])
def test_a_singular_clique_is_named_and_the_remedy_works(extra):
    X = pd.DataFrame(rows(np.random.default_rng(0), 30, 6), columns=list("abcdef"))
    X["c"] = X.a + X.b
    graph = [("a", "b"), ("b", "c"), ("a", "c"), *extra]
    with pytest.raises(ExistenceError, match="columns 'a', 'b' and 'c' in a clique") as caught:
        UndirectedGraphModel(graph).fit(X)
    assert caught.value.report.verdict == "does_not_exist"
    adjacency = UndirectedGraphModel(graph).fit(X.assign(c=X.a**2)).adjacency_
    scope = {"PenalisedPrecision": PenalisedPrecision, "L1": L1, "np": np, "adjacency": adjacency}
    assert eval(str(caught.value).split("`")[1], scope).fit(X).solution_.converged
    assert UndirectedGraphModel(graph[1:]).fit(X).is_global_


def test_a_cycle_can_fail_although_its_cliques_are_definite():
    angles = np.array([0.0, 0.4, 0.8, 1.2])
    S = pd.DataFrame(np.cos(angles[:, None] - angles), columns=list("abcd"))
    with pytest.raises(ExistenceError, match=r"does not exist.*'a', 'b', 'c' and 'd'.*not chordal"):
        UndirectedGraphModel(nx.cycle_graph(4), covariance="precomputed").fit(S)


def test_an_indefinite_s_matters_only_on_the_graph():
    S = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    path = nx.to_numpy_array(nx.path_graph(3))
    for model, graph in ((UndirectedGraphModel, path), (LinearConcentrationModel, basis_of(path))):
        assert_completes(model(graph, covariance="precomputed").fit(S), S)
    full = 1 - np.eye(3)
    for model in (
        UndirectedGraphModel(full),
        DAGModel(np.triu(full)),
        LinearConcentrationModel(basis_of(full)),
    ):
        with pytest.raises(ExistenceError, match=r"does not exist.*indefinite"):
            model.set_params(covariance="precomputed").fit(S)


@quick
@seeds
def test_a_basis_that_hides_its_definite_members(seed):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((3, 5, 5))
    basis = noise + noise.transpose(0, 2, 1)
    basis[0] = oracles.covariance(rows(rng, 8, 5)) - 3 * basis[1] + basis[2]
    X = rows(rng, rng.choice([4, 20]), 5)
    model = LinearConcentrationModel(basis).fit(X)
    assert_allclose(model.precision_, np.tensordot(model.coefficients_, basis, 1), atol=1e-10)
    assert_allclose(np.tensordot(basis, model.covariance_ - oracles.covariance(X)), 0, atol=1e-5)


@quick
@seeds
def test_a_dag_is_least_squares(seed):
    rng = np.random.default_rng(seed)
    p = rng.choice([3, 8, 120])
    order = rng.permutation(p)
    arrows = np.triu(rng.random((p, p)) < rng.uniform(1, 6) / p, 1)[np.ix_(order, order)]
    X = rng.standard_normal((arrows.sum(axis=0).max() + 4, p))
    model, centred = DAGModel(arrows).fit(X), X - X.mean(axis=0)
    weights = np.zeros((p, p))
    for child, parents in enumerate(arrows.T):
        weights[parents, child] = np.linalg.lstsq(centred[:, parents], centred[:, child], None)[0]
    variances, root = (centred - centred @ weights).var(axis=0), np.eye(p) - weights
    assert_allclose(model.coefficients_, weights, atol=1e-9)
    assert_allclose(model.residual_variances_, variances)
    assert_allclose(model.precision_, root / variances @ root.T, atol=1e-8)
    moral = nx.moral_graph(nx.from_numpy_array(arrows, create_using=nx.DiGraph))
    assert set(map(frozenset, model.moral_graph().edges)) == set(map(frozenset, moral.edges))


@pytest.mark.parametrize(("known_mean", "least"), [(False, 5), (True, 4)])
def test_a_dag_needs_two_samples_more_than_its_most_parents(known_mean, least):
    X = pd.DataFrame(rows(np.random.default_rng(1), least, 8), columns=list("abcdefgh"))
    model = DAGModel([("a", "d"), ("b", "d"), ("c", "d"), ("d", "e")], assume_centered=known_mean)
    assert model.fit(X).residual_variances_.min() > 0
    with pytest.raises(ExistenceError, match=r"does not exist.*column 'd' on its parents.*too few"):
        model.fit(X[1:])


def test_collinear_parents_leave_an_estimate_that_is_not_unique():
    X = rows(np.random.default_rng(0), 30, 3)
    X[:, 1] = 2 * X[:, 0]
    with pytest.warns(SuspiciousFitWarning, match="parents of column 2 are collinear"):
        model = DAGModel([(0, 2), (1, 2)]).fit(X)
    assert model.log_likelihood_ == pytest.approx(DAGModel([(0, 2)]).fit(X).log_likelihood_)
    assert model.score_residual_ < 1e-12
    X[:, 2] = X[:, 0]
    assert verdict(model, X) == "does_not_exist"


def test_a_clique_within_rounding_of_singular_is_undetermined():
    S = np.array([[1, 1 - 1e-12], [1 - 1e-12, 1]])
    assert verdict(UndirectedGraphModel([(0, 1)], covariance="precomputed"), S) == "undetermined"


BARELY_ENOUGH = {
    "grid": nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12)),
    "regular": nx.random_regular_graph(4, 150, seed=0),
    "hubs": nx.barabasi_albert_graph(200, 2, seed=0),
}


@pytest.mark.parametrize("graph", BARELY_ENOUGH.values(), ids=BARELY_ENOUGH)
@pytest.mark.parametrize("spread", [0, 30])
def test_barely_enough_samples_take_few_iterations(graph, spread):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4, len(graph))) * 10 ** rng.uniform(-spread, spread, len(graph))
    model = UndirectedGraphModel(graph).fit(X)
    assert 100 < model.n_iter_ < 140 and model.is_global_
    scale = X.std(axis=0)
    precision, S = model.precision_ * np.outer(scale, scale), np.corrcoef(X.T)
    free = model.adjacency_ | np.eye(len(S), dtype=bool)
    assert not precision[~free].any() and np.linalg.eigvalsh(precision)[0] > 0
    assert np.abs(np.linalg.inv(precision) - S)[free].max() < 2e-8
    objective = np.linalg.slogdet(precision)[1] - np.vdot(S, precision) - 2 * np.log(scale).sum()
    assert model.solution_.objective == pytest.approx(objective, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "remedy"), [({"tol": 1e-16}, "raise tol"), ({"max_iter": 101}, "Raise max_iter")]
)
def test_newton_steps_on_a_graph_stop_with_a_remedy(options, remedy):
    X = np.random.default_rng(0).standard_normal((4, 200))
    with pytest.warns(ConvergenceWarning, match=remedy):
        model = UndirectedGraphModel(BARELY_ENOUGH["hubs"], **options).fit(X)
    assert model.n_iter_ < 160 and not model.is_global_
