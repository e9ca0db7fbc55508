"""Estimators of the covariance matrix that a fit starts from."""

from penprec.moments.base import Moments
from penprec.moments.functions import (
    clr,
    em,
    empirical,
    kendall,
    normal_scores,
    pairwise,
    polychoric,
    spearman,
    truncated,
)
from penprec.moments.holdout import held_out
from penprec.moments.methods import Unadjusted, estimate, read_table
from penprec.moments.projection import Projected, project
from penprec.moments.rescaling import Rescaled
from penprec.moments.table import Table

__all__ = [
    "Moments",
    "Projected",
    "Rescaled",
    "Table",
    "Unadjusted",
    "clr",
    "em",
    "empirical",
    "estimate",
    "held_out",
    "kendall",
    "normal_scores",
    "pairwise",
    "polychoric",
    "project",
    "read_table",
    "spearman",
    "truncated",
]
