import numpy as np
import oracles
import pytest
from sklearn.base import clone

from penprec import (
    ExistenceError,
    PenalisedPrecisionEdges,
    PenalisedPrecisionIC,
    SuspiciousFitWarning,
)
from penprec.penalties import L1, MCP, MTP2, Log


@pytest.mark.parametrize("penalty", [L1(), MCP(), Log()], ids=repr)
@pytest.mark.parametrize("n_edges, expected", [(0, 0), (1, 1), (11, 11), (28, 28), (0.5, 14)])
def test_the_target_is_met(chain, penalty, n_edges, expected):
    model = PenalisedPrecisionEdges(penalty, n_edges=n_edges).fit(chain)
    assert np.count_nonzero(np.triu(model.precision_, 1)) == expected
    assert (np.diff(model.alphas_) < 0).all()
    assert model.path_.n_edges.tolist() == model.selection_.n_edges.tolist()


def test_edges_that_enter_together_give_the_nearest_graph():
    S = np.kron(np.eye(3), [[1, 0.5], [0.5, 1]])
    with pytest.warns(SuspiciousFitWarning, match="gives 2 edges.*with 3"):
        PenalisedPrecisionEdges(n_edges=2, covariance="precomputed").fit(S)


@pytest.mark.parametrize("n_edges", [-1, 29, 3.0])
def test_an_impossible_target_is_refused(chain, n_edges):
    with pytest.raises(ValueError, match="n_edges"):
        PenalisedPrecisionEdges(n_edges=n_edges).fit(chain)


def test_the_refit_matches_the_covariances_on_the_chosen_graph(chain):
    penalised = PenalisedPrecisionIC().fit(chain)
    model = PenalisedPrecisionIC(refit_unpenalised=True, tol=1e-8).fit(chain)
    graph, S = penalised.precision_ != 0, oracles.covariance(chain)
    assert np.array_equal(model.precision_ != 0, graph)
    np.testing.assert_allclose(model.covariance_[graph], S[graph], rtol=1e-6)
    again = clone(model.best_estimator_).fit(chain)
    np.testing.assert_allclose(again.precision_, model.precision_, rtol=1e-5)


def test_the_refit_keeps_a_forbidden_sign(chain):
    X = chain * (-1) ** np.arange(8)
    model = PenalisedPrecisionEdges(MTP2(), n_edges=8, refit_unpenalised=True).fit(X)
    assert model.best_estimator_.penalty.positive == np.inf
    assert np.triu(model.precision_, 1).max() == 0


def test_a_refit_that_does_not_exist_is_refused(chain):
    X = np.c_[chain, chain[:, 0]]
    with pytest.raises(ExistenceError, match=r"(?s)refit_unpenalised=False.*0 and 8"):
        PenalisedPrecisionEdges(n_edges=3, refit_unpenalised=True).fit(X)
