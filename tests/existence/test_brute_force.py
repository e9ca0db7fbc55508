"""Verdicts on degenerate data, against enumeration of every set of columns and every graph."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space

from penprec.existence import check_existence
from penprec.existence.obstructions import Ray
from penprec.moments import Moments
from penprec.penalties import L0, MCP, SCAD, Log, Log1pDiagonal

seeds = st.integers(0, 2**32 - 1)


def degenerate_data(rng, p):
    """Small integers, so that ranks are beyond doubt, with copies, sums and constants."""
    data = rng.integers(-4, 5, size=(rng.integers(1, p + 3), p)).astype(float)
    for column in rng.integers(p, size=rng.integers(4)):
        size = rng.choice(4, p=[0.1, 0.35, 0.35, 0.2])
        data[:, column] = data[:, rng.integers(p, size=size)] @ rng.choice([-2, -1, 1, 2], size)
    return data


def in_wild_units(rng, data):
    factor = data * 10.0 ** rng.uniform(-8, 8, data.shape[1])
    return Moments(factor=factor) if rng.random() < 0.5 else factor.T @ factor


def subsets(items):
    return (list(each) for size in range(1, len(items) + 1) for each in combinations(items, size))


def rank(data, columns):
    return np.linalg.matrix_rank(data[:, columns]) if columns else 0


def nullities(data):
    every = [(each, len(each) - rank(data, each)) for each in subsets(range(data.shape[1]))]
    return [(each, nullity) for each, nullity in every if nullity]


def bounded_problem(seed):
    """Return the report, and the most by which a set's nullity exceeds its rates."""
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 9)
    data = degenerate_data(rng, p)
    rates = rng.uniform(0, 1.3, p) * (rng.random(p) < 0.85)
    if rng.random() < 0.5:
        rates[:] = rng.uniform(0, 1.1)
    penalty = [MCP(0.1), SCAD(0.1), L0(0.1), None][rng.integers(4)]
    report = check_existence(in_wild_units(rng, data), penalty, diagonal=Log1pDiagonal(rates))
    return report, max((nu - rates[each].sum() for each, nu in nullities(data)), default=-1)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(seeds)
def test_bounded_penalties_are_never_misjudged(seed):
    report, excess = bounded_problem(seed)
    assert report.verdict != ("exists" if excess > 0 else "does_not_exist")
    assert report.verify() == (report.verdict != "undetermined")


@pytest.mark.parametrize("rates", [[0.605, 0.459, 0.996], [0.999, 0.999, 0.004]])
def test_a_rate_near_one_counts_in_full(rates):
    assert (
        check_existence(np.ones((3, 3)), MCP(), diagonal=Log1pDiagonal(rates)).verdict == "exists"
    )


def test_bounded_penalties_are_nearly_always_decided():
    verdicts = [bounded_problem(seed)[0].verdict for seed in range(500)]
    assert verdicts.count("undetermined") < 0.02 * len(verdicts)
    assert min(verdicts.count("exists"), verdicts.count("does_not_exist")) > 100


@settings(derandomize=True, max_examples=60, deadline=None)
@given(seeds)
def test_least_rate_is_the_densest_nullity_and_a_tie_there_has_no_maximum(seed):
    rng = np.random.default_rng(seed)
    data = degenerate_data(rng, rng.integers(2, 9))
    S = in_wild_units(rng, data)
    threshold = max((nu / len(each) for each, nu in nullities(data)), default=None)
    least = check_existence(S, MCP(0.1)).least_diagonal_rate
    if threshold is None:
        assert least == 0
    else:
        assert threshold < least <= threshold + 0.0021
        tie = check_existence(S, None, diagonal=Log1pDiagonal(threshold))
        assert (tie.verdict, tie.rule) == ("does_not_exist", "tie")


def every_spanning_graph_pays(data, diagonal, pairs):
    """The sufficient condition behind all the rules, by enumeration."""
    for members, nullity in nullities(data):
        if nullity < diagonal[members].sum():
            continue
        edges = [edge for edge in combinations(members, 2) if pairs[edge] < np.inf]
        for graph in [[], *subsets(edges)]:
            if nullity < diagonal[members].sum() + sum(pairs[edge] for edge in graph):
                continue
            around = {i: [sum(edge) - i for edge in graph if i in edge] for i in members}
            if all(rank(data, [*near, i]) == rank(data, near) for i, near in around.items()):
                return False
    return True


def some_relation_is_cheap(data, diagonal, positive, negative):
    for members, nullity in nullities(data):
        if nullity == 1:
            vector = np.zeros(data.shape[1])
            vector[members] = null_space(data[:, members])[:, 0].round(10)
            ray = np.triu(np.outer(vector, vector), 1)
            if diagonal[vector != 0].sum() + positive[ray > 0].sum() + negative[ray < 0].sum() < 1:
                return True
    return False


def unequal_problem(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(2, 6)
    data = degenerate_data(rng, p)
    weights = np.triu(rng.choice([0, 0.5, 1, np.inf], size=(p, p)), 1)
    weights = weights + weights.T if rng.random() < 0.7 else np.ones((p, p))
    diagonal = rng.uniform(0, 1.2, p) * (rng.random(p) < rng.choice([0, 0.5, 1]))
    alpha, sign = rng.uniform(0.01, 0.6), rng.choice([1, 1, 3, np.inf])
    penalty = Log(alpha, epsilon=1.0, weights=weights, positive=sign)
    negative = 2 * alpha * weights
    positive = np.full((p, p), np.inf) if sign == np.inf else sign * negative
    report = check_existence(in_wild_units(rng, data), penalty, diagonal=Log1pDiagonal(diagonal))
    return report, data, diagonal, positive, negative


@settings(derandomize=True, max_examples=200, deadline=None)
@given(seeds)
def test_unequal_penalties_never_contradict_enumeration(seed):
    report, data, diagonal, positive, negative = unequal_problem(seed)
    if report.verdict == "exists":
        assert not some_relation_is_cheap(data, diagonal, positive, negative)
    elif report.verdict == "does_not_exist":
        assert not every_spanning_graph_pays(data, diagonal, negative)


@pytest.mark.parametrize("seed", range(4))
def test_the_objective_itself_grows_along_every_ray(seed):
    rng, rays = np.random.default_rng(seed), 0
    for _ in range(30):
        p = rng.integers(2, 9)
        data = degenerate_data(rng, p)
        penalty, diagonal = Log(rng.uniform(0, 0.2)), Log1pDiagonal(rng.uniform(0, 0.5))
        evidence = check_existence(data.T @ data, penalty, diagonal=diagonal).evidence
        if isinstance(evidence, Ray):
            direction, values = evidence.direction(p), []
            assert np.abs(data @ direction).max() < 1e-9
            for length in (1e7, 1e10):
                precision = np.eye(p) + length * direction
                charge = penalty(precision[~np.eye(p, dtype=bool)]).sum()
                charge += diagonal(precision.diagonal()).sum()
                values.append(np.linalg.slogdet(precision)[1] - charge)
            assert values[1] > values[0]
            rays += 1
    assert rays > 5
