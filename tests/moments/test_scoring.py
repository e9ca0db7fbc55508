"""Fits from each method, and what they say about new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from penprec import ExistenceError, PenalisedPrecision, moments
from penprec.moments import Projected, estimate, held_out, read_table
from penprec.penalties import L1, MCP


@pytest.fixture
def observe(method, chain, likert):
    """Return a function that draws data of the kind that the method is for."""

    def draw(n, p, seed=0):
        Z, truth = chain(n, p, missing=0.1 * (method != "empirical"), seed=seed)
        if method == "polychoric":
            Z[:, 1:] = likert(Z[:, 1:])
        return (np.exp(Z) if method in ("spearman", "kendall", "normal_scores") else Z), truth

    return draw


def test_held_out_moments_estimate_the_truth(method, observe):
    X, truth = observe(16_000, 4)
    table = read_table(X, method)
    train = estimate(table.take(slice(8000)), method)
    test = held_out(train, table.take(slice(8000, None)), method)
    np.testing.assert_allclose(test.matrix, truth, atol=0.06)


def test_small_test_folds_prefer_the_truth(method, observe):
    X, truth = observe(700, 6)
    table = read_table(X, method)
    train = estimate(table.take(slice(300)), method)
    folds = [held_out(train, table.take([row]), method).matrix for row in range(300, 700)]
    assert min(np.linalg.eigvalsh(fold)[0] for fold in folds) > -1e-10

    def loss(covariance):
        trace = np.trace(np.linalg.solve(covariance, np.mean(folds, axis=0)))
        return np.linalg.slogdet(covariance)[1] + trace

    assert loss(truth) < min(loss(np.eye(6)), loss(truth**0.3))


def test_weighted_fits_equal_fits_to_repeated_rows(method, observe):
    X, weights = observe(90, 5)[0], np.arange(90) % 4
    model = PenalisedPrecision(L1(0.1), covariance=method, tol=1e-9)
    weighted = model.fit(X, sample_weight=weights).precision_
    score = model.score(X, sample_weight=weights)
    repeated = X.repeat(weights, axis=0)
    np.testing.assert_allclose(model.fit(repeated).precision_, weighted, atol=1e-6)
    assert model.score(repeated) == pytest.approx(score)


def test_held_out_weights_equal_repeated_rows(method, observe):
    table, weights = read_table(observe(60, 4)[0], method), np.arange(20) % 3
    train, rows = estimate(table.take(slice(20, None)), method), np.arange(20)
    weighted = held_out(train, table.take(rows), method, weights)
    repeated = held_out(train, table.take(rows.repeat(weights)), method)
    np.testing.assert_allclose(weighted.matrix, repeated.matrix, atol=1e-10)


def test_score_prefers_a_moderate_penalty(method, observe):
    train, test = observe(80, 20)[0], observe(2000, 20, seed=1)[0]
    model = PenalisedPrecision(covariance=Projected(method), standardise=True)
    scores = [model.set_params(penalty=L1(a)).fit(train).score(test) for a in (0.002, 0.12, 0.8)]
    assert np.argmax(scores) == 1


def test_distances_and_whitening_are_calibrated(method, observe):
    X = observe(6000, 4)[0]
    model = pickle.loads(pickle.dumps(PenalisedPrecision(L1(1e-4), covariance=method).fit(X)))
    assert model.mahalanobis(X).mean() == pytest.approx((~np.isnan(X)).sum(axis=1).mean(), 0.03)
    assert np.isfinite(model.transform(X)).all()
    white = model.transform(X[~np.isnan(X).any(axis=1)])
    # Conditional means vary less than the latent variables do.
    tolerance = 0.3 if method == "polychoric" else 0.08
    np.testing.assert_allclose(np.cov(white.T), np.eye(4), atol=tolerance)
    np.testing.assert_allclose(model.score_samples(X[:1]), model.score_samples(X)[:1])
    assert get_tags(model).input_tags.allow_nan == (method != "empirical")


def test_rows_with_gaps_get_their_marginal_density(chain):
    X = chain(60, 5, missing=0.25)[0] * [1, 10, 0.1, 1, 1] + 4
    model = PenalisedPrecision(L1(0.05), covariance="em", standardise=True).fit(X)
    for row, density in zip(X, model.score_samples(X), strict=True):
        seen = ~np.isnan(row)
        law = stats.multivariate_normal(model.location_[seen], model.covariance_[seen][:, seen])
        assert density == pytest.approx(law.logpdf(row[seen]))
    assert model.score(np.full((1, 5), np.nan)) == pytest.approx(0, abs=1e-10)


def test_a_precomputed_model_scores_rows_or_their_covariance(chain):
    X = pd.DataFrame(chain(50, 3)[0], columns=list("abc"))
    S = X.T @ X / len(X)
    model = PenalisedPrecision(covariance="precomputed").fit(S)
    expected = stats.multivariate_normal(cov=model.covariance_).logpdf(X).mean()
    for test in (X, S, S.iloc[[2, 0, 1], [2, 0, 1]]):
        assert model.score(test) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"indefinite.*project"):
        model.score(pd.DataFrame(2 * np.eye(3) - 1, columns=S.columns))


def test_an_indefinite_matrix_is_projected_only_on_request(chain):
    X = chain(30, 15, missing=0.4)[0]
    with pytest.raises(ExistenceError, match="Projected"):
        PenalisedPrecision(L1(0.005), covariance="pairwise").fit(X)
    model = PenalisedPrecision(L1(0.005), covariance=Projected("pairwise")).fit(X)
    S = moments.project(moments.pairwise(X)).matrix
    assert np.abs(model.covariance_ - S).max() < 0.0052


def test_the_projection_is_offered_with_what_else_it_needs(chain):
    X = chain(30, 15, missing=0.4)[0]
    with pytest.raises(ExistenceError, match=r'Projected.*diagonal="auto"'):
        PenalisedPrecision(MCP(0.3), covariance="pairwise").fit(X)
    model = PenalisedPrecision(MCP(0.3), covariance=Projected("pairwise"), diagonal="auto")
    assert model.fit(X).solution_.converged


def test_ranks_find_a_graph_that_outliers_hide(chain):
    X, rng = chain(300, 15)[0], np.random.default_rng(1)
    X = np.where(rng.random(X.shape) < 0.02, 30 * rng.standard_normal(X.shape), X)

    def links(covariance):
        model = PenalisedPrecision(L1(0.3), covariance=covariance, standardise=True).fit(X)
        return np.count_nonzero(np.diagonal(model.precision_, 1))

    assert links("empirical") < 5 and links("spearman") == links(moments.kendall) == 14


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("covariance", ["em", "normal_scores"])
def test_scikit_learn_conventions(covariance):
    check_estimator(PenalisedPrecision(L1(0.3), covariance=covariance, diagonal="auto"))
