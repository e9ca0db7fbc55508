"""Wrong input is refused, and doubtful input draws a warning, with the cause and the column."""

import numpy as np
import oracles
import pandas as pd
import pytest
from sklearn.base import clone

from penprec import (
    ExistenceError,
    GraphicalLasso,
    GraphicalLassoCV,
    PenalisedPrecision,
    SuspiciousFitWarning,
)
from penprec.datasets import make_chain
from penprec.penalties import L1

X = make_chain(60, 4, random_state=0).X
FRAME = pd.DataFrame(X, columns=["age", "dose", "pulse", "mass"])
ESTIMATORS = [PenalisedPrecision(), GraphicalLasso(), GraphicalLassoCV()]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda one: type(one).__name__)


@each(ESTIMATORS)
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.r_[np.nan, X[1:, 2]], "NaN"),
        (np.r_[-np.inf, X[1:, 2]], "infinity"),
        (X[:, 2] + 1j, "complex"),
        (["fast", *X[1:, 2]], "text"),
        (np.full(60, 0.1), "constant|zero variance"),
    ],
    ids=["nan", "infinity", "complex", "text", "constant"],
)
def test_a_bad_column_is_named(estimator, column, cause):
    frame = FRAME.assign(pulse=column)
    for data, label in ((frame, "column 'pulse'"), (frame.to_numpy(), "column 2")):
        with pytest.raises(ValueError, match=cause) as refusal:
            clone(estimator).fit(data)
        assert label in str(refusal.value).lower()


@each([PenalisedPrecision(covariance="precomputed"), GraphicalLasso(covariance="precomputed")])
@pytest.mark.parametrize(
    ("row", "value", "message"),
    [
        ("dose", 5.0, "not symmetric: for columns 'dose' and 'pulse'"),
        ("pulse", -1.0, "negative variance.*column 'pulse'"),
        ("pulse", np.nan, "NaN in column 'pulse'"),
    ],
)
def test_a_bad_covariance_entry_is_named(estimator, row, value, message):
    S = FRAME.cov()
    S.loc[row, "pulse"] = value
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(S)


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (PenalisedPrecision(), "penalty", 0.1),
        (PenalisedPrecision(), "diagonal", "automatic"),
        (PenalisedPrecision(), "penalise", "covariance"),
        (PenalisedPrecision(), "covariance", "robust"),
        (PenalisedPrecision(), "existence", "ignore"),
        (PenalisedPrecision(), "standardise", "yes"),
        (PenalisedPrecision(), "tol", 0.0),
        (PenalisedPrecision(), "max_iter", 0),
        (GraphicalLasso(), "alpha", -0.1),
        (GraphicalLasso(), "alpha", np.nan),
        (GraphicalLasso(), "alpha", np.ones((4, 4))),
        (GraphicalLasso(), "mode", "newton"),
        (GraphicalLasso(), "covariance", "empiric"),
        (GraphicalLasso(), "enet_tol", 0.0),
        (GraphicalLasso(), "eps", -1.0),
        (GraphicalLasso(), "max_iter", -3),
        (GraphicalLasso(), "verbose", "loud"),
        (GraphicalLassoCV(), "alphas", 0),
        (GraphicalLassoCV(), "alphas", []),
        (GraphicalLassoCV(), "alphas", [0.1, np.nan]),
        (GraphicalLassoCV(), "alphas", 0.1),
        (GraphicalLassoCV(), "n_refinements", 0),
        (GraphicalLassoCV(), "max_iter", 2.5),
    ],
)
def test_a_bad_parameter_is_named(estimator, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        clone(estimator).set_params(**{name: value}).fit(X)


def test_a_negative_sample_weight_is_located():
    with pytest.raises(ValueError, match=r"sample_weight.*row 7"):
        PenalisedPrecision().fit(X, sample_weight=np.where(np.arange(60) == 7, -1.0, 1.0))


@each([PenalisedPrecision(L1(0.0)), GraphicalLasso(0)])
def test_no_penalty_with_too_few_rows_is_refused(estimator):
    with pytest.raises(ExistenceError):
        clone(estimator).fit(X[:4])


@each(ESTIMATORS)
def test_a_covariance_given_as_data_draws_a_warning(estimator):
    S = oracles.correlation(make_chain(300, 12, random_state=1).X)
    with pytest.warns(SuspiciousFitWarning, match="square and symmetric"):
        clone(estimator).fit(S)


@each(ESTIMATORS[:2])
def test_an_alpha_far_too_large_for_the_units_draws_a_warning(estimator):
    with pytest.warns(SuspiciousFitWarning, match="too large for the units"):
        model = clone(estimator).fit(X / 100)
    assert model.solution_.n_edges == 0


@each(ESTIMATORS)
@pytest.mark.filterwarnings("error")
def test_ordinary_data_draw_no_warning_and_are_not_modified(estimator):
    frame = FRAME.copy()
    model = clone(estimator).fit(frame)
    assert frame.equals(FRAME)
    assert list(model.feature_names_in_) == list(FRAME.columns)
