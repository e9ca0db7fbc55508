"""The graphical lasso with alpha chosen by the extended BIC."""

import numpy as np

from benchmarks.checks import degree
from benchmarks.environments import CURRENT, R
from benchmarks.model import Case, Contender, Inputs, Sources, Suite
from benchmarks.problems import case, sachs, simulated, stored
from penprec import PenalisedPrecisionIC, moments

CONTENDERS = [
    Contender("PenalisedPrecisionIC", CURRENT, "penprec", "choosing.py", "ebic", "ours"),
    Contender("qgraph", R, "qgraph", "qgraph.R"),
]


def bfi(sources: Sources) -> Inputs:
    X = stored("bfi")(sources, 25)
    return {"S": moments.polychoric(X).matrix, "n": len(X)}


CASES = [
    case("sachs", "sachs", sachs, 11),
    Case("bfi-25", "bfi", 25, bfi),
    case("chain", "chain", simulated("chain", 200), 25),
    case("random", "random", simulated("random", 500), 50),
    case("hub", "hub", simulated("hub", 1000), 100),
]


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Compare partial correlations with those of a selection whose fits are nearly exact."""
    exact = PenalisedPrecisionIC(covariance="precomputed", early_stopping=False, tol=1e-8)
    weights = exact.fit(inputs["S"], n_samples=inputs["n"]).partial_correlation_
    answer = answer + np.eye(len(answer))
    return {"degree": degree(answer), "difference": np.abs(answer - weights).max()}


SUITE = Suite(
    "`PenalisedPrecisionIC()` beside qgraph's `EBICglasso`, both with 100 alphas and γ = 0.5, from "
    "a correlation matrix (polychoric for bfi). The difference is the largest in a partial "
    "correlation from penprec's at `tol=1e-8` without early stopping. Where the best alpha is the "
    "last of the grid, penprec extends the grid and qgraph does not.",
    CASES,
    CONTENDERS,
    warm_up=case("chain", "chain", simulated("chain", 200), 10),
    assess=assess,
)
