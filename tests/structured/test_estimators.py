"""The reference fits, the forms of a graph, and scikit-learn's manners."""

import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.covariance import GraphicalLasso
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from penprec import ExistenceError, PenalisedPrecision
from penprec.datasets import make_chain
from penprec.penalties import L1
from penprec.structured import (
    CorrelationModel,
    CovarianceGraphModel,
    DAGModel,
    EquicorrelationModel,
    LinearConcentrationModel,
    LinearCovarianceModel,
    UndirectedGraphModel,
)

MODELS = {
    "undirected": UndirectedGraphModel,
    "covariance_graph": CovarianceGraphModel,
    "dag": DAGModel,
}
CYCLE = [("a", "b"), ("b", "c"), ("c", "d"), ("a", "d")]
BAND = [np.eye(4), np.eye(4, k=1) + np.eye(4, k=-1)]
EVERY_MODEL = [
    *(model(CYCLE) for model in MODELS.values()),
    UndirectedGraphModel(CYCLE[:3]),
    LinearConcentrationModel(BAND),
    LinearCovarianceModel(BAND),
    CorrelationModel(),
    EquicorrelationModel(),
]


@pytest.fixture
def frame():
    return pd.DataFrame(make_chain(60, 4, random_state=0).X, columns=list("abcd"))


@pytest.mark.parametrize("kind", MODELS)
def test_the_fits_of_r(marks, kind):
    expected = marks[kind]
    model = MODELS[kind](expected["adjacency"], covariance="precomputed")
    model.fit(marks["S"], n_samples=marks["n"])
    assert_allclose(model.covariance_, expected["covariance"], rtol=1e-6, atol=0)
    assert model.deviance_ == pytest.approx(expected["deviance"], abs=1e-6)
    assert model.df_ == expected["df"]


@pytest.mark.parametrize("model", EVERY_MODEL, ids=lambda model: type(model).__name__)
def test_the_shared_methods(model, frame):
    model = pickle.loads(pickle.dumps(clone(model).fit(frame)))
    law = stats.multivariate_normal(frame.mean(), model.covariance_)
    likelihood, k = law.logpdf(frame).sum(), model.n_parameters_
    best = stats.multivariate_normal(frame.mean(), frame.cov(ddof=0)).logpdf(frame).sum()
    assert_allclose(model.precision_ @ model.covariance_, np.eye(4), atol=1e-12)
    assert_allclose([model.log_likelihood_, 60 * model.score(frame)], likelihood)
    assert model.deviance_ == pytest.approx(2 * (best - likelihood))
    assert_allclose([model.aic_, model.bic_], -2 * likelihood + np.array([2, np.log(60)]) * k)
    assert model.df_ == 10 - k
    assert_allclose((model.transform(frame) ** 2).sum(axis=1), model.mahalanobis(frame))
    strongest = model.edges().iloc[0]
    assert model.to_frame().loc[strongest.source, strongest.target] == pytest.approx(
        strongest.partial_correlation
    )
    assert f"on {10 - k} degrees of freedom" in model.summary()
    assert model.score_residual_ < 1e-8
    assert model.existence_.verdict == "exists"


@pytest.mark.parametrize("model", EVERY_MODEL[:4], ids=lambda model: type(model).__name__)
def test_units_order_and_weights_do_not_matter(model, frame):
    expected, units = clone(model).fit(frame), np.array([1e-9, 1.0, 1e9, 3.0])
    scaled = clone(model).fit((frame * units)[list("dcba")])
    rescaled = scaled.covariance_[::-1, ::-1] / np.outer(units, units)
    assert_allclose(rescaled, expected.covariance_, atol=1e-7)
    assert scaled.deviance_ == pytest.approx(expected.deviance_)
    assert expected.ebic(0.5) == pytest.approx(expected.bic_ + 2 * np.log(4) * len(model.graph))
    weights = np.arange(60) % 3
    weighted = clone(model).fit(frame, sample_weight=weights)
    repeated = clone(model).fit(frame.loc[frame.index.repeat(weights)])
    assert_allclose(weighted.precision_, repeated.precision_, atol=1e-7)
    assert weighted.deviance_ == pytest.approx(repeated.deviance_)


@parametrize_with_checks([model([]) for model in MODELS.values()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_form_of_a_graph(frame):
    graph = nx.Graph(CYCLE)
    matrix = nx.to_numpy_array(graph)
    fitted = UndirectedGraphModel(CYCLE).fit(frame[list("cadb")])
    forms = [
        graph,
        graph.edges,
        set(CYCLE),
        np.array(CYCLE),
        np.argwhere(matrix),
        matrix,
        matrix.astype(bool).tolist(),
        matrix + np.eye(4),
        sparse.csr_array(matrix),
        nx.to_pandas_adjacency(graph).loc[list("dbac"), list("bacd")],
        nx.cycle_graph(4),
        fitted,
        fitted.solution_,
        fitted.edges(),
        fitted.to_networkx(),
    ]
    for form in forms:
        assert np.array_equal(UndirectedGraphModel(form).fit(frame).adjacency_, matrix)


def test_two_pairs_are_not_a_matrix(frame):
    assert DAGModel([[0, 1], [1, 2]]).fit(frame).adjacency_.sum() == 2
    pair = frame[["a", "b"]]
    for graph in ([[0, 0], [1, 0]], [(1, 0)], np.array([[1, 0]])):
        assert DAGModel(graph).fit(pair).arrows().source.tolist() == ["b"]


@pytest.mark.parametrize("selector", [PenalisedPrecision(L1(0.45)), GraphicalLasso(0.45)])
def test_refitting_a_selected_graph(selector, frame):
    selected = clone(selector).fit(frame)
    model = UndirectedGraphModel(selected).fit(frame)
    assert 0 < model.df_ < 6
    assert np.array_equal(model.precision_ != 0, selected.precision_ != 0)
    assert np.isfinite(cross_val_score(model, frame, cv=2)).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DAGModel([*CYCLE[:3], ("d", "b")]), "cycle 'b' -> 'c' -> 'd' -> 'b'"),
        (DAGModel([("a", "a")]), "cycle 'a' -> 'a'"),
        (DAGModel(nx.Graph(CYCLE)), "undirected"),
        (DAGModel([("a", "dd")]), "unknown variable 'dd'. Did you mean 'd'"),
        (UndirectedGraphModel([("a", "z")]), "unknown variable 'z'"),
        (UndirectedGraphModel([(0, 4)]), "unknown variable '4'"),
        (CovarianceGraphModel(nx.empty_graph(["z"])), "unknown variable 'z'"),
        (UndirectedGraphModel(nx.DiGraph(CYCLE)), "is directed"),
        (UndirectedGraphModel(np.eye(4, k=1)), "not symmetric.*'a' and 'b'"),
        (UndirectedGraphModel(np.eye(3)), "4 variables"),
        (UndirectedGraphModel(np.eye(2)), "4 variables"),
        (UndirectedGraphModel(np.full((4, 4), np.nan)), "NaN"),
        (UndirectedGraphModel(["ab"]), "no pair"),
        (UndirectedGraphModel(None), "adjacency matrix"),
        (UndirectedGraphModel(PenalisedPrecision()), "not fitted"),
        (UndirectedGraphModel(CYCLE, tol=0), "tol"),
        (CovarianceGraphModel([], blocks=[["a", "b"], ["c"]]), "leaves out column 'd'"),
        (CovarianceGraphModel([], blocks=[list("abc"), list("cd")]), "repeats column 'c'"),
        (CovarianceGraphModel([("x", "y")], blocks={"x": list("abcd")}), "blocks.*'y'"),
        (LinearConcentrationModel([*BAND, BAND[0] - BAND[1]]), r"basis\[2\] is zero or"),
        (LinearConcentrationModel([np.eye(4, k=1)]), "not symmetric"),
        (LinearConcentrationModel(np.eye(4)), "list of"),
        (LinearConcentrationModel(BAND[1:]), "model is empty"),
        (LinearCovarianceModel([np.diag([1, 1, 1, 0])]), "model is empty"),
    ],
)
def test_bad_structure_is_named(model, message, frame):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(frame)


def test_a_refused_fit_leaves_nothing(frame):
    model = UndirectedGraphModel(CYCLE).fit(frame)
    with pytest.raises(ExistenceError, match="constant in column 'c'") as caught:
        model.fit(frame.assign(c=0.1))
    assert pickle.loads(pickle.dumps(caught.value)).report.variable_names == ("c",)
    for name in ("precision_", "deviance_", "df_", "adjacency_"):
        with pytest.raises(NotFittedError):
            getattr(model, name)


def test_statistics_ask_for_the_sample_size(marks):
    model = UndirectedGraphModel([], covariance="precomputed").fit(marks["S"])
    assert model.df_ == 10
    assert not hasattr(model, "bic_")
    with pytest.raises(ValueError, match="n_samples=n"):
        _ = model.deviance_


@pytest.mark.parametrize("model", [EVERY_MODEL[i] for i in (0, 1, 4, 5)])
def test_running_out_of_iterations_warns(model, frame):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not clone(model).set_params(max_iter=1).fit(frame).is_global_


def test_the_package_loads_on_first_use():
    code = "import penprec, sys; assert 'networkx' not in sys.modules; penprec.structured.DAGModel"
    subprocess.run([sys.executable, "-c", code], check=True)
