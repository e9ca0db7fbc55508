"""Every public feature that no other suite times."""

from collections.abc import Iterable
from dataclasses import replace

from benchmarks.adapters.features import FEATURES
from benchmarks.environments import CURRENT
from benchmarks.model import Case, Contender, Suite
from benchmarks.problems import Data, case, khan, simulated

CONTENDERS = [
    Contender("penprec", CURRENT, "penprec", "features.py", role="ours"),
    Contender("causal-learn", CURRENT, "causal-learn", "peers_features.py", "causal_learn"),
]
#: These have no answer for a singular S.
NEED_ROWS = "partial_correlation_tests", "LinearCovarianceModel", "CorrelationModel"


#: These are also timed at p = 1,000.
LARGE = [
    "check_existence(L1)", "check_existence(MCP)", "check_existence(Log)", "verify", "covariance",
    "objective", "score", "transform", "solve(Log)", "solve(MTP2)", "solve(L1,weights)",
    "PenalisedPrecisionEdges", "debias", "JointPrecision(Group)", "JointPrecision(Fused)",
    "LowRank(beta)", "LowRank(rank)", "covariates", "clr", "truncated", "save,load", "nodes",
    "communities",
]  # fmt: skip


def cases(name: str, data: Data, p: int, alpha: float, features: Iterable[str]) -> list[Case]:
    return [
        replace(case(name, name, data, p, alpha, feature=feature), name=f"{feature}-{name}-{p}")
        for feature in features
    ]


SUITE = Suite(
    "Each feature on a small grid graph (n = 200), a random graph (n = 400) and gene data "
    "(n = 83), and some on 1,000 genes. Every penalty gets the strength at which an edge enters "
    'as under `L1` with alpha 0.15, 0.13, 0.5 and 0.6 in turn, and `diagonal="auto"`. Methods of '
    "a fit are timed from a state in which nothing lazy has been computed. `pc` stops at depth 3. "
    "A fit that does not converge counts as failed.",
    [
        *cases("grid", simulated("grid", 200), 25, 0.15, FEATURES),
        *cases("random", simulated("random", 400), 200, 0.13, FEATURES),
        *cases("khan", khan, 200, 0.5, [each for each in FEATURES if each not in NEED_ROWS]),
        *cases("khan", khan, 1000, 0.6, LARGE),
    ],
    CONTENDERS,
    warm_up=cases("grid", simulated("grid", 200), 9, 0.15, ["pc"])[0],
    assess=lambda contender, inputs, answer: {},
    time_limit=2.0,
)
