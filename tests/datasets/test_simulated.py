import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from penprec import datasets

GRAPHS = [
    datasets.make_chain,
    datasets.make_grid,
    datasets.make_hub,
    datasets.make_scale_free,
    datasets.make_random,
]
ALL = [*GRAPHS, datasets.make_factor]


@pytest.mark.parametrize("make", ALL)
@pytest.mark.parametrize("p", [1, 2, 3, 47, 230])
def test_the_parts_agree(make, p):
    data = make(5, p, random_state=0)
    assert data.X.shape == (5, p)
    assert_array_equal(data.precision, data.precision.T)
    assert_array_equal(data.covariance, data.covariance.T)
    assert_array_equal(data.covariance.diagonal(), 1)
    assert_allclose(data.precision @ data.covariance, np.eye(p), atol=1e-12)
    assert_array_equal(data.adjacency, (data.precision != 0) & ~np.eye(p, dtype=bool))


@pytest.mark.parametrize("make", ALL)
def test_the_sample_has_the_stated_covariance(make):
    data = make(50_000, 12, random_state=1)
    assert_allclose(data.X.T @ data.X / 50_000, data.covariance, atol=0.025)


@pytest.mark.parametrize("make", ALL)
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_fixes_the_sample(make, seed):
    first, again, other = (make(3, 210, random_state=seed(s)).X for s in (4, 4, 5))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("make", GRAPHS)
@pytest.mark.parametrize("p", [10, 230])
def test_margin_is_the_least_eigenvalue_before_scaling(make, p):
    data = make(1, p, weight=-0.7, margin=0.05, random_state=2)
    root = np.sqrt(data.precision.diagonal())
    unit = data.precision / np.outer(root, root)
    unscaled = unit * 0.7 / np.abs(unit[data.adjacency]).max()
    assert_allclose(np.abs(unscaled[data.adjacency]), 0.7)
    assert_allclose(np.linalg.eigvalsh(unscaled)[0], 0.05)


def test_the_default_hub_model():
    edges = np.zeros((100, 100))
    for hub in range(0, 100, 20):
        edges[hub, hub + 1 : hub + 20] = edges[hub + 1 : hub + 20, hub] = 0.3
    covariance = np.linalg.inv(edges + (0.2 - np.linalg.eigvalsh(edges)[0]) * np.eye(100))
    root = np.sqrt(covariance.diagonal())
    assert_allclose(datasets.make_hub(1, 100).covariance, covariance / np.outer(root, root))


def test_the_shapes_of_the_graphs():
    degrees = datasets.make_grid(1, 8).adjacency.sum(axis=0)
    assert degrees.tolist() == [2, 3, 2, 3, 4, 2, 2, 2]
    tree = datasets.make_scale_free(1, 500, random_state=0).adjacency
    assert tree.sum() == 2 * 499
    assert connected_components(tree)[0] == 1
    assert tree.sum(axis=0).max() > 20  # Uniform attachment would give about 10.
    random = datasets.make_random(1, 500, degree=6, random_state=0).adjacency
    assert random.sum() / 500 == pytest.approx(6, abs=0.5)
    assert_allclose(datasets.make_random(1, 5, degree=0).precision, np.eye(5))


def test_the_factor_model_is_low_rank_plus_noise():
    covariance = datasets.make_factor(1, 30, n_factors=4, explained=0.8).covariance
    assert np.linalg.matrix_rank(covariance - 0.2 * np.eye(30), tol=1e-10) == 4


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (datasets.make_chain, "n_samples", 0),
        (datasets.make_grid, "n_features", 2.5),
        (datasets.make_chain, "weight", np.nan),
        (datasets.make_chain, "margin", 0),
        (datasets.make_chain, "margin", 1e-20),
        (datasets.make_hub, "group_size", 0),
        (datasets.make_random, "degree", -1),
        (datasets.make_factor, "explained", 1),
        (datasets.make_factor, "random_state", "seed"),
    ],
)
def test_a_bad_parameter_is_named(make, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make(**{"n_samples": 5, "n_features": 5, name: value})
