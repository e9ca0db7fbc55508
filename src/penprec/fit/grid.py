"""Grids of alpha that span the useful range for any penalty."""

import math

import numpy as np
from scipy.optimize import brentq

from penprec.fit.task import Task
from penprec.penalties.base import DiagonalPenalty, Penalty
from penprec.solvers.problem import Problem
from penprec.solvers.splitting import TILE, splits_from_data
from penprec.solvers.strategy import entry_threshold
from penprec.typing import Floats


class Grid:
    """Converts between alpha and its level: the share of the strongest pair that it removes.

    Level 1 is the least alpha that admits no penalised edge. For the lasso, alpha is
    proportional to its level.
    """

    def __init__(self, task: Task, penalty: Penalty) -> None:
        """`penalty` must be bound."""
        diagonal = task.diagonal if isinstance(task.diagonal, DiagonalPenalty) else None
        problem = task.problem(penalty.with_alpha(1.0), diagonal)
        self._penalty, self._unit = problem.penalty, problem.typical_unit
        self._top = _strongest_pair(problem) or 1.0
        moments = task.moments
        few_samples = moments.n_samples is not None and moments.n_samples <= moments.n_features
        #: The lowest level of the default grid.
        self.default_floor = 0.05 if few_samples else 0.01

    def level(self, alpha: float) -> float:
        return entry_threshold(self._penalty.with_alpha(alpha), self._unit) / self._top

    def alpha(self, level: float) -> float:
        """Return the alpha at a level. Without a kink at zero, alpha is the level, scaled."""
        at_one = self.level(1.0)
        if at_one == 0:
            return level * 100 * self._top / self._unit
        if self._penalty.is_convex:
            return level / at_one

        def excess(log_alpha: float) -> float:
            return self.level(math.exp(log_alpha)) - level

        low = high = 0.0
        while excess(low) > 0 and low > -100:
            low -= 3
        while excess(high) < 0 and high < 100:
            high += 3
        if excess(low) > 0 or excess(high) < 0:
            raise ValueError(
                f"No alpha makes {type(self._penalty).__name__} span the data's correlations, so "
                "there is no automatic grid. Pass the values as `alphas`."
            )
        return math.exp(brentq(excess, low, high, xtol=1e-10))

    def alphas(self, count: int, floor: float | None = None) -> Floats:
        """Return `count` decreasing alphas, at levels spaced geometrically from 1 to `floor`."""
        levels = np.geomspace(1, floor or self.default_floor, count)
        levels[0] *= 1 + 1e-9  # So that rounding admits no edge.
        if self._penalty.is_convex:
            return levels * self.alpha(1.0)
        return np.array([self.alpha(level) for level in levels])


def _strongest_pair(problem: Problem) -> float:
    """Return the largest covariance over its multiplier, on the scale that the penalty sees."""
    moments, strongest = problem.moments, 0.0
    scale = problem.normaliser if problem.partial else 1 / problem.deviations
    multipliers = problem.multipliers
    for top in range(0, moments.n_features, TILE // 4):
        rows = slice(top, top + TILE // 4)
        if moments.factor is not None and splits_from_data(moments):
            strip = moments.factor[:, rows].T @ moments.factor[:, top:]
        else:
            strip = moments.matrix[rows, top:]
        strip = strip * scale[rows, None] * scale[top:]
        np.fill_diagonal(strip, 0)
        if multipliers.size > 1:
            layers = multipliers[:, rows, top:] if multipliers.shape[1] > 1 else multipliers
            divisors = np.where(strip > 0, layers[-1], layers[0])
            strip = strip / np.where(divisors > 0, divisors, np.inf)
        elif multipliers.item() > 0:
            strip /= multipliers.item()
        strongest = max(strongest, strip.max(), -strip.min())
    return float(strongest)
