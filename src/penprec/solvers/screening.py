"""Exact covariance thresholding.

The lasso's estimate has the connected components of the graph |s_ij| > weight_ij, so each can be
solved alone (Mazumder and Hastie, 2012, "Exact covariance thresholding into connected components
for large-scale graphical lasso"). Under another penalty, stationary points of the blocks make one
of the whole. A problem is refused if its largest block cannot fit in memory.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from penprec._utils.memory import available_memory
from penprec.core import Problem, SparseSymmetric
from penprec.core.sparse import component_labels, group_labels, packed_groups
from penprec.kernels.blocks import order_by_component, row_products
from penprec.moments import Moments
from penprec.penalties.threshold import alpha_at_threshold
from penprec.penalties.unbounded import ListedL1
from penprec.solvers.block import Block
from penprec.solvers.wide import wide_correlations
from penprec.typing import Floats, Indices

PACK_TO = 128  # Small components share a block of about this size, and so the cost of the calls.
#: The rows of S that are held at once.
STRIP = 256
FITS_ANYWHERE = 2000  # Variables, for which it is not worth asking how much memory is free.
#: The suggested alpha leaves an edge to 75% as many variables as fit. It is estimated from a
#: sample of 500 · p / limit variables, so the margin is over five standard errors.
SHARE, SAMPLED = 0.75, 500
#: The peak memory for each entry of a block: of the lasso, and of the other solvers.
_LASSO_BYTES, _OTHER_BYTES = 32, 48


def screen(problem: Problem, whole: Block, start: SparseSymmetric | None) -> list[Indices]:
    """Return the independent blocks. A non-convex fit also keeps the edges of its start whole."""
    moments, weights = problem.moments, whole.l1_weights(whole.threshold)
    if whole.partial:  # The threshold of a pair depends on the estimate.
        return [whole.variables]
    if isinstance(penalty := problem.penalty, ListedL1):
        links = penalty.pairs[:, listed_thresholds(problem) > penalty.alpha]
        groups = packed_groups(component_labels(links, whole.size), PACK_TO)
    elif moments.is_too_wide:
        units, limit = problem.penalty_scale / moments.scale, largest_block(problem)
        groups = packed_groups(
            wide_correlations(moments).components(weights, units, limit), PACK_TO
        )
    else:
        order, ends = order_by_component(moments.matrix, weights, problem.penalty_scale)
        groups = pack_components(order, ends)
    if start is None or problem.is_convex:
        return groups
    labels = group_labels(groups)
    if ((links := labels[start.edges])[0] == links[1]).all():
        return groups
    return packed_groups(component_labels(links, len(groups))[labels], PACK_TO)


def listed_thresholds(problem: Problem) -> Floats:
    """Return the alpha at which each pair of a `ListedL1` would get an edge by itself."""
    penalty, factor = problem.penalty, problem.moments.factor
    assert isinstance(penalty, ListedL1) and factor is not None
    columns = np.ascontiguousarray((factor / problem.penalty_scale).T)
    row_products(
        np.ascontiguousarray(penalty.pairs), columns, columns, s := penalty.pair_weights * 0
    )
    return abs(s) / penalty.pair_weights / np.where(s > 0, penalty.negative, penalty.positive)


def pack_components(order: Indices, ends: Indices) -> list[Indices]:
    """Cut an order at the ends of its components, leaving small neighbours together."""
    cuts = [0]
    for start, end in pairwise(ends.tolist()):
        if end - cuts[-1] > PACK_TO:
            cuts.append(start)
    return [order[start:end] for start, end in pairwise([*cuts, len(order)])]


def _largest_by_strip(
    moments: Moments, multipliers: Floats, scale: Floats, variables: Indices, *, onwards: bool
) -> Iterator[Floats]:
    """Yield each variable's largest covariance; with `onwards`, only among later variables."""
    columns = None
    if moments.factor is not None and moments.is_too_wide:
        columns = moments.factor * scale
    for top in range(0, len(variables), STRIP):
        rows = variables[top : top + STRIP]
        left = rows[0] if onwards else 0
        if columns is None:
            strip = moments.matrix[rows, left:] * scale[rows, None] * scale[left:]
        else:
            strip = columns[:, rows].T @ columns[:, left:]
        strip[np.arange(len(rows)), rows - left] = 0
        if multipliers.size > 1 or multipliers.item() != 1:
            layers = multipliers[:, rows, left:] if multipliers.shape[1] > 1 else multipliers
            divisors = np.where(strip > 0, layers[-1], layers[0])
            strip /= np.where(divisors > 0, divisors, np.inf)
        yield np.abs(strip, out=strip).max(axis=1)


def largest_covariances(
    moments: Moments, multipliers: Floats, scale: Floats, variables: Indices
) -> Floats:
    """Return the weight at which each of `variables` loses its last penalised edge.

    Covariances are multiplied by `scale` on both sides.
    """
    strips = _largest_by_strip(moments, multipliers, scale, variables, onwards=False)
    return np.concatenate(list(strips))


def largest_covariance(moments: Moments, multipliers: Floats, scale: Floats) -> float:
    """Return the largest of all `largest_covariances`, from one triangle."""
    everything = np.arange(moments.n_features)
    strips = _largest_by_strip(moments, multipliers, scale, everything, onwards=True)
    return max(float(strip.max()) for strip in strips)


def _bytes_per_entry(problem: Problem) -> int:
    return _LASSO_BYTES if problem.is_lasso else _OTHER_BYTES


def largest_block(problem: Problem) -> int:
    """Return how many variables can be solved together."""
    p = problem.moments.n_features
    return p if p <= FITS_ANYWHERE else math.isqrt(available_memory() // _bytes_per_entry(problem))


def check_fits_in_memory(
    problem: Problem, whole: Block, groups: list[Indices], size_limit: int | None = None
) -> None:
    size, limit = max(map(len, groups)), largest_block(problem)
    if size_limit is not None and size_limit < min(size, limit):
        raise MemoryError(
            f"At least {size} variables are connected and must be solved together, and with so "
            f"many variables an automatic grid ends at {size_limit}. To go on as far as memory "
            "allows, pass early_stopping=False or a list as `alphas`."
        )
    if size <= limit:
        return
    gibibytes = _bytes_per_entry(problem) / 2**30
    remedy = "Use fewer variables"
    if (alpha := _alpha_that_fits(problem, whole, limit)) is not None:
        remedy += f" or a larger alpha: alpha={1.005 * alpha:.3g} fits, and a smaller one may"
    raise MemoryError(
        f"At least {size} variables are connected and must be solved together, which needs "
        f"{size**2 * gibibytes:.1f} GiB or more; {limit**2 * gibibytes:.1f} GiB are free, "
        f"enough for {limit}. {remedy}."
    )


def _alpha_that_fits(problem: Problem, whole: Block, limit: int) -> float | None:
    """Return an alpha at which fewer than `limit` variables have an edge at all.

    The least alpha that fits would take every pair of variables to find, and this only a sample.
    """
    if whole.partial or isinstance(problem.penalty, ListedL1) or not whole.multipliers.min() > 0:
        return None
    p = problem.moments.n_features
    sample = np.random.default_rng(0).permutation(p)[: SAMPLED * p // max(limit, 1)]
    links = largest_covariances(
        problem.moments, whole.multipliers, 1 / problem.penalty_scale, sample
    )
    weight = np.sort(links)[-int(SHARE * limit * len(sample) / p) - 1]
    # Screening in float32 links pairs that fall just short of the weight.
    return alpha_at_threshold(problem.penalty, 1.001 * weight, whole.typical_unit)
