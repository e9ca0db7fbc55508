"""Brandes' accumulation of betweenness, given the shortest distances.

networkx has it, but in Python, which is too slow for a thousand resamples or a thousand genes.
"""

import numpy as np

from penprec.kernels.compile import kernel
from penprec.kernels.simd.span import span
from penprec.typing import Floats, Indices

#: Paths whose lengths differ by less than this share are equally short, as in igraph.
_TIE = 1e-10


@kernel
def add_betweenness(
    starts: Indices,
    others: Indices,
    lengths: Floats,
    distances: Floats,
    orders: Indices,
    out: Floats,
) -> None:
    """Add each node's share of the shortest paths from some sources, on a graph in CSR form.

    A row of `orders` lists the nodes by their distance from one source.
    """
    p = len(out)
    paths, shares = np.empty(p), np.empty(p)
    for source in span(0, len(distances), 1):
        own, order = distances[source], orders[source]
        for step in span(0, 2 * p, 1):
            # The paths are counted outwards, and then their shares are summed inwards.
            is_outward = step < p
            node = order[step if is_outward else 2 * p - 1 - step]
            total = 1.0 if step == 0 else 0.0
            for at in span(starts[node], starts[node + 1] if own[node] < np.inf else 0, 1):
                gap = (own[node] - own[others[at]]) * (1 if is_outward else -1)
                if gap > 0 and abs(gap - lengths[at]) <= _TIE * (own[node] + lengths[at]):
                    total += paths[others[at]] if is_outward else shares[others[at]]
            if is_outward:
                paths[node] = total
            elif paths[node] and own[node]:
                out[node] += total * paths[node]
                shares[node] = total + 1 / paths[node]
