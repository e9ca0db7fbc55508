"""The l1 penalty on partial correlations."""

import numpy as np

from benchmarks.checks import degree, invert, residual
from benchmarks.environments import CURRENT, PYTHON
from benchmarks.model import Contender, Inputs, Suite
from benchmarks.problems import case, khan, simulated, stored

CONTENDERS = [
    Contender("solve", CURRENT, "penprec", "penprec.py", "partial", "ours"),
    Contender("pcglasso-dual", PYTHON, "pcglasso", "pcglasso.py", "dual"),
    Contender("pcglasso", PYTHON, "pcglasso", "pcglasso.py"),
]

# With a singular S, the rate must pass the share of its eigenvalues that are zero.
CASES = [
    case("chain", "n > p", simulated("chain", 200), 50, 0.1, rate=0.02),
    case("khan", "n > p", khan, 50, 0.2, rate=0.05),
    case("hub", "n > p", simulated("hub", 200), 100, 0.1, rate=0.02),
    case("khan", "n < p", khan, 100, 0.2, rate=0.3),
    case("random", "n > p", simulated("random", 400), 200, 0.1, rate=0.01),
    case("stocks", "n > p", stored("stocks"), 200, 0.1, rate=0.01),
    case("grid", "n < p", simulated("grid", 100), 200, 0.1, rate=0.6),
    case("random", "n > p", simulated("random", 1000), 500, 0.1, rate=0.01),
]


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Judge Θ = DRD, where R has a unit diagonal, by the gradients in R and in log D."""
    S, alpha, rate = inputs["S"], inputs["alpha"], inputs["rate"]
    precision, inverse, log_det = invert(answer)
    root = np.sqrt(precision.diagonal())
    scale = np.outer(root, root)
    traces = (S * precision).sum(axis=1)
    penalty = alpha * (np.abs(precision / scale).sum() - len(S)) + 2 * rate * np.log(root).sum()
    return {
        "objective": log_det - traces.sum() - penalty,
        "residual": residual((inverse - S) * scale, precision, alpha, 1 - rate - traces),
        "degree": degree(precision),
    }


SUITE = Suite(
    '`L1(alpha)` with `LogDiagonal(rate)` and `penalise="partial_correlation"`, beside both '
    "methods of pcglasso with the same alpha and `c = 1 - rate`. The problem is not convex, so "
    "compare the objectives as well as the times.",
    CASES,
    CONTENDERS,
    warm_up=case("chain", "n > p", simulated("chain", 200), 20, 0.1, rate=0.02),
    assess=assess,
    time_limit=8.0,
)
