"""Estimators of the covariance matrix that a fit starts from."""

from penprec.moments.base import Moments
from penprec.moments.functions import empirical
from penprec.moments.holdout import held_out
from penprec.moments.methods import estimate, read_table
from penprec.moments.projection import Projected, project
from penprec.moments.table import Table

__all__ = [
    "Moments",
    "Projected",
    "Table",
    "empirical",
    "estimate",
    "held_out",
    "project",
    "read_table",
]
