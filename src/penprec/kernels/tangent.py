"""Move the lasso's weights towards the slopes of a penalty."""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.span import span
from penprec.typing import Floats, Indices

MOMENTUM = 0.9
SHRUNK = 0.9


@kernel
def measure_edges(pairs: Indices, values: Floats, scale: Floats) -> Floats:
    """Return rows of each edge's unit, its size in that unit, and `SHRUNK` times its size."""
    p = len(scale)
    measures = np.empty((3, len(values) - p))
    for e in span(0, len(values) - p, 1):
        unit = scale[np.uintp(pairs[0, p + e])] * scale[np.uintp(pairs[1, p + e])]
        size = abs(values[p + e]) * unit
        measures[0, e], measures[1, e], measures[2, e] = unit, size, SHRUNK * size
    return measures


@kernel
def follow_slopes(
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

    `slopes` holds the slopes at each edge's size and at `SHRUNK` times it. An edge whose weight
    feeds back strongly on its size would oscillate, so it takes a shorter step. If it
    keeps its direction it gains momentum, which carries it off saddles and along slow tails.
    Pairs in `old_pairs` that are no longer edges return to their weight in `at_zero`.
    Unless `damped`, the weights become the slopes exactly.
    """
    p = bounds.shape[1]
    size = len(values) - p
    last, per_pair = bounds.shape[0] - 1, at_zero.shape[1] > 1
    worst = 0.0
    for e in span(0, size, 1):
        i, j, value = np.uintp(pairs[0, p + e]), np.uintp(pairs[1, p + e]), values[p + e]
        slope, weight = slopes[0, e], bounds[0 if value > 0 else last, i, j]
        distance = slope - weight
        worst = max(worst, abs(distance) * units[e] * np.sqrt(values[i] * values[j]))
        if damped and weight < float("inf"):
            curvature = abs(slopes[1, e] - slope) * units[e] / ((1 - SHRUNK) * abs(value))
            feedback = curvature * values[i] * values[j]
            step = distance / (1 + feedback / 2)
            if step * velocity[i, j] > 0:
                step += MOMENTUM * min(feedback, 1.0) * velocity[i, j]
            slope = max(weight + step, weight / 2)  # A box that shrinks faster strands W.
            slopes[1, e] = slope - weight
        else:
            slopes[1, e] = 0.0
        slopes[0, e] = slope
    for e in span(p, old_pairs.shape[1], 1):
        i, j = np.uintp(old_pairs[0, e]), np.uintp(old_pairs[1, e])
        velocity[i, j] = 0
        for side in span(0, last + 1, 1):
            weight = at_zero[side, i, j] if per_pair else at_zero[side, 0, 0]
            bounds[side, i, j] = bounds[side, j, i] = weight
    for e in span(0, size, 1):
        i, j = np.uintp(pairs[0, p + e]), np.uintp(pairs[1, p + e])
        side = 0 if values[p + e] > 0 else last
        bounds[side, i, j] = bounds[side, j, i] = slopes[0, e]
        velocity[i, j] = slopes[1, e]
    return worst
