"""Plots of fitted models. Each takes an `ax` to draw on, and returns it."""

from penprec.exceptions import import_extra

import_extra("matplotlib", "penprec.plotting")

from penprec.plotting.curves import plot_path, plot_penalties, plot_selection  # noqa: E402
from penprec.plotting.graph import network_layout, plot_network  # noqa: E402
from penprec.plotting.groups import plot_difference, plot_edges_over_time, plot_groups  # noqa: E402
from penprec.plotting.heatmap import plot_heatmap, plot_loadings  # noqa: E402
from penprec.plotting.intervals import plot_intervals  # noqa: E402
from penprec.plotting.stability import plot_case_dropping, plot_centrality, plot_difference_tests  # noqa: E402

__all__ = [
    "network_layout",
    "plot_case_dropping",
    "plot_centrality",
    "plot_difference",
    "plot_difference_tests",
    "plot_edges_over_time",
    "plot_groups",
    "plot_heatmap",
    "plot_intervals",
    "plot_loadings",
    "plot_network",
    "plot_path",
    "plot_penalties",
    "plot_selection",
]
