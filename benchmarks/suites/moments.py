"""The estimators of S, at the size of a personality questionnaire and at ten times that."""

import numpy as np

from benchmarks.environments import CURRENT, R
from benchmarks.model import Case, Contender, Inputs, Sources, Suite

METHODS = ["polychoric", "empirical", "pairwise", "spearman", "normal_scores", "em", "kendall"]
SHAPES = [(2800, 25), (28000, 25), (2800, 250)]
THRESHOLDS = [-1.5, -0.9, -0.4, 0.2, 0.9]
# As in the bfi data of the R package psych.
MISSING = 0.007

CONTENDERS = [
    Contender("moments", CURRENT, "penprec", "moments.py", role="ours"),
    Contender("R", R, "qgraph", "moments.R"),
]


def questionnaire(method: str, n: int, p: int, continuous: bool = False) -> Case:
    """Six-point items that measure five traits, or the normal variables behind them."""

    def inputs(sources: Sources) -> Inputs:
        rng, trait = np.random.default_rng(sources.seed), np.arange(p) % 5
        X = 0.6 * rng.standard_normal((n, 5))[:, trait] + 0.8 * rng.standard_normal((n, p))
        if not continuous:
            X = np.digitize(X, THRESHOLDS) + 1.0
        if method != "empirical":
            X[rng.random(X.shape) < MISSING] = np.nan
        truth = 0.36 * np.equal.outer(trait, trait) + 0.64 * np.eye(p)
        return {"X": X, "method": method, "truth": truth}

    label = f"{method}-continuous" if continuous else method
    return Case(f"{label}-{n}x{p}", label, p, inputs)


def assess(contender: Contender, inputs: Inputs, answer: np.ndarray) -> dict[str, float]:
    """Measure the largest distance from the latent correlations."""
    return {"error": float(np.abs(answer - inputs["truth"]).max())}


SUITE = Suite(
    "Each method of `penprec.moments` on simulated six-point items, beside R: qgraph's `cor_auto` "
    "for polychoric, lavaan's `lavCor` for EM, and `cor` for the rest. Cases are named by method, "
    "rows and columns. Kendall's tau is also timed on data without ties, its slowest case.",
    [questionnaire(method, n, p) for method in METHODS for n, p in SHAPES]
    + [questionnaire("kendall", n, p, continuous=True) for n, p in SHAPES],
    CONTENDERS,
    warm_up=questionnaire("polychoric", 200, 5),
    assess=assess,
    time_limit=8.0,
)
