"""Decide whether a penalised estimate exists, from S and the penalties' tails."""

from penprec.existence.decision import (
    bind_penalties,
    check_existence,
    decide,
    exists_by_dual_point,
    exists_by_rates,
)
from penprec.existence.problem import Evidence, Verdict
from penprec.existence.report import ExistenceReport

__all__ = [
    "Evidence",
    "ExistenceReport",
    "Verdict",
    "bind_penalties",
    "check_existence",
    "decide",
    "exists_by_dual_point",
    "exists_by_rates",
]
