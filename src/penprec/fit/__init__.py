"""Validate a problem, check that its estimate exists, and run a solver."""

from penprec.fit.path import SolutionPath, solve_path
from penprec.fit.single import solve
from penprec.fit.solution import Solution

__all__ = ["Solution", "SolutionPath", "solve", "solve_path"]
