"""The convex penalty on the vector t of one entry's K values, and its weights for each pair.

It is Σ above_k · max(t_k, 0) + below_k · max(−t_k, 0), plus γ‖t‖ or Σ γ_l |t_k − t_k′| over the
links l, plus a quadratic in the same sizes. A row of weights holds `above`, `below` and the K
curvatures, then each γ, and then their curvatures.
"""

import math
from typing import NamedTuple

from penprec.kernels.compile import helper
from penprec.kernels.simd.span import span
from penprec.typing import Floats, Indices

# The couplings. COMPLETE links all the groups with one weight, and GRAPH has any links.
GROUP, CHAIN, COMPLETE, GRAPH = range(4)
# Layers of `bounds`. The curvatures are left out unless there are any.
ABOVE, BELOW, COUPLING, CURVATURE, COUPLING_CURVATURE = range(5)


class PairWeights(NamedTuple):
    """Pair (i, j) has the row `slots[i, j]` of `table`, or its `bounds` if that is negative."""

    kind: int
    is_curved: bool
    #: The two groups of each link, and its multiplier. GROUP and COMPLETE have one placeholder.
    links: Indices
    link_weights: Floats
    #: The multiplier of the link from each group to the next, or 0 if there is none.
    next_weights: Floats
    #: One row a variable or one row for all. Each is multiplied by the `units` of i and of j.
    bounds: Floats
    units: Floats
    slots: Indices
    table: Floats


@helper
def has_links(kind: int) -> bool:
    return kind != GROUP and kind != COMPLETE


@helper
def fill_weights(weights: PairWeights, j: int, i: int, K: int, out: Floats) -> None:
    """Write the row of weights of one pair."""
    slot, bounds, L = weights.slots[j, i], weights.bounds, len(weights.link_weights)
    if slot >= 0:
        for at in span(0, len(out), 1):
            out[at] = weights.table[slot, at]
        return
    row, unit = j if bounds.shape[1] > 1 else 0, weights.units[i] * weights.units[j]
    own = shared = 0.0
    if weights.is_curved:
        own, shared = bounds[CURVATURE, row, i], bounds[COUPLING_CURVATURE, row, i]
    for k in span(0, K, 1):
        out[k], out[K + k] = bounds[ABOVE, row, i] * unit, bounds[BELOW, row, i] * unit
        out[2 * K + k] = own * unit * unit
    for link in span(0, L, 1):
        factor = unit * weights.link_weights[link]
        out[3 * K + link] = bounds[COUPLING, row, i] * factor
        out[3 * K + L + link] = shared * factor * unit


@helper
def linear_part(kind: int, links: Indices, row: Floats, t: Floats) -> float:
    """Return the penalty without its quadratic. A zero costs nothing, even at infinite weight."""
    K, value, coupled = len(t), 0.0, 0.0
    for k in span(0, K, 1):
        if t[k]:
            value += row[k if t[k] > 0 else K + k] * abs(t[k])
        coupled += t[k] * t[k] if kind == GROUP else 0.0
        for other in span(0, k if kind == COMPLETE else 0, 1):
            coupled += abs(t[k] - t[other])
    if coupled:
        value += row[3 * K] * (math.sqrt(coupled) if kind == GROUP else coupled)
    for link in span(0, len(links) if has_links(kind) else 0, 1):
        difference = t[links[link, 0]] - t[links[link, 1]]
        if difference:
            value += row[3 * K + link] * abs(difference)
    return value


@helper
def quadratic_part(
    kind: int, links: Indices, row: Floats, t: Floats, gradient: Floats, bound: Floats
) -> None:
    """Write the quadratic's gradient, and a diagonal matrix that bounds its Hessian."""
    K, L = len(t), len(links)
    for k in span(0, K, 1):
        bound[k] = row[2 * K + k] + (row[3 * K + L] if kind == GROUP else 0.0)
        gradient[k] = bound[k] * t[k]
    for link in span(0, L if has_links(kind) else 0, 1):
        k, other, curvature = links[link, 0], links[link, 1], row[3 * K + L + link]
        gradient[k] += curvature * (t[k] - t[other])
        gradient[other] -= curvature * (t[k] - t[other])
        bound[k] += 2 * curvature
        bound[other] += 2 * curvature
