"""A prior is its own penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from penprec import penalties as pen
from penprec import solve
from penprec.datasets import make_chain
from penprec.moments import empirical

N = 40
MOMENTS = empirical(make_chain(N, 6, random_state=0).X)
GRID = np.linspace(-3, 3, 13)


def test_densities():
    assert_allclose(pen.Laplace(0.3).log_density(GRID), stats.laplace(scale=0.3).logpdf(GRID))
    assert_allclose(pen.Normal(0.3).log_density(GRID), stats.norm(scale=0.3).logpdf(GRID))
    assert_allclose(np.exp(pen.PowerDiagonal(2).log_density(np.array(3.0))), 1 / 9)
    assert_allclose(np.exp(pen.PowerDiagonal(2, 3).log_density(np.array(3.0))), 1 / 4)


@pytest.mark.parametrize(
    ("prior", "penalty"),
    [
        ((pen.Laplace(0.25), None), (pen.L1(0.1), None)),
        ((pen.Normal(0.5), pen.PowerDiagonal(4)), (pen.Ridge(0.1), pen.LogDiagonal(0.2))),
        ((None, pen.PowerDiagonal(4, 3)), (None, pen.Log1pDiagonal(0.2, 3))),
    ],
)
def test_the_mode_is_the_penalised_estimate(prior, penalty):
    mode, estimate = (solve(MOMENTS, a, diagonal=b, tol=1e-9) for a, b in (prior, penalty))
    assert_allclose(mode.precision, estimate.precision, atol=1e-7)
