"""Draw a fitted matrix as a heat map."""

import math
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from scipy import sparse

from penprec._utils.groups import natural_key
from penprec._utils.linalg import correlation
from penprec._utils.validation import check_choice, check_number
from penprec.core import Network, SparseSymmetric
from penprec.plotting import style
from penprec.plotting.layout import cluster_order
from penprec.typing import Floats, Indices

_MATRICES = ("partial_correlation", "precision", "covariance", "correlation")
_COLOURS = LinearSegmentedColormap.from_list(
    "penprec", ["#7F3000", style.NEGATIVE, "white", style.POSITIVE, "#003A5C"], N=255
).with_extremes(bad="0.85")
_SMALLEST_CELL, _SMALLEST_FONT = 1.5, 6.0  # In points.


def plot_heatmap(
    model: Any,
    matrix: str = "partial_correlation",
    *,
    ax: Axes | None = None,
    names: Any = None,
    order: Any = None,
    limit: float | None = None,
    colorbar: bool = True,
    groups: Any = None,
) -> Axes:
    """Draw a matrix: positive entries in blue, negative ones in orange, zeros in white.

    The diagonal is grey, and does not set the scale. Where the variables outnumber the cells
    that the axes can show, a cell holds the largest entry of its block, so no edge disappears.

    Parameters
    ----------
    model, ax, names
        As in `plot_network`.
    matrix : {"partial_correlation", "precision", "covariance", "correlation"}
        Which matrix to draw.
    order : "cluster" or list of names, optional
        "cluster" puts strongly joined variables side by side. A list selects and orders them.
    limit : float, optional
        The size of entry that gets the darkest colour. By default, the largest.
    colorbar : bool, default=True
        Whether to add the colour scale.
    groups : sequence, dict or Series, optional
        Each variable's group, in column order or by name. The groups are outlined and named, and
        unless `order` is a list, their variables are put side by side.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("matrix", matrix, _MATRICES)
    if limit is not None:
        check_number("limit", limit, closed="()")
    entries, known_names = style.read_model(model)
    network = Network.from_entries(entries, known_names).renamed(names)
    variables = _read_order(network, order)
    members = None if groups is None else list(map(str, network.by_name(groups, "groups")))
    if members is not None and (order is None or isinstance(order, str)):
        variables = np.array(sorted(variables, key=lambda each: natural_key(members[each])))
    ax = style.axes_or_new(ax, (7.5, 6.3))
    side = 0.8 * min(style.size_in_points(ax))
    block = math.ceil(len(variables) * _SMALLEST_CELL / side)
    if getattr(model, "n_factors_", getattr(model, "n_factors", 0)):
        # The partial correlations are those of the sparse part, and the rest those of the whole.
        law = getattr(model, "gaussian_", getattr(model, "gaussian", model))
        entries = law._graph if matrix == "partial_correlation" else law.entries
    cells = _pooled(_values(entries, matrix)[variables][:, variables], block)
    limit = limit or np.abs(cells).max() or 1.0
    if block == 1:
        np.fill_diagonal(cells, np.nan)
    end = len(cells) * block - 0.5
    look: dict[str, Any] = {"cmap": _COLOURS, "vmin": -limit, "vmax": limit}
    image = ax.imshow(cells, extent=(-0.5, end, end, -0.5), interpolation="nearest", **look)
    ax.grid(False)
    name_axes(ax, network.labels[variables], side)
    if side / len(variables) >= 28:
        _write_values(ax, cells, limit)
    if members is not None:
        _outline_groups(ax, [members[each] for each in variables])
    if colorbar:
        title = matrix.replace("_", " ").capitalize()
        title += f" (largest in each {block} × {block} block)" if block > 1 else ""
        ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.03, aspect=25, label=title)
    return ax


def _outline_groups(ax: Axes, members: list[str]) -> None:
    """Draw a square around each run of one group, and name it above."""
    start, centres, texts = -0.5, [], []
    for group, run in groupby(members):
        side = len(list(run))
        ax.add_patch(
            Rectangle((start, start), side, side, fill=False, linewidth=1.2, clip_on=False)
        )
        centres.append(start + side / 2)
        texts.append(style.shortened(group))
        start += side
    room = style.size_in_points(ax)[0] * 0.8 / len(texts)
    top = ax.secondary_xaxis("top")
    top.set_xticks(
        centres, texts, fontsize=9, rotation=90 * (5 * max(map(len, texts)) > room), **style.PLAIN
    )
    top.tick_params(length=0)


def _read_order(network: Network, order: Any) -> Indices:
    if order is None or isinstance(order, str):
        check_choice("order", order, (None, "cluster"))
        return np.arange(network.size) if order is None else cluster_order(network)
    variables = network.locate(order, "order")
    if not len(variables):
        raise ValueError("order is empty. Name at least one variable.")
    return variables


def _values(precision: SparseSymmetric, matrix: str) -> Any:
    """Return the matrix, sparse where it can be."""
    if matrix == "partial_correlation":
        return -precision.scaled(precision.diagonal**-0.5).to_sparse()
    if matrix == "precision":
        return precision.to_sparse()
    return precision.inverse() if matrix == "covariance" else correlation(precision.inverse())


def _pooled(values: Any, block: int) -> Floats:
    """Return the off-diagonal entry of greatest size in each square block."""
    found = sparse.coo_array(values)
    off = found.row != found.col
    cells = found.row[off] // block, found.col[off] // block
    highest, lowest = np.zeros((2, *[math.ceil(values.shape[0] / block)] * 2))
    np.maximum.at(highest, cells, found.data[off])
    np.minimum.at(lowest, cells, found.data[off])
    return np.where(highest >= -lowest, highest, lowest)


def name_axes(ax: Axes, labels: np.ndarray, side: float) -> None:
    """Name every variable if there is room, and otherwise a dozen at even steps."""
    font_size, step = min(10, 0.9 * side / len(labels)), 1
    if font_size < _SMALLEST_FONT:
        font_size, step = 8, math.ceil(len(labels) / min(12, side / 12))
    ticks = np.arange(0, len(labels), step)
    texts = [style.shortened(label) for label in labels[ticks]]
    is_wide = 0.6 * font_size * max(map(len, texts)) > side / len(ticks)
    ax.set_xticks(ticks, texts, fontsize=font_size, rotation=90 * is_wide, **style.PLAIN)
    ax.set_yticks(ticks, texts, fontsize=font_size, **style.PLAIN)
    ax.tick_params(length=0 if step == 1 else 3)


def _write_values(ax: Axes, cells: Floats, limit: float) -> None:
    for row, column in np.argwhere(np.nan_to_num(cells)):
        value = cells[row, column]
        text = (f"{value:.2f}" if 0.05 <= limit < 10 else f"{value:.2g}").replace("-", "−")
        colour = "white" if abs(value) > 0.45 * limit else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)


def plot_loadings(
    model: Any, *, ax: Axes | None = None, names: Any = None, order: Any = None
) -> Axes:
    """Draw the hidden factors' loadings, each over the root of its variable's sparse precision.

    That makes them the variables' partial correlations with the factors, in any units.

    Parameters
    ----------
    model : fitted estimator or Solution
        A fit with hidden factors.
    ax, names, order
        As in `plot_heatmap`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    entries, network = style.read_model(model)[0], style.read_network(model, names)
    loadings = getattr(model, "loadings_", getattr(model, "loadings", np.empty((0, 0))))
    if not loadings.size:
        raise ValueError("The model has no hidden factor. Fit it with latent=LowRank(rank=1).")
    variables, rank = _read_order(network, order), loadings.shape[1]
    cells = (loadings / np.sqrt(entries.diagonal)[:, None])[variables].T
    ax, limit = style.axes_or_new(ax, (8, min(1.8 + 0.3 * rank, 7))), np.abs(cells).max()
    image = ax.imshow(
        cells, _COLOURS, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    name_axes(ax, network.labels[variables], 0.8 * style.size_in_points(ax)[0])
    ax.set_yticks(range(rank), [f"factor {k + 1}" for k in range(rank)], fontsize=9)
    ax.set_ylim(rank - 0.5, -0.5)
    ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.03, label="Partial correlation")
    return ax
