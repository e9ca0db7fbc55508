"""The group and the fused graphical lasso."""

import numpy as np

from benchmarks.checks import degree, invert
from benchmarks.environments import CURRENT, PYTHON
from benchmarks.model import Case, Contender, Inputs, Sources, Suite
from benchmarks.problems import Data, khan, simulated, stored
from penprec import datasets

CONTENDERS = [
    Contender("solve_joint", CURRENT, "penprec", "penprec.py", "joint", "ours"),
    Contender("estimator", CURRENT, "penprec", "penprec.py", "joint_estimator", "ours"),
    Contender("gglasso", PYTHON, "gglasso", "peers_coupled.py", "gglasso_joint"),
    Contender("nilearn", PYTHON, "nilearn", "peers_coupled.py", "nilearn_joint"),
    Contender("regain", PYTHON, "regain", "peers_coupled.py", "regain_joint"),
]


def case(name: str, data: Data, p: int, K: int, coupling: str, alpha: float, gamma: float) -> Case:
    """Cut the rows into K periods, or Khan's into their classes. The peers weigh groups alike."""

    def inputs(sources: Sources) -> Inputs:
        X = data(sources, p).copy()
        y = np.arange(len(X)) * K // len(X)
        if data is khan:
            y = np.unique(datasets.load_khan().y, return_inverse=True)[1] * K // 4
        for k in range(K):
            X[y == k] = (X[y == k] - X[y == k].mean(axis=0)) / X[y == k].std(axis=0)
        S, counts = np.array([np.corrcoef(X[y == k].T) for k in range(K)]), np.bincount(y)
        rows = {"X": X, "y": 1.0 * y, "weights": 1.0 * (np.lcm.reduce(counts) // counts)[y]}
        return rows | {"S": S, "alpha": alpha, "gamma": gamma, "coupling": coupling}

    return Case(f"{name}-{p}-{coupling}-{K}-{alpha:g}", name, p, inputs)


STOCKS = stored("stocks")
CASES = [
    case("random", simulated("random", 1000), 100, 5, "group", 0.0, 0.25),
    case("grid", simulated("grid", 2000), 100, 20, "group", 0.08, 0.3),
    case("hub", simulated("hub", 1000), 100, 10, "chain", 0.1, 0.2),
    case("random", simulated("random", 1000), 100, 10, "smooth", 0.1, 0.2),
    case("khan", khan, 100, 4, "group", 0.01, 0.01),
    case("stocks", STOCKS, 100, 20, "chain", 0.15, 0.1),
    case("stocks", STOCKS, 120, 2, "chain", 0.02, 0.01),
    case("scale_free", simulated("scale_free", 1000), 200, 5, "group", 0.08, 0.12),
    case("khan", khan, 200, 4, "group", 0.2, 0.4),
    case("khan", khan, 200, 2, "chain", 0.3, 0.1),
    case("stocks", STOCKS, 300, 3, "group", 0.1, 0.15),
    case("random", simulated("random", 600), 500, 2, "chain", 0.12, 0.05),
]


def _shrunk(values: np.ndarray, by: float) -> np.ndarray:
    return values - values.clip(-by, by)


def _fused(values: np.ndarray, gamma: float) -> np.ndarray:
    """Return the chain's total-variation prox, by accelerated projected gradients on its dual."""
    flows = earlier = np.zeros_like(values[1:])
    root = np.tan(np.pi / 2 / len(values))
    for _ in range(15 * len(values)):
        ahead = flows + (1 - root) / (1 + root) * (flows - earlier)
        moved = values + np.diff(ahead, axis=0, prepend=0, append=0)
        earlier, flows = flows, (ahead + np.diff(moved, axis=0) / 4).clip(-gamma, gamma)
    return values + np.diff(flows, axis=0, prepend=0, append=0)


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Measure the proximal gradient."""
    theta, inverse, _ = map(np.array, zip(*map(invert, answer), strict=True))
    moved, alpha, gamma = theta + inverse - inputs["S"], inputs["alpha"], inputs["gamma"]
    if inputs["coupling"] == "group":
        prox = _shrunk(moved, alpha)
        prox *= 1 - gamma / np.maximum(np.linalg.norm(prox, axis=0), gamma)
    else:
        prox = _shrunk(_fused(moved, gamma), alpha)
    if inputs["coupling"] != "smooth":
        prox = np.where(np.eye(len(prox[0])), moved, prox)
    return {"residual": np.abs(prox - theta).max(), "degree": np.mean(list(map(degree, theta)))}


SUITE = Suite(
    "Cases are named by data, p, coupling, K and alpha. `chain` leaves the diagonal free, as "
    "gglasso does, and `smooth` penalises and fuses it, as regain does. gglasso and nilearn are "
    "stopped once the residual is 2e-4, and penprec at 1e-4. Memory is that of all K groups.",
    CASES,
    CONTENDERS,
    warm_up=case("chain", simulated("chain", 200), 20, 2, "group", 0.0, 0.2),
    assess=assess,
    time_limit=40.0,
    times_first_call=True,
    never_skipped=("gglasso", "nilearn", "regain"),
)
