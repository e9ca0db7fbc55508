"""Penalised estimation of Gaussian precision matrices, with a check that the estimate exists."""

from importlib import import_module
from types import ModuleType

from penprec import bayes, datasets, inference, moments, penalties
from penprec.estimators.bayesian import BayesianPrecision
from penprec.estimators.criterion import PenalisedPrecisionIC
from penprec.estimators.cross_validated import PenalisedPrecisionCV
from penprec.estimators.edge_count import PenalisedPrecisionEdges
from penprec.estimators.graphical_lasso import GraphicalLasso, graphical_lasso
from penprec.estimators.graphical_lasso_cv import GraphicalLassoCV
from penprec.estimators.penalised import PenalisedPrecision
from penprec.estimators.stars import PenalisedPrecisionStARS
from penprec.exceptions import ExistenceError, SuspiciousFitWarning
from penprec.existence import ExistenceReport, Verdict, check_existence
from penprec.fit import Solution, SolutionPath, solve, solve_path

__version__ = "0.1.0"

__all__ = [
    "BayesianPrecision",
    "ExistenceError",
    "ExistenceReport",
    "GraphicalLasso",
    "GraphicalLassoCV",
    "PenalisedPrecision",
    "PenalisedPrecisionCV",
    "PenalisedPrecisionEdges",
    "PenalisedPrecisionIC",
    "PenalisedPrecisionStARS",
    "Solution",
    "SolutionPath",
    "SuspiciousFitWarning",
    "Verdict",
    "bayes",
    "check_existence",
    "datasets",
    "graphical_lasso",
    "inference",
    "moments",
    "penalties",
    "solve",
    "solve_path",
    "structured",
]


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, because they bring in networkx and matplotlib.
    if name in ("structured", "plotting"):
        return import_module(f"penprec.{name}")
    raise AttributeError(f"module 'penprec' has no attribute {name!r}")
