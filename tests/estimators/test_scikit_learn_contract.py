"""The estimators inside scikit-learn's checks and meta-estimators."""

import pickle

import numpy as np
import oracles
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from penprec import ExistenceError, GraphicalLasso, GraphicalLassoCV, PenalisedPrecision, Verdict
from penprec.datasets import make_chain
from penprec.penalties import L1, MCP, Log1pDiagonal

X = make_chain(120, 8, random_state=0).X
WIDE = make_chain(6, 12, random_state=0).X
each_estimator = pytest.mark.parametrize(
    "estimator",
    [PenalisedPrecision(MCP(0.1)), GraphicalLasso(0.1), GraphicalLassoCV(n_refinements=1)],
    ids=lambda estimator: type(estimator).__name__,
)


@parametrize_with_checks(
    [
        PenalisedPrecision(),
        PenalisedPrecision(MCP(0.2), diagonal="auto", standardise=True),
        GraphicalLasso(),
        GraphicalLassoCV(alphas=2, n_refinements=1, cv=3),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_scaler_in_a_pipeline_is_the_same_as_standardising():
    data = X * np.geomspace(1e-2, 1e3, 8)
    pipeline = make_pipeline(StandardScaler(), PenalisedPrecision(L1(0.1), tol=1e-9)).fit(data)
    direct = PenalisedPrecision(L1(0.1), standardise=True, tol=1e-9).fit(data)
    assert_allclose(pipeline[-1].partial_correlation_, direct.partial_correlation_, atol=1e-7)
    assert_allclose(pipeline.transform(data), direct.transform(data), atol=1e-6)
    assert pipeline.score(data) == pytest.approx(direct.score(data) + np.log(data.std(0)).sum())


def test_a_grid_search_fits_each_candidate_with_its_own_penalties():
    template = PenalisedPrecision(MCP(0.5), diagonal=Log1pDiagonal(1.0))
    grid = {"penalty__alpha": [0.02, 0.1, 0.3], "diagonal__rate": [0.01, 0.5]}
    search = GridSearchCV(template, grid, cv=3).fit(X)
    scores = search.cv_results_["mean_test_score"]
    assert np.diff(np.sort(scores)).min() > 1e-4
    for params, score in zip(search.cv_results_["params"], scores, strict=True):
        diagonal = Log1pDiagonal(params["diagonal__rate"])
        by_hand = PenalisedPrecision(MCP(params["penalty__alpha"]), diagonal=diagonal)
        assert score == pytest.approx(cross_val_score(by_hand, X, cv=3).mean())
    assert search.best_estimator_.solution_.penalty.alpha == search.best_params_["penalty__alpha"]
    assert (template.penalty.alpha, template.diagonal.rate) == (0.5, 1.0)


def test_a_grid_search_reaches_the_penalty_through_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), PenalisedPrecision())
    search = GridSearchCV(pipeline, {"penalisedprecision__penalty__alpha": [0.9, 0.05]}).fit(X)
    assert search.best_estimator_[-1].penalty.alpha == 0.05
    assert PenalisedPrecision().penalty.alpha == 0.01


def test_a_misspelt_penalty_parameter_is_refused():
    with pytest.raises(ValueError, match=r"'alhpa'.*alpha"):
        PenalisedPrecision().set_params(penalty__alhpa=0.1)


@each_estimator
def test_linear_discriminant_analysis_pools_one_fit_a_class(estimator):
    classes = [X[:60], 2 * X[60:] + 3]
    analysis = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=clone(estimator))
    analysis.fit(np.vstack(classes), np.repeat([0, 1], 60))
    fits = [clone(estimator).fit(rows).covariance_ for rows in classes]
    assert_allclose(analysis.covariance_, np.mean(fits, axis=0))


@pytest.mark.skipif(
    "covariance_estimator" not in QuadraticDiscriminantAnalysis().get_params(),
    reason="This scikit-learn's QDA takes no covariance estimator.",
)
@each_estimator
def test_quadratic_discriminant_analysis_keeps_one_fit_a_class(estimator):
    classes = [X[:60], 2 * X[60:]]
    analysis = QuadraticDiscriminantAnalysis(solver="eigen", covariance_estimator=clone(estimator))
    analysis.fit(np.vstack(classes), np.repeat([0, 1], 60))
    first, second = (clone(estimator).fit(rows).score_samples(X) for rows in classes)
    assert_allclose(analysis.decision_function(X), second - first, atol=1e-8)


@each_estimator
@pytest.mark.parametrize("fault", ["constant", "nan", "tol"])
def test_a_refused_fit_leaves_no_result(estimator, fault):
    model, data = clone(estimator).fit(X), X.copy()
    if fault == "tol":
        model.set_params(tol=-1.0)
    else:
        data[:, 2] = 0.1 if fault == "constant" else np.nan
    with pytest.raises(ValueError, match="tol" if fault == "tol" else "column 2"):
        model.fit(data)
    assert not [name for name in vars(model) if name.endswith("_")]
    assert not hasattr(model, "precision_")
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    with pytest.raises(NotFittedError):
        model.score(X)


def test_a_refusal_crosses_process_workers_with_its_report():
    model = PenalisedPrecision(MCP(0.3), standardise=True)
    with pytest.raises(ExistenceError) as here:
        model.fit(WIDE)
    with pytest.raises(ExistenceError) as there:
        Parallel(n_jobs=2, backend="loky")([delayed(model.fit)(WIDE)])
    assert str(there.value) == str(here.value)
    assert there.value.report.verdict is Verdict.DOES_NOT_EXIST


@each_estimator
def test_a_pickled_fit_is_the_same_fit(estimator):
    model = clone(estimator).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.precision_, model.precision_)
    assert_array_equal(copy.covariance_, model.covariance_)
    assert str(copy.existence_) == str(model.existence_)
    assert copy.solution_.objective == model.solution_.objective


def test_a_fit_from_a_precomputed_matrix_can_be_pickled():
    model = GraphicalLasso(0.1, covariance="precomputed").fit(oracles.covariance(WIDE))
    assert pickle.loads(pickle.dumps(model)).existence_.verdict is Verdict.EXISTS


@each_estimator
def test_scores_are_gaussian_log_densities(estimator):
    model = clone(estimator).fit(X[:80] + 5)
    expected = multivariate_normal(model.location_, model.covariance_).logpdf(X[80:] + 5)
    assert_allclose(model.score_samples(X[80:] + 5), expected)
    assert model.score(X[80:] + 5) == pytest.approx(expected.mean())


def test_integer_weights_are_repeated_rows():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    model = PenalisedPrecision(L1(0.1), tol=1e-9)
    weighted = clone(model).fit(X, sample_weight=weights)
    assert_allclose(weighted.precision_, model.fit(X.repeat(weights, axis=0)).precision_, atol=1e-7)
