import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

from penprec.penalties import GammaDiagonal, Horseshoe, SpikeAndSlab

pytestmark = pytest.mark.filterwarnings("error")
X = np.geomspace(1e-3, 30, 50)


def horseshoe_log_density(x, tau):
    z = (mpmath.mpf(x) / tau) ** 2 / 2
    return mpmath.log(mpmath.exp(z) * mpmath.e1(z) / (tau * mpmath.sqrt(2 * mpmath.pi**3)))


def test_horseshoe_reference_slopes():
    slopes = Horseshoe(1, shift=0, n_samples=1).derivative(np.array([0.01, 0.1, 1]))
    assert_allclose(slopes, [21.4336090318, 4.1107168080, 1.1670570580], rtol=0, atol=1e-9)


@pytest.mark.parametrize("tau", [1e-3, 7.0])
def test_horseshoe_against_high_precision(tau):
    x = tau * np.r_[np.geomspace(1e-12, 1e12, 73), np.linspace(8, 10, 11)]
    with mpmath.workdps(80):
        exact = [horseshoe_log_density(each, tau) for each in x]
        steps = [mpmath.mpf(each) * 1e-20 for each in x]
        slopes = [
            float((here - horseshoe_log_density(float(each) + step, tau)) / step)
            for each, here, step in zip(x, exact, steps, strict=True)
        ]
        shift = mpmath.mpf(0.01) * tau
        peak = horseshoe_log_density(shift, tau)
        values = [float(peak - horseshoe_log_density(shift + each, tau)) / 5 for each in x]
    prior = Horseshoe(tau, shift=0.01, n_samples=5)
    assert_allclose(prior.log_density(x), np.array(exact, dtype=float), rtol=1e-12)
    assert_allclose(prior.prior_slope(x), slopes, rtol=1e-12)
    assert_allclose(prior.value(x), values, rtol=1e-9)


@pytest.mark.parametrize("x", [0.05, -0.4, 3.0])
def test_horseshoe_is_a_half_cauchy_mixture_of_normals(x):
    density = quad(lambda s: stats.norm.pdf(x, 0, 0.3 * s) * stats.halfcauchy.pdf(s), 0, math.inf)
    assert Horseshoe(0.3).log_density(np.array(x)) == pytest.approx(math.log(density[0]))


def test_unshifted_horseshoe_holds_zeros():
    assert Horseshoe(shift=0, n_samples=9).derivative(np.array(0.0)) == math.inf


def test_spike_and_slab_is_a_laplace_mixture():
    def log_density(x):
        return np.log(0.8 * stats.laplace.pdf(x, 0, 0.1) + 0.2 * stats.laplace.pdf(x, 0, 2))

    prior = SpikeAndSlab(0.1, 2, 0.2, n_samples=30)
    assert_allclose(prior.log_density(-X), log_density(X))
    assert_allclose(prior.value(X), (log_density(0) - log_density(X)) / 30)
    assert prior.with_alpha(20) == SpikeAndSlab(0.05, 1, 0.2, n_samples=30)


def test_gamma_is_minus_two_over_n_log_density():
    prior, exact = GammaDiagonal(3, 2, n_samples=30), stats.gamma.logpdf(X, 3, scale=0.5)
    assert_allclose(prior.log_density(X), exact)
    assert_allclose(np.diff(prior.value(X)), -np.diff(exact) * 2 / 30)


@pytest.mark.parametrize("kind", [Horseshoe, SpikeAndSlab, GammaDiagonal])
def test_sample_size_comes_from_the_data_unless_given(kind):
    assert kind().bind(3, 25, None) == kind(n_samples=25)
    assert kind(n_samples=7).bind(3, 25, None) == kind(n_samples=7).bind(3, None, None)
    for use in (lambda: kind().bind(3, None, None)), (lambda: kind()(1.0)), (lambda: kind().tails):
        with pytest.raises(ValueError, match=f"{kind.__name__} is a prior.*Pass n_samples"):
            use()


@pytest.mark.parametrize("kind", [Horseshoe, SpikeAndSlab])
def test_a_prior_has_no_infinite_scale(kind):
    with pytest.raises(ValueError, match="alpha, an inverse scale"):
        kind().with_alpha(0)
