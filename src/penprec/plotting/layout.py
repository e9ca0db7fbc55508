"""Place and order variables so that strongly joined ones lie close together."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, squareform

from penprec.core import Network
from penprec.typing import Floats, Indices

#: Time and memory grow with the square of a component's size.
LARGEST_COMPONENT = 5000
_PIVOTS = 50
#: Each edge pulls this much more than its relative weight, which bounds its length. So few edges
#: hide no cluster, and all are kept.
_LEAST_PULL, _FEWEST_EDGES = 0.15, 100
#: Distances to this power bend a chain into an arc, which leaves room for its labels.
_BEND = 0.8
#: The rounds of stress majorisation move this many points in all, within a range, to keep plots
#: quick.
_MOVES, _ROUNDS = 50_000, (25, 300)
#: Points are pushed apart until nearly 1 apart, which a crowded plot may never reach.
_SPREAD_ROUNDS, _TOO_CLOSE = 100, 0.95


def place(network: Network) -> Floats:
    """Return positions about 1 or more apart, in a box that is about square."""
    parts = [(members, _embed(distances)) for members, distances in _components(network)]
    corners = _pack([np.ptp(points, axis=0) + 1.5 for _, points in parts])
    positions = np.empty((network.size, 2))
    for (members, points), corner in zip(parts, corners, strict=True):
        positions[members] = points - points.min(axis=0) + corner
    return positions * [1, -1]


def cluster_order(network: Network) -> Indices:
    """Order the variables by component, largest first, then by average-linkage clustering."""
    order = []
    for members, distances in _components(network):
        if len(members) > 2:
            tree = hierarchy.average(squareform(distances, checks=False))
            members = members[hierarchy.leaves_list(tree)]
        order.append(members)
    return np.concatenate(order)


def _components(network: Network) -> Iterator[tuple[Indices, Floats]]:
    """Yield each component's variables and the lengths of its shortest paths, largest first."""
    labels = network.components
    sizes = np.bincount(labels)
    if sizes.max() > LARGEST_COMPONENT:
        raise ValueError(
            f"The graph has a component of {sizes.max():,} variables, but at most "
            f"{LARGEST_COMPONENT:,} can be arranged. Show fewer edges or variables."
        )
    graph = _backbone(network)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    for members in sorted(groups, key=len, reverse=True):
        if len(members) <= 2:
            yield members, 1 - np.eye(len(members))
        else:
            yield members, shortest_path(graph[members][:, members], directed=False)


def _backbone(network: Network) -> sparse.csr_array:
    """Return the lengths of the strongest edges, and of enough others to keep components whole.

    Many weak edges would put every pair a few steps apart, and so hide the clusters.
    """
    weights, shape = np.abs(network.partial_correlations), (network.size,) * 2
    lengths = 1 / (_LEAST_PULL + weights / weights.max(initial=0))
    forest = minimum_spanning_tree(sparse.csr_array((lengths, tuple(network.ends)), shape=shape))
    kept = slice(max(_FEWEST_EDGES, 2 * np.count_nonzero(network.degrees)))
    strongest = sparse.csr_array((lengths[kept], tuple(network.ends[:, kept])), shape=shape)
    return strongest.maximum(forest)


def _embed(distances: Floats) -> Floats:
    """Lay out one component, with its long axis level."""
    if len(distances) <= 2:
        return np.outer(np.arange(len(distances)), [1.2, 0])
    points = _minimise_stress(distances**_BEND)
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    nearest = KDTree(points).query(points, 2)[0][:, 1]
    disc = math.sqrt(len(points) / 3 / np.square(points).sum(axis=1).mean())
    return _spread(points * min(1 / max(np.median(nearest), 1e-9), disc * 2))


def _minimise_stress(targets: Floats) -> Floats:
    """Match distances to targets, in relative error, by majorisation from classical scaling."""
    size, generator = len(targets), np.random.default_rng(0)
    squares = targets[:, generator.permutation(size)[:_PIVOTS]] ** 2
    squares -= squares.mean(axis=0)
    vectors, values, _ = np.linalg.svd(squares - squares.mean(axis=1)[:, None], full_matrices=False)
    points = vectors[:, :2] * np.sqrt(values[:2])
    points += generator.normal(0, 0.05 * points.std(), points.shape)  # Parts twins.

    pulls = np.divide(1, targets, out=np.zeros_like(targets), where=targets > 0)
    weights = pulls**2
    factor = linalg.cho_factor(np.diag(weights.sum(axis=1)) - weights + 1 / size)
    for _ in range(int(np.clip(_MOVES / size, *_ROUNDS))):
        ratios = cdist(points, points)
        np.divide(pulls, np.maximum(ratios, 1e-9, out=ratios), out=ratios)
        forces = ratios.sum(axis=1)[:, None] * points - ratios @ points
        points = linalg.cho_solve(factor, forces, check_finite=False)
    return points


def _spread(points: Floats) -> Floats:
    """Push apart the points that are closer than 1."""
    for _ in range(_SPREAD_ROUNDS):
        first, second = KDTree(points).query_pairs(_TOO_CLOSE, output_type="ndarray").T
        if not len(first):
            break
        gaps = points[first] - points[second]
        lengths = np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True), 1e-9)
        pushes = gaps / lengths * (1 - lengths) / 2
        np.add.at(points, first, pushes)
        np.subtract.at(points, second, pushes)
    return points


def _pack(boxes: list[Floats]) -> list[tuple[float, float]]:
    """Drop each box in turn to the lowest place in a strip, and return their corners."""
    cells = np.ceil(np.array(boxes) * 2).astype(int)
    width = max(cells[:, 0].max(), math.ceil(math.sqrt(1.1 * cells.prod(axis=1).sum())))
    skyline, corners = np.zeros(width), []
    for across, high in cells:
        floors = sliding_window_view(skyline, across).max(axis=1)
        left = int(floors.argmin())
        skyline[left : left + across] = floors[left] + high
        corners.append((left / 2, floors[left] / 2))
    return corners
