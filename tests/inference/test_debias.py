import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from penprec import (
    GraphicalLasso,
    GraphicalLassoCV,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    datasets,
    moments,
)
from penprec.inference import debias
from penprec.moments import observations as source
from penprec.penalties import L1, Log1pDiagonal, Ridge

DATA = datasets.make_chain(200, 8, random_state=0)
X = DATA.X
S = np.cov(X.T, bias=True)


def lasso(alpha=0.15, **options):
    return PenalisedPrecision(L1(alpha), **{"standardise": True, "tol": 1e-8, **options})


def assert_same(first, second, rtol=1e-7):
    np.testing.assert_allclose(first.precision, second.precision, rtol=rtol, atol=1e-10)
    np.testing.assert_allclose(first.standard_error, second.standard_error, rtol=rtol)


def heavy_tailed(X, seed):
    """Multivariate t rows with 5 degrees of freedom, and the same covariance."""
    return X * np.sqrt(3 / np.random.default_rng(seed).chisquare(5, (len(X), 1)))


@pytest.mark.parametrize("is_heavy", [False, True])
@pytest.mark.parametrize("graph", ["chain", "grid", "hub", "random", "scale_free"])
@pytest.mark.parametrize("model", [lasso(0.09, tol=1e-4), PenalisedPrecisionIC(alphas=10)])
def test_intervals_cover_and_false_discoveries_are_few(graph, model, is_heavy):
    zeros, edges, partial, false = [], [], [], []
    pairs = np.triu_indices(60, 1)
    for seed in range(8):
        data = getattr(datasets, f"make_{graph}")(500, 60, random_state=100 + seed)
        rows = heavy_tailed(data.X, seed) if is_heavy else data.X
        result, is_edge = debias(model.fit(rows)), data.adjacency[pairs]
        lower, upper = result.confidence_interval(0.95)
        covered = ((lower <= data.precision) & (data.precision <= upper))[pairs]
        zeros += list(covered[~is_edge])
        edges += list(covered[is_edge])
        root = np.sqrt(data.precision.diagonal())
        truth = -data.precision / np.outer(root, root)
        lower, upper = result.confidence_interval(0.95, "partial_correlation")
        partial += list(((lower <= truth) & (truth <= upper))[pairs][is_edge])
        false.append(np.mean(~is_edge[result.adjusted_p_values()[pairs] <= 0.05]))
    assert 0.93 <= np.mean(zeros) <= 0.99
    assert np.mean(edges) >= 0.88 and np.mean(partial) >= 0.88
    assert np.mean(false) < (0.11 if is_heavy else 0.08)


@pytest.mark.parametrize("shape", [(500, 60), (100, 60), (100, 8)])
def test_gaussian_rows_keep_their_gaussian_errors(shape):
    ratios = []
    for seed in range(10):
        model = lasso(0.2, tol=1e-4).fit(datasets.make_chain(*shape, random_state=seed).X)
        ratios += [debias(model).standard_error / debias(model, variance="gaussian").standard_error]
    assert np.min(ratios) >= 1 and np.mean(ratios) < 1.015


@pytest.mark.parametrize("most_values", [source.MOST_VALUES, 120_000])
def test_sandwich_errors_match_the_spread_over_samples(most_values, monkeypatch):
    """Only the first two variables share a scale, so each pair needs a factor of its own."""
    monkeypatch.setattr(source, "MOST_VALUES", most_values)
    rng, mixing = np.random.default_rng(0), np.eye(4) + np.triu(np.full((4, 4), 0.5), 1)

    def sample(n):
        noise = rng.standard_normal((n, 4))
        noise[:, :2] *= rng.choice([0.4, 1.0, 2.5], (n, 1), p=[0.45, 0.45, 0.1])
        return noise @ mixing

    inverses = np.array([np.linalg.inv(np.cov(sample(2000).T)) for _ in range(1500)])
    roots = np.sqrt(inverses.diagonal(axis1=1, axis2=2))
    partials = -inverses / roots[:, :, None] / roots[:, None]
    model = PenalisedPrecision(None).fit(sample(200_000))
    assert len(pickle.dumps(model)) < 8 * min(most_values, 900_000)
    result = debias(model)
    np.testing.assert_allclose(10 * result.standard_error, inverses.std(axis=0), rtol=0.08)
    table = result.edges(matrix="partial_correlation")
    spread = partials.std(axis=0)[table.source, table.target]
    np.testing.assert_allclose(10 * table.standard_error, spread, rtol=0.08)
    assert (result.standard_error / debias(model, variance="gaussian").standard_error).max() > 1.5


def test_an_indicator_of_one_row_leaves_finite_errors():
    result = debias(PenalisedPrecision(None).fit(np.c_[X, np.arange(200) == 7]))
    assert np.isfinite([*result.confidence_interval(), result.standard_error]).all()


def test_the_classical_estimate_is_the_published_formula():
    model = lasso().fit(X * np.arange(1, 9))
    theta, result = model.precision_, debias(model, refit=False, variance="gaussian")
    covariance = np.cov((X * np.arange(1, 9)).T, bias=True)
    np.testing.assert_allclose(result.precision, 2 * theta - theta @ covariance @ theta)
    variances = np.outer(theta.diagonal(), theta.diagonal()) + theta**2
    np.testing.assert_allclose(result.standard_error, np.sqrt(variances / 200))


def test_the_refit_agrees_with_least_squares_on_the_rows(monkeypatch):
    monkeypatch.setattr("penprec.inference.nodewise.ROWS_PER_NEIGHBOUR", 26)
    model = lasso(np.sqrt(np.log(9) / 200)).fit(X)
    columns, residuals, freedom = np.zeros((8, 8)), np.zeros_like(X), np.zeros(8)
    for j in range(8):
        others = [i for i in np.flatnonzero(model.precision_[j]) if i != j]
        design = np.c_[np.ones(200), X[:, others]]
        slopes = np.linalg.lstsq(design, X[:, j], rcond=None)[0]
        error = X[:, j] - design @ slopes
        columns[[j, *others], j] = np.r_[1, -slopes[1:]] / error.var()
        residuals[:, j], freedom[j] = error / error.var(), 200 - design.shape[1]
    shrink = np.sqrt((freedom - 2) / 200)
    expected = (columns + columns.T - residuals.T @ residuals / 200) * np.outer(shrink, shrink)
    result = debias(lasso(0.9).fit(X))  # The fit's own graph plays no part.
    np.testing.assert_allclose(result.precision, expected)
    np.testing.assert_allclose(result.degrees_of_freedom, freedom)
    members = np.flatnonzero(model.precision_[3:5].any(axis=0))
    inverse = np.linalg.inv(S[np.ix_(members, members)])[np.ix_(*[np.isin(members, (3, 4))] * 2)]
    partial = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
    assert result.partial_correlation[3, 4] == pytest.approx(partial)
    np.testing.assert_array_equal(result.precision, result.precision.T)


@pytest.mark.parametrize("centred", [False, True])
def test_a_complete_graph_gives_the_unbiased_inverse_wishart_estimate(centred):
    result = debias(PenalisedPrecision(None, assume_centered=centred).fit(X))
    scatter, freedom = (X.T @ X, 200) if centred else (200 * S, 199)
    np.testing.assert_allclose(result.precision, (freedom - 8 - 1) * np.linalg.inv(scatter))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.integers(-100, 100), min_size=8, max_size=8), st.booleans())
def test_results_follow_the_units(powers, refit):
    units = 10.0 ** np.array(powers)
    plain, scaled = (debias(lasso().fit(data), refit=refit) for data in (X, X * units))
    np.testing.assert_allclose(scaled.p_values, plain.p_values, rtol=1e-4)
    for ours, theirs in zip(scaled.confidence_interval(), plain.confidence_interval(), strict=True):
        np.testing.assert_allclose(ours * np.outer(units, units), theirs, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        PenalisedPrecision(L1(0.1)),
        PenalisedPrecisionCV(alphas=5),
        PenalisedPrecisionIC(alphas=10, refit_unpenalised=True),
        PenalisedPrecisionStARS(alphas=5, threshold=0.1, random_state=0),
        GraphicalLasso(0.1),
        GraphicalLassoCV(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_finds_the_chain(model):
    data = datasets.make_chain(1000, 8, random_state=1)
    result = debias(pickle.loads(pickle.dumps(model.fit(data.X))), data.X)
    np.testing.assert_array_equal(result.adjusted_p_values() < 1e-3, data.adjacency)
    assert_same(result, debias(getattr(model, "best_estimator_", model)))


def test_the_same_sample_gives_the_same_answer_in_any_form():
    counts = np.random.default_rng(0).integers(0, 4, 200)
    X = heavy_tailed(DATA.X, 0)
    rows = np.repeat(X, counts, axis=0)
    expected, precomputed = debias(lasso().fit(rows)), lasso(covariance="precomputed")
    assert_same(debias(lasso().fit(X, sample_weight=counts)), expected)
    bare = debias(precomputed.fit(np.cov(rows.T, bias=True), n_samples=len(rows)))
    assert_same(bare, debias(lasso().fit(rows), variance="gaussian"))
    assert (bare.variance, expected.variance) == ("gaussian", "sandwich")
    assert_same(debias(precomputed.fit(moments.empirical(rows))), expected)
    assert_same(debias(lasso(covariance=moments.empirical).fit(rows)), expected)


@pytest.mark.parametrize("shape", [(200, 8), (40, 50), None])
def test_later_changes_to_the_input_do_not_matter(shape):
    data = S.copy() if shape is None else datasets.make_chain(*shape, random_state=0).X
    model = lasso(0.3, covariance="empirical" if shape else "precomputed")
    before = debias(model.fit(data, n_samples=None if shape else 200))
    data[:] = 1.0
    assert_same(debias(model), before, rtol=0)


def test_the_edge_table():
    result = debias(lasso().fit(pd.DataFrame(X, columns=list("abcdefgh"))))
    table = result.edges(0.9, "precision")
    assert len(table) == 28 and table.partial_correlation.abs().is_monotonic_decreasing
    margin = stats.norm.ppf(0.95) * table.standard_error
    np.testing.assert_allclose(table.upper, table.precision + margin)
    assert list(table.columns[2:6]) == ["precision", "standard_error", "lower", "upper"]
    ranked = table.sort_values("p_value")
    steps = np.minimum.accumulate((ranked.p_value * 28 / np.arange(1, 29)).to_numpy()[::-1])[::-1]
    np.testing.assert_allclose(ranked.adjusted_p_value, steps)
    found = result.edges(fdr=0.01, correction="by")
    assert sorted(found.source + found.target) == ["ab", "bc", "cd", "de", "ef", "fg", "gh"]
    partial = result.edges()
    np.testing.assert_array_equal(partial.p_value < 0.05, partial.lower * partial.upper > 0)
    assert partial.partial_correlation.between(partial.lower, partial.upper).all()
    widths = (partial.upper - partial.lower) / 2
    np.testing.assert_allclose(widths, 1.96 * partial.standard_error, rtol=0.02)


def test_one_variable_has_an_interval_and_no_pairs():
    result = debias(lasso().fit(X[:, :1]))
    lower, upper = result.confidence_interval()
    assert lower[0, 0] < 1 < upper[0, 0] and result.edges().empty and "0 edges" in repr(result)


@pytest.mark.parametrize(
    "covariance",
    ["spearman", "kendall", "normal_scores", "polychoric", "pairwise", "em", lambda X: np.cov(X.T)],
)
def test_other_moments_are_refused(covariance):
    rows = X.copy()
    rows[0, 0] = np.nan if covariance in ("pairwise", "em") else 0  # Else these are "empirical".
    with pytest.raises(ValueError, match=r"assume the sample covariance.*bootstrap"):
        debias(lasso(covariance=covariance).fit(rows))


@pytest.mark.parametrize("method", [moments.spearman, moments.pairwise, moments.em])
def test_other_moments_are_refused_when_precomputed(method):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    with pytest.raises(ValueError, match=f"covariance was '{method.__name__}'"):
        debias(lasso(covariance="precomputed").fit(method(gappy)))


def test_refusals_name_their_cause():
    with pytest.raises(ValueError, match="n_samples=n"):
        debias(lasso(covariance="precomputed").fit(S))
    with pytest.raises(ValueError, match="needs the rows"):
        debias(lasso(covariance="precomputed").fit(S, n_samples=200), variance="sandwich")
    reloaded = pickle.loads(pickle.dumps(lasso().fit(X)))
    with pytest.raises(ValueError, match=r"debias\(model, X\)"):
        debias(reloaded)
    for other in X[1:], X[:, ::-1]:
        with pytest.raises(ValueError, match="not what the model was fitted on"):
            debias(reloaded, other)
    indefinite = np.array([[1, 0.7, 0.7], [0.7, 1, -0.2], [0.7, -0.2, 1]])
    with pytest.raises(ValueError, match="negative eigenvalue"):
        debias(lasso(0.3, covariance="precomputed").fit(indefinite, n_samples=100))
    with pytest.raises(ValueError, match=r"0.* 8 is linearly dependent"):
        debias(lasso().fit(np.c_[X, X[:, 0]]))
    with pytest.raises(ValueError, match="no variance in column 8"):
        debias(PenalisedPrecision(L1(0.2), diagonal=Log1pDiagonal(2)).fit(np.c_[X, np.ones(200)]))
    with pytest.raises(ValueError, match="degrees of freedom"):
        debias(PenalisedPrecision(Ridge(0.1)).fit(X[:5]))
    with pytest.raises(NotFittedError):
        debias(lasso())
    with pytest.raises(TypeError, match="Pipeline"):
        debias(make_pipeline(lasso()).fit(X))
    with pytest.raises(ValueError, match="level"):
        debias(lasso().fit(X)).confidence_interval(95)


def test_strong_partial_correlations_are_covered():
    covariance, covered = np.kron(np.eye(50), [[1, 0.95], [0.95, 1]]), []
    for seed in range(6):
        rows = np.random.default_rng(seed).multivariate_normal(np.zeros(100), covariance, 83)
        lower, upper = debias(lasso(0.23, tol=1e-4).fit(rows)).confidence_interval(
            0.95, "partial_correlation"
        )
        covered += list(((lower <= 0.95) & (upper >= 0.95)).diagonal(1)[::2])
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_scale_of_fractional_weights_does_not_matter():
    weights = np.linspace(0.5, 1.5, 200)
    small, large = (lasso().fit(X, sample_weight=weights * unit) for unit in (1e-9, 1e9))
    assert_same(debias(small), debias(large))
    precomputed = lasso(covariance="precomputed").fit(moments.empirical(X, sample_weight=weights))
    assert_same(debias(precomputed), debias(small))


@pytest.mark.parametrize("link", [0.0, 0.02])
def test_strong_partial_correlations_are_covered_among_many_variables(link):
    precision = np.kron(np.eye(50), [[1, -0.95], [-0.95, 1]])
    precision -= link * np.kron(np.eye(50, k=1) + np.eye(50, k=-1), [[1, 0], [0, 0]])
    rng, covered = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.multivariate_normal(np.zeros(100), np.linalg.inv(precision), 83)
        model = PenalisedPrecision(L1(0.3), standardise=True).fit(X)
        lower, upper = debias(model).confidence_interval(0.95, "partial_correlation")
        covered += list(np.diag((lower <= 0.95) & (upper >= 0.95), 1)[::2])
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_false_discovery_rate_holds_with_fewer_rows_than_variables():
    shares = []
    for seed in range(60):
        data = (datasets.make_hub, datasets.make_chain)[seed % 2](50, 100, random_state=seed)
        model = PenalisedPrecision(L1(0.5), standardise=True).fit(data.X)
        found = debias(model).adjusted_p_values() <= 0.05
        shares.append((found & ~data.adjacency).sum() / max(found.sum(), 1))
    assert np.mean(shares) <= 0.1


def test_heavy_tailed_noise_seldom_gives_a_discovery():
    found = []
    for seed in range(100):
        rows = heavy_tailed(np.random.default_rng(1000 + seed).normal(size=(200, 80)), seed)
        found.append(np.nanmin(debias(lasso(2.0).fit(rows)).adjusted_p_values()) <= 0.05)
    assert np.mean(found) <= 0.07


def test_p_values_of_gaussian_rows_are_those_of_the_regression():
    rows = X[:40, :2]
    result = debias(lasso().fit(rows), variance="gaussian")
    assert result.p_values[0, 1] == pytest.approx(stats.pearsonr(*rows.T).pvalue, rel=1e-8)
