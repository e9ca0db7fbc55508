"""Problems whose verdicts are known by hand. Rates in the helpers count each pair once."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from penprec import ExistenceError, check_existence, solve
from penprec.moments import Moments
from penprec.penalties import (
    L0,
    L1,
    MCP,
    MTP2,
    Bridge,
    GammaDiagonal,
    Horseshoe,
    LinearDiagonal,
    Log,
    Log1pDiagonal,
    LogDiagonal,
    Penalty,
    Ridge,
    Tails,
)

E, N, U = "exists", "does_not_exist", "undetermined"
L, X = Log1pDiagonal, LogDiagonal
BOUNDED = MCP(0.1)
POLE = Horseshoe(shift=0.0, n_samples=50)


@dataclass(frozen=True)
class NonLocal(Penalty):
    alpha: float = 1.0

    def value(self, x):
        return -self.alpha * np.log(x)

    def derivative(self, x):
        return -self.alpha / x

    @property
    def tails(self):
        return Tails(log_rate=-self.alpha, bounded_below=False, finite=False, minimal_at_zero=False)


def log(rate):
    return Log(rate / 2, epsilon=1.0)


def l1(rate, weights=None):
    return L1(rate / 2, weights=weights)


def weight(value, i, j):
    weights = np.ones((10, 10))
    weights[i, j] = weights[j, i] = value
    return weights


def graph(edges, p=10):
    weights = np.full((p, p), np.inf)
    for i, j in edges:
        weights[i, j] = weights[j, i] = 0.0
    return L1(0.0, weights=weights)


def cycle(p):
    return graph([(i, (i + 1) % p) for i in range(p)], p)


def angles(*degrees):
    return np.cos(np.radians(np.subtract.outer(degrees, degrees)))


def centred(data):
    data = np.where(np.ptp(data, axis=0) == 0, 0.0, data - data.mean(axis=0))
    return Moments(factor=data / np.sqrt(len(data)), n_samples=len(data))


def inputs(seed):
    rng = np.random.default_rng(seed)
    base, few, noise = rng.normal(size=(50, 10)), rng.normal(size=(5, 10)), rng.normal(size=50)

    def changed(columns, values):
        data = base.copy()
        data[:, columns] = values
        return centred(data)

    turns = np.radians(np.arange(6) * 25.0)
    return {
        "definite": centred(base),
        "few": centred(few),
        "few, wild units": centred(few * np.logspace(-6, 6, 10)),
        "few, rows centred": centred(few - few.mean(axis=1, keepdims=True)),
        "three rows": centred(few[:3]),
        "two rows": centred(few[:2]),
        "duplicate": changed(1, base[:, 0]),
        "negated": changed(1, -base[:, 0]),
        "noisy duplicate": changed(1, base[:, 0] + 1e-3 * noise),
        "near duplicate": changed(1, base[:, 0] + 3e-6 * noise),
        "constant": changed(0, 2.0),
        "sum": changed(2, -base[:, 0] - base[:, 1]),
        "rows centred": centred(base - base.mean(axis=1, keepdims=True)),
        "plane": changed(slice(6), base[:, :2] @ [np.cos(turns), np.sin(turns)]),
        "ones": np.ones((10, 10)),
        "zeros": np.zeros((10, 10)),
        "fan": angles(0, 30, 60, 90),
        "zigzag": angles(0, 60, 30, 90),
        "indefinite": np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]),
        "single": np.ones((1, 1)),
        "hollow": np.array([[0.0, 1], [1, 1]]),
        "identity": np.eye(2),
    }


CASES = [
    ("definite", None, None, E),
    ("definite", None, L0(0.1), E),
    ("definite", None, POLE, N),
    ("definite", LinearDiagonal(1), POLE, N),
    ("definite", X(0.9), BOUNDED, E),
    ("definite", X(1), BOUNDED, N),
    ("definite", X(1.5), l1(0.2), N),
    ("few", None, None, N),
    ("few", None, BOUNDED, N),
    ("few", None, l1(0.2), E),
    ("few", None, Bridge(0.1, 0.5), E),
    ("few", LinearDiagonal(0.01), BOUNDED, E),
    ("few", L(0.65), BOUNDED, E),
    ("few", L(0.55), BOUNDED, N),
    ("few", L(0.6), None, N),
    ("few", L(0.6), BOUNDED, U),
    ("few", X(0.65), BOUNDED, E),
    ("few", L(0.65), L0(0.1), E),
    ("few", None, log(1.1), E),
    ("few", None, log(0.7), E),
    ("few", L(0.3), log(0.35), E),
    ("few", None, log(0.35), U),
    ("few", None, log(0.35), E, {"general_position": True}),
    ("few", None, log(0.15), N),
    ("few, wild units", L(0.65), BOUNDED, E),
    ("duplicate", L(0.3), BOUNDED, N),
    ("duplicate", L(0.55), BOUNDED, E),
    ("duplicate", L(0.2), log(0.5), N),
    ("duplicate", L(0.2), log(0.7), E),
    ("duplicate", None, log(0.75), N),
    ("duplicate", None, Log(0.75, epsilon=1.0), E),
    ("duplicate", L([0.9, 0.2] + [0] * 8), BOUNDED, E),
    ("duplicate", L([0.5, 0.4] + [2] * 8), BOUNDED, N),
    ("duplicate", None, l1(0.2, weight(0, 0, 1)), N),
    ("duplicate", None, l1(0.2, weight(0, 0, 2)), E),
    ("noisy duplicate", None, None, E),
    ("near duplicate", None, None, U),
    ("constant", None, l1(0.2), N),
    ("constant", L(0.9), l1(0.2), N),
    ("constant", L(1), l1(0.2), N),
    ("constant", L(1.1), BOUNDED, E),
    ("sum", L(0.3), BOUNDED, N),
    ("sum", L(0.35), BOUNDED, E),
    ("rows centred", L(0.12), BOUNDED, E),
    ("rows centred", L(0.08), BOUNDED, N),
    ("few, rows centred", L(0.65), BOUNDED, E),
    ("plane", L(0.6), BOUNDED, N),
    ("plane", L(0.7), BOUNDED, E),
    ("ones", L(1), BOUNDED, E),
    ("ones", None, log(1.1), E),
    ("ones", None, log(0.9), N),
    ("ones", L([1.5] + [0] * 9), graph([(0, j) for j in range(1, 10)]), N),
    ("zeros", GammaDiagonal(2, 1), BOUNDED, E, {"n_samples": 5}),
    ("few", None, cycle(10), E),
    ("few", None, graph([(i, j) for i in range(5) for j in range(i)]), N),
    ("fan", None, cycle(4), N),
    ("zigzag", None, cycle(4), E),
    ("three rows", None, MTP2(), E),
    ("two rows", None, MTP2(), N),
    ("duplicate", None, MTP2(), N),
    ("negated", None, MTP2(), E),
    ("indefinite", None, l1(0.9), E),
    ("indefinite", None, l1(0.7), N),
    ("indefinite", None, l1(0.8), U),
    ("indefinite", L(5), BOUNDED, N),
    ("indefinite", None, Bridge(0.1, 0.5), N),
    ("indefinite", None, Ridge(0.1), E),
    ("indefinite", LinearDiagonal(0.9), BOUNDED, E),
    ("indefinite", LinearDiagonal(0.7), BOUNDED, N),
    ("duplicate", None, l1(0.2), N, {"penalise": "partial_correlation"}),
    ("single", None, POLE, E),
    ("hollow", L(2), BOUNDED, N),
    ("constant", L(1.1, scale=[np.inf] + [50] * 9), BOUNDED, N),
    ("duplicate", None, MCP(0.1, weights=weight(np.inf, 0, 1)), E),
    ("duplicate", L(0.6), l1(0.2, weight(0, 0, 1)), E),
    ("identity", X(1.5), NonLocal(), U),
]
every_case = pytest.mark.parametrize("case", CASES, ids=[str(n + 1) for n in range(len(CASES))])


def arguments(case):
    _, diagonal, penalty, _, *options = case
    return {"penalty": penalty, "diagonal": diagonal, **(options[0] if options else {})}


@every_case
def test_verdict_from_data_and_from_the_bare_matrix(case):
    for seed in range(3):
        given = inputs(seed)[case[0]]
        for S in (given, getattr(given, "matrix", given)):
            report = check_existence(S, **arguments(case))
            assert report.verdict == case[3]
            assert pickle.loads(pickle.dumps(report)).verify() == (case[3] != U)
            assert report.reason in str(report)


@every_case
def test_solve_fits_exactly_when_the_estimate_exists(case):
    given = inputs(0)[case[0]]
    S = getattr(given, "matrix", given)
    if case[3] == E:
        assert solve(S, **arguments(case)).existence.verify()
    else:
        with pytest.raises(ExistenceError) as caught:
            solve(S, **arguments(case))
        assert caught.value.report.verdict == case[3]
