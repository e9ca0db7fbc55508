import numpy as np
import pytest
from scipy import stats

import penprec
from penprec import ExistenceError, PenalisedPrecision, PenalisedPrecisionCV, moments
from penprec.moments.truncated import invert_bridge
from penprec.penalties import L1, MCP

RNG = np.random.default_rng(0)
COUNTS = (
    RNG.poisson(np.exp(RNG.normal(1.5, 1.2, (150, 6)) + RNG.normal(size=(150, 1)) / 3))
    + np.eye(6)[0]
)


def log_ratios(parts):
    return np.log(parts / stats.gmean(parts, axis=1, keepdims=True))


def test_clr_is_the_covariance_of_the_log_ratios(tmp_path):
    np.testing.assert_allclose(
        moments.clr(COUNTS).matrix, np.cov(log_ratios(COUNTS + 1).T, bias=True)
    )
    shares = (COUNTS + 0.3) / (COUNTS + 0.3).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        moments.clr(shares).matrix, np.cov(log_ratios(COUNTS + 0.3).T, bias=True)
    )
    PenalisedPrecision(L1(0.1), covariance="clr").fit(COUNTS).save(tmp_path / "model")
    expected = (
        PenalisedPrecision(L1(0.1)).fit(log_ratios(COUNTS + 1)).score(log_ratios(COUNTS[:9] + 1))
    )
    assert penprec.load(tmp_path / "model").score(COUNTS[:9]) == pytest.approx(expected)


def test_a_refusal_knows_that_log_ratios_are_singular():
    with pytest.raises(ExistenceError, match=r'(?s)as log-ratios.*diagonal="auto"') as caught:
        PenalisedPrecision(MCP(0.1), covariance="clr", standardise=True).fit(COUNTS)
    assert "Drop" not in str(caught.value)
    assert PenalisedPrecisionCV(MCP(), covariance="clr", alphas=5).fit(COUNTS).solution_.converged


@pytest.mark.parametrize(
    ("method", "where", "value", "message"),
    [
        ("clr", (3, 2), -1, "negative values in column 2"),
        ("clr", 7, 0, "only zeros in 1 of its rows.*position 7"),
        ("clr", (slice(None), 4), 0, "only zeros in column 4"),
        ("truncated", (3, 2), -1, "negative values in column 2"),
    ],
)
def test_bad_counts_are_named(method, where, value, message):
    counts = COUNTS.copy()
    counts[where] = value
    with pytest.raises(ValueError, match=message):
        PenalisedPrecision(covariance=method).fit(counts)


@pytest.mark.parametrize(
    ("r", "first", "second"), [(0.5, 0.3, -0.8), (-0.6, -0.5, 0.0), (0.9, 1.2, 0.7), (0.3, -9, 0.5)]
)
def test_the_bridge_function_is_that_of_four_variate_normal_probabilities(r, first, second):
    # The pair (x, y) agrees with an independent copy if it is higher in both and above both
    # thresholds.
    def orthant(sign):
        rows = [[1, 0, 0, 0], [1, 0, -1, 0], [0, sign, 0, -sign], [0, sign > 0, 0, sign < 0]]
        covariance = rows @ np.kron(np.eye(2), [[1, r], [r, 1]]) @ np.transpose(rows)
        return stats.multivariate_normal(cov=covariance, seed=0).cdf([-first, 0, 0, -second])

    tau = 2 * (orthant(1) - orthant(-1))
    assert invert_bridge(*np.array([[tau], [first], [second]]), np.inf)[0] == pytest.approx(
        r, abs=0.003
    )


def test_truncated_recovers_the_latent_correlations():
    truth = np.array([[1, 0.6, -0.4], [0.6, 1, 0], [-0.4, 0, 1]])
    latent = RNG.multivariate_normal(np.zeros(3), truth, 8000)
    rows = np.exp(latent) * (latent > [0.8, 0, -0.3])
    np.testing.assert_allclose(moments.truncated(rows).matrix, truth, atol=0.04)
    np.testing.assert_allclose(
        moments.truncated(latent).matrix, moments.kendall(latent).matrix, atol=0.003
    )
    noise = np.maximum(RNG.normal(size=(300, 40)) - 0.8, 0)
    found = moments.truncated(noise)
    assert found.matrix[np.triu_indices(40, 1)].var() * found.sizes.range.mean == pytest.approx(
        1, abs=0.25
    )
    assert PenalisedPrecisionCV(covariance="truncated").fit(rows[:500]).adjacency_[0].sum() == 2


@pytest.mark.parametrize("scale", ["mad", "std"])
def test_rescaled_has_the_methods_correlations_and_the_datas_scales(scale, tmp_path):
    rows = RNG.standard_t(4, (200, 3)) @ [[1, 0.5, 0], [0, 100, 0.01], [0, 0, 0.01]] + 7
    model = PenalisedPrecision(
        None, covariance=moments.Rescaled("kendall", scale=scale), tol=1e-9
    ).fit(rows)
    spread = (
        stats.median_abs_deviation(rows, scale="normal") if scale == "mad" else rows.std(axis=0)
    )
    np.testing.assert_allclose(
        model.covariance_, moments.kendall(rows).matrix * np.outer(spread, spread), rtol=1e-6
    )
    np.testing.assert_allclose(
        model.location_, (np.median if scale == "mad" else np.mean)(rows, axis=0)
    )
    model.save(tmp_path / "model")
    expected = stats.multivariate_normal(model.location_, model.covariance_).logpdf(rows).mean()
    assert penprec.load(tmp_path / "model").score(rows) == pytest.approx(expected)
    counts, copy = RNG.integers(1, 4, 200), PenalisedPrecision(**model.get_params(deep=False))
    np.testing.assert_allclose(
        model.fit(rows, sample_weight=counts).precision_,
        copy.fit(rows.repeat(counts, 0)).precision_,
        rtol=1e-6,
    )


def test_a_median_absolute_deviation_of_zero_is_named():
    with pytest.raises(ValueError, match=r'column 1.*scale="std"'):
        PenalisedPrecision(covariance=moments.Rescaled()).fit(
            np.column_stack([COUNTS[:, 0], COUNTS[:, 1] > 20])
        )
