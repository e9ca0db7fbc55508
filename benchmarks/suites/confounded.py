"""Not about time: what hidden factors, covariates and log-ratios achieve."""

import subprocess
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.environments import PYTHON
from benchmarks.model import Sources, Suite
from benchmarks.suites.latent import SUITE as LATENT
from penprec import (
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionEdges,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    datasets,
    moments,
)
from penprec.inference import debias
from penprec.penalties import L1, MCP, LinearDiagonal, LowRank

HUGE = """
import sys, numpy as np, pyhuge
X, alphas = np.load(sys.argv[1]), np.load(sys.argv[2])
path = pyhuge.huge(X, lambda_=alphas, method="glasso", verbose=False)
chosen = pyhuge.huge_select(path, criterion="stars", stars_thresh=0.1, rep_num=20, verbose=False)
np.save(sys.argv[1], chosen.refit.toarray() != 0)
print(chosen.opt_lambda)
"""


def f1(model, truth: np.ndarray) -> float:
    return 2 * (model.adjacency_ & truth).sum() / (model.adjacency_.sum() + truth.sum())


def factors(graph: str, count: int, seed: int) -> dict[str, float]:
    """500 rows of 60 variables on a chain, random or grid graph, under 0 to 5 factors."""
    warnings.simplefilter("ignore")
    data, rng = (
        getattr(datasets, f"make_{graph}")(500, 60, random_state=seed),
        np.random.default_rng([seed, count]),
    )
    Z, truth = rng.normal(size=(500, count)), data.adjacency
    X = data.X / data.X.std(axis=0) + Z @ rng.normal(0, 0.7, (count, 60))
    known = PenalisedPrecisionIC().fit(X, covariates=Z if count else None)
    hidden, by_folds = (
        each.fit(X)
        for each in (
            PenalisedPrecisionIC(latent=LowRank()),
            PenalisedPrecisionCV(MCP(), latent=LowRank()),
        )
    )
    rejected = debias(known).p_values[~truth & ~np.eye(60, dtype=bool)] < 0.05
    return {
        "F1, ignored": f1(PenalisedPrecisionIC().fit(X), truth),
        "F1, covariates": f1(known, truth),
        "F1, hidden": f1(hidden, truth),
        "Right rank": hidden.n_factors_ == count,
        "F1, hidden, CV with MCP": f1(by_folds, truth),
        "Right rank, CV": by_folds.n_factors_ == count,
        "Size of debias after covariates": rejected.mean(),
    }


def counts(graph: str, depth: int, seed: int) -> dict[str, float]:
    """300 multinomial samples of 50 log-normal taxa. Each fit has the true number of edges."""
    warnings.simplefilter("ignore")
    data, rng = (
        getattr(datasets, f"make_{graph}")(300, 50, random_state=seed),
        np.random.default_rng(seed),
    )
    shares = np.exp(1.3 * data.X / data.X.std(axis=0) + rng.normal(0, 1, 50))
    X = rng.multinomial(
        (depth * rng.lognormal(0, 0.5, 300)).astype(int), shares / shares.sum(axis=1, keepdims=True)
    )
    proportions, n_edges = X / X.sum(axis=1, keepdims=True), int(data.adjacency.sum()) // 2
    inputs = {
        "proportions": (proportions, "empirical"),
        "clr": (X, "clr"),
        "truncated": (proportions, moments.Projected("truncated")),
    }
    fits = {
        name: PenalisedPrecisionEdges(n_edges=n_edges, covariance=method).fit(rows)
        for name, (rows, method) in inputs.items()
    }
    return {"Zeros": (X == 0).mean()} | {
        f"F1, {name}": f1(each, data.adjacency) for name, each in fits.items()
    }


def table(function, name: str, values: tuple[int, ...], seed: int) -> list[str]:
    lines = []
    for value in values:
        cases = product(("chain", "random", "grid"), (seed, seed + 100))
        found = Parallel(-1)(delayed(function)(graph, value, each) for graph, each in cases)
        lines.append(
            f"| {value} | "
            + " | ".join(f"{np.mean([each[key] for each in found]):.3f}" for key in found[0])
            + " |"
        )
    return [
        "",
        function.__doc__,
        "",
        f"| {name} | {' | '.join(found[0])} |",
        "|---" * (len(found[0]) + 1) + "|",
        *lines,
    ]


def beside_huge(X: np.ndarray) -> str:
    logs = np.log(X + 1)
    logs -= logs.mean(axis=1, keepdims=True)
    alphas = np.abs(np.triu(np.corrcoef(logs.T), 1)).max() * np.geomspace(1, 0.1, 30)
    ours = PenalisedPrecisionStARS(covariance="clr", alphas=alphas, random_state=0).fit(X)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}.npy" for name in ("X", "alphas")]
        np.save(paths[0], logs)
        np.save(paths[1], alphas)
        alpha = float(subprocess.check_output([PYTHON.interpreter, "-c", HUGE, *paths]))
        theirs = np.load(paths[0]) & ~np.eye(X.shape[1], dtype=bool)
    same = PenalisedPrecision(
        L1(alpha), diagonal=LinearDiagonal(alpha), covariance="clr", standardise=True
    ).fit(X)
    return (
        "amgut, CLR and StARS at 0.05 (huge's 0.1) on one grid of 30 alphas: penprec chooses "
        f"{ours.alpha_:.4f} "
        f"with {ours.n_edges_} edges, and pyhuge {alpha:.4f} with {theirs.sum() // 2}. The F1 "
        "between "
        f"them is {f1(ours, theirs):.3f}, or {f1(same, theirs):.3f} at huge's alpha and with its "
        "penalty on the diagonal."
    )


def run(suite: Suite, sources: Sources, output: Path) -> bool:
    lines = ["# Benchmark: confounded", "", suite.description]
    lines += table(factors, "Factors", (0, 2, 3, 5), sources.seed) + table(
        counts, "Depth", (200, 5000), sources.seed
    )
    if sources.folder and (path := sources.folder / "amgut.npz").exists():
        PYTHON.set_up()
        lines += ["", beside_huge(np.load(path)["X"].astype(float))]
    (output / "confounded.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    return True


SUITE = Suite(
    "Means over 6 data sets a row. Unless stated, everything is chosen by the default EBIC.",
    [LATENT.warm_up],
    [],
    LATENT.warm_up,
    LATENT.assess,
    run=run,
)
