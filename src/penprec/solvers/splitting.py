"""Split a problem into the connected components of |s_ij| > weight_ij, which is exact."""

from collections.abc import Iterable
from itertools import combinations_with_replacement, pairwise

import numpy as np

from penprec.linalg import Entries, component_labels, group_labels, packed_groups
from penprec.moments import Moments
from penprec.parallel import run_in_threads
from penprec.typing import Floats, Indices

PACK_TO = 128  # Small components share a block of about this size, and so the cost of the calls.
LARGEST_MATRIX = 5000  # From data with more variables than this, S is never formed.
TILE = 2048


def splits_from_data(moments: Moments) -> bool:
    return moments.factor is not None and moments.n_features > LARGEST_MATRIX


def pack_components(order: Indices, ends: Indices) -> list[Indices]:
    """Cut an order at the ends of its components, leaving small neighbours together."""
    cuts = [0]
    for start, end in pairwise(ends.tolist()):
        if end - cuts[-1] > PACK_TO:
            cuts.append(start)
    return [order[start:end] for start, end in pairwise([*cuts, len(order)])]


def _tile_links(rows: Floats, columns: Floats, top: int, left: int, thresholds: Floats) -> Indices:
    """Return a few links that connect the same variables as all the links in one tile of S."""
    tile = rows @ columns.T
    hits = np.flatnonzero(np.abs(tile, out=tile) > thresholds)
    row, column = np.divmod(hits, len(columns))
    variables = np.r_[top : top + len(rows), left : left + len(columns)]
    labels = component_labels(np.array([row, len(rows) + column]), len(variables))
    links = np.array([variables, variables[np.unique(labels, return_index=True)[1][labels]]])
    return links[:, links[0] != links[1]]


def split_data(moments: Moments, widths: Floats, deviations: Floats, limit: int) -> list[Indices]:
    """Group the variables tile by tile of S, which is never held whole.

    Tiles are correlations in float32. Thresholds are lowered by its worst rounding error, which
    can only join blocks that might have stayed apart. If a first look already finds a group
    larger than `limit`, the search ends there.
    """
    assert moments.factor is not None
    n, p = moments.factor.shape
    columns = np.ascontiguousarray((moments.factor / moments.scale).T, dtype=np.float32)
    units = (deviations / moments.scale).astype(np.float32)
    least = widths.min(axis=0)
    slack = np.float32((n + 8) * np.finfo(np.float32).eps)

    def thresholds(rows: slice, others: slice) -> Floats:
        own = least[rows, others] if len(least) > 1 else least
        if np.ptp(units) == 0:
            return (own * units[0] ** 2).astype(np.float32) - slack
        return own.astype(np.float32) * np.outer(units[rows], units[others]) - slack

    spans = [slice(start, start + TILE) for start in range(0, p, TILE)]

    def groups(tiles: Iterable[tuple[slice, slice]]) -> list[Indices]:
        tasks = ((columns[a], columns[b], a.start, b.start, thresholds(a, b)) for a, b in tiles)
        links = np.hstack(run_in_threads(_tile_links, tasks))
        return packed_groups(component_labels(links, p), PACK_TO)

    if p > limit:
        first_look = groups((slice(0, 128), span) for span in spans)
        if max(map(len, first_look)) > limit:
            return first_look
    return groups(combinations_with_replacement(spans, 2))


def joined_by(groups: list[Indices], entries: Entries) -> list[Indices]:
    """Merge the groups that an edge of `entries` runs between."""
    group_of = group_labels(groups)
    links = group_of[entries.edges]
    if (links[0] == links[1]).all():
        return groups
    return packed_groups(component_labels(links, len(groups))[group_of], PACK_TO)
