"""Draw the curve from which alpha was chosen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from penprec.plotting import style
from penprec.plotting.curves import label_alpha_axis
from penprec.selection import Selection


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
