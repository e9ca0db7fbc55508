"""The penalty terms of the objective, evaluated on a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from penprec.core.sparse import SparseSymmetric
from penprec.kernels.glasso.lla import measure_edges
from penprec.penalties import DiagonalPenalty, Penalty
from penprec.penalties.base import weighted
from penprec.penalties.threshold import value_at_zero
from penprec.penalties.unbounded import ListedL1
from penprec.typing import Floats

#: The multipliers of a penalty without weights.
UNWEIGHTED = np.ones((1, 1, 1))
_STEP = 1e-6  # The relative step of finite differences.
#: At a smaller size the difference of two slopes would be lost in rounding.
_LEAST_SIZE = 1e-7


class EdgeTerms(NamedTuple):
    """For each edge: its multiplier, the factor on its value, and the size the penalty sees.

    `probes` holds the sizes and 0.9 times the sizes, for a secant estimate of the curvature.
    """

    multipliers: Floats
    units: Floats
    sizes: Floats
    probes: Floats


@dataclass
class PenaltyTerms:
    """The penalties on a precision matrix, and their derivatives.

    They see the matrix times `units` on both sides, except that with `partial` the off-diagonal
    one sees the partial correlations. `multipliers` has one layer for each sign, or one for
    both; a layer is size × size or 1 × 1.
    """

    units: Floats
    penalty: Penalty
    multipliers: Floats
    diagonal: DiagonalPenalty | None
    partial: bool

    @property
    def size(self) -> int:
        return len(self.units)

    def l1_weights(self, slope: float) -> Floats:
        """Return each pair's weight at a common slope, before scaling."""
        return weighted(self.multipliers, slope)

    def scale(self, entries: SparseSymmetric) -> Floats:
        """Return the scale on which the off-diagonal penalty sees the precision."""
        return entries.diagonal**-0.5 if self.partial else self.units

    def edge_terms(self, entries: SparseSymmetric) -> EdgeTerms:
        measures = measure_edges(entries.pairs, entries.values, self.scale(entries))
        if self.multipliers.size == 1:
            return EdgeTerms(self.multipliers[0, 0], measures[0], measures[1], measures[1:])
        layers, width, _ = self.multipliers.shape
        sides = (entries.edge_values < 0).astype(int) if layers > 1 else 0
        multipliers = self.multipliers[(sides, *entries.edges) if width > 1 else (sides, 0, 0)]
        return EdgeTerms(multipliers, measures[0], measures[1], measures[1:])

    def edge_slopes(self, terms: EdgeTerms, ratio: float = 1.0) -> Floats:
        """Return the penalty's slope at each edge, times its multiplier."""
        return terms.multipliers * self.penalty.derivative(terms.sizes * ratio)

    def _own_diagonal_slopes(self, diagonal: Floats) -> Floats:
        if self.diagonal is None:
            return np.zeros(self.size)
        squares = self.units * self.units
        return self.diagonal.derivative(diagonal * squares) * squares

    def diagonal_slopes(self, entries: SparseSymmetric, terms: EdgeTerms, slopes: Floats) -> Floats:
        """Return the derivative of the whole penalty in each diagonal entry."""
        own = self._own_diagonal_slopes(entries.diagonal)
        if self.partial:
            return own - entries.sum_over_edges(slopes * terms.sizes) / entries.diagonal
        return own

    def gradient(self, entries: SparseSymmetric) -> Floats:
        """Return the derivative of the penalty in each stored entry of the matrix."""
        terms = self.edge_terms(entries)
        slopes = self.edge_slopes(terms)
        off_diagonal = slopes * terms.units * np.sign(entries.edge_values)
        return np.concatenate([self.diagonal_slopes(entries, terms, slopes), off_diagonal])

    def hessian(self, entries: SparseSymmetric) -> Callable[[Floats], Floats]:
        """Return the function that gives the change of `gradient` along a direction."""
        terms, diagonal = self.edge_terms(entries), entries.diagonal
        slopes = self.edge_slopes(terms)
        floored = terms._replace(sizes=np.maximum(terms.sizes, _LEAST_SIZE))
        difference = self.edge_slopes(floored, 1 + _STEP) - self.edge_slopes(floored)
        curvature = difference / (_STEP * floored.sizes)
        own = self._own_diagonal_slopes(diagonal)
        own_curvature = (self._own_diagonal_slopes(diagonal * (1 + _STEP)) - own) / (
            _STEP * diagonal
        )
        if not self.partial:
            curvatures = np.concatenate([own_curvature, curvature * terms.units**2])
            return lambda direction: curvatures * direction
        signed_units = terms.units * np.sign(entries.edge_values)
        own_curvature += entries.sum_over_edges(slopes * terms.sizes) / diagonal**2

        def product(direction: Floats) -> Floats:
            ratio = (direction[: self.size] / diagonal)[entries.edges].mean(axis=0)
            growth = direction[self.size :] * signed_units - terms.sizes * ratio
            change = entries.sum_over_edges((curvature * terms.sizes + slopes) * growth)
            on_diagonal = own_curvature * direction[: self.size] - change / diagonal
            return np.concatenate(
                [on_diagonal, signed_units * (curvature * growth - slopes * ratio)]
            )

        return product

    def value(self, entries: SparseSymmetric) -> float:
        """Return the penalty, less its off-diagonal value on a matrix with no edges."""
        terms = self.edge_terms(entries)
        values = self.penalty.value(terms.sizes) - value_at_zero(self.penalty)
        if isinstance(self.penalty, ListedL1) and len(values):
            values = values * self.penalty.weight_matrix(self.size)[tuple(entries.edges)]
        total = 2 * np.sum(terms.multipliers * values)
        if self.diagonal is not None:
            total += self.diagonal.value(entries.diagonal * self.units**2).sum()
        return float(total)


def multiplier_layers(penalty: Penalty) -> Floats:
    """Return a bound penalty's multipliers, in the form that `PenaltyTerms` holds."""
    if penalty.weights is None and penalty.positive == penalty.negative == 1:
        return UNWEIGHTED
    positive, negative = penalty.multipliers()
    return positive[None] if positive is negative else np.stack([positive, negative])
