"""The graphical lasso along a grid of alpha, with warm starts."""

from dataclasses import replace

import numpy as np

from benchmarks.checks import assess_l1
from benchmarks.environments import CURRENT, PYTHON, R_GLASSOFAST, R
from benchmarks.model import Case, Contender, Inputs, NoResult, Sources, Suite
from benchmarks.problems import Data, case, khan, simulated, stored

N_ALPHAS = 30
PYHUGE = Contender("pyhuge", PYTHON, "pyhuge", "pyhuge.py", "path")
CONTENDERS = [
    Contender("sparse", CURRENT, "penprec", "penprec.py", "sparse_path", "ours"),
    Contender("dense", CURRENT, "penprec", "penprec.py", "path", "ours"),
    Contender("glassoFast", R_GLASSOFAST, "glassoFast", "glassofast.R", "path"),
    PYHUGE,
    Contender("glasso", R, "glasso", "glasso.R", "path"),
    Contender("sklearn-tight", PYTHON, "scikit-learn", "sklearn.py", "path"),
]


def path_case(name: str, kind: str, data: Data, p: int, lowest: float) -> Case:
    """Make a case with `alphas` from the largest correlation down to `lowest`."""
    single = case(name, kind, data, p, lowest)

    def inputs(sources: Sources) -> Inputs:
        found = single.inputs(sources)
        highest = np.abs(np.triu(found["S"], 1)).max()
        return {**found, "alphas": np.geomspace(highest, lowest, N_ALPHAS)}

    return replace(single, inputs=inputs)


CASES = [
    path_case("random", "simulated", simulated("random", 200), 100, 0.02),
    path_case("factor", "simulated", simulated("factor", 50), 100, 0.05),
    path_case("khan", "real", khan, 100, 0.05),
    path_case("hub", "simulated", simulated("hub", 500), 200, 0.05),
    path_case("stocks", "real", stored("stocks"), 200, 0.05),
    path_case("grid", "simulated", simulated("grid", 200), 400, 0.1),
    path_case("khan", "real", khan, 400, 0.2),
    path_case("chain", "simulated", simulated("chain", 500), 1000, 0.15),
    path_case("alon", "real", stored("alon"), 1000, 0.85),
]


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Return the largest residual on the path, and the degree at its end."""
    S, alphas = inputs["S"], inputs["alphas"]
    if contender.path.suffix == ".R":
        answer = np.moveaxis(answer, -1, 0)
    if answer.shape != (len(alphas), *S.shape):
        raise NoResult("failed", f"its answer has the shape {answer.shape}")
    points = [
        assess_l1(S + alpha * np.eye(len(S)) if contender is PYHUGE else S, alpha, precision)
        for alpha, precision in zip(alphas, answer, strict=True)
    ]
    return {**points[-1], "residual": max(point["residual"] for point in points)}


SUITE = Suite(
    "The graphical lasso at 30 values of alpha, spaced geometrically from the largest correlation "
    "to the one in the case's name. Every contender uses its own warm starts. `sparse` and `dense` "
    "are `solve_path`, read as 30 sparse or dense matrices; the peers return dense ones. "
    "penprec runs at `tol=1e-4`, and the peers at their defaults, except that "
    "sklearn-tight has `enet_tol=1e-8`. pyhuge's path always penalises the diagonal, which is a "
    "better conditioned problem, and its residual is that of this problem.",
    CASES,
    CONTENDERS,
    warm_up=path_case("random", "simulated", simulated("random", 200), 30, 0.1),
    assess=assess,
    never_skipped=("glassoFast", "pyhuge"),
)
