"""The benchmark's judges, against known optima and against differences of their objectives."""

import numpy as np
import pytest
from sklearn.covariance import graphical_lasso

from benchmarks import suites
from benchmarks.checks import assess_l1
from benchmarks.model import NoResult, Sources
from penprec.datasets import make_chain, make_factor


def test_the_l1_residual_vanishes_only_at_the_optimum():
    S = np.corrcoef(make_chain(60, 8, random_state=0).X.T)
    optimum = graphical_lasso(S, 0.2, tol=1e-10, enet_tol=1e-12)[1]
    assert assess_l1(S, 0.2, optimum)["residual"] < 1e-7
    assert assess_l1(S, 0.25, optimum)["residual"] == pytest.approx(0.05, abs=1e-6)
    largest = np.abs(S - np.eye(8)).max()
    assert assess_l1(S, 0.2, np.eye(8)) == {"residual": pytest.approx(largest - 0.2), "degree": 0}
    assert assess_l1(S, 1.0, 2 * np.eye(8))["residual"] == pytest.approx(0.5)


@pytest.mark.parametrize("answer", [-np.eye(2), np.full((2, 2), np.nan)])
def test_an_invalid_answer_is_a_failure(answer):
    with pytest.raises(NoResult, match="failed"):
        assess_l1(np.eye(2), 0.1, answer)


def slopes(objective, size):
    """Differentiate along each entry; a step off the diagonal is shared by both triangles."""
    for i, j in zip(*np.triu_indices(size), strict=True):
        step = np.zeros((size, size))
        step[i, j] += 5e-7
        step[j, i] += 5e-7
        yield abs(objective(step) - objective(-step)) / 2e-6


@pytest.mark.parametrize("penalty", ["MCP", "SCAD"])
@pytest.mark.parametrize("seed", range(5))
def test_the_concave_residual_is_the_largest_slope_of_the_objective(penalty, seed):
    data = make_factor(1, 5, n_factors=2, random_state=seed)
    inputs = {"S": data.covariance, "alpha": 0.15, "penalty": penalty, "gamma": 3.0}
    inputs |= {"diagonal_rate": seed % 2, "diagonal_scale": 2.0}

    def assess(step):
        return suites.load("concave").assess(None, inputs, data.precision + step)

    expected = max(slopes(lambda step: assess(step)["objective"], 5))
    assert assess(0)["residual"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("rate", [0.0, 0.9])
def test_the_partial_residual_is_the_largest_slope_of_the_objective(rate):
    data = make_factor(1, 5, n_factors=2, random_state=0)
    root = np.sqrt(data.precision.diagonal())
    inputs = {"S": data.covariance, "alpha": 0.15, "rate": rate}

    def assess(step):
        moved = root * np.exp(step.diagonal() / 2)
        R = data.precision / np.outer(root, root) + step - np.diag(step.diagonal())
        return suites.load("partial").assess(None, inputs, R * np.outer(moved, moved))

    expected = max(slopes(lambda step: assess(step)["objective"], 5))
    assert assess(np.zeros((5, 5)))["residual"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", suites.names())
def test_a_suite_is_complete(name):
    suite = suites.load(name)
    assert len({case.name for case in suite.cases}) == len(suite.cases)
    assert all(contender.path.exists() for contender in suite.contenders)
    inputs, p = suite.warm_up.inputs(Sources()), suite.warm_up.p
    assert inputs["S"].shape[-2:] == (p, p) if "S" in inputs else inputs["X"].shape[1] == p
