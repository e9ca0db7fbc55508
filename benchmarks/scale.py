"""Genome-scale fits, and a sweep's speed against the memory bandwidth.

Run as `python -m benchmarks.scale [DIR]`. With the folder that `--data` takes, it also runs the
selectors on whole gene arrays. Each fit has a process of its own, so that its peak resident
memory, which includes the interpreter and the data, is its own.
"""

import resource
import sys
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.model import Sources
from benchmarks.problems import khan, stored
from penprec import (
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionEdges,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    datasets,
    moments,
    precompile,
)
from penprec.core import Problem
from penprec.core.sparse import component_labels
from penprec.penalties import L1, MCP
from penprec.solvers.block import Block
from penprec.solvers.dual_descent import DualDescent
from penprec.solvers.screening import screen


def modules(n, p, size=50):
    """Groups of variables with correlation 0.6, shuffled."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    X += np.sqrt(1.5) * rng.standard_normal((n, p // size))[:, rng.permutation(p) // size]
    return X


def chain(n, p):
    X = np.random.default_rng(0).standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return X


def small_modules(n, p):
    return modules(n, p, size=5)


def genes(name, n, p):
    read = khan if name == "khan" else stored(name)
    return read(Sources(seed=0, folder=Path(sys.argv[1])), p)


fixed = partial(PenalisedPrecision, diagonal="auto", standardise=True)
SELECTORS = [
    PenalisedPrecisionCV(),
    PenalisedPrecisionIC(),
    PenalisedPrecisionStARS(random_state=0),
    PenalisedPrecisionEdges(),
]
ARRAYS = [("alon", 62, 2000), ("khan", 83, 2308), ("riboflavin", 71, 4088)]
FITS = [
    (modules, 200, 50_000, fixed(L1(0.45))),
    (modules, 200, 50_000, fixed(MCP(0.45))),
    (chain, 200, 10_000, fixed(L1(0.22))),
    (modules, 200, 50_000, fixed(L1(0.1))),
    *((small_modules, 100, 20_000, selector) for selector in SELECTORS),
]


def fit(make, n, p, model):
    warnings.simplefilter("ignore")  # A grid that ends before a large component says so.
    model.fit(make(n, 500))
    X, start = make(n, p), time.perf_counter()
    try:
        solution = model.fit(X).solution_
    except MemoryError as refusal:
        solution, note = None, str(refusal)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if solution is not None:
        largest = np.bincount(component_labels(solution.entries.edges, p)).max()
        note = f"{solution.n_edges} edges, largest component {largest}, "
        note += f"residual at most {solution.kkt_residual:.0e}"
    gibibytes = peak / (2**30 if sys.platform == "darwin" else 2**20)
    name = " ".join(repr(model).split())
    data = make.args[0] if isinstance(make, partial) else make.__name__
    return f"| {data}, {n} × {p} | `{name}` | {seconds:.1f} | {gibibytes:.2f} | {note} |"


def bandwidth(p, alpha):
    """Compare a late sweep's traffic with one core reading an array as large as W and S."""
    data = moments.empirical(datasets.make_random(1000, p, random_state=0).X)
    whole = Block.of(problem := Problem(data, L1(alpha), standardise=True))
    descent = DualDescent(whole.restricted(max(screen(problem, whole, None), key=len)), alpha)
    descent.run(0.0, 3)
    seconds = min(timeit.repeat(lambda: descent.run(0.0, descent.n_sweeps + 1), number=1, repeat=3))
    # Each column reads its neighbours' rows and its rows of S and W, and writes W twice.
    moved = (descent.neighbours[:, -1] + 4).sum() * descent.W[0].nbytes
    array = np.ones(2 * descent.W.size, np.float32)
    streamed = array.nbytes / min(timeit.repeat(array.max, number=3, repeat=5)) * 3
    rates = f"{moved / seconds / 1e9:.0f} | {streamed / 1e9:.0f}"
    return f"| {p} | {array.nbytes / 1e6:.0f} | {seconds * 1e3:.1f} | {rates} |"


def main():
    precompile.main()
    print("| Data | Estimator | Seconds | Peak GiB | Result |\n|---|---|---|---|---|")
    arrays = [(partial(genes, name), n, p, each) for name, n, p in ARRAYS for each in SELECTORS]
    for case in FITS + (arrays if sys.argv[1:] else []):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(fit, *case).result(), flush=True)
    print(
        "\n| p | W and S, MB | Sweep, ms | Sweep, GB/s | Streaming, GB/s |\n|---|---|---|---|---|"
    )
    for p, alpha in [(1000, 0.08), (3000, 0.09)]:
        print(bandwidth(p, alpha), flush=True)


if __name__ == "__main__":
    main()
