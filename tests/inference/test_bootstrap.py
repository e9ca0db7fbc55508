import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

from penprec import (
    BayesianPrecision,
    ExistenceError,
    GraphicalLasso,
    GraphicalLassoCV,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    SuspiciousFitWarning,
)
from penprec.datasets import make_chain
from penprec.inference import bootstrap, debias
from penprec.penalties import L1
from penprec.structured import UndirectedGraphModel

DATA = make_chain(300, 6, random_state=0)
X = DATA.X
LASSO = PenalisedPrecision(L1(0.1), standardise=True)
pytestmark = pytest.mark.filterwarnings("ignore::penprec.SuspiciousFitWarning")


def recorder(seen):
    def covariance(rows, sample_weight=None):
        seen.append(rows if sample_weight is None else rows.repeat(sample_weight.astype(int), 0))
        return np.cov(seen[-1].T, bias=True)

    return covariance


def test_statistics_match_a_plain_loop_over_the_same_resamples():
    seen = []
    model = PenalisedPrecision(L1(0.1), covariance=recorder(seen), tol=1e-9)
    result = bootstrap(model, X, 40, random_state=0)
    assert not hasattr(model, "solution_") and all(len(rows) == 300 for rows in seen)
    fits = [PenalisedPrecision(L1(0.1), tol=1e-9).fit(rows) for rows in seen[1:]]
    table = result.edges()
    ends = table.source, table.target
    for matrix in "precision", "partial_correlation":
        stack = np.array([getattr(fit, f"{matrix}_") for fit in fits])
        expected = np.quantile(stack, [0.1, 0.9], axis=0)
        np.testing.assert_allclose(result.spread(0.8, matrix), expected, atol=1e-7)
        listed = result.edges(0.8, matrix)
        np.testing.assert_allclose(listed.spread_upper, expected[1][ends], atol=1e-7)
        np.testing.assert_array_equal(
            listed.lower, result.confidence_interval(0.8, matrix)[0][ends]
        )
        np.testing.assert_allclose(
            getattr(result, f"{matrix}s").toarray(), stack[:, *ends], 0, 1e-7
        )
    shares = (stack != 0).mean(axis=0) - np.eye(6)
    np.testing.assert_allclose(result.inclusion_frequency, shares)
    np.testing.assert_allclose(table.inclusion_frequency, shares[ends])
    np.testing.assert_array_equal(table.precision, result.estimator.precision_[ends])
    assert len(table) == np.count_nonzero(shares) // 2 > result.estimator.solution_.n_edges


def test_standard_errors_of_the_unpenalised_fit_match_theory():
    data = make_chain(3000, 4, random_state=0).X
    result = bootstrap(PenalisedPrecision(None), data, 300, random_state=0)
    table = result.edges(matrix="precision")
    theory = debias(result.estimator).standard_error[table.source, table.target]
    np.testing.assert_allclose(table.standard_error, theory, rtol=0.2)


@pytest.mark.parametrize(
    "model",
    [
        PenalisedPrecisionIC(alphas=10),
        PenalisedPrecisionCV(alphas=5),
        PenalisedPrecisionStARS(alphas=10, n_subsamples=5, threshold=0.2),
        PenalisedPrecision(L1(0.1), covariance="spearman"),
        GraphicalLasso(0.1),
        GraphicalLassoCV(),
        UndirectedGraphModel(DATA.adjacency),
        BayesianPrecision(n_draws=100, n_warmup=50, n_chains=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_keeps_the_chain_and_repeats_itself(model):
    first, second = (bootstrap(model, X, 4, random_state=1) for _ in range(2))
    assert not first.failures and first.inclusion_frequency[DATA.adjacency].min() == 1
    pd.testing.assert_frame_equal(first.edges(), second.edges(), check_exact=True)
    assert (first.alphas is not None) == hasattr(first.estimator, "alpha_")


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_do_not_change_the_result(backend):
    mean = X[:, 0].mean()

    def fussy(rows):
        if rows[:, 0].mean() > mean + 0.03:
            warnings.warn("A high mean.", stacklevel=1)
        return np.cov(rows.T)

    model = PenalisedPrecisionIC(alphas=10, covariance=fussy)
    with pytest.warns(SuspiciousFitWarning, match=r"\d+ of 30 resamples raised warnings"):
        serial = bootstrap(model, X, 30, random_state=0)
    with parallel_config(backend):
        shared = bootstrap(model, X, 30, random_state=0, n_jobs=2)
    pd.testing.assert_frame_equal(serial.edges(), shared.edges(), check_exact=True)
    assert serial.warnings == shared.warnings and len(serial.diagonals) == 30
    assert 0 < sum("UserWarning: A high mean." in each for each in serial.warnings.values()) < 30


def test_resamples_without_an_estimate_are_counted():
    seen, data = [], np.c_[X[:50], np.arange(50) == 0]
    model = PenalisedPrecision(L1(0.1), covariance=recorder(seen))
    with pytest.warns(SuspiciousFitWarning, match=r"of 30 resamples have no estimate.*column 6"):
        result = bootstrap(model, data, 30, random_state=0)
    constant = [number for number, rows in enumerate(seen[1:]) if not rows[:, 6].any()]
    assert list(result.failures) == constant and result.n_failed == len(constant) > 0
    assert result.precisions.shape[0] == 30 - len(constant)
    assert result.inclusion_frequency.max() == 1
    assert f"{len(constant)} without an estimate" in repr(result)


def test_no_estimate_at_all_is_an_error():
    with pytest.raises(ValueError, match="5 of 5 resamples have no estimate"):
        bootstrap(PenalisedPrecision(None), make_chain(21, 20, random_state=0).X, 5, random_state=0)
    with pytest.raises(ExistenceError):
        bootstrap(PenalisedPrecision(None), X[:4], 5)


@pytest.mark.parametrize(
    "cv",
    [3, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3), LeaveOneOut(), GroupKFold(3)],
)
@pytest.mark.parametrize("weights", [None, np.arange(30) % 3 + 1])
def test_no_row_is_both_trained_and_tested_on(cv, weights):
    seen, overlaps = [], []
    frame = pd.DataFrame(X[:30], columns=list("abcdef"))

    def scoring(estimator, test, sample_weight=None):
        train = next(rows for rows in seen[::-1] if np.allclose(rows.mean(0), estimator.location_))
        overlaps.append(np.isin(test["a"], train[:, 0]).any())
        return estimator.score(test)

    model = PenalisedPrecisionCV(alphas=[0.3], cv=cv, covariance=recorder(seen), scoring=scoring)
    groups = np.arange(30) // 2 if isinstance(cv, GroupKFold) else None
    result = bootstrap(model, frame, 3, sample_weight=weights, groups=groups, random_state=0)
    assert not result.failures and len(overlaps) >= 12 and not any(overlaps)


def test_weights_count_rows():
    seen, weights = [], np.r_[np.zeros(100), np.ones(100), np.full(100, 9)]
    model = PenalisedPrecision(L1(0.1), covariance=recorder(seen))
    bootstrap(model, X, 20, sample_weight=weights, random_state=0)
    drawn = np.vstack(seen[1:])[:, 0]
    assert len(drawn) == 20 * 1000 and not np.isin(drawn, X[:100, 0]).any()
    assert np.isin(drawn, X[200:, 0]).mean() == pytest.approx(0.9, abs=0.01)


def test_groups_are_drawn_whole():
    seen, model = [], PenalisedPrecision(L1(0.1))
    groups = [f"person {row // 3}" for row in range(300)]
    bootstrap(model.set_params(covariance=recorder(seen)), X, 5, groups=groups, random_state=0)
    for rows in seen[1:]:
        counts = (rows[:, :1] == X[:, 0]).sum(axis=0).reshape(100, 3)
        assert (counts == counts[:, :1]).all() and counts.sum() == 300 and counts.max() > 1


def test_beyond_the_limit_for_intervals_memory_follows_the_edges(monkeypatch):
    monkeypatch.setattr("penprec.inference.resampling.MOST_VARIABLES", 399)
    data = make_chain(300, 400, random_state=0).X
    result = bootstrap(PenalisedPrecision(L1(0.35)), data, 20, random_state=0)
    added = len(pickle.dumps(result)) - len(pickle.dumps(result.estimator))
    assert added < 100 * result.precisions.nnz < 20 * 400**2
    assert "lower" not in result.edges() and "spread_lower" in result.edges()
    with pytest.raises(ValueError, match="up to 399 variables"):
        result.confidence_interval()


def test_extreme_units_and_an_empty_graph():
    plain, tiny = (
        bootstrap(LASSO, data, 5, random_state=0).edges(matrix="precision")
        for data in (X, X * 1e-100)
    )
    np.testing.assert_allclose(tiny.standard_error * 1e-200, plain.standard_error, rtol=1e-5)
    empty = bootstrap(PenalisedPrecision(L1(5.0)), X, 3)
    assert empty.edges().empty and not empty.inclusion_frequency.any()
    assert np.count_nonzero(empty.spread()[0]) == 6


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PenalisedPrecision(covariance="precomputed"), {}, "Resampling needs rows"),
        (LASSO, {"n_resamples": 1}, "n_resamples"),
        (LASSO, {"sample_weight": np.full(300, 500)}, "survey weights"),
        (GraphicalLassoCV(), {"sample_weight": np.ones(300)}, "takes no sample_weight"),
        (LASSO, {"groups": [1, 2]}, "each of the 300 rows"),
        (LASSO, {"groups": np.zeros(300)}, "one label"),
        (PenalisedPrecision, {}, "not a class"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bootstrap(model, X, **options)
