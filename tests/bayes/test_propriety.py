"""Each rule on both sides of its threshold, and the thresholds against integration."""

import math
import pickle
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import penprec
from penprec import check_existence
from penprec import penalties as pen
from penprec.bayes import ProprietyError, check_propriety, sample_posterior
from penprec.moments import Moments, empirical, spearman

DATA = np.random.default_rng(0).normal(size=(20, 5))
DEFINITE, WIDE = empirical(DATA), empirical(DATA[:4])
DUPLICATE, CONSTANT = empirical(DATA[:, [0, 0, 1, 2, 3]]), empirical(DATA * [1, 0, 1, 1, 1])
INDEFINITE = Moments(np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]), n_samples=20)
# For n = 20 and p = 5 with an unknown mean: ν/2 + 1 and (ν + p + 1)/2.
LOW, HIGH = 10.5, 12.5
PROPER, IMPROPER, OPEN = "proper", "improper", ("undetermined", "none")


def weights(value):
    matrix = np.ones((5, 5))
    matrix[0, 1] = matrix[1, 0] = value
    return matrix


@dataclass(frozen=True)
class Undeclared(pen.Penalty):
    def value(self, x):
        return x

    def derivative(self, x):
        return 1 + 0 * x


CASES = [
    (DEFINITE, None, None, (PROPER, "bounded_prior")),
    (DEFINITE, pen.MCP(), None, (PROPER, "bounded_prior")),
    (DEFINITE, pen.Horseshoe(), None, (PROPER, "integrable_prior")),
    (DEFINITE, pen.Horseshoe(weights=weights(2)), None, OPEN),
    (DEFINITE, pen.Laplace(weights=weights(math.inf)), None, OPEN),
    (DEFINITE, Undeclared(), None, OPEN),
    (DEFINITE, pen.Laplace(), pen.PowerDiagonal(HIGH - 0.01), (PROPER, "bounded_prior")),
    (DEFINITE, pen.Laplace(), pen.PowerDiagonal(HIGH), (IMPROPER, "collapse")),
    (DEFINITE, pen.Horseshoe(), pen.PowerDiagonal(LOW - 0.01), (PROPER, "integrable_prior")),
    (DEFINITE, pen.Horseshoe(), pen.PowerDiagonal(LOW), OPEN),
    (DEFINITE, pen.Horseshoe(), pen.LogDiagonal(1.25), (IMPROPER, "collapse")),
    (WIDE, None, None, (IMPROPER, "matroid")),
    (WIDE, pen.MCP(), None, (IMPROPER, "matroid")),
    (WIDE, pen.Horseshoe(), None, OPEN),
    (WIDE, "laplace", None, OPEN),
    (WIDE, pen.Laplace(), None, (PROPER, "bounded_prior")),
    (WIDE, pen.SpikeAndSlab(), None, (PROPER, "bounded_prior")),
    (WIDE, pen.Normal(), None, (PROPER, "bounded_prior")),
    (WIDE, pen.MTP2(), None, (PROPER, "bounded_prior")),
    (WIDE, None, "auto", (PROPER, "bounded_prior")),
    (WIDE, pen.Horseshoe(), pen.PowerDiagonal(2.51, 1), (PROPER, "integrable_prior")),
    (WIDE, pen.Horseshoe(), pen.PowerDiagonal(2.5, 1), OPEN),
    # Rank 3 of 5 gives the threshold (2/5)·(3 + 5 + 1)/2.
    (WIDE, None, pen.PowerDiagonal(1.81, 1), (PROPER, "matroid")),
    (WIDE, None, pen.PowerDiagonal(1.79, 1), (IMPROPER, "matroid")),
    (DUPLICATE, None, pen.PowerDiagonal(HIGH / 2 + 0.01), (PROPER, "matroid")),
    (DUPLICATE, None, pen.PowerDiagonal(HIGH / 2), (IMPROPER, "matroid")),
    (DUPLICATE, pen.MCP(), pen.PowerDiagonal(HIGH / 2), OPEN),
    (DUPLICATE, None, pen.PowerDiagonal([12, 0.6, 0, 0, 0]), (PROPER, "matroid")),
    (DUPLICATE, None, pen.PowerDiagonal([12, 0.4, 9, 9, 9]), (IMPROPER, "matroid")),
    (DUPLICATE, pen.Laplace(weights=weights(0)), None, OPEN),
    (DUPLICATE, pen.Horseshoe(), pen.LinearDiagonal([1, 0, 0, 0, 0]), (PROPER, "integrable_prior")),
    (DUPLICATE, pen.Horseshoe(), pen.LinearDiagonal([0, 0, 1, 1, 1]), OPEN),
    # The prior (1 + x/ε)^−a is integrable only for a = nα > 1.
    (DUPLICATE, pen.Log(0.051, 1), pen.PowerDiagonal(11, 1), (PROPER, "integrable_prior")),
    (DUPLICATE, pen.Log(0.049, 1), pen.PowerDiagonal(11, 1), (PROPER, "matroid")),
    (CONSTANT, pen.Laplace(), None, (IMPROPER, "constant_column")),
    (CONSTANT, "horseshoe", pen.PowerDiagonal(LOW, 1), (IMPROPER, "constant_column")),
    (CONSTANT, "horseshoe", pen.PowerDiagonal(LOW + 0.01, 1), (PROPER, "integrable_prior")),
    (CONSTANT, None, pen.PowerDiagonal(HIGH - 0.01, 1), (IMPROPER, "matroid")),
    (CONSTANT, None, pen.PowerDiagonal(HIGH + 0.01, 1), (PROPER, "matroid")),
    (INDEFINITE, pen.L1(0.41), None, (PROPER, "bounded_prior")),
    (INDEFINITE, pen.L1(0.39), None, (IMPROPER, "linear_ray")),
    (INDEFINITE, None, pen.GammaDiagonal(1, 8.1), (PROPER, "bounded_prior")),
    (INDEFINITE, None, pen.GammaDiagonal(1, 7.9), (IMPROPER, "linear_ray")),
    (INDEFINITE, "horseshoe", "auto", OPEN),
    (INDEFINITE, "normal", "auto", OPEN),
]


@pytest.mark.parametrize(("S", "prior", "diagonal", "expected"), CASES)
def test_verdicts_and_their_remedies(S, prior, diagonal, expected):
    report = check_propriety(S, prior, diagonal=diagonal)
    assert (report.verdict, report.rule) == expected
    assert bool(report.remedies) == (report.verdict != PROPER)
    for remedy in report.remedies:
        *projection, options = re.findall("`(.*?)`", remedy)
        options = {"prior": prior} | eval(f"dict({options})")
        mended = eval(projection[0], {"penprec": penprec, "S": S}) if projection else S
        assert check_propriety(mended, **options).verdict == PROPER


def test_a_known_mean_moves_the_threshold_by_half():
    diagonal = pen.PowerDiagonal(HIGH + 0.4)
    assert check_propriety(DEFINITE, None, diagonal=diagonal).verdict == IMPROPER
    assert (
        check_propriety(DEFINITE, None, diagonal=diagonal, assume_centered=True).verdict == PROPER
    )


def test_a_priors_own_sample_size_does_not_change_its_density():
    diagonal = pen.PowerDiagonal(HIGH, n_samples=1000)
    assert check_propriety(DEFINITE, None, diagonal=diagonal).verdict == IMPROPER


def test_a_posterior_and_a_mode_are_separate_questions():
    assert check_existence(DEFINITE, pen.Horseshoe(shift=0)).verdict == "does_not_exist"
    assert check_propriety(DEFINITE, pen.Horseshoe(shift=0)).verdict == PROPER
    diagonal = pen.Log1pDiagonal(0.55)
    assert check_existence(DUPLICATE, None, diagonal=diagonal).verdict == "exists"
    assert check_propriety(DUPLICATE, None, diagonal=diagonal).verdict == IMPROPER


@pytest.mark.parametrize("exponent", [1.2, 1.6, 1.9, 2.3])
def test_the_matroid_threshold_against_the_mass_far_along_the_null_space(exponent):
    """With S = 11ᵀ, write Θ by its trace against S, a = θ11, and √b − √a."""
    n, S = 5, np.ones((2, 2))

    def log_mass(size):
        trace, gap = np.meshgrid(np.linspace(0, 12, 300), np.linspace(-4, 4, 300))
        other = (math.sqrt(size) + gap) ** 2
        det = size * other - ((trace - size - other) / 2) ** 2
        inside = det > 0
        density = (n - 1) / 2 * np.log(det[inside]) - n / 2 * trace[inside]
        density += np.log(other[inside]) / 2 - exponent * np.log((1 + size) * (1 + other[inside]))
        return logsumexp(density) + math.log(size)

    falls = log_mass(1e6) < log_mass(1e4)
    report = check_propriety(S, None, diagonal=pen.PowerDiagonal(exponent, 1), n_samples=n)
    assert report.verdict == (PROPER if falls else IMPROPER)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(2, 8),
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 1e-9, 1, -1e9])), min_size=1),
    st.sampled_from(["horseshoe", "laplace", "spike_and_slab", "normal"]),
)
def test_the_default_priors_are_proper_for_any_data(n, columns, prior):
    X = np.column_stack([DATA[:n, column] * scale for column, scale in columns])
    assert check_propriety(empirical(X), prior, diagonal="auto", standardise=True).verdict == PROPER


def test_the_sampler_refuses_with_the_variable_and_a_remedy():
    frame = pd.DataFrame(DATA * [1, 0, 1, 1, 1], columns=list("abcde"))
    with pytest.raises(
        ProprietyError, match=r"(?s)improper.*column 'b'.*diagonal=\"auto\""
    ) as info:
        sample_posterior(empirical(frame), diagonal=None)
    assert pickle.loads(pickle.dumps(info.value)).report.variables == (1,)
    with pytest.raises(ProprietyError, match="undetermined"):
        sample_posterior(WIDE, diagonal=None)


@pytest.mark.parametrize(
    ("S", "prior", "options", "error", "message"),
    [
        (np.eye(2), None, {}, ValueError, "Pass n_samples"),
        (np.eye(2), None, {"n_samples": 1}, ValueError, "unknown mean"),
        (spearman(DATA), None, {}, ValueError, "too narrow"),
        (DEFINITE, "lasso", {}, ValueError, "'laplace'"),
        (DEFINITE, pen.GammaDiagonal(), {}, TypeError, "diagonal="),
        (DEFINITE, pen.AdaptiveL1(), {}, ValueError, "not a prior"),
        (DEFINITE, pen.L1(), {"hyperprior": True}, ValueError, "needs Laplace"),
    ],
)
def test_bad_input(S, prior, options, error, message):
    with pytest.raises(error, match=message):
        check_propriety(S, prior, **options)
