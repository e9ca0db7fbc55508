"""Move the lasso's weights towards the slopes of a penalty."""

from penprec.kernels.compile import kernel
from penprec.typing import Floats, Indices

MOMENTUM = 0.9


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

    `slopes` holds the slopes at each edge's size and at nine tenths of it. An edge whose weight
    feeds back strongly on its size would oscillate, so it takes a shorter step. An edge that
    keeps its direction gains momentum, which carries it off saddles and along slow tails.
    Pairs in `old_pairs` that are no longer edges return to their weight in `at_zero`.
    Unless `damped`, the weights become the slopes exactly.
    """
    p = bounds.shape[1]
    size = len(values) - p
    last, per_pair = bounds.shape[0] - 1, at_zero.shape[1] > 1
    worst = 0.0
    for e in range(size):
        i, j, value = pairs[0, p + e], pairs[1, p + e], values[p + e]
        slope, weight = slopes[0, e], bounds[0 if value > 0 else last, i, j]
        distance = slope - weight
        worst = max(worst, abs(distance) * units[e] * (values[i] * values[j]) ** 0.5)
        if damped and weight < float("inf"):
            curvature = abs(slopes[1, e] - slope) * units[e] / (0.1 * abs(value))
            step = distance / (1 + curvature * values[i] * values[j] / 2)
            if step * velocity[i, j] > 0:
                step += MOMENTUM * velocity[i, j]
            slope = max(weight + step, weight / 2)  # A box that shrinks faster strands W.
            slopes[1, e] = slope - weight
        else:
            slopes[1, e] = 0.0
        slopes[0, e] = slope
    for e in range(p, old_pairs.shape[1]):
        i, j = old_pairs[0, e], old_pairs[1, e]
        velocity[i, j] = 0
        for side in range(last + 1):
            weight = at_zero[side, i, j] if per_pair else at_zero[side, 0, 0]
            bounds[side, i, j] = bounds[side, j, i] = weight
    for e in range(size):
        i, j, side = pairs[0, p + e], pairs[1, p + e], 0 if values[p + e] > 0 else last
        bounds[side, i, j] = bounds[side, j, i] = slopes[0, e]
        velocity[i, j] = slopes[1, e]
    return worst
