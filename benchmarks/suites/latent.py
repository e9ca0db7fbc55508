"""The lasso with hidden factors."""

import numpy as np

from benchmarks.checks import degree, invert, residual
from benchmarks.environments import CURRENT, PYTHON
from benchmarks.model import Contender, Inputs, Sources, Suite
from benchmarks.problems import Data, case, khan, simulated, stored

CONTENDERS = [
    Contender("solve", CURRENT, "penprec", "penprec.py", "latent", "ours"),
    Contender("estimator", CURRENT, "penprec", "penprec.py", "latent_estimator", "ours"),
    Contender("gglasso", PYTHON, "gglasso", "peers_coupled.py", "gglasso_latent"),
]


def under_factors(graph: str, n: int, count: int) -> Data:
    def draw(sources: Sources, p: int) -> np.ndarray:
        X, rng = simulated(graph, n)(sources, p), np.random.default_rng([sources.seed, 1])
        return X / X.std(axis=0) + rng.normal(size=(n, count)) @ rng.normal(0, 0.5, (count, p))

    return draw


STOCKS = stored("stocks")
CASES = [
    case("chain", "simulated", under_factors("chain", 500, 3), 100, 0.05, beta=0.6),
    case("63 days", "dense", lambda sources, p: STOCKS(sources, p)[:63], 100, 0.02, beta=0.32),
    case("stocks", "dense", STOCKS, 150, 0.01, beta=0.3),
    case("random", "simulated", under_factors("random", 600, 6), 200, 0.06, beta=1.0),
    case("khan", "genes", khan, 200, 0.1, beta=2.0),
    case("stocks", "stocks", STOCKS, 200, 0.05, beta=0.4),
    case("stocks", "stocks", STOCKS, 452, 0.07, beta=1.5),
    case("riboflavin", "genes", stored("riboflavin"), 500, 0.15, beta=6.0),
    case("grid", "simulated", under_factors("grid", 1500, 5), 1000, 0.05, beta=3.0),
]


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Measure the lasso's conditions on A, and the proximal gradient in L."""
    A, L = answer
    U = invert(A - L)[1] - inputs["S"]
    values, vectors = np.linalg.eigh(L - U - inputs["beta"] * np.eye(len(L)))
    low_rank = np.abs((vectors * values.clip(0)) @ vectors.T - L).max()
    worst = max(residual(U, A, inputs["alpha"], U.diagonal()), low_rank)
    return {"residual": worst, "degree": degree(A)}


SUITE = Suite(
    "`L1(alpha)` with `LowRank(beta)`. gglasso is stopped once its residual is 2e-4. penprec is "
    "stopped at 1e-4, and also proves a duality gap of 1e-4.",
    CASES,
    CONTENDERS,
    warm_up=case("chain", "simulated", under_factors("chain", 500, 2), 110, 0.1, beta=1.0),
    assess=assess,
    time_limit=60.0,
    never_skipped=("gglasso",),
)
