"""What every penalty promises the solvers and the existence rules."""

import copy
import math
import pickle
from dataclasses import FrozenInstanceError, dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from sklearn.base import clone

from penprec import penalties as pen

pytestmark = pytest.mark.filterwarnings("error")


@dataclass(frozen=True)
class Cauchy(pen.Penalty):
    """A user's penalty."""

    alpha: float = 0.1
    scale: float = 0.5

    def value(self, x):
        return self.alpha * np.log1p((x / self.scale) ** 2)

    def derivative(self, x):
        return 2 * self.alpha * x / (self.scale**2 + x**2)

    @property
    def tails(self):
        return pen.Tails(log_rate=2 * self.alpha)


CLASSES = [
    kind
    for name, kind in ((name, getattr(pen, name)) for name in pen.__all__)
    if issubclass(kind, pen.Penalty | pen.DiagonalPenalty) and not name.endswith("Penalty")
]
VARIANTS = [
    Cauchy(),
    pen.L1(0.3, positive=2, negative=math.inf),
    pen.L1(np.float32(0.3), weights=[[0, math.inf, 1], [math.inf, 0, 0], [1, 0, 0]]),
    pen.MTP2(0.2),
    pen.AdaptiveL1(0.2, 2, pen.Ridge(0.3)),
    pen.ElasticNet(0.3, 1),
    pen.ElasticNet(0.3, 0.9),
    pen.SCAD(0.7, 1.5),
    pen.MCP(2, 0.5),
    pen.CappedL1(0.4, 2),
    *(kind(0.7, 0.013) for kind in (pen.SELO, pen.Atan, pen.Exponential, pen.SICA, pen.Log)),
    *(pen.Bridge(0.3, q) for q in (0.2, 1, 1.5, 3)),
    pen.Horseshoe(0.03, 0.5),
    pen.Horseshoe(0.3, 0),
    pen.SpikeAndSlab(0.01, 5, 1e-3),
    pen.SpikeAndSlab(0.5, 0.5),
    pen.LinearDiagonal(0),
    pen.LogDiagonal(0),
    pen.LogDiagonal(1.5),
    pen.Log1pDiagonal(0.4, 7),
    pen.Log1pDiagonal(2, math.inf),
    pen.GammaDiagonal(0.5, 2),
    pen.GammaDiagonal(3, 0.5),
]
WITH_ALPHA = [kind for kind in CLASSES if "alpha" in kind().get_params()]
AT_ZERO = [kind(0) for kind in WITH_ALPHA]
ALL = [each.bind(3, 40, None) for each in [kind() for kind in CLASSES] + VARIANTS + AT_ZERO]
OFF_DIAGONAL = [each for each in ALL if isinstance(each, pen.Penalty)]
DIAGONAL = [each for each in ALL if isinstance(each, pen.DiagonalPenalty)]
GRID = np.geomspace(1.1e-3, 97, 400)


def over(penalties):
    return pytest.mark.parametrize("penalty", penalties, ids=repr)


def at(penalty, x):
    return float(penalty.value(np.array(x)))


def log_slope(penalty, low, high):
    return (at(penalty, high) - at(penalty, low)) / math.log(high / low)


@over(ALL)
def test_derivative_matches_finite_differences(penalty):
    step = 1e-5 * GRID
    slope = (penalty.value(GRID + step) - penalty.value(GRID - step)) / (2 * step)
    assert_allclose(penalty.derivative(GRID), slope, rtol=1e-6, atol=1e-9)


@over([each for each in OFF_DIAGONAL if each.tails.finite and not each.counts_edges])
@pytest.mark.parametrize("x", [1e-12, 1e-9, 3.9e-7, 4.1e-7, 1e-4])
def test_tiny_values_are_the_integral_of_the_slope(penalty, x):
    area = quad(lambda t: penalty.derivative(np.array(t)), 0, x, epsabs=0, epsrel=1e-10)[0]
    assert at(penalty, x) == pytest.approx(area, rel=1e-9, abs=0)


@over(ALL)
def test_any_shape_and_size_of_input(penalty):
    x = np.geomspace(1e-12, 1e12, 48).reshape(6, 8)
    x.flags.writeable = False
    for function in penalty.value, penalty.derivative:
        result = function(x)
        assert result.shape == x.shape
        assert result.dtype == np.float64
        assert np.isfinite(result).all()
        assert_allclose([function(np.array(each)) for each in x.flat], result.flat, rtol=1e-14)
        assert function(np.empty(0)).shape == (0,)
        assert not np.isnan(function(np.zeros(2))).any()
    assert_array_equal(penalty((-x).tolist()), penalty.value(x))


@over(ALL)
def test_declared_rates_match_real_growth(penalty):
    tails = penalty.tails
    if math.isinf(tails.log_rate):
        assert log_slope(penalty, 1e40, 1e50) > 1e3 * log_slope(penalty, 1e10, 1e20) > 0
    else:
        assert log_slope(penalty, 1e40, 1e50) == pytest.approx(tails.log_rate, abs=1e-12)
    if math.isinf(tails.linear_rate):
        assert at(penalty, 1e50) / 1e50 > 1e10
    else:
        assert at(penalty, 1e50) / 1e50 == pytest.approx(tails.linear_rate, abs=1e-12)


@over(OFF_DIAGONAL)
def test_declared_behaviour_near_zero(penalty):
    tails = penalty.tails
    assert at(penalty, 0.0) == (0 if tails.finite else -math.inf)
    assert tails.pole == (at(penalty, 1e-100) < at(penalty, 1e-50) - 1e-3)
    assert tails.bounded_below == (not tails.pole)
    assert tails.minimal_at_zero == (penalty.value(GRID) >= at(penalty, 0.0)).all()
    assert tails.vanishes == (not penalty.value(GRID).any())
    assert (penalty.derivative(np.r_[0, GRID]) >= 0).all()


@over(DIAGONAL)
def test_declared_form_and_rate_at_zero(penalty):
    tails = penalty.tails
    assert log_slope(penalty, 1e-50, 1e-40) == pytest.approx(tails.zero_rate, abs=1e-12)
    if tails.form == "linear":
        assert_allclose(penalty.value(GRID), tails.linear_rate * GRID)
    elif tails.form == "log":
        assert_allclose(penalty.value(GRID), tails.log_rate * np.log(GRID))
    elif tails.form == "log1p":
        assert_allclose(penalty.value(GRID), tails.log_rate * np.log1p(GRID / penalty.scale))


@over(ALL)
def test_linearity_and_convexity_match_the_values(penalty):
    x = GRID if math.isinf(at(penalty, 0.0)) else np.r_[0, GRID]
    slopes = np.diff(penalty.value(x)) / np.diff(x)
    noise = 1e-10 * np.abs(slopes).max()
    assert penalty.is_linear == (np.ptp(slopes) <= noise)
    assert penalty.is_convex == (np.diff(slopes) >= -noise).all()


@over([each for each in OFF_DIAGONAL if each.alpha and not each.counts_edges])
def test_larger_alpha_is_stronger(penalty):
    stronger = penalty.with_alpha(2 * penalty.alpha)
    assert stronger.alpha == pytest.approx(2 * penalty.alpha)
    assert stronger.derivative(np.array(1e-6)) > penalty.derivative(np.array(1e-6))
    assert stronger.weights is penalty.weights
    assert (stronger.positive, stronger.negative) == (penalty.positive, penalty.negative)
    assert_allclose(stronger.with_alpha(penalty.alpha)(GRID), penalty(GRID))


@over([*ALL, pen.LinearDiagonal({"a": 1, "b": 0}), pen.Log1pDiagonal([1, 2], [3, math.inf])])
def test_behaves_as_a_value(penalty):
    copies = [
        pickle.loads(pickle.dumps(penalty)),
        copy.deepcopy(penalty),
        clone(penalty),
        type(penalty)(**penalty.get_params()),
        eval(repr(penalty), {**vars(pen), "Cauchy": Cauchy}),
    ]
    assert all(each == penalty and hash(each) == hash(penalty) for each in copies)
    with pytest.raises(FrozenInstanceError):
        setattr(penalty, next(iter(penalty.get_params())), 1.0)


def test_equal_only_with_the_same_parameters():
    assert all((a == b) == (repr(a) == repr(b)) for a in ALL for b in ALL)
    assert pen.LinearDiagonal({"a": 1, "b": 2}) != pen.LinearDiagonal({"b": 1, "a": 2})


NUMERIC = [
    (kind, name)
    for kind in [*CLASSES, Cauchy]
    for name in kind().get_params()
    if name not in ("weights", "pilot") and (kind, name) != (Cauchy, "scale")
]


@pytest.mark.parametrize(("kind", "name"), NUMERIC)
def test_bad_parameters_are_named(kind, name):
    for bad, error in (-1, ValueError), (math.nan, ValueError), ("1", TypeError), (1j, TypeError):
        with pytest.raises(error, match=f"{kind.__name__}'s {name}"):
            kind(**{name: bad})


@pytest.mark.parametrize(
    ("penalty", "name", "bad"),
    [
        (pen.L1(), "alpha", math.inf),
        (pen.SCAD(), "gamma", 1),
        (pen.MCP(), "gamma", math.inf),
        (pen.Log(), "epsilon", 0),
        (pen.Bridge(), "q", 0),
        (pen.ElasticNet(), "l1_ratio", 1.01),
        (pen.Horseshoe(), "tau", 0),
        (pen.Horseshoe(), "n_samples", 0),
        (pen.SpikeAndSlab(), "slab", 0.01),
        (pen.SpikeAndSlab(), "inclusion", 1),
        (pen.LinearDiagonal(), "alpha", math.inf),
        (pen.Log1pDiagonal(), "scale", 0),
        (pen.GammaDiagonal(), "shape", 0),
    ],
)
def test_parameters_just_out_of_range(penalty, name, bad):
    with pytest.raises(ValueError, match=f"{name} must lie in"):
        replace(penalty, **{name: bad})


@pytest.mark.parametrize(
    ("penalty", "x", "expected"),
    [
        (pen.L1(2), 3, 6),
        (pen.ElasticNet(2, 0.25), 4, 14),
        (pen.Ridge(2), 3, 9),
        (pen.SCAD(2, 4), [1, 5, 9], [2, 8.5, 10]),
        (pen.MCP(2, 4), [4, 9], [6, 8]),
        (pen.CappedL1(2, 4), [3, 9], [6, 8]),
        (pen.SELO(2, 3), 3, 2 * math.log2(1.5)),
        (pen.Atan(2, 3), 3, 1.5 * math.pi + 1),
        (pen.Exponential(2, 3), 3, 2 - 2 / math.e),
        (pen.SICA(2, 3), 3, 4),
        (pen.Log(2, 3), 3, math.log(4)),
        (pen.Bridge(2, 0.5), 9, 6),
        (pen.L0(2), [0, 1e-300, 9], [0, 2, 2]),
    ],
)
def test_values_worked_by_hand(penalty, x, expected):
    assert_allclose(penalty(x), expected, rtol=1e-14)


def test_slopes_at_kinks_are_from_the_right():
    assert pen.CappedL1(1, 2).derivative(np.array(2.0)) == 0
    assert [pen.Bridge(3, q).derivative(np.array(0.0)) for q in (0.5, 1, 2)] == [math.inf, 3, 0]


def test_a_users_penalty_claims_nothing_by_default():
    @dataclass(frozen=True)
    class Unscaled(pen.Penalty):
        alpha: float = 0.0

        def value(self, x):
            return self.alpha * x + np.tanh(x)

        def derivative(self, x):
            return self.alpha + 1 - np.tanh(x) ** 2

    assert Unscaled().tails is None
    assert not Unscaled().is_convex
