"""Compare the selectors on real tables, and time a whole questionnaire analysis beside qgraph.

Run it as `python -m benchmarks.real DIR`, where DIR is the folder that `--data` takes.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.environments import R
from penprec import PenalisedPrecisionCV, PenalisedPrecisionIC, PenalisedPrecisionStARS, plotting
from penprec.datasets import load_fmri, load_khan
from penprec.inference import bootstrap, case_dropping
from penprec.penalties import MCP, Log, LowRank

SELECTORS = {
    "PenalisedPrecisionIC()": PenalisedPrecisionIC(),
    "PenalisedPrecisionIC(Log())": PenalisedPrecisionIC(Log()),
    "PenalisedPrecisionStARS()": PenalisedPrecisionStARS(random_state=0),
    "PenalisedPrecisionCV()": PenalisedPrecisionCV(),
    "PenalisedPrecisionCV(MCP())": PenalisedPrecisionCV(MCP()),
    "PenalisedPrecisionCV(latent=LowRank())": PenalisedPrecisionCV(latent=LowRank()),
}
#: Ten bootstrap samples and ten subsamples, since 2,000 would take too long.
QGRAPH = """
suppressMessages(library(qgraph)); X <- read.csv(commandArgs(TRUE)[1], header = FALSE); n <- nrow(X)
X[is.na(X)] <- NA
fit <- function(rows) {
  centrality_auto(EBICglasso(cor_auto(X[rows, ], verbose = FALSE), length(rows)))
}
cat(system.time(suppressWarnings(suppressMessages(for (share in seq(0.05, 0.75, length = 10)) {
  fit(sample(n, replace = TRUE)); fit(sample(n, (1 - share) * n))
})))[["elapsed"]])
"""


def tables(folder: Path) -> dict[str, np.ndarray]:
    """Return the tables. Those that are no time series are shuffled."""
    rng, genes = np.random.default_rng(0), load_khan().X
    answers = np.load(folder / "bfi.npz")["X"]
    return {
        "bfi": rng.permutation(answers[~np.isnan(answers).any(axis=1)]),
        "fMRI": load_fmri().X,
        "stocks": np.load(folder / "stocks.npz")["X"][:450, :100].astype(float),
        "Khan": rng.permutation(genes[:, np.argsort(-genes.var(axis=0))[:200]]),
    }


def describe(selector, X: np.ndarray) -> str:
    """Fit two thirds of the rows. Give the edges, the gain on the rest, and a refit's time."""
    train, test = np.split(X, [2 * len(X) // 3])
    selector.fit(train)
    start = perf_counter()
    selector.fit(train)
    seconds, squares = perf_counter() - start, (test - train.mean(axis=0)) ** 2
    independent = -np.mean(np.log(2 * np.pi * train.var(axis=0)) + squares / train.var(axis=0)) / 2
    gain = selector.score(test) / X.shape[1] - independent
    return f"{selector.n_edges_:,}; {gain:.3f}; {seconds:.2g} s"


def whole_analysis(X: np.ndarray, folder: str) -> None:
    model = PenalisedPrecisionIC(covariance="polychoric").fit(X)
    resampled, dropped = (each(model, X, random_state=0) for each in (bootstrap, case_dropping))
    for ax in (
        plotting.plot_network(model, rings="predictability"),
        plotting.plot_centrality(resampled)[0],
        plotting.plot_case_dropping(dropped),
        plotting.plot_difference_tests(resampled),
    ):
        ax.figure.savefig(f"{folder}/figure.png")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = tables(data := Path(sys.argv[1]))
    heads = [f"{name}, {2 * len(X) // 3:,} × {X.shape[1]}" for name, X in found.items()]
    print("| Call | " + " | ".join(heads) + " |\n" + "|---" * (len(heads) + 1) + "|")
    for call, selector in SELECTORS.items():
        print(f"| `{call}` | " + " | ".join(describe(selector, X) for X in found.values()) + " |")
    with tempfile.TemporaryDirectory() as scratch:
        bfi, start = np.load(data / "bfi.npz")["X"], perf_counter()
        whole_analysis(bfi, scratch)
        print(f"\nThe whole analysis of bfi, with 2,000 refits: {perf_counter() - start:.1f} s")
        np.savetxt(path := f"{scratch}/bfi.csv", bfi, delimiter=",")
        R.set_up()
        (script := Path(scratch) / "loop.R").write_text(QGRAPH)
        command = [R.interpreter, script, path]
        print(f"20 such refits in qgraph: {float(subprocess.check_output(command)):.1f} s")
