"""The weight update of the local linear approximation (LLA)."""

import math

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.simd.span import span
from penprec.typing import Floats, Indices

#: The share of its last step that a weight keeps while it moves in one direction.
MOMENTUM = 0.9
#: A penalty's curvature is its secant between an edge's size and this share of it.
SECANT = 0.9


@kernel
def measure_edges(pairs: Indices, values: Floats, scale: Floats) -> Floats:
    """Return rows of each edge's unit, its size in that unit, and `SECANT` times its size."""
    p = len(scale)
    measures = np.empty((3, len(values) - p))
    for e in span(0, len(values) - p, 1):
        unit = scale[pairs[0, p + e]] * scale[pairs[1, p + e]]
        size = abs(values[p + e]) * unit
        measures[0, e], measures[1, e], measures[2, e] = unit, size, SECANT * size
    return measures


@kernel
def update_weights(
    bounds: Floats,
    velocity: Floats,
    at_zero: Floats,
    pairs: Indices,
    values: Floats,
    slopes: Floats,
    units: Floats,
    old_pairs: Indices,
    damped: bool,
) -> float:
    """Step each edge's weight towards its slope, and return the largest relative distance before.

    `slopes` holds the slopes at each edge's size and at `SECANT` times it. An edge whose weight
    feeds back strongly on its size would oscillate, so it takes a shorter step. If it
    keeps its direction it gains momentum, which speeds up convergence near saddle points.
    Pairs in `old_pairs` that are no longer edges return to their weight in `at_zero`.
    Unless `damped`, the weights become the slopes exactly.
    """
    p = bounds.shape[1]
    size = len(values) - p
    last, per_pair = bounds.shape[0] - 1, at_zero.shape[1] > 1
    worst = 0.0
    for e in span(0, size, 1):
        i, j, value = pairs[0, p + e], pairs[1, p + e], values[p + e]
        slope, weight = slopes[0, e], bounds[0 if value > 0 else last, i, j]
        distance = slope - weight
        worst = max(worst, abs(distance) * units[e] * math.sqrt(values[i] * values[j]))
        if damped and weight < float("inf"):
            curvature = abs(slopes[1, e] - slope) * units[e] / ((1 - SECANT) * abs(value))
            feedback = curvature * values[i] * values[j]
            step = distance / (1 + feedback / 2)
            if step * velocity[i, j] > 0:
                step += MOMENTUM * min(feedback, 1.0) * velocity[i, j]
            # If the weights fall too fast, W becomes dual infeasible.
            slope = max(weight + step, weight / 2)
            slopes[1, e] = slope - weight
        else:
            slopes[1, e] = 0.0
        slopes[0, e] = slope
    for e in span(p, old_pairs.shape[1], 1):
        i, j = old_pairs[0, e], old_pairs[1, e]
        velocity[i, j] = 0
        for side in span(0, last + 1, 1):
            weight = at_zero[side, i, j] if per_pair else at_zero[side, 0, 0]
            bounds[side, i, j] = bounds[side, j, i] = weight
    for e in span(0, size, 1):
        i, j = pairs[0, p + e], pairs[1, p + e]
        side = 0 if values[p + e] > 0 else last
        bounds[side, i, j] = bounds[side, j, i] = slopes[0, e]
        velocity[i, j] = slopes[1, e]
    return worst
