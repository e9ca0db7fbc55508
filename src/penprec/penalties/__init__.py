"""Penalties on the off-diagonal and on the diagonal entries of a precision matrix."""

from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.penalties.bounded import L0, MCP, SCAD, SELO, SICA, Atan, CappedL1, Exponential
from penprec.penalties.couplings import Fused, Group
from penprec.penalties.diagonal import (
    GammaDiagonal,
    LinearDiagonal,
    Log1pDiagonal,
    LogDiagonal,
    PowerDiagonal,
)
from penprec.penalties.horseshoe import Horseshoe
from penprec.penalties.low_rank import LowRank
from penprec.penalties.priors import Laplace, Normal, SpikeAndSlab
from penprec.penalties.tails import DiagonalTails, Tails
from penprec.penalties.unbounded import L1, MTP2, AdaptiveL1, Bridge, ElasticNet, Log, Ridge

__all__ = [
    "L0",
    "L1",
    "MCP",
    "MTP2",
    "SCAD",
    "SELO",
    "SICA",
    "AdaptiveL1",
    "Atan",
    "Bridge",
    "CappedL1",
    "DiagonalPenalty",
    "DiagonalTails",
    "ElasticNet",
    "Exponential",
    "Fused",
    "GammaDiagonal",
    "Group",
    "Horseshoe",
    "Laplace",
    "LinearDiagonal",
    "Log",
    "Log1pDiagonal",
    "LogDiagonal",
    "LowRank",
    "Normal",
    "Penalty",
    "PowerDiagonal",
    "Ridge",
    "SpikeAndSlab",
    "Tails",
]
