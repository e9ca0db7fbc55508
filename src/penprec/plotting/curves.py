"""Draw curves against alpha or an entry: paths, selection criteria and penalties."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullFormatter
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from penprec._utils.validation import check_choice, check_number
from penprec.core import Network, SolutionPath
from penprec.penalties import DiagonalPenalty, Penalty
from penprec.plotting import style
from penprec.selection import Selection
from penprec.typing import Floats, Indices

_DASHES = ("-", "--", "-.", ":")


def plot_path(
    path: Any,
    *,
    ax: Axes | None = None,
    names: Any = None,
    highlight: int = 6,
    max_edges: int | None = 1000,
) -> Axes:
    """Draw each edge's partial correlation against alpha, with the number of edges on top.

    Parameters
    ----------
    path : SolutionPath or fitted selector
        The result of `solve_path`, or a selector that keeps a `path_`, whose choice is marked.
    ax, names
        As in `plot_network`.
    highlight : int, default=6
        How many of the strongest edges to colour and name. The others are grey.
    max_edges : int or None, default=1000
        Draw only this many of the strongest edges.

    Returns
    -------
    matplotlib.axes.Axes
    """
    chosen, path = getattr(path, "alpha_", None), getattr(path, "path_", path)
    if not isinstance(path, SolutionPath):
        raise TypeError(
            "path must be the result of solve_path, or a fitted selector with a path_ such as "
            f"PenalisedPrecisionIC, not this {type(path).__name__}."
        )
    if not len(path):
        raise ValueError("path is empty. Raise the max_edges of solve_path.")
    networks = [each.gaussian._network for each in path]
    ax = draw_curves(ax, path.alphas, networks, names, highlight, max_edges, chosen)
    label_alpha_axis(ax, path.alphas, path.n_edges)
    return ax


def draw_curves(
    ax: Axes | None,
    positions: Floats,
    networks: list[Network],
    names: Any,
    highlight: int,
    max_edges: int | None,
    chosen: float | None = None,
    *,
    by_range: bool = False,
) -> Axes:
    """Draw each edge's partial correlations. Name the strongest, or those of greatest range."""
    check_number("highlight", highlight, integer=True)
    if max_edges is not None:
        check_number("max_edges", max_edges, integer=True)
    labels = networks[0].renamed(names).labels
    ends, curves, total = _strongest_curves(networks, max_edges)
    if by_range:
        order = np.argsort(-np.ptp(curves, axis=1), kind="stable")
        ends, curves = ends[order], curves[order]
    ax = style.axes_or_new(ax, (8, 4.8))
    ax.axhline(0, color="0.3", linewidth=0.6)
    others = [np.column_stack([positions, curve]) for curve in curves[highlight:]]
    opacity = float(np.clip(6 / np.sqrt(len(others) + 1), 0.2, 0.8))
    ax.add_collection(LineCollection(others, colors="0.5", linewidths=0.7, alpha=opacity))
    lines = [
        ax.plot(positions, curve, marker="o" if len(positions) == 1 else "", **_look(index))[0]
        for index, curve in enumerate(curves[:highlight])
    ]
    pairs = [" – ".join(map(style.shortened, labels[pair])) for pair in ends[:highlight]]
    if chosen is not None:
        lines.append(ax.axvline(chosen, color="black", linewidth=0.8))
        pairs.append(f"chosen alpha, {chosen:.3g}")
    title = f"{len(curves):,} strongest of\n{total:,} edges" if len(curves) < total else ""
    where = {"loc": "upper left", "bbox_to_anchor": (1, 1), "title_fontsize": "small"}
    style.add_legend(ax, lines, pairs, title=title, **where)
    ax.set_ylabel("Partial correlation")
    return ax


def _strongest_curves(networks: list[Network], count: int | None) -> tuple[Indices, Floats, int]:
    """Return the strongest edges' ends and values along the path, and how many edges it has."""
    shape = (networks[0].size,) * 2
    keys = np.concatenate([np.ravel_multi_index(tuple(each.ends), shape) for each in networks])
    values = np.concatenate([each.partial_correlations for each in networks])
    steps = np.repeat(np.arange(len(networks)), [each.n_edges for each in networks])
    edges, rows = np.unique(keys, return_inverse=True)
    peaks = np.zeros(len(edges))
    np.maximum.at(peaks, rows, np.abs(values))
    strongest = np.argsort(-peaks, kind="stable")[:count]
    table = sparse.csr_array((values, (rows, steps)), shape=(len(edges), len(networks)))
    ends = np.column_stack(np.unravel_index(edges[strongest], shape))
    return ends, table[strongest].toarray(), len(edges)


def label_alpha_axis(ax: Axes, alphas: Floats, n_edges: Any) -> None:
    """Put alpha below, on a log scale unless it reaches 0, and the number of edges on top."""
    positive = alphas[alphas > 0]
    if len(positive) == len(alphas):
        ax.set_xscale("log")
        if positive.max() < 1000 * positive.min():
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter(NullFormatter())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.autoscale_view()
    ax.set_xlabel("alpha")
    steps = _spaced(ax, alphas, np.isfinite(n_edges))
    top = ax.secondary_xaxis("top")
    top.set_xticks(alphas[steps], [f"{count:,.0f}" for count in n_edges[steps]], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("Edges", fontsize="small")


def _spaced(ax: Axes, alphas: Floats, usable: Any) -> list[int]:
    """Choose the alphas whose ticks lie at least 60 points apart."""
    across = ax.get_xaxis_transform().transform(np.column_stack([alphas, 0 * alphas]))[:, 0]
    chosen: list[int] = []
    for step in np.flatnonzero(usable):
        if not chosen or abs(across[step] - across[chosen[-1]]) >= 60 * ax.figure.dpi / 72:
            chosen.append(int(step))
    return chosen


def plot_penalties(
    penalties: Any, *, ax: Axes | None = None, limit: float = 1.0, derivative: bool = False
) -> Axes:
    """Draw the shapes of penalties, before any weights or multipliers of sign.

    Parameters
    ----------
    penalties : penalty or sequence of penalties
        Off-diagonal or diagonal penalties. A prior needs its `n_samples`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    limit : float, default=1
        The largest size of entry.
    derivative : bool, default=False
        Whether to draw the slope, which is the shrinkage that an entry of each size gets.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from penprec.penalties import L1, MCP, SCAD
    >>> from penprec.plotting import plot_penalties
    >>> ax = plot_penalties([L1(0.2), SCAD(0.2), MCP(0.2)])
    """
    check_number("limit", limit, closed="()")
    check_choice("derivative", derivative, (False, True))
    penalties = list(penalties) if isinstance(penalties, Iterable) else [penalties]
    if not penalties or not all(isinstance(each, Penalty | DiagonalPenalty) for each in penalties):
        raise TypeError(f"penalties must be one or more penalties, as in L1(), not {penalties!r}.")
    sizes = np.linspace(0, limit, 401)[1:]
    curves = [_shape(penalty, sizes, derivative) for penalty in penalties]
    ax = style.axes_or_new(ax, (8, 4.2))
    lines = [ax.plot(*curve, **_look(index))[0] for index, curve in enumerate(curves)]
    style.add_legend(ax, lines, list(map(repr, penalties)), loc="upper left", bbox_to_anchor=(1, 1))
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("Entry of the precision matrix")
    ax.set_ylabel("Slope of the penalty" if derivative else "Penalty")
    return ax


def _shape(penalty: Penalty | DiagonalPenalty, sizes: Floats, slope: bool) -> tuple[Floats, Floats]:
    if isinstance(penalty, DiagonalPenalty) and any(map(np.ndim, penalty.get_params().values())):
        raise ValueError(f"{penalty!r} differs by variable. Give each parameter one number.")
    if slope:
        return sizes, penalty.derivative(sizes)
    if isinstance(penalty, Penalty):
        sizes = np.concatenate([-sizes[::-1], [0], sizes])
    return sizes, penalty(sizes)


def _look(index: int) -> dict[str, Any]:
    """Vary the dashes with the colour, so that lines differ in grey too."""
    colour, dashes = style.PALETTE[index % len(style.PALETTE)], _DASHES[index % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.8}


def plot_selection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a selector's criterion against alpha, with the number of edges on top.

    The chosen alpha is marked. A band shows one standard error, where there are several folds.

    Parameters
    ----------
    model : fitted selector or Selection
        A `PenalisedPrecisionCV`, `PenalisedPrecisionIC` or `PenalisedPrecisionStARS`, or its
        `selection_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if hasattr(model, "fit"):
        check_is_fitted(model)
    selection = getattr(model, "selection_", model)
    if not isinstance(selection, Selection):
        raise TypeError(
            f"{type(model).__name__} did not choose an alpha. Pass a fitted PenalisedPrecisionCV, "
            "PenalisedPrecisionIC or PenalisedPrecisionStARS."
        )
    ax = style.axes_or_new(ax, (6.4, 4.4))
    alphas, errors = selection.alphas, selection.standard_errors
    scores = np.where(np.isfinite(selection.scores), selection.scores, np.nan)
    ax.plot(alphas, scores, color=style.POSITIVE, marker="o", markersize=3)
    marker = ax.axvline(selection.alpha, color=style.NEGATIVE, linestyle="--", linewidth=1.2)
    key: dict[str, Any] = {f"chosen alpha, {selection.alpha:.3g}": marker}
    if errors is not None:
        band: dict[str, Any] = {"color": style.POSITIVE, "alpha": 0.2, "linewidth": 0}
        key["± 1 standard error"] = ax.fill_between(
            alphas, scores - errors, scores + errors, **band
        )
    if selection.threshold is not None:
        key["threshold"] = ax.axhline(selection.threshold, color="0.3", linestyle=":")
    style.add_legend(ax, list(key.values()), list(key), frameon=True, edgecolor="none")
    ax.set_ylabel(selection.label[:1].upper() + selection.label[1:], **style.PLAIN)
    ax.ticklabel_format(axis="y", useOffset=False)
    label_alpha_axis(ax, alphas, selection.n_edges)
    return ax
