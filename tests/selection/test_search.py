"""With 100 variables or more the grid is searched, and the choice is that of the whole grid."""

import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn.base import clone
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from penprec import (
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    SuspiciousFitWarning,
)
from penprec.core import Options, Problem
from penprec.datasets import load_khan, make_chain, make_factor, make_grid
from penprec.fitting import PathSolver
from penprec.moments import Moments, empirical
from penprec.penalties import L1, MCP
from penprec.selection import grid, search, stars

TALL = make_grid(300, 100, random_state=0).X
# The first 110 genes have two best scores within 0.0002, which rough fits cannot tell apart.
GENES = load_khan().X[:, 200:310]
CV, STARS = PenalisedPrecisionCV(), PenalisedPrecisionStARS(random_state=0)


@pytest.mark.parametrize("X", [TALL, GENES], ids=["tall", "genes"])
@pytest.mark.parametrize("selector", [CV, PenalisedPrecisionCV(rule="one_se"), STARS], ids=repr)
def test_few_alphas_give_the_choice_of_the_whole_grid(selector, X):
    found = clone(selector).fit(X)
    whole = clone(selector).set_params(early_stopping=False).fit(X)
    assert found.alpha_ == whole.alpha_ == found.alphas_[found.selection_.index]
    assert len(found.alphas_) < len(whole.alphas_) / 2
    assert (np.diff(found.alphas_) < 0).all()
    assert_allclose(found.precision_, whole.precision_)
    counts = found.cv_results_.get("n_subsamples", np.full(len(found.alphas_), 20))
    expected = whole.selection_.scores[np.isin(whole.alphas_, found.alphas_)]
    assert_allclose(found.selection_.scores[counts == 20], expected[counts == 20], atol=0.01)
    # A few subsamples estimate the same instability, without the bias of their small number.
    assert_allclose(found.selection_.scores, expected, rtol=0.2, atol=0.002)


def test_stars_shows_an_unstable_alpha_after_its_choice():
    selection = clone(STARS).fit(GENES).selection_
    assert selection.scores[selection.index] <= 0.05 < selection.scores[selection.index + 1]


def test_a_threshold_that_no_graph_can_reach_is_lowered():
    X = np.random.default_rng(0).standard_normal((13, 700)) + load_khan().X[:13, :700]
    model = PenalisedPrecisionStARS(n_subsamples=5, global_test=False, random_state=0)
    nearly_unpenalised = clone(model).set_params(alphas=[0.9, 0.03], tol=0.01).fit(X).selection_
    assert nearly_unpenalised.scores.max() < nearly_unpenalised.threshold == 0.05
    with pytest.warns(SuspiciousFitWarning, match="from 10 rows.*lowered to 0.015"):
        selection = model.fit(X).selection_
    assert selection.scores[selection.index] <= selection.threshold < selection.scores[-1]
    assert selection.n_edges[selection.index] < nearly_unpenalised.n_edges[-1] / 2
    assert model.fit(X[:, :400]).selection_.threshold == 0.05


def test_a_concave_search_finds_the_best_of_the_whole_grid():
    found = PenalisedPrecisionCV(MCP()).fit(TALL)
    assert found.alpha_ == PenalisedPrecisionCV(MCP(), early_stopping=False).fit(TALL).alpha_


@pytest.mark.parametrize("selector", [CV, STARS], ids=repr)
def test_workers_and_kept_moments_do_not_change_the_result(selector, monkeypatch):
    expected = clone(selector).set_params(n_jobs=1).fit(GENES)
    results = [clone(selector).set_params(n_jobs=3).fit(GENES)]
    with joblib.parallel_config(backend="loky", n_jobs=2):
        results.append(clone(selector).fit(GENES))
    monkeypatch.setattr(search, "KEPT_BYTES", 0)
    for found in *results, clone(selector).fit(GENES):
        assert_array_equal(found.selection_.scores, expected.selection_.scores)


def test_threads_are_the_default_within_the_limits_that_are_set(monkeypatch):
    threads, prepare = set(), search._RoughSample.prepare

    def spy(sample):
        threads.add(threading.current_thread())
        return prepare(sample)

    monkeypatch.setattr(search._RoughSample, "prepare", spy)
    with threadpool_limits(1):
        clone(CV).fit(TALL)
    assert threads == {threading.current_thread()}
    monkeypatch.setattr(search, "allowed_workers", lambda: 2)
    clone(CV).fit(TALL)
    assert len(threads) > 1


@pytest.mark.parametrize("selector", [CV, STARS], ids=repr)
def test_noise_gives_no_edges(selector):
    X = np.random.default_rng(0).standard_normal((80, 120))
    with pytest.warns(SuspiciousFitWarning, match="is empty"):
        model = clone(selector).fit(X)
    assert model.solution_.n_edges == model.selection_.index == 0


@pytest.mark.parametrize(
    "selector", [CV, STARS, PenalisedPrecisionIC(criterion="aic")], ids=["CV", "StARS", "AIC"]
)
def test_very_wide_data_stop_at_the_last_alpha_before_a_large_component(selector, monkeypatch):
    monkeypatch.setattr("penprec.moments.base.LARGEST_MATRIX", 100)
    monkeypatch.setattr(grid, "_VERY_MANY_VARIABLES", 300)
    monkeypatch.setattr(grid, "_LARGEST_COMPONENT", 200)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 400)) + 1.5 * rng.standard_normal((100, 80)).repeat(5, axis=1)
    with pytest.warns(SuspiciousFitWarning, match="ends at 200.*early_stopping=False") as caught:
        model = clone(selector).fit(X)
    assert model.alpha_ == model.alphas_[-1]
    assert f"alpha={model.alpha_**2 / model.alphas_[-2]:.4g} " in str(caught[0].message)
    blocks = np.kron(np.eye(80), np.ones((5, 5))) > 0
    assert (model.precision_[blocks] != 0).mean() > 0.99


def test_a_fold_without_an_estimate_ends_the_search_where_it_ends_the_whole_grid():
    X = make_chain(100, 100, random_state=0).X

    def indefinite(rows):
        S = np.corrcoef(rows.T)
        S[:3, :3] = np.full((3, 3), -0.85) + 1.85 * np.eye(3)  # It needs an alpha above 0.35.
        return S

    alphas = []
    for early_stopping in True, False:
        options = {"diagonal": None, "covariance": indefinite, "early_stopping": early_stopping}
        with pytest.warns(SuspiciousFitWarning, match="only larger alphas were candidates"):
            alphas.append(PenalisedPrecisionCV(**options).fit(X).alphas_[-1])
    assert 0.35 < alphas[0] == alphas[1] < 0.39


def test_a_column_that_a_fold_lacks_is_left_out_of_its_score():
    X = GENES.copy()
    X[:17, 0] = np.nan
    model = PenalisedPrecisionCV(covariance="pairwise", cv=KFold(5))
    found, whole = model.fit(X), clone(model).set_params(early_stopping=False).fit(X)
    assert found.alpha_ == whole.alpha_


@pytest.mark.parametrize("levels", [2, 1000])
def test_subsamples_are_drawn_from_the_fully_sorted_rows(levels):
    values = np.random.default_rng(0).integers(levels, size=(200, 12)).astype(float)
    assert_array_equal(stars._row_order(values), np.lexsort(values.T))


def test_rough_scores_hold_where_alpha_is_below_a_standard_error():
    X = make_factor(3000, 100, random_state=1).X
    found = PenalisedPrecisionCV(MCP()).fit(X)
    tight = PenalisedPrecisionCV(MCP(), alphas=[found.alpha_]).fit(X)
    assert found.selection_.scores.max() == pytest.approx(tight.selection_.scores[0], abs=0.05)


def test_a_rough_fit_that_is_not_definite_still_has_its_likelihood():
    # The pairs are small components beside the genes.
    factor = block_diag(empirical(load_khan().X[:6, :900]).factor, *[[[1, 1], [0, 1]]] * 100)
    problem = Problem.bind(Moments(factor=factor), L1(), standardise=True)
    rough = PathSolver(problem, Options(0.1, rough_for="likelihood"))(0.25)
    exact = PathSolver(problem, Options())(0.25)
    assert np.linalg.eigvalsh(rough.precision)[0] < 0
    assert rough.unpenalised_objective == pytest.approx(exact.unpenalised_objective, abs=3)
