"""The scikit-learn interface: the same answers, and each intended difference."""

import inspect
import warnings

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import covariance as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut

import penprec
from penprec import GraphicalLasso, GraphicalLassoCV, graphical_lasso
from penprec.datasets import make_chain, make_factor
from penprec.penalties import L1

X = make_chain(150, 14, random_state=0).X + 3
S = oracles.covariance(X)
TIGHT = {"tol": 1e-10, "enet_tol": 1e-12, "max_iter": 2000}


def strong_factors(n, p, noise, seed):
    random = np.random.default_rng(seed)
    data = random.normal(size=(n, 2)) @ random.normal(size=(2, p))
    data += noise * random.normal(size=(n, p))
    return data / data.std(axis=0)


@pytest.mark.parametrize("name", ["GraphicalLasso", "GraphicalLassoCV", "graphical_lasso"])
def test_signatures_match(name):
    ours, expected = (
        [(each.name, each.kind, each.default) for each in signature.parameters.values()]
        for signature in (inspect.signature(getattr(module, name)) for module in (penprec, theirs))
    )
    assert ours == expected


@pytest.mark.parametrize("assume_centered", [False, True])
def test_results_match(assume_centered):
    data, options = X - 2.9, {"assume_centered": assume_centered, **TIGHT}
    ours = GraphicalLasso(0.1, **options).fit(data)
    expected = theirs.GraphicalLasso(0.1, **options).fit(data)
    for name in "precision_", "covariance_", "location_", "n_features_in_":
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-7)
    for name, argument in ("score", data), ("mahalanobis", data), ("error_norm", S):
        assert_allclose(getattr(ours, name)(argument), getattr(expected, name)(argument), 1e-6)
    assert ours.costs_[-1][0] == pytest.approx(expected.costs_[-1][0], abs=1e-8)


def test_the_one_cost_has_a_true_gap():
    _, precision, [(_, gap)] = graphical_lasso(S, 0.05, tol=1e-2, return_costs=True)
    best = theirs.graphical_lasso(S, 0.05, **TIGHT)[1]
    shortfall = oracles.objective(S, best, L1(0.05)) - oracles.objective(S, precision, L1(0.05))
    assert 0 < shortfall <= gap <= 1e-2


@pytest.mark.parametrize("mode", ["cd", "lars"])
@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-5])
def test_the_default_max_iter_solves_ill_conditioned_problems(mode, alpha):
    data = strong_factors(12, 40, 0.1, seed=3)
    model = GraphicalLasso(alpha, mode=mode).fit(data)
    assert oracles.residual(oracles.covariance(data), model.precision_, L1(alpha)) <= 1e-4
    assert model.n_iter_ < model.max_iter


def test_a_tiny_max_iter_stops_early_and_says_so():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = GraphicalLasso(0.01, max_iter=2).fit(strong_factors(12, 40, 0.1, seed=3))
    assert (model.n_iter_, model.solution_.converged) == (2, False)


def test_a_tight_enet_tol_adds_accuracy_and_an_impossible_one_is_harmless():
    residuals = [
        oracles.residual(S, GraphicalLasso(0.05, enet_tol=enet_tol).fit(X).precision_, L1(0.05))
        for enet_tol in (1e-4, 1e-10, 1e-30)
    ]
    assert residuals[1] <= 1e-10 < residuals[0] <= 1e-4
    assert residuals[2] <= 1e-4


def test_verbose_prints_the_measured_gap(capsys):
    GraphicalLasso(0.1).fit(X)
    assert not capsys.readouterr().out
    model = GraphicalLasso(0.1, verbose=True).fit(X)
    assert f"{model.solution_.duality_gap:.3e}" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::penprec.SuspiciousFitWarning")
def test_an_infinite_alpha_gives_the_empty_graph():
    assert_allclose(GraphicalLasso(np.inf).fit(X).precision_, np.diag(1 / X.var(axis=0)))
    results = GraphicalLassoCV(alphas=[0.1, np.inf, 50.0]).fit(X).cv_results_
    assert results["alphas"].tolist() == [np.inf, 50.0, 0.1, 0.0]
    assert results["mean_test_score"][0] == pytest.approx(results["mean_test_score"][1])


@pytest.mark.parametrize("alphas", [4, 3, [0.02, 0.3, 0.1]])
def test_cross_validation_matches(alphas):
    options = {"alphas": alphas, "n_refinements": 2, "cv": 3, **TIGHT}
    ours, expected = GraphicalLassoCV(**options).fit(X), theirs.GraphicalLassoCV(**options).fit(X)
    assert ours.alpha_ == pytest.approx(expected.alpha_)
    assert ours.cv_results_.keys() == expected.cv_results_.keys()
    for key, values in expected.cv_results_.items():
        assert_allclose(ours.cv_results_[key], values, atol=1e-6)
    assert_allclose(ours.precision_, expected.precision_, atol=1e-6)


def held_out_score(data, alpha):
    scores = []
    for train, test in KFold().split(data):
        precision = GraphicalLasso(alpha, tol=1e-7).fit(data[train]).precision_
        scores.append(theirs.log_likelihood(oracles.covariance(data[test]), precision))
    return np.mean(scores)


@pytest.mark.parametrize(
    "data",
    [strong_factors(150, 10, 0.1, seed=1), make_factor(60, 40, random_state=2).X],
    ids=["tiny alpha", "grid cut short"],
)
def test_the_chosen_alpha_is_the_best_of_a_wide_grid(data):
    model = GraphicalLassoCV().fit(data)
    results, score = model.cv_results_, held_out_score(data, model.alpha_)
    assert len(results["alphas"]) == 17
    assert results["mean_test_score"][:-1].max() == pytest.approx(score, abs=2e-3)
    rivals = model.alpha_ * np.array([0.03, 0.1, 0.5, 2, 5])
    assert score > max(held_out_score(data, alpha) for alpha in rivals)


def test_a_small_max_iter_does_not_change_the_choice():
    assert GraphicalLassoCV(max_iter=9).fit(X).alpha_ == GraphicalLassoCV().fit(X).alpha_


def test_one_candidate_is_enough():
    assert GraphicalLassoCV(alphas=[0.3]).fit(X).alpha_ == 0.3
    assert len(GraphicalLassoCV(alphas=1).fit(X).cv_results_["alphas"]) == 5


def test_a_column_that_is_constant_in_one_fold_is_scored():
    model = GraphicalLassoCV().fit(np.c_[X, np.arange(len(X)) == 0])
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert 0.3 < model.alpha_ / GraphicalLassoCV().fit(X).alpha_ < 3


@pytest.mark.parametrize("data", [X[:12], np.c_[X, X[:, 0] - X[:, 1]]], ids=["wide", "collinear"])
def test_the_unpenalised_score_is_minus_infinity_without_an_estimate(data):
    with warnings.catch_warnings(action="error"):
        scores = GraphicalLassoCV(alphas=[0.3, 0.1], cv=3).fit(data).cv_results_["mean_test_score"]
    assert np.isfinite(scores[:-1]).all()
    assert scores[-1] == -np.inf


@pytest.mark.parametrize("assume_centered", [False, True])
def test_single_test_rows_are_scored_about_the_training_mean(assume_centered):
    data, options = X[:20, :4] - 2.5, {"assume_centered": assume_centered, "tol": 1e-8}
    model = GraphicalLassoCV(alphas=[0.2], cv=LeaveOneOut(), **options).fit(data)
    expected = GraphicalLasso(0.2, **options).fit(data[1:]).score(data[:1])
    assert model.cv_results_["split0_test_score"][0] == pytest.approx(expected)


def test_groups_reach_the_splitter_and_workers_change_nothing():
    groups = np.arange(len(X)) % 3
    grouped = GraphicalLassoCV(cv=GroupKFold(3), n_jobs=2).fit(X, groups=groups)
    listed = GraphicalLassoCV(cv=GroupKFold(3).split(X, groups=groups)).fit(X)
    for key, values in listed.cv_results_.items():
        assert_array_equal(grouped.cv_results_[key], values)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_choice_does_not_depend_on_a_common_unit(unit):
    scaled, plain = GraphicalLassoCV().fit(X * unit), GraphicalLassoCV().fit(X)
    assert scaled.alpha_ / unit**2 == pytest.approx(plain.alpha_)
    assert_allclose(scaled.precision_ * unit**2, plain.precision_, atol=1e-3)
