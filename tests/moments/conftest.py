import numpy as np
import pytest

from penprec.moments.methods import METHODS


# Counts and zero-inflated amounts cannot be negative, so they are tested on data of their own.
@pytest.fixture(params=[name for name in METHODS if name not in ("clr", "truncated")])
def method(request):
    return request.param


@pytest.fixture
def chain():
    """Return a function that draws a Gaussian chain, and its correlation matrix."""

    def draw(n, p, rho=0.6, missing=0.0, seed=0):
        rng = np.random.default_rng(seed)
        truth = rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
        X = rng.standard_normal((n, p)) @ np.linalg.cholesky(truth).T
        X[rng.random(X.shape) < missing] = np.nan
        return X, truth

    return draw


@pytest.fixture
def likert():
    """Return a function that cuts normal values into five skewed levels."""
    return lambda Z: np.where(np.isnan(Z), np.nan, np.digitize(Z, [-0.5, 0.3, 1.0, 1.6]) + 1.0)
