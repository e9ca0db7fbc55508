"""Draw several groups' networks: side by side, as a difference, and over time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from penprec.core import Network
from penprec.inference import Comparison
from penprec.plotting import style
from penprec.plotting.curves import draw_curves
from penprec.plotting.graph import plot_network
from penprec.plotting.layout import place

#: The side of a panel in inches, and the most panels in a row and in a figure.
_PANEL, _MOST_COLUMNS, _MOST_PANELS = 4.6, 4, 36
#: With more groups than this, only some are named on the axis.
_MOST_TICKS = 12


def read_networks(models: Any, names: Any = None) -> tuple[dict[Any, Any], list[Network]]:
    if hasattr(models, "fit"):
        check_is_fitted(models)
    models = getattr(models, "networks_", getattr(models, "networks", models))
    if not isinstance(models, Mapping) or not models:
        raise TypeError(
            "This needs a fitted joint estimator, the result of compare, or a dict of models, not "
            f"this {type(models).__name__}."
        )
    networks = [style.read_network(each, names) for each in models.values()]
    if len({(each.size, each.names) for each in networks}) > 1:
        raise ValueError(
            "The models have different variables. Give all the same columns, in order."
        )
    return dict(models), networks


def _combined(networks: list[Network], factors: Any, *, signed: bool = True) -> Network:
    """Return a weighted sum of networks, or of their absolute values."""
    first, ends = networks[0], np.hstack([each.ends for each in networks])
    parts = [each.partial_correlations * c for each, c in zip(networks, factors, strict=True)]
    codes, places = np.unique(ends.T @ [first.size, 1], return_inverse=True)
    sums = np.bincount(places, np.concatenate(parts if signed else list(map(abs, parts))))
    return _weighted(first, np.array(np.divmod(codes, first.size)), sums)


def _weighted(like: Network, ends: Any, weights: Any) -> Network:
    order = np.argsort(-abs(weights), kind="stable")[: np.count_nonzero(weights)]
    return Network(like.size, like.names, ends[:, order], weights[order], weights[order])


def _layout(networks: list[Network]) -> Any:
    return place(_combined(networks, np.ones(len(networks)), signed=False))


def plot_groups(models: Any, *, axes: Any = None, names: Any = None, **options: Any) -> np.ndarray:
    """Draw the groups' networks side by side, with one layout and one scale for the edges.

    Parameters
    ----------
    models : fitted joint estimator, Comparison, or dict of models
        The networks, which share their variables. The labels are the panels' titles.
    axes : sequence of matplotlib.axes.Axes, optional
        One for each group. By default, a new figure.
    names, **options
        As in `plot_network`.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
    """
    models, networks = read_networks(models, names)
    if axes is None:
        if len(networks) > _MOST_PANELS:
            raise ValueError(
                f"{len(networks)} panels would be too small to read. Pass a dict with some of the "
                "networks_, or use plot_edges_over_time."
            )
        rows = math.ceil(len(networks) / _MOST_COLUMNS) + (len(networks) == _MOST_COLUMNS)
        columns = math.ceil(len(networks) / rows)
        figure = pyplot.figure(figsize=(_PANEL * columns, _PANEL * rows), layout="compressed")
        axes = [figure.add_subplot(rows, columns, k + 1) for k in range(len(networks))]
    if len(axes := np.ravel(axes)) != len(networks):
        raise ValueError(f"axes needs one entry for each of the {len(networks)} groups.")
    limit = max(abs(each.partial_correlations).max(initial=0) for each in networks) or None
    options = {"positions": _layout(networks), "limit": limit, "isolated": True} | options
    for ax, (label, model) in zip(axes, models.items(), strict=True):
        plot_network(model, ax=ax, names=names, **options)
        ax.set_title(style.shortened(label), **style.PLAIN)
    return axes


def plot_difference(
    models: Any, a: Any, b: Any, *, fdr: float = 0.05, names: Any = None, **options: Any
) -> Axes:
    """Draw a's partial correlations less b's, on the layout that `plot_groups` gives.

    Parameters
    ----------
    models
        As in `plot_groups`. A `Comparison` gives its significant de-biased differences.
    a, b : label
        The two groups.
    fdr : float, default=0.05
        The false-discovery rate, for a `Comparison`.
    names, **options
        As in `plot_network`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted, networks = read_networks(models, names)
    if unknown := [each for each in (a, b) if each not in fitted]:
        raise ValueError(f"There is no group {unknown[0]!r}. The groups are {list(fitted)}.")
    title = f"{style.shortened(a)} − {style.shortened(b)}"
    if isinstance(models, Comparison):
        table, own = models.edges(fdr=fdr, between=(a, b)), style.read_network(fitted[a], None)
        places = {label: place for place, label in enumerate(own.labels.tolist())}
        ends = np.array([table[end].map(places) for end in ("source", "target")], int)
        difference = _weighted(networks[0], ends, table.difference.to_numpy())
        title += f", at a false-discovery rate of {fdr:g}"
    else:
        difference = _combined(networks, [int(each == a) - int(each == b) for each in fitted])
    ax = plot_network(difference, **{"positions": _layout(networks)} | options)
    ax.set_title(title, **style.PLAIN)
    return ax


def plot_edges_over_time(
    models: Any,
    *,
    ax: Axes | None = None,
    names: Any = None,
    highlight: int = 6,
    max_edges: int | None = 1000,
) -> Axes:
    """Draw each edge's partial correlation across the groups, in their order.

    Parameters
    ----------
    models
        As in `plot_groups`.
    ax, names, highlight, max_edges
        As in `plot_path`, but the edges that change most are highlighted.

    Returns
    -------
    matplotlib.axes.Axes
    """
    models, networks = read_networks(models)
    positions = np.arange(len(networks))
    ax = draw_curves(ax, 1.0 * positions, networks, names, highlight, max_edges, by_range=True)
    ticks = positions[:: math.ceil(len(positions) / _MOST_TICKS)]
    texts = [style.shortened(list(models)[k]).removesuffix(" 00:00:00") for k in ticks]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, texts)) > 5 else {}
    ax.set_xticks(ticks, texts, **slant, **style.PLAIN)
    ax.set_xlabel("Period")
    return ax
