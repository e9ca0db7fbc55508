"""Standardised data for the cases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.model import Case, Inputs, NoResult, Sources
from penprec import datasets

Data = Callable[[Sources, int], np.ndarray]


def simulated(model: str, n: int, **shape: Any) -> Data:
    """Draw n samples from `penprec.datasets.make_<model>`."""
    make = getattr(datasets, f"make_{model}")
    return lambda sources, p: make(n, p, random_state=sources.seed, **shape).X


def khan(sources: Sources, p: int) -> np.ndarray:
    return _most_variable(datasets.load_khan().X, p)


def sachs(sources: Sources, p: int) -> np.ndarray:
    return _most_variable(np.log(datasets.load_sachs().X), p)


def stored(name: str) -> Data:
    """Read the array X of `<name>.npz`, which cannot ship with the package."""

    def read(sources: Sources, p: int) -> np.ndarray:
        if sources.folder is None or not (path := sources.folder / f"{name}.npz").exists():
            raise NoResult("skipped", f"no {name}.npz in the folder given by --data")
        with np.load(path) as arrays:
            X = arrays["X"].astype(np.float64)
        if X.shape[1] < p:
            raise NoResult("skipped", f"{name}.npz has {X.shape[1]} columns, not {p}")
        return _most_variable(X, p)

    return read


def case(name: str, kind: str, data: Data, p: int, alpha: float = 0.0, **parameters: Any) -> Case:
    """Make a case whose inputs are X, its correlation matrix S, n, alpha and `parameters`.

    Leave alpha out where the contenders choose it.
    """

    def inputs(sources: Sources) -> Inputs:
        X = data(sources, p)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        return {"X": X, "S": X.T @ X / len(X), "n": len(X), "alpha": alpha, **parameters}

    return Case(f"{name}-{p}-{alpha:g}" if alpha else f"{name}-{p}", kind, p, inputs)


def _most_variable(X: np.ndarray, p: int) -> np.ndarray:
    return X[:, np.sort(np.argsort(X.var(axis=0))[-p:])]
